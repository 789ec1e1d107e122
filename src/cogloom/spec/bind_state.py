"""Turns the `state` section into keys."""

from dataclasses import replace
from typing import Any

from cogloom.core.state import BUILT_IN_KEYS, EMPTY, UNSET, Key
from cogloom.spec.schema import GraphSpec
from cogloom.spec.source import At, Source
from cogloom.util.errors import InputError, suggest
from cogloom.util.frozen import as_list
from cogloom.util.schemas import Schema, load_schema

RUN_KEY = "cogloom_run"
_SCOPES = ("run", "thread")
_MERGED = {"append": ["array"], "update": ["object"], "sum": ["number", "integer"]}


def bind_state(spec: GraphSpec, source: Source) -> dict[str, Key]:
    keys = dict(BUILT_IN_KEYS)
    for name, declared in spec.state.items():
        at = ("state", name)
        if isinstance(declared, Key):  # The graph was declared by our own code.
            keys[name] = declared
            continue
        if name.startswith("cogloom_"):
            source.report(at, "bad-name", f'"{name}" begins with cogloom_, which is kept for built-in keys. Rename it.')
        elif name in (*BUILT_IN_KEYS, "route"):
            source.report(at, "bad-name", f'"{name}" is built in. Use it without declaring it, or choose another name.')
        elif not name.isidentifier() or name.startswith("__"):
            source.report(at, "bad-name", f'a template could not name "{name}". Use letters, digits and _.')
        if name not in BUILT_IN_KEYS:
            keys[name] = _bind_key(declared, at, source)
    for index, name in enumerate(spec.inputs):
        if name not in keys:
            source.report(("inputs", index), "unknown-state-key", explain_unknown_key("`inputs` names", name, keys))
    if spec.output is not None and spec.output not in keys:
        source.report(("output",), "unknown-state-key", explain_unknown_key("`output` names", spec.output, keys))
    return keys


def explain_unknown_key(who: str, name: str, keys: dict[str, Key]) -> str:
    return f'{who} "{name}", which is not a state key. {suggest(name, keys, "Declare it under `state`.")}'


def _bind_key(declared: Any, at: At, source: Source) -> Key:
    """Returns one declared key. A part of it that is wrong is reported, and something harmless stands in for it."""
    shape = _expand_short_form(declared)
    default = shape.pop("default", UNSET)
    scope = shape.pop("scope", "run")
    if scope not in _SCOPES:
        source.report((*at, "scope"), "bad-value", f'no scope "{scope}". {suggest(str(scope), _SCOPES)}')
    merge = shape.pop("merge", None)
    if merge is not None and (not isinstance(merge, str) or merge not in EMPTY):
        source.report((*at, "merge"), "bad-value", f'no merge "{merge}". {suggest(str(merge), EMPTY)}')
        merge = "append"

    try:
        schema = load_schema(shape, source.folder)
    except InputError as error:
        source.report(_locate_error(error, shape, at), error.code, str(error))
        return Key(Schema({}), None)
    key = Key(schema, None if default is None else UNSET, scope, merge)

    if key.merge and not source.is_faulty(*at):
        if default is UNSET:
            default = EMPTY[key.merge]
        kinds = _MERGED[key.merge]
        if not set(as_list(schema.json.get("type", kinds))) & set(kinds):
            message = f"`merge: {key.merge}` is for a key of type {kinds[0]}. Change one of the two."
            source.report((*at, "merge"), "bad-value", message)
            return key

    if default is UNSET:
        return key
    try:
        return replace(key, default=key.accept(default))
    except ValueError as error:
        source.report((*at, "default"), "bad-value", f"the default does not fit the key's schema: {error}.")
        return Key(schema, None)


def _expand_short_form(declared: Any) -> dict[str, Any]:
    if isinstance(declared, dict):
        return dict(declared)
    if declared is None:
        return {}
    return {"schema": declared}


def _locate_error(error: InputError, shape: dict[str, Any], at: At) -> At:
    """Returns the place of the keyword that an error's first sentence quotes, or else that of the whole key."""
    first_sentence = str(error).partition(".")[0]
    for keyword in shape:
        if f'"{keyword}"' in first_sentence:
            return (*at, keyword)
    return at
