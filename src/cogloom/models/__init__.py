"""Chat models and embedders. Begin with `call.py` for one call, and `factory.py` for how a name becomes a model."""
