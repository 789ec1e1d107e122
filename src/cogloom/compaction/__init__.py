"""Makes a conversation fit a budget, as pure functions.

Begin with `fit.py`. `checked.py` chooses which messages stay, `fill_notes.py` writes the notes that stand for the rest,
and `outcome.py` counts what was lost.
"""
