"""The run's context, Spark, shards and locks, and the loop that computes a table's stale days."""
