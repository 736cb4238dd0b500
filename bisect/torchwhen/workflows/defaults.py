"""[tool.torchwhen] in the current folder's pyproject.toml: defaults for the options."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, ValidationError

from torchwhen.cases.project import read_pyproject
from torchwhen.common.errors import BadInput
from torchwhen.common.text import suggestion
from torchwhen.common.validation import Strict, first_mistake
from torchwhen.model.options import FLAGS, Options, read_options

_WHERE = "pyproject.toml, [tool.torchwhen]"


def words_of(command: Any) -> Any:
    return shlex.split(command) if isinstance(command, str) else command


def _commas(value: Any) -> Any:
    is_list = isinstance(value, list) and all(isinstance(each, str) for each in value)
    return ",".join(value) if is_list else value


class Defaults(Strict):
    command: Annotated[tuple[str, ...], BeforeValidator(words_of)] = ()
    releases: Annotated[str | None, BeforeValidator(_commas)] = None
    options: dict[str, Any]  # by the names of their fields in `Options`

    def filling_in(self, given: Mapping[str, object], command: str) -> Options:
        """An option that is given replaces the file's."""
        chosen = {field: value for field, value in given.items() if value is not None}
        return read_options(self.options | chosen, command)


def read_defaults() -> Defaults:
    tools = read_pyproject(Path.cwd()).get("tool")
    table = tools.get("torchwhen", {}) if isinstance(tools, dict) else {}
    if not isinstance(table, dict):
        raise BadInput(f"{_WHERE}: it should be a table.")
    fields = {flag.name: field for field, flag in FLAGS.items() if flag.in_pyproject}
    known = ["command", "releases", *fields]
    if unknown := [key for key in table if key not in known]:
        raise BadInput(f"{_WHERE}: unknown key {unknown[0]}.{suggestion(unknown[0], known)}")
    options = {field: table.pop(key) for key, field in fields.items() if key in table}
    try:
        defaults = Defaults(**table, options=options)
        passed = [text for text in read_options(options).env if "=" not in text]
    except ValidationError as error:
        raise BadInput(f"{_WHERE}: {first_mistake(error, Defaults)[1]}") from None
    except BadInput as error:
        raise BadInput(f"{_WHERE}: {str(error).removeprefix('--')}") from None
    if passed:  # the project may be a stranger's
        raise BadInput(f"{_WHERE}: env can set {passed[0]}, but only --env can pass yours on.")
    return defaults
