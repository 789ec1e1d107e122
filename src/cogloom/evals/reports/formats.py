"""An eval as text, Markdown, CSV, JUnit XML or JSON. Whatever a model or a user wrote stays text in each."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from cogloom.evals.reports import tables, wording
from cogloom.evals.reports.results import EvalResults
from cogloom.evals.reports.sections import list_closing_notes, list_sections
from cogloom.util import values
from cogloom.util.errors import InputError
from cogloom.util.files import write_file

_CASE_COLUMNS = ("id", "repeat", "input", "ground_truth", "output", "status", "error")
_PRIVATE_CASE_FIELDS = (
    "fingerprint",
    "evidence",
    "edges",
    "without",
    "variant",
    "is_miss",
    "injected",
    "models",
    "graph_version",
)


def as_text(results: EvalResults) -> str:
    body = tables.as_text(list_sections(results), list_closing_notes(results))
    return f"{wording.lead(results)}\n\n{body}"


def as_markdown(results: EvalResults) -> str:
    body = tables.as_markdown(list_sections(results), list_closing_notes(results))
    return f"{wording.lead(results)}\n\n{body}"


def as_csv(results: EvalResults) -> str:
    """Writes a row for each case, with three more columns for each comparison."""
    changes_by_comparison = {}
    for comparison in wording.list_comparisons(results):
        changes_by_comparison[comparison.name] = {change["id"]: change for change in comparison.changes}
    head = [*_CASE_COLUMNS, *results.scores, "model_calls", "tokens", "run_id"]
    for name in changes_by_comparison:
        head += [name, f"{name}: before", f"{name}: after"]

    sheet = io.StringIO()
    writer = csv.writer(sheet)
    writer.writerow(map(_as_cell, head))
    for case in results.scenarios:
        last_run = case.run_ids[-1] if case.run_ids else ""
        row = [getattr(case, column) for column in _CASE_COLUMNS]
        row += [case.score(name) for name in results.scores]
        row += [case.usage.get("model_calls"), case.usage.get("tokens"), last_run]
        for changes in changes_by_comparison.values():
            if change := changes.get(case.id):
                row += [change["change"], change["before"]["output"], change["after"]["output"]]
            else:
                row += [None, None, None]
        writer.writerow(map(_as_cell, row))
    return "\ufeff" + sheet.getvalue()  # The mark tells Excel that it is UTF-8.


def _as_cell(value: Any) -> str | float:
    """Returns a value in a form that a spreadsheet will not take for a formula."""
    if value is None:
        return ""
    if isinstance(value, int | float):
        return value
    text = values.as_text(value)
    if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r")):
        return f"'{text}"
    return text


def as_junit(results: EvalResults) -> str:
    """Writes a test for each case and for each gate."""
    root = ElementTree.Element("testsuites")
    suite_name = _as_xml_text(results.name)
    suite = ElementTree.SubElement(root, "testsuite", name=suite_name)

    def add_test(name: str, kind: str, faults: list[str], seconds: float = 0, output: Any = None) -> None:
        test = ElementTree.SubElement(
            suite, "testcase", classname=suite_name, name=_as_xml_text(name), time=str(seconds)
        )
        if faults:
            fault = ElementTree.SubElement(test, kind, message=_as_xml_text("; ".join(faults)))
            fault.text = _as_xml_text(values.as_text(output or ""))

    properties = ElementTree.SubElement(suite, "properties")
    for name, count in {**results.statuses, "unscored": results.unscored}.items():
        ElementTree.SubElement(properties, "property", name=name, value=str(count))
    for case in results.scenarios:
        kind = "error" if case.error or case.is_unscored else "failure"
        seconds = case.usage.get("seconds") or 0
        add_test(wording.label_case(results, case), kind, wording.list_faults(case), seconds, case.output)
    for gate in results.gates:
        faults = [] if gate["passed"] else [gate["reason"]]
        add_test(f"gate {gate['name']}", "failure", faults)
    changes = "\n".join(_describe_changes(results))
    if changes:
        ElementTree.SubElement(suite, "system-out").text = _as_xml_text(changes)

    suite.set("tests", str(len(suite.findall("testcase"))))
    suite.set("failures", str(len(suite.findall("*/failure"))))
    suite.set("errors", str(len(suite.findall("*/error"))))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _describe_changes(results: EvalResults) -> Iterator[str]:
    for comparison in wording.list_comparisons(results):
        for change in comparison.changes:
            before = wording.describe_side(change["before"], change["after"], 2000)
            after = wording.describe_side(change["after"], change["before"], 2000)
            yield f"{change['id']} {change['change']} {comparison.name}. Before: {before} After: {after}"


def _as_xml_text(text: str) -> str:
    """Replaces the characters that XML cannot hold."""
    return re.sub("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]", "\ufffd", text)


def as_json(results: EvalResults) -> str:
    private: dict[str, Any] = dict.fromkeys(_PRIVATE_CASE_FIELDS, True)
    private["results"] = {"__all__": {"fingerprint"}}
    data = results.model_dump(mode="json", exclude={"scenarios": {"__all__": private}})
    return json.dumps(data, indent=1, ensure_ascii=False) + "\n"


def writer_for(path: Path) -> Callable[[EvalResults], str]:
    """Returns the function that writes the report which a file's ending asks for, or raises InputError."""
    writers = {".json": as_json, ".md": as_markdown, ".csv": as_csv, ".xml": as_junit}
    if path.suffix.lower() not in writers:
        raise InputError(f"The name {path} does not say which report to write. End it in .json, .md, .csv or .xml.")
    return writers[path.suffix.lower()]


def write_report(results: EvalResults, path: Path) -> None:
    write_file(path, writer_for(path)(results), f"The eval is saved, as {results.eval_id}.")
