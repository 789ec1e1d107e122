"""Joins a run to memory, and runs what a conversation's end leaves to be assessed."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from cogloom.core.events import Noted
from cogloom.core.items import Scope
from cogloom.graphs.program import Program
from cogloom.graphs.spec import END

if TYPE_CHECKING:
    from cogloom.graphs.frame import Frame
    from cogloom.memory.turn import Turn


def turn_of(frame: Frame) -> Turn:
    from cogloom.memory.turn import Turn

    session = frame.session
    start = session.start
    is_last = start.thread is None or session.options.is_catching_up
    agent = frame.character.name if frame.character else ""
    return Turn(
        session.store(frame.roles), Scope(start.user, start.world, agent), start, is_last, frame.said, session.now
    )


def keep_what_was_said(frame: Frame) -> None:
    if frame.program.remembers:
        turn_of(frame).keep(frame.values)


def is_excused(frame: Frame, stopped_by: BaseException) -> bool:
    """A limit or Ctrl-C costs no answer if nothing but assessors stands between here and the end."""
    name, seen = frame.next, set()
    while (
        name != END
        and name not in seen
        and (frame.program.nodes[name].assesses or frame.program.nodes[name].spec.probe)
    ):
        seen.add(name)
        name = frame.program.nodes[name].spec.next or name
    if name != END or not frame.values.get("answer"):
        return False
    why = str(stopped_by).partition(". ")[0] or "The run was interrupted"
    frame.session.emit(Noted(text=f"{why}, so the assessors did not finish. The answer stands."))
    return True


def assessing_part(program: Program) -> Program | None:
    """The graph's assessing nodes alone, one after another. None if it has none."""
    parts = {
        name: replace(node, body=inner, arguments={}) if inner else node
        for name, node in program.nodes.items()
        for inner in [assessing_part(node.body.latest) if isinstance(node.body, Program) else None]
        if (inner or node.assesses) and not node.spec.each
    }
    if not parts:
        return None
    nodes = {
        name: replace(node, spec=node.spec.model_copy(update={"next": after, "on_error": None}), reads=[])
        for (name, node), after in zip(parts.items(), [*list(parts)[1:], END], strict=True)
    }
    spec = program.spec.model_copy(update={"start": next(iter(nodes)), "inputs": [], "output": None})
    models = {key: model for key, model in program.cache.items() if key != "compiled"}
    return replace(program, spec=spec, nodes=nodes, origin=None, cache=models, whole=program)
