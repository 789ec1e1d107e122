"""Binds a node whose `use` is a compiled LangGraph graph, with the probes that go inside it."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from cogloom.core.node import Node
from cogloom.core.state import State
from cogloom.spec.foreign import Exchange, Foreign
from cogloom.spec.program import BoundNode
from cogloom.spec.schema import END, Changed, NodeSpec
from cogloom.spec.transforms import probe_node
from cogloom.util.errors import InputError, suggest

if TYPE_CHECKING:
    from cogloom.spec.bind_nodes import NodeBinder

_PROBES = ("observe", "fail_tool", "fake_tool")


def bind_foreign(binder: NodeBinder, name: str, spec: NodeSpec, foreign: Foreign) -> BoundNode:
    at, source, each = ("nodes", name), binder.source, spec.each
    exchange = Exchange(foreign.inputs, foreign.outputs, binder.keys, each.into if each else spec.into)
    if each and each.name in foreign.inputs and each.name not in spec.settings:
        spec = spec.model_copy(update={"settings": spec.settings | {each.name: f"{{{{ {each.name} }}}}"}})
    known = [*foreign.inputs, *["input"] * ("messages" in foreign.inputs)]
    arguments = binder.inputs_of(name, spec, known)
    if not (exchange.read or arguments or foreign.node):
        takes = ", ".join(foreign.inputs)
        fix = f'Give it one, as in with: {{{next(iter(foreign.inputs), "key")}: "{{{{ input }}}}"}}.'
        source.report((*at, "use"), "missing-key", f"the LangGraph graph takes {takes}, and would get nothing. {fix}")
    for key in (key for key in ("model", "request", "tools", "on_limit") if key in spec.model_fields_set):
        message = f"`{key}` does not reach inside a LangGraph graph. Set that in its code, and remove it here."
        source.report((*at, key), "unknown-key", message)

    async def run(state: State, ctx: Any) -> Any:
        update = await exchange(state, ctx, arguments)
        return {each.into: update[each.into]} if each else update

    writes = [each.into] if each else list(dict.fromkeys([*exchange.shared, *filter(None, [exchange.reply])]))
    node, unsure = foreign.node or Node(run, writes=writes), frozenset(exchange.shared).intersection(foreign.inputs)
    return BoundNode(
        spec=spec,
        body=node,
        arguments={},
        takes=2,
        reads=binder.template_reads(arguments, (*at, "with"), ()),
        writes=list(node.writes),  # type: ignore[arg-type]
        routes=binder.routes(name, spec, []),
        model_calls=None,
        foreign=replace(foreign, unsure=unsure - {exchange.reply}),
    )


def changed(binder: NodeBinder, foreign: Foreign, change: Changed) -> Foreign:
    if change.without:
        return replace(foreign, without=_left_out(foreign, change.without))
    assert change.suite
    probes, binder = [], replace(binder, tools=dict.fromkeys(foreign.tools))
    for index, name, probe in change.probes:
        side, path = ("before", probe.before) if probe.before else ("after", str(probe.after))
        key, declared = probe_node(name, probe, change.suite, END)
        binder.source.elsewhere[key] = change.suite, ("probes", index)
        at = ("nodes", key)
        if path not in foreign.owners and (side, path) != ("before", END):
            binder.source.report(at, "unknown-node", f'the graph has no node "{path}". {suggest(path, foreign.owners)}')
        elif probe.route or (isinstance(probe.use, str) and ":" not in probe.use and probe.use not in _PROBES):
            message = f"a LangGraph graph takes {', '.join(_PROBES)} and your own probes, before or after a whole node."
            binder.source.report(at, "bad-value", message)
        elif bound := binder.bind(key, NodeSpec.model_validate(declared)):
            keys = list(foreign.owners.get(path, foreign.graph).builder.channels)
            for read in (read for read in bound.reads if read.key not in keys):
                message = f'the LangGraph graph has no state key "{read.key}". {suggest(read.key, keys)}'
                binder.source.report(read.at, "undefined-variable", message)
            if bound.writes:
                binder.source.report(at, "bad-value", "a probe cannot write to a LangGraph graph. Let it only read.")
            probes.append((side, path, bound))
    return replace(foreign, probes=probes)


def _left_out(foreign: Foreign, what: str) -> tuple[str, str]:
    path, _, target = (what, "", "") if what in foreign.owners else (part.strip() for part in what.partition("="))
    if path not in foreign.owners:
        raise InputError(f'The graph has no node "{path}" to leave out. {suggest(path, foreign.owners)}')
    declared = foreign.owners[path].builder.nodes[path if path in foreign.graph.nodes else path.rpartition("/")[2]]
    targets = [END if end == "__end__" else end for end in declared.ends or ()]
    if target not in (targets or [""]):
        fix = f"Name where to go from it, as in {path}={targets[0]}." if targets else "Name the node alone."
        raise InputError(f'"{path}" {"picks" if targets else "does not pick"} the next node itself. {fix}')
    return path, target
