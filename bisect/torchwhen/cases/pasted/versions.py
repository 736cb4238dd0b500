"""The torch release that a report says it was seen on."""

import re

_VERSION = r"v?([0-3]\.\d{1,2})(\.\d{1,2})?(?!\d)"
_TORCH = r"(?<![\w-])(?:py)?torch"
# Most trusted first: the template's field, the interpreter's answer, a package list, prose.
_MENTIONS = [
    re.compile(pattern + _VERSION, re.IGNORECASE)
    for pattern in (
        rf"{_TORCH} version(?: \([^)\n]{{0,30}}\))?[*`]{{0,2}} ?[:=][ \t*`]{{0,9}}",
        r"torch\.__version__\)?(?:\s{1,3}(?:Out\[\d+\]: )?| ?[:=#] ?| is )['\"]?",
        rf"{_TORCH}(?:==?| {{2,40}})",
        rf"(?<!build ){_TORCH}`?(?: version| release)?(?: is|:)?[ -]?[`(]?",
        r"(?:fails|crashes|segfaults|hangs|broken?|regression|(?:n't|not) work) (?:on|in|since) ",
    )
]
_WORKED = re.compile(
    r"(?<!not )(?<!n't )(?<!longer )\b(?:work(?:s|ed)?|fine|ok|passe[sd]|fixed|upgrad\w+ from)\b"
    r"(?:(?!\b(?:but|to|fails|crashes)\b)[^.,;\n])*$",
    re.IGNORECASE,
)


def named_release(text: str) -> str | None:
    """A development build counts as the release that it led to: this is only a first guess."""
    for pattern in _MENTIONS:
        for match in pattern.finditer(text):
            if not _WORKED.search(text[max(0, match.start() - 40) : match.start()].split("\n")[-1]):
                return match[1] + (match[2] or ".0")
    return None
