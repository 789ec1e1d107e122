"""`blame`: finds the visit that made a case fail, by forking its run. Begin at `api.py`."""
