"""The `report` step: the page for the newest day, across domains, in the lake's folder `reports`."""

from contextlib import suppress
from dataclasses import replace

from pipelines.lake import storage
from pipelines.lake.spans import digest
from pipelines.lake.tables import ALARMS, NOTES, VERDICTS, WARNINGS
from pipelines.report.window import Window
from pipelines.runtime.work import Outcome, Work


def write_report(work: Work) -> Outcome:
    works = [replace(work, name=name) for name in work.config.domains]
    window = Window.asked(works, None, None)
    uri = f"{work.config.lake}/reports/{window.at(window.stop_s - 1):%Y-%m-%d}.html"
    inputs = digest([w.table(spec).snapshot.files for w in works for spec in (ALARMS, NOTES, VERDICTS, WARNINGS)])
    # It comes last, so a page that was cut short is written again.
    mark = f"<!-- {inputs:016x} -->\n".encode()
    with suppress(FileNotFoundError):
        if storage.read_bytes(uri).endswith(mark):
            return Outcome(facts={"path": uri})

    from pipelines.report.pages import fleet_page

    storage.write_bytes(uri, fleet_page(works).encode() + mark)
    work.log.info(f"report: {uri}")
    return Outcome(facts={"path": uri})
