"""From files to `readings`, and from there to the NEs, their `context` and the dated `settings`."""
