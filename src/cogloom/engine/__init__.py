"""Runs a Program. Begin with `run.py`, which starts a run, and `visit.py`, which runs one node.

Features such as memory take part through `hook.py`, and nodes reach the run through `context.py`.
"""
