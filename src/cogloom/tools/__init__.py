"""Functions, MCP servers and document search as tools. Begin with `call.py`, which makes one call."""
