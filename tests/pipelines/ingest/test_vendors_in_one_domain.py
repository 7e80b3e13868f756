from dataclasses import replace

import yaml

from ml.series.grid import Grid
from ml.simulation import simulate
from pipelines.config.days import to_date
from pipelines.simulated import counter_rows, write_exports
from tests.support import DAYS, UNSEEN, Folder, at, healthy, hours


def test_two_vendors_share_a_model_beside_a_core_domain_at_another_period(tmp_path):
    cells = healthy().with_fault("dead", ["S0001-1", "S0004-1"], hours(UNSEEN[1], 10, 14))
    rows = counter_rows(cells, cells.bins).to_pandas()
    first, second = rows[rows["ne"] < "S0003"], rows[rows["ne"] >= "S0003"]
    second = second.assign(dl_volume=second.dl_volume * 1000).rename(
        columns={"ne": "Cell", "dl_volume": "DL (kB)", "rrc_att": "M8013C17"}
    )
    core = simulate(Grid(900), DAYS, 4, 1)
    core = replace(core, nes=[f"MME{number:02}" for number in range(12)])
    core = core.with_fault("dead", ["MME05"], range(UNSEEN[2] * 96 + 40, UNSEEN[2] * 96 + 48))

    folder = Folder(tmp_path)
    folder.write("first/all.csv", first.to_csv(index=False))
    folder.write("second/all.csv", second.to_csv(index=False))
    write_exports(core, tmp_path / "core")
    common = {"start": "2025-03-01", "train": {"until": str(to_date(UNSEEN[0]))}, "model": {"steps": 40}}
    renames = {"rename": {"DL (kB)": "dl_volume", "M8013C17": "rrc_att"}, "scale": {"DL (kB)": 0.001}}
    sources = [
        {"path": "exports/first", "time": "time", "ne": "ne"},
        {"path": "exports/second", "time": "time", "ne": "Cell"} | renames,
    ]
    domains = {
        "main": common | {"period": "1h", "timezone": "Europe/Oslo", "source": sources},
        "core": common | {"period": "15min", "source": {"path": "core", "time": "time", "ne": "ne"}},
    }
    (tmp_path / "kpiwatch.yaml").write_text(yaml.safe_dump({"spark": "none", "domains": domains}))
    assert folder.cli("run") == 0

    assert set(folder.table("counters")) == {"ne", "time", "day", *cells.counters}
    assert len(folder.table("model_versions")) == 1
    alarms = folder.standing()
    assert {"S0001-1", "S0004-1"} <= set(alarms[alarms.started_at == at(UNSEEN[1], 10)]["ne"])
    alarms = folder.standing("../core/alarms")
    assert "MME05" in set(alarms[alarms.started_at == at(UNSEEN[2], 10)]["ne"])
