import gzip
import io
import zipfile
from datetime import time

import numpy as np
import pandas as pd
import pytest

from pipelines.config.errors import InputError
from pipelines.config.layout import Layout
from pipelines.config.source import Source
from pipelines.feedback.labels import read_labels
from pipelines.readers.export import read_export
from pipelines.readers.lists import join_nes, read_text_table
from pipelines.readers.tabular import delimited
from tests.support import Folder
from tests.vendors import clean, workbook_bytes

HEADER = "time,ne,att,rate\n"
FIRST, SECOND = "2025-03-13 00:00,007,1200,99.5\n", "2025-03-13 01:00,Tromsø,3,\n"
CLEAN = HEADER + FIRST + SECOND
EXPECTED = [("007", "13 00:00", "att", 1200), ("007", "13 00:00", "rate", 99.5), ("Tromsø", "13 01:00", "att", 3)]


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (tmp_path / "file").write_bytes(content.encode() if isinstance(content, str) else content)
        return str(tmp_path / "file")

    return save


@pytest.fixture
def read(saved):
    return lambda content, **layout: list(read_export(saved(content), Layout(**{"time": "time", "ne": "ne"} | layout)))


def cells(chunks):
    return sorted(
        (ne, f"{pd.Timestamp(time_s, unit='s'):%d %H:%M}", counter, value)
        for chunk in chunks
        for counter, values in zip(chunk.counters, chunk.values, strict=True)
        for ne, time_s, value in zip(chunk.nes.to_pylist(), chunk.time_s, values.tolist(), strict=True)
        if not np.isnan(value)
    )


def refused(chunks):
    return sum(chunk.refused_rows for chunk in chunks)


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


SHEET = [
    HEADER.strip().split(","),
    [pd.Timestamp("2025-03-13"), "007", 1200, 99.5],
    ["2025-03-13 01:00", "Tromsø", 3, "NIL"],
]
FORMS = {
    "clean": CLEAN,
    "titles, units and footer": f"Report\nBy: me, today\n\n{HEADER},,times,0.1%\n{FIRST}{SECOND}Total 2 Records",
    "totals": CLEAN + "Total,,1203,99.5\n",
    "repeated header, blank rows": f"{HEADER}{FIRST}\n,,,\n  \n{HEADER}{SECOND}\n",
    "retyped header": CLEAN.replace(HEADER, "Time\xa0, NE,att ,rate\n"),
    "semicolons": "sep=;\n" + CLEAN.replace(",", ";"),
    "tabs and old line ends": CLEAN.replace(",", "\t").replace("\n", "\r"),
    "rows end in a separator": HEADER + (FIRST + SECOND).replace("\n", ",\n"),
    "header ends in a separator": CLEAN.replace("rate", "rate,"),
    "thousands and percent": CLEAN.replace("1200,99.5", '"1,200",99.5%'),
    "spaces": CLEAN.replace("1200", "1\u202f200").replace(",007", ", 007 "),
    **{word: CLEAN.replace("3,\n", f"3,{word}\n") for word in ("NIL", "null", "N/A", "#DIV/0", "-", " Nil ", "inf")},
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "cp1252")},
    "unsorted": HEADER + SECOND + FIRST,
    "text column": "time,ne,att,rate,note\n" + FIRST.replace("\n", ',"a\nb, c"\n') + SECOND.replace("\n", ",\n"),
    "row numbers of pandas": f",{HEADER}0,{FIRST}1,{SECOND}",
    "gzip": gzip.compress(CLEAN.encode()),
    "zip": zipped({"a.csv": HEADER + FIRST, "README.txt": "Hello", "b.csv": HEADER + SECOND}),
    "workbook": workbook_bytes({"About": [["Report"]], "Data": [["Title"], [], *SHEET]}),
    "parquet": pd.read_csv(io.StringIO(CLEAN), dtype={"ne": "category"}, parse_dates=["time"]).to_parquet(),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("block_chars", [1, 1 << 20])
def test_every_form_gives_the_clean_table(read, monkeypatch, form, block_chars):
    monkeypatch.setattr(delimited, "BLOCK_CHARS", block_chars)
    chunks = read(FORMS[form])
    assert cells(chunks) == EXPECTED
    assert not refused(chunks)
    assert not any(chunk.cut_short for chunk in chunks)
    assert {name for chunk in chunks for name in chunk.counters} == {"att", "rate"}


def test_declared_forms(read):
    commas = "time;ne;att;rate\n13.03.2025 00:00;007;1.200;99,5\n13.03.2025 01:00;Tromsø;3;\n"
    assert cells(read(commas, decimal=",", date_order="dmy")) == EXPECTED
    long = "time,ne,kpi,v\n2025-03-13,007,att,1200\n2025-03-13 01:00,Tromsø,att,3\n2025-03-13,007,rate,99.5\n"
    assert cells(read(long, counter="kpi", value="v")) == EXPECTED
    assert cells(read(CLEAN, ignore=["att", "gone"])) == [EXPECTED[1]]
    assert cells(read(CLEAN.replace("Tromsø", "Омск").encode("cp1251"), encoding="cp1251"))[2][0] == "Омск"


@pytest.mark.parametrize("name", ["Tromsø", "µ°±§", "Ã©", "站", "Å-1", "№ 7 ℃", "É"])
def test_utf_8_is_never_taken_for_a_code_page(read, name):
    assert cells(read(HEADER + f"2025-03-13,{name},1,\n" * 3))[0][0] == name


@pytest.mark.parametrize(
    ("stamp", "layout"),
    [
        *((text, {}) for text in ("2025-03-04T13:15:00Z", "2025-03-04 14:15+01:00", "2025/3/4 13:15", "202503041315")),
        *((text, {}) for text in ("1741094100", "1741094100000", "1741094100.0", "45720.55208", "4-Mar-25 1:15 PM")),
        ("2025-03-04 21:15:00 GMT+8", {"timezone": "Europe/Oslo"}),
        ("2025-03-04 14:15", {"timezone": "Europe/Oslo"}),
        ("04/03/2025 13:15", {"date_order": "dmy"}),
        ("3/4/25 1:15:00 PM", {"date_order": "mdy"}),
        ("25-03-04 13:15", {"date_order": "ymd"}),
        ("2025-03-04 13:30", {"stamps": "end", "period": "15min"}),
        ("2025-03-04 13:29:59", {"stamps": "end", "period": "15min"}),
    ],
)
def test_spellings_of_a_time(read, stamp, layout):
    assert read(f"{HEADER}{stamp},a,1,2\n", **layout)[0].time_s.tolist() == [1741094100]


@pytest.mark.parametrize("hours", [("1", "24"), ("01:00", "24:00"), ("0100", "2400"), ("1:00 AM", "24:00:00")])
def test_date_and_hour_ending(read, hours):
    text = "day,hour,ne,att\n" + "".join(f"2025-03-13,{hour},a,1\n" for hour in hours)
    chunks = read(text, time=["day", "hour"], stamps="end", period="1h")
    assert [cell[1] for cell in cells(chunks)] == ["13 00:00", "13 23:00"]


@pytest.mark.parametrize("day", ["2025-10-26", "2025-03-30"])
@pytest.mark.parametrize("stamps", ["start", "end", "end by the old clock", "newest first"])
@pytest.mark.parametrize("long", [False, True])
def test_the_clocks_change(read, day, stamps, long):
    starts = pd.date_range(f"{day} 00:00", periods=20, freq="15min", tz="Europe/Oslo")
    step = pd.Timedelta("15min")
    local = {"end": (starts + step).tz_localize(None), "end by the old clock": starts.tz_localize(None) + step}
    rows = [
        f"{stamp},{ne},{counter},{start.timestamp()}\n"
        for ne in "ab"
        for counter in ("xy" if long else "x")
        for stamp, start in zip(local.get(stamps, starts.tz_localize(None)), starts, strict=True)
    ]
    layout = {"timezone": "Europe/Oslo", "period": "15min", "stamps": "end" if stamps in local else "start"}
    layout |= {"counter": "kpi", "value": "v"} if long else {}
    (chunk,) = read("time,ne,kpi,v\n" + "".join(rows[:: -1 if stamps == "newest first" else 1]), **layout)
    assert len(chunk.time_s) == 40
    assert (chunk.values == chunk.time_s).all()


def test_the_repeated_hour_is_remembered_across_blocks(read, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARS", 1)
    chunks = read(HEADER + "2025-10-26 02:00,a,1,\n2025-10-26 02:00,a,2,\n", timezone="Europe/Oslo")
    assert cells(chunks) == [("a", "26 00:00", "att", 1), ("a", "26 01:00", "att", 2)]


def test_ids_are_spelled_alike_in_every_kind_of_file(read):
    ids = [2.226536648318321e17, 700001.0]
    frame = pd.DataFrame({"time": "2025-03-13", "ne": ids, "att": 1})
    for content in (frame.to_csv(), frame.to_parquet(), workbook_bytes({"a": [frame.columns, *frame.to_numpy()]})):
        assert read(content)[0].nes.to_pylist() == ["222653664831832096", "700001"]
    assert read(HEADER + "2025-03-13,12E3,1,2\n")[0].nes.to_pylist() == ["12E3"]


def test_a_workbook_keeps_its_digits_and_tells_numbers_from_text(read):
    row = ["2025-03-13", time(1, 15), "a", 1.5e-12, 1.234, "1.234", "0,5"]
    book = workbook_bytes({"a": [["day", "hour", "ne", *"wxyz"], row]})
    (chunk,) = read(book, time=["day", "hour"], decimal=",")
    assert chunk.values[:, 0].tolist() == [1.5e-12, 1.234, 1234, 0.5]
    assert cells([chunk])[0][1] == "13 01:15"


def test_sheets(read):
    book = workbook_bytes({"One": SHEET[:2], "Two": SHEET[::2]})
    assert cells(read(book)) == EXPECTED
    assert cells(read(book, sheet="Two")) == EXPECTED[2:]
    with pytest.raises(InputError, match=r"no sheet 'Data'.*'One', 'Two'"):
        read(book, sheet="Data")


def test_a_repeated_header_of_numbered_counters_is_no_reading(read):
    chunks = read("time,ne,1526726657\n2025-03-13,a,1\n" * 2)
    assert [cell[2:] for cell in cells(chunks)] == [("1526726657", 1)] * 2
    assert not refused(chunks)


def test_context_is_the_last_value_given(read):
    text = "time,ne,site,att\n2025-03-13,a,1,1\n2025-03-14,a,2.0,1\n2025-03-15,a,N/A,1\n2025-03-15,b,,1\n"
    (chunk,) = read(text, context=["Site", "band"])
    assert (chunk.context, chunk.counters) == ({"a": {"Site": "2"}}, ("att",))


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("soon,a,1,2", "line 4, column 'time': 'soon' is no time"),
        ("2025-02-30,a,1,2", "line 4, column 'time': '2025-02-30' is no time"),
        ("2025-03-13,,1,2", "line 4, column 'ne': '' is no name"),
        ("2025-03-13,a,1,2,3", "line 4: it has 5 fields, and the header 4"),
        ("2025-03-13,a,1", "line 4: it has 3 fields"),
        ("2025-03-13,a,1x,", "line 4, column 'att': '1x' is no number"),
    ],
)
def test_a_bad_row_is_refused_alone(read, line, problem):
    (chunk,) = read(f"{HEADER}{FIRST}\n{line}\n{SECOND}")
    assert (cells([chunk]), chunk.refused_rows, chunk.cut_short) == (EXPECTED, 1, False)
    assert chunk.problem.startswith(problem)


def test_a_time_in_the_missing_hour_is_refused(read):
    (chunk,) = read(HEADER + "2025-03-30 02:30,a,1,2\n", timezone="Europe/Oslo")
    assert (len(chunk.nes), chunk.refused_rows) == (0, 1)
    assert "does not exist in Europe/Oslo" in chunk.problem


@pytest.mark.parametrize("rest", ["2025-03-13 02:00,a,1", "2025-0", '2025-03-13 02:00,"a, b'])
def test_a_file_cut_short(read, rest):
    (chunk,) = read(CLEAN + rest)
    assert (cells([chunk]), chunk.refused_rows, chunk.cut_short) == (EXPECTED, 1, True)


@pytest.mark.parametrize(
    ("text", "layout", "message"),
    [
        (CLEAN.replace("99.5", '"99,5"'), {}, "line 2, column 'rate': '99,5' .* Set the source's `decimal` to \",\""),
        (CLEAN, {"decimal": ","}, "line 2, column 'rate': '99.5' .* Set the source's `decimal` to \".\""),
        (CLEAN + "03/14/2025,a,1,2\n", {"date_order": "dmy"}, "line 4, column 'time': '03/14/2025' is not day first"),
        (CLEAN + "03/04/2025,a,1,2\n", {}, r"2025-04-03 \(dmy\) or 2025-03-04 \(mdy\).*`date_order`"),
        (CLEAN + "2025-03-13,2.22654E+17,1,2\n", {}, "line 4, column 'ne': .* rounded"),
        (CLEAN + "time,ne,rate,att\n" + FIRST, {}, "line 4: a second table starts"),
        (HEADER + FIRST.replace("99.5", '"99.5') + SECOND * 3, {}, "line 2: a quote is not closed"),
        (CLEAN, {"ne": "nes"}, "there is no column 'nes'. Did you mean 'ne'"),
        ("", {}, "it is empty"),
    ],
)
def test_what_would_be_misread_refuses_the_file(read, text, layout, message):
    with pytest.raises(InputError, match=message):
        read(text, **layout)


def test_settings_at_their_default_leave_the_layout_id():
    plain = Source(path="a", time="time", ne="ne")
    assert plain.layout_id("UTC", 900) == Source(path="a", time="time", ne="ne", decimal=".").layout_id("UTC", 900)
    assert plain.layout_id("UTC", 900) != Source(path="a", time="time", ne="ne", decimal=",").layout_id("UTC", 900)


@pytest.mark.parametrize(
    "content",
    [
        "site,cell,band\nTromsø,01,800\n7,2,\n",
        "\ufeffCells of the north\n\nSite;Cell;band;\nTromsø;01;800;\n;;;\n7.0;2\nTotal 2\n",
        "site\tcell\tband\r\nTromsø\t01\t800\r\n7\t2\tn/a".encode("utf-16"),
        workbook_bytes({"Notes": [["x"]], "Cells": [["site", "cell", "band"], ["Tromsø", "01", 800], [7, 2]]}),
    ],
    ids=["clean", "typed", "utf-16", "workbook"],
)
def test_an_inventory_as_people_save_it(saved, content):
    table = read_text_table(saved(content), ["site", "cell"])
    assert join_nes(table, ["site", "cell"]).to_pylist() == ["Tromsø/01", "7/2"]
    assert table["band"].to_pylist() == ["800", None]


def test_labels_take_their_date_order_from_the_file_or_ask(saved):
    text = "Outages\nNE;Start;End;KPIs\na;04.03.2025 14:15;04.03.2025 15:15;x, y\n"
    with pytest.raises(InputError, match=r"line 3, column 'start': .* day first or month first"):
        read_labels(saved(text), "Europe/Oslo")
    label, _ = read_labels(saved(text + "b;13.03.2025;14.03.2025;\n"), "Europe/Oslo")
    assert (label.ne, label.start_s, label.end_s, label.kpis) == ("a", 1741094100, 1741097700, ("x", "y"))


def test_a_counter_that_is_mostly_an_unknown_word_is_not_dropped_as_text(read):
    (chunk,) = read("time,ne,att\n" + "".join(f"2025-03-13,a,{cell}\n" for cell in ["off"] * 5 + [1, 2]))
    assert ([cell[3] for cell in cells([chunk])], chunk.refused_rows) == ([1, 2], 5)


def test_a_long_file_gives_the_same_counters_as_a_wide_one(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARS", 500)
    frame = clean(periods=6).drop(columns=["band", "region"])
    source = {"path": "exports", "time": "time", "ne": ["site", "cell"]}
    wide = Folder(tmp_path / "wide", source=source)
    long = Folder(tmp_path / "long", source=source | {"counter": "variable", "value": "value"})
    wide.write("a.csv", frame.to_csv(index=False))
    long.write("a.csv", frame.melt(["time", "site", "cell"]).sample(frac=1, random_state=0).to_csv(index=False))
    for folder in (wide, long):
        folder.run(through="counters")
    assert long.table("counters").rrc_att.sum() == frame.rrc_att.sum()
    pd.testing.assert_frame_equal(long.table("counters"), wide.table("counters"), check_like=True)


def test_only_the_unit_in_the_header_may_follow_a_number(read):
    (chunk,) = read("time,ne,Volume (MB)\n2025-03-13,a,1.5 MB\n2025-03-13,b,2\n2025-03-13,c,3 GB\n")
    assert ([cell[3] for cell in cells([chunk])], chunk.refused_rows) == ([1.5, 2], 1)
