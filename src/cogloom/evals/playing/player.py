"""Only `suites/checks.py` imports this. `as_state` lives in `program_subject.py`."""

from cogloom.evals.playing.program_subject import as_state

__all__ = ["as_state"]
