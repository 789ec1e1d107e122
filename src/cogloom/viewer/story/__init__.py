"""Tells a run for the page: its visits, the state that each was given, their cards, and the transcript.

Begin with `visits.py`. `viewer/runs.py` puts the pieces together, and `web/story.js` only unpacks them.
"""
