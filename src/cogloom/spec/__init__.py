"""From a graph file to a checked Program, without running anything.

Begin with `schema.py` for the file's keys, and `loader.py`, which calls each `bind_*` and `check_*` in turn.
"""
