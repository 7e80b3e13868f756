"""Scores and forecasts, shard by shard."""
