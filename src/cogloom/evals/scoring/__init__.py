"""Scores what a case did. Begin with `scorer.py`, and then `evaluators.py`."""
