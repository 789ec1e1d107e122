"""Tunes a LangGraph app that Cogloom did not build. Begin at `search.py`.

`finding.py` finds the app's texts in its model calls, with the help of its `sources.py` and its `context.py`.
`candidates.py` runs the app with other texts in their place, and `output.py` writes those that won.
"""
