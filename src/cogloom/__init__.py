"""Planner-executor agents declared as graphs."""

import lazy_loader

# `__init__.pyi` lists the public names. Each is imported when it is first used, so importing the package is quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
