"""`reflect`: short for `assess` with the reflection and lesson assessors."""

from cogloom.core.inner_context import InnerContext
from cogloom.core.limits import TYPED_ATTEMPTS
from cogloom.core.node import node
from cogloom.core.state import State, Update
from cogloom.nodes.memory.assess import AssessSettings, Entry, Gates, Pace, assess
from cogloom.nodes.memory.assessors.lesson import lesson
from cogloom.nodes.memory.assessors.reflection import reflection


class ReflectSettings(Gates, Pace):
    pass


@node(writes=["assessments"], model_calls=TYPED_ATTEMPTS, traits=["assesses"])
async def reflect(state: State, ctx: InnerContext, settings: ReflectSettings) -> Update:
    gates = {name: getattr(settings, name) for name in Gates.model_fields}
    entries = [Entry.model_construct(use=reflection, **gates), Entry(use=lesson)]
    pace = {name: getattr(settings, name) for name in Pace.model_fields}
    update: Update = await assess(state, ctx, AssessSettings(assessors=entries, **pace))
    return update
