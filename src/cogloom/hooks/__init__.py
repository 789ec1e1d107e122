"""How each feature takes part in a run, one a file. `engine/hook.py` has the methods, and `registry.py` the list."""
