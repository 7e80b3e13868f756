"""Dagster wiring: an asset takes a window of days, makes one call into `pipelines` and returns metadata."""
