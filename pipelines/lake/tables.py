"""Every table, declared once. Creation, Dagster's descriptions and the reference page come from here."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import pyarrow as pa

from pipelines.config.days import TIMESTAMP

TEXT, INT, REAL, SINGLE, FLAG, DATE = pa.string(), pa.int64(), pa.float64(), pa.float32(), pa.bool_(), pa.date32()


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

TRIAGE = (
    Column("lost_traffic", REAL, "Expected less carried, less what siblings took over, in the unit of `traffic`."),
    Column("failed_attempts", REAL, "Set-ups, sessions or handovers that failed, beyond the usual."),
    Column("downtime_min", REAL, "Minutes unavailable or silent, added up over its NEs."),
    Column("harm", REAL, "The three as one figure: hours of a typical NE's service. All four are null without roles."),
    Column("cause", TEXT, "The likely [cause](harm.md#causes), or `unknown`."),
    Column("evidence", TEXT, "What speaks for that cause, in a sentence."),
    Column("check_first", TEXT, "What to look at first."),
)

FILES = TableSpec(
    "files",
    "A file as it was seen: the ledger of what has been read.",
    ("path", "batch"),
    (
        Column("path", TEXT, "Where it was."),
        Column("size", INT, "Bytes."),
        Column("modified_at", TIMESTAMP, "When it was last modified."),
        Column("content_id", TEXT, "A digest of its content."),
        Column("layout_id", TEXT, "A digest of the settings that it was read with."),
        SOURCE,
        Column("status", TEXT, "`read`, `refused`, or passed over: a `copy` of content already read, or `retracted`."),
        Column("rows", INT, "Readings taken from it."),
        Column("refused_rows", INT, "Rows left out."),
        Column("problem", TEXT, "Why it, or some of its rows, were refused."),
        Column("cut_short", FLAG, "It ends in the middle of a row."),
        Column("oldest_at", TIMESTAMP, "Its oldest stamp."),
        Column("newest_at", TIMESTAMP, "Its newest stamp."),
        Column("read_at", TIMESTAMP, "When it was read."),
        Column("batch", INT, "The commit of `readings` that holds its rows."),
        Column("read_id", TEXT, "What its rows have as `_read_id` in `readings`."),
        Column("ranked_at", TIMESTAMP, "What they have as `_modified_at`."),
        Column("timezone", TEXT, "The zone that its stamps were read in; null if each has an offset."),
        Column("stamps", TEXT, "What they were taken to mark: `start`, or such as `end of 15min`."),
        Column("waiting_from", TIMESTAMP, "The first of its stamps that lay in the future."),
    ),
)

RETRACTIONS = TableSpec(
    "retractions",
    "A read whose readings `kpiwatch files retract` has taken out of use.",
    ("read_id",),
    (
        Column("read_id", TEXT, "As in `files`, and `_read_id` in `readings`."),
        Column("retracted_at", TIMESTAMP, "When."),
    ),
)

COUNTER_NAMES = TableSpec(
    "counter_names",
    "A counter's name in the files, and its column.",
    ("original",),
    (
        Column("original", TEXT, "As the files spell it."),
        Column("name", TEXT, "The plain identifier."),
        Column("sources", pa.list_(TEXT), "The sources that have delivered that column."),
    ),
)

DESCRIPTIONS = TableSpec(
    "descriptions",
    "A value that the exports gave an NE in one of a source's `context` columns.",
    ("ne", "attribute", "value"),
    (
        NE,
        Column("attribute", TEXT, "The column."),
        Column("value", TEXT, "The value. That of the file modified last counts."),
        Column("modified_us", INT, "When the last file to give it was modified, in microseconds from 1970."),
        Column("first_read_id", TEXT, "The first read that gave it."),
        Column("last_read_id", TEXT, "The last. The value is out of use while both are retracted."),
    ),
)

READINGS = TableSpec(
    "readings",
    "What one file said of one NE at one time. Rows are only ever added.",
    ("_read_id", "_row"),
    (
        NE,
        Column("time", TIMESTAMP, "The start of the period that was measured."),
        DAY,
        Column("_read_id", TEXT, "Its `read_id` in `files`. One that is listed in `retractions` is out of use."),
        Column("_row", INT, "Its place among the file's readings."),
        Column("_modified_at", TIMESTAMP, "When its file was modified, or just after one it replaced. The last wins."),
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

CHECKS = TableSpec(
    "checks",
    "A check's result on a day of `counters`.",
    ("day", "check"),
    (
        Column("day", DATE, "The UTC day."),
        Column("check", TEXT, "`schema`, `keys`, `ranges`, `null_share`, `coverage`, `freshness` or `configured`."),
        Column("passed", FLAG, "False flags the day. Only `schema` and `keys` keep it from being committed."),
        Column("findings", pa.list_(TEXT), "What failed."),
        Column("stamp", TEXT, "A digest of the data and the expectations that were checked."),
    ),
)

PROFILE = TableSpec(
    "profile",
    "How a source's NEs filled the counters behind the watched KPIs in one bin.",
    ("source", "time"),
    (
        SOURCE._replace(meaning="The source that first reported these NEs."),
        *BIN[1:],
        Column("ne_count", INT, "NEs that reported."),
        Column("counters", pa.list_(TEXT), "The counters."),
        Column("values", pa.list_(INT), "For each, how many NEs gave a value."),
        Column("positives", pa.list_(INT), "How many gave a positive one."),
        Column("log_mean", pa.list_(REAL), "The mean logarithm of those."),
        Column("log_sd", pa.list_(REAL), "Its standard deviation."),
    ),
    by_day=True,
)

FEED_FAULTS = TableSpec(
    "feed_faults",
    "A spell in which a source delivered broken data. Training and scoring leave it out; `counters` keeps it.",
    ("kind", "source", "counter", "started_at"),
    (
        Column("kind", TEXT, "`feed_truncated`, `feed_unit`, `feed_null`, or `feed_stopped` for rows without values."),
        SOURCE,
        Column("started_at", TIMESTAMP, "The start of its first bin."),
        Column("cleared_at", TIMESTAMP, "The end of its last bin; null while it lasts."),
        Column("ne_count", INT, "NEs affected."),
        Column("nes", pa.list_(TEXT), "The NEs that a truncated file lacks; otherwise empty, for all the source's."),
        Column("counter", TEXT, "The counter that changed its unit or turned null."),
        Column("factor", REAL, "By which its unit changed."),
    ),
)

FEATURE_LIBRARY = TableSpec(
    "feature_library",
    "A chosen feature, in the whole domain or in one context group.",
    ("context_group", "feature"),
    (
        Column("context_group", TEXT, "`all`, or an attribute and its value, such as `band=L800`."),
        Column("feature", TEXT, "Its column in `features`."),
        Column("rank", INT, "From 1: its place by mRMR within the group or, for `all`, in a configured list."),
        Column("relevance", REAL, "Its mean mutual information with the other candidates, in bits."),
        Column("low", REAL, "Its 5% quantile on the training days."),
        Column("median", REAL, "Its median."),
        Column("high", REAL, "Its 95% quantile."),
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

_NORMAL = tuple(
    Column(name, pa.list_(FLAG if name == "weekend" else SINGLE), meaning)
    for name, meaning in {
        "ordinary": "The profile of an ordinary day: the model's KPIs, bin after bin. NaN is no history.",
        "resting": "That of the weekend.",
        "spread": "How far values usually lie from the profile.",
        "waking": "Where a KPI is 0 on some days only, its mean on the others.",
        "weekend": "For each weekday and KPI, whether it follows the weekend's profile.",
        "gain": "For each KPI, the factor by which most of the day before left the profile.",
        "offset": "Or the step.",
        "repeats": "How often its value starts to repeat; 1 if it does so by habit.",
        "relation": "The matrix that gives what the other KPIs leave unexplained of each.",
        "reporting": "For each bin, how often the NE reports then.",
        "days_held": "The days of history behind all this.",
        "feature_centre": "For each of the model's features, its median over the two days before.",
        "feature_width": "Half the width of its middle 80%.",
    }.items()
)
UNSTABLE = Column("unstable", FLAG, "Faro's confidence in the NE has stayed low, and it is left out of `score`.")

NORMALS = TableSpec(
    "normals",
    "What an NE's 14 earlier days say of a day.",
    ("ne", "time"),
    (
        NE,
        Column("time", TIMESTAMP, "The start of the day."),
        DAY,
        *_NORMAL,
        Column("confidence", SINGLE, "Faro's median confidence over the half day before."),
        UNSTABLE,
    ),
    by_day=True,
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
        Column("features", pa.list_(REAL), "The features, bin after bin."),
        Column("grain", pa.list_(SINGLE), "How far one event would move each value that is a ratio."),
        Column("holiday", pa.list_(FLAG), "For each bin, whether the fleet was having a holiday."),
        Column("outage", pa.list_(INT), "For each bin, how many bins a labelled outage has lasted."),
        *_NORMAL,
        UNSTABLE,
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
        Column("kpis", pa.list_(TEXT), "The columns of `counters` that it reads, and ratios found, as `a/b`."),
        Column("features", pa.list_(TEXT), "The columns of `features` that it reads, as their definitions in JSON."),
        Column("detectors", pa.list_(TEXT), "Its detectors."),
        Column("horizon_bins", INT, "Bins in a forecast; null without one."),
        Column("lead_bins", INT, "How many bins before a scored bin it reads."),
        Column("period_s", INT, "The period that it was trained on."),
        Column("checksums", pa.map_(TEXT, TEXT), "The SHA-256 of each of its files."),
        Column("summary", TEXT, "Size, device and training curve, as JSON."),
        Column("created_at", TIMESTAMP, "When it was stored."),
    ),
)

CHALLENGES = TableSpec(
    "challenges",
    "A retraining, and how its model compared with the one that served, on days that neither had learned from.",
    ("created_at",),
    (
        Column("created_at", TIMESTAMP, "When it was judged."),
        Column("validated_until", DATE, "The day after the last of those days."),
        Column("champion", INT, "The version that served."),
        Column("challenger", INT, "The new version; null if it was turned down."),
        Column("champion_auc_pr", REAL, "How well it found faults injected into the stable NEs."),
        Column("challenger_auc_pr", REAL, "The same for the new model."),
        Column("verdict", TEXT, "Why it was accepted or turned down."),
    ),
)

MODEL_CHOICES = TableSpec(
    "model_choices",
    "What someone chose with `kpiwatch models`. Rows are only ever added.",
    ("choice_id",),
    (
        Column("choice_id", INT, "From 1."),
        Column("action", TEXT, "`pin`, `unpin` or `rollback`."),
        MODEL_VERSION,
        Column("serves_from", DATE, "The first day that it scores."),
        Column("newest_version", INT, "The newest at the time. Later ones take over from this choice."),
        Column("created_at", TIMESTAMP, "When it was chosen."),
    ),
)

OUTAGE_KINDS = TableSpec(
    "outage_kinds",
    "A kind of outage that a model version's Faro tells apart.",
    ("model_version", "kind"),
    (
        MODEL_VERSION,
        Column("kind", INT, "From 0, the commonest first."),
        Column("description", TEXT, "Its weightiest inputs, in a line."),
        Column("share", REAL, "Of the outage bins that have a kind."),
        Column(
            "planted_share", REAL, "Of its bins, those from injected faults, which stand in while real ones are few."
        ),
        Column("inputs", pa.list_(TEXT), "The weightiest inputs, by SHAP."),
        Column("sides", pa.list_(TEXT), "Whether each is `high` or `low`."),
        Column("shap", pa.list_(REAL), "Each one's mean SHAP value, in outage probability."),
        Column("lime", pa.list_(REAL), "Its mean LIME weight."),
    ),
)

THRESHOLDS = TableSpec(
    "thresholds",
    "The thresholds of one model version under one alarm rule.",
    ("thresholds_version",),
    (
        Column("thresholds_version", INT, "The newest version for a model is in force."),
        MODEL_VERSION,
        Column("rule", TEXT, "The `alarms` settings, as JSON."),
        Column("budget", REAL, "The false alarms a day that they allow."),
        Column("raise_at", REAL, "The `score` that raises an alarm, until `drift` adapts it."),
        Column("multiple", REAL, "Under the paper's rule instead: the `worst_error` that flags a bin."),
        Column("warn_at", REAL, "The `score_usad` of a forecast that gives a warning."),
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
        Column("stuck", FLAG, "A KPI has repeated its value for longer than chance allows."),
        Column("harmed", FLAG, "The bin is in `harm`, and its score is at least 100."),
        Column("fading", FLAG, "The score is only high because of the bins before."),
        Column("traffic", SINGLE, "The NE's normal `traffic`, over the fleet's median; 1 if none is configured."),
        Column("kpis", pa.list_(TEXT), "The worst few KPIs, worst first."),
        Column("observed", pa.list_(REAL), "Their values."),
        Column("expected", pa.list_(REAL), "What the model expected of them."),
        Column("errors", pa.list_(SINGLE), "Their part in the score, in squared spreads."),
        Column("worst_error", SINGLE, "The largest KPI error of a network, over its mean on the validation days."),
        Column("confidence", SINGLE, "Faro's, from 0 to 1."),
        UNSTABLE,
        Column("outage_kind", INT, "The kind in `outage_kinds` that the bin is nearest to, be it an outage or not."),
        MODEL_VERSION,
        Column("in_sample", FLAG, "The model has seen this day or later ones."),
    ),
    by_day=True,
    more_columns="A float64 `score_<detector>` for each detector.",
)

DRIFT = TableSpec(
    "drift",
    "A scored day: its threshold and, once it is complete, how its scores compare with the validation days'.",
    ("day",),
    (
        Column("day", DATE, "The UTC day."),
        MODEL_VERSION,
        Column("raise_at", REAL, "The `score` that raises an alarm, set by the seven days before."),
        Column("nes", INT, "NEs scored."),
        Column("median_peak", REAL, "The median of their highest scores."),
        Column("ratio", REAL, "That over the same on the validation days."),
        Column("kpis", pa.list_(TEXT), "The KPIs whose level moved by over a quarter in most NEs on the day before."),
        Column("factors", pa.list_(REAL), "By how much."),
        Column("marginal", pa.list_(INT), "For each of 201 levels, the NEs that peaked between it and twice that."),
        Column("stamp", TEXT, "A digest of the day's scores."),
    ),
)

NOTES = TableSpec(
    "notes",
    "Something about an NE that is no alarm, as of the newest scored day.",
    ("ne", "kind"),
    (
        NE,
        Column(
            "kind",
            TEXT,
            "`chronic`: always worse than others like it. `unscored`: it cannot raise an alarm. "
            "`surprise`: in a domain with roles, its score reached the threshold and nobody was hurt.",
        ),
        Column("reason", TEXT, "Why, in a line."),
        Column("since", DATE, "The day on which it was first listed."),
    ),
)

VERDICTS = TableSpec(
    "verdicts",
    "What someone said with `kpiwatch label`. Rows are only ever added.",
    ("verdict_id",),
    (
        Column("verdict_id", INT, "From 1."),
        Column(
            "kind", TEXT, "`confirm`, `dismiss`, `acknowledge`, `accept`, `missed`, `retire`, `maintenance`, `undo`."
        ),
        NE._replace(meaning="The NE, or a parent."),
        Column("started_at", TIMESTAMP, "The start of the time that it is about."),
        Column("ended_at", TIMESTAMP, "Its end; null for a retirement."),
        Column("alarm_id", TEXT, "The alarm that it is about."),
        Column("undoes", INT, "The verdict that an `undo` takes back."),
        Column("kpis", pa.list_(TEXT), "That alarm's first KPI or, if it is of stuck counters, all of them."),
        Column("sides", pa.list_(INT), "Whether each was above (1) or below (−1) what was expected; 0 if stuck."),
        Column("peak_score", REAL, "Its `peak_score`."),
        Column("applies_from", TIMESTAMP, "The end of what had been scored. It moves thresholds only from then on."),
        Column("note", TEXT, "Free text."),
        Column("created_at", TIMESTAMP, "When it was said."),
    ),
)

FORECASTS = TableSpec(
    "forecasts",
    "What was forecast for an NE in a bin. It reaches past the newest reading.",
    ("ne", "time"),
    (
        *BIN,
        Column("issued_at", TIMESTAMP, "The end of the last bin that it was made from."),
        Column("score_usad", SINGLE, "The root of USAD's largest KPI error, were it to come true."),
        Column("kpi", TEXT, "The KPI that would then be furthest off."),
        Column("value", SINGLE, "Its forecast."),
        Column("normal", SINGLE, "Its normal."),
        MODEL_VERSION,
    ),
    by_day=True,
    more_columns="For each KPI, the median `forecast_<kpi>`, and a 90% interval from `low_<kpi>` to `high_<kpi>`.",
)

WARNINGS = TableSpec(
    "warnings",
    "A forecast that an NE, normal so far, will turn abnormal.",
    ("ne", "time"),
    (
        NE,
        Column("time", TIMESTAMP, "When the forecast was issued."),
        DAY,
        Column("kpi", TEXT, "The KPI."),
        Column("expected_at", TIMESTAMP, "The start of the first bin that is expected to be abnormal."),
        Column("value", SINGLE, "The KPI's forecast then."),
        Column("normal", SINGLE, "Its normal."),
        Column("score_usad", SINGLE, "USAD's score of that forecast."),
        MODEL_VERSION,
    ),
    by_day=True,
)

HARM = TableSpec(
    "harm",
    "A bin in which an NE's users were hurt. It is empty in a domain without roles.",
    ("ne", "time"),
    (
        *BIN[:2],
        Column("known_at", TIMESTAMP, "The end of the bin whose data first sufficed to tell."),
        Column("sign", TEXT, "`down`, `idle`, `access`, `drops`, `handovers` or `slow`."),
        Column("cause", TEXT, "What this bin points to."),
        Column("share", REAL, "Of the bin, the traffic, the attempts or the speed, that was lost."),
        Column("kpis", pa.list_(TEXT), "The KPI that shows it, then those that explain it; empty for silence."),
        Column("observed", pa.list_(REAL), "Their values."),
        Column("expected", pa.list_(REAL), "Their usual values."),
        Column("missing_traffic", REAL, "Usual less carried."),
        Column("taken_over", REAL, "Its part of what its siblings carried beyond their usual."),
        Column("failed_attempts", REAL, "Beyond the usual."),
        Column("harm", REAL, "In hours of a typical NE's service."),
        Column("usual", pa.list_(REAL), "The usual value of each KPI with a role. Later days learn these instead."),
    ),
)

EARLY_ALARMS = TableSpec("early_alarms", "The alarms and incidents that need no model, while there is none.", (), ())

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
        Column("resembles", TEXT, "The description of the kind in `outage_kinds` that it is most like."),
        Column("peak_score", REAL, "The highest score in its first three days, which all of the above describe."),
        Column("threshold", REAL, "The score that raised it."),
        Column("confidence", REAL, "From 0 to 1: the share of false alarms that would peak lower."),
        Column("changed_at", TIMESTAMP, "When its severity last rose."),
        Column("alarm_type", TEXT, "X.733: `qualityOfServiceAlarm`."),
        Column(
            "probable_cause",
            TEXT,
            "X.733: `underlyingResourceUnavailable`, `performanceDegraded` or `thresholdCrossed`.",
        ),
        Column("specific_problem", TEXT, "X.733: the first KPI and its direction, without numbers."),
        Column("correlated_alarms", pa.list_(TEXT), "The first ten others of its incident."),
        Column("side", INT, "Whether it began above (1) or below (−1) what was expected; 0 for silence."),
        Column("held_by", TEXT, "The KPI that must recover before it clears, if its fault never becomes normal."),
        Column("held_depth", REAL, "That fault's size, as a share of the normal."),
        Column("last_abnormal_at", TIMESTAMP, "The end of its last abnormal bin so far."),
        Column("settled_at", TIMESTAMP, "The end of the quiet bins that cleared it."),
        Column("incident_id", TEXT, "Its incident."),
        MODEL_VERSION,
        *TRIAGE,
    ),
)

INCIDENTS = TableSpec(
    "incidents",
    "Alarms with one likely cause, a lone alarm, or a fault of the feed.",
    ("incident_id",),
    (
        Column("incident_id", TEXT, "Stays when the incident grows."),
        Column("kind", TEXT, "`ne`, `parent`, `fleet`; `feed_stopped`, `feed_truncated`, `feed_unit`, `feed_null`."),
        Column("rank", INT, "From 1: the most harmful first."),
        Column("parent", TEXT, "The narrowest parent that its NEs share."),
        Column("ne_count", INT, "NEs involved."),
        *EPISODE,
        Column("summary", TEXT, "What happened, in a line."),
        Column("alarm_ids", pa.list_(TEXT), "Its alarms, first raised first."),
        *TRIAGE,
        Column("occurrences", INT, "How many times it has come, with its relapses and daily returns."),
    ),
)

_EVENT = (
    Column("number", INT, "From 1, in the order of storing."),
    Column("event_id", TEXT, "Also in the message, for a receiver to drop repeats by."),
    Column("receiver", TEXT, "Its name under `notify`."),
)

NOTIFICATIONS = TableSpec(
    "notifications",
    "An event that a receiver is to be told of.",
    ("number",),
    (
        *_EVENT,
        Column("kind", TEXT, "`raised`, `escalated`, `cleared`, `withdrawn`, or `failed` for a run."),
        Column("incident_id", TEXT, "Its incident."),
        Column("state", TEXT, "The incident's, then."),
        Column("severity", TEXT, "The incident's, then."),
        Column("title", TEXT, "The message's first line."),
        Column("body", TEXT, "The rest."),
        Column("created_at", TIMESTAMP, "When it was stored."),
    ),
)

DELIVERIES = TableSpec(
    "deliveries",
    "A row of `notifications` that its receiver has taken.",
    ("number",),
    (*_EVENT, Column("sent_at", TIMESTAMP, "When.")),
)

HOUSEKEEPING = TableSpec(
    "housekeeping",
    "One of the last 400 passes of housekeeping.",
    ("started_at",),
    (
        Column("started_at", TIMESTAMP, "When it began."),
        Column("rows_deleted", INT, "Under `keep`."),
        Column("files_deleted", INT, "Superseded ones, and those that failed runs left."),
        Column("stored_bytes", INT, "The size of the domain's tables, without superseded files."),
        Column("final_before", DATE, "The day after the last whose readings `keep` has deleted."),
    ),
)

DELETED_DAYS = TableSpec(
    "deleted_days",
    "A day whose readings `keep` has deleted. Its counters are never computed again.",
    ("day",),
    (Column("day", DATE, "The UTC date."),),
)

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

REPORTS = TableSpec("reports", "The page for the newest day, across domains, in `<lake>/reports`.", (), ())

TABLES = (
    FILES,
    RETRACTIONS,
    COUNTER_NAMES,
    DESCRIPTIONS,
    READINGS,
    ELEMENTS,
    FEED,
    SETTINGS,
    CONTEXT,
    COUNTERS,
    CHECKS,
    PROFILE,
    FEED_FAULTS,
    HARM,
    FEATURE_LIBRARY,
    FEATURES,
    WINDOWS,
    MODEL_VERSIONS,
    CHALLENGES,
    MODEL_CHOICES,
    OUTAGE_KINDS,
    THRESHOLDS,
    NORMALS,
    SCORES,
    DRIFT,
    NOTES,
    VERDICTS,
    FORECASTS,
    WARNINGS,
    ALARMS,
    INCIDENTS,
    NOTIFICATIONS,
    DELIVERIES,
    TOLD,
    HOUSEKEEPING,
    DELETED_DAYS,
)
