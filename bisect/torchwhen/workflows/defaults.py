"""[tool.torchwhen] in the current folder's pyproject.toml: defaults for the options."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, ValidationError

from torchwhen.cases.project import read_pyproject
from torchwhen.common.errors import BadInput
from torchwhen.common.validation import Strict, first_mistake
from torchwhen.workflows.options import Options, read_options

_WHERE = "pyproject.toml, [tool.torchwhen]"


def words_of(command: Any) -> Any:
    return shlex.split(command) if isinstance(command, str) else command


def _commas(value: Any) -> Any:
    is_list = isinstance(value, list) and all(isinstance(each, str) for each in value)
    return ",".join(value) if is_list else value


class Defaults(Strict):
    command: Annotated[tuple[str, ...], BeforeValidator(words_of)] = ()
    releases: Annotated[str | None, BeforeValidator(_commas)] = None
    # These are checked as options.
    requirements: Any = Field(default=None, alias="with")
    device: Any = None
    cuda: Any = None
    build: Any = None
    source: Any = None
    runner: Any = None
    env: Any = None
    timeout: Any = None
    threads: Any = None
    threshold: Any = None
    jobs: Any = None

    def options(self, given: Mapping[str, object]) -> Options:
        """An option that is given replaces the file's."""
        own = self.model_dump(exclude={"command", "releases"})
        return read_options(
            own | {name: value for name, value in given.items() if value is not None}
        )


def read_defaults() -> Defaults:
    tools = read_pyproject(Path.cwd()).get("tool")
    try:
        defaults = Defaults.model_validate(
            tools.get("torchwhen", {}) if isinstance(tools, dict) else {}
        )
        passed = [text for text in defaults.options({}).env if "=" not in text]
    except ValidationError as error:
        raise BadInput(f"{_WHERE}: {first_mistake(error, Defaults)[1]}") from None
    except BadInput as error:
        raise BadInput(f"{_WHERE}: {str(error).removeprefix('--')}") from None
    if passed:  # the project may be a stranger's
        raise BadInput(f"{_WHERE}: env can set {passed[0]}, but only --env can pass yours on.")
    return defaults
