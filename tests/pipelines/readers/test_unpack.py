import gzip
import io
import random
import tarfile
import zipfile
from contextlib import suppress

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pipelines.config.errors import InputError
from pipelines.readers import unpack
from tests.pm_xml import mutated, refusal_under_caps

CSV = b"time,ne,att\n2025-03-17 00:00,A,1\n"
XML = b'<?xml version="1.0"?><OMeS/>'


def zipped(entries, method=zipfile.ZIP_DEFLATED):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", method) as archive:
        for name, content in entries.items():
            archive.writestr(zipfile.ZipInfo(name), content, method)
    return packed.getvalue()


def gzipped(content, times=1):
    return gzipped(gzip.compress(content, mtime=0), times - 1) if times else content


def tarred():
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("a.csv"))
    return packed.getvalue()


def encrypted():
    packed = bytearray(zipped({"a.csv": CSV}))
    packed[packed.index(b"PK\x01\x02") + 8] |= 1
    return bytes(packed)


@pytest.fixture
def members(tmp_path):
    def of(content):
        (tmp_path / "export").write_bytes(content)
        return list(unpack.members(str(tmp_path / "export")))

    return of


def contents(members):
    found = []
    for member in members:
        with member.open() as stream:
            found.append((member.name, member.kind, stream.read()))
    return found


@pytest.mark.parametrize("times", [0, 1, 2])
@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (CSV, "text"),
        (b"", "text"),
        (b"<time>,ne\n", "text"),
        (XML, "xml"),
        (b"\xef\xbb\xbf\r\n" + XML, "xml"),
        (XML.decode().encode("utf-16"), "xml"),
        (zipped({"[Content_Types].xml": XML}), "workbook"),
    ],
    ids=["csv", "empty", "bracketed header", "xml", "bom", "utf-16", "workbook"],
)
def test_the_kind_comes_from_the_content(members, content, kind, times):
    assert contents(members(gzipped(content, times))) == [("", kind, content)]


def test_a_zip_gives_its_exports_in_order_and_again(members):
    entries = {"b/": b"", "b/1.xml.gz": gzipped(XML), "a.zip": zipped({"2.csv": CSV})}
    litter = dict.fromkeys(["__MACOSX/b/._1.xml", "b/.DS_Store", "~$a.xlsx", "Thumbs.db"], b"x")
    found = members(zipped(entries | litter))
    assert contents(found) == contents(found) == [("b/1.xml.gz", "xml", XML), ("a.zip/2.csv", "text", CSV)]


def test_a_name_that_leaves_the_folder_writes_nothing(members, tmp_path):
    assert contents(members(zipped({"../up.csv": CSV}))) == [("../up.csv", "text", CSV)]
    assert not (tmp_path.parent / "up.csv").exists()


def test_joined_gzips_are_one_file(members):
    assert contents(members(gzipped(CSV) + gzipped(b"more"))) == [("", "text", CSV + b"more")]


def test_packed_parquet_can_be_read_out_of_order(members):
    sink = io.BytesIO()
    pq.write_table(pa.table({"att": [1, 2]}), sink)
    (member,) = members(zipped({"a.gz": gzipped(sink.getvalue())}))
    with member.open() as stream:
        assert (member.kind, pq.ParquetFile(stream).read()["att"].to_pylist()) == ("parquet", [1, 2])


REFUSED = {
    "cut gzip": (gzipped(CSV)[:-6], "cut short"),
    "wrong checksum": (gzipped(CSV)[:-8] + bytes(8), "damaged"),
    "cut zip": (zipped({"a.csv": CSV})[:-30], "cut short"),
    "password": (encrypted(), "a.csv: it is encrypted"),
    "bzip2 in a zip": (zipped({"a.csv": CSV}, zipfile.ZIP_BZIP2), "a.csv: .* other than deflate"),
    "7z": (b"7z\xbc\xaf\x27\x1c", "other than zip or gzip"),
    "tar": (gzipped(tarred()), "other than zip or gzip"),
    "layers": (gzipped(CSV, unpack.MAX_LAYERS + 1), "packed more than 4 times"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_refusal_gives_the_cause(members, case):
    content, cause = REFUSED[case]
    with pytest.raises(InputError, match=cause):
        contents(members(content))


def test_a_missing_file_is_refused(tmp_path):
    with pytest.raises(InputError, match="cannot be opened"):
        list(unpack.members(str(tmp_path / "gone.csv")))


@pytest.mark.parametrize(
    ("limit", "content", "cause"),
    [
        ("MAX_MEMBERS", zipped(dict.fromkeys("abc", CSV)), "more than 2 files"),
        ("MAX_UNPACKED_BYTES", gzipped(CSV), "unpacks to more than"),
        ("MAX_HELD_BYTES", gzipped(zipped({"a": CSV})), "packed part of it is larger"),
    ],
    ids=["members", "size", "held"],
)
def test_limits_hold(members, monkeypatch, limit, content, cause):
    monkeypatch.setattr(unpack, limit, 2)
    with pytest.raises(InputError, match=cause):
        contents(members(content))


def test_bombs_are_refused_in_little_memory_and_time(tmp_path):
    gigabytes = gzipped(b"0" * (1 << 20)) * 4096
    bombs = [gigabytes, gzipped(gigabytes), zipped({"a.gz": gigabytes}), zipped({"a": b"0" * (80 << 20)})]
    for refusal in refusal_under_caps(tmp_path, bombs):
        assert "more than 700 times its size" in refusal


@pytest.mark.parametrize("seed", range(3))
def test_damage_raises_only_input_errors(members, seed):
    rng = random.Random(seed)
    sound = [
        gzipped(CSV * 20),
        zipped({"a.csv": CSV, "b.gz": gzipped(XML)}),
        gzipped(zipped({"a": zipped({"b": CSV})})),
    ]
    for _ in range(500):
        with suppress(InputError):
            contents(members(mutated(rng.choice(sound), rng)))
