"""Works out an eval's figures, and puts them into words and files. Begin with `summaries.py`."""
