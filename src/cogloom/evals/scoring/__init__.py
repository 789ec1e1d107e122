"""Scores what a case did. It needs only runs and evaluators. Begin with `scorer.py`, and then `evaluators.py`."""
