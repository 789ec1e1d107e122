"""The public surface, as lines of text. `python tests/support/surface.py` renews their snapshot."""

import inspect
import re
from pathlib import Path
from typing import get_args

import click

import cogloom
from cogloom import bench, cli, loop, middleware
from cogloom.agents.cache import Cache
from cogloom.agents.character import Character
from cogloom.agents.tasks import Task, Tasks
from cogloom.blaming.api import Blame
from cogloom.core.action import Action
from cogloom.core.approvals import Pending
from cogloom.core.events import BaseEvent
from cogloom.core.items import Assessment, Hit, Relationship
from cogloom.core.limits import Limits
from cogloom.core.messages import Reply, ToolCall, ToolInfo
from cogloom.core.run import Usage
from cogloom.core.state import BUILT_IN_KEYS
from cogloom.core.tool_result import ToolResult
from cogloom.core.verdict import Verdict
from cogloom.core.workspace import Finding
from cogloom.evals.reports.summaries import Evaluation
from cogloom.evals.scoring import evaluators
from cogloom.evals.scoring.cases import Case, Result
from cogloom.evals.suites import scenarios
from cogloom.evals.suites.suite import SuiteSpec
from cogloom.nodes import probes
from cogloom.server.app import _app
from cogloom.spec.json_schema import graph_file_schema
from cogloom.spec.node_signature import read_signature
from cogloom.spec.transforms import ProbeSpec
from cogloom.tools.search import search_documents
from cogloom.tuning.api import Tuning
from cogloom.util.errors import Problem
from cogloom.viewer.draw import Picture

ROOT = Path(__file__).resolve().parents[2]
SNAPSHOT = ROOT / "tests/support/surface.txt"
INTERNAL = ROOT / "tests/support/internal.txt"  # Names that can be seen, and are not promised.
_HANDED_OUT = [Usage, Verdict, Finding, Pending, Problem, Action, Hit, Relationship, Assessment]
_HANDED_OUT += [Evaluation, Case, Result, Picture, Cache, Tasks, Task, Reply, ToolCall, ToolInfo, ToolResult, Limits]
_HANDED_OUT += [Blame, Tuning]
_NEVER_MADE_BY_USERS = (
    cogloom.Run,
    cogloom.Memory,
    cogloom.Context,
    cogloom.BlockingContext,
    cogloom.State,
    bench.Report,
    loop.Workspace,
)


def surface():
    lines = {*_python(), *_commands(cli._cogloom, "cogloom"), *_files(), *_routes(), *_variables()}
    internal = set(INTERNAL.read_text("utf-8").splitlines())
    return {line for line in lines if not {line, line.partition(": ")[0], line.partition(" may be ")[0]} & internal}


def _python():
    named = {f"{m.__name__}.{name}": getattr(m, name) for m in (cogloom, bench, loop) for name in m.__all__}
    named["cogloom.middleware.CompactionMiddleware"] = middleware.CompactionMiddleware
    for name, value in named.items():
        yield f"python {name}"
        if inspect.isclass(value):
            yield from (f"python {name} is a {k.__name__}" for k in value.__mro__[1:] if k in named.values())
            yield from _members(name, value)
        is_ours = inspect.isfunction(value) or (inspect.isclass(value) and not issubclass(value, Exception))
        if is_ours and value not in _NEVER_MADE_BY_USERS:
            yield from _arguments(f"python {name}", value)
    for kind in _HANDED_OUT:
        yield from _members(kind.__name__, kind)
    for kind in BaseEvent.__subclasses__():
        yield from (f"event {kind.model_fields['type'].default}: {n}" for n in kind.model_fields)


def _members(name, kind):
    ours = [each for each in kind.__mro__ if each.__module__.startswith("cogloom")]
    names = {n for each in ours for n in (*vars(each), *inspect.get_annotations(each))}
    names |= {n for each in ours for n in re.findall(r"self\.(\w+)", inspect.getsource(each))}
    for member in names:
        if not member.startswith("_"):
            yield f"python {name}.{member}"
            if inspect.isroutine(value := getattr(kind, member, None)) and callable(value):
                yield from _arguments(f"python {name}.{member}", value)


def _arguments(name, function):
    if hasattr(function, "model_rebuild"):  # A model that nothing has used yet has no signature of its own.
        function.model_rebuild()
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    for at, each in enumerate(parameters):
        if each.kind == each.VAR_KEYWORD:
            is_text = isinstance(each.annotation, str)
            for keys in get_args(eval(each.annotation, function.__globals__) if is_text else each.annotation):
                yield from (f"{name}: {key}" for key in keys.__annotations__)
        elif each.name != "ctx":
            yield f"{name}: {each.name}"
            if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD):
                yield f"{name}: {each.name} comes at {at}"
            if each.default is each.empty and each.kind != each.VAR_POSITIONAL:
                yield f"{name}: {each.name} is required"


def _commands(command, name):
    yield f"command {name}"
    arguments = [each for each in command.params if isinstance(each, click.Argument)]
    for parameter in command.params:
        options = parameter.opts + parameter.secondary_opts
        for label in [f"argument {arguments.index(parameter) + 1}"] if parameter in arguments else options:
            yield f"command {name}: {label}"
            yield from [f"command {name}: {label} is required"] * parameter.required
            yield from (f"command {name}: {label} may be {c}" for c in getattr(parameter.type, "choices", ()))
    if isinstance(command, click.Group):
        for each in command.list_commands(None):
            yield from _commands(command.get_command(None, each), f"{name} {each}")


def _files():
    yield from _keys("graph file", graph_file_schema())
    yield from (f"state {key}" for key in BUILT_IN_KEYS)
    models = {"suite": SuiteSpec, "evaluator": evaluators.EvaluatorSpec, "probe": ProbeSpec}
    models |= {f"probe {name}": read_signature(getattr(probes, name)).settings_type for name in probes.BUILT_IN}
    models |= {each.__name__: each for each in (bench.ContextConfig, bench.DriftConfig, bench.VerdictsConfig)}
    for name, model in (models | {"scenario": scenarios.Scenario, "character": Character}).items():
        yield from _keys(name, model.model_json_schema())
    yield from (
        f"scenario: {name} stands for {key}" for key, names in scenarios.COLUMN_SPELLINGS.items() for name in names
    )
    for name, function in {**evaluators.BUILT_IN, "search_documents": search_documents}.items():
        yield f"built-in {name}"
        settings = inspect.signature(function).parameters.keys() - set(evaluators._GIVEN)
        yield from (f"built-in {name}: {key}" for key in settings)


def _routes():
    described = _app(None).openapi()
    for path, methods in described["paths"].items():
        for method, route in methods.items():
            name = f"route {method.upper()} {path}"
            yield name
            yield from (f"{name}: {each['name']}" for each in route.get("parameters", ()))
            bodies = {"takes": route.get("requestBody", {}), "gives": route["responses"].get("200", {})}
            for way, body in bodies.items():
                schema = body.get("content", {}).get("application/json", {}).get("schema", {})
                title = "route" if way == "gives" else name  # Several give a run.
                lines = _keys(f"{title} {way}", schema | {"components": described["components"]})
                yield from (line for line in lines if way == "takes" or not line.endswith(" is required"))


def _variables():
    source = "\n".join(path.read_text("utf-8") for path in Path(cogloom.__file__).parent.rglob("*.py"))
    return {f"variable {name}" for name in re.findall(r"\b(?:COGLOOM|OPENAI)_\w+", source)}


def _keys(name, root, schema=None, path=()):
    """Every key that a JSON Schema allows, by its path, with its choices."""
    schema = root if schema is None else schema
    if not isinstance(schema, dict):
        return
    place = f"{name}: {'.'.join(path)}"
    yield from (f"{place} may be {choice}" for choice in schema.get("enum", ()))
    for key, part in schema.get("properties", {}).items():
        yield f"{name}: {'.'.join((*path, key))}"
        yield from [f"{name}: {'.'.join((*path, key))} is required"] * (key in schema.get("required", ()))
        yield from _keys(name, root, part, (*path, key))
    parts = [*schema.get("anyOf", ()), *(schema.get(key) for key in ("items", "additionalProperties", "propertyNames"))]
    if reference := schema.get("$ref"):
        parts.append(root)
        for step in reference.split("/")[1:]:
            parts[-1] = parts[-1][step]
    for part in filter(None, parts):
        yield from _keys(name, root, part, path)
    for case in schema.get("allOf", ()):
        yield from _keys(f"node {case['if']['properties']['use']['const']}", root, case["then"])


def snapshot():
    return set(SNAPSHOT.read_text("utf-8").splitlines())


if __name__ == "__main__":
    SNAPSHOT.write_text("".join(f"{line}\n" for line in sorted(surface())), encoding="utf-8")
