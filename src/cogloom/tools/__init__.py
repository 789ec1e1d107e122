"""Functions, MCP servers and document search as tools. Begin with `gate.py`, which makes one call."""
