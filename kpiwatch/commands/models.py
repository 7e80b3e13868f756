from argparse import Namespace

from kpiwatch.selection import chosen_domains, one_domain
from pipelines.config.days import day_number, to_date
from pipelines.config.text import aligned
from pipelines.lake.tables import CHALLENGES, MODEL_VERSIONS
from pipelines.models.choices import choose_version, pinned_version
from pipelines.models.versions import model_versions, terms
from pipelines.runtime.work import Work


def main(options: Namespace) -> int:
    if options.action == "list":
        rows = [row for work in chosen_domains(options) for row in _rows(work)]
        header = ["DOMAIN", "VERSION", "LEARNED FROM", "SERVES", "DETECTORS", "CHALLENGE"]
        print(aligned([header, *rows]) if rows else "No model yet. Run `kpiwatch run`.")
        return 0
    work = one_domain(options)
    version = choose_version(work, options.action, options.version, options.first and day_number(options.first))
    lasting = "until it is unpinned" if options.action == "pin" else "until a retraining replaces it"
    print(f"{work.name}: model {version.number} serves from {to_date(version.serves_from)}, {lasting}.")
    return 0


def _rows(work: Work) -> list[list[object]]:
    challenges, served = work.table(CHALLENGES).records(), terms(model_versions(work))
    verdicts = {row["challenger"]: row["verdict"] for row in challenges}
    rows: list[list[object]] = []
    for row in sorted(work.table(MODEL_VERSIONS).records(), key=lambda row: row["model_version"]):
        number = row["model_version"]
        spells = [_spell(first, stop) for version, first, stop in served if version == number]
        serves = ", ".join(spells) or "no day"
        if number == pinned_version(work):
            serves += " (pinned)"
        learned = f"{row['trained_from']} to {to_date(day_number(row['validated_until']) - 1)}"
        rows.append([work.name, number, learned, serves, ", ".join(row["detectors"]), verdicts.get(number, "")])
    last = max(challenges, key=lambda row: row["created_at"], default=None)
    if last and not last["challenger"]:
        rows.append([work.name, "", "", "", "", last["verdict"]])
    return rows


def _spell(first: int | None, stop: int | None) -> str:
    edges = []
    if first:
        edges.append(f"from {to_date(first)}")
    if stop:
        edges.append(f"to {to_date(stop - 1)}")
    return " ".join(edges) or "all days"
