"""Puts what a run is waiting for to the person at the terminal."""

import json
import sys
from collections.abc import Sequence

from cogloom.cli.output import say
from cogloom.core.approvals import Pending, ResumeInput
from cogloom.util.values import as_text

_CHOICES = {
    "approval": "[a]pprove, [r]eject, [e]dit or [l]ater",
    "review": "[a]pprove, [s]end back, [e]dit, [r]eject or [l]ater",
    "unknown_outcome": "run it [a]gain, [r]eject it, it is [d]one, [e]dit or [l]ater",
}


def shown(pending: Pending) -> str:
    """The question and, where it had to shorten them, the whole of the arguments."""
    arguments = as_text(pending.arguments) if pending.arguments and pending.tool else ""
    return pending.question + ("" if arguments in pending.question else f"\nArguments: {arguments}")


def ask_in_place(waiting: Sequence[Pending]) -> ResumeInput | None:
    """What the person says to the first thing that they decide. None leaves the run waiting."""
    try:
        return next(filter(None, map(_ask, waiting)), None)
    except (EOFError, KeyboardInterrupt):
        say(err=True)
        return None


def _ask(pending: Pending) -> ResumeInput | None:
    say(f"\n{shown(pending)}", err=True)
    if pending.kind == "question":
        text = _line("Your answer (/giveup for the best guess, nothing for later)")
        if text == "/giveup":
            return ResumeInput(give_up=[pending.id])
        return ResumeInput(answer={pending.id: text}) if text else None
    while True:
        match _line(_CHOICES[pending.kind]).lower():
            case "a" | "approve" | "again":
                return ResumeInput(approve=[pending.id])
            case "r" | "reject":
                return ResumeInput(reject={pending.id: _line("Why (optional)")})
            case "d" | "done" if pending.kind == "unknown_outcome":
                return ResumeInput(answer={pending.id: _line("What came of it (optional)") or "done"})
            case "s" | "send back" if pending.kind == "review":
                if text := _line("What should change"):
                    return ResumeInput(answer={pending.id: text})
            case "e" | "edit":
                what = "The arguments to change" if pending.tool else f"{as_text(pending.arguments)}\nThe new value"
                try:
                    return ResumeInput(edit={pending.id: json.loads(_line(f"{what}, as JSON"))})
                except ValueError as error:
                    say(f"That is not JSON ({error}).", err=True)
            case "l" | "later":
                return None


def _line(prompt: str) -> str:
    print(f"{prompt}: ", end="", file=sys.stderr, flush=True)
    if not (line := sys.stdin.readline()):
        raise EOFError
    return line.strip()
