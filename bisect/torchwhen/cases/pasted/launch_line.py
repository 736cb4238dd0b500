"""How a report says to start its script: `OMP_NUM_THREADS=1 torchrun ... repro.py --size 3`."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from .passages import Passage, Role
from .tone import Tone, tone

_LAUNCHER = r"torchrun|torch\.distributed\.(?:launch|run)"
_COMMAND = re.compile(
    r"(?<![\w=-])(?P<variables>(?:[A-Z_][A-Z_\d]*=\S{0,200} +){0,9})"
    rf"(?P<program>(?:{_LAUNCHER}|python[\d.]*)(?: +[^\s`]+){{0,30}}?) +"
    r"(?P<script>[\w./~-]{1,200}\.py)\b(?P<arguments>(?: +[^`\n]*)?)"
)
_NOT_THE_SCRIPT = re.compile(r"(?:collect_env|setup)\.py")
_READS_ARGUMENTS = re.compile(
    r"\b(?:argv|argparse|click|fire|typer|absl|tyro|unittest|run_tests)\b"
)
_NEEDS_ARGUMENTS = re.compile(r"required=True|add_argument\(\s*['\"]\w[^)\n]*\)|argv\[\d\]")
_OPTIONAL_ARGUMENTS = re.compile(r"len\((?:sys\.)?argv\)|nargs=['\"][?*]")
_PLACEHOLDER = re.compile(r"^\[|<\w|\.\.\.|\$|path/to|\{\w")
_SHELL_OPERATOR = re.compile(r"(?:^| )(?:\d?>|[|;&#])")
# Those that change what torch computes. Those that only make it log more are left out.
_TORCH_VARIABLE = re.compile(
    r"(?!\w*(?:LOG|DEBUG|VERBOSE|TRACE|_DIR|HOME|REPRO))(?:(?:PY)?TORCH|ATEN|OMP|MKL|DNNL|ONEDNN)\w+"
)
_USUAL_RANKS = 2  # where the report gives no number, or says one for each GPU


@dataclass(frozen=True)
class Launch:
    ranks: int = 0
    arguments: tuple[str, ...] = ()
    variables: tuple[tuple[str, str], ...] = ()


def read_launch(passages: Sequence[Passage], source: str, *, is_report: bool) -> Launch:
    """Where commands disagree and the text does not say which one fails, only ranks are taken."""
    commands = list(_commands(passages, source))
    failing = [launch for launch, said in commands if said is Tone.BAD]
    launches = failing or [launch for launch, said in commands if said is None]
    ranks = next((launch.ranks for launch in launches if launch.ranks), 0)
    if not commands and "init_process_group" in source:
        ranks = _USUAL_RANKS if any(re.search(_LAUNCHER, p.text) for p in passages) else 0
    if re.search(r"\.spawn\(|\bProcess\(", source) and "RANK" not in source:
        ranks = 0  # it starts its own processes
    if len({(launch.arguments, launch.variables) for launch in launches}) != 1:
        return Launch(ranks)
    # The docstring of a program that runs without arguments only gives an example of some.
    is_needed = _NEEDS_ARGUMENTS.search(source) and not _OPTIONAL_ARGUMENTS.search(source)
    if not (is_report or is_needed):
        return Launch(ranks)
    return Launch(ranks, launches[0].arguments, launches[0].variables)


def _commands(passages: Sequence[Passage], source: str) -> Iterator[tuple[Launch, Tone | None]]:
    reads_arguments = bool(_READS_ARGUMENTS.search(source))
    count = 0
    for passage in passages:
        for row in (
            re.sub(r" *\\\n\s*", " ", passage.text).split("\n") if ".py" in passage.text else ()
        ):
            found = _COMMAND.search(row) if ".py" in row else None
            if not found or _NOT_THE_SCRIPT.search(found["script"]):
                continue
            is_launcher = re.search(_LAUNCHER, found["program"])
            if not is_launcher and not re.fullmatch(r"python[\d.]*(?: +-\w)*", found["program"]):
                continue
            typed = _SHELL_OPERATOR.split(found["arguments"])[0]
            around = row[: found.start()] + " " + row[found.start("arguments") + len(typed) :]
            in_a_sentence = passage.is_words and bool(
                re.search(r"\w+ \w+ $", row[: found.start()][-40:])
            )
            arguments = (
                _arguments(typed, source, in_a_sentence=in_a_sentence) if reads_arguments else ()
            )
            pairs = (word.partition("=") for word in found["variables"].split())
            variables = tuple(
                (k, v.strip("\"'")) for k, _, v in pairs if _TORCH_VARIABLE.fullmatch(k)
            )
            if arguments is not None:
                said = tone(around) or (tone(passage.lead) if passage.role is Role.OUTPUT else None)
                yield (
                    Launch(_ranks(found["program"]) if is_launcher else 0, arguments, variables),
                    said,
                )
            if (count := count + 1) > 100:
                return


def _ranks(program: str) -> int:
    each = re.search(r"--nproc(?:[_-]per[_-]node)?[ =]+(\S+)", program)
    nodes = re.search(r"--nnodes[ =]+([1-9])\b", program)
    if each and not re.fullmatch(r"[1-9]\d?", each[1]):
        return _USUAL_RANKS
    return (int(each[1]) if each else 1) * (int(nodes[1]) if nodes else 1)


def _arguments(typed: str, source: str, *, in_a_sentence: bool) -> tuple[str, ...] | None:
    """None if they are another script's."""
    try:
        words = shlex.split(typed)
    except ValueError:
        return ()
    if in_a_sentence:  # it goes on after the command, so only options and their values count
        kept = 0
        while kept < len(words) and (
            words[kept][:1] == "-" or (kept and words[kept - 1][:1] == "-")
        ):
            kept += 1
        words = [re.sub(r"[.,:]$", "", word) for word in words[:kept]]
    if any(_PLACEHOLDER.search(word) or "\0" in word for word in words):
        return ()
    options = (word[2:].partition("=")[0] for word in words if word.startswith("--"))
    if "add_argument" in source and any(option not in source for option in options):
        return None
    return tuple(words)
