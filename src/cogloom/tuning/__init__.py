"""`tune`: searches for the instructions, examples and settings that raise a suite's score. Begin at `api.py`.

`search.py` proposes changes, `candidates.py` scores each changed graph, and `final_test.py` tests the best one.
`apps` has what differs for a LangGraph app.
"""
