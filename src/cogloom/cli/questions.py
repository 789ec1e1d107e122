"""Puts what a run is waiting for to the person at the terminal."""

import json
import sys
from collections.abc import Sequence

from cogloom.cli.output import say
from cogloom.core.approvals import Pending, ResumeInput
from cogloom.util.values import as_text

_WORDS = {"approve": "[a]pprove", "reject": "[r]eject", "edit": "[e]dit", "answer": "an[s]wer"}
_CHOICES = {
    "review": "[a]pprove, [s]end back, [e]dit, [r]eject or [l]ater",
    "unknown_outcome": "run it [a]gain, [r]eject it, it is [d]one, [e]dit or [l]ater",
}


def shown(pending: Pending) -> str:
    """Returns a question and, where it had to shorten them, the whole of the arguments."""
    if pending.arguments and pending.tool:
        arguments = as_text(pending.arguments)
        if arguments not in pending.question:
            return f"{pending.question}\nArguments: {arguments}"
    return pending.full_question


def ask_in_place(waiting: Sequence[Pending]) -> ResumeInput | None:
    """Asks about each thing in turn, and returns the person's first decision. None leaves the run waiting."""
    try:
        for pending in waiting:
            decision = _ask(pending)
            if decision:
                return decision
    except (EOFError, KeyboardInterrupt):
        say(err=True)
    return None


def _ask(pending: Pending) -> ResumeInput | None:
    say(f"\n{shown(pending)}", err=True)
    if pending.kind == "question":
        text = _read_line("Your answer (/giveup for the best guess, nothing for later)")
        if text == "/giveup":
            return ResumeInput(give_up=[pending.id])
        return ResumeInput(answer={pending.id: text}) if text else None
    while True:
        match _read_line(_list_choices(pending)).lower():
            case "a" | "approve" | "again":
                return ResumeInput(approve=[pending.id])
            case "r" | "reject":
                return ResumeInput(reject={pending.id: _read_line("Why (optional)")})
            case "d" | "done" if pending.kind == "unknown_outcome":
                return ResumeInput(answer={pending.id: _read_line("What came of it (optional)") or "done"})
            case "s" | "answer" if pending.choices and "answer" in pending.choices:
                text = _read_line("Your answer, in the tool's place" if pending.tool else "Your answer")
                if text:
                    return ResumeInput(answer={pending.id: text})
            case "s" | "send back" if pending.kind == "review":
                text = _read_line("What should change")
                if text:
                    return ResumeInput(answer={pending.id: text})
            case "e" | "edit":
                what = "The arguments to change" if pending.tool else f"{as_text(pending.arguments)}\nThe new value"
                try:
                    return ResumeInput(edit={pending.id: json.loads(_read_line(f"{what}, as JSON"))})
                except ValueError as error:
                    say(f"That is not JSON ({error}).", err=True)
            case "l" | "later":
                return None
            case _:
                say("Nothing was decided. Type one of the letters in brackets.", err=True)


def _list_choices(pending: Pending) -> str:
    if pending.kind == "approval" or pending.choices:
        return f"{', '.join(_WORDS[choice] for choice in pending.allowed)} or [l]ater"
    return _CHOICES[pending.kind]


def _read_line(prompt: str) -> str:
    print(f"{prompt}: ", end="", file=sys.stderr, flush=True)
    line = sys.stdin.readline()
    if not line:
        raise EOFError
    return line.strip()
