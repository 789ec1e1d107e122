"""`Graph`, `Agent` and `compact`, which check their arguments and call the engine. Begin with `graph.py`."""
