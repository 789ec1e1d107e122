"""The types that every layer shares. Begin with `state.py`, `events.py` and `context.py`."""
