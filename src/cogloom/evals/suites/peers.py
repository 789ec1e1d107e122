"""Turns a row as Ragas, LangSmith or promptfoo write it, or a recorded conversation, into one of ours."""

import json
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from cogloom.core.messages import ToolCall, text_of
from cogloom.evals.suites import promptfoo, promptfoo_tables
from cogloom.evals.suites.promptfoo_files import References
from cogloom.evals.suites.scenarios import COLUMN_SPELLINGS, Row, has_an_input, unwrap_input
from cogloom.util.errors import InputError


def is_conversation(row: Any) -> bool:
    if not isinstance(row, list):
        return False
    are_messages = all(isinstance(item, dict) and "role" in item for item in row)
    return are_messages and any("content" in message for message in row)


def translate_row(row: Any, place: str, keys: Collection[str], notes: dict[str, str], folder: Path) -> Any:
    """Returns a row with the keys of a scenario, whichever tool wrote it.

    `keys` are the graph's state keys. `notes` gets each choice that the user should know of, with its first place.
    `folder` is where the paths in a promptfoo test start.
    """
    if is_conversation(row):
        return _from_conversation(row)
    if isinstance(row, str) and row.startswith("file://"):
        raise InputError(f"{place}: {row} names a file of tests. List it under the key `tests`.")
    if not isinstance(row, Mapping):
        return row
    row = {str(key): value for key, value in row.items()}
    if not isinstance(row.get("metadata") or {}, dict):
        row["metadata"] = {"metadata": row["metadata"]}
    if promptfoo_tables.is_table_row(row):
        row = promptfoo_tables.gather_cells(row, place)
    if not has_an_input(row):
        if "vars" in row:
            return promptfoo.translate_test(References(folder).fill_test(row, place), place, keys, notes)
        row = _gather_langsmith_cells(row)
    if _is_json_object(row.get("inputs")) and _is_json_object(row.get("outputs")):
        with suppress(ValueError, RecursionError):
            row |= {"inputs": json.loads(row["inputs"]), "outputs": json.loads(row["outputs"])}
    if isinstance(row.get("inputs"), dict) and "outputs" in row:
        return _from_langsmith(row, keys)
    _note_json_truth(row, place, notes)
    return _from_ragas(row, place, notes)


def _note_json_truth(row: Row, place: str, notes: dict[str, str]) -> None:
    """Notes a ground truth that is the text of a JSON list, since its writer may have meant several right answers."""
    cells = [row.get(name) for name in COLUMN_SPELLINGS["ground_truth"]]
    if any(isinstance(cell, str) and re.match(r'\[\s*"', cell) for cell in cells):
        note = "a JSON list is one right answer, as a whole. If any item is right, name the column ground_truths."
        notes.setdefault(note, place)


def _is_json_object(cell: Any) -> bool:
    return isinstance(cell, str) and cell.startswith("{")


def _from_conversation(messages: list[Row]) -> Row:
    """Makes a scenario that says the user's messages again, and expects the same calls."""
    calls = []
    for message in messages:
        for recorded in message.get("tool_calls") or ():
            function = recorded.get("function", {})
            with suppress(ValueError, KeyError):  # A model's garbled call is nothing to expect.
                call = ToolCall(name=function["name"], arguments=function["arguments"])
                calls.append({"tool": call.name, "arguments": call.parsed()})
    user_texts = [text_of(message.get("content")) for message in messages if message["role"] == "user"]
    scenario: Row = {"turns": [text for text in user_texts if text], "ground_truth": None, "expect": {}}
    if messages[-1]["role"] == "assistant":
        scenario["ground_truth"] = text_of(messages[-1].get("content"))
    if calls:
        scenario["expect"] = {"tool_calls": {"includes": calls}}
    return scenario


def _from_ragas(row: Row, place: str, notes: dict[str, str]) -> Row:
    """Settles which column is the ground truth. In a Ragas file, `answer` is what an earlier run said."""
    truths = [name for name in COLUMN_SPELLINGS["ground_truth"] if name in row and name != "answer"]
    has_contexts = "contexts" in row or "retrieved_contexts" in row
    if "answer" in row and truths and (has_contexts or truths[0] in ("ground_truth", "ground_truths")):
        notes.setdefault(f'"{truths[0]}" and "answer" could each be the ground truth. "{truths[0]}" is used.', place)
        return _move_to_metadata(row, "answer")
    if len(truths) > 1 and truths[0] == "ground_truth":
        notes.setdefault(f'"ground_truth" and "{truths[1]}" could each be the ground truth. The first is used.', place)
    if "answer" in row and has_contexts:
        note = '"answer" is used as the ground truth, but in a Ragas file it is what an earlier run said.'
        notes.setdefault(f"{note} Name the truth's column ground_truth.", place)
    return row


def _move_to_metadata(row: Row, key: str) -> Row:
    rest = {name: value for name, value in row.items() if name != key}
    metadata = row.get("metadata") or {}
    return rest | {"metadata": {**metadata, key: row[key]}}


def _gather_langsmith_cells(row: Row) -> Row:
    """Gathers the columns `input_*` and `output_*` under `inputs` and `outputs`."""
    inputs = {key.removeprefix("input_"): row.pop(key) for key in list(row) if key.startswith("input_")}
    outputs = {key.removeprefix("output_"): row.pop(key) for key in list(row) if key.startswith("output_")}
    if not inputs:
        return row
    return row | {"inputs": inputs, "outputs": outputs}


def _from_langsmith(row: Row, keys: Collection[str]) -> Row:
    inputs = row.pop("inputs")
    truth = _find_truth(row.pop("outputs"))
    scenario_keys = ("id", *COLUMN_SPELLINGS["ground_truth"], "turns", "expect", "tool_context", "user")
    scenario = {key: row.pop(key) for key in scenario_keys if key in row}
    if scenario.keys().isdisjoint(COLUMN_SPELLINGS["ground_truth"]):
        scenario["ground_truth"] = truth
    metadata = row.pop("metadata", None) or {}
    return scenario | {"input": unwrap_input(inputs, keys), "metadata": {**metadata, **row}}


def _find_truth(outputs: Any) -> Any:
    """Returns the ground truth in the `outputs` of a LangSmith example."""
    truth = outputs
    if isinstance(outputs, dict):
        names = [name for name in (*COLUMN_SPELLINGS["ground_truth"], "output") if name in outputs]
        truth = outputs[names[0]] if len(names) == 1 else unwrap_input(outputs, ())
    if is_conversation(truth):
        return text_of(truth[-1].get("content"))
    return truth
