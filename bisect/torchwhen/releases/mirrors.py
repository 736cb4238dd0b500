"""The addresses of PyPI and conda-forge, as the user's uv, pip and conda settings have them."""

import configparser
import os
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path

import yaml
lazy from rattler import Channel, ChannelConfig


def pypi_index() -> str:
    for address in _pypi_settings():
        if address:
            return address.strip().rstrip("/")
    return "https://pypi.org/simple"


def conda_forge() -> str:
    alias = os.environ.get("CONDA_CHANNEL_ALIAS")
    files = [os.environ.get("CONDARC", ""), "~/.mambarc", "~/.condarc", "/etc/conda/.condarc"]
    for path in (Path(name).expanduser() for name in files):
        if not alias and path.is_file():
            settings = yaml.safe_load(path.read_bytes()) or {}
            custom = settings.get("custom_channels") or {}
            alias = custom.get("conda-forge") or settings.get("channel_alias")
    config = ChannelConfig(alias.rstrip("/") + "/") if alias else ChannelConfig()
    return Channel("conda-forge", config).base_url.rstrip("/")


def _pypi_settings() -> Iterator[str | None]:
    """From the setting that wins to the one that loses."""
    for name in ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL"):
        yield os.environ.get(name)
    user = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    for path in _existing("UV_CONFIG_FILE", user / "uv/uv.toml", Path("/etc/uv/uv.toml")):
        uv = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        yield from (index.get("url") for index in uv.get("index", []) if index.get("default"))
        yield uv.get("index-url") or uv.get("pip", {}).get("index-url")
    folders = [
        Path(sys.prefix),
        user / "pip",
        Path.home() / ".pip",
        Path("/etc"),
        Path("/etc/xdg/pip"),
    ]
    for path in _existing("PIP_CONFIG_FILE", *(folder / "pip.conf" for folder in folders)):
        pip = configparser.RawConfigParser()
        pip.read(path, encoding="utf-8-sig")
        for section in ("install", "global"):
            yield from (pip.get(section, key, fallback=None) for key in ("index-url", "index_url"))


def _existing(variable: str, *usual: Path) -> list[Path]:
    return [path for path in (Path(os.environ.get(variable, "")), *usual) if path.is_file()]
