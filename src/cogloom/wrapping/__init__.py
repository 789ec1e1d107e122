"""`cogloom.wrap`: records the invocations of a LangGraph app that runs by itself. Begin at `api.py`."""
