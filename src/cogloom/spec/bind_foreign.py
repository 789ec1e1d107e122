"""Binds a node whose `use` is a compiled LangGraph graph, with the probes that go inside it."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from cogloom.core.node import Node
from cogloom.core.state import State
from cogloom.spec.foreign import Exchange, Foreign, InnerProbe
from cogloom.spec.node_signature import read_signature
from cogloom.spec.program import BoundNode
from cogloom.spec.schema import END, Changed, NodeSpec
from cogloom.spec.source import Source
from cogloom.spec.transforms import NamedProbe, declare_probe_node, split_omission
from cogloom.util.errors import InputError, suggest

if TYPE_CHECKING:
    from cogloom.spec.bind_nodes import NodeBinder

_PROBES = ("observe", "fail_tool", "fake_tool")


def bind_foreign(binder: NodeBinder, name: str, spec: NodeSpec, foreign: Foreign) -> BoundNode:
    at = ("nodes", name)
    each = spec.each
    into = each.into if each else spec.into
    exchange = Exchange(foreign.inputs, foreign.outputs, binder.keys, into, foreign.is_function)
    if each and each.name in foreign.inputs and each.name not in spec.settings:  # It takes the item by that name.
        spec = spec.model_copy(update={"settings": spec.settings | {each.name: f"{{{{ {each.name} }}}}"}})
    if foreign.is_function and not (exchange.read or spec.settings):  # It takes the run's input.
        spec = spec.model_copy(update={"settings": {foreign.inputs[0]: "{{ input }}"}})

    accepted = list(foreign.inputs)
    if "messages" in foreign.inputs:
        accepted.append("input")
    arguments = binder.inputs_of(name, spec, accepted)
    if not (exchange.read or arguments or foreign.node):
        _report_no_input(name, foreign, binder.source)
    _report_unusable_keys(name, spec, binder.source)

    async def run(state: State, ctx: Any) -> Any:
        update = await exchange(state, ctx, arguments)
        return {each.into: update[each.into]} if each else update

    writes = [each.into] if each else exchange.written
    node = foreign.node or Node(run, writes=writes)
    unsure = frozenset(exchange.shared).intersection(foreign.inputs) - {exchange.reply}
    return BoundNode(
        spec=spec,
        body=node,
        arguments={},
        signature=read_signature(node),
        reads=binder.template_reads(arguments, (*at, "with"), ()),
        writes=list(node.writes),  # type: ignore[arg-type]
        routes=binder.routes(name, spec, []),
        model_calls=None,
        foreign=replace(foreign, unsure=unsure),
    )


def _report_no_input(name: str, foreign: Foreign, source: Source) -> None:
    takes = ", ".join(foreign.inputs)
    example_key = next(iter(foreign.inputs), "key")
    fix = f'Give it one, as in with: {{{example_key}: "{{{{ input }}}}"}}.'
    message = f"the LangGraph graph takes {takes}, and would get nothing. {fix}"
    source.report(("nodes", name, "use"), "missing-key", message)


def _report_unusable_keys(name: str, spec: NodeSpec, source: Source) -> None:
    for key in ("model", "request", "tools", "on_limit"):
        if key in spec.model_fields_set:
            message = f"`{key}` does not reach inside a LangGraph graph. Set that in its code, and remove it here."
            source.report(("nodes", name, key), "unknown-key", message)


def apply_change(binder: NodeBinder, foreign: Foreign, change: Changed) -> Foreign:
    """Returns a LangGraph graph with a suite's probes in it, or with a node left out."""
    if change.without:
        return replace(foreign, without=_parse_omission(foreign, change.without))
    assert change.suite
    binder = replace(binder, tools=dict.fromkeys(foreign.tools))
    probes = []
    for probe in change.probes:
        bound = _bind_probe(binder, foreign, probe, change.suite)
        if bound:
            probes.append(InnerProbe(probe.side, probe.path, bound))
    return replace(foreign, probes=probes)


def _bind_probe(binder: NodeBinder, foreign: Foreign, probe: NamedProbe, suite: Source) -> BoundNode | None:
    """Binds a probe that goes inside a LangGraph graph. Its problems are reported at its place in the suite."""
    source = binder.source
    path = probe.path
    node_name, declared = declare_probe_node(probe, suite, END)
    source.elsewhere[node_name] = suite, ("probes", probe.index)
    at = ("nodes", node_name)

    is_at_the_exit = probe.side == "before" and path == END
    if path not in foreign.owners and not is_at_the_exit:
        source.report(at, "unknown-node", f'the graph has no node "{path}". {suggest(path, foreign.owners)}')
        return None
    use = probe.spec.use
    is_built_in = isinstance(use, str) and ":" not in use
    if probe.spec.route or (is_built_in and use not in _PROBES):
        message = f"a LangGraph graph takes {', '.join(_PROBES)} and your own probes, before or after a whole node."
        source.report(at, "bad-value", message)
        return None

    bound = binder.bind(node_name, NodeSpec.model_validate(declared))
    if bound is None:
        return None
    keys = foreign.keys_at(path)
    for read in bound.reads:
        if read.key not in keys:
            message = f'the LangGraph graph has no state key "{read.key}". {suggest(read.key, keys)}'
            source.report(read.at, "undefined-variable", message)
    if bound.writes:
        source.report(at, "bad-value", "a probe cannot write to a LangGraph graph. Let it only read.")
    return bound


def _parse_omission(foreign: Foreign, omission: str) -> tuple[str, str]:
    """Reads PATH or PATH=TARGET as the node to leave out and where to go from it. Raises InputError if it is wrong."""
    if foreign.is_function:
        raise InputError("A function has no nodes to leave out. To compare it with another, give the suite `variants`.")
    path, target = split_omission(omission, foreign.owners)
    if path not in foreign.owners:
        raise InputError(f'The graph has no node "{path}" to leave out. {suggest(path, foreign.owners)}')
    name = path if path in foreign.graph.nodes else path.rpartition("/")[2]
    ends = foreign.owners[path].builder.nodes[name].ends or ()
    targets = [END if end == "__end__" else end for end in ends]
    if targets and target not in targets:
        fix = f"Name where to go from it, as in {path}={targets[0]}."
        raise InputError(f'"{path}" picks the next node itself. {fix}')
    if target and not targets:
        raise InputError(f'"{path}" does not pick the next node itself. Name the node alone.')
    return path, target
