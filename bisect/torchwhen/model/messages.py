"""What a failure's message says, without the values that vary from run to run."""

import functools
import re

_LONGEST_READ = 20_000
_PRINTED_ARRAY = re.compile(
    r"(?:Parameter containing:\s*)?\b(?:tensor|array|torch\.Size|np\.\w+)"
    r"\((?:[^()]|\([^()]*\))*\)?"  # a long message may be cut off before the last bracket
)
# Quoted tracebacks, source code and lists of overloads are indented.
_QUOTED_CODE = re.compile(r"\n(?: |frame #\d|Exception raised from ).*")
_VALUE = re.compile(
    r"""
    (?:\bat\ )?(?<!\S)\S*/\S*                           # a path
    | (?:\bat\ )?\b\w+\.(?:py|c|cc|cpp|cu|cuh|h):\d+    # a place in torch's source
    | \b[\w.]+\.(?=\w+\(\))                             # a method's class, which Python 3.10 adds
    | (?<![a-z])tmp\w{6,}                               # a temporary name
    | \b[0-9a-f]{8}(?:-[0-9a-f]{4,12}){4}\b             # a UUID
    | \b0x[0-9a-f]+ | \b[0-9a-f]{8,}\b | \b(?=[a-z]*\d)[a-z0-9]{24,}  # an address or a hash
    | \b\d+(?:\.\d*)?(?:e[-+]?\d+)?(?:x\d+)*(?:j|st|nd|rd|th|\ ?(?:[kmgt]i?b|bytes))?(?![a-z])
    | \b(?:nan|inf)j?\b
    """,
    re.VERBOSE | re.IGNORECASE,
)
_ASSERTED_VALUE = re.compile(
    r"""\[.*\] | \{.*\} | <\w.*> | (?<!\w)'[^']*' | "[^"]*" | \b(?:True|False|None)\b""", re.VERBOSE
)
_WORD = re.compile(r"(?i)(?:float|int|complex)\d+|[^\W\d_]+|(?<= )[<>=!]=?(?= )")


@functools.lru_cache(maxsize=1 << 16)
def wording(message: str, *, is_assertion: bool) -> str:
    """The words alone. An assertion's lines after the first only spell out the wrong result."""
    text = _PRINTED_ARRAY.sub(" ", message[:_LONGEST_READ].strip())
    if not is_assertion:
        text = _QUOTED_CODE.sub("", text)
    elif text.startswith("assert "):  # pytest repeats the statement with its values filled in
        return ""
    else:
        text = _ASSERTED_VALUE.sub(" ", text.partition("\n")[0])
    return " ".join(_WORD.findall(_VALUE.sub(" ", text))).lower()
