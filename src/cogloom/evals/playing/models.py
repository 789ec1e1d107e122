"""The models that take part in a suite: the graph's, the judge and the simulated user."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from cogloom.engine.models import prepare_models
from cogloom.engine.options import Options
from cogloom.evals.playing.users import simulation_graph
from cogloom.evals.scoring.scorer import Scorer
from cogloom.evals.suites.suite import Suite
from cogloom.evals.suites.variants import Variant
from cogloom.models.factory import override
from cogloom.models.spec import ModelSpec
from cogloom.spec.model_roles import Roles, embedded
from cogloom.util.errors import Problem, SetupError


@dataclass(frozen=True)
class EvalModels:
    scorer: Scorer  # It has the judge.
    graph_model: ModelSpec | Problem  # The graph's usual model.
    user_model: ModelSpec
    concurrency: int  # How many cases at once suit them.


def roles_of(variant: Variant) -> Roles:
    roles = Roles(override(variant.model))
    return roles.within(variant.bare) if variant.bare else roles


async def prepare_eval_models(
    suite: Suite, variants: Sequence[Variant], options: Options, warnings: list[str]
) -> EvalModels:
    """Chooses and loads the judge and the simulated user's model.

    One that is set up wrongly raises SetupError here, before the agent is paid for.
    """
    spec = suite.spec
    roles = roles_of(variants[0])
    is_live = not options.replays("model")
    graph_model = roles.override or roles.models.get("default") or embedded()
    judge = spec.judge or (embedded() if isinstance(graph_model, Problem) else graph_model)
    user_model = spec.user_model or judge
    scorer = _scorer_of(suite, judge, options)
    simulates = any(scenario.simulate for scenario in suite.scenarios)

    graph_model_stands_in = not spec.judge and (scorer.needs_judge or (simulates and not spec.user_model))
    if graph_model_stands_in and is_live and isinstance(graph_model, Problem):
        raise SetupError(str(graph_model))
    if scorer.needs_judge and not spec.judge:
        warnings.append("No judge is named, so the graph's own model judges it, and may favour itself. Set `judge`.")
    await scorer.prepare()
    if simulates:
        await prepare_models(simulation_graph().program, replace(options, model=user_model))

    models = _models_of(variants)
    if scorer.needs_judge:
        models.append(judge)
    if simulates:
        models.append(user_model)
    is_local = is_live and any(str(getattr(model, "model", "")).startswith("local:") for model in models)
    concurrency = 1 if is_local else 8  # The embedded model answers one request at a time.
    return EvalModels(scorer, graph_model, user_model, concurrency)


def _scorer_of(suite: Suite, judge: ModelSpec, options: Options) -> Scorer:
    return Scorer(
        suite.evaluators,
        replace(options, model=judge),
        probes=[name for name, gives_a_score in suite.probes.items() if gives_a_score],
        seconds=suite.spec.timeout,
        has_fixtures=suite.fixture is not None,
    )


def _models_of(variants: Sequence[Variant]) -> list[Any]:
    models: list[Any] = []
    for variant in variants:
        if variant.bare:
            models += roles_of(variant).in_use(variant.bare)
    return models
