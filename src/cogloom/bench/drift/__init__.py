"""`cogloom bench drift`, which asks for a conversation's facts around each compaction. Begin with `config.py`."""
