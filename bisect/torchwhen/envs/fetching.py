"""Read a torch wheel: by ranges where the server allows, else from one whole download."""

from collections.abc import Callable
from pathlib import Path
from urllib.request import url2pathname

from torchwhen.common.errors import Unavailable
from torchwhen.common.files import digest
from torchwhen.envs import contents
from torchwhen.envs.cache import Facts, LayerCache
from torchwhen.envs.download import LocalFile, NoRanges, RemoteFile, download
from torchwhen.envs.wheel import DamagedWheel, Wheel
from torchwhen.model.release import Build
from torchwhen.progress import Progress


def read_metadata(build: Build, cache: LayerCache, progress: Progress) -> str:
    return _reading(build, cache, progress, lambda file: Wheel(file).metadata())


def unpack_slim(build: Build, target: Path, cache: LayerCache, progress: Progress) -> int:
    """The wheel without its GPU code. Returns the bytes that were downloaded."""
    return _unpack(build, contents.is_kept, f"torch {build.release}", target, cache, progress)


def unpack_headers(build: Build, target: Path, cache: LayerCache, progress: Progress) -> int:
    """The C++ headers that a slim build lacks. Returns the bytes that were downloaded."""
    title = f"the headers of torch {build.release}"
    return _unpack(build, contents.is_header_left_out, title, target, cache, progress)


def _unpack(
    build: Build,
    keep: Callable[[str], bool],
    title: str,
    target: Path,
    cache: LayerCache,
    progress: Progress,
) -> int:
    def unpack(file: RemoteFile | LocalFile) -> int:
        wheel = Wheel(file)
        spans = wheel.spans(keep)
        verb = "Downloading" if isinstance(file, RemoteFile) else "Unpacking"
        total = sum(span.end - span.start for span in spans)
        with progress.doing(f"{verb} {title}", total) as advance:
            wheel.unpack(spans, target, advance)
        return file.downloaded_bytes

    return _reading(build, cache, progress, unpack)


def _reading[T](
    build: Build,
    cache: LayerCache,
    progress: Progress,
    read: Callable[[RemoteFile | LocalFile], T],
) -> T:
    def fetch(files: Path) -> Facts:
        with progress.doing(f"Downloading torch {build.release} in full") as advance:
            download(build.url, build.sha256, files / build.filename, advance)
        return {}

    name = f"wheel-{build.release}-{digest(build.identity)[:12]}"
    try:
        if build.url.startswith("file:"):
            return read(LocalFile(Path(url2pathname(build.url.removeprefix("file://")))))
        if not cache.has(name):
            try:
                return read(RemoteFile(build.url))
            except NoRanges, DamagedWheel:
                pass
        with cache.use(name, fetch) as layer:
            try:
                return read(LocalFile(layer.files / build.filename))
            except DamagedWheel:
                cache.discard(layer, even_if_intact=True)
                raise
    except (DamagedWheel, FileNotFoundError) as error:
        raise Unavailable(f"the wheel is damaged: {error}") from None
