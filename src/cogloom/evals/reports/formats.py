"""An eval as text, Markdown, CSV, JUnit XML or JSON. Whatever a model or a user wrote stays text in each."""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any
from xml.etree import ElementTree

from cogloom.evals.reports import tables, wording
from cogloom.util import values
from cogloom.util.errors import InputError
from cogloom.util.files import write_file

if TYPE_CHECKING:
    from cogloom.evals.reports.summaries import Evaluation


def as_text(made: Evaluation) -> str:
    return f"{wording.lead(made)}\n\n{tables.as_text(wording.sections_of(made), wording.closing_notes(made))}"


def as_markdown(made: Evaluation) -> str:
    return f"{wording.lead(made)}\n\n{tables.as_markdown(wording.sections_of(made), wording.closing_notes(made))}"


def as_csv(made: Evaluation) -> str:
    def cell(value: Any) -> Any:
        text = "" if value is None else value if isinstance(value, int | float) else values.as_text(value)
        is_formula = isinstance(text, str) and (
            text.lstrip().startswith(tuple("=+-@")) or text.startswith(("\t", "\r"))
        )
        return f"'{text}" if is_formula else text

    sheet, keys = io.StringIO(), ("id", "repeat", "input", "ground_truth", "output", "status", "error")
    changed = {name: {each["id"]: each for each in changes} for name, changes in wording.comparisons_in(made)}
    beside = [f"{name}{part}" for name in changed for part in ("", ": before", ": after")]
    rows: list[list[Any]] = [[*keys, *made.scores, "model_calls", "tokens", "run_id", *beside]]
    for case in made.scenarios:
        spent = [case.usage.get("model_calls"), case.usage.get("tokens"), " ".join(case.run_ids[-1:])]
        rows.append([*(getattr(case, key) for key in keys), *map(case.score, made.scores), *spent])
        for each in (changes.get(case.id) for changes in changed.values()):
            rows[-1] += [each["change"], each["before"]["output"], each["after"]["output"]] if each else [None] * 3
    csv.writer(sheet).writerows([cell(value) for value in row] for row in rows)
    return "\ufeff" + sheet.getvalue()  # The mark tells Excel that it is UTF-8.


def as_junit(made: Evaluation) -> str:
    """A test for each case and for each gate."""

    def legal(text: str) -> str:
        return re.sub("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]", "\ufffd", text)

    suite = ElementTree.Element("testsuite", name=legal(made.name))

    def add(name: str, kind: str, faults: list[str], seconds: float = 0, output: Any = None) -> None:
        test = ElementTree.SubElement(
            suite, "testcase", classname=legal(made.name), name=legal(name), time=str(seconds)
        )
        if faults:
            fault = ElementTree.SubElement(test, kind, message=legal("; ".join(faults)))
            fault.text = legal(values.as_text(output or ""))

    properties = ElementTree.SubElement(suite, "properties")
    for name, count in {**made.statuses, "unscored": made.unscored}.items():
        ElementTree.SubElement(properties, "property", name=name, value=str(count))
    for case in made.scenarios:
        kind = "error" if case.error or any(result.error for result in case.results) else "failure"
        add(wording.label_of(made, case), kind, wording.faults_of(case), case.usage.get("seconds") or 0, case.output)
    for gate in made.gates:
        add(f"gate {gate['name']}", "failure", [] if gate["passed"] else [gate["reason"]])
    if changed := [
        f"{each['id']} {each['change']} {name}. Before: {wording.outcome_of(each['before'], each['after'], 2000)} "
        f"After: {wording.outcome_of(each['after'], each['before'], 2000)}"
        for name, changes in wording.comparisons_in(made)
        for each in changes
    ]:
        ElementTree.SubElement(suite, "system-out").text = legal("\n".join(changed))
    suite.attrib |= {
        "tests": str(len(suite.findall("testcase"))),
        **{f"{kind}s": str(len(suite.findall(f"*/{kind}"))) for kind in ("failure", "error")},
    }
    (root := ElementTree.Element("testsuites")).append(suite)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def as_json(made: Evaluation) -> str:
    of_a_case: Any = dict.fromkeys(
        ("fingerprint", "evidence", "edges", "without", "variant", "is_miss", "injected"), True
    )
    private: Any = {"scenarios": {"__all__": of_a_case | {"results": {"__all__": {"fingerprint"}}}}}
    return json.dumps(made.model_dump(mode="json", exclude=private), indent=1, ensure_ascii=False) + "\n"


def writer_for(path: Path) -> Callable[[Evaluation], str]:
    writers = {".json": as_json, ".md": as_markdown, ".csv": as_csv, ".xml": as_junit}
    if path.suffix.lower() not in writers:
        raise InputError(f"The name {path} does not say which report to write. End it in .json, .md, .csv or .xml.")
    return writers[path.suffix.lower()]


def write_report(made: Evaluation, path: Path) -> None:
    write_file(path, writer_for(path)(made), f"The eval is saved, as {made.eval_id}.")
