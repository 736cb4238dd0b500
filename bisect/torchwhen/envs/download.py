"""Bytes of a file on a server: any range of it, resumed when the line drops."""

import hashlib
import io
import itertools
from collections.abc import Generator
from pathlib import Path

import httpx

from torchwhen.common import interrupt, network
from torchwhen.common.errors import Unavailable
from torchwhen.progress import Advance

_CHUNK_BYTES = 1 << 20
_AS_STORED = {"Accept-Encoding": "identity"}


class NoRanges(Exception):
    """The server sends whole files only."""


class RemoteFile:
    def __init__(self, url: str) -> None:
        self._url = url
        self.size = 0
        self.downloaded_bytes = 0
        b"".join(self.read(0, 1))

    def read(self, start: int, end: int) -> Generator[bytes]:
        return interrupt.stoppable(self._fetch(start, end))

    def _fetch(self, start: int, end: int) -> Generator[bytes]:
        failures = 0
        while start < end:
            try:
                headers = {"Range": f"bytes={start}-{end - 1}", **_AS_STORED}
                with network.client().stream("GET", self._url, headers=headers) as reply:
                    reply.raise_for_status()
                    sent, _, total = reply.headers.get("Content-Range", "").partition("/")
                    if not sent.startswith(f"bytes {start}-") or not total.isdigit():
                        raise NoRanges
                    self.size = int(total)
                    for chunk in reply.iter_raw():
                        start, failures = start + len(chunk), 0
                        self.downloaded_bytes += len(chunk)
                        yield chunk
                if start < end:
                    raise httpx.ReadError("the reply ended early")
            except httpx.HTTPError as error:
                failures += 1
                refused = isinstance(error, httpx.HTTPStatusError) and error.response.status_code
                if refused == httpx.codes.REQUESTED_RANGE_NOT_SATISFIABLE and failures > 1:
                    raise NoRanges from None
                _retry_or_give_up(error, failures)


class LocalFile:
    """A downloaded file, read like a remote one."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.size = self.downloaded_bytes = path.stat().st_size

    def read(self, start: int, end: int) -> Generator[bytes]:
        with self._path.open("rb") as stream:
            stream.seek(start)
            for position in range(start, end, _CHUNK_BYTES):
                yield stream.read(min(_CHUNK_BYTES, end - position))


class Seekable(io.RawIOBase):
    """What zipfile needs to find and read a directory."""

    def __init__(self, file: RemoteFile | LocalFile) -> None:
        self._file = file
        self._position = 0

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._file.size)[whence])
        return self._position

    def read(self, size: int = -1) -> bytes:
        end = self._file.size if size < 0 else min(self._position + size, self._file.size)
        data = b"".join(self._file.read(self._position, end))
        self._position += len(data)
        return data


def download(url: str, sha256: str | None, target: Path, advance: Advance) -> None:
    for failures in itertools.count(1):
        found = hashlib.sha256()
        try:
            with target.open("wb") as stream:
                for chunk in interrupt.stoppable(_fetch_whole(url)):
                    found.update(chunk)
                    advance(stream.write(chunk))
            if sha256 in (None, found.hexdigest()):
                return
            raise httpx.ReadError("the file does not match the index's hash")
        except httpx.HTTPError as error:
            _retry_or_give_up(error, failures)


def _fetch_whole(url: str) -> Generator[bytes]:
    with network.client().stream("GET", url, headers=_AS_STORED) as reply:
        yield from reply.raise_for_status().iter_raw()


def _retry_or_give_up(error: httpx.HTTPError, failures: int) -> None:
    if not network.waited_to_retry(error, failures):
        raise Unavailable(f"the download failed: {network.explain(error)}") from None
