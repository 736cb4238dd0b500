"""Run a job on this machine, in a fresh process."""

import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from torchwhen.common.files import cache_root
from torchwhen.common.report_files import REPORT
from torchwhen.envs.cache import short_folder
from torchwhen.envs.environment import Environment
from torchwhen.envs.projects import declared_by
from torchwhen.inside.events import read as read_events
from torchwhen.model.attempt import Attempt, Inputs
from torchwhen.model.case import Case
from torchwhen.model.job import Job
from torchwhen.model.results import REACHED, Setup, now
from torchwhen.running import host, inputs, protection, written
from torchwhen.running.compiling import require_headers
from torchwhen.running.judge import judge
from torchwhen.running.launch import Transcripts, launch
from torchwhen.running.masking import mask_for, rewritten
from torchwhen.running.pytest_runs import judge_suite
from torchwhen.running.staging import Staging, models_folder
from torchwhen.running.trace import Event, read_trace
from torchwhen.running.turns import Turn

# How torch complains when its CUDA library is a stand-in and nothing in that was called.
_MISSES_GPU_CODE = re.compile(
    r"ATen_cuda|'\w*CUDA' backend|not linked with support for cuda|CUDA (backend|library) is not"
)


class NeedsWhole(Exception):
    """The script reached for something that its slim build lacks; the message says what."""


class Disturbed(Exception):
    """A signal came while a call was paused for recording, and that may be why the run failed."""


@dataclass(frozen=True)
class Run:
    attempt: Attempt
    inputs: Inputs
    peak_bytes: int
    cut_short_by: str | None = None  # the test at which pytest ended early
    failed_to_import: bool = False
    tests_due: int | None = None


def run_locally(
    job: Job, environment: Environment, work: Path, transcripts: Transcripts, turn: Turn | None
) -> Run:
    case, started_ns, kind = job.case, time.time_ns(), protection.best_for(job)
    with short_folder(work) as tmp:  # DataLoader puts sockets here
        staging = Staging(job, environment, work, tmp, kind)
        stage = staging.stage
        ended = launch(job, stage, transcripts, turn)
    protection.require_confined(ended, kind, job)
    files, events = ended.pop("files"), read_events(str(stage.own / "events"))
    projects = [environment.packages[project.name].files for project in environment.recipe.projects]
    trace = read_trace(ended, events, stage.own, case, staging.script, [stage.cwd, *projects])
    attempt, cut_short_by = judge(trace, job, environment.recipe.build.release), None
    if case.pytest_at:
        attempt, cut_short_by = judge_suite(attempt, trace, chosen=bool(job.only or job.done))
    if environment.kind == "slim":
        said = [trace.stderr, trace.stdout, *(test.message for test in attempt.tests.values())]
        require_headers(environment, stage.venv, said)
        if reached := stage.venv.reached_for():
            raise NeedsWhole(f"{REACHED} {reached}")
        if any(map(_MISSES_GPU_CODE.search, said)):
            raise NeedsWhole(f"{REACHED} torch's CUDA library")
    if files["interrupted"] and attempt.failed and not attempt.hit_a_limit:
        raise Disturbed

    if job.keep:
        written.save(staging, started_ns, job.keep / str(environment.recipe.build.release))
    shorten = _shortener(staging, in_project=bool(case.project))
    mask = mask_for(job, shorten)
    for transcript in transcripts or ():
        mask.rewrite(transcript)
    attempt = replace(
        rewritten(protection.excused(attempt, kind, files["refused"]), lambda t: mask(shorten(t))),
        setup=_setup(job, environment, trace.event("imported") or {}),
        date=now(),
        wrote=tuple(map(shorten, files["changed"])),
    )
    if files["seen"] is None:
        seen = inputs.NEVER_REPLAYED
    else:
        seen = inputs.fingerprints(_users_files(files["seen"], staging, case), started_ns)
    due = (trace.event("selected") or {}).get("count")
    failed_to_import = bool(trace.event("importing")) and not trace.event("imported")
    return Run(attempt, seen, trace.peak_bytes, cut_short_by, failed_to_import, due)


def _users_files(seen: list[list[str]], staging: Staging, case: Case) -> Iterator[tuple[str, Path]]:
    """Without what the attempt's key covers: the script, or a project's files and folders."""
    covered = {staging.mirror.outside(staging.script)}
    if project := case.project:
        covered |= {project.folder / up for file in project.files for up in (file, *file.parents)}
        covered |= set(project.folder.parents)
    models = models_folder()
    for aspect, text in seen:
        path = staging.mirror.outside(Path(text))
        is_mirrored = Path(text).is_relative_to(staging.mirror.root)
        is_cached = path.is_relative_to(cache_root()) and not path.is_relative_to(models)
        is_ours = is_cached or (project and path.name in REPORT)
        if path not in covered and not is_ours and (case.folder or not is_mirrored):
            yield aspect, path


def _shortener(staging: Staging, *, in_project: bool) -> Callable[[str], str]:
    """Paths differ between runs and say who ran them; results get published."""
    stage, script = staging.stage, staging.script
    prefix = stage.environment.recipe.interpreter.path.parent.parent
    short = {
        **({f"{stage.cwd}/": ""} if in_project else {str(script): script.name}),
        str(staging.mirror.root): "",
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
