"""Works out an eval's figures, and puts them into words and files. Begin with `summaries.py`.

`results.py` holds the figures, and knows nothing of how they are shown. `wording.py`, `blame_wording.py` and
`tune_wording.py` have the words that the terminal and the viewer's page share. `sections.py` lays an eval's out for
the terminal, and `formats.py` writes its files.
"""
