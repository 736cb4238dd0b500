"""matrix.yaml: reading it, and naming a mistake by its key and line."""

import contextlib
import itertools
import re
import unicodedata
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from torchwhen.common import shipped
from torchwhen.common.errors import BadInput
from torchwhen.common.text import read_file
from torchwhen.common.validation import (
    KeyPath,
    first_mistake,
)
from torchwhen.model.config import Config, ReleaseRequirement

MAX_BYTES = 100_000
MAX_VALUES = 10_000
MAX_DEPTH = 20
_TYPOGRAPHY = str.maketrans("\u201c\u201d\u2018\u2019\u2013", "\"\"''-", "\u200b")


def load_config(path: Path | None = None) -> Config:
    """The shipped defaults under the user's file: `path`, or else ./matrix.yaml if there is one."""
    if path is None:
        path = Path("matrix.yaml") if Path("matrix.yaml").is_file() else shipped.CONFIG
    defaults, _ = _read(shipped.CONFIG)
    values, lines = _read(path)
    try:
        return Config.model_validate(defaults | values)
    except ValidationError as error:
        key, message = first_mistake(error, Config, ReleaseRequirement)
        line = next(lines[key[:n]] for n in range(len(key), -1, -1) if key[:n] in lines)
        raise BadInput(f"{path}, line {line}: {message}") from None


def _as_meant(text: str) -> str:
    """Undo what copying from a page or a word processor does, keeping the line numbers."""
    text = unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY).removesuffix("\x1a")
    rows = ("" if re.fullmatch(r" *```+ ?\w*\s*", row) else row for row in text.splitlines())
    return "\n".join(re.sub(r"(?<=\S)[ \t]*\t[ \t]*", " ", row).rstrip() for row in rows)


def _untabbed(text: str, path: Path) -> str:
    """YAML forbids indenting with tabs. Allow it where a tab's width decides nothing."""
    if "\t" not in text:
        return text
    readings = {}
    for spaced in map(text.expandtabs, (2, 4, 8)):
        with contextlib.suppress(yaml.YAMLError):
            readings[repr(list(yaml.parse(spaced, yaml.BaseLoader)))] = spaced
    if len(readings) > 1:
        line = text.partition("\t")[0].count("\n") + 1
        raise BadInput(f"{path}, line {line}: the tab's depth is unclear. Indent with spaces.")
    return next(iter(readings.values()), text.expandtabs(2))


def _read(path: Path) -> tuple[dict[str, Any], dict[KeyPath, int]]:
    """The file's values and each one's line. Scalars stay text, so that 1.10 is not 1.1."""
    lines: dict[KeyPath, int] = {(): 1}

    def convert(node: yaml.Node, key: KeyPath) -> Any:
        line = lines.setdefault(key, node.start_mark.line + 1)
        if len(lines) > MAX_VALUES or len(key) > MAX_DEPTH:
            raise too_large
        if isinstance(node, yaml.ScalarNode):
            return node.value.strip()
        if isinstance(node, yaml.SequenceNode):
            return [convert(item, (*key, index)) for index, item in enumerate(node.value)]
        mapping = {}
        for name_node, value in node.value:
            name, line = str(name_node.value).strip(), name_node.start_mark.line + 1
            if name in mapping:
                raise BadInput(f"{path}, line {line}: {name} is set twice.")
            lines[(*key, name)] = line
            mapping[name] = convert(value, (*key, name))
        return mapping

    too_large = BadInput(f"{path} has over {MAX_VALUES} values or {MAX_DEPTH} levels.")
    text = _as_meant(read_file(path, MAX_BYTES))
    # PyYAML takes a second to find out that brackets go too deep.
    steps = (1 if bracket in "[{" else -1 for bracket in re.findall(r"[][{}]", text))
    if max(itertools.accumulate(steps), default=0) > 5 * MAX_DEPTH:
        raise too_large
    try:
        root = yaml.compose(_untabbed(text, path), yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        begun = f" ({error.context} from line {m.line + 1})" if (m := error.context_mark) else ""
        raise BadInput(f"{path}, line {line}: not valid YAML: {error.problem}{begun}.") from None
    except yaml.YAMLError as error:
        raise BadInput(f"{path} is not valid YAML: {str(error).splitlines()[0]}.") from None
    except RecursionError:
        raise too_large from None
    values = (convert(root, ()) if root else None) or {}
    if not isinstance(values, dict):
        raise BadInput(f"{path}, line {lines[()]}: expected keys, such as `releases: minors`.")
    return values, lines
