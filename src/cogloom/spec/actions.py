"""Which of a graph's tools can act, as far as that can be told without running it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from cogloom.models.spec import ModelSpec
from cogloom.spec.model_roles import Roles
from cogloom.spec.onward import onward_of
from cogloom.spec.program import Program
from cogloom.tools.langchain_tool import only_reads, only_steers_its_app
from cogloom.util.errors import InputError, suggest
from cogloom.util.frozen import as_list


@dataclass(frozen=True)
class ActingTool:
    tool: str  # For an MCP server whose tools are not listed, its key and a star.
    approval: bool  # Whether a call may have to wait for one.
    judged: bool = False  # Whether an evaluator rules on each call that a built-in node or an executor makes.


def actions_of(program: Program, override: ModelSpec | None = None) -> list[ActingTool]:
    """Returns the tools that are not read-only, in the graph, its subgraphs and the LangChain code of their nodes."""
    found = []
    for graph, roles in Roles(override).within(program).walk(program):
        found += [replace(each, judged=_is_judged(each.tool, graph, roles)) for each in _own_actions(graph)]
    return list(dict.fromkeys(found))


def _is_judged(tool: str, program: Program, roles: Roles) -> bool:
    def is_small(name: str) -> bool:
        model = roles.of(program.nodes[name])
        return isinstance(model, ModelSpec) and model.is_small

    key = tool.partition("__")[0]
    answers = []
    for name, node in program.nodes.items():
        if key not in program.spec.tools or not (node.spec.tools is None or {tool, key} & set(node.spec.tools)):
            continue
        settings = node.arguments.get("settings")
        if tool in (getattr(settings, "tool", None), *getattr(settings, "lookup", ())):
            answers.append(False)
        elif "proposes" in node.traits:
            answers.append(onward_of(program, name, is_small).judges_actions)
        elif getattr(settings, "rounds", None):
            answers.append(False)
    return bool(answers) and all(answers)


def _own_actions(program: Program) -> Iterator[ActingTool]:
    for key, spec in program.spec.tools.items():
        if spec.read_only is True or key in program.called_graphs:  # A graph's own actions are listed with it.
            continue
        if not spec.mcp:
            yield ActingTool(key, spec.approval is not None)
            continue
        harmless = spec.read_only if isinstance(spec.read_only, list) else []
        for name in spec.allow or ["*"]:
            is_approved = spec.approval is not None and (spec.approval.tools is None or name in spec.approval.tools)
            if name not in harmless:
                yield ActingTool(f"{key}__{name}", is_approved)
    for node in program.nodes.values():
        for name, tool in node.langchain_tools.items():
            is_declared = program.declaration_of(tool) is not None
            is_harmless = only_steers_its_app(tool) or only_reads(tool)
            if not is_declared and name not in node.read_only and not is_harmless:
                yield ActingTool(name, approval=False)


def checked_live_tools(names: Sequence[str], *programs: Program) -> list[str]:
    """Returns the names as a list. Raises InputError for one that the graph cannot have."""
    graphs = [graph for program in programs for graph in program.walk()]
    known = [key for graph in graphs for key in graph.spec.tools]
    # Such a node may call LangChain tools that cannot be seen from here.
    is_open = any(node.is_user_code or node.foreign for graph in graphs for node in graph.nodes.values())
    for name in as_list(names):
        if not isinstance(name, str) or not (is_open or name in known or name.partition("__")[0] in known):
            raise InputError(f'The graph has no tool "{name}" to let act. {suggest(str(name), known)}', "unknown-tool")
    return as_list(names)
