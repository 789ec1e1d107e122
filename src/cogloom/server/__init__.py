"""The HTTP API and the workers. Begin with `app.py`. `job_service.py` accepts work, and `executor.py` does it."""
