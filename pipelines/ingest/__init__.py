"""From files to `readings`, and from there to the census of NEs, their `context` and `counters`."""
