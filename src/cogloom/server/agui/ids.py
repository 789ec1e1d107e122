"""The ids of our messages and interrupts. Each names its run, so a client's next request leads back to that run."""

import re

_OURS = re.compile(r"cogloom:([\w.-]{1,128}):([\w-]+)", re.ASCII)


def make_id(run_id: str, name: str) -> str:
    return f"cogloom:{run_id}:{name}"


def run_named_by(id: str) -> str | None:
    """Returns the run that an id is of, or None if the client made the id."""
    match = _OURS.fullmatch(id)
    return match[1] if match else None


def name_in(id: str) -> str:
    return id.rpartition(":")[2]
