"""Characters, and what stays up around an agent's runs: services, handlers, a cache and tasks.

Begin with `runtime.py`. The `Agent` class, which also needs a graph, is in `api/agent.py`.
"""
