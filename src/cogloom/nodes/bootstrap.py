"""The plugin that every graph has, and the finding of a provider or an assessor by its name."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from cogloom.core.assessor import Assessor
from cogloom.core.errors import InputError, suggest
from cogloom.core.imports import load_object
from cogloom.core.plugin import Plugin, on_offer
from cogloom.core.provider import Provider
from cogloom.nodes import remembered, surroundings
from cogloom.nodes.assessors.comprehensive import comprehensive
from cogloom.nodes.assessors.learning import learning
from cogloom.nodes.assessors.lesson import lesson
from cogloom.nodes.assessors.performance import performance
from cogloom.nodes.assessors.reflection import reflection

bootstrap = Plugin(
    "bootstrap",
    providers=[
        each for module in (remembered, surroundings) for each in vars(module).values() if isinstance(each, Provider)
    ],
    assessors=[reflection, lesson, learning, performance, comprehensive],
)


def usual_providers() -> list[Provider]:
    """In the order that they are shown. A small model heeds most what it read last."""
    first = [remembered.lessons, remembered.relationships, remembered.past_messages, surroundings.knowledge]
    return [
        *first,
        *(each for plugin in on_offer() for each in plugin.providers),
        remembered.facts,
        remembered.feedback,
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
