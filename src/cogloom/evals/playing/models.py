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
from cogloom.util.errors import Problem, SetupError, suggest

_DEFAULT_CONCURRENCY = 8  # Cases.
_NAME_A_JUDGE = "An app's own models do not judge, so give --judge-model openai:NAME, or set `judge` in the suite."


@dataclass(frozen=True)
class EvalModels:
    """The models that were chosen for an eval."""

    scorer: Scorer  # It has the judge.
    graph_model: ModelSpec | Problem  # The graph's default model, or why that cannot be used.
    user_model: ModelSpec  # It plays the simulated user.
    concurrency: int  # How many cases to run at once, unless the caller says.


def roles_of(variant: Variant) -> Roles:
    """Returns which model fills each role of a variant's graph. The variant's own model, if it has one, fills all."""
    roles = Roles(override(variant.model))
    if variant.bare is None:  # A LangGraph app declares no roles.
        return roles
    return roles.within(variant.bare)


async def prepare_eval_models(
    suite: Suite, variants: Sequence[Variant], options: Options, warnings: list[str]
) -> EvalModels:
    """Chooses and loads the judge and the simulated user's model.

    If the suite names no judge, the first variant's model judges. With no `user_model`, the judge plays the user.
    A model that is set up wrongly raises SetupError here, before the agent is paid for.
    """
    spec = suite.spec
    roles = roles_of(variants[0])
    graph_model = roles.override or roles.models.get("default") or embedded()
    judge = _choose_judge(suite, roles, graph_model)
    user_model = judge
    if spec.user_model:
        user_model = _find_model("user_model", spec.user_model, roles)
    scorer = _scorer_of(suite, judge, options)
    simulates_a_user = any(scenario.simulate for scenario in suite.scenarios)
    calls_models = not options.replays("model")

    graph_model_judges = scorer.needs_judge and not spec.judge
    graph_model_plays_the_user = simulates_a_user and not spec.user_model and not spec.judge
    needs_graph_model = calls_models and (graph_model_judges or graph_model_plays_the_user)
    if needs_graph_model and isinstance(graph_model, Problem):
        raise SetupError(str(graph_model))
    is_app_without_a_judge = graph_model_judges and variants[0].bare is None and graph_model is embedded()
    if is_app_without_a_judge:
        warnings.append(f"No judge is named, so the small embedded model judges. {_NAME_A_JUDGE}")
    elif graph_model_judges:
        warnings.append("No judge is named, so the graph's own model judges it, and may favour itself. Set `judge`.")

    models_in_use = _models_of(variants)
    if scorer.needs_judge:
        try:
            await scorer.prepare()
        except SetupError as error:
            if is_app_without_a_judge:
                raise SetupError(f"No judge is named, and the embedded model cannot run. {_NAME_A_JUDGE}") from error
            raise
        models_in_use.append(judge)
    if simulates_a_user:
        await prepare_models(simulation_graph().program, replace(options, model=user_model))
        models_in_use.append(user_model)

    concurrency = _DEFAULT_CONCURRENCY
    if calls_models and any(map(_is_embedded, models_in_use)):
        concurrency = 1  # The embedded model answers one request at a time.
    return EvalModels(scorer, graph_model, user_model, concurrency)


def _choose_judge(suite: Suite, roles: Roles, graph_model: ModelSpec | Problem) -> ModelSpec:
    """Returns the suite's judge, or else the graph's own model."""
    if suite.spec.judge:
        return _find_model("judge", suite.spec.judge, roles)
    if isinstance(graph_model, Problem):  # This only fills the place. An eval that would call it is refused.
        return embedded()
    return graph_model


def _find_model(key: str, named: ModelSpec | str, roles: Roles) -> ModelSpec:
    """Returns the model that a key of the suite names. `--model` does not replace that of a role."""
    if isinstance(named, ModelSpec):
        return named
    if named == "default" and named not in roles.models:
        return roles.override or embedded()
    if named not in roles.models:
        fix = suggest(named, roles.models, f'For an endpoint, write "openai:{named}".')
        raise SetupError(f'`{key}`: "{named}" is not a model, nor a role of the graph. {fix}', "unknown-model")
    model, *fallbacks = roles.with_fallbacks(roles.models[named])
    if isinstance(model, Problem):
        raise SetupError(str(model))
    # It is called outside the graph, where a role's name means nothing.
    spares = [spare.model_copy(update={"fallback": []}) for spare in fallbacks if isinstance(spare, ModelSpec)]
    return model.model_copy(update={"fallback": spares})


def _is_embedded(model: Any) -> bool:
    """Tells whether a model runs inside this process. A Problem in a model's place has no name, and does not."""
    name = str(getattr(model, "model", ""))
    return name.startswith("local:")


def _scorer_of(suite: Suite, judge: ModelSpec, options: Options) -> Scorer:
    """Returns a Scorer with the suite's evaluators and probes."""
    return Scorer(
        suite.evaluators,
        replace(options, model=judge),
        probes=[name for name, gives_a_score in suite.probes.items() if gives_a_score],
        seconds=suite.spec.timeout,
        has_fixtures=suite.fixture is not None,
    )


def _models_of(variants: Sequence[Variant]) -> list[Any]:
    """Returns the models that the variants' graphs call. A LangGraph app's own are not known."""
    models: list[Any] = []
    for variant in variants:
        if variant.bare:
            models += roles_of(variant).in_use(variant.bare)
        elif variant.model is not None:
            models.append(override(variant.model))
    return models
