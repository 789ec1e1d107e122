"""`reflect`: short for `assess` with the reflection and lesson assessors."""

from __future__ import annotations

from pydantic import Field

from cogloom.core.context import Context
from cogloom.core.node import node
from cogloom.core.state import State, Update
from cogloom.models.asking import TYPED_ATTEMPTS
from cogloom.nodes.assess import AssessSettings, Entry, Gates, Pace, assess
from cogloom.nodes.assessors.lesson import lesson
from cogloom.nodes.assessors.reflection import reflection


class ReflectSettings(Gates, Pace):
    lessons: bool = Field(True, description="Keep a lesson after each task.")


@node(writes=["assessments"], model_calls=TYPED_ATTEMPTS)
async def reflect(state: State, ctx: Context, settings: ReflectSettings) -> Update:
    gates = {name: getattr(settings, name) for name in Gates.model_fields}
    entries = [Entry.model_construct(use=reflection, **gates), *([Entry(use=lesson)] if settings.lessons else [])]
    pace = {name: getattr(settings, name) for name in Pace.model_fields}
    update: Update = await assess(state, ctx, AssessSettings(assessors=entries, **pace))
    return update
