"""Runs a suite's scenarios, scores them and reports. Begin with `api.py`, and then `runner.py`.

`suites/` reads a suite, `playing/` plays its cases, `scoring/` scores them, and `reports/` sums them up.
`stored_runs.py` scores runs that are already in the record, and plays nothing.
"""
