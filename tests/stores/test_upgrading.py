"""An older store is upgraded whole."""

import os
import shutil
import subprocess
import sys

import psycopg
import pytest

import cogloom
from cogloom import ScriptedModel
from support.shell import cli_json
from support.stored import RELEASED

KILLED_IN_MIGRATION = """
import os, signal, cogloom
from cogloom.stores import tables
upgrade = tables.MIGRATIONS[0]
tables.MIGRATIONS[0] = lambda connection: (upgrade(connection), os.kill(os.getpid(), signal.SIGKILL))
cogloom.load_run("asking")
"""


@pytest.mark.parametrize("store", ["embedded", "shared"])
def test_the_first_format_is_upgraded_whole_even_after_a_kill_in_the_middle(store, request):
    shutil.unpack_archive(RELEASED / "format-1.tar.xz", ".", filter="data")
    if store == "shared":
        request.getfixturevalue(store)
        cli_json("copy")
        with psycopg.connect(os.environ["COGLOOM_DATABASE"]) as database:  # As the release made it.
            database.execute(
                "ALTER TABLE cogloom.store_format DROP erasures; UPDATE cogloom.store_format SET version = 1"
            )

    assert subprocess.run([sys.executable, "-c", KILLED_IN_MIGRATION], check=False).returncode == -9

    run = cogloom.load("planner.yaml").resume("asking", answer="Her brother.", model=ScriptedModel(text="Her brother"))
    assert (run.status, cogloom.load_run("finished").answer) == ("completed", "Edith Marlow")
