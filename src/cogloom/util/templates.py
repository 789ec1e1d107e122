"""Sandboxed Jinja over the state. What a variable holds is inserted as text and never rendered again."""

from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, Sized
from contextvars import ContextVar
from functools import cache, cached_property
from itertools import count
from pathlib import Path
from typing import Annotated, Any

import jinja2
from jinja2 import meta, nodes, pass_context
from jinja2.sandbox import ImmutableSandboxedEnvironment
from pydantic import BaseModel, WithJsonSchema

from cogloom.util.concurrency import set_during
from cogloom.util.errors import InputError, NodeError, describe, suggest
from cogloom.util.frozen import parsed_by
from cogloom.util.imports import locate
from cogloom.util.named_files import note_text
from cogloom.util.origin import kept_text
from cogloom.util.values import MAX_BITS, as_text, shorten, to_json

MAX_STEPS = 2_000_000
_MAX_REPEATED = 10_000_000
_FIXES: dict[type, str] = {
    jinja2.UndefinedError: "Write that value first, or stand in for it with `| default(...)`.",
    TypeError: "Give the keys a type and a default, or convert them with `| int`, `| float` or `| string`.",
    ZeroDivisionError: "Test for zero first, as in `a / b if b else 0`.",
}
_steps: ContextVar[Iterator[int]] = ContextVar("steps")


def _count_step() -> None:
    if next(_steps.get()) >= MAX_STEPS:
        raise NodeError(f"it took more than {MAX_STEPS:,} turns of loops and calls. Do that work in a Python node.")


def _count_items(items: Iterable[Any]) -> Iterator[Any]:
    for item in items:
        _count_step()
        yield item


def _is_too_large(operator: str, left: Any, right: Any) -> bool:
    if not (isinstance(left, int) and isinstance(right, int)):
        return _repeats_too_much(left, right) or _repeats_too_much(right, left)
    if operator == "**":
        return (left.bit_length() - 1) * right > MAX_BITS
    return left.bit_length() + right.bit_length() > MAX_BITS


def _repeats_too_much(items: Any, times: Any) -> bool:
    return isinstance(items, Sized) and isinstance(times, int) and len(items) * times > _MAX_REPEATED


class _Sandbox(ImmutableSandboxedEnvironment):
    """Jinja's sandbox, with bounds on a template's work, since nothing can interrupt a template."""

    intercepted_binops = frozenset(["*", "**"])

    def call(self, context: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        _count_step()
        return super().call(context, function, *args, **kwargs)

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        if _is_too_large(operator, left, right):
            raise NodeError(f"the result of {operator} is too large.")
        return super().call_binop(context, operator, left, right)

    def getattr(self, obj: Any, attribute: str) -> Any:
        # The data is JSON, so `order.items` means the key and not the method of a dict.
        if isinstance(obj, dict) and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)


@cache
def _environment() -> _Sandbox:
    sandbox = _Sandbox(
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_write_data_as_json,
    )
    sandbox.filters["_counted"] = pass_context(lambda _, items: _count_items(items))  # So that it is not folded away.
    return sandbox


def _write_data_as_json(value: Any) -> Any:
    if isinstance(value, dict | list):
        return as_text(_to_defined_json(value))
    return value


def _to_defined_json(value: Any) -> Any:
    """Returns a value as JSON data. An undefined variable in it raises, whether it is listed or made into text."""
    return to_json(value, fallback=lambda part: list(part) if isinstance(part, Iterable) else str(part))


class Template:
    def __init__(self, source: str) -> None:
        self.source = source
        self.place = ""
        try:
            self._tree = _environment().parse(source)
            self.variables = frozenset(meta.find_undeclared_variables(self._tree))
        except jinja2.TemplateSyntaxError as error:
            message = (error.message or "").rstrip(".")
            fix = "To keep {{, {% or {# as text, put it between {% raw %} and {% endraw %}."
            if message.startswith("No filter named"):
                fix = suggest(message.split("'")[1], _environment().filters)
            elif "&&" in source or "||" in source:
                fix = f"Write `and` for && and `or` for ||. {fix}"
            raise InputError(f"line {error.lineno} of the template: {message}. {fix}", "bad-template") from error
        except RecursionError:
            raise InputError("the template is nested too deeply. Simplify it.", "bad-template") from None

    @cached_property
    def required(self) -> frozenset[str]:
        """The variables that are not guarded by `is defined` or `| default`."""
        guards: Iterator[Any] = self._tree.find_all((nodes.Test, nodes.Filter))
        return self.variables - {
            guard.node.name
            for guard in guards
            if guard.name in ("defined", "undefined", "default", "d") and isinstance(guard.node, nodes.Name)
        }

    @property
    def is_expression(self) -> bool:
        return self._expression is not None

    def render(self, state: Mapping[str, Any], **extra: Any) -> str:
        return str(self._run(self._compiled.render, state, extra))

    def value(self, state: Mapping[str, Any]) -> Any:
        """Renders the template. One that is a lone `{{ expression }}` gives that value, with its type."""
        if self._expression is None:
            return self.render(state)
        return self._run(lambda values: _to_defined_json(self._expression(values)), state, {})

    def _run(self, function: Any, state: Mapping[str, Any], extra: dict[str, Any]) -> Any:
        scope = ChainMap(extra, state)  # type: ignore[arg-type]
        try:
            with set_during(_steps, count()):
                return function({name: scope[name] for name in self._names if name in scope})
        except Exception as error:
            where = f" at {self.place}" if self.place else ""
            why = describe(error)
            if fix := _FIXES.get(type(error)):
                why = f"{why.rstrip('.')}. {fix}"
            raise NodeError(f'The template "{shorten(self.source, 50)}"{where} failed: {why}') from error

    @cached_property
    def _names(self) -> frozenset[str]:
        """The names that are looked up in the state.

        A state key wins over a function of Jinja's, such as `range`, unless the template calls it.
        """
        called = {call.node.name for call in self._tree.find_all(nodes.Call) if isinstance(call.node, nodes.Name)}
        uncalled = {name.name for name in self._tree.find_all(nodes.Name)} - called
        return self.variables | uncalled.intersection(_environment().globals)

    @cached_property
    def _compiled(self) -> jinja2.Template:
        tree = _environment().parse(self.source)
        for loop in list(tree.find_all(nodes.For)):
            loop.iter = nodes.Filter(loop.iter, "_counted", [], [], None, None, lineno=loop.lineno)
        return _environment().from_string(tree.set_environment(_environment()))  # type: ignore[arg-type]

    @cached_property
    def _expression(self) -> Any:
        text = self.source.strip()
        body = _environment().parse(text).body
        is_lone = len(body) == 1 and isinstance(body[0], nodes.Output) and len(body[0].nodes) == 1
        if is_lone and text.startswith("{{") and text.endswith("}}"):
            return _environment().compile_expression(text[2:-2].strip("-"), undefined_to_none=False)
        return None


def _parse_text(value: Any, folder: Path) -> Template:
    if isinstance(value, dict) and list(value) == ["file"]:
        path = locate(str(value["file"]), folder)
        value = kept_text(path)
        note_text(value)
        if not value.strip():
            raise InputError(f"{path} is empty. Write the text in it, or leave the setting out.")
    if not isinstance(value, str):
        raise InputError("expected text, or {file: PATH}. Text that starts with { needs quotes around it.")
    return Template(value)


def _parse_data(value: Any, folder: Path) -> Any:
    if isinstance(value, dict):
        return {key: _parse_data(item, folder) for key, item in value.items()}
    if isinstance(value, list):
        return [_parse_data(item, folder) for item in value]
    if isinstance(value, str) and ("{{" in value or "{%" in value):
        return Template(value)
    return value


def is_true(value: Any) -> bool:
    """Whether a template's value counts as true. The value may be text, such as "False"."""
    return bool(value) and str(value).strip().lower() not in ("", "false", "no", "none", "0")


def fill(data: Any, state: Mapping[str, Any]) -> Any:
    """Templated data with each template replaced by its value."""
    if isinstance(data, dict):
        return {key: fill(item, state) for key, item in data.items()}
    if isinstance(data, list):
        return [fill(item, state) for item in data]
    return data.value(state) if isinstance(data, Template) else data


def templates_in(value: Any, at: tuple[str | int, ...] = ()) -> Iterator[tuple[tuple[str | int, ...], Template]]:
    """Each template inside parsed settings, with the keys that lead to it."""
    if isinstance(value, Template):
        yield at, value
    elif isinstance(value, BaseModel | dict):
        for key, item in dict(value).items():
            yield from templates_in(item, (*at, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from templates_in(item, (*at, index))


_FILE = {"type": "object", "properties": {"file": {"type": "string"}}, "required": ["file"]}
Text = Annotated[Template, parsed_by(_parse_text), WithJsonSchema({"anyOf": [{"type": "string"}, _FILE]})]
TemplatedData = Annotated[Any, parsed_by(_parse_data), WithJsonSchema({})]
