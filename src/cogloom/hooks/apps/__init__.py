"""Runs a compiled LangGraph graph as a node, and records the LangChain calls of any node. Begin at `hook.py`."""
