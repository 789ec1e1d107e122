"""Helpers that know nothing of agents: errors, files, JSON values, templates, imports and threads."""
