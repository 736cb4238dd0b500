"""The torch wheels that one index page lists, remembered for an hour."""

import time
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from packaging.utils import InvalidWheelFilename

from torchwhen.files import digest, read_json, write_json
from torchwhen.releases.release import Build
from torchwhen.text import without_credentials

FRESH_SECONDS = 3600

_Link = tuple[str, str, str | None]  # file name, address, SHA-256


@dataclass(frozen=True)
class Index:
    source: str
    page: str
    variant: str | None = None


@dataclass(frozen=True)
class Listing:
    builds: tuple[Build, ...]
    problem: str | None  # why the page could not be read


def list_index(index: Index, folder: Path, *, offline: bool) -> Listing:
    path = folder / f"{digest(index.page)}.json"
    saved = read_json(path)
    if offline:
        saved = saved or {"links": [], "problem": "never listed, and --offline was given"}
        saved["problem"] = None if saved["links"] else saved["problem"]
    elif not saved or not 0 <= time.time() - saved["time"] < FRESH_SECONDS:
        links, problem = _fetch(index)
        # An old listing still serves the environments that are already built.
        links = saved["links"] if problem and saved else links
        saved = {"time": time.time(), "links": links, "problem": problem}
        write_json(path, saved)
    builds = tuple(
        Build(index.source, name, _with_credentials(url, index.page), sha256, index.variant)
        for name, url, sha256 in saved["links"]
    )
    return Listing(builds, saved["problem"])


def forget(index: Index, folder: Path) -> None:
    (folder / f"{digest(index.page)}.json").unlink(missing_ok=True)


def _fetch(index: Index) -> tuple[list[_Link], str | None]:
    import httpx
    from pypi_simple import ACCEPT_JSON_PREFERRED, ProjectPage, UnsupportedRepoVersionError

    from torchwhen import network

    failures = 0
    while True:
        try:
            reply = network.client().get(index.page, headers={"Accept": ACCEPT_JSON_PREFERRED})
            reply.raise_for_status()
            base = without_credentials(str(reply.url))
            if "json" in reply.headers.get("Content-Type", ""):
                page = ProjectPage.from_json_data(reply.json(), base)
            else:
                page = ProjectPage.from_html("torch", reply.content, base)
            break
        except httpx.HTTPError as error:
            failures += 1
            unreachable = isinstance(error, httpx.ConnectError | httpx.TimeoutException)
            if unreachable or not network.waited_to_retry(error, failures):
                return [], network.explain(error)
        except (ValueError, TypeError, httpx.InvalidURL, UnsupportedRepoVersionError):
            return [], "it did not answer with a package listing"
    links = [(p.filename, p.url, p.digests.get("sha256")) for p in page.packages if not p.is_yanked]
    return [link for link in links if _belongs(link, index)], None


def _belongs(link: _Link, index: Index) -> bool:
    # A variant's page also lists the wheels that lie one folder up.
    if index.variant and urlsplit(link[1]).path.split("/")[-2:-1] != [index.variant]:
        return False
    try:
        return link[0].startswith("torch-") and bool(Build(index.source, *link).pythons)
    except InvalidWheelFilename:
        return False


def _with_credentials(url: str, page: str) -> str:
    """The index's password goes to the index's own host only, and is never written to disk."""
    target, home = urlsplit(url), urlsplit(page)
    same_host = (target.scheme, target.netloc) == (home.scheme, home.netloc.rpartition("@")[2])
    return target._replace(netloc=home.netloc).geturl() if same_host else url
