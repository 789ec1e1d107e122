"""`cogloom bench context`, which plants facts in long texts and asks for them. Begin with `config.py`."""
