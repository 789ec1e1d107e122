"""Prints how a run ended, and says with which exit code."""

import json
import shlex

from cogloom.cli.output import AT_A_LIMIT, BAD_INPUT, FAILED, INTERRUPTED, NEEDS_A_PERSON, counted, say
from cogloom.cli.questions import shown
from cogloom.core.approvals import Pending
from cogloom.core.run import Run, Usage

_CODES = {
    "completed": 0,
    "waiting": NEEDS_A_PERSON,
    "escalated": NEEDS_A_PERSON,
    "limit": AT_A_LIMIT,
    "interrupted": INTERRUPTED,
    "cancelled": INTERRUPTED,
}


def exit_code(run: Run) -> int:
    return BAD_INPUT if getattr(run.events[-1], "bad_input", False) else _CODES.get(run.status, FAILED)


def print_result(run: Run, *, is_answer_shown: bool = False) -> None:
    if run.pending:
        say("\n\n".join(_waiting_for(pending, shlex.quote(run.run_id)) for pending in run.pending))
        return
    result = run.answer if run.output is None else run.output
    if result is not None and not (is_answer_shown and result == run.answer):
        say(result if isinstance(result, str) else json.dumps(result, indent=2, ensure_ascii=False))
    if result is None and run.findings:
        say("\n".join(["Findings so far:", *(f"- {finding.goal} => {finding.text}" for finding in run.findings)]))
    # Typed output stays valid JSON on stdout.
    is_typed = not isinstance(result, str | None)
    if run.sources:
        say(f"\nSources: {', '.join(run.sources)}", err=is_typed)
    if run.unresolved:
        say("\n".join(["\nUnresolved:", *(f"- {doubt}" for doubt in run.unresolved)]), err=is_typed)


def _waiting_for(pending: Pending, run_id: str) -> str:
    name = pending.id
    flags = {
        "question": [f"--answer '{name}=TEXT'", "--give-up"],
        "approval": [f"--approve {name}", f"--reject {name}", f"--edit '{name}={{...}}'"],
        "review": [
            f"--approve {name}",
            f"--answer '{name}=TEXT'  # send it back",
            f"--edit '{name}=JSON'  # go on with this in its place",
            f"--reject {name}",
        ],
        "unknown_outcome": [
            f"--approve {name}  # run it again",
            f"--answer '{name}=RESULT'  # it took effect",
            f"--reject {name}",
        ],
    }[pending.kind]
    return "\n".join([shown(pending), *(f"  cogloom resume {run_id} {flag}" for flag in flags)])


def summary(run: Run) -> str:
    confidence = [] if run.confidence is None else [f"confidence {run.confidence:.2f}"]
    line = f"Run {run.run_id}: {', '.join([run.status, *confidence, _usage(run.usage)])}."
    if run.status == "interrupted":
        return f"{line}\nGo on with: cogloom resume {shlex.quote(run.run_id)}"
    return f"{line}\n{run.reason}" if run.reason and not run.pending and run.reason not in run.unresolved else line


def _usage(usage: Usage) -> str:
    tokens = ("about " if usage.estimated else "") + counted(usage.tokens, "token")
    cost = f", cost {'about $' * usage.cost_estimated}{usage.cost:.4f}" if usage.cost else ""
    return f"{counted(usage.model_calls, 'model call')}, {tokens}{cost}, {usage.seconds:.1f} s"
