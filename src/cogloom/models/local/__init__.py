"""Models that run inside this process. Begin with `server.py`."""
