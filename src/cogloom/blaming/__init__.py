"""`blame`: finds the visit that made a case fail, by forking its run. Begin at `api.py`.

`inquiry.py` looks into one case, `search.py` chooses among its `points.py`, and `forks.py` makes each try.
"""
