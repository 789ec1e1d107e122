"""Runs the assessors on what their gates have held back, when a conversation ends."""

from dataclasses import replace
from itertools import pairwise

from cogloom.core.events import Assessed
from cogloom.core.run import Run
from cogloom.engine.options import Options
from cogloom.engine.run import run_until_stop, start_run
from cogloom.spec.program import Program
from cogloom.spec.schema import END
from cogloom.util.errors import InputError


async def catch_up(program: Program, options: Options) -> list[Run]:
    """Assesses what the gates have held back in a thread, a stretch at a time."""
    if options.thread is None:
        raise InputError("Name the thread to catch up on. A run with no thread catches up by itself.")
    part = assessing_part(program)
    if part is None:
        return []
    options = replace(options, is_catching_up=True, run_id=None)
    runs = []
    while True:
        run = await run_until_stop(await start_run(part, "", options))
        runs.append(run)
        if not any(isinstance(event, Assessed) and event.is_behind for event in run.events):
            return runs


def assessing_part(program: Program) -> Program | None:
    """Returns a program of the graph's assessing nodes alone, one after another, or None if it has none."""
    assessing = {}
    for name, node in program.nodes.items():
        inner = assessing_part(node.body.latest) if isinstance(node.body, Program) else None
        if node.spec.each:
            continue
        if inner:
            assessing[name] = replace(node, body=inner, arguments={})
        elif "assesses" in node.traits:
            assessing[name] = node
    if not assessing:
        return None

    nodes = {}
    for name, following in pairwise([*assessing, END]):
        node = assessing[name]
        node_spec = node.spec.model_copy(update={"next": following, "on_error": None})
        nodes[name] = replace(node, spec=node_spec, reads=[])
    spec = program.spec.model_copy(update={"start": next(iter(nodes)), "inputs": [], "output": None})
    models = {key: model for key, model in program.cache.items() if key != "compiled"}
    return replace(program, spec=spec, nodes=nodes, origin=None, cache=models, whole=program)
