"""The page's Content-Security-Policy: its own script and styles, by hash, and nothing else."""

import base64
import hashlib
from collections.abc import Iterable
from xml.etree import ElementTree


def policy(script: str, stylesheet: str, plots: Iterable[str]) -> str:
    # matplotlib styles each element with an attribute.
    elements = (element for svg in plots for element in ElementTree.fromstring(svg).iter())
    attributes = sorted({style for element in elements if (style := element.get("style"))})
    return "; ".join(
        [
            "default-src 'none'",
            f"script-src {_hash(script)}",
            " ".join(["style-src 'unsafe-hashes'", *map(_hash, [stylesheet, *attributes])]),
            "img-src data:",  # the empty icon, without which a browser asks the server for one
            "base-uri 'none'",
            "form-action 'none'",
            "require-trusted-types-for 'script'",
        ]
    )


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
