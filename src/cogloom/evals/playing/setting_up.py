"""Gives a case what it shares with no other: a copy of the tool context, and a fixture."""

from contextlib import AsyncExitStack
from dataclasses import replace

from cogloom.engine.options import Options
from cogloom.evals.suites.scenarios import Scenario
from cogloom.evals.suites.suite import Suite
from cogloom.spec.validation import copy_containers


async def set_up_case(suite: Suite, scenario: Scenario, options: Options, teardown: AsyncExitStack) -> Options:
    """Returns the options with the scenario's user, its tool context and a new fixture.

    The fixture lasts until `teardown` is closed, so that the case can be scored on it. Raises FixtureFailed.
    """
    tool_context = suite.tool_context_for(scenario)
    options = replace(options, tool_context=copy_containers(tool_context), user=scenario.user)
    if suite.fixture is None:
        return options
    fixture = await teardown.enter_async_context(suite.fixture.made_for(scenario, suite.spec.timeout, tool_context))
    return options.with_case(fixture=fixture)
