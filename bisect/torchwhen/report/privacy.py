"""Results get published, so they lose the home folder's path and private indexes' addresses."""

import contextlib
import functools
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit

from torchwhen.common.text import without_credentials, without_escapes
from torchwhen.model.record import Record
from torchwhen.releases import mirrors
from torchwhen.releases.configuration import load_config

Hide = Callable[[str], str]

HIDDEN = "<hidden>"
_PUBLIC_HOSTS = {"pypi.org", "download.pytorch.org", "conda.anaconda.org"}
_INDEX_VARIABLE = re.compile(r"(PIP|UV)_\w*(INDEX|INDEX_URL|FIND_LINKS)")
_PASSWORD_VARIABLE = re.compile(r"UV_INDEX_\w+_PASSWORD")
_REST_OF_ADDRESS = r"[^\s\"'<>]*"
# Alone, a shorter one would be found in ordinary words and numbers. In an address, any is hidden.
_SHORTEST_SECRET = 6
# These hold torchwhen's own words and version numbers, which must still parse.
_OWN_FIELDS = {
    *("outcome", "device", "devices", "metric", "status", "kind", "build", "source", "runner"),
    *("release", "releases", "before", "after", "untested", "not_run"),
}
# An index may share its host with a bug tracker.
_LINK_FIELDS = {"link", "compare"}


def redacted[R: Record](record: R, settings: Iterable[str] = ()) -> R:
    """`settings` are further texts with indexes' addresses in them, such as a run's sources."""
    result: R = _walk(record, _hider([*settings, *_usual_settings()]))
    return result


def _walk(value: Any, hide: Hide, field: str = "") -> Any:
    """A record that holds nothing to hide is returned as it is, not copied."""
    if not value or field in _OWN_FIELDS:
        return value
    if isinstance(value, str):
        return without_credentials(value) if field in _LINK_FIELDS else hide(value)
    if isinstance(value, tuple | list):
        return type(value)(_walk(item, hide) for item in value)
    if isinstance(value, dict):
        # A shard's keys are the names of tests, which hold their parameters.
        return {hide(key) if "::" in key else key: _walk(v, hide, key) for key, v in value.items()}
    if isinstance(value, Record) and (fields := _walk(vars(value), hide)) != vars(value):
        return value.having(**fields)
    return value


def _hider(settings: Iterable[str]) -> Hide:
    indexes = list(_addresses(settings))
    private, home = re.compile("|".join(_private_patterns(indexes))), _home_pattern()

    @functools.cache
    def hide(text: str) -> str:
        # A colour code inside a path or an address would keep it from being found.
        bare = without_escapes(text)
        hidden = home.sub("~", private.sub(HIDDEN, bare))
        return text if hidden == bare else hidden

    return hide


def _private_patterns(indexes: list[SplitResult]) -> Iterator[str]:
    yield rf"https?://[^/\s\"<>]+@{_REST_OF_ADDRESS}"
    secrets = {value for name, value in os.environ.items() if _PASSWORD_VARIABLE.fullmatch(name)}
    for index in indexes:
        secret = index.password or index.username or ""  # a token may stand in the user's place
        secrets |= {secret, unquote(secret)}
        if (name := index.hostname) and name not in _PUBLIC_HOSTS:
            host = index.netloc.rpartition("@")[2]
            # The path goes too: some indexes keep a token there.
            yield rf"(?i:https?://{re.escape(host)})(?![\w-]|\.\w){_REST_OF_ADDRESS}"
            for bare in (host, name):
                if re.search(r":|\.[A-Za-z]", bare):  # `localhost` alone could be any word
                    yield rf"(?<![\w-])(?i:{re.escape(bare)})(?![\w-])(?:[:/]{_REST_OF_ADDRESS})?"
    long_enough = [secret for secret in secrets if len(secret) >= _SHORTEST_SECRET]
    yield from map(re.escape, sorted(long_enough, key=len, reverse=True))


def _home_pattern() -> re.Pattern[str]:
    homes = sorted({Path.home(), Path.home().resolve()} - {Path("/")}, reverse=True)
    # /root also ends other paths, such as /data/root. A longer home is hidden wherever it is.
    patterns = [(r"(?<![\w.-])" if len(h.parts) == 2 else "") + re.escape(str(h)) for h in homes]
    return re.compile(rf"(?:{'|'.join(patterns) or '(?!)'})(?![\w-]|\.\w)")


def _addresses(settings: Iterable[str]) -> Iterator[SplitResult]:
    for address in re.findall(r"https?://\S+", " ".join(settings)):
        with contextlib.suppress(ValueError):
            yield urlsplit(address)


def _usual_settings() -> Iterator[str]:
    yield from (value for name, value in os.environ.items() if _INDEX_VARIABLE.fullmatch(name))
    for read in (mirrors.pypi_index, mirrors.conda_forge, _configured_sources):
        # Settings that cannot be read gave this run no index, and must not cost it its report.
        with contextlib.suppress(Exception):
            yield read()


def _configured_sources() -> str:
    return " ".join(load_config().sources.values())
