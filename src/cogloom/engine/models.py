"""Opens the models of a run, and keeps them for the graph's later runs."""

import os
from collections.abc import Sequence

from cogloom.engine.options import Options
from cogloom.models.base import Model
from cogloom.models.cost import Pricing
from cogloom.models.factory import open_model, override
from cogloom.models.scripted import ScriptedModel
from cogloom.models.spec import ModelSpec
from cogloom.spec.model_roles import Roles
from cogloom.spec.program import Program
from cogloom.util.errors import Problem, SetupError

_PROVIDER_VARIABLES = ("OPENAI_BASE_URL", "OPENAI_API_KEY")


def model_for(spec: ModelSpec | Problem, program: Program, options: Options) -> Model:
    """Models outlive the run, so that what was learned about a server is learned once."""
    if options.replays("model"):
        return ScriptedModel()  # It is never asked, so no key, package or download is needed.
    if isinstance(spec, Problem):
        raise SetupError(str(spec))
    key = (spec.model_dump_json(exclude={"use"}), id(spec.use), *map(os.environ.get, _PROVIDER_VARIABLES))
    if key not in program.cache:
        if options.host.announce:
            options.host.announce(spec)
        program.cache[key] = open_model(spec), spec  # The spec is kept so that its id stays its own.
    model: Model = program.cache[key][0]
    return model


def require_prices(models: Sequence[Model]) -> None:
    for pricing in map(Pricing.of, models):
        if not pricing.is_known:
            raise SetupError(pricing.complaint)


async def load_models(models: Sequence[Model]) -> None:
    for model in models:
        if not model.ready:
            await model.prepare()


async def prepare_models(program: Program, options: Options) -> None:
    """Loads the models that a run of a graph is known to call."""
    app_model = override(options.app_model) if options.app_model is not None else None
    if app_model:
        await load_models([model_for(app_model, program, options)])
    await load_models(
        [model_for(spec, program, options) for spec in Roles(override(options.model)).within(program).in_use(program)]
    )
