import gzip
import io
import json
import random
import re
import socket
from contextlib import suppress
from datetime import datetime

import pytest

from pipelines.config.errors import ConfigError, InputError
from pipelines.config.layout import Layout
from pipelines.init.findings import Hints
from pipelines.init.xml import survey_xml
from pipelines.readers.unpack import members
from pipelines.readers.xml import chunks, parsing, read_xml
from tests.pm_xml import (
    START_S,
    meas_info,
    mutated,
    network_file,
    omes_file,
    plain_results,
    pm_file,
    readings,
    refusal_under_caps,
    stamp,
)
from tests.support import DATA, needs_data

SAMPLES = DATA / "exports/pm-xml"
SITE = "SubNetwork=1,ManagedElement=A"
CELL = f"{SITE},Cell=1"


def site_file(*blocks, **settings):
    return pm_file({"ManagedElement=A": blocks}, **settings)


def cell_file(*results, **settings):
    return site_file(meas_info("abcdefgh"[: len(results)], {"Cell=1": results}, **settings))


def cell_values(found):
    """Of a file with one cell and one period."""
    assert {key[:2] for key in readings(found)} == {(CELL, START_S)}
    return {key[2]: value for key, value in readings(found).items()}


def read_file(path, **layout):
    return [chunk for member in members(str(path)) for chunk in read_xml(member, Layout(**layout))]


@pytest.fixture
def save(tmp_path):
    def write(content, name="A19990101.0000-0015.xml"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return str(tmp_path / name)

    return write


@pytest.fixture
def read(save):
    return lambda content, **layout: read_file(save(content), **layout)


@pytest.mark.parametrize("listed", [False, True])
@pytest.mark.parametrize("root", ["measCollecFile", "measDataFile"])
def test_blocks_and_periods_join_into_rows(read, root, listed):
    text = site_file(
        meas_info(["att", "succ"], {"Cell=1": [5, "NIL"], "Cell=2": [7, 6]}, listed=listed, suspect=["Cell=2"]),
        meas_info(["load", "delay"], {"Cell=1": [0.25, "1,,3"]}, duration="PT15M", listed=listed),
        meas_info(["succ", "att"], {"Cell=1": ["NULL", -9]}, stamp(START_S + 1800), listed=listed),
        root=root,
    )
    (chunk,) = read(text, context="element")
    assert readings([chunk]) == {
        (CELL, START_S, "att"): 5,
        (CELL, START_S, "load"): 0.25,
        (CELL, START_S, "delay_0"): 1,
        (CELL, START_S, "delay_2"): 3,
        (CELL, START_S + 900, "att"): -9,
    }
    # The suspect cell did report, so it is not silent.
    assert chunk.nes.to_pylist() == [CELL, f"{SITE},Cell=2", CELL]
    assert chunk.context[CELL] == {"element": SITE}


def test_results_go_by_position_and_may_be_absent(read):
    text = cell_file(1, None, "", 4).replace('p="1"', 'p="70"')
    assert cell_values(read(text)) == {"a": 1, "d": 4}


@pytest.mark.parametrize(("flag", "values"), [("TRUE", 0), ("1", 0), ("yes", 0), (" false ", 1), ("0", 1), ("", 1)])
def test_only_a_false_suspect_flag_keeps_the_values(read, flag, values):
    text = cell_file(1, suspect=["Cell=1"]).replace(">true<", f">{flag}<")
    assert len(readings(read(text))) == values


def test_numbers_round_as_python_does(read):
    rng = random.Random(0)
    texts = [f"{rng.uniform(-1, 1) * 10 ** rng.randrange(20):.{rng.randrange(18)}f}" for _ in range(2000)]
    texts += ["1E3", "+2", ".5", "5.", "007", "18446744073709551615"]
    found = read(site_file(meas_info([f"c{n}" for n in range(len(texts))], {"Cell=1": texts})))
    assert list(cell_values(found).values()) == [float(text) for text in texts]


def test_text_is_no_value(read):
    assert cell_values(read(cell_file("up", "1e999", "nan", "1_0", "-", "1.2.3", " 7 ", "true"))) == {"g": 7, "h": 1}


def test_a_bin_never_takes_a_counters_name(read):
    text = site_file(meas_info(["d", "d_0", "d_0"], {"Cell=1": ["1,2", 3, 4]}))
    assert cell_values(read(text)) == {"d_0_": 1, "d_1": 2, "d_0": 3, "d_0 (2)": 4}


SPELLINGS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "one line": lambda text: re.sub(r"\n *", "", text),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("UTF-8", "UTF-16").encode("utf-16"),
    "utf-16 by notepad": lambda text: text.encode("utf-16"),
    "latin-1": lambda text: text.replace("UTF-8", "ISO-8859-1").replace("<job ", "<!--å--><job ").encode("latin-1"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "single quotes": lambda text: text.replace('"', "'"),
    "prefixes": lambda text: re.sub(r"<(/?)(?=\w)", r"<\1pm:", text).replace("xmlns=", "xmlns:pm="),
    "no namespace": lambda text: re.sub(r' xmlns="[^"]*"', "", text),
    "late declaration": lambda text: '\n<?xml-stylesheet href="a.xsl"?>\n' + text,
    "doctype": lambda text: text.replace("?>", '?><!DOCTYPE measCollecFile SYSTEM "MeasDataCollection.dtd">'),
    "comments": lambda text: text.replace("</measValue>", '<!-- <r p="1">99</r> --></measValue>'),
    "cdata and references": lambda text: text.replace(">12", "><![CDATA[1]]>&#50;"),
}


@pytest.mark.parametrize("listed", [False, True])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same(read, spelling, listed):
    text = SPELLINGS[spelling](cell_file(12, "NIL", 3.5, listed=listed))
    assert cell_values(read(text)) == {"a": 12, "c": 3.5}


@pytest.mark.parametrize("listed", [False, True])
def test_a_large_file_is_the_same_in_any_pieces(read, monkeypatch, listed):
    text = network_file(range(6), listed=listed)
    monkeypatch.setattr(parsing, "BLOCK_BYTES", 997)
    monkeypatch.setattr(chunks, "_BATCH_BYTES", 20_000)
    monkeypatch.setattr(chunks, "CHUNK_VALUES", 500)
    found = read(text)
    assert len(found) > 5
    assert readings(found) == {
        (f"{prefix},{dn},{ldn}", START_S, name): float(result)
        for prefix, dn, ldn, _, name, result, _ in plain_results(io.StringIO(text))
        if result != "NIL"
    }


@pytest.mark.parametrize(
    ("end", "duration", "start_s"),
    [
        ("2025-03-17T02:15:00+02:00", "PT900S", 0),
        ("2025-03-17T01:15:00", "PT15M", 0),
        ("2025-03-17T00:14:30Z", "PT900S", 0),
        ("2025-03-17T24:00:00Z", "PT1H", 23 * 3600),
        ("2025-03-18T00:00:00.000+0000", "P1D", 0),
    ],
)
def test_time_is_the_periods_start(read, end, duration, start_s):
    (chunk,) = read(cell_file(1, end=end, duration=duration), timezone="Europe/Oslo")
    assert chunk.time_s.tolist() == [START_S + start_s]


@pytest.mark.parametrize(
    ("ldn", "object_class", "ne"),
    [
        ("ManagedElement=A,Function=1,Cell=1", "Cell", f"{SITE},Function=1,Cell=1"),
        (CELL, "Cell", CELL),
        ("Cell=Å &amp; B", "Cell", f"{SITE},Cell=Å & B"),
        ("", "ManagedElement", SITE),
        ("A/Cell:Local Cell ID=1, Cell Name=x", "Cell", f"{SITE},A/Cell:Local Cell ID=1, Cell Name=x"),
    ],
)
def test_an_object_is_named_once_and_chosen_by_class(read, ldn, object_class, ne):
    text = site_file(meas_info(["a"], {ldn: [1], "Cell=1,Relation=2": [2]}))
    assert readings(read(text, object=object_class)) == {(ne, START_S, "a"): 1}


def test_a_file_of_other_classes_is_no_fault(read):
    assert not readings(read(cell_file(1), object="Port"))


def test_omes_stamps_the_start_and_names_counters_by_tag(read):
    cell = "PLMN-PLMN/MRBTS-1/LNBTS-1/LNCEL-2"
    text = omes_file({cell: {"M8001C1": 4, "M8001C2": "", "other": 1.5, "M8001C3": 6}, "PLMN-PLMN/MRBTS-1": {"M1": 1}})
    (chunk,) = read(text, object="LNCEL", context="element")
    assert readings([chunk]) == {(cell, START_S, n): v for n, v in {"M8001C1": 4, "other": 1.5, "M8001C3": 6}.items()}
    assert chunk.context == {cell: {"element": "PLMN-PLMN/MRBTS-1"}}


@pytest.mark.parametrize(("results", "listed"), [([1], True), ([1, 2, 3], True), ([1, 2, 3], False)])
def test_a_row_that_does_not_match_its_counters_is_left_out(read, results, listed):
    (chunk,) = read(site_file(meas_info("ab", {"Cell=2": results, "Cell=1": [8, 9]}, listed=listed)))
    assert cell_values([chunk]) == {"a": 8, "b": 9}
    assert (len(chunk.nes), chunk.refused_rows) == (1, 1)
    assert "Cell=2': its results do not match" in chunk.problem


REFUSED = {
    "cut": (cell_file(1, 2).partition("</measValue>")[0], {}, "line 14: the XML is cut short"),
    "ampersand": (cell_file(1, "a & b"), {}, "line 13: .*&amp;"),
    "html": ("<html><body/></html>", {}, "the root is <html>"),
    "empty": (site_file(), {}, "holds no measurements"),
    "empty, with a class": (site_file(), {"object": "Cell"}, "holds no measurements"),
    "stamp": (cell_file(1, end="17/03/2025"), {}, "measInfo 1: '17/03/2025' is not a time"),
    "duration": (cell_file(1, duration="900"), {}, "measInfo 1: .*such as PT900S"),
    "position": (cell_file(1).replace('<r p="1"', '<r p="x"'), {}, "measInfo 1: <r> has p='x'"),
    "twice": (cell_file(1, 2).replace('p="2"', 'p="1"'), {}, "p=1 is declared twice"),
    "classes": (site_file(meas_info("a", {"Cell=1": [1], "Port=1": [1]})), {}, "'Cell', 'Port'. Set .*`object`"),
    "coarse": (cell_file(1, duration="PT1H"), {"period": "15min"}, "over 1h, longer than the period of 15min"),
    "context": (cell_file(1), {"context": "site"}, "no context 'site'"),
    "interval": (omes_file({"A-1": {"M1": 1}}, minutes="x"), {}, "PMSetup 1: its interval"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_refusal_gives_the_place_and_the_cause(read, case):
    text, layout, cause = REFUSED[case]
    with pytest.raises(InputError, match=cause):
        read(text, **layout)


def with_doctype(doctype, text):
    return text.replace("?>", f"?><!DOCTYPE measCollecFile {doctype}>", 1)


def test_nothing_outside_the_file_is_read(read, save):
    number, dtd = save("42", "number"), save('<!ENTITY x "42">', "a.dtd")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/a"
        for doctype in [
            '[<!ENTITY x "42">]',
            *(f'[<!ENTITY x SYSTEM "{place}">]' for place in (number, url)),
            *(f'SYSTEM "{place}"' for place in (dtd, url)),
            *(f'[<!ENTITY % outer SYSTEM "{place}"> %outer;]' for place in (dtd, url)),
        ]:
            with pytest.raises(InputError, match="Entities are not read"):
                read(with_doctype(doctype, cell_file("&x;")))
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_past_the_limits_a_file_is_refused_in_little_memory_and_time(tmp_path):
    laughs = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))
    head, _, tail = cell_file(1).partition("</measValue>")
    wide = [meas_info([f"c{block}_{n}" for n in range(60_000)], {"Cell=1": [1]}) for block in range(2)]
    cases = [
        (with_doctype(f'[<!ENTITY e0 "1">{laughs}]', cell_file("&e12;")), "Entities are not read"),
        (with_doctype(f'[<!ENTITY e0 "1">{laughs}]', cell_file(1, end="&e12;")), "Entities are not read"),
        (head + "<a>" * 1_000_000, "nested more than 32 deep"),
        (head + '<r p="1">1</r>' * 1_500_000, "no measured object ends within 16 MiB"),
        (head + "<!--" + "x" * 20_000_000, "no measured object ends within 16 MiB"),
        (site_file(*wide), "more than 100,000 counters"),
        (cell_file("1," * 7_000_000 + "1"), "more than 100,000 counters"),
        (site_file(meas_info("a", {"Cell=" + "x" * 5000: [1]})), "more than 2,000 characters"),
    ]
    rows = gzip.compress((" " * 1_000_000 + '</measValue><measValue measObjLdn="Cell=1">').encode())
    bomb = gzip.compress(head.encode()) + rows * 4000 + gzip.compress(f"</measValue>{tail}".encode())
    refusals = refusal_under_caps(tmp_path, [*(text.encode() for text, _ in cases), bomb])
    for refusal, cause in zip(refusals, [*(cause for _, cause in cases), "times its size"], strict=True):
        assert cause in refusal


PIECES = [
    *b'< > " , - . 0 99999999999 1e9 NIL &amp; &#0; &x; <!-- --> <![CDATA[ ]]> <r/> <M1>1</M1> \xff \xc3\xa5'.split(),
    *[b" ", b"\n", b'<![CDATA[<r p="1">1</r>]]>', b"<MO/>"],
    *[b"<measValue/>", b"<measInfo/>", b"<measResults>1</measResults>", b"<PMMOResult/>", b"<measType/>"],
]
PIECES_3GPP = [*PIECES, b'<r p="1">1</r>', b'<measType p="9">z</measType>']


def outcome(read, content):
    with suppress(InputError):
        return readings(read(content))


@pytest.mark.parametrize("seed", range(3))
def test_damage_raises_only_input_errors_and_the_shortcut_changes_nothing(read, monkeypatch, seed):
    rng = random.Random(seed)
    sound = [(cell_file(1, "2,3", "NIL", listed=listed), PIECES_3GPP) for listed in (False, True)]
    sound.append((omes_file({"A-1/B-2": {"M1C1": 1, "M1C2": "2,3", "x": 4}}), PIECES))
    for _ in range(700):
        text, pieces = rng.choice(sound)
        content = mutated(text.encode(), rng, pieces)
        with monkeypatch.context() as patch:
            patch.setattr(parsing, "RUN", re.compile(b"(?!)"))
            element_by_element = outcome(read, content)
        assert outcome(read, content) == element_by_element, content


def test_the_survey_takes_the_cell_class_with_most_counters(save):
    counts = {"Port=1": 6, "Cell=1,CellRelation=1": 5, "NRCellDU=1": 3, "NRCellCU=1": 2}
    text = site_file(*(meas_info("abcdef"[:count], {ldn: [1] * count}) for ldn, count in counts.items()))
    uris = [save(text), save(text[:300], "cut.xml")]
    (found,) = survey_xml(uris, Hints())
    assert found.layout == {"object": "NRCellDU", "context": ["element"]}
    assert (found.period_s, found.parents) == (900, ("element",))
    assert "NRCellCU (2), Port (6), CellRelation (5)" in found.notes[1]
    assert "cut.xml: line" in found.notes[2]
    assert survey_xml(uris, Hints(object="Port"))[0].layout["object"] == "Port"
    with pytest.raises(ConfigError, match=r"no class 'Cell'.*'NRCellDU'"):
        survey_xml(uris, Hints(object="Cell"))


def test_the_survey_lists_only_some_of_many_classes(save):
    uris = [save(site_file(*(meas_info("a", {f"Unit{number}=1": [1]}) for number in range(40))))]
    counts, others = survey_xml(uris, Hints())[0].notes
    assert "1 counter for 1 Unit0 object in" in counts
    assert others.count("(1)") == 12
    assert "and 27 more" in others


def test_the_survey_asks_for_a_missing_timezone(save):
    uris = [save(cell_file(1, end="2025-03-17T00:15:00"))]
    assert "--timezone" in survey_xml(uris, Hints())[0].notes[-1]
    assert "--timezone" not in survey_xml(uris, Hints(timezone="UTC"))[0].notes[-1]


def plain_sample(path):
    """{(localDn, measObjLdn, start, counter): value}, by ElementTree alone."""
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    values = {}
    for _, dn, ldn, period, name, text, suspect in plain_results(io.BytesIO(re.sub(rb"<\?xml-.*?>\s*", b"", content))):
        end = datetime.fromisoformat(period["endTime"].replace(":14:30", ":15:00"))
        # Some samples have a placeholder, beside a repPeriod of PT900S.
        duration = period["duration"].replace("some duration", "PT900S")
        length_s = int(duration[2:-1]) * {"S": 1, "M": 60}[duration[-1]]
        start_s = (end if end.tzinfo else datetime.fromisoformat(f"{end}Z")).timestamp() - length_s
        for index, part in enumerate(text.split(",")):
            if not suspect and name:
                with suppress(ValueError):
                    values[dn, ldn, start_s, f"{name}_{index}" if "," in text else name] = float(part)
    return values


def every_class(path):
    classes = {
        row.object_class for member in members(str(path)) for rows in parsing.read_rows(member, "UTC") for row in rows
    }
    return readings(chunk for name in classes for chunk in read_file(path, object=name))


@needs_data("exports/pm-xml")
def test_every_3gpp_sample_gives_what_it_holds():
    paths = [path for path in SAMPLES.rglob("*.xml*") if "omes" not in path.parent.name]
    assert len(paths) == 59
    for path in paths:
        if "no_measdata" in str(path):
            with pytest.raises(InputError, match="holds no measurements"):
                survey_xml([str(path)], Hints())
            continue
        found, expected = every_class(path), plain_sample(path)
        assert len(found) == len(expected) > 0, path
        nes = {key[0] for key in found}
        for (dn, ldn, start_s, name), value in expected.items():
            ne = min((ne for ne in nes if ne.endswith(ldn or dn) and dn in ne), key=len)
            assert found[ne, start_s, name] == value, path


@needs_data("exports/pm-xml")
def test_the_ericsson_sample_agrees_with_its_publishers_conversion():
    event = json.loads(gzip.decompress(next(SAMPLES.glob("oran/A2000*.json.gz")).read_bytes()))["event"]
    published = [
        float(part)
        for block in event["perf3gppFields"]["measDataCollection"]["measInfoList"]
        for row in block["measValuesList"]
        for result in row["measResults"]
        for part in result["sValue"].split(",")
        if part.strip() and row["suspectFlag"] != "true"
    ]
    assert sorted(every_class(next(SAMPLES.glob("oran/A20220418*.xml"))).values()) == sorted(published)


@needs_data("exports/pm-xml")
def test_the_omes_sample_keeps_its_repeated_tags():
    (chunk,) = read_file(SAMPLES / "boda_nokia_omes/pm.xml")
    assert chunk.nes.to_pylist() == ["NE-MRBTS-1111/NE-LNBTS-1111"]
    assert stamp(chunk.time_s[0]) == "2029-03-16T02:00:00+00:00"
    assert chunk.values.ravel().tolist() == [1111, 0, 0, 0, 0]
