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
        each
        for module in (memory_providers, agent_providers)
        for each in vars(module).values()
        if isinstance(each, Provider)
    ],
    assessors=[reflection, lesson, learning, performance, comprehensive],
)


def usual_providers() -> list[Provider]:
    """In the order that they are shown. A small model heeds most what it read last."""
    first = [
        memory_providers.lessons,
        memory_providers.relationships,
        memory_providers.past_messages,
        agent_providers.knowledge,
    ]
    return [
        *first,
        *(each for plugin in on_offer() for each in plugin.providers),
        memory_providers.facts,
        memory_providers.feedback,
    ]


def usual_assessors() -> list[Assessor]:
    return [reflection, lesson, learning, *(each for plugin in on_offer() for each in plugin.assessors)]


def provider_named(use: Any, folder: Path) -> Provider:
    return Provider.of(_found(use, folder, "provider"))


def assessor_named(use: Any, folder: Path) -> Assessor:
    if not isinstance(found := _found(use, folder, "assessor"), Assessor):
        raise InputError(f"{use} is not an assessor. Make one with cogloom.Assessor(...).", "unknown-use")
    return found


def _found(use: Any, folder: Path, kind: str) -> Any:
    if not isinstance(use, str) or ":" in use:
        return load_object(use, folder) if isinstance(use, str) else use
    offered = [each for plugin in (bootstrap, *on_offer()) for each in getattr(plugin, f"{kind}s")]
    by_name = {simile.casefold(): each for each in offered for simile in getattr(each, "similes", ())}
    by_name |= {each.name.casefold(): each for each in offered}
    if use.casefold() not in by_name:
        raise InputError(f'no {kind} "{use}". {suggest(use, [each.name for each in offered])}', "unknown-use")
    return by_name[use.casefold()]
