"""Drawings of graphs, and the page for runs, evals and memory. Begin with `draw.py` or `server.py`."""
