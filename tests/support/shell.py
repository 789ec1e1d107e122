"""Files and the command, as a user meets them."""

import contextlib
import json
import os
import pty
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import cogloom
from support import forked

ROOT = Path(__file__).resolve().parents[2]
COMMAND = [sys.executable, "-m", "cogloom"]


def write(name, text):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
    return path


def cli(*arguments, input="", **environment):
    # A library may read its variables as it is imported, so a command that is given those starts from nothing.
    if not any(name.startswith(("HF_", "LC_", "OTEL_", "PYTHON")) for name in environment):
        return forked.run(*arguments, input=input, environment=environment)
    return subprocess.run(
        [*COMMAND, *map(str, arguments)],
        input=input,
        capture_output=True,
        encoding="utf-8",
        env={**os.environ, **environment},
        timeout=600,
    )


def cli_json(*arguments, code=0, **environment):
    result = cli(*arguments, "--json", **environment)
    assert result.returncode == code, result.stderr
    return json.loads(result.stdout)


def at_a_terminal(*arguments, typed):
    """The run, and what the screen showed."""
    keyboard, terminal = pty.openpty()
    with subprocess.Popen(
        [*COMMAND, *arguments, "--json"], stdin=terminal, stderr=terminal, stdout=subprocess.PIPE
    ) as process:
        os.close(terminal)
        os.write(keyboard, typed.encode())
        screen = b""
        with contextlib.suppress(OSError):  # Linux's way to say that the other end has closed.
            while piece := os.read(keyboard, 65536):
                screen += piece
        os.close(keyboard)
        return json.loads(process.communicate()[0]), screen.decode()


def problems_in(text):
    with pytest.raises(cogloom.GraphError) as caught:
        cogloom.load(write("graph.yaml", text))
    return caught.value.problems
