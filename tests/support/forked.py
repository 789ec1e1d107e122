"""The command in a process of its own, forked from one that has imported our slowest dependencies and none of Cogloom.

Those imports take longer than most commands do.
"""

import atexit
import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(
    ["chromadb", "jinja2", "jsonschema", "langgraph.graph", "openai", "openai.resources", "sqlalchemy"]
)
PATH = list(sys.path)  # Before any test loads a graph, whose folder a child would otherwise inherit.


def run(*arguments):
    with tempfile.TemporaryDirectory() as folder:
        streams = [os.devnull, Path(folder, "out"), Path(folder, "err")]
        process = PROCESSES.Process(target=_command, args=(list(map(str, arguments)), dict(os.environ), PATH, streams))
        process.start()
        process.join(600)
        process.kill()
        printed = [stream.read_text(encoding="utf-8") for stream in streams[1:]]
    return subprocess.CompletedProcess(arguments, process.exitcode, *printed)


def _command(arguments, environment, path, streams):
    os.environ.clear()
    os.environ.update(environment)
    for number, stream in enumerate(streams):
        os.dup2(os.open(stream, os.O_RDWR | os.O_CREAT), number)
    sys.argv[1:] = arguments
    sys.path[:] = [str(Path.cwd()), *path]  # As under `python -m`.
    try:
        runpy.run_module("cogloom", run_name="__main__")
    finally:
        atexit._run_exitfuncs()  # A forked process would end without them.
