"""The `outage_kinds` table: what each model version's training found, laid out for reading."""

from ml.detectors.account import OutageKind
from ml.model.summary import Summary
from pipelines.lake.staleness import Basis, changes
from pipelines.lake.tables import MODEL_VERSIONS, OUTAGE_KINDS
from pipelines.runtime.work import Outcome, Work

_VERSION = 1
_DESCRIBED_BY = 3


def list_outage_kinds(work: Work) -> Outcome:
    with work.lock("outage_kinds"):
        table, versions = work.table(OUTAGE_KINDS), work.table(MODEL_VERSIONS).records()
        numbers = sorted(version["model_version"] for version in versions)
        basis = [Basis(_VERSION, settings={"versions": numbers}).since()]
        if not changes(table.snapshot, basis):
            return Outcome()
        rows = []
        for version in versions:
            for number, kind in enumerate(Summary.from_json(version["summary"]).outage_kinds):
                about = {"model_version": version["model_version"], "kind": number, "description": _description(kind)}
                rows.append(kind.model_dump() | about)
        table.replace(OUTAGE_KINDS.table(rows), basis)
        return Outcome(len(rows))


def kind_descriptions(work: Work) -> dict[tuple[int, int], str]:
    """By model version and kind."""
    return {(row["model_version"], row["kind"]): row["description"] for row in work.table(OUTAGE_KINDS).records()}


def _description(kind: OutageKind) -> str:
    side_of: dict[str, str] = {}
    for name, side in zip(kind.inputs, kind.sides, strict=True):
        side_of.setdefault(name.partition(" ")[0], side)
    return ", ".join(f"{name} {side}" for name, side in list(side_of.items())[:_DESCRIBED_BY])
