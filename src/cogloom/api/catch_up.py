"""Runs the assessors on what their gates have held back, when a conversation ends."""

from dataclasses import replace

from cogloom.core.events import Assessed
from cogloom.core.run import Run
from cogloom.engine.options import Options
from cogloom.engine.run import begin, carry_on
from cogloom.spec.program import Program
from cogloom.spec.schema import END
from cogloom.util.errors import InputError


async def catch_up(program: Program, options: Options) -> list[Run]:
    """Assesses what the gates have held back in a thread, a stretch at a time."""
    if options.thread is None:
        raise InputError("Name the thread to catch up on. A run with no thread catches up by itself.")
    part, runs = assessing_part(program), list[Run]()
    options = replace(options, is_catching_up=True, run_id=None)
    while part and (not runs or any(isinstance(event, Assessed) and event.is_behind for event in runs[-1].events)):
        runs.append(await carry_on(await begin(part, "", options)))
    return runs


def assessing_part(program: Program) -> Program | None:
    """The graph's assessing nodes alone, one after another. None if it has none."""
    parts = {
        name: replace(node, body=inner, arguments={}) if inner else node
        for name, node in program.nodes.items()
        for inner in [assessing_part(node.body.latest) if isinstance(node.body, Program) else None]
        if (inner or "assesses" in node.traits) and not node.spec.each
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
