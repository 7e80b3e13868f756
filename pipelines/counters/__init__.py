"""Readings on the grid, the KPIs, and the day's checks."""
