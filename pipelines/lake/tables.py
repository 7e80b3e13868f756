"""Every table, declared once. Creation, Dagster's descriptions and the reference page come from here."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import pyarrow as pa

from pipelines.days import TIMESTAMP

TEXT, INT, REAL, FLAG, DATE = pa.string(), pa.int64(), pa.float64(), pa.bool_(), pa.date32()


class Column(NamedTuple):
    name: str
    type: pa.DataType
    meaning: str


@dataclass(frozen=True)
class TableSpec:
    name: str
    row: str
    key: tuple[str, ...]
    columns: tuple[Column, ...]
    by_day: bool = False
    more_columns: str = ""

    @cached_property
    def schema(self) -> pa.Schema:
        return pa.schema([(column.name, column.type) for column in self.columns])

    def table(self, records: list[dict[str, Any]]) -> pa.Table:
        return pa.Table.from_pylist(records, self.schema)


NE = Column("ne", TEXT, "The network element.")
DAY = Column("day", DATE, "The UTC date of `time`; the partition.")
BIN = (NE, Column("time", TIMESTAMP, "The start of the bin."), DAY)
MODEL_VERSION = Column("model_version", INT, "The model version.")
SOURCE = Column("source", TEXT, "The source that delivered it.")
EPISODE = (
    Column("state", TEXT, "`active`, `cleared`, or `withdrawn` when corrected data or a new rule disproved it."),
    Column("severity", TEXT, "`critical`, `major`, `minor` or `warning`."),
    Column("started_at", TIMESTAMP, "The start of the first abnormal bin."),
    Column("raised_at", TIMESTAMP, "The end of the bin whose data first sufficed to raise it."),
    Column("cleared_at", TIMESTAMP, "The end of the last abnormal bin; null while active."),
)

FILES = TableSpec(
    "files",
    "A file as it was seen: the ledger of what has been read.",
    ("path", "modified_at", "size", "layout_id"),
    (
        Column("path", TEXT, "Where it was."),
        Column("size", INT, "Bytes."),
        Column("modified_at", TIMESTAMP, "When it was last modified."),
        Column("content_id", TEXT, "A digest of its content."),
        Column("layout_id", TEXT, "A digest of the settings that it was read with."),
        SOURCE,
        Column("status", TEXT, "`read`, `copy` (of content already read) or `refused`."),
        Column("rows", INT, "Readings taken from it."),
        Column("refused_rows", INT, "Rows left out."),
        Column("problem", TEXT, "Why it, or some of its rows, were refused."),
        Column("newest_at", TIMESTAMP, "Its newest stamp."),
        Column("read_at", TIMESTAMP, "When it was read."),
        Column("batch", INT, "The commit of `readings` that holds its rows."),
    ),
)

COUNTER_NAMES = TableSpec(
    "counter_names",
    "A counter's name in the files, and its column.",
    ("original",),
    (Column("original", TEXT, "As the files spell it."), Column("name", TEXT, "The plain identifier.")),
)

READINGS = TableSpec(
    "readings",
    "What one file said of one NE at one time. Rows are only ever added.",
    ("_read_id", "_row"),
    (
        NE,
        Column("time", TIMESTAMP, "The start of the period that was measured."),
        DAY,
        Column("_read_id", TEXT, "The file's `content_id` and `layout_id`, joined by `-`."),
        Column("_row", INT, "Its place among the file's readings."),
        Column("_modified_at", TIMESTAMP, "When the file was last modified. For each counter the newest wins."),
        SOURCE._replace(name="_source"),
    ),
    by_day=True,
    more_columns="A float64 for each counter.",
)

ELEMENTS = TableSpec(
    "elements",
    "An NE that a source has reported.",
    ("ne", "source"),
    (NE, SOURCE, Column("first_at", TIMESTAMP, "The start of its first bin. It is due from then on.")),
)

FEED = TableSpec(
    "feed",
    "A bin for which a source delivered.",
    ("source", "time"),
    (SOURCE, BIN[1], Column("ne_count", INT, "NEs that it reported.")),
)

CONTEXT = TableSpec(
    "context",
    "What the inventory says of an NE, from a day on.",
    ("ne", "valid_from"),
    (
        NE,
        Column("valid_from", DATE, "The first day to which it applies; 1970-01-01 for the first inventory."),
        Column("attributes", pa.map_(TEXT, TEXT), "The inventory's other columns; empty once the NE is removed."),
    ),
)

COUNTERS = TableSpec(
    "counters",
    "An NE in a bin for which it reported.",
    ("ne", "time"),
    BIN,
    by_day=True,
    more_columns="A float64 for each counter and KPI; null is no value.",
)

FEATURE_LIBRARY = TableSpec(
    "feature_library",
    "A feature that was chosen for the domain.",
    ("feature",),
    (
        Column("feature", TEXT, "Its column in `features`."),
        Column("rank", INT, "Its place in the choice, from 1."),
        Column("definition", TEXT, "Its statistic, counter and parameters, as JSON."),
    ),
)

FEATURES = TableSpec(
    "features",
    "The window that ends with a bin for which the NE reported.",
    ("ne", "time"),
    BIN,
    by_day=True,
    more_columns="A float64 for each feature; null where the window holds too few values.",
)

WINDOWS = TableSpec(
    "windows",
    "An NE's day in the newest training sample, with the bins that lead up to it. Training slides windows along it.",
    ("ne", "day"),
    (
        NE,
        Column("day", DATE, "The UTC day."),
        Column("split", TEXT, "`train` or `validation`."),
        Column("context", pa.map_(TEXT, TEXT), "The NE's context on that day."),
        Column("values", pa.list_(REAL), "The watched KPIs, bin after bin; NaN is no value."),
        Column("normal", pa.list_(pa.float32()), "The NE's seasonal normal of each value."),
        Column("spread", pa.list_(pa.float32()), "How far values usually lie from that normal."),
    ),
)

MODEL_VERSIONS = TableSpec(
    "model_versions",
    "A trained model. Its files are in `models/<version>`.",
    ("model_version",),
    (
        MODEL_VERSION,
        Column("serves_from", DATE, "The first day that it scores. The first version also scores all before."),
        Column("trained_from", DATE, "The first training day."),
        Column("validated_from", DATE, "The first validation day; training days end here."),
        Column("validated_until", DATE, "The day after the last validation day."),
        Column("kpis", pa.list_(TEXT), "The columns of `counters` that it reads."),
        Column("lead_bins", INT, "How many bins before a scored bin it reads."),
        Column("period_s", INT, "The period that it was trained on."),
        Column("checksums", pa.map_(TEXT, TEXT), "The SHA-256 of each of its files."),
        Column("summary", TEXT, "Size, device and training curve, as JSON."),
        Column("created_at", TIMESTAMP, "When it was stored."),
    ),
)

THRESHOLDS = TableSpec(
    "thresholds",
    "A KPI's threshold under one model version and one alarm rule.",
    ("thresholds_version", "kpi"),
    (
        Column("thresholds_version", INT, "The newest version for a model is in force."),
        MODEL_VERSION,
        Column("kpi", TEXT, "The KPI."),
        Column("mean_error", REAL, "Its mean error on the validation days."),
        Column("multiple", REAL, "The multiple of that mean at which a bin is flagged."),
        Column("threshold", REAL, "Their product."),
    ),
)

SCORES = TableSpec(
    "scores",
    "An NE in a bin, reported or silent.",
    ("ne", "time"),
    (
        *BIN,
        Column("score", REAL, "Higher is worse; comparable across NEs."),
        Column("silent", FLAG, "The NE gave no value for any watched KPI."),
        Column("kpis", pa.list_(TEXT), "The worst few KPIs, worst first."),
        Column("observed", pa.list_(REAL), "Their values."),
        Column("expected", pa.list_(REAL), "What the model expected of them."),
        Column("errors", pa.list_(pa.float32()), "Their errors, as multiples of the mean validation error."),
        MODEL_VERSION,
        Column("in_sample", FLAG, "The model has seen this day or later ones."),
    ),
    by_day=True,
    more_columns="A float64 `score_<detector>` for each detector.",
)

ALARMS = TableSpec(
    "alarms",
    "One episode on one NE.",
    ("alarm_id",),
    (
        Column("alarm_id", TEXT, "Stays when late data moves the episode."),
        NE,
        *EPISODE,
        Column("kpis", pa.list_(TEXT), "The KPIs to blame, most to blame first; empty if the NE was only silent."),
        Column("observed", pa.list_(REAL), "Each one's value at its worst."),
        Column("expected", pa.list_(REAL), "What the model expected then."),
        Column("summary", TEXT, "What happened, in a line."),
        Column("peak_score", REAL, "The highest score in it."),
        Column("last_abnormal_at", TIMESTAMP, "The end of its last abnormal bin so far."),
        Column("settled_at", TIMESTAMP, "The end of the quiet bins that cleared it."),
        Column("incident_id", TEXT, "Its incident."),
        MODEL_VERSION,
    ),
)

INCIDENTS = TableSpec(
    "incidents",
    "Alarms with one likely cause, a lone alarm, or a fault of the feed.",
    ("incident_id",),
    (
        Column("incident_id", TEXT, "Stays when the incident grows."),
        Column("kind", TEXT, "`ne`, `parent`, `fleet`, or `feed_stopped`."),
        Column("parent", TEXT, "The narrowest parent that its NEs share."),
        Column("ne_count", INT, "NEs involved."),
        *EPISODE,
        Column("summary", TEXT, "What happened, in a line."),
        Column("alarm_ids", pa.list_(TEXT), "Its alarms, first raised first."),
    ),
)

TABLES = (
    FILES,
    COUNTER_NAMES,
    READINGS,
    ELEMENTS,
    FEED,
    CONTEXT,
    COUNTERS,
    FEATURE_LIBRARY,
    FEATURES,
    WINDOWS,
    MODEL_VERSIONS,
    THRESHOLDS,
    SCORES,
    ALARMS,
    INCIDENTS,
)
