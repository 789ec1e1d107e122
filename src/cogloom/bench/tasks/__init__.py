"""`cogloom bench tasks`, which gives an agent work with tools in small invented worlds. Begin with `config.py`."""
