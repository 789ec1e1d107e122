"""Checks that every key a node reads or writes exists, and that something has written what is read."""

from collections.abc import Mapping
from typing import Any

from cogloom.core.state import BUILT_IN_KEYS, UNSET
from cogloom.nodes.review import review
from cogloom.spec.bind_state import explain_unknown_key
from cogloom.spec.check_branches import check_branches
from cogloom.spec.check_edges import Outline, predecessors, reachable
from cogloom.spec.program import BoundNode, Program, Read
from cogloom.spec.schema import END, Each
from cogloom.spec.source import At, Source
from cogloom.util.errors import suggest
from cogloom.util.templates import templates_in


def check_dataflow(program: Program, outline: Outline, source: Source) -> None:
    given = {name for name, key in program.keys.items() if key.default is not UNSET or key.scope == "thread"}
    given |= set(program.spec.inputs)
    # A node that could not be bound, or an edge that leads astray, might have written anything.
    can_trace = outline.is_sound and len(program.nodes) == len(outline.spec.nodes)

    def lacks_value(key: str, reader: str) -> bool:
        return can_trace and key not in given and _is_unwritten(key, reader, program, outline)

    for name, node in program.nodes.items():
        _check_writes(name, node, program, source)
        if node.spec.each:
            _check_lists(node.spec.each, ("nodes", name, "each"), program, source)
        elif node.spec.use == "set":
            _check_constants(node.arguments["settings"].values, ("nodes", name, "with", "values"), program, source)
        for read in _state_reads(name, node):
            if read.key not in program.keys:
                _report_unknown_read(name, read, program, source)
            elif read.is_required and lacks_value(read.key, name):
                _report_early_read(name, read, program, source)

    output = program.spec.output
    if output is not None and output in program.keys and lacks_value(output, END):
        source.report(("output",), "read-before-write", f'no path writes the output, "{output}". Add a node that does.')
    if can_trace:
        check_branches(program, source)


def _check_writes(name: str, node: BoundNode, program: Program, source: Source) -> None:
    at = ("nodes", name)
    for key in node.state_writes:
        if key not in program.keys:
            message = explain_unknown_key(f'"{name}" writes', key, program.keys)
            source.report((*at, *_locate_write(key, node)), "unknown-state-key", message)
        elif node.body is review and program.keys[key].merge and key == node.writes[0]:
            message = f'a write adds to "{key}", so an edit could not replace it. Review a key without `merge`.'
            source.report((*at, "with", "key"), "bad-value", message)


def _report_unknown_read(name: str, read: Read, program: Program, source: Source) -> None:
    if not read.is_in_template:
        source.report(read.at, "unknown-state-key", explain_unknown_key(f'"{name}" reads', read.key, program.keys))
        return
    variables = list(program.keys)
    each = program.nodes[name].spec.each
    if each:
        variables.append(each.name)
    fix = suggest(read.key, variables, "Declare it under `state`.")
    source.report(read.at, "undefined-variable", f'the template uses "{read.key}", which is not defined. {fix}')


def _report_early_read(name: str, read: Read, program: Program, source: Source) -> None:
    fix = "Put a node that writes it first."
    if read.key in program.spec.state:
        fix = "Put a node that writes it first, give it a default, or list it in `inputs`."
    source.report(read.at, "read-before-write", f'"{name}" reads "{read.key}" before any path writes it. {fix}')


def _locate_write(key: str, node: BoundNode) -> At:
    """Returns where a node's declaration names a key that the node writes."""
    if node.spec.each:
        return ("each", "into")
    if node.spec.into:
        return ("into",)
    for setting in ("into", "key"):
        if node.spec.settings.get(setting) == key:
            return ("with", setting)
    if node.spec.use == "set":
        return ("with", "values", key)
    return ()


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


def _state_reads(name: str, node: BoundNode) -> list[Read]:
    """Returns what a node reads from the state. Under `each`, that is the list and not the item."""
    each = node.spec.each
    if not each:
        return node.reads
    others = [read for read in node.reads if read.key != each.name]
    return [Read(each.source, ("nodes", name, "each", "in")), *others]


def _is_unwritten(key: str, reader: str, program: Program, outline: Outline) -> bool:
    """Tells whether `reader` is reached, and on its first visit no path can have written `key`."""
    successors: dict[str, list[str]] = outline.successors | {reader: []}
    before = reachable(program.starts, successors)
    if reader not in before:
        return False
    on_the_way = before & reachable([reader], predecessors(successors))
    for name in on_the_way - {reader}:
        node = program.nodes[name]
        if key in node.state_writes or (key == "error" and node.spec.on_error):
            return False
    return True
