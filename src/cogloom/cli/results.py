"""Prints how a run ended, and says with which exit code."""

import json
import shlex

from cogloom.cli.output import AT_A_LIMIT, BAD_INPUT, FAILED, INTERRUPTED, NEEDS_A_PERSON, say
from cogloom.cli.questions import shown
from cogloom.core.approvals import Pending
from cogloom.core.run import Run, Usage
from cogloom.util.values import counted

_CODES = {
    "completed": 0,
    "waiting": NEEDS_A_PERSON,
    "escalated": NEEDS_A_PERSON,
    "limit": AT_A_LIMIT,
    "interrupted": INTERRUPTED,
    "cancelled": INTERRUPTED,
}


def exit_code(run: Run) -> int:
    if getattr(run.events[-1], "bad_input", False):
        return BAD_INPUT
    return _CODES.get(run.status, FAILED)


def print_result(run: Run, *, is_answer_shown: bool = False) -> None:
    if run.pending:
        say("\n\n".join(_explain_wait(pending, shlex.quote(run.run_id)) for pending in run.pending))
        return
    result = run.answer if run.output is None else run.output
    if result is not None and not (is_answer_shown and result == run.answer):
        text = result if isinstance(result, str) else json.dumps(result, indent=2, ensure_ascii=False)
        say(text)
    if result is None and run.findings:
        say("\n".join(["Findings so far:", *(f"- {finding.goal} => {finding.text}" for finding in run.findings)]))
    # Typed output stays valid JSON on stdout.
    is_typed = not isinstance(result, str | None)
    if run.sources:
        say(f"\nSources: {', '.join(run.sources)}", err=is_typed)
    if run.unresolved:
        say("\n".join(["\nUnresolved:", *(f"- {doubt}" for doubt in run.unresolved)]), err=is_typed)


def _explain_wait(pending: Pending, run_id: str) -> str:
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
    if pending.choices:
        by_choice = {
            "approve": f"--approve {name}",
            "reject": f"--reject {name}",
            "edit": f"--edit '{name}=JSON'",
            "answer": f"--answer '{name}=RESULT'  # in the tool's place" if pending.tool else f"--answer '{name}=TEXT'",
        }
        flags = [by_choice[choice] for choice in pending.choices]
    return "\n".join([shown(pending), *(f"  cogloom resume {run_id} {flag}" for flag in flags)])


def summary(run: Run) -> str:
    """Returns a line with a run's status and usage, and then why it stopped or how to go on."""
    parts: list[str] = [run.status]
    if run.confidence is not None:
        parts.append(f"confidence {run.confidence:.2f}")
    parts += _describe_usage(run.usage)
    line = f"Run {run.run_id}: {', '.join(parts)}."
    if run.status == "interrupted" and not getattr(run.events[0], "is_wrapped", False):
        return f"{line}\nGo on with: cogloom resume {shlex.quote(run.run_id)}"
    if run.reason and not run.pending and run.reason not in run.unresolved:
        return f"{line}\n{run.reason}"
    return line


def _describe_usage(usage: Usage) -> list[str]:
    tokens = counted(usage.tokens, "token")
    if usage.estimated:
        tokens = f"about {tokens}"
    parts = [counted(usage.model_calls, "model call"), tokens]
    if usage.cost and usage.cost_estimated:
        parts.append(f"cost about ${usage.cost:.4f}")
    elif usage.cost:
        parts.append(f"cost {usage.cost:.4f}")
    return [*parts, f"{usage.seconds:.1f} s"]
