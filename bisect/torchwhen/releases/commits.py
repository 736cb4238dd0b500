"""The range of upstream commits between two builds."""

import re
import time

lazy import httpx

from torchwhen.common.files import cache_root, read_json, write_json
from torchwhen.model.release import Release
from torchwhen.releases.index import FRESH_SECONDS
lazy from torchwhen.common import network

_COMPARE = "https://github.com/pytorch/pytorch/compare/{}...{}"
_HASH = "[0-9a-f]{40}"


class Commits:
    def __init__(self, api: str, *, offline: bool) -> None:
        self._api, self._offline = api, offline

    def between(self, *sides: tuple[Release, str | None]) -> str:
        """Each side is a release and its torch.version.git_version. Empty if one is unknown."""
        names = [self._name(*side) for side in sides]
        return _COMPARE.format(*names) if all(names) else ""

    def _name(self, release: Release, commit: str | None) -> str | None:
        if release.is_tagged:
            return f"v{release}"
        if not (commit and re.fullmatch(_HASH, commit)):
            return None
        return (release.is_nightly and self._on_main(commit)) or commit

    def _on_main(self, commit: str) -> str | None:
        """A nightly is a commit of its own branch, whose subject names the one on main."""
        path = cache_root() / "commits" / f"{commit}.json"
        asked, found = read_json(path) or (0, None)
        if not (found or self._offline or time.time() - asked < FRESH_SECONDS):
            named = re.match(rf".*nightly release \(({_HASH})\)", self._message(commit))
            write_json(path, [time.time(), found := named and named[1]])
        return found and str(found)

    def _message(self, commit: str) -> str:
        try:
            reply = network.get(f"{self._api}/git/commits/{commit}")
            return str(reply.raise_for_status().json()["message"])
        except httpx.HTTPError, ValueError, KeyError, TypeError:
            return ""
