"""Run a job on this machine, in a fresh process."""

import json
import re
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from torchwhen.cases import syntax
from torchwhen.envs.environment import NO_GPU, Environment, driver_variables
from torchwhen.envs.venv import Venv
from torchwhen.results import Setup, now
from torchwhen.running import host, inputs
from torchwhen.running.attempt import Attempt
from torchwhen.running.job import Job
from torchwhen.running.judge import judge
from torchwhen.running.launch import Stage, Transcripts, launch
from torchwhen.running.scratch import Scratch
from torchwhen.running.trace import Event, Trace, read_events
from torchwhen.running.turns import Turn

_COMPILE_CACHES = (
    "XDG_CACHE_HOME",
    "TORCHINDUCTOR_CACHE_DIR",
    "TORCH_EXTENSIONS_DIR",
    "TRITON_CACHE_DIR",
    "CUDA_CACHE_PATH",
)
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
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


def run_locally(
    job: Job, environment: Environment, work: Path, transcripts: Transcripts, turn: Turn | None
) -> Run:
    case, started_ns = job.case, time.time_ns()
    venv = environment.venv(work / "venv", "inputs")
    literals = [*syntax.possible_paths(case.tree), *case.chosen.args]
    scratch = Scratch(work / "root", {n for text in literals for n in re.split(r"[/\s=]", text)})
    cwd, folder = (Path.cwd(), case.folder) if case.folder else (Path("/case"), Path("/case"))
    script = scratch.inside(folder) / _file_name(job)
    script.parent.mkdir(parents=True)
    script.write_text(case.source, encoding="utf-8")
    folders = [cwd, folder] if case.folder else []
    named = scratch.show(folders, _surroundings(case.source, folders))
    named += inputs.named_files(folders, literals)

    own = work / "own"
    _write_worker_order(job, environment, script, own)
    # Not under `work`: DataLoader puts sockets here, and a socket's path has only 107 bytes.
    with tempfile.TemporaryDirectory(prefix="tw", ignore_cleanup_errors=True) as tmp:
        variables = _variables(job, environment, venv, own, Path(tmp), scratch)
        stage = Stage(
            environment, venv, work, own, Path(tmp), scratch.inside(cwd), tuple(folders), variables
        )
        ended = launch(job, stage, transcripts, turn)
    events = read_events(own / "events")
    pid = next((event["pid"] for event in events if event["event"] == "started"), None)
    trace = Trace(
        **ended,
        script=str(script),
        events=[event for event in events if event["pid"] == pid],
        stacks=(own / "stacks").read_text(errors="replace"),
    )
    if environment.kind == "slim":
        if reached := venv.reached_for():
            raise NeedsWhole(f"it reached for {reached}")
        if _MISSES_GPU_CODE.search(trace.stderr + trace.stdout):
            raise NeedsWhole("it reached for torch's CUDA library")

    def paths(*kinds: str) -> list[Path]:
        return [Path(event["path"]) for event in events if event["event"] in kinds]

    read = {*named, *(scratch.outside(path) for path in paths("read", "listed") if path != script)}
    written = [path.resolve() for path in paths("wrote")]
    shorten = _shortener(environment, [work, Path(tmp)], script, scratch)
    attempt = judge(trace, job, environment.recipe.build.release)
    texts = ("detail", "message", "stack", "stdout", "stderr")
    shortened: dict[str, Any] = {name: shorten(getattr(attempt, name)) for name in texts}
    attempt = replace(
        attempt,
        **shortened,
        setup=_setup(job, environment, trace.event("imported") or {}),
        date=now(),
        wrote=tuple(shorten(str(p)) for p in written if not p.is_relative_to(work)),
    )
    return Run(attempt, inputs.fingerprints(sorted(read), started_ns), trace.peak_bytes)


def _surroundings(source: str, folders: list[Path]) -> list[Path]:
    """The other folders that the script may reach by a relative path or from its home."""
    climbs = re.search(r"\.\.[/'\"]|parent|dirname|pardir", source)
    above = [parent for folder in folders for parent in folder.parents] if climbs else []
    return above + [Path.home()] * bool(folders and re.search(r"['\"]~|(?i:home)", source))


def _file_name(job: Job) -> str:
    # Its folder comes first on sys.path, so a report saved as torch.md must not become torch.py.
    stem = Path(job.case.name).name
    return f"{stem}.py" if job.case.typed.endswith(".py") or not job.case.folder else "pasted.py"


def _write_worker_order(job: Job, environment: Environment, script: Path, own: Path) -> None:
    case = job.case
    own.mkdir()
    for name in ("events", "stacks"):
        (own / name).touch()
    skips_guard = case.kernel and syntax.guard_only_calls_kernel(case.tree)
    order = {
        "path": str(script),
        "folder": str(script.parent),
        "args": case.chosen.args,
        "module": "__kernel__" if skips_guard else "__main__",
        "kernel": case.kernel,
        "leak": job.metric == "leak",
        "measured": job.measured,
        "torch_folder": str(environment.torch.files.resolve()),
    }
    (own / "job.json").write_text(json.dumps(order))


def _variables(
    job: Job, environment: Environment, venv: Venv, own: Path, tmp: Path, scratch: Scratch
) -> dict[str, str]:
    ours = [own, tmp, venv.marks.parent, environment.torch.folder.parent]
    variables = venv.variables | {
        "HOME": str(scratch.inside(Path.home())),
        "USER": "torchwhen",  # torch.compile asks, and a container's user may have no name
        "TMPDIR": str(tmp),
        "PYTHONUNBUFFERED": "1",  # a crash must not swallow what was printed
        "PYTHONHASHSEED": "0",
        "TORCHWHEN_EVENTS": str(own),
        "TORCHWHEN_SCRATCH": f"{scratch.root}/",
        "TORCHWHEN_OWN_FOLDERS": "\n".join(f"{folder}/" for folder in ours),
    }
    variables |= {name: str(own / "cache" / name.lower()) for name in _COMPILE_CACHES}
    if job.threads:
        variables |= dict.fromkeys(_THREAD_VARIABLES, str(job.threads))
    if job.device == "cpu":
        return variables | job.variables | NO_GPU
    return variables | driver_variables() | job.variables


def _shortener(
    environment: Environment, temporary: list[Path], script: Path, scratch: Scratch
) -> Callable[[str], str]:
    """Paths differ between runs and say who ran them; results get published."""
    prefix = environment.recipe.interpreter.path.parent.parent
    short = {
        str(script): script.name,
        str(scratch.root): "",
        **{str(folder): "<scratch>" for folder in temporary},
        **{f"{layer.files}/": "" for layer in environment.layers},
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
        wheel=recipe.build.filename,
        source=recipe.build.source,
        cuda=imported.get("cuda"),
        cuda_variant=recipe.build.variant,
        runner=job.runner,
        commit=imported.get("commit"),
        python=recipe.interpreter.version,
        dependencies=recipe.dependencies,
        host=host.description(),
    )
