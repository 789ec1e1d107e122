"""`cogloom --help` groups the commands by job."""

import re
import subprocess
import sys

from support.shell import cli

JOBS = ["Build and run", "Test and find causes", "Serve and watch", "Scale out", "Characters, plugins and benchmarks"]


def read_groups(text):
    """Returns the names of the commands under each heading that has any."""
    sections = re.findall(r"^(\S.*):\n((?:  \w.*\n)+)", text, re.M)
    return {heading: re.findall(r"^  (\w+)", lines, re.M) for heading, lines in sections}


def test_the_help_groups_the_commands_by_job_with_benchmarks_last():
    text = cli("--help").stdout

    groups = read_groups(text)

    assert list(groups) == JOBS
    assert groups["Build and run"][0] == "init"
    assert groups["Test and find causes"] == ["eval", "view", "blame", "tune"]
    assert groups["Characters, plugins and benchmarks"] == ["character", "agents", "bench"]
    assert "...\n" not in text.partition("Options:")[2]


def test_each_command_that_the_help_lists_has_a_help_of_its_own():
    names = [name for group in read_groups(cli("--help").stdout).values() for name in group]

    assert len(names) == len(set(names)) == 24
    for name in names:
        assert cli(name, "--help").stdout.startswith(f"Usage: cogloom {name} ")


def test_the_help_imports_no_command():
    program = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr));"
        "from cogloom.cli import main; main()"
    )

    result = subprocess.run([sys.executable, "-c", program, "--help"], capture_output=True, text=True, check=True)

    imported = set(result.stderr.split())
    commands = {f"cogloom.cli.{name}" for group in read_groups(result.stdout).values() for name in group}
    assert "cogloom.cli" in imported
    assert "cogloom.cli.init" in commands
    assert not imported & {*commands, "pydantic", "langgraph"}
