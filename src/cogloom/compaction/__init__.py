"""Makes a conversation fit a budget, as pure functions. Begin with `checked.py`."""
