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
        found = load_object(given, folder) if isinstance(given, str) else given
        if not callable(found):
            raise InputError("a fixture is a function, so that each case gets a new one. Name one that returns it.")
        self._function = found.__wrapped__ if type(found).__module__.startswith("_pytest") else found
        self.warnings: set[str] = set()
        parameters = inspect.signature(self._function).parameters
        for name, each in parameters.items():
            if name != "scenario" and each.default is each.empty and each.kind is each.POSITIONAL_OR_KEYWORD:
                raise InputError(f'the fixture takes "{name}", and only `scenario` can be given to it.')
        self._takes_scenario, self.fingerprint = "scenario" in parameters, fingerprint(inspect.unwrap(self._function))

    @asynccontextmanager
    async def made_for(self, scenario: Scenario, seconds: float, tool_context: Any) -> AsyncIterator[Any]:
        """A teardown that fails costs no score."""
        secrets = Secrets([*secrets_in(tool_context or {}), *secrets_in(dict(os.environ))])
        try:
            async with time_limit(seconds):
                given = {"scenario": scenario.model_copy(deep=True)} if self._takes_scenario else {}
                made = await invoke(self._function, **given)
                made = made.gen if type(made).__module__ == "contextlib" and hasattr(made, "gen") else made
                has_teardown = inspect.isgenerator(made) or inspect.isasyncgen(made)
                if (value := await _next(made) if has_teardown else made) is _ENDED:
                    raise CogloomError("It yielded nothing.")
        except Exception as error:
            raise FixtureFailed(secrets.scrub(f"The fixture failed: {describe(error)}")) from None
        try:
            yield value
        finally:
            try:
                async with time_limit(seconds):
                    if has_teardown and await _next(made) is not _ENDED:
                        raise CogloomError("It yielded twice.")
            except Exception as error:
                self.warnings.add(secrets.scrub(f"A fixture's teardown failed: {describe(error)}"))


async def _next(generator: Any) -> Any:
    return await (anext(generator, _ENDED) if inspect.isasyncgen(generator) else invoke(next, generator, _ENDED))
