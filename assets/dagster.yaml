# Copied beside Dagster's run history. Edits to the copy are kept, and a section that it lacks is added.

telemetry:
  enabled: false

nux:
  enabled: false

concurrency:
  runs:
    # Long runs take turns within their kind, so that a live run always finds a slot.
    max_concurrent_runs: 8
    tag_concurrency_limits:
      - {key: dagster/backfill, limit: 1}
      - {key: kpiwatch/again, limit: 1}
      - {key: kpiwatch/lane, value: catch_up, limit: 2}

run_monitoring:
  enabled: true
  start_timeout_seconds: 300
  cancel_timeout_seconds: 120
  poll_interval_seconds: 60

retention:
  schedule: {purge_after_days: 90}
  sensor:
    purge_after_days: {skipped: 1, success: 7, failure: 30}
