"""The models that take part in a suite: the graph's, the judge and the simulated user."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from cogloom.engine.models import prepare_models
from cogloom.engine.options import Options
from cogloom.evals.playing import users
from cogloom.evals.scoring.scorer import Scorer
from cogloom.evals.suites.suite import Suite
from cogloom.evals.suites.variants import Variant
from cogloom.models.factory import override
from cogloom.models.spec import ModelSpec
from cogloom.spec.model_roles import Roles, embedded
from cogloom.util.errors import Problem, SetupError


@dataclass(frozen=True)
class EvalModels:
    scorer: Scorer
    own: ModelSpec | Problem  # The graph's usual model.
    user_model: ModelSpec
    concurrency: int  # What suits them.


def roles_of(variant: Variant) -> Roles:
    roles = Roles(override(variant.model))
    return roles.within(variant.bare) if variant.bare else roles


async def models_for(suite: Suite, variants: Sequence[Variant], options: Options, warnings: list[str]) -> EvalModels:
    """So that one which is set up wrongly is found out before the agent is paid for."""
    spec, roles, is_live = suite.spec, roles_of(variants[0]), not options.replays("model")
    own = roles.override or roles.models.get("default") or embedded()
    judge = spec.judge or (embedded() if isinstance(own, Problem) else own)
    scorer, user_model = Scorer(suite, judge, options), spec.user_model or judge
    simulates = any(each.simulate for each in suite.scenarios)
    stands_in = not spec.judge and (scorer.needs_judge or (simulates and not spec.user_model))
    if stands_in and is_live and isinstance(own, Problem):
        raise SetupError(str(own))
    if scorer.needs_judge and not spec.judge:
        warnings.append("No judge is named, so the graph's own model judges it, and may favour itself. Set `judge`.")
    await scorer.prepare()
    if simulates:
        await prepare_models(users.graph().program, replace(options, model=user_model))
    models = [model for each in variants if each.bare for model in roles_of(each).in_use(each.bare)]
    models += [judge] * scorer.needs_judge + [user_model] * simulates
    # The embedded model answers one request at a time.
    is_local = is_live and any(str(getattr(model, "model", "")).startswith("local:") for model in models)
    return EvalModels(scorer, own, user_model, 1 if is_local else 8)
