"""Scenarios as pytest tests, and what `passed` means with no gate."""

import json
import os
import re
import subprocess
import sys

import pytest

from cogloom import evaluate
from support.shell import cli, cli_json, write


def run_pytest(*arguments):
    """Runs pytest in the test's folder, with no plugins but ours and xdist."""
    command = [sys.executable, "-m", "pytest", "-q", "-p", "cogloom.pytest_plugin", "-p", "xdist.plugin", *arguments]
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)


@pytest.fixture
def suite(endpoint):
    endpoint.script(text="It is Lima.")
    write("graph.yaml", "start: say\nnodes: {say: {use: respond, next: end}}")
    write("pytest.ini", "[pytest]\ncogloom_suites = suite.yaml")
    return write(
        "suite.yaml",
        """
        graph: graph.yaml
        scenarios:
          - {id: chad, input: "Capital of Chad?", ground_truth: "N'Djamena"}
          - {id: peru, input: "Capital of Peru?", ground_truth: Lima}
        evaluators: [contains]
        """,
    )


def test_each_scenario_is_a_test_that_replays_and_says_why_it_failed(endpoint, suite):
    evaluate(suite, record=True)
    endpoint.requests.clear()

    result = run_pytest("--cogloom-replay", "all", "-n", "1")

    assert "1 failed, 1 passed" in result.stdout
    assert "FAILED suite.yaml::chad" in result.stdout
    assert "Output: It is Lima." in result.stdout
    assert "Scores: contains 0.00" in result.stdout
    assert endpoint.requests == []
    run_id = re.search(r"cogloom view (\w+)", result.stdout)[1]
    assert cli_json("runs", "show", run_id)["answer"] == "It is Lima."


def test_only_a_chosen_scenario_runs_and_inside_the_projects_fixtures(endpoint, suite, tmp_path):
    write("pytest.ini", "[pytest]\ntestpaths = unit\ncogloom_suites = su*.yaml")
    write("unit/test_other.py", "def test_other(): pass")
    write("conftest.py", "import pytest\n@pytest.fixture(autouse=True)\ndef mark(): open('set-up', 'w').close()")

    result = run_pytest("-k", "peru")

    assert "1 passed, 2 deselected" in result.stdout
    assert len(endpoint.requests) == 1
    assert (tmp_path / "set-up").exists()


def test_a_misspelt_suite_is_an_error():
    write("pytest.ini", "[pytest]\ncogloom_suites = siute.yaml")

    assert 'matches "siute.yaml"' in run_pytest().stderr


def test_a_project_that_names_no_suite_imports_only_the_plugin(suite):
    write("pytest.ini", "[pytest]")
    write(
        "test_imports.py",
        """
        import sys

        def test_imports():
            assert [name for name in sys.modules if name.startswith("cogloom.")] == ["cogloom.pytest_plugin"]
        """,
    )

    assert re.search(r"^1 passed in", run_pytest().stdout, re.MULTILINE)


@pytest.mark.parametrize(
    ("truth", "gate", "passed"),
    [("Lima", {}, True), ("Quito", {}, None), ("Quito", {"contains": {"min": 0}}, True)],
)
def test_with_no_gate_an_eval_passes_only_if_every_case_does(suite, truth, gate, passed):
    made = evaluate("graph.yaml", [{"input": "Capital?", "ground_truth": truth}], ["contains"], gate=gate)

    assert made.passed is passed


def test_the_report_says_how_many_cases_fell_short_with_no_gate(suite):
    assert "Neither passed nor failed: 1 of 2 cases fell short" in str(evaluate(suite))


def test_the_command_neither_passes_nor_fails_a_low_score_with_no_gate(suite):
    result = cli("eval", suite, "--json")

    assert result.returncode == 0
    assert json.loads(result.stdout)["passed"] is None
