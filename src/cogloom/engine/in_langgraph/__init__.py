"""A graph that LangGraph drives for someone else, alone or as a node of theirs. Begin at `graph.py`."""
