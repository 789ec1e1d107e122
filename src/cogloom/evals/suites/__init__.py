"""Reads and checks a suite: its scenarios, variants and fixture. Begin with `suite.py`; `schema.py` has its keys."""
