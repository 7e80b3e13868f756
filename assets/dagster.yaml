# Copied beside Dagster's run history the first time that kpiwatch needs it. Edits to the copy are kept.
telemetry:
  enabled: false
nux:
  enabled: false
concurrency:
  runs:
    # A run already uses every core. The second slot lets a night pass a long backfill.
    max_concurrent_runs: 2
