"""`cogloom bench actions`, which has an evaluator judge labelled tool calls. Begin with `config.py`."""
