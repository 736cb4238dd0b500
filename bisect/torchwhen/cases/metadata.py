"""A case's optional PEP 723 block."""

import re
import tomllib

from pydantic import ValidationError

from torchwhen.cases.pasted import characters
from torchwhen.common.errors import BadInput
from torchwhen.common.validation import (
    first_mistake,
)
from torchwhen.model.settings import Metadata, Reported, Settings, Variant


def read_metadata(source: str, name: str) -> Metadata:
    # To Python the block is comments, so nothing has yet undone what a web page did to it.
    lines = [line.strip() for line in characters.plain_spaces(source).split("\n")]
    start = next((n for n, line in enumerate(lines) if re.fullmatch(r"#\s*///\s*script", line)), -1)
    if start < 0:
        return Metadata()
    block = [""] * (start + 1)  # so that TOML's line numbers are the script's
    for line in lines[start + 1 :]:
        if re.fullmatch(r"#\s*///", line):
            return _parse("\n".join(block) + "\n", name)
        if line and not line.startswith("#"):
            break
        block.append(line[1:].removeprefix(" "))
    raise BadInput(f"{name}, line {start + 1}: the `# /// script` block has no closing `# ///`.")


def _parse(text: str, name: str) -> Metadata:
    try:
        return Metadata.model_validate(tomllib.loads(characters.repair(text, [])))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise BadInput(f"{name}: the `# /// script` block is not valid TOML: {error}.") from None
    except ValidationError as error:
        raise BadInput(f"{name}: {first_mistake(error, Settings, Variant, Reported)[1]}") from None
