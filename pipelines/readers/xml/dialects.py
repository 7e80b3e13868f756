"""Turns the elements of a 3GPP or an OMeS file into rows."""

import re
from collections.abc import Mapping
from functools import lru_cache

from pipelines.config.errors import InputError
from pipelines.readers.xml.rows import Period, Row, Types, checked_name, duration_s, period_of

# Nearly all of a file is runs of elements in these plain spellings. None can hold markup, an entity or a byte
# outside ASCII, so a run is well-formed by this pattern alone. Every other spelling arrives element by element.
_TEXT, _SPACE = rb"[\w .,+/:()-]*+", rb"[ \t\r\n]*+"
RUN = re.compile(
    rb'<(?:r p="\d{1,9}+">T</r>(?:S<r p="\d{1,9}+">T</r>)*+'
    rb'|measType p="\d{1,9}+">T</measType>(?:S<measType p="\d{1,9}+">T</measType>)*+'
    rb"|(M\d\w*+)>T</\1>(?:S<(M\d\w*+)>T</\2>)*)".replace(b">T<", b">" + _TEXT + b"<").replace(b"S<", _SPACE + b"<")
)
_DECLARED = re.compile(rb'"(\d+)">([^<]*)')
_TAG = re.compile(rb"<(\w+)>")
_CLASS = re.compile(r"(?:^|(?<!\\),)([^=,]+)=")
# Huawei: `site/Cell:Local Cell ID=1, Cell Name=...`.
_LABELLED_CLASS = re.compile(r"[^=,]*/([^=,:/]+):")


class ThreeGpp:
    """TS 32.435 and TS 28.532, which differ only in the names of the root, the element and the header's parts."""

    def __init__(self, rows: list[Row], timezone: str) -> None:
        self.rows, self.timezone = rows, timezone
        self.prefix = self.sender = self.element = self.ldn = self.end_time = ""
        self.open_positions: list[int] = []
        self.blocks = self.length_s = 0
        self.declared: list[bytes | tuple[int | None, str]] = []
        self.types: Types | None = None
        self.results: list[bytes] = []
        self.suspect = False

    @property
    def place(self) -> str:
        return f"measInfo {self.blocks}" if self.blocks else "header"

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        if tag == "measValue":
            self.ldn, self.results, self.suspect = attributes.get("measObjLdn", ""), [], False
        elif tag in ("r", "measType"):
            p = attributes.get("p", "").strip()
            if not (p.isascii() and p.isdigit() and len(p) < 10):
                raise InputError(f"<{tag}> has p={p[:20]!r}, not a position. Export the file again.")
            self.open_positions.append(int(p))
        elif tag == "measInfo":
            self.blocks += 1
            self.declared, self.types, self.end_time, self.length_s = [], None, "", 0
        elif tag == "granPeriod":
            self.end_time, self.length_s = attributes.get("endTime", ""), duration_s(attributes.get("duration", ""))
        elif tag == "repPeriod":
            self.length_s = self.length_s or duration_s(attributes.get("duration", ""))
        elif tag == "measData":
            self.element = _join(self.prefix, self.sender)
        elif tag in ("managedElement", "measEntity"):
            self.element = _join(self.prefix, attributes.get("localDn") or attributes.get("userLabel") or self.sender)
        elif tag == "fileHeader":
            self.prefix = attributes.get("dnPrefix", "")
        elif tag == "fileSender":
            self.sender = attributes.get("localDn") or attributes.get("senderName", "")

    def run(self, run: bytes) -> None:
        if run.startswith(b"<r"):
            self.results.append(run)
        elif run.startswith(b"<m"):
            self.declared.append(run)

    def end(self, tag: str, text: str) -> None:
        if tag == "measValue":
            if not (self.end_time and self.length_s):
                raise InputError("it has no granPeriod with an endTime and a duration such as PT900S. Correct it.")
            period = period_of(self.end_time, self.length_s, self.timezone, True)
            self.types = self.types or _types(tuple(self.declared))
            ne, object_class = _object(self.element, self.ldn)
            self.rows.append(
                Row(ne, object_class, self.element, period, self.types, b" ".join(self.results), self.suspect)
            )
        elif tag == "r":
            self.results.append(b'<r p="%d">%b</r>' % (self.open_positions.pop(), _without_markup(text)))
        elif tag == "measResults":
            self.results.append(_without_markup(text))
        elif tag == "suspect":
            self.suspect = text.strip().lower() not in ("false", "0", "")
        elif tag == "measType":
            self.declared.append((self.open_positions.pop(), text))
        elif tag == "measTypes":
            self.declared.append((None, text))


class Omes:
    """Nokia's. In a PMMOResult, `MO`s name the object, and each other child holds counters named by their tags."""

    def __init__(self, rows: list[Row], timezone: str) -> None:
        self.rows, self.timezone = rows, timezone
        self.period: Period | None = None
        self.path: list[str] = []
        self.objects: list[dict[str, str]] = []
        self.tags: list[bytes] = []
        self.results: list[bytes] = []
        self.measured: list[tuple[Types, bytes]] = []
        self.blocks = 0

    @property
    def place(self) -> str:
        return f"PMSetup {self.blocks}" if self.blocks else "header"

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        if self.path or tag == "PMMOResult":
            self.path.append(tag)
            if len(self.path) == 2 and tag == "MO":
                self.objects.append({})
        elif tag == "PMSetup":
            self.blocks += 1
            length_s = duration_s(f"PT{attributes.get('interval', '').strip()}M")
            if not length_s:
                raise InputError("its interval is not a number of minutes. Correct it.")
            self.period = period_of(attributes.get("startTime", ""), length_s, self.timezone, False)

    def run(self, run: bytes) -> None:
        if len(self.path) == 2 and self.path[1] != "MO" and run.startswith(b"<M"):
            self.tags += _TAG.findall(run)
            self.results.append(run)

    def end(self, tag: str, text: str) -> None:
        depth = len(self.path)
        if depth == 3 and self.path[1] == "MO":
            self.objects[-1][tag] = text.strip()
        elif depth == 3:
            self.tags.append(tag.encode())
            self.results.append(b"<M>%b</M>" % _without_markup(text))
        elif depth == 2 and tag != "MO":
            self.measured.append((_types(((None, b" ".join(self.tags).decode()),)), b"".join(self.results)))
            self.tags, self.results = [], []
        elif depth == 1:
            if self.period is None:
                raise InputError("a PMMOResult is outside any PMSetup, so it has no time. Export the file again.")
            names = _omes_object(self.objects)
            self.rows += [Row(*names, self.period, types, results, False) for types, results in self.measured]
            self.objects, self.measured = [], []
        del self.path[-1:]


DIALECTS: dict[str, type[ThreeGpp | Omes]] = {"measCollecFile": ThreeGpp, "measDataFile": ThreeGpp, "OMeS": Omes}


def _without_markup(text: str) -> bytes:
    return text.replace("<", "?").encode()


@lru_cache(maxsize=512)
def _types(declared: tuple[bytes | tuple[int | None, str], ...]) -> Types:
    """From runs, single `measType`s and, without a position, lists."""
    pairs: list[tuple[int, str]] = []
    for part in declared:
        if isinstance(part, bytes):
            pairs += [(int(p), name.decode().strip()) for p, name in _DECLARED.findall(part)]
        elif part[0] is None:
            pairs += list(enumerate(part[1].split(), len(pairs) + 1))
        else:
            pairs.append((part[0], part[1].strip()))
    return Types.of(pairs)


def _join(left: str, right: str) -> str:
    """Two parts of a distinguished name. Vendors repeat the end of one at the start of the other."""
    left, right = checked_name(left.strip()), checked_name(right.strip())
    if not (left and right):
        return left or right
    at = 0
    while not f"{right},".startswith(f"{left[at:]},"):
        at = left.find(",", at) + 1
        if not at:
            return f"{left},{right}"
    return left[:at] + right


@lru_cache(maxsize=4096)
def _object(element: str, ldn: str) -> tuple[str, str]:
    """Its name and class."""
    name = _join(element, ldn)
    if not name:
        raise InputError("an object has no dnPrefix, localDn or measObjLdn. Export the file with one of them.")
    if labelled := _LABELLED_CLASS.match(ldn):
        return name, labelled[1].strip()
    classes = _CLASS.findall(ldn) or ["Object" if ldn.strip() else "ManagedElement"]
    return name, classes[-1].strip()


def _omes_object(objects: list[dict[str, str]]) -> tuple[str, str, str]:
    """Name, class and element. Further MOs are dimensions, as in a cell's counters for one operator: `LNCEL+MNC`."""
    names = [
        mo.get("DN") or "/".join(filter(None, (mo.get("baseId"), mo.get("localMoid", "").removeprefix("DN:"))))
        for mo in objects
    ]
    if not (names and all(names)):
        raise InputError("a PMMOResult has no MO with a DN, baseId or localMoid. Export the file again.")
    classes = [name.rpartition("/")[2].removeprefix("NE-").partition("-")[0] for name in names]
    element = "/".join(names[0].split("/")[: 2 if names[0].startswith("PLMN-") else 1])
    return checked_name(",".join(names)), "+".join(classes), element
