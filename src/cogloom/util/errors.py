"""Faults are exceptions from this one hierarchy. Outcomes, such as a reached limit, are values on a run."""

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

_BLAMED = "cogloom_call"


class CogloomError(Exception):
    """Any fault that Cogloom can explain. Its message is fit to show to a person."""

    def of(self, call: str) -> Self:
        """Marks this error as that of a model or tool call, and returns it."""
        blame_call(self, call)
        return self


class InputError(CogloomError):
    """A file, argument, key or address that the user gave is wrong. `code` names the kind of mistake."""

    def __init__(self, message: str, code: str = "bad-value") -> None:
        super().__init__(message)
        self.code = code


class ModelError(CogloomError):
    """A model gave no usable reply."""


class UnreadableReply(ModelError):
    """The model answered, but with nothing valid, even after repair."""


class SetupError(ModelError, InputError):
    """A model or an app cannot be used as it is set up, so trying again would not help."""


class ToolError(CogloomError):
    """A tool call failed. A tool raises it to say that it has changed nothing."""


class OutcomeUnknown(ToolError):
    """The call failed in a way that does not tell whether it took effect."""


class CallRefused(ToolError):
    """The call was not made."""


class WrongArguments(CallRefused):
    """The tool does not take these arguments."""


class NodeError(CogloomError):
    """A node broke its own declaration, or could not do its job."""


class StoreError(CogloomError):
    """The data folder cannot be read or written."""


class Unavailable(StoreError):
    """A shared store has gone away, and may come back."""


class Halt(BaseException):
    """Unwinds a run that has to stop early. Like cancellation, it passes through `except Exception`."""


class LimitReached(Halt):
    """The run has met one of its limits."""

    def __init__(self, message: str, name: str = "", budget: object = None) -> None:
        super().__init__(message)
        self.name = name  # Which limit it is.
        self.budget = budget  # Whose limit it is.


class Waiting(Halt):
    """The run needs a person before it can go on."""


def most_pressing(errors: Sequence[BaseException]) -> BaseException:
    """Returns the error to report, of several that were raised side by side. A pause can wait."""
    return next((error for error in errors if not isinstance(error, Waiting)), errors[0])


def blame_call(error: BaseException, call: str) -> None:
    """Marks an error as that of a model or tool call, which a resumed run then makes again instead of replaying."""
    vars(error)[_BLAMED] = call


def blamed_call(error: BaseException | None) -> str | None:
    """Returns the id of the call that an error, or one of its causes, was marked with."""
    while error is not None and _BLAMED not in vars(error):
        error = error.__cause__ or error.__context__
    return None if error is None else str(vars(error)[_BLAMED])


def first_error_in(error: BaseException) -> BaseException:
    """Returns the first real error in a group of errors, or the error itself if it is no group."""
    return first_error_in(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


@dataclass(frozen=True)
class Problem:
    """One thing wrong with a graph. The message says what it is and how to fix it."""

    code: str
    message: str
    file: str | None = None
    line: int | None = None

    @property
    def place(self) -> str:
        return ":".join(str(part) for part in (self.file, self.line) if part)

    def __str__(self) -> str:
        if self.place:
            return f"{self.place}: {self.code}: {self.message}"
        return f"{self.code}: {self.message}"


class GraphError(InputError):
    """A graph has problems. All of them are in `problems`."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = sorted(dict.fromkeys(problems), key=lambda p: (p.file or "", p.line or 0))
        super().__init__("\n".join(map(str, self.problems)))


def describe(error: BaseException) -> str:
    """Returns an error in words. Our own messages stand alone, but anyone else's needs its type to make sense."""
    if isinstance(error, CogloomError):
        return str(error)
    return f"{type(error).__name__}: {error}" if str(error) else type(error).__name__


def closest(word: str, known: Iterable[str]) -> str | None:
    """The known name that `word` is most likely a misspelling of."""
    by_folded = {name.casefold(): name for name in known}
    matches = difflib.get_close_matches(word.casefold(), by_folded, n=1, cutoff=0.7)
    return by_folded[matches[0]] if matches else None


def require_positive(**flags: object) -> None:
    for flag, value in flags.items():
        if value is not None and not (isinstance(value, int) and value > 0):
            raise InputError(f"--{flag} takes a whole number above 0, not {value!r}.")


def suggest(word: str, known: Iterable[str], otherwise: str = "") -> str:
    """Returns the sentence that tells how to fix an unknown name. `otherwise` is the advice if no name is close."""
    names = list(known)
    if match := closest(word, names):
        return f'Did you mean "{match}"?'
    if otherwise:
        return otherwise
    if not names:
        return "None is declared."
    listed = ", ".join(names[:20])
    if len(names) > 20:
        listed += ", ..."
    return f"Choose from: {listed}."
