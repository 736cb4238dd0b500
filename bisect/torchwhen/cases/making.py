"""A text or a command becomes a case."""

import ast
import re
import shlex
import textwrap
import warnings
from dataclasses import replace
from pathlib import Path

from torchwhen.cases import syntax
from torchwhen.cases.metadata import read_metadata
from torchwhen.cases.pasted import gpu, make_script, moving
from torchwhen.cases.project import requires_python, take_snapshot
from torchwhen.common.errors import BadInput
from torchwhen.common.text import without_credentials
from torchwhen.model.case import Case
from torchwhen.model.release import OLDEST_PYTHON, allowed_pythons
from torchwhen.model.settings import Metadata

_CLOCKS = re.compile(
    r"\b(time|timeit|datetime|timeout|alarm|benchmark|profiler|psutil|tqdm|logging)\b"
)
_SHARED_THINGS = re.compile(r"(?i)distributed|socket|subprocess|\b(rpc|port)\b|_port|://|['\"]/\w")


def make_case(text: str, name: str, typed: str, folder: Path | None) -> Case:
    shown = "standard input" if typed == "-" else typed
    try:
        script = make_script(text)
    except BadInput as error:
        raise BadInput(f"{shown}: {error}") from None
    source = script.source.replace("\r\n", "\n").replace("\r", "\n")
    for kind in ("mps", "xpu"):
        if line := gpu.device_line(source, kind):
            raise BadInput(f"{shown} needs an {kind} device (line {line}); only cpu and cuda run.")
    metadata = read_metadata(source, shown)
    with warnings.catch_warnings(action="ignore"):
        oldest = syntax.oldest_python(source, tree := syntax.parse(source))
    allowed = metadata.requires_python
    pythons = allowed_pythons(allowed, oldest)
    if not pythons:
        raise BadInput(f"{shown}: no Python that can run it fits requires-python {allowed}.")
    code = re.sub(r"(?m)^\s*#.*", "", source)  # the metadata has a link and a timeout
    return Case(
        *(name, typed, source, folder, metadata, pythons, script.edits),
        claims=script.claims,
        ranks=script.launch.ranks,
        arguments=script.launch.arguments,
        docstring=ast.get_docstring(tree) or "",
        kernel=syntax.defines_kernel(tree),
        cuda_line=gpu.cuda_line(source),
        possible_paths=tuple(syntax.possible_paths(tree)),
        catches_gpu_errors=syntax.catches_gpu_errors(tree),
        reads_a_clock=bool(_CLOCKS.search(code)) or _imports_a_neighbour(source, folder),
        can_run_beside_itself=not _SHARED_THINGS.search(code),
    )


def on_cpu(case: Case) -> Case:
    """The same case for a host with no GPU, marked `moved_to_cpu` if it had to be rewritten.

    One that does something only a GPU can do is not rewritten, and has a `cuda_line`.
    """
    if not case.cuda_line and any(word.rpartition("=")[2] == "cpu" for word in case.arguments):
        return case  # it was told to use the CPU
    moved = moving.move_to_cpu(case.source, case.ranks)
    if moved.stuck_at:
        return replace(case, cuda_line=case.cuda_line or moved.stuck_at)
    arguments = tuple(map(moving.move_argument, case.arguments))
    if (moved.source, arguments) == (case.source, case.arguments):
        return case
    return replace(
        case,
        source=moved.source,
        arguments=arguments,
        moved_to_cpu=True,
        cuda_line=None,
        catches_gpu_errors=False,
    )


def _imports_a_neighbour(source: str, folder: Path | None) -> bool:
    names = re.findall(r"(?m)^\s*(?:import|from) +(\w+)", source)
    return any((folder / f"{n}{end}").exists() for n in names for end in ("", ".py") if folder)


def make_command_case(words: tuple[str, ...], folder: Path) -> Case:
    if not words or not words[0] or any("\0" in word for word in words):
        raise BadInput("Give a command after --, such as `-- pytest`.")
    typed = without_credentials(shlex.join(words)).replace(f"{folder}/", "")
    name = textwrap.shorten(typed, 60, placeholder=" ...")
    if re.match(r"\w+=", words[0]):
        raise BadInput(
            f"The command is not run by a shell. Use --env for {words[0].split('=')[0]}."
        )
    pythons = allowed_pythons(requires_python(folder), OLDEST_PYTHON)
    if not pythons:
        raise BadInput("pyproject.toml: no Python from 3.6 on fits requires-python.")
    project = take_snapshot(folder)
    return Case(name, typed, "", folder, Metadata(), pythons, command=words, project=project)
