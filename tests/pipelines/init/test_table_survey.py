import numpy as np
import pandas as pd
import pytest

from pipelines.config.errors import ConfigError, InputError
from pipelines.config.layout import Layout
from pipelines.init.findings import Hints
from pipelines.init.tables import survey_tables
from pipelines.readers.export import read_export
from tests import vendors
from tests.support import DATA, needs_data
from tests.vendors import COUNTERS

FRAME = vendors.clean(sites=4)
PLAIN = FRAME.drop(columns=["band", "region"])


@pytest.fixture
def survey(tmp_path):
    def run(*contents, **hints):
        for number, content in enumerate(contents):
            (tmp_path / str(number)).write_bytes(content.encode() if isinstance(content, str) else content)
        return survey_tables([str(tmp_path / str(number)) for number in range(len(contents))], Hints(**hints))

    return run


def assert_reads_as(found, frame, counters=COUNTERS):
    layout = Layout(**found.layout, period=f"{found.period_s}s")
    (chunk,) = (chunk for uri in found.uris for chunk in read_export(uri, layout))
    assert (list(chunk.counters), chunk.refused_rows) == (counters, 0)
    np.testing.assert_array_equal(chunk.values.T, frame[COUNTERS])
    np.testing.assert_array_equal(chunk.time_s, frame.time.to_numpy("datetime64[s]").astype(int))
    np.testing.assert_array_equal(
        pd.factorize(chunk.nes.to_pandas())[0], frame.groupby(["site", "cell"], sort=False).ngroup()
    )


@pytest.mark.parametrize("periods", [1, 2, 48])
@pytest.mark.parametrize(
    ("write", "counters", "ne", "parents"),
    [
        (vendors.huawei_csv, vendors.HUAWEI, "Object Name", ()),
        (vendors.nokia_workbook, vendors.NOKIA, "LNCEL name", ("LNBTS name",)),
        (vendors.zte_workbook, vendors.ZTE, ["Managed Element", "Cell ID"], ("Managed Element", "SubNetwork Name")),
        (vendors.notebook_csv, COUNTERS, "cell_id", ()),
    ],
)
def test_vendor_shapes_need_no_flag(survey, write, counters, ne, parents, periods):
    frame = vendors.clean(sites=4, periods=periods)
    (found,) = survey(write(frame))
    assert (found.layout["ne"], found.parents) == (ne, parents)
    says_its_period = periods > 1 or write in (vendors.huawei_csv, vendors.zte_workbook)
    assert found.period_s == (3600 if says_its_period else None)
    if says_its_period:
        assert_reads_as(found, frame, counters)


def test_content_is_enough_without_names(survey):
    header, *rows = vendors.zte_rows(FRAME)
    names = [f"字段{chr(0x4E00 + at)}" for at in range(len(header))]
    (found,) = survey(vendors.workbook_bytes({"a": [names, *rows]}))
    assert_reads_as(found, FRAME, names[-4:])


def test_counters_named_by_number(survey):
    rows, numbers = vendors.huawei_rows(FRAME), [str(1526726657 + at) for at in range(4)]
    rows[3][4:] = numbers
    assert_reads_as(*survey(vendors.csv_bytes(rows)), FRAME, numbers)


HOUR = pd.Timedelta("1h")
FORMS = {
    "numeric ids": PLAIN.to_csv(index=False),
    "row numbers": PLAIN.to_csv(),
    "decimal comma": PLAIN.to_csv(index=False, sep=";", decimal=",", date_format="%d.%m.%Y %H:%M"),
    "month first": PLAIN.to_csv(index=False, date_format="%m/%d/%y %I:%M %p"),
    "epoch": PLAIN.assign(time=PLAIN.time.dt.as_unit("ms").astype(int)).rename(columns={"time": "t"}).to_csv(),
    "end": PLAIN.assign(time=PLAIN.time + HOUR).rename(columns={"time": "Period End"}).to_csv(),
    "date and hour": PLAIN.assign(time=PLAIN.time.dt.date, Hour=PLAIN.time.dt.hour).to_csv(),
    "hour ending": PLAIN.assign(time=PLAIN.time.dt.date, HE=PLAIN.time.dt.hour + 1).to_csv(),
    "calendar columns": PLAIN.assign(hour=PLAIN.time.dt.hour, exported="2025-03-01 08:00").to_csv(),
    "parquet": FRAME.to_parquet(),
}


@pytest.mark.parametrize("form", FORMS)
def test_ordinary_forms(survey, form):
    assert_reads_as(*survey(FORMS[form]), FRAME)


@pytest.mark.parametrize("names", [("counter", "value"), ("was", "wert")])
def test_a_long_table(survey, names):
    long = FRAME.melt(["time", "site", "cell", "band", "region"], var_name=names[0], value_name=names[1])
    (found,) = survey(long.to_csv(index=False))
    assert (found.layout["counter"], found.layout["value"]) == names
    assert_reads_as(found, FRAME)


def test_one_counter_is_not_a_long_table(survey):
    (found,) = survey(FRAME[["time", "site", "band", "cell", "dl_volume"]].to_csv(index=False))
    assert (found.layout["ne"], "counter" in found.layout) == (["site", "cell"], False)


def test_a_corrected_day_and_steady_counters_do_not_change_the_identity(survey):
    frame = PLAIN.assign(drops=PLAIN.rrc_att % 2, licensed=600, idle=0)
    again = frame[: len(frame) // 2].assign(drops=lambda rows: 1 - rows.drops)
    (found,) = survey(pd.concat([frame, again]).to_csv(index=False))
    assert found.layout == {"time": "time", "ne": ["site", "cell"], "context": ["site"]}


@pytest.mark.parametrize("sites", [1, 2])
def test_few_sites_keep_their_names_in_the_identity(survey, sites):
    (found,) = survey(vendors.zte_workbook(vendors.clean(sites=sites)))
    assert found.layout["ne"] == ["Managed Element", "Cell ID"]


def test_one_of_a_thing_is_singular(survey):
    rows = vendors.clean(sites=1, cells=1).assign(ne="Oslo")[["time", "ne", "dl_volume"]]
    (found,) = survey(pd.concat([rows, rows[-1:]]).to_csv(index=False))
    for words in ("1 NE in", "1 counter.", "1 row repeats"):
        assert any(note.startswith(words) for note in found.notes), found.notes


def test_files_are_grouped_by_layout(survey):
    hours = [rows.to_csv(index=False) for _, rows in PLAIN[:36].groupby("time")]
    upgraded = PLAIN[36:].assign(new=1.5).to_csv(index=False)
    found = survey(*hours, vendors.huawei_csv(FRAME), upgraded, "not a table")
    assert [(len(one.uris), one.period_s) for one in found] == [(4, 3600), (1, 3600)]
    assert "1 of the files cannot be read" in found[0].notes[-1]


def test_a_sheet_of_daily_sums_is_left_out(survey):
    sheets = {"Days": vendors.nokia_rows(vendors.clean(4, periods=3, period="1D")), "Hours": vendors.nokia_rows(FRAME)}
    (found,) = survey(vendors.workbook_bytes(sheets))
    assert found.layout["sheet"] == ["Hours"]
    assert_reads_as(found, FRAME, vendors.NOKIA)


def test_two_readings_are_both_named(survey):
    frame = vendors.clean(start="2025-04-03")
    with pytest.raises(ConfigError, match=r"2025-04-03 \(day first, --date-order dmy\) or 2025-03-04 \(month first"):
        survey(vendors.notebook_csv(frame))
    assert_reads_as(*survey(vendors.notebook_csv(frame), date_order="dmy"), frame)
    with pytest.raises(ConfigError, match=r"'1.200' in 'att' may have a decimal mark .* --decimal"):
        survey("time;ne;att\n2025-03-13 00:00;a;1.200\n2025-03-13 01:00;a;950\n")


def test_flags_overrule(survey):
    (found,) = survey(vendors.zte_workbook(FRAME), time="end time", ne=("eNodeB ID", "Cell ID"))
    assert [found.layout[key] for key in ("time", "stamps", "ne")] == ["End Time", "end", ["eNodeB ID", "Cell ID"]]
    assert_reads_as(found, FRAME, vendors.ZTE)
    with pytest.raises(ConfigError, match=r"--ne: there is no column 'cel'\. Did you mean 'cell'"):
        survey(PLAIN.to_csv(), ne=("cel",))


def test_what_is_no_export(survey):
    with pytest.raises(InputError, match="no header with rows of times"):
        survey("site,band\na,800\n")
    with pytest.raises(ConfigError, match="no column names the NE"):
        survey(PLAIN[::12].drop(columns=["site", "cell"]).to_csv(index=False))


@needs_data("exports")
def test_the_notebook_sample():
    (found,) = survey_tables([str(DATA / "exports/lte-5-cells.csv")], Hints())
    assert (found.layout, found.period_s) == ({"time": "index", "ne": "cell_id", "date_order": "dmy"}, 3600)
    (chunk,) = read_export(found.uris[0], Layout(**found.layout))
    np.testing.assert_allclose(chunk.values.T, pd.read_csv(found.uris[0], sep=";").iloc[:, 2:].replace(np.inf, np.nan))


@needs_data("lte")
def test_a_parquet_sample():
    (found,) = survey_tables([str(DATA / "lte/counters.parquet")], Hints())
    assert (found.layout, found.period_s) == ({"time": "time", "ne": "ne"}, 3600)


def test_counters_that_look_like_times_or_ids_stay_counters(survey):
    lookalikes = {
        "Active time": 40_000 + PLAIN.rrc_att,
        "Uptime ms": 1_700_000_000 + 7 * PLAIN.rrc_att,
        "Failed HO inter eNB": 0,
        "Users per cell": PLAIN.rrc_att % 5,
    }
    (found,) = survey(PLAIN.assign(**lookalikes).to_csv(index=False))
    assert found.layout == {"time": "time", "ne": ["site", "cell"], "context": ["site"]}


def test_many_ids_repeated_names_and_cells_that_sleep(survey):
    frame = vendors.clean(sites=6)
    frame = frame[(frame.cell == 1) | (frame.time.dt.hour > 6)]
    header, *rows = vendors.zte_rows(frame)
    extra = ["Remark"] * 3 + [f"Field {n}" for n in range(5)]
    rows = [[*row[:12], "", "", "", *(row[8] + n for n in range(5)), *row[12:], *[row[12] % 7] * 40] for row in rows]
    more = [f"Counter {n}" for n in range(40)]
    (found,) = survey(vendors.workbook_bytes({"a": [[*header[:12], *extra, *header[12:], *more], *rows]}))
    assert found.layout["ne"] == ["Managed Element", "Cell ID"]
    (chunk,) = read_export(found.uris[0], Layout(**found.layout))
    assert list(chunk.counters) == vendors.ZTE + more
