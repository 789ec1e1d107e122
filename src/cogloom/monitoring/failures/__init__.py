"""Groups failing runs by where and why they failed. Begin with `grouping.py`.

`causes.py` reads a cause from a run's events, and `messages.py` makes its error general. Where the events show none,
`complaints.py` groups comments and judges' reasons by meaning, with `clustering.py` and `contrasts.py`.
"""
