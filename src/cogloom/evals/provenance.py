"""Which models and which version of the graph an eval's cases ran on."""

from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

from cogloom.evals.scoring.cases import Case
from cogloom.evals.suites.variants import Variant
from cogloom.models.spec import ModelSpec
from cogloom.spec.program import Program


def list_what_was_used(variants: Sequence[Variant], cases: Sequence[Case]) -> list[dict[str, Any]]:
    """Returns, for each variant, the models that its cases called and the versions of the graph that they ran.

    They come from the cases, since an app chooses its own models, and stored runs may be of several versions.
    """
    used = []
    for variant in variants:
        name = None if variant is variants[0] else variant.name
        own_cases = [case for case in cases if case.variant == name and case.without is None]
        models = {_without_folder(model) for case in own_cases for model in case.models}
        versions = {_without_probes(case.graph_version, variant) for case in own_cases if case.graph_version}
        used.append({"variant": variant.name, "models": sorted(models), "graph_versions": sorted(versions)})
    return used


def name_judge(judge: ModelSpec | None) -> str | None:
    if judge is None:
        return None
    if judge.model:
        return _without_folder(judge.model)
    names = (getattr(judge.use, key, None) for key in ("model_name", "model", "name", "__name__"))
    return next((name for name in names if isinstance(name, str)), type(judge.use).__name__)


def _without_folder(model: str) -> str:
    """Returns a model's name without the folder of its file, since a saved page is for sending on."""
    provider, _, name = model.partition(":")
    if provider == "local" and PurePath(name).is_absolute():
        return f"local:{PurePath(name).name}"
    return model


def _without_probes(version: str, variant: Variant) -> str:
    """Returns the version that a graph has outside the eval, whose probes give it another."""
    if variant.bare and isinstance(variant.subject, Program) and version == variant.subject.version:
        return variant.bare.version
    return version
