"""A case's own state, such as a database: made before it runs, and torn down once it is scored."""

import inspect
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from cogloom.evals.suites.fingerprints import fingerprint
from cogloom.evals.suites.scenarios import Scenario
from cogloom.util.concurrency import invoke, time_limit
from cogloom.util.errors import CogloomError, InputError, describe
from cogloom.util.imports import load_object
from cogloom.util.secrets import Secrets, secrets_in

_ENDED = object()


class FixtureFailed(CogloomError):
    pass


class Fixture:
    def __init__(self, given: Any, folder: Path) -> None:
        function = load_object(given, folder) if isinstance(given, str) else given
        if not callable(function):
            raise InputError("a fixture is a function, so that each case gets a new one. Name one that returns it.")
        if type(function).__module__.startswith("_pytest"):
            function = function.__wrapped__
        parameters = inspect.signature(function).parameters
        for name, parameter in parameters.items():
            is_required = parameter.default is parameter.empty and parameter.kind is parameter.POSITIONAL_OR_KEYWORD
            if is_required and name != "scenario":
                raise InputError(f'the fixture takes "{name}", and only `scenario` can be given to it.')
        self._function = function
        self._takes_scenario = "scenario" in parameters
        self.fingerprint = fingerprint(inspect.unwrap(function))
        self.warnings: set[str] = set()

    @asynccontextmanager
    async def made_for(self, scenario: Scenario, seconds: float, tool_context: Any) -> AsyncIterator[Any]:
        """Sets the fixture up for one case, and tears it down afterwards.

        Raises FixtureFailed if it cannot be set up. A teardown that fails costs no score.
        """
        secrets = Secrets([*secrets_in(tool_context or {}), *secrets_in(dict(os.environ))])
        try:
            async with time_limit(seconds):
                value = await self._call(scenario)
                generator = _generator_in(value)
                if generator is not None:
                    value = await _advance(generator)
                    if value is _ENDED:
                        raise CogloomError("It yielded nothing.")
        except Exception as error:
            raise FixtureFailed(secrets.scrub(f"The fixture failed: {describe(error)}")) from None
        try:
            yield value
        finally:
            try:
                async with time_limit(seconds):
                    if generator is not None and await _advance(generator) is not _ENDED:
                        raise CogloomError("It yielded twice.")
            except Exception as error:
                self.warnings.add(secrets.scrub(f"A fixture's teardown failed: {describe(error)}"))

    async def _call(self, scenario: Scenario) -> Any:
        if self._takes_scenario:
            return await invoke(self._function, scenario=scenario.model_copy(deep=True))
        return await invoke(self._function)


def _generator_in(returned: Any) -> Any:
    """Returns the generator of a fixture that yields, also under `@contextmanager`, or None for any other."""
    if type(returned).__module__ == "contextlib" and hasattr(returned, "gen"):
        returned = returned.gen
    if inspect.isgenerator(returned) or inspect.isasyncgen(returned):
        return returned
    return None


async def _advance(generator: Any) -> Any:
    if inspect.isasyncgen(generator):
        return await anext(generator, _ENDED)
    return await invoke(next, generator, _ENDED)
