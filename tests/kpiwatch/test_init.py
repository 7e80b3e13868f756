import subprocess
import sys
from datetime import date
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

from kpiwatch.cli import main
from pipelines.config.load import load_config
from pipelines.ingest.discovery import find_files
from tests import vendors
from tests.support import DATA, Folder, needs_data

FRAME = vendors.clean()
PLAIN = FRAME.assign(ne="S" + FRAME.site.astype(str) + "-" + FRAME.cell.astype(str))[["time", "ne", *vendors.COUNTERS]]
OTHER = "old: {period: 1h, start: 2025-01-01, source: {path: old.csv, time: t, ne: n}}"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("KPIWATCH_CONFIG", raising=False)
    folder = Folder(tmp_path)
    Path("kpiwatch.yaml").unlink()
    return folder


def write(name, content=PLAIN):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.to_csv(index=False).encode())
    return name


def init(*arguments):
    assert main(["init", *map(str, arguments)]) == 0
    return yaml.safe_load(Path("kpiwatch.yaml").read_bytes())["domains"]["main"]


def counters(folder):
    folder.run(through="counters")
    return folder.table("counters")


@pytest.mark.parametrize("shape", ["huawei_csv", "nokia_workbook", "zte_workbook", "notebook_csv"])
def test_vendor_shapes_need_no_flag(folder, shape):
    domain = init(write("exports/day1" + (".csv" if "csv" in shape else ".xlsx"), getattr(vendors, shape)(FRAME)))
    assert (domain["period"], domain["start"], len(domain["watch"])) == ("1h", date(2025, 3, 13), 4)
    (ratio,) = (name for name, kpi in domain["kpis"].items() if "formula" in kpi)
    assert [kpi["bad"] for kpi in domain["kpis"].values() if "bad" in kpi] == ["low", "low"]
    assert domain["kpis"][ratio]["role"] == "accessibility"
    assert "dl" in domain["traffic"].lower()
    assert sorted(counters(folder)[ratio]) == pytest.approx(sorted(FRAME.rrc_succ / FRAME.rrc_att))


@needs_data("exports")
def test_a_real_export(folder):
    domain = init(DATA / "exports/lte-5-cells.csv")
    assert (domain["start"], domain["traffic"]) == (date(2021, 5, 9), "DL_TRAFFIC_VOLUME")
    assert domain["kpis"]["rrc_sr_ratio"] == {"bad": "low", "role": "accessibility"}
    assert domain["kpis"]["dcr_lte_ratio"] == {"bad": "high", "role": "retainability"}
    assert counters(folder)["ne"].nunique() == 5


@pytest.mark.parametrize(
    ("given", "today", "tomorrow", "path"),
    [
        ("in/a.csv", "in/a.csv", "in/b.csv", "in/*.csv"),
        ("in", "in/a.csv", "in/new/b.csv", "in/**/*.csv"),
        ("pm/2025-03-13", "pm/2025-03-13/a.csv", "pm/2025-03-14/a.csv", "pm/*/**/*.csv"),
        ("in/a*", "in/a1.csv", "in/a2.csv", "in/a*"),
        ("ran_0313.csv", "ran_0313.csv", "ran_0314.csv", "ran_*.csv"),
        ("pm/2025/03/13/a.csv", "pm/2025/03/13/a.csv", "pm/2025/04/01/a.csv", "pm/*/*/*/*.csv"),
    ],
)
def test_the_path_matches_tomorrow(given, today, tomorrow, path):
    write(today)
    assert init(given)["source"]["path"] == path
    write(tomorrow)
    assert len(find_files(path, Path.cwd(), "lake")) == 2


@pytest.mark.parametrize("name", ["in/ran_{0:%Y%m%d_%H%M}.csv", "in/ran_{0:%Y%m%d_%H%M}_site{1}.csv"])
def test_hundreds_of_files_with_one_period_each(name):
    frame = vendors.clean(sites=30 if "site" in name else 1, periods=10 if "site" in name else 300, period="15min")
    rows = frame.assign(ne="S" + frame.site.astype(str) + "-" + frame.cell.astype(str))[PLAIN.columns]
    for key, part in rows.groupby([frame.time, frame.site]):
        write(name.format(*key), part)
    domain = init("in")
    assert (domain["period"], domain["start"]) == ("15min", date(2025, 3, 13))


def test_neighbours_of_another_kind_are_left_alone():
    write("in/cells.csv", b"ne,site\nS1-1,S1\n")
    write("in/core_1.csv", PLAIN.rename(columns=dict(zip(vendors.COUNTERS, "abcd", strict=True))))
    write("in/ran_1.csv", PLAIN.assign(time=PLAIN.time - PLAIN.time.diff().max() * 48))
    domain = init(write("in/ran_2.csv"))
    assert (domain["source"]["path"], domain["start"]) == ("in/ran_*.csv", date(2025, 3, 11))


def test_a_folder_of_two_vendors_and_some_clutter(folder, capsys):
    write("in/huawei_1.csv", vendors.huawei_csv(vendors.clean(periods=96, period="15min", start="2025-03-12")))
    write("in/nokia_1.xlsx", vendors.nokia_workbook(FRAME))
    write("in/cells.csv", b"ne,site\nS1-1,S1\n")
    faults = (f"S{n % 2},2025-03-{n * n % 23 + 1:02} {n:02}:00,{n * 7 % 11}.5\n" for n in range(12))
    write("in/faults.csv", "".join(["ne,start,lost\n", *faults]).encode())
    write("in/README.md", b"# Exports")
    domain = init("in")
    fine, coarse = sorted(domain["source"], key=lambda source: source["path"].endswith("xlsx"))
    assert (domain["period"], domain["start"]) == ("1h", date(2025, 3, 12))
    assert (fine["period"], fine["kinds"], "kinds" in coarse) == ("15min", {"mean": ["L.Cell.Avail.Ratio"]}, False)
    said = capsys.readouterr().out
    assert all(words in said for words in ("Left out in/cells.csv", "Left out in/faults.csv", "`rename`"))
    assert counters(folder).groupby("ne").size().sort_values().tolist() == [24] * 6 + [48] * 6


def test_running_totals_are_paired_and_stored_as_increments(folder):
    totals = PLAIN.groupby("ne")[["rrc_att", "rrc_succ"]].cumsum()
    assert init(write("a.csv", PLAIN.assign(**totals)))["source"]["kinds"] == {"total": ["rrc_att", "rrc_succ"]}
    first = counters(folder).query("ne == 'S1-1'")
    assert first.rrc_att[1:].tolist() == PLAIN.query("ne == 'S1-1'").rrc_att[1:].tolist()


def test_the_start_is_a_local_day():
    domain = init(write("a.csv"), "--timezone", "Asia/Tokyo")
    assert (domain["start"], domain["timezone"]) == (date(2025, 3, 13), "Asia/Tokyo")


def test_future_stamps_are_pointed_out(capsys):
    init(write("a.csv", PLAIN.assign(time=PLAIN.time.astype(str).str.replace("2025", "2095"))))
    assert "stamped in the future" in capsys.readouterr().out


def test_names_stay_text(folder, capsys):
    names = ['a: "b" #c] att', 'a: "b" #c] succ', "volume\x1b[2J\u202e", "NO"]
    domain = init(write("a.csv", PLAIN.rename(columns=dict(zip(vendors.COUNTERS, names, strict=True)))))
    assert {names[0], names[2], "NO"} < set(domain["watch"])
    assert (capsys.readouterr().out + Path("kpiwatch.yaml").read_text()).replace("\n", "").isprintable()
    assert counters(folder).a_b_c_success_rate.between(0.9, 1).all()


@pytest.mark.parametrize(
    "text",
    [
        f"# ours\ndomains:\n    {OTHER}  # old\n\n# Spark\nspark: none\n",
        f"\ufeffdomains:\r\n  {OTHER}",
        f"---\ndomains:\n  {OTHER}\n...\n",
        f"domains: {{{OTHER}}}\n",
        f"{{domains: {{{OTHER}}}}}\n",
        "{spark: none}\n",
        "spark: none\n",
        "domains:  # none yet\nspark: none\n",
        "# nothing yet\n",
    ],
)
def test_an_existing_file_keeps_its_text(text):
    write("kpiwatch.yaml", text.encode())
    init(write("a.csv"))
    rest = iter(Path("kpiwatch.yaml").read_bytes().decode())
    assert all(character in rest for character in text)
    assert set(load_config().domains) == ({"main", "old"} if "old" in text else {"main"})


def test_config_and_lake_flags(capsys):
    assert main(["init", write("in/a.csv"), "--config", "etc/my ran.yaml", "--lake", "data", "--domain", "ran"]) == 0
    config = load_config("etc/my ran.yaml")
    assert Path(config.lake).resolve() == Path("data").resolve()
    assert len(find_files(config.domains["ran"].sources[0].path, config.file.parent, config.lake)) == 1
    assert "kpiwatch run --config 'etc/my ran.yaml'" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "text", "status", "message"),
    [
        (["a.csv", "--domain", "old"], "", 2, "has a domain 'old' already"),
        (["a.csv", "--domain", "My RAN"], "", 2, "not a plain name"),
        (["a.csv", "--timezone", "Europe/Olso"], "", 2, "Europe/Oslo"),
        (["a.csv", "--lake", "elsewhere"], "", 2, "Leave --lake out"),
        (["a.csv", "--ne", "cel"], "", 2, "cel"),
        (["a.csv"], "sprak: none\n", 2, "Did you mean 'spark'"),
        (["a.csv"], "a: [\n", 2, "not YAML"),
        (["b.csv"], "", 2, "no such export"),
        (["ftp://host/a.csv"], "", 2, "only folders and s3"),
        (["either.csv"], "", 2, "--date-order"),
        (["a.csv", "junk.csv"], "", 1, "junk.csv: no header"),
        (["a.csv", "cut.zip"], "", 1, "cut.zip: it is cut short"),
    ],
)
def test_a_refusal_changes_nothing(arguments, text, status, message, capsys):
    before = f"domains:\n  {OTHER}\n{text}".encode()
    write("kpiwatch.yaml", before)
    write("a.csv")
    write("junk.csv", b"nothing to see")
    write("cut.zip", b"PK\x03\x04 and no more")
    write("either.csv", vendors.notebook_csv(vendors.clean(start="2025-03-04", periods=20)))
    assert main(["init", *arguments]) == status
    assert message in capsys.readouterr().err
    assert Path("kpiwatch.yaml").read_bytes() == before
    assert len(list(Path().iterdir())) == 5


def test_it_imports_nothing_slow():
    check = "import sys, kpiwatch.commands.init; sys.exit(bool({'torch', 'dagster', 'pyspark'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0


def test_a_parquet_file_without_columns_is_refused_by_name(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    pq.write_table(pa.table({}), "empty.parquet")
    assert main(["init", "empty.parquet"]) == 1
    assert "no columns" in capsys.readouterr().err


def test_sites_in_object_names_reach_the_context(folder, capsys):
    domain = init(write("exports/day1.csv", vendors.huawei_csv(FRAME)))
    assert domain["context"] == {"parents": ["site"]}
    assert "  availability: 'L.Cell.Avail.Ratio'.\n" in capsys.readouterr().out
    folder.run(through="counters")
    sites = [dict(attributes)["site"] for attributes in folder.table("context").sort_values("ne")["attributes"]]
    assert sites == ["SITE001"] * 3 + ["SITE002"] * 3


def test_a_lone_site_is_a_parent():
    domain = init(write("a.csv", PLAIN[FRAME.site == 1].assign(Site="Hill")))
    assert domain["context"] == {"parents": ["Site"]}
    assert "site" not in domain["source"]


@needs_data("exports")
def test_the_cell_is_the_ne_though_most_sites_have_one():
    domain = init(DATA / "exports/awkward/site-chosen-over-cell")
    assert (domain["source"]["ne"], domain["context"]) == ("Cell Name", {"parents": ["eNodeB Name"]})
