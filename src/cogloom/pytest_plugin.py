"""The pytest plugin, which makes a test of each scenario in the suites that `cogloom_suites` names.

pytest imports this file in every project that has Cogloom installed, so the rest is imported only for a suite.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from cogloom.evals.suites.scenarios import Scenario
    from cogloom.evals.suites.suite import Suite

_SUITES = pytest.StashKey[list[Path]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("cogloom_suites", "Cogloom suites whose scenarios are tests: files or patterns.", type="args")
    parser.getgroup("cogloom").addoption(
        "--cogloom-replay", choices=["all", "tools", "none"], help="Take those calls from each suite's recording."
    )


def pytest_configure(config: pytest.Config) -> None:
    """Finds the suites' files, and adds those that `testpaths` would leave out."""
    folder = config.inipath.parent if config.inipath else config.rootpath
    suites = []
    for pattern in config.getini("cogloom_suites"):
        if Path(pattern).is_absolute():
            raise pytest.UsageError(f'cogloom_suites: give "{pattern}" as a path from {folder}.')
        files = sorted(file.resolve() for file in folder.glob(pattern) if file.is_file())
        if not files:
            raise pytest.UsageError(f'cogloom_suites: no file in {folder} matches "{pattern}".')
        suites += files
    config.stash[_SUITES] = suites

    if config.args_source is pytest.Config.ArgsSource.TESTPATHS:
        for suite in suites:
            if not any(suite.is_relative_to(Path(path).resolve()) for path in config.args):
                config.args.append(str(suite))


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> SuiteFile | None:
    suites = parent.config.stash[_SUITES]
    if suites and file_path.resolve() in suites:
        return SuiteFile.from_parent(parent, path=file_path)
    return None


class SuiteFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        from cogloom.evals.suites.suite import read_suite
        from cogloom.util.errors import CogloomError

        try:
            suite = read_suite(self.path, {})
        except CogloomError as error:
            raise self.CollectError(str(error)) from None
        replay = self.config.getoption("cogloom_replay")
        if replay == "none":
            replay = None
        for scenario in suite.scenarios:
            test = partial(_test_scenario, suite, scenario, replay)
            yield ScenarioTest.from_parent(self, name=scenario.id, callobj=test)


class ScenarioTest(pytest.Function):
    """One scenario. It is a Function so that the project's autouse fixtures surround it."""

    def reportinfo(self) -> tuple[Any, int | None, str]:
        return self.path, 0, f"scenario {self.name}"


def _test_scenario(suite: Suite, scenario: Scenario, replay: str | None) -> None:
    from cogloom.evals.api import evaluate_scenario
    from cogloom.evals.reports.failures import describe_failure
    from cogloom.util.errors import InputError

    try:
        evaluation = evaluate_scenario(suite, scenario, replay)
    except InputError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None
    if not evaluation.passed:
        pytest.fail(describe_failure(evaluation), pytrace=False)
