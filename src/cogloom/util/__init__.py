"""Helpers that know nothing of agents: errors, files, JSON values, templates, imports and threads.

Begin with `errors.py`, `values.py` and `frozen.py`, which the rest of Cogloom uses most.
"""
