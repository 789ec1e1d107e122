"""An eval as text, Markdown, CSV, JUnit XML or JSON. Whatever a model or a user wrote stays text in each."""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any
from xml.etree import ElementTree

from cogloom.evals import tables
from cogloom.evals.statistics import FEWEST
from cogloom.evals.tables import Section, number, span
from cogloom.util import values
from cogloom.util.errors import InputError
from cogloom.util.files import write_file
from cogloom.util.values import shorten

if TYPE_CHECKING:
    from cogloom.evals.cases import Case
    from cogloom.evals.summaries import Evaluation

_SHOWN = 10


def _change(pair: dict[str, Any], form: str = "+.2f") -> list[str]:
    return [number(pair["change"], form), span(pair["interval"], form), str(pair["pairs"])]


def _verdict(pair: dict[str, Any], verdict: str) -> str:
    if pair["pairs"] < FEWEST:
        return f"{verdict} (too few pairs to tell)"
    low, high = pair["interval"]
    return f"noise (under {FEWEST} scenarios changed)" if verdict == "noise" and low * high > 0 else verdict


def _faults(case: Case) -> list[str]:
    if case.error:
        return [case.error]
    unscored = [f"{result.name} is unscored: {result.error}" for result in case.results if result.error]
    low = [result for result in case.results if result.passed is False]
    return unscored + [f"{each.name} {each.score:.2f}{f' ({each.reason})' if each.reason else ''}" for each in low]


def _label(made: Evaluation, case: Case) -> str:
    return f"{case.id} #{case.repeat}" if any(each["k"] > 1 for each in made.evaluators.values()) else case.id


def _sections(made: Evaluation) -> Iterator[Section]:
    repeats = max((each["k"] for each in made.evaluators.values()), default=1)
    rows = [["Evaluator", "Mean", "95% interval", "Scored", *([f"pass@{repeats}", f"pass^{repeats}"] * (repeats > 1))]]
    for name, each in made.evaluators.items():
        counts = f"{each['scored']} of {each['scored'] + each['unscored']}"
        passes = [number(each["pass_at_k"]), number(each["pass_hat_k"])] * (repeats > 1)
        label = name if each["higher_is_better"] else f"{name} (lower is better)"
        rows.append([label, number(made.scores[name]), span(each["interval"]), counts, *passes])
    yield f"{made.name}: {len(made.scenarios):,} cases, eval {made.eval_id}", rows
    head = ["", "Change", "95% interval", "Pairs", "Verdict"]
    if made.baseline:
        yield (
            "Against the baseline",
            [head, *([name, *_change(pair), _verdict(pair, pair["verdict"])] for name, pair in made.baseline.items())],
        )
    for cut in made.ablations:
        rows = [[name, *_change(pair), _verdict(pair, pair["verdict"])] for name, pair in cut["scores"].items()]
        for key in ("model_calls", "tokens"):
            verdict = "noise" if cut[key]["is_noise"] else "more" if cut[key]["change"] > 0 else "fewer"
            rows.append([f"{key.replace('_', ' ')} a case", *_change(cut[key], "+,.1f"), _verdict(cut[key], verdict)])
        yield f"Without {cut['without']}" + (f" ({cut['errors']} cases failed)" if cut["errors"] else ""), [head, *rows]
    if failing := [(case, faults) for case in made.scenarios if (faults := _faults(case))]:
        rows = [
            [
                _label(made, case),
                *(shorten(values.as_text(text or ""), 40) for text in (case.input, case.output)),
                " ".join(case.run_ids[-1:]),
                shorten("; ".join(faults), 400),
            ]
            for case, faults in failing[:_SHOWN]
        ]
        more = f", of which the first {_SHOWN}" if len(failing) > _SHOWN else ""
        yield f"Cases that fell short: {len(failing):,}{more}", [["Case", "Input", "Output", "Run", "Why"], *rows]


def _notes(made: Evaluation) -> list[str]:
    coverage = made.coverage
    untaken = [
        f"{edge['from']} -> {edge['to']}" + f" ({edge['route']})" * (edge["route"] not in ("next", edge["to"]))
        for edge in coverage["edges"]
        if not edge["count"]
    ]
    notes = [
        f"Edges taken: {coverage['covered']} of {coverage['total']}."
        + f" Never: {', '.join(untaken[:12])}." * bool(untaken)
    ]
    notes += [
        f'The probe "{name}" fired in {each["fired"]} of {each["cases"]} cases.'
        for name, each in made.probes.items()
        if each["fired"]
    ]
    notes += [f"Warning: {warning}" for warning in made.warnings]
    notes += [
        f"Gate {gate['name']}: {'passed' if gate['passed'] else 'FAILED, ' + gate['reason']}." for gate in made.gates
    ]
    is_unexplained = not made.passed and all(gate["passed"] for gate in made.gates)
    why = ": nothing was scored, most cases failed, or a call was not in the recording" * is_unexplained
    return [*notes, "Passed." if made.passed else f"Failed{why}."]


def as_text(made: Evaluation) -> str:
    return tables.as_text(_sections(made), _notes(made))


def as_markdown(made: Evaluation) -> str:
    return tables.as_markdown(_sections(made), _notes(made))


def as_csv(made: Evaluation) -> str:
    def cell(value: Any) -> Any:
        text = "" if value is None else value if isinstance(value, int | float) else values.as_text(value)
        is_formula = isinstance(text, str) and (
            text.lstrip().startswith(tuple("=+-@")) or text.startswith(("\t", "\r"))
        )
        return f"'{text}" if is_formula else text

    sheet, keys = io.StringIO(), ("id", "repeat", "input", "ground_truth", "output", "status", "error")
    rows: list[list[Any]] = [[*keys, *made.scores, "model_calls", "tokens", "run_id"]]
    for case in made.scenarios:
        spent = [case.usage.get("model_calls"), case.usage.get("tokens"), " ".join(case.run_ids[-1:])]
        rows.append([*(getattr(case, key) for key in keys), *map(case.score, made.scores), *spent])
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

    for case in made.scenarios:
        kind = "error" if case.error or any(result.error for result in case.results) else "failure"
        add(_label(made, case), kind, _faults(case), case.usage.get("seconds") or 0, case.output)
    for gate in made.gates:
        add(f"gate {gate['name']}", "failure", [] if gate["passed"] else [gate["reason"]])
    suite.attrib |= {
        "tests": str(len(suite)),
        **{f"{kind}s": str(len(suite.findall(f"*/{kind}"))) for kind in ("failure", "error")},
    }
    (root := ElementTree.Element("testsuites")).append(suite)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def as_json(made: Evaluation) -> str:
    of_a_case: Any = dict.fromkeys(
        ("fingerprint", "evidence", "edges", "without", "is_miss", "is_reworded", "injected"), True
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
