"""Joins each declared node to its function or subgraph, and checks the two against each other."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError

from cogloom.core.messages import ToolInfo
from cogloom.core.node import Node, Settings
from cogloom.core.state import BUILT_IN_KEYS, UNSET, Key
from cogloom.nodes import BUILT_IN
from cogloom.spec.bind_foreign import apply_change, bind_foreign
from cogloom.spec.foreign import Foreign, is_langgraph
from cogloom.spec.functional import is_entrypoint
from cogloom.spec.node_signature import read_signature
from cogloom.spec.program import BoundNode, Program, Read
from cogloom.spec.schema import Changed, NodeSpec, Target
from cogloom.spec.source import At, Source
from cogloom.spec.validation import explain, parse
from cogloom.util.errors import GraphError, InputError, closest, suggest
from cogloom.util.imports import load_object
from cogloom.util.signatures import arguments_of
from cogloom.util.templates import Template, TemplatedData, templates_in

GRAPH_SUFFIXES = (".yaml", ".yml", ".json")
# What a subgraph hands back besides its output and the keys that it shares with its parent.
HANDED_BACK = ("answer", "sources", "unresolved", "confidence", "messages", "escalation")


def load_built_in(name: str) -> Node:
    found: Node = load_object(f"cogloom.nodes.{BUILT_IN[name]}:{name}", Path())
    return found


def _probe(use: Any) -> Any:
    from cogloom.nodes import probes

    if not isinstance(use, str) or ":" in use:
        return use
    if use not in probes.BUILT_IN:
        raise InputError(f'no built-in probe "{use}". {suggest(use, probes.BUILT_IN)}', "unknown-use")
    return getattr(probes, use)


@dataclass(frozen=True)
class NodeBinder:
    source: Source
    keys: dict[str, Key]
    tools: Mapping[str, ToolInfo | None]
    load_subgraph: Callable[[Any], Program | None]
    instructions: Template | None = None

    def bind(self, name: str, spec: NodeSpec) -> BoundNode | None:
        """None if too much is wrong to say what the node reads and writes."""
        at = ("nodes", name)
        for index, tool in enumerate(spec.tools or ()):
            if tool not in self.tools:
                self.source.report(
                    (*at, "tools", index), "unknown-tool", f'no tool "{tool}". {suggest(tool, self.tools)}'
                )
        if (
            spec.read_only
            and isinstance(spec.use, str)
            and (spec.use in BUILT_IN or spec.use.lower().endswith(GRAPH_SUFFIXES))
        ):
            message = "a node's `read_only` names LangChain tools that its own code calls. Put it on the tool instead."
            self.source.report((*at, "read_only"), "unknown-key", message)
        try:
            body = self._body(_probe(spec.use) if spec.probe else spec.use)
            if isinstance(body, Node):
                return self._function(name, spec, body)
            if isinstance(body, Foreign):
                return bind_foreign(self, name, spec, body)
            return self._subgraph(name, spec, body) if body else None
        except GraphError as error:
            self.source.problems += error.problems
            return None
        except InputError as error:
            self.source.report((*at, "use"), error.code, str(error))
            return None

    def _body(self, use: Any) -> Node | Program | Foreign | None:
        found = use
        if isinstance(use, Changed):
            if isinstance(whole := self._body(use.use), Node):
                raise InputError("a probe's path leads into this node, which is no subgraph. Name the node alone.")
            if isinstance(whole, Foreign):
                return apply_change(self, whole, use)
            probed = whole and self.load_subgraph(use.change(whole.source))
            return probed and whole and replace(probed, override=whole.override)
        if use is None:
            raise InputError(f'"use" is missing. Name one of {", ".join(BUILT_IN)}, or file.py:name.', "missing-key")
        if isinstance(use, str) and not use.lower().endswith(GRAPH_SUFFIXES):
            if use in BUILT_IN:
                return load_built_in(use)
            if ":" not in use:
                fix = suggest(use, BUILT_IN, f"Choose from {', '.join(BUILT_IN)}, or write file.py:name.")
                raise InputError(f'no built-in node "{use}". {fix}', "unknown-use")
            found = load_object(use, self.source.folder)
        if isinstance(found, Node | Foreign):
            return found
        if is_langgraph(found) or is_entrypoint(found):
            return Foreign(found)
        if isinstance(found, str | Path) or hasattr(found, "_program"):
            return self.load_subgraph(found)
        name = use if isinstance(use, str) else getattr(use, "__name__", repr(use))
        if hasattr(found, "add_conditional_edges"):
            raise InputError(f"{name} is a LangGraph graph that is not compiled. Name its .compile().", "unknown-use")
        raise InputError(f"{name} is not a node. Put @node(reads=[...], writes=[...]) above it.", "unknown-use")

    def _function(self, name: str, spec: NodeSpec, node: Node) -> BoundNode | None:
        at = ("nodes", name)
        routes = self.routes(name, spec, list(spec.routes or ["NAME"]) if node.routes == "any" else list(node.routes))
        if spec.into is not None:
            message = "`into` goes here only for a subgraph. A built-in node that has it takes it under `with`."
            self.source.report((*at, "into"), "unknown-key", message)
        if spec.on_limit != "stop":
            message = f'"{name}" is no subgraph, so it has no limits of its own. For its time, use `timeout`.'
            self.source.report((*at, "on_limit"), "unknown-key", message)
        signature = read_signature(node, spec.settings)
        settings = parse(signature.settings_type, spec.settings, (*at, "with"), self.source)
        if settings is None:
            return None
        reads = self.template_reads(settings, (*at, "with"), getattr(settings, "variables", ()))
        if isinstance(settings, Settings) and settings.reads_instructions:
            reads += self.template_reads(self.instructions, ("instructions",), ())
        if isinstance(settings, Settings):
            tools = {
                tool: info
                for tool, info in self.tools.items()
                if spec.tools is None or {tool, tool.partition("__")[0]} & set(spec.tools)
            }
            for keys, code, message in settings.complaints(tools, list(routes)):
                self.source.report((*at, "with", *keys), code, message)

        def declared(value: Any) -> Any:
            return value(settings) if callable(value) else value

        return BoundNode(
            spec=spec,
            body=node,
            arguments={signature.settings_name: settings} if signature.settings_name else arguments_of(settings),
            signature=signature,
            reads=reads + [Read(key, at) for key in declared(node.reads)],
            writes=list(declared(node.writes)),
            routes=routes,
            model_calls=declared(node.model_calls) if signature.context_name else 0,
            traits=() if spec.each else declared(node.traits),
        )

    def _subgraph(self, name: str, spec: NodeSpec, child: Program) -> BoundNode:
        at = ("nodes", name)
        arguments = self.inputs_of(name, spec, list(child.keys))
        needed = [key for key in child.spec.inputs if key not in arguments and child.keys[key].default is UNSET]
        shared = [key for key in child.writes if key in HANDED_BACK or (key in self.keys and key not in BUILT_IN_KEYS)]
        writes = [child.output] if spec.each else sorted({*shared, *([child.spec.output] if child.spec.output else [])})
        if spec.into and spec.each:
            self.source.report((*at, "into"), "bad-each", "the results go to `each.into`. Remove this `into`.")
        elif spec.into:
            writes = sorted({*writes} - {child.output, "answer", "messages"} | {spec.into})
        for key in sorted({*writes} & self.keys.keys() & child.keys.keys() - {spec.into}) if not spec.each else ():
            if (merge := self.keys[key].merge) != child.keys[key].merge:
                fix = f"Give it `merge: {merge}` there too" if merge else "Give it the same `merge` here"
                self.source.report(at, "bad-value", f'"{key}" merges in another way in the subgraph. {fix}.')
        reads = self.template_reads(arguments, (*at, "with"), ()) + [Read(key, at) for key in needed]
        return BoundNode(spec, child, arguments, None, reads, writes, self.routes(name, spec, []), None)

    def inputs_of(self, name: str, spec: NodeSpec, known: list[str]) -> dict[str, Any]:
        """A subgraph's `with`."""
        at = ("nodes", name, "with")
        arguments = {}
        for key, value in spec.settings.items():
            if key not in known:
                message = f'the subgraph has no state key "{key}". {suggest(key, known)}'
                self.source.report((*at, key), "unknown-key", message)
            try:
                arguments[key] = TypeAdapter(TemplatedData).validate_python(value)
            except ValidationError as error:
                explain(BaseModel, error.errors()[0], at, (key,), self.source)
        return arguments

    def routes(self, name: str, spec: NodeSpec, offered: list[str]) -> dict[str, Target]:
        """The targets by the routes' own spelling, which the graph may give in any case."""
        at: At = ("nodes", name, "routes")
        spelling = {route.casefold(): route for route in offered}
        written = spec.routes or {}
        routes = {r if r in offered else spelling.get(r.casefold(), r): target for r, target in written.items()}
        if offered and spec.each:
            self.source.report(
                (*at[:2], "each"),
                "bad-each",
                f'"{name}" picks a route, which many items cannot share. Put it in a subgraph.',
            )
        elif written and not offered:
            self.source.report(
                at, "unknown-route", f'"{name}" offers no routes. Use `next`, or declare them in @node(routes=[...]).'
            )
        elif offered and not written and spec.next is not None:
            example = ", ".join(f"{route}: ..." for route in offered)
            self.source.report(
                (*at[:2], "next"),
                "missing-route",
                f'"{name}" picks a route. Replace `next` with routes: {{{example}}}.',
            )
        elif written:
            unknown = [route for route in routes if route not in offered]
            for route in unknown:
                self.source.report(
                    (*at, route), "unknown-route", f'"{name}" has no route "{route}". {suggest(route, offered)}'
                )
            for route in offered:
                if route not in routes and not closest(route, unknown) and not self.source.is_faulty(*at, route):
                    self.source.report(
                        at, "missing-route", f'"{name}" can decide "{route}", which has no route. Add `{route}: NODE`.'
                    )
        return routes

    def template_reads(self, settings: Any, at: At, provided: tuple[str, ...]) -> list[Read]:
        """It also tells each template where it is, for when it fails in a run."""
        reads = []
        for keys, template in templates_in(settings):
            template.place = self.source.problem(at + keys, "", "").place
            names = sorted(template.variables.difference(provided))
            reads += [Read(name, at + keys, name in template.required, is_in_template=True) for name in names]
        return reads
