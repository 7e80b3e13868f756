"""The `alarms` and `incidents` tables, which one step keeps up to date."""
