"""The torch wheels that one index page lists, remembered for an hour."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from packaging.utils import InvalidWheelFilename
lazy import httpx
lazy from pypi_simple import (
    ACCEPT_JSON_PREFERRED,
    DistributionPackage,
    ProjectPage,
    UnsupportedRepoVersionError,
)

from torchwhen.common.errors import Unavailable
from torchwhen.common.files import digest, read_json, write_json
from torchwhen.common.text import without_credentials
from torchwhen.model.release import Build, Index
lazy from torchwhen.common import network

FRESH_SECONDS = 3600

_Link = tuple[str, str, str | None]  # file name, address, SHA-256


@dataclass(frozen=True)
class Page:
    source: Index
    root: str
    path: str
    channel: str = ""  # nightly/ or test/, on PyTorch's index

    @property
    def address(self) -> str:
        return f"{self.root}/{self.channel}{self.path}"


@dataclass(frozen=True)
class Listing:
    builds: tuple[Build, ...]
    problem: str | None  # why the page could not be read
    absent: bool  # the server answered that it has no such page


def list_page(page: Page, folder: Path, *, offline: bool) -> Listing:
    path, address = _saved_at(page, folder), digest(page.address)
    saved = read_json(path)
    if offline:
        saved = saved or {"links": [], "problem": "never listed, and --offline was given"}
        saved["problem"] = None if saved["links"] else saved["problem"]
    else:
        saved = saved if saved and saved["address"] == address else None
        if not saved or not 0 <= time.time() - saved["time"] < FRESH_SECONDS:
            fetched = _fetch(page)
            if fetched["problem"] and saved:  # it still serves the environments that are built
                fetched["links"] = saved["links"]
            write_json(path, saved := fetched | {"time": time.time(), "address": address})
    # Each candidate replaces the last under the same name.
    stamp = str(saved.get("time")) if page.channel == "test/" else ""
    builds = tuple(_build(page, name, url, sha256, stamp) for name, url, sha256 in saved["links"])
    return Listing(builds, saved["problem"], saved.get("absent", False))


def forget(page: Page, folder: Path) -> None:
    _saved_at(page, folder).unlink(missing_ok=True)


def exists(address: str) -> bool:
    page = _fetch(Page("pytorch", address.removesuffix("/"), ""))
    if page["problem"] and not page.get("absent"):
        raise Unavailable(f"PyTorch's own index could not be reached ({page['problem']})")
    return not page["problem"]


def _saved_at(page: Page, folder: Path) -> Path:
    """Not named by its address, so that a cache can move to a machine with other settings."""
    return folder / f"{page.source}-{digest(page.channel, page.path)}.json"


def _build(page: Page, name: str, url: str, sha256: str | None, stamp: str) -> Build:
    url = _with_credentials(url, page.address)
    if page.source != "pytorch":
        return Build(page.source, name, url, sha256)
    # A page also lists other folders' wheels, and old ones have their variant nowhere else.
    variant = url.split("/")[-2]
    index = f"{page.root}/{page.channel}{variant}"
    return Build(page.source, name, url, sha256, variant, index, stamp)


@dataclass(frozen=True)
class PageRead:
    files: list[DistributionPackage]
    problem: str | None = None
    absent: bool = False


def _fetch(page: Page) -> dict[str, Any]:
    answer = read_page(page.address, "torch")
    links = [_link(page, file.filename, file.url, file.digests) for file in answer.files]
    links = list(filter(_installs_here, links))
    return {"links": links, "problem": answer.problem, "absent": answer.absent}


def read_page(address: str, package: str) -> PageRead:
    failures = 0
    while True:
        try:
            reply = network.get(address, headers={"Accept": ACCEPT_JSON_PREFERRED})
            reply.raise_for_status()
            base = without_credentials(str(reply.url))
            if "json" in reply.headers.get("Content-Type", ""):
                listed = ProjectPage.from_json_data(reply.json(), base)
            else:
                listed = ProjectPage.from_html(package, reply.content, base)
            break
        except httpx.HTTPError as error:
            failures += 1
            unreachable = isinstance(error, httpx.ConnectError | httpx.TimeoutException)
            if unreachable or not network.waited_to_retry(error, failures):
                return PageRead([], network.explain(error), network.means_absent(error))
        except ValueError, TypeError, httpx.InvalidURL, UnsupportedRepoVersionError:
            return PageRead([], "it did not answer with a package listing")
    return PageRead([file for file in listed.packages if not file.is_yanked])


def _link(page: Page, text: str, url: str, digests: dict[str, str]) -> _Link:
    # The flat pages' link text is a quoted path. And that server reads a bare + as a space.
    url = url.replace("+", "%2B") if page.source == "pytorch" else url
    return unquote(text).rpartition("/")[2], url, digests.get("sha256")


def _installs_here(link: _Link) -> bool:
    try:
        return link[0].startswith("torch-") and bool(Build("pypi", *link).pythons)
    except InvalidWheelFilename:
        return False


def _with_credentials(url: str, page: str) -> str:
    """The index's password goes to the index's own host only, and is never written to disk."""
    target, home = urlsplit(url), urlsplit(page)
    same_host = (target.scheme, target.netloc) == (home.scheme, home.netloc.rpartition("@")[2])
    return target._replace(netloc=home.netloc).geturl() if same_host else url
