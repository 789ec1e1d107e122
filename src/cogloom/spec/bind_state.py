"""Turns the `state` section into keys."""

from dataclasses import replace
from typing import Any

from cogloom.core.state import BUILT_IN_KEYS, EMPTY, UNSET, Key
from cogloom.spec.schema import GraphSpec
from cogloom.spec.source import Source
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
        if name.startswith("cogloom_"):
            source.report(at, "bad-name", f'"{name}" begins with cogloom_, which is kept for built-in keys. Rename it.')
        elif name in (*BUILT_IN_KEYS, "route"):
            source.report(at, "bad-name", f'"{name}" is built in. Use it without declaring it, or choose another name.')
        elif not name.isidentifier() or name.startswith("__"):
            source.report(at, "bad-name", f'a template could not name "{name}". Use letters, digits and _.')
        if name not in BUILT_IN_KEYS:
            keys[name] = _key(declared, at, source)
    for index, name in enumerate(spec.inputs):
        if name not in keys:
            source.report(("inputs", index), "unknown-state-key", unknown_key("`inputs` names", name, keys))
    if spec.output is not None and spec.output not in keys:
        source.report(("output",), "unknown-state-key", unknown_key("`output` names", spec.output, keys))
    return keys


def unknown_key(who: str, name: str, keys: dict[str, Key]) -> str:
    return f'{who} "{name}", which is not a state key. {suggest(name, keys, "Declare it under `state`.")}'


def _key(declared: Any, at: tuple[str, ...], source: Source) -> Key:
    shape = dict(declared) if isinstance(declared, dict) else {} if declared is None else {"schema": declared}
    default, scope = shape.pop("default", UNSET), shape.pop("scope", "run")
    if scope not in _SCOPES:
        source.report((*at, "scope"), "bad-value", f'no scope "{scope}". {suggest(str(scope), _SCOPES)}')
    merge = shape.pop("merge", None)
    if merge is not None and (not isinstance(merge, str) or merge not in EMPTY):
        source.report((*at, "merge"), "bad-value", f'no merge "{merge}". {suggest(str(merge), EMPTY)}')
        merge = "append"
    try:
        key = Key(load_schema(shape, source.folder), None if default is None else UNSET, scope, merge)
    except InputError as error:
        named = [key for key in shape if f'"{key}"' in str(error).partition(".")[0]]
        source.report((*at, *named[:1]), error.code, str(error))
        return Key(Schema({}), None)
    if key.merge and not source.is_faulty(*at):
        default = EMPTY[key.merge] if default is UNSET else default
        kinds = _MERGED[key.merge]
        if not set(as_list(key.schema.json.get("type", kinds))) & set(kinds):
            message = f"`merge: {key.merge}` is for a key of type {kinds[0]}. Change one of the two."
            source.report((*at, "merge"), "bad-value", message)
            return key
    try:
        return key if default is UNSET else replace(key, default=key.accept(default))
    except ValueError as error:
        source.report((*at, "default"), "bad-value", f"the default does not fit the key's schema: {error}.")
        return Key(key.schema, None)
