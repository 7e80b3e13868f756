"""The tables in which runs remember what they have seen and said."""

from pipelines.days import TIMESTAMP
from pipelines.lake.tables import DATE, INT, TEXT, Column, TableSpec

SETTINGS = TableSpec(
    "settings",
    "A setting's value, as a run first saw it. Rows are only ever added.",
    ("number",),
    (
        Column("number", INT, "From 1. Of two rows that apply to a day, the later one counts."),
        Column("setting", TEXT, "Its place in the domain, such as `kpis.rrc_success.bad`."),
        Column("value", TEXT, "As JSON; `null` for the default."),
        Column("valid_from", DATE, "The first day to which it applies, if the setting applies from a date."),
        Column("created_at", TIMESTAMP, "When it was seen."),
    ),
)

TOLD = TableSpec(
    "told",
    "What a receiver's events have said of an incident so far. It outlasts their rows in `notifications`.",
    ("receiver", "incident_id"),
    (
        Column("receiver", TEXT, "Its name under `notify`."),
        Column("incident_id", TEXT, "The incident."),
        Column("events", INT, "How many there have been."),
        Column("state", TEXT, "The incident's, in the last."),
        Column("severity", TEXT, "The worst in any."),
    ),
)
