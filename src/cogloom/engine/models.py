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
    """Returns the model of a spec, which is opened once for each graph, so that later runs know its server's ways.

    A Problem stands for a role that has no usable model, and raises SetupError now that the model is needed.
    """
    if options.replays("model"):
        return ScriptedModel()  # It is never asked, so no key, package or download is needed.
    if isinstance(spec, Problem):
        raise SetupError(str(spec))
    # `use` may be a Python object, which only its identity tells apart.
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
    """Opens and loads the models that a run of a graph is known to call."""
    options = options.for_program(program)
    specs = Roles(override(options.model)).within(program).in_use(program)
    app_model = None if options.app_model is None else override(options.app_model)
    if app_model:
        specs.append(app_model)
    await load_models([model_for(spec, program, options) for spec in specs])
