"""Run a job on this machine, in a fresh process."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from torchwhen.envs.cache import short_folder
from torchwhen.envs.environment import Environment
from torchwhen.envs.projects import declared_by
from torchwhen.inside.events import read as read_events
from torchwhen.model.attempt import Attempt
from torchwhen.model.job import Job
from torchwhen.model.results import Setup, now
from torchwhen.running import host, inputs
from torchwhen.running.code import Code
from torchwhen.running.compiling import require_headers
from torchwhen.running.judge import judge
from torchwhen.running.launch import Transcripts, launch
from torchwhen.running.pytest_runs import judge_suite
from torchwhen.running.scratch import Scratch
from torchwhen.running.stage import Stage
from torchwhen.running.staging import Staging
from torchwhen.running.trace import Event, Trace
from torchwhen.running.turns import Turn

# How torch complains when its CUDA library is a stand-in and nothing in that was called.
_MISSES_GPU_CODE = re.compile(
    r"ATen_cuda|'\w*CUDA' backend|not linked with support for cuda|CUDA (backend|library) is not"
)


class NeedsWhole(Exception):
    """The script reached for something that its slim build lacks; the message says what."""


@dataclass(frozen=True)
class Run:
    attempt: Attempt
    inputs: inputs.Inputs
    peak_bytes: int
    cut_short_by: str | None = None  # the test at which pytest ended early
    failed_to_import: bool = False
    tests_due: int | None = None


def run_locally(
    job: Job, environment: Environment, work: Path, transcripts: Transcripts, turn: Turn | None
) -> Run:
    case, started_ns = job.case, time.time_ns()
    with short_folder(work) as tmp:  # DataLoader puts sockets here
        staging = Staging(job, environment, work, tmp)
        stage, scratch, script = staging.stage, staging.scratch, staging.script
        ended = launch(job, stage, transcripts, turn)
    events = read_events(str(stage.own / "events"))
    pid = next((event["pid"] for event in events if event["event"] == "started"), None)
    projects = [environment.packages[project.name].files for project in environment.recipe.projects]
    trace = Trace(
        **ended,
        code=Code(case, script, [stage.cwd, *projects]),
        events=[event for event in events if case.command or event["pid"] == pid],
        others=[event for event in events if not case.command and event["pid"] != pid],
        stacks=(stage.own / "stacks").read_text(errors="replace"),
    )
    attempt, cut_short_by = judge(trace, job, environment.recipe.build.release), None
    if case.pytest_at:
        attempt, cut_short_by = judge_suite(attempt, trace, chosen=bool(job.only or job.done))
    if environment.kind == "slim":
        said = [trace.stderr, trace.stdout, *(test.message for test in attempt.tests.values())]
        require_headers(environment, stage.venv, said)
        if reached := stage.venv.reached_for():
            raise NeedsWhole(f"it reached for {reached}")
        if any(map(_MISSES_GPU_CODE.search, said)):
            raise NeedsWhole("it reached for torch's CUDA library")

    def paths(*kinds: str) -> list[Path]:
        return [Path(event["path"]) for event in events if event["event"] in kinds]

    read = {*staging.named, *(scratch.outside(p) for p in paths("read", "listed") if p != script)}
    if case.project:  # its fingerprint covers what is in its folders, and ignores what it should
        folders = {case.project.folder / up for file in case.project.files for up in file.parents}
        read -= {*folders, *case.project.folder.parents}
    written = [path.resolve() for path in paths("wrote")]
    shorten = _shortener(stage, script, scratch, in_project=bool(case.project))
    attempt = replace(
        _shortened(attempt, shorten),
        setup=_setup(job, environment, trace.event("imported") or {}),
        date=now(),
        wrote=tuple(shorten(str(p)) for p in written if not p.is_relative_to(work)),
    )
    fingerprints = inputs.fingerprints(sorted(read), started_ns)
    due = (trace.event("selected") or {}).get("count")
    failed_to_import = bool(trace.event("importing")) and not trace.event("imported")
    return Run(attempt, fingerprints, trace.peak_bytes, cut_short_by, failed_to_import, due)


def _shortened(attempt: Attempt, shorten: Callable[[str], str]) -> Attempt:
    texts = ("detail", "message", "stack", "stdout", "stderr")
    changed: dict[str, Any] = {n: shorten(text) for n in texts if (text := getattr(attempt, n))}
    tests = {name: _shortened(test, shorten) for name, test in attempt.tests.items()}
    return replace(attempt, **changed, tests=tests)


def _shortener(
    stage: Stage, script: Path, scratch: Scratch, *, in_project: bool
) -> Callable[[str], str]:
    """Paths differ between runs and say who ran them; results get published."""
    prefix = stage.environment.recipe.interpreter.path.parent.parent
    short = {
        **({f"{stage.cwd}/": ""} if in_project else {str(script): script.name}),
        str(scratch.root): "",
        **{str(folder): "<scratch>" for folder in (stage.work, stage.tmp)},
        **{f"{site}/": "" for site in stage.environment.sites},
        f"{prefix}/lib/": "",
    }
    home = re.escape(str(Path.home())) + r"(?![\w.-])" if Path.home().name else "(?!)"

    def shorten(text: str) -> str:
        for path, name in short.items():
            text = text.replace(path, name)
        return re.sub(rf"(?<![\w.-]){home}", "~", text).encode(errors="replace").decode()

    return shorten


def _setup(job: Job, environment: Environment, imported: Event) -> Setup:
    recipe = environment.recipe
    return Setup(
        build=environment.kind,
        whole_because=environment.whole_because,
        wheel="" if recipe.build.installed else recipe.build.filename,
        source=recipe.build.source,
        cuda=imported.get("cuda"),
        cuda_variant=recipe.build.variant,
        declared_torch=declared_by(recipe, job.case.project),
        runner=job.runner,
        commit=imported.get("commit"),
        python=recipe.interpreter.version,
        dependencies=recipe.dependencies,
        host=host.description(),
    )
