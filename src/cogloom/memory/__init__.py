"""Facts and messages that outlast a run: stored in SQL, indexed in Chroma. Begin with `memory.py`, then `store.py`."""
