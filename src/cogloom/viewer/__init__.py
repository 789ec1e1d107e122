"""Drawings of graphs, and the page for runs, evals and memory. Begin with `draw.py` or `server.py`.

The page's scripts are in `web`, and begin at `main.js`. Reports are worded here, in the `*_report.py` files,
and values in `wording.py`.
"""
