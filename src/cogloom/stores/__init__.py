"""All SQL, for SQLite and Postgres alike. Begin with `tables.py` for the format, and `record.py` for a run's events."""
