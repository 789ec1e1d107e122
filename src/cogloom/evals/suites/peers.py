"""Turns a row as Ragas, LangSmith or promptfoo write it, or a recorded conversation, into one of ours."""

import json
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from cogloom.core.messages import ToolCall, text_of
from cogloom.evals.scoring.assertions import CHECKS
from cogloom.evals.suites.scenarios import NAMES
from cogloom.util.errors import InputError

Row = dict[str, Any]
_RUBRICS = ("llm-rubric", "grade", "model-graded-closedqa")
_FACTS = ("factuality", "model-graded-factuality")
# Those that promptfoo knows in a cell and that we cannot check. A cell that names no type is the expected text.
_OTHERS = (
    r"javascript|fn|eval|python|ruby|file|webhook|levenshtein|rouge-n|bleu|gleu|meteor|perplexity[\w-]*|classifier"
    r"|moderation|g-eval|answer-relevance|context-[\w-]+|(?:is|contains)-[\w-]+|similar|cost|latency"
)
_ASSERTION = re.compile(
    rf"((?:not-)?(?:{'|'.join([*CHECKS, *_RUBRICS, *_FACTS])}|{_OTHERS}))(?:\(([\d.]+)\))?(?::\s*(.*))?", re.S
)


def is_conversation(row: Any) -> bool:
    is_listed = isinstance(row, list) and all(isinstance(each, dict) and "role" in each for each in row)
    return is_listed and any("content" in each for each in row)


def translated(row: Any, place: str, keys: Collection[str], told: dict[str, str]) -> Any:
    if is_conversation(row):
        return _conversation(row)
    if not isinstance(row, Mapping):
        return row
    row = {str(key): value for key, value in row.items()}
    if not isinstance(row.get("metadata") or {}, dict):
        row["metadata"] = {"metadata": row["metadata"]}
    if any(key.startswith("__expected") or (key == "__description" and "expected" in row) for key in row):
        row = _from_promptfoo_cells(row)
    has_an_input = row.keys() & {*NAMES["input"], "turns", "simulate"}
    if isinstance(row.get("vars"), dict) and not has_an_input:
        return _promptfoo(row, place, keys, told)
    if not has_an_input:
        row = _from_langsmith_cells(row)
    if all(str(row.get(side)).startswith("{") and isinstance(row[side], str) for side in ("inputs", "outputs")):
        with suppress(ValueError, RecursionError):
            row |= {side: json.loads(row[side]) for side in ("inputs", "outputs")}
    if isinstance(row.get("inputs"), dict) and "outputs" in row:
        return _langsmith(row, keys)
    return _ragas(row, place, told)


def _conversation(messages: list[Row]) -> Row:
    """Its user's messages are said again, and the same calls are expected."""
    calls = []
    for function in (call.get("function", {}) for each in messages for call in each.get("tool_calls") or ()):
        with suppress(ValueError, KeyError):  # A model's garbled call is nothing to expect.
            made = ToolCall(name=function["name"], arguments=function["arguments"])
            calls.append({"tool": made.name, "arguments": made.parsed()})
    said, last = [text_of(each.get("content")) for each in messages if each["role"] == "user"], messages[-1]
    return {
        "turns": list(filter(None, said)),
        "ground_truth": text_of(last.get("content")) if last["role"] == "assistant" else None,
        "expect": {"tool_calls": {"includes": calls}} if calls else {},
    }


def _ragas(row: Row, place: str, told: dict[str, str]) -> Row:
    """There, `answer` is what an earlier run said."""
    truths = [name for name in NAMES["ground_truth"] if name in row and name != "answer"]
    has_contexts = row.keys() & {"contexts", "retrieved_contexts"}
    if "answer" in row and (truths[:1] in (["ground_truth"], ["ground_truths"]) or (truths and has_contexts)):
        told.setdefault(f'"{truths[0]}" and "answer" could each be the ground truth. "{truths[0]}" is used.', place)
        return _moved(row, "answer")
    if truths[1:] and truths[0] == "ground_truth":
        told.setdefault(f'"ground_truth" and "{truths[1]}" could each be the ground truth. The first is used.', place)
    if "answer" in row and has_contexts:
        note = '"answer" is used as the ground truth, but in a Ragas file it is what an earlier run said.'
        told.setdefault(f"{note} Name the truth's column ground_truth.", place)
    return row


def _moved(row: Row, key: str) -> Row:
    rest = {name: value for name, value in row.items() if name != key}
    return rest | {"metadata": {**(row.get("metadata") or {}), key: row[key]}}


def _input(values: Row, keys: Collection[str]) -> Any:
    """A lone value is the input, unless the graph has a key of its name."""
    (name, value), *others = values.items() or [("", None)]
    return values if others or (name in keys and name not in ("input", "messages")) else value


def _from_langsmith_cells(row: Row) -> Row:
    sides = {
        f"{side}s": {key.partition("_")[2]: row.pop(key) for key in list(row) if key.startswith(f"{side}_")}
        for side in ("input", "output")
    }
    return row | sides if sides["inputs"] else row


def _langsmith(row: Row, keys: Collection[str]) -> Row:
    given, truth = row.pop("inputs"), row.pop("outputs")
    if isinstance(truth, dict):
        named = [name for name in (*NAMES["ground_truth"], "output") if name in truth]
        truth = truth[named[0]] if len(named) == 1 else _input(truth, ())
    truth = text_of(truth[-1].get("content")) if is_conversation(truth) else truth
    own = {
        key: row.pop(key)
        for key in ("id", *NAMES["ground_truth"], "turns", "expect", "tool_context", "user")
        if key in row
    }
    truths = {} if own.keys() & set(NAMES["ground_truth"]) else {"ground_truth": truth}
    return own | truths | {"input": _input(given, keys), "metadata": {**(row.pop("metadata", None) or {}), **row}}


def _from_promptfoo_cells(row: Row) -> Row:
    expected = [key for key in row if key.startswith("__expected") or key == "expected"]
    checks = [_assertion(str(cell)) for key in expected if (cell := row.pop(key))]
    special = {key.removeprefix("__").removeprefix("metadata:"): row.pop(key) for key in list(row) if key[:2] == "__"}
    return {"vars": row, "assert": checks, "metadata": special}


def _assertion(cell: str) -> Row:
    if not (found := _ASSERTION.fullmatch(cell)):
        return {"type": "equals", "value": cell}
    kind, threshold, value = found.groups()
    return {"type": kind, "value": value, "threshold": threshold and float(threshold)}


def _promptfoo(row: Row, place: str, keys: Collection[str], told: dict[str, str]) -> Row:
    listed, checks, rubrics, truths = row.pop("assert", None) or [], [], [], []
    if not isinstance(listed, list) or not all(isinstance(each, dict) for each in listed):
        raise InputError(f"{place}: `assert` is a list, as in [{{type: contains, value: Lima}}].")
    variables, expect = row.pop("vars"), dict[str, Any]()

    for name, value in variables.items():
        if str(value).startswith("file://") or (isinstance(value, list) and name not in (*keys, "messages")):
            raise InputError(f'{place}: promptfoo expands "{name}", and we do not. Write one text for each test.')

    def filled(value: Any) -> Any:
        if not isinstance(value, str):
            return list(map(filled, value)) if isinstance(value, list) else value
        return re.sub(r"\{\{\s*(\w+)\s*\}\}", lambda name: str(variables.get(name[1], name[0])), value)

    for each in listed:
        kind, value, most = str(each.get("type") or each.get("$ref")), filled(each.get("value")), each.get("threshold")
        if isinstance(value, str) and kind.endswith(("-any", "-all")):
            value = [part.strip() for part in value.split(",")]
        truths += [value] * (kind in ("equals", "contains", "icontains", "similar", *_FACTS))
        if str(value).startswith("file://") or "transform" in each or "transform" in (row.get("options") or ()):
            told.setdefault("an assertion that reads a file or has a transform is left out.", place)
        elif kind.removeprefix("not-") in CHECKS:
            checks.append({"type": kind, "value": value})
        elif kind in (*_RUBRICS, *_FACTS):
            rubrics.append(f"It agrees with this: {value}" if kind in _FACTS else str(value))
        elif kind == "similar":
            expect["similarity"] = {"value": value}
            told.setdefault('"similar" is scored by `similarity`, whose own `threshold` holds.', place)
        elif kind in ("cost", "latency") and isinstance(most, int | float):
            expect.setdefault("cost", {}).update({"max_cost": most} if kind == "cost" else {"max_seconds": most / 1000})
        else:
            told.setdefault(f'assertions of the type "{kind}" are left out. Write an evaluator for them.', place)
    expect |= {"assertions": {"checks": checks}} if checks else {}
    expect |= {"judge": {"instructions": "\n".join(["Score 1 only if all this holds:", *rubrics])}} if rubrics else {}
    # Other variables are often there only for the assertions, and would give the answer away.
    named = [name for name in NAMES["input"] if name in variables]
    if len(named) == 1 and len(variables) > 1 and not (variables.keys() - set(named)) & set(keys):
        told.setdefault(f'only "{named[0]}" is the input. To pass another variable, declare it under `state`.', place)
        row |= {name: value for name, value in variables.items() if name != named[0]}
        variables = {named[0]: variables[named[0]]}
    metadata = {**(row.pop("metadata", None) or {}), **row}
    truth = truths[0] if truths else None
    return {"input": _input(variables, keys), "ground_truth": truth, "expect": expect, "metadata": metadata}
