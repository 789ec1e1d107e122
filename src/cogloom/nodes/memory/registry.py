"""Finds a provider or an assessor by its name, among the built-in ones and those of plugins."""

from pathlib import Path
from typing import Any

from cogloom.core.assessor import Assessor
from cogloom.core.plugin import Plugin, Provider, on_offer
from cogloom.nodes.memory import agent_providers, memory_providers
from cogloom.nodes.memory.assessors.comprehensive import comprehensive
from cogloom.nodes.memory.assessors.learning import learning
from cogloom.nodes.memory.assessors.lesson import lesson
from cogloom.nodes.memory.assessors.performance import performance
from cogloom.nodes.memory.assessors.reflection import reflection
from cogloom.util.errors import InputError, suggest
from cogloom.util.imports import load_object

bootstrap = Plugin(
    "bootstrap",
    providers=[
        value
        for module in (memory_providers, agent_providers)
        for value in vars(module).values()
        if isinstance(value, Provider)
    ],
    assessors=[reflection, lesson, learning, performance, comprehensive],
)


def usual_providers() -> list[Provider]:
    """Returns the default providers, in the order that they are shown. A small model heeds most what it read last."""
    of_plugins = [provider for plugin in on_offer() for provider in plugin.providers]
    return [
        memory_providers.lessons,
        memory_providers.relationships,
        memory_providers.past_messages,
        agent_providers.knowledge,
        *of_plugins,
        memory_providers.facts,
        memory_providers.feedback,
    ]


def usual_assessors() -> list[Assessor]:
    of_plugins = [assessor for plugin in on_offer() for assessor in plugin.assessors]
    return [reflection, lesson, learning, *of_plugins]


def provider_named(use: Any, folder: Path) -> Provider:
    return Provider.of(_resolve_use(use, folder, "provider"))


def assessor_named(use: Any, folder: Path) -> Assessor:
    found = _resolve_use(use, folder, "assessor")
    if not isinstance(found, Assessor):
        raise InputError(f"{use} is not an assessor. Make one with cogloom.Assessor(...).", "unknown-use")
    return found


def _resolve_use(use: Any, folder: Path, kind: str) -> Any:
    """Returns the object that `use` stands for. It may be the object itself, "module:name", a name or a simile."""
    if not isinstance(use, str):
        return use
    if ":" in use:
        return load_object(use, folder)
    offered = [part for plugin in (bootstrap, *on_offer()) for part in getattr(plugin, f"{kind}s")]
    by_name = {simile.casefold(): part for part in offered for simile in getattr(part, "similes", ())}
    by_name |= {part.name.casefold(): part for part in offered}
    if use.casefold() not in by_name:
        raise InputError(f'no {kind} "{use}". {suggest(use, [part.name for part in offered])}', "unknown-use")
    return by_name[use.casefold()]
