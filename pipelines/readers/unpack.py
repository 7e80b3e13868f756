"""Opens a file, or each file in a zip, whether gzipped or not. Nothing is extracted to disk."""

import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import IO, Any, BinaryIO, Literal

from pipelines.config.errors import InputError
from pipelines.lake import storage

Kind = Literal["text", "xml", "parquet", "workbook"]
_Opener = Callable[[ExitStack], IO[bytes]]

MAX_UNPACKED_BYTES = 64 << 30
# Deflate packs one repeated byte 1,030 to 1, and an export of nothing but zeros about 400 to 1.
MAX_RATIO = 700
# Below this size no ratio is suspect.
FREE_BYTES = 64 << 20
# Parquet and workbooks are read out of order, so a packed one is held in memory.
MAX_HELD_BYTES = 2 << 30
MAX_MEMBERS = 1_000_000
MAX_LAYERS = 4

_BLOCK_BYTES = 1 << 20
_HEAD_BYTES = 512
_GZIP, _ZIP, _OLE = b"\x1f\x8b", (b"PK\x03\x04", b"PK\x05\x06"), b"\xd0\xcf\x11\xe0"
_OTHER_ARCHIVES = (b"7z\xbc\xaf", b"Rar!\x1a", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")
_DAMAGE = (OSError, EOFError, ValueError, OverflowError, RuntimeError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)


@dataclass(frozen=True)
class Member:
    name: str
    """Its path inside a zip; otherwise empty."""
    kind: Kind
    """`text` stands for all that is none of the others."""
    head: bytes
    """Its first 512 bytes, unpacked."""
    _open: _Opener

    def open(self) -> BinaryIO:
        """From the start, and seekable for Parquet and workbooks."""
        with explained(), ExitStack() as stack:
            stream = self._open(stack)
            if isinstance(stream, io.BufferedReader) and isinstance(stream.raw, io.FileIO):
                stack.pop_all()
                return stream
            return io.BufferedReader(_Stream(stream, stack.pop_all()))


def members(uri: str) -> Iterator[Member]:
    with explained():
        yield from _members("", partial(_open_file, uri), (), _Budget(uri))


class _Budget:
    """What one file may unpack to, over all its layers and members."""

    def __init__(self, uri: str) -> None:
        self.uri = uri
        self.unpacked_bytes = self.members = 0
        self.packed_bytes: int | None = None

    def spend(self, unpacked_bytes: int, members: int = 0) -> None:
        self.unpacked_bytes += unpacked_bytes
        self.members += members
        if self.members > MAX_MEMBERS:
            raise InputError(f"the archive holds more than {MAX_MEMBERS:,} files. Split it.")
        if self.unpacked_bytes > MAX_UNPACKED_BYTES:
            raise InputError(f"it unpacks to more than {MAX_UNPACKED_BYTES >> 30} GiB. Split it, or unpack it first.")
        if self.unpacked_bytes > FREE_BYTES:
            if self.packed_bytes is None:
                system, path = storage.resolve(self.uri)
                self.packed_bytes = system.get_file_info(path).size or 0
            _check_ratio(self.unpacked_bytes, self.packed_bytes)


def _check_ratio(unpacked_bytes: int, packed_bytes: int) -> None:
    if unpacked_bytes > max(FREE_BYTES, packed_bytes * MAX_RATIO):
        raise InputError(f"it unpacks to more than {MAX_RATIO} times its size. If it is an export, unpack it first.")


def _members(name: str, opener: _Opener, layers: tuple[str, ...], budget: _Budget) -> Iterator[Member]:
    place = f"{name}: " if name else ""
    if len(layers) > MAX_LAYERS:
        raise InputError(f"{place}it is packed more than {MAX_LAYERS} times over. Unpack it first.")
    with ExitStack() as stack:
        head = opener(stack).read(_HEAD_BYTES)
    if head.startswith(_GZIP):
        yield from _members(name, partial(_open_gzip, opener, budget, [0]), (*layers, "gzip"), budget)
    elif head.startswith(_ZIP):
        yield from _zip_members(name, head, partial(_hold, opener) if layers else opener, layers, budget)
    elif head.startswith(_OLE):
        raise InputError(f"{place}it is an old .xls workbook, or has a password. Save it as .xlsx or CSV without one.")
    elif head.startswith(_OTHER_ARCHIVES) or head[4:10] == b"1AY&SY" or head[257:263] in (b"ustar\0", b"ustar "):
        raise InputError(f"{place}it is an archive other than zip or gzip. Unpack it first.")
    elif head.startswith(b"PAR1\x15"):
        yield Member(name, "parquet", head, partial(_hold, opener) if layers else opener)
    else:
        yield Member(name, "xml" if _is_xml(head) else "text", head, opener)


def _is_xml(head: bytes) -> bool:
    """Byte order marks and the zero bytes of UTF-16 aside, it starts with a tag; a header such as `<time>,` is none."""
    start = head.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
    return start.startswith(b"<") and start.partition(b">")[2][:1] not in (b",", b";", b"|")


def _zip_members(name: str, head: bytes, opener: _Opener, layers: tuple[str, ...], budget: _Budget) -> Iterator[Member]:
    with ExitStack() as stack:
        # Not closed with the stack: members that outlive this loop keep it open, and it closes with the last of them.
        archive = zipfile.ZipFile(_Stream(opener(stack), stack.pop_all()))
    entries = archive.infolist()
    # zipfile stops at an entry's declared size, so a bomb is known before any of it is unpacked.
    budget.spend(sum(entry.file_size for entry in entries), len(entries))
    if "[Content_Types].xml" in archive.NameToInfo:
        yield Member(name, "workbook", head, opener)
        return
    for entry in entries:
        parts = entry.filename.replace("\\", "/").split("/")
        if not parts[-1] or any(_is_hidden(part) for part in parts):
            continue
        inner = f"{name}/{entry.filename}" if name else entry.filename
        if entry.flag_bits & 1:
            raise InputError(f"{inner}: it is encrypted. Zip it again without a password.")
        # zipfile unpacks the other methods without a bound on memory.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InputError(f"{inner}: it is packed by a method other than deflate. Unpack it first.")
        yield from _members(inner, partial(_open_entry, archive, entry), (*layers, "zip"), budget)


def _is_hidden(part: str) -> bool:
    return part not in (".", "..") and (part.startswith((".", "~$")) or part in ("__MACOSX", "Thumbs.db"))


def _open_file(uri: str, stack: ExitStack) -> IO[bytes]:
    if storage.is_remote(uri):
        system, path = storage.resolve(uri)
        return stack.enter_context(io.BufferedReader(system.open_input_file(path), _BLOCK_BYTES))
    return stack.enter_context(io.BufferedReader(io.FileIO(uri)))


def _open_entry(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, stack: ExitStack) -> IO[bytes]:
    return stack.enter_context(archive.open(entry))


def _open_gzip(opener: _Opener, budget: _Budget, furthest: list[int], stack: ExitStack) -> IO[bytes]:
    packed = opener(stack)
    unpacked = stack.enter_context(gzip.GzipFile(fileobj=packed, mode="rb"))

    def meter() -> None:
        # Reading a member again costs nothing more.
        at = unpacked.tell()
        budget.spend(max(0, at - furthest[0]))
        furthest[0] = max(at, furthest[0])
        _check_ratio(at, packed.tell())

    return io.BufferedReader(_Stream(unpacked, ExitStack(), meter), _HEAD_BYTES)


def _hold(opener: _Opener, _: ExitStack) -> IO[bytes]:
    held = io.BytesIO()
    with ExitStack() as stack:
        stream = opener(stack)
        while block := stream.read(_BLOCK_BYTES):
            held.write(block)
            if held.tell() > MAX_HELD_BYTES:
                raise InputError(f"a packed part of it is larger than {MAX_HELD_BYTES >> 30} GiB. Unpack it first.")
    held.seek(0)
    return held


class _Stream(io.RawIOBase):
    """Turns every failure below it into an InputError, and closes the layers below it."""

    def __init__(self, stream: Any, below: ExitStack, meter: Callable[[], None] = lambda: None) -> None:
        self.stream, self.below, self.meter = stream, below, meter

    def readinto(self, buffer: Any) -> int:
        with explained():
            block = self.stream.read(min(len(buffer), 16 * _BLOCK_BYTES))
            self.meter()
        buffer[: len(block)] = block
        return len(block)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        return self.stream.seek(offset, whence)

    def tell(self) -> int:
        return self.stream.tell()

    def close(self) -> None:
        self.below.close()
        super().close()


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(f"it cannot be opened ({error.strerror or error}). Check its path and permissions.") from error
    except _DAMAGE as error:
        raise InputError(f"it is cut short, damaged or out of reach ({error}). Copy or export it again.") from error
