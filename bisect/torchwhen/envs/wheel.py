"""Unpack chosen members of a wheel, fetching only their bytes."""

import base64
import csv
import hashlib
import re
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from isal import isal_zlib

from torchwhen.common import interrupt
from torchwhen.envs.download import LocalFile, RemoteFile, Seekable
from torchwhen.progress import Advance

_LOCAL_HEADER = struct.Struct("<4s22xHH")
_WORTH_SKIPPING_BYTES = 256 << 10  # a smaller gap costs less than another request
_INFLATE_BYTES = 256 << 10  # stays in the processor's cache from inflating to writing
_CONNECTIONS = 4


class DamagedWheel(Exception):
    """The bytes that arrived are not the ones that the wheel's RECORD describes."""


@dataclass
class Span:
    start: int
    end: int
    members: list[zipfile.ZipInfo]


class Wheel:
    def __init__(self, file: RemoteFile | LocalFile) -> None:
        self._file = file
        self._hashes: dict[str, str] = {}
        try:
            self._archive = zipfile.ZipFile(Seekable(file))
        except (zipfile.BadZipFile, ValueError, NotImplementedError) as error:
            raise DamagedWheel(f"its directory cannot be read ({error})") from None

    def metadata(self) -> str:
        """Its headers, without the long description."""
        return self._own_file("METADATA").partition("\n\n")[0]

    def spans(self, keep: Callable[[str], bool]) -> list[Span]:
        """The stretches of the file that hold the members to keep."""
        members = sorted(self._archive.infolist(), key=lambda member: member.header_offset)
        ends = [member.header_offset for member in members[1:]] + [self._archive.start_dir]
        spans: list[Span] = []
        for member, end in zip(members, ends, strict=True):
            if member.is_dir() or not keep(member.filename):
                continue
            if spans and member.header_offset - spans[-1].end < _WORTH_SKIPPING_BYTES:
                spans[-1].end = end
                spans[-1].members.append(member)
            else:
                spans.append(Span(member.header_offset, end, [member]))
        return spans

    def unpack(self, spans: list[Span], target: Path, advance: Advance) -> None:
        rows = csv.reader(self._own_file("RECORD").splitlines())
        # Some files changed after RECORD was written: 1.9's libraries were stripped, and the
        # METADATA of 1.11 and 1.12 was edited. Their sizes show it, and they keep their CRC.
        sizes = {member.filename: str(member.file_size) for member in self._archive.infolist()}
        self._hashes = {r[0]: r[1] for r in rows if len(r) > 2 and r[2] == sizes.get(r[0])}
        largest_first = sorted(spans, key=lambda span: span.start - span.end)
        with interrupt.pool(_CONNECTIONS) as pool:
            list(pool.map(lambda span: self._unpack_span(span, target, advance), largest_first))

    def _own_file(self, name: str) -> str:
        own = re.compile(rf"[^/]+\.dist-info/{name}")
        try:
            return self._archive.read(
                next(filter(own.fullmatch, self._archive.namelist()))
            ).decode()
        except (zipfile.BadZipFile, StopIteration, ValueError, EOFError, zlib.error) as error:
            raise DamagedWheel(f"its {name} cannot be read ({error})") from None

    def _unpack_span(self, span: Span, target: Path, advance: Advance) -> None:
        with closing(self._file.read(span.start, span.end)) as chunks:
            reader = _Reader(chunks, span.start, advance)
            for member in span.members:
                reader.skip(member.header_offset - reader.position)
                header = b"".join(reader.take(_LOCAL_HEADER.size))
                magic, name_bytes, extra_bytes = _LOCAL_HEADER.unpack(header)
                if magic != b"PK\x03\x04":
                    raise DamagedWheel(f"{member.filename} is not where its directory says")
                reader.skip(name_bytes + extra_bytes)
                self._write(member, reader.take(member.compress_size), target)

    def _write(self, member: zipfile.ZipInfo, stored: Iterator[memoryview], target: Path) -> None:
        name = PurePosixPath(re.sub(r"^[^/]+\.data/(purelib|platlib)/", "", member.filename))
        if name.is_absolute() or ".." in name.parts:
            raise DamagedWheel(f"{member.filename} would land outside the environment")
        path = target / name
        path.parent.mkdir(parents=True, exist_ok=True)
        found, crc = hashlib.sha256(), 0
        with path.open("wb") as stream:
            for data in _inflate(stored, member) if member.compress_type else stored:
                found.update(data)
                crc = isal_zlib.crc32(data, crc)
                stream.write(data)
        if member.external_attr >> 16 & 0o111:
            path.chmod(0o755)
        encoded = base64.urlsafe_b64encode(found.digest()).decode().rstrip("=")
        # 1.0's RECORD leaves out caffe2, so those members have only their CRC.
        recorded = self._hashes.get(member.filename, "").removeprefix("sha256=").rstrip("=")
        if recorded not in ("", encoded, found.hexdigest()) or crc != member.CRC:
            raise DamagedWheel(f"{member.filename} does not match its hash in RECORD")


def _inflate(stored: Iterator[memoryview], member: zipfile.ZipInfo) -> Iterator[bytes]:
    inflater = isal_zlib.decompressobj(-15)
    try:
        for chunk in stored:
            yield inflater.decompress(chunk, _INFLATE_BYTES)
            while inflater.unconsumed_tail and not inflater.eof:
                yield inflater.decompress(inflater.unconsumed_tail, _INFLATE_BYTES)
        yield inflater.flush()
    except isal_zlib.error:  # type: ignore[misc]
        raise DamagedWheel(f"{member.filename} cannot be inflated") from None


class _Reader:
    """Hands out a stream of chunks in exact lengths, without copying."""

    def __init__(self, chunks: Iterator[bytes], position: int, advance: Advance) -> None:
        self.position = position
        self._chunks = chunks
        self._advance = advance
        self._rest = memoryview(b"")

    def take(self, count: int) -> Iterator[memoryview]:
        while count > 0:
            if not self._rest:
                interrupt.check()
                self._rest = memoryview(next(self._chunks, b""))
                if not self._rest:
                    raise DamagedWheel("a member runs past its end")
                self._advance(len(self._rest))
            piece, self._rest = self._rest[:count], self._rest[count:]
            count -= len(piece)
            self.position += len(piece)
            yield piece

    def skip(self, count: int) -> None:
        for _ in self.take(count):
            pass
