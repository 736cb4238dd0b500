"""Which values of passed variables may be shown, and text without the others."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from urllib.parse import quote, quote_plus, unquote

HIDDEN = "<hidden>"

_SECRET_NAME = re.compile(
    r"(?i)token(?!s|izer)|secret|key|pass|auth|cred|cookie|private|(^|_)(pwd?|pat|pin|otp)(_|\d|$)"
)
# The settings of Python, of torch and of the libraries under it.
_SETTING_NAME = re.compile(
    r"(OMP|GOMP|KMP|MKL|MKLDNN|DNNL|ONEDNN|OPENBLAS|ATEN|CUBLAS|CUDNN|NCCL|GLOO|MALLOC|LC)_\w+"
    r"|(PY)?TORCH(DYNAMO|INDUCTOR)?_\w+|CUDA_\w+|PYTHON[A-Z]+|LANG|TZ|MASTER_PORT"
)
_SWITCH = re.compile(r"(?i)true|false|yes|off|none")
_SETTING = re.compile(
    r"(?i).{1,4}|-?\d{1,5}(\.\d{1,8})?(e-?\d+)?|\d(,\d)+|cuda:\d|b?float\d*|double|u?int\d+"
    r"|avx\w{0,4}|default|debug|warning|error|eager|inductor|train|spawn|localhost|127\.0\.0\.1"
)
_SHORTEST = 3  # anything shorter is in every text, and can be guessed anyway
_SHORTEST_INSIDE_A_WORD = 6
_LONGEST_PIECE = 200  # a longer value is also looked for in pieces, so that patterns stay small
# Where a text may have been cut: at its ends, at an ellipsis, and where output was left out.
_CUT = re.compile(r"(\.\.\.|\n\[\d+ bytes left out\]\n)")
_BLOCK = 1 << 20


def may_be_shown(name: str, value: str) -> bool:
    """Whether a passed variable is plainly a setting. Any other is treated as a secret."""
    if len(value) < _SHORTEST or _SWITCH.fullmatch(value):
        return True
    if _SECRET_NAME.search(name):
        return False
    is_a_place = "/" in value or "@" in value
    return bool(_SETTING.fullmatch(value) or (_SETTING_NAME.fullmatch(name) and not is_a_place))


def secrets_among(variables: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in variables.items() if not may_be_shown(name, value)}


class Mask:
    """Replaces values, as they are or as a program would quote them, and what a cut left of one."""

    def __init__(self, values: Iterable[str]) -> None:
        found = {form for value in values for form in _forms(value) if len(form) >= _SHORTEST}
        self._forms = sorted(found, key=len, reverse=True)
        self._whole = re.compile("|".join(map(_pattern, self._forms)))
        self._starts = {f[:n] for f in found for n in _cut_lengths(f)}
        self._ends = {f[-n:] for f in found for n in _cut_lengths(f)}

    def __call__(self, text: str) -> str:
        if not self._forms:
            return text
        parts = _CUT.split(self._whole.sub(HIDDEN, text))
        parts[::2] = map(self._without_cut_values, parts[::2])
        return "".join(parts)

    def rewrite(self, path: Path) -> None:
        """Mask a file of any size."""
        if not self._forms or not path.exists():
            return
        masked = path.with_name(f"{path.name}.masked")
        with path.open("rb") as source, masked.open("wb") as target:
            while block := source.read(_BLOCK) + source.readline(_BLOCK):
                target.write(self(block.decode(errors="replace")).encode())
        masked.replace(path)

    def _without_cut_values(self, text: str) -> str:
        lengths = range(min(len(text), len(self._forms[0]), _LONGEST_PIECE), _SHORTEST - 1, -1)
        if length := next((n for n in lengths if text[-n:] in self._starts), 0):
            text = text[:-length] + HIDDEN
        if length := next((n for n in lengths if text[:n] in self._ends), 0):
            text = HIDDEN + text[length:]
        return text


def _cut_lengths(form: str) -> range:
    return range(_SHORTEST, min(len(form), _LONGEST_PIECE + 1))


def _forms(value: str) -> Iterator[str]:
    # Part of a value is a secret too: a line of a key file, or the password in an address.
    parts = [line.strip() for line in value.splitlines()]
    parts += re.findall(r"(?:://[^/:@\s]*:|^(?:Bearer|Basic) )([^@\s]+)", value)
    parts = [part for part in parts if len(part) >= _SHORTEST_INSIDE_A_WORD]
    for text in {value, value.strip(), *parts, *map(unquote, parts)}:
        data = text.encode(errors="surrogateescape")
        literals = repr(text), ascii(text), json.dumps(text), repr(data)[1:]
        quoted = {literal[1:-1] for literal in literals}
        quoted |= {repr(text + '"')[1:-2]}  # inside a longer string, quotes are escaped otherwise
        quoted |= {quote(data), quote(data, safe=""), quote_plus(data)}
        for form in {data.decode(errors="replace"), *quoted}:
            yield form
            if len(form) > _LONGEST_PIECE:
                starts = range(0, len(form) - _LONGEST_PIECE, _LONGEST_PIECE)
                yield from (form[at : at + _LONGEST_PIECE] for at in starts)
                yield form[-_LONGEST_PIECE:]


def _pattern(form: str) -> str:
    """A number or a short word is left alone inside a longer one. A colour code is no word."""
    if form.isdigit():
        return rf"(?<!\d)(?<!\d\.){form}(?!\.?\d)"
    if len(form) < _SHORTEST_INSIDE_A_WORD:
        return rf"(?:(?<![^\W_])|(?<=\dm)){re.escape(form)}(?![^\W_])"
    return re.escape(form)
