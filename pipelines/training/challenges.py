"""The `challenges` table. An accepted model carries its challenge in its `summary`, so one commit stores both."""

from ml.model.summary import Challenge, Summary
from pipelines.config.days import to_date, to_datetime
from pipelines.lake.tables import CHALLENGES, MODEL_VERSIONS
from pipelines.runtime.work import Work

# In Delta's log, so that a row which another engine has deleted stays deleted.
_LAST_ACCEPTED = "kpiwatch/last_challenger"


def record_accepted(work: Work) -> None:
    """Adds the row of each version that has not had one yet: the newest, or one whose run was killed."""
    with work.lock("challenges"):
        table = work.table(CHALLENGES)
        last = table.mark(_LAST_ACCEPTED)
        rows = []
        for version in work.table(MODEL_VERSIONS).records():
            if version["model_version"] <= last:
                continue
            if contest := Summary.from_json(version["summary"]).challenge:
                rows.append(version | contest.model_dump() | {"challenger": version["model_version"]})
        if rows:
            table.append(CHALLENGES.table(rows), (_LAST_ACCEPTED, max(row["challenger"] for row in rows)))


def record_turned_down(work: Work, contest: Challenge, validated_until: int) -> None:
    when = {"created_at": to_datetime(work.now_s), "validated_until": to_date(validated_until)}
    with work.lock("challenges"):
        work.table(CHALLENGES).append(CHALLENGES.table([contest.model_dump() | when]))
