"""The command in a process of its own, forked from one that has done its imports, which take longer than most commands.

A test of what is imported, or of a variable that a library reads as it is imported, needs `shell.COMMAND`.
"""

import atexit
import multiprocessing
import multiprocessing.forkserver
import os
import runpy
import signal
import subprocess
import sys
import tempfile
import weakref
from pathlib import Path
from unittest import mock

PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["support.preloaded"])
PATH = list(sys.path)  # Before any test loads a graph, whose folder a child would otherwise inherit.


class Process:
    """As much of `subprocess.Popen` as the tests use. `streams` has a file for any of 0, 1 and 2.

    The arguments are the command's, unless they begin with "-c" and some Python.
    """

    def __init__(self, arguments, streams=None, environment=None):
        with mock.patch.dict(os.environ, PYTHONPATH=os.pathsep.join(PATH)):
            multiprocessing.forkserver.ensure_running()
        reader, writer = PROCESSES.Pipe(duplex=False)
        given = (list(map(str, arguments)), os.environ | (environment or {}), PATH, writer, streams or {})
        self._process = PROCESSES.Process(target=_command, args=given)
        with reader, writer:
            self._process.start()
            self.stdout = os.fdopen(os.dup(reader.fileno()), encoding="utf-8")
        self.pid = self._process.pid
        weakref.finalize(self, self.stdout.close)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stdout.close()
        self.wait()

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def wait(self, timeout=600):
        self._process.join(timeout)
        if self.returncode is None:
            self.kill()
            raise subprocess.TimeoutExpired("cogloom", timeout)
        return self.returncode

    def send_signal(self, number):
        if self.returncode is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def run(*arguments, input="", environment=None):
    with tempfile.TemporaryDirectory() as folder:
        streams = {number: Path(folder, str(number)) for number in range(3)}
        streams[0].write_text(input, encoding="utf-8")
        with Process(arguments, streams, environment) as process:
            process.wait()
        printed = [streams[number].read_text(encoding="utf-8") for number in (1, 2)]
    return subprocess.CompletedProcess(arguments, process.returncode, *printed)


def _command(arguments, environment, path, pipe, streams):
    os.environ.clear()
    os.environ.update(environment)
    with pipe:
        os.dup2(pipe.fileno(), 1)
    for number, stream in streams.items():
        os.dup2(os.open(stream, os.O_RDWR | os.O_CREAT), number)
    # Those that a child inherits remember what kind of file they were opened on.
    sys.stdin = os.fdopen(0, encoding="utf-8", closefd=False)
    sys.stdout = os.fdopen(1, "w", encoding="utf-8", closefd=False)
    sys.stderr = os.fdopen(2, "w", 1, encoding="utf-8", errors="backslashreplace", closefd=False)
    sys.argv[1:] = arguments
    sys.path[:] = [str(Path.cwd()), *path]  # As under `python -m`.
    try:
        if arguments[:1] == ["-c"]:
            sys.argv[:] = ["-c", *arguments[2:]]
            exec(arguments[1], {"__name__": "__main__"})
        else:
            runpy.run_module("cogloom", run_name="__main__")
    finally:
        atexit._run_exitfuncs()  # A forked process would end without them.
