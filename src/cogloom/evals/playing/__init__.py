"""Plays a case: says the user's turns to a graph or an app, and keeps its runs. Begin with `trial.py`."""
