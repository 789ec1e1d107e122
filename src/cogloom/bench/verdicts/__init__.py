"""`cogloom bench verdicts`, which shows an evaluator situations whose verdict is known. Begin with `config.py`."""
