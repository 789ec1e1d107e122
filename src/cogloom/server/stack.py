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


def _find_program(name: str) -> Path | None:
    """Returns the path of an executable. It also looks where Debian keeps Postgres's, which is off the PATH."""
    debian_folders = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    folders = [str(Path(sys.executable).parent), os.environ.get("PATH", ""), *map(str, debian_folders)]
    found = shutil.which(name, path=os.pathsep.join(folders))
    return Path(found).resolve() if found else None


def _beside_postgres(name: str) -> Path:
    return Path(str(_find_program("postgres"))).with_name(name)


def _choose_ports() -> dict[str, int]:
    """Returns a free port for each program. All are held until the last is chosen, so that they differ."""
    ports = {}
    with ExitStack() as listeners:
        for name in _PROGRAMS:
            listener = listeners.enter_context(socket.create_server(("127.0.0.1", 0)))
            ports[name] = listener.getsockname()[1]
    return ports


class Stack:
    """Starts and stops the three programs. Their data, ports and password stay in a folder for the next start."""

    def __init__(self, folder: Path) -> None:
        for name, advice in _PROGRAMS.items():
            if not _find_program(name):
                raise InputError(f"`{name}` is not on the PATH. {advice}.")
        self.folder = folder.absolute()
        self._running: dict[str, subprocess.Popen[bytes]] = {}
        self.folder.mkdir(parents=True, exist_ok=True)
        self.folder.chmod(0o711)
        file = self.folder / "settings.json"
        if not file.exists():
            ports = _choose_ports()
            file.touch(0o600)
            file.write_text(json.dumps({"version": 1, "ports": ports, "password": secrets.token_hex(16)}))
            (self.folder / ".gitignore").write_text("*\n")
        saved = json.loads(file.read_text())
        self._ports = saved["ports"]
        self._password = saved["password"]
        self._postgres_account: dict[str, Any] = {}
        if hasattr(os, "geteuid") and os.geteuid() == 0:  # Postgres refuses to run as root.
            self._postgres_account = {"user": "nobody"}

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
                account = self._postgres_account if name == "postgres" else {}
                self._running[name] = subprocess.Popen(
                    self._command(name), stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=self.folder, **account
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
                process.wait(60)  # Postgres first writes out its buffers, and cannot start again if killed then.
            process.kill()
            process.wait()

    @property
    def ended(self) -> list[str]:
        return [name for name, process in self._running.items() if process.poll() is not None]

    def _command(self, name: str) -> list[str]:
        """Prepares a program's data folder, and returns the command that starts the program."""
        port = str(self._ports[name])
        data = self.folder / name
        if name == "postgres" and not (data / "PG_VERSION").exists():
            self._initialise_postgres(data)
        data.mkdir(mode=0o700, exist_ok=True)
        if name == "postgres":
            arguments = ["-D", str(data), "-h", "127.0.0.1", "-p", port, "-k", "", "-N", "200"]
        elif name == "chroma":
            arguments = ["run", "--path", str(data), "--host", "127.0.0.1", "--port", port]
        else:
            file = str(data / "temporal.db")
            arguments = [
                "server",
                "start-dev",
                "--ip",
                "127.0.0.1",
                "--port",
                port,
                "--headless",
                "--db-filename",
                file,
            ]
        return [str(_find_program(name)), *arguments]

    def _initialise_postgres(self, data: Path) -> None:
        data.mkdir(mode=0o700, exist_ok=True)
        password_file = self.folder / "password"
        password_file.touch(0o600)
        password_file.write_text(self._password)
        if self._postgres_account:
            shutil.chown(data, **self._postgres_account)
            shutil.chown(password_file, **self._postgres_account)
        login = ["-U", "cogloom", "-A", "scram-sha-256", f"--pwfile={password_file}"]
        command = [str(_beside_postgres("initdb")), "-D", str(data), *login, "-E", "UTF8", "--no-locale"]
        result = subprocess.run(command, capture_output=True, text=True, cwd="/", **self._postgres_account)
        password_file.unlink()
        if result.returncode:
            message = f"Postgres could not be set up in {data}: {result.stderr.strip()}"
            if self._postgres_account:
                message += " As root, choose a --folder that every user can reach, such as one in /var/tmp."
            raise InputError(message)

    def _is_listening(self, name: str) -> bool:
        with suppress(OSError), socket.create_connection(("127.0.0.1", self._ports[name]), timeout=1):
            return True
        return False

    def _is_ready(self, name: str) -> bool:
        if not self._is_listening(name):
            return False
        port = str(self._ports[name])
        if name == "postgres":
            check = [str(_beside_postgres("pg_isready")), "-h", "127.0.0.1", "-p", port]
        elif name == "temporal":
            temporal = str(_find_program("temporal"))
            check = [temporal, "operator", "namespace", "describe", "-n", "default", "--address", f"127.0.0.1:{port}"]
        else:
            return True
        return subprocess.run(check, capture_output=True).returncode == 0
