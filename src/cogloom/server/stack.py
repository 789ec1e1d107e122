"""Postgres, Chroma and Temporal's dev server on this machine, on loopback, for trying a fleet out."""

import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

from cogloom.util.errors import CogloomError, InputError

_PROGRAMS = {
    "postgres": "Install Postgres, as with `apt install postgresql`",
    "chroma": "It comes with the chromadb package",
    "temporal": "Install Temporal's command, such as conda-forge's temporalio-cli",
}
_START_SECONDS = 90


def program(name: str) -> Path | None:
    """Debian keeps Postgres's off the PATH."""
    debians = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    found = shutil.which(
        name, path=os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", ""), *map(str, debians)])
    )
    return Path(found).resolve() if found else None


class Stack:
    """Its data, ports and password are kept in its folder, so that it can be started again."""

    def __init__(self, folder: Path) -> None:
        for name in (name for name in _PROGRAMS if not program(name)):
            raise InputError(f"`{name}` is not on the PATH. {_PROGRAMS[name]}.")
        self.folder, self._running = folder.absolute(), dict[str, subprocess.Popen[bytes]]()
        self.folder.mkdir(parents=True, exist_ok=True)
        self.folder.chmod(0o711)
        if not (file := self.folder / "settings.json").exists():
            with ExitStack() as open_ones:
                ports = {
                    name: open_ones.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
                    for name in _PROGRAMS
                }
            file.touch(0o600)
            file.write_text(json.dumps({"version": 1, "ports": ports, "password": secrets.token_hex(16)}))
            (self.folder / ".gitignore").write_text("*\n")
        saved = json.loads(file.read_text())
        self._ports, self._password = saved["ports"], saved["password"]
        # Postgres refuses to run as root.
        self._as: dict[str, Any] = {"user": "nobody"} if hasattr(os, "geteuid") and os.geteuid() == 0 else {}

    @property
    def settings(self) -> dict[str, str]:
        return {
            "COGLOOM_DATABASE": f"postgresql://cogloom:{self._password}@127.0.0.1:{self._ports['postgres']}/postgres",
            "COGLOOM_CHROMA": f"http://127.0.0.1:{self._ports['chroma']}",
            "COGLOOM_TEMPORAL": f"127.0.0.1:{self._ports['temporal']}",
        }

    def __enter__(self) -> Self:
        try:
            self.start(*_PROGRAMS)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop(*self._running)

    def start(self, *names: str) -> None:
        for name in names:
            if self._is_listening(name):
                raise InputError(
                    f"Port {self._ports[name]}, which is {name}'s, is in use. Is this stack running already?"
                )
            with (self.folder / f"{name}.log").open("ab") as log:
                who = self._as if name == "postgres" else {}
                self._running[name] = subprocess.Popen(
                    self._command(name), stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=self.folder, **who
                )
        deadline = time.monotonic() + _START_SECONDS
        for name in names:
            while not self._is_ready(name):
                if self._running[name].poll() is not None or time.monotonic() > deadline:
                    raise CogloomError(f"{name} did not start. See {self.folder / name}.log.")
                time.sleep(0.05)

    def stop(self, *names: str) -> None:
        stopping = [self._running.pop(name) for name in names]
        for process in stopping:
            process.send_signal(signal.SIGINT)  # To Postgres that means not to wait for its clients.
        for process in stopping:
            with suppress(subprocess.TimeoutExpired):
                process.wait(15)
            process.kill()
            process.wait()

    @property
    def ended(self) -> list[str]:
        return [name for name, process in self._running.items() if process.poll() is not None]

    def _command(self, name: str) -> list[str]:
        port, data = str(self._ports[name]), self.folder / name
        if name == "postgres" and not (data / "PG_VERSION").exists():
            self._initialise(data)
        data.mkdir(mode=0o700, exist_ok=True)
        arguments = {
            "postgres": ["-D", data, "-h", "127.0.0.1", "-p", port, "-k", "", "-N", "200"],
            "chroma": ["run", "--path", data, "--host", "127.0.0.1", "--port", port],
            "temporal": [
                "server",
                "start-dev",
                "--ip",
                "127.0.0.1",
                "--port",
                port,
                "--headless",
                "--db-filename",
                data / "temporal.db",
            ],
        }[name]
        return list(map(str, [program(name), *arguments]))

    def _initialise(self, data: Path) -> None:
        data.mkdir(mode=0o700, exist_ok=True)
        (password := self.folder / "password").touch(0o600)
        password.write_text(self._password)
        for path in (data, password) if self._as else ():
            shutil.chown(path, **self._as)
        arguments = [
            "-D",
            str(data),
            "-U",
            "cogloom",
            "-A",
            "scram-sha-256",
            f"--pwfile={password}",
            "-E",
            "UTF8",
            "--no-locale",
        ]
        done = subprocess.run(
            [str(Path(str(program("postgres"))).with_name("initdb")), *arguments],
            capture_output=True,
            text=True,
            cwd="/",
            **self._as,
        )
        password.unlink()
        if done.returncode:
            fix = " As root, choose a --folder that every user can reach, such as one in /var/tmp." * bool(self._as)
            raise InputError(f"Postgres could not be set up in {data}: {done.stderr.strip()}{fix}")

    def _is_listening(self, name: str) -> bool:
        with suppress(OSError), socket.create_connection(("127.0.0.1", self._ports[name]), timeout=1):
            return True
        return False

    def _is_ready(self, name: str) -> bool:
        port = str(self._ports[name])
        checks: dict[str, list[Any]] = {
            "postgres": [Path(str(program("postgres"))).with_name("pg_isready"), "-h", "127.0.0.1", "-p", port],
            "temporal": [
                program("temporal"),
                "operator",
                "namespace",
                "describe",
                "-n",
                "default",
                "--address",
                f"127.0.0.1:{port}",
            ],
        }
        return self._is_listening(name) and (
            name not in checks or not subprocess.run(list(map(str, checks[name])), capture_output=True).returncode
        )
