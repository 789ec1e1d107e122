"""Checks that every key a node reads or writes exists, and that something has written what is read."""

from collections.abc import Iterator, Mapping
from typing import Any

from cogloom.core.state import BUILT_IN_KEYS, UNSET
from cogloom.nodes.review import review
from cogloom.spec.bind_state import unknown_key
from cogloom.spec.check_branches import check_branches
from cogloom.spec.check_edges import Outline, predecessors, reachable
from cogloom.spec.program import BoundNode, Program, Read
from cogloom.spec.schema import END, Each
from cogloom.spec.source import At, Source
from cogloom.util.errors import suggest
from cogloom.util.templates import templates_in


def check_dataflow(program: Program, outline: Outline, source: Source) -> None:
    keys = program.keys
    given = {name for name, key in keys.items() if key.default is not UNSET or key.scope == "thread"}
    given |= set(program.spec.inputs)
    # A node that could not be bound, or an edge that leads astray, might have written anything.
    can_trace = outline.is_sound and len(program.nodes) == len(outline.spec.nodes)
    for name, node in program.nodes.items():
        at, each = ("nodes", name), node.spec.each
        for key in node.state_writes:
            if key not in keys:
                source.report(
                    (*at, *_naming(key, node)), "unknown-state-key", unknown_key(f'"{name}" writes', key, keys)
                )
            elif node.body is review and keys[key].merge and key == node.writes[0]:
                message = f'a write adds to "{key}", so an edit could not replace it. Review a key without `merge`.'
                source.report((*at, "with", "key"), "bad-value", message)
        if node.spec.use == "set" and not each:
            _check_constants(node.arguments["settings"].values, (*at, "with", "values"), program, source)
        if each:
            _check_lists(each, (*at, "each"), program, source)
        for read in _reads(name, node):
            if read.key not in keys and read.is_in_template:
                fix = suggest(read.key, [*keys, *([each.name] if each else [])], "Declare it under `state`.")
                source.report(
                    read.at, "undefined-variable", f'the template uses "{read.key}", which is not defined. {fix}'
                )
            elif read.key not in keys:
                source.report(read.at, "unknown-state-key", unknown_key(f'"{name}" reads', read.key, keys))
            elif (
                can_trace
                and read.is_required
                and read.key not in given
                and _is_unwritten(read.key, name, program, outline)
            ):
                fix = "Put a node that writes it first" + (
                    ", give it a default, or list it in `inputs`." if read.key in program.spec.state else "."
                )
                source.report(
                    read.at, "read-before-write", f'"{name}" reads "{read.key}" before any path writes it. {fix}'
                )
    output = program.spec.output
    if can_trace and output in keys and output not in given and _is_unwritten(str(output), END, program, outline):
        source.report(("output",), "read-before-write", f'no path writes the output, "{output}". Add a node that does.')
    if can_trace:
        check_branches(program, source)


def _naming(key: str, node: BoundNode) -> At:
    """Where in a node's declaration a key that it writes is named."""
    if node.spec.each or node.spec.into:
        return ("each", "into") if node.spec.each else ("into",)
    named = next((word for word in ("into", "key") if node.spec.settings.get(word) == key), None)
    return ("with", named) if named else ("with", "values", key) if node.spec.use == "set" else ()


def _check_constants(values: Mapping[str, Any], at: At, program: Program, source: Source) -> None:
    for name, value in values.items():
        if name in program.keys and not program.keys[name].merge and not any(templates_in(value)):
            try:
                program.keys[name].accept(value)
            except ValueError as error:
                fix = 'For an expression, write "{{ ... }}".' if isinstance(value, str) else "Change one of the two."
                source.report((*at, name), "bad-value", f'the value does not fit "{name}": {error}. {fix}')


def _check_lists(each: Each, at: At, program: Program, source: Source) -> None:
    for word, name in (("in", each.source), ("into", each.into)):
        if name in program.keys and not program.keys[name].schema.may_be_list:
            source.report((*at, word), "bad-each", f'"{name}" is not a list. Name a key of type array.')
    into = program.keys.get(each.into)
    is_strict = into and (into.scope == "thread" or each.into in BUILT_IN_KEYS.keys() - {"result"})
    if is_strict and not source.is_faulty(*at, "into"):
        message = f'"{each.into}" cannot hold the entries of failed items. Declare a key of your own for this run.'
        source.report((*at, "into"), "bad-each", message)


def _reads(name: str, node: BoundNode) -> Iterator[Read]:
    if each := node.spec.each:
        yield Read(each.source, ("nodes", name, "each", "in"))
    yield from (read for read in node.reads if not (each and read.key == each.name))


def _is_unwritten(key: str, reader: str, program: Program, outline: Outline) -> bool:
    """Whether `reader` is reached, and on its first visit no path can have written `key`."""
    successors: dict[str, list[str]] = outline.successors | {reader: []}
    before = reachable(program.starts, successors)
    if reader not in before:
        return False
    for name in (before & reachable([reader], predecessors(successors))) - {reader}:
        node = program.nodes[name]
        if key in node.state_writes or (key == "error" and node.spec.on_error):
            return False
    return True
