"""Validates each day of `counters` before it is committed: its `summary`, the `suites` on it, and their `results`."""
