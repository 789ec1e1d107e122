"""`tune`: searches for the instructions, examples and settings that raise a suite's score. Begin at `api.py`."""
