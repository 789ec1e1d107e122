"""Runs a suite's scenarios, scores them and reports. Begin with `api.py`, and then `runner.py`."""
