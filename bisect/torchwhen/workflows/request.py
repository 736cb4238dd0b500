"""What was asked for, with the project's defaults filled in."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from torchwhen.attempts.local import LocalLab
from torchwhen.cases.lookup import find_case, find_cases
from torchwhen.cases.making import make_command_case
from torchwhen.common.errors import BadInput
from torchwhen.model.case import Case
from torchwhen.model.options import Options
from torchwhen.model.spec import split_spec
from torchwhen.progress import Progress
from torchwhen.workflows.defaults import read_defaults, words_of
from torchwhen.workflows.session import Session, open_session

Command = str | Sequence[str] | None


@dataclass(frozen=True)
class Request:
    cases: list[Case]
    releases: str | None
    options: Options

    @contextmanager
    def session(self, progress: Progress) -> Iterator[Session[LocalLab]]:
        """One that knows the nightlies, candidates and paths among the releases."""
        with open_session(self.options, progress) as session:
            session.catalogs.include(split_spec(self.releases or session.config.releases)[1])
            yield session


def read_request(
    verb: str,
    names: Sequence[str],
    command: Command,
    releases: str | None,
    options: Mapping[str, object],
) -> Request:
    defaults = read_defaults()
    chosen, project = (
        defaults.filling_in(options, verb),
        _command_case(names, command, defaults.command),
    )
    cases = [project] if project else find_cases(names) if names else []
    return Request(cases, defaults.releases if releases is None else releases, chosen)


def read_one_case(
    verb: str, name: str | None, command: Command, options: Mapping[str, object]
) -> tuple[Case, Options]:
    defaults = read_defaults()
    chosen = defaults.filling_in(options, verb)
    if name is not None and command is not None:
        return find_case(name, _words(command)), chosen
    if project := _command_case([] if name is None else [name], command, defaults.command):
        return project, chosen
    if name is None:
        raise BadInput("Name a case or a file, or give a command after --, such as `-- pytest`.")
    return find_case(name), chosen


def _command_case(names: Sequence[str], command: Command, default: tuple[str, ...]) -> Case | None:
    if command is None:
        return make_command_case(default, Path.cwd()) if default and not names else None
    if names:
        raise BadInput(f"Give {names[0]} or a command after --, not both.")
    return make_command_case(_words(command), Path.cwd())


def _words(command: str | Sequence[str]) -> tuple[str, ...]:
    try:
        return tuple(map(str, words_of(command)))
    except ValueError as error:
        raise BadInput(f"The command cannot be split into words: {error}.") from None
