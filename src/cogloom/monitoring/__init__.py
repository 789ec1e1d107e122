"""Figures over the runs in the record, for `cogloom runs stats`. Begin with `api.py`.

`results.py` holds the figures, and `wording.py` puts them into words. `figures.py` sums up a group of runs,
`versions.py` compares versions, and `gate.py` checks limits. `failures/` groups failing runs by their causes.
`overview.py` gathers what the viewer shows.
"""
