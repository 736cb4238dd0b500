"""Lay out a run on disk: its virtual environment, its scratch folder and the worker's order."""

import json
import os
import re
from pathlib import Path

from torchwhen.cases import syntax
from torchwhen.envs.environment import NO_GPU, Environment, driver_variables
from torchwhen.envs.programs import add_programs
from torchwhen.model.job import Job
from torchwhen.running import inputs
from torchwhen.running.scratch import Scratch
from torchwhen.running.stage import Stage

_COMPILE_CACHES = (
    "XDG_CACHE_HOME",
    "TORCHINDUCTOR_CACHE_DIR",
    "TORCH_EXTENSIONS_DIR",
    "TRITON_CACHE_DIR",
    "CUDA_CACHE_PATH",
)
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
_PYTEST_FILES = (
    "conftest.py",
    "pytest.ini",
    "pytest.toml",
    "pyproject.toml",
    "tox.ini",
    "setup.cfg",
)
_NO_FOLDER = Path("/case")


class Staging:
    def __init__(self, job: Job, environment: Environment, work: Path, tmp: Path) -> None:
        self._job, self._environment = job, environment
        case, own = job.case, work / "own"
        literals = [*case.possible_paths, *case.argv, *case.command[1:]]
        names = {name for text in literals for name in re.split(r"[/\s=]", text)}
        names |= set(_PYTEST_FILES if case.pytest_at else ())
        self.scratch = scratch = Scratch(work / "root", names)
        cwd, folder = (Path.cwd(), case.folder) if case.folder else (_NO_FOLDER, _NO_FOLDER)
        self.script = scratch.inside(folder) / self._file_name()
        self.script.parent.mkdir(parents=True)
        if case.project:
            scratch.copy(case.project)
        else:
            self.script.write_text(case.source, encoding="utf-8")
        folders = [cwd, folder] if case.folder else []
        surroundings = _surroundings(" ".join([case.source, *case.command]), folders)
        # pytest looks for these in the folders above, too.
        above = [up / name for up in cwd.parents for name in _PYTEST_FILES if case.pytest_at]
        surroundings += [path.parent for path in above if os.path.lexists(path)]
        surroundings *= job.runner == "local"  # a container sees the user's own folders alone
        self.named = (
            scratch.show(folders, surroundings) + inputs.named_files(folders, literals) + above
        )

        self._write_worker_order(own)
        ours = [own, tmp, work / "venv", environment.torch.folder.parent]
        ours += [*environment.sites, environment.torch_folder]
        settings = {
            "TORCHWHEN_EVENTS": str(own),
            "TORCHWHEN_SCRATCH": f"{scratch.root}/",
            "TORCHWHEN_OWN_FOLDERS": "\n".join(f"{each}/" for each in ours),
        }
        watchers: tuple[str, ...] = ("reads", "command" if case.command else "children")
        if job.probe:
            watchers += (f"probes.{job.probe.module}",)
            settings["TORCHWHEN_PROBE"] = str(job.probe.folder)
        venv = environment.venv(work / "venv", *watchers, settings=settings)
        if case.command:
            add_programs(venv, environment.sites)
        variables = venv.variables | self._variables(own, tmp)
        self.stage = Stage(
            environment, venv, work, own, tmp, scratch.inside(cwd), tuple(folders), variables
        )

    def _file_name(self) -> str:
        # Its folder is first on sys.path, so a report saved as torch.md must not become torch.py.
        case = self._job.case
        is_script = case.typed.endswith(".py") and not case.command
        return f"{Path(case.name).name}.py" if is_script or not case.folder else "pasted.py"

    def _write_worker_order(self, own: Path) -> None:
        job, case = self._job, self._job.case
        own.mkdir()
        for name in ("events", "stacks"):
            (own / name).touch()
        skips_guard = case.kernel and syntax.guard_only_calls_kernel(syntax.parse(case.source))
        # An absolute path into the project would lead out of the scratch folder.
        mirrored = f"{self.script.parent}/"
        command = [word.replace(f"{case.folder}/", mirrored) for word in case.command]
        if at := case.pytest_at:
            command[at:at] = ["-p", "torchwhen_inside.tests"]
        order = {
            "path": str(self.script),
            "folder": str(self.script.parent),
            "args": case.argv,
            "module": "__kernel__" if skips_guard else "__main__",
            "kernel": case.kernel,
            "leak": job.repeats_the_script,
            "measured": job.measured,
            "torch_folder": str(self._environment.torch_folder),
            "command": command,
            "only": job.only,
            "done": job.done,
        }
        (own / "job.json").write_text(json.dumps(order))

    def _variables(self, own: Path, tmp: Path) -> dict[str, str]:
        job = self._job
        variables = {
            "HOME": str(self.scratch.inside(Path.home())),
            "USER": "torchwhen",  # torch.compile asks, and a container's user may have no name
            "TMPDIR": str(tmp),
            "PYTHONUNBUFFERED": "1",  # a crash must not swallow what was printed
            "PYTHONHASHSEED": "0",
        }
        variables |= {name: str(own / "cache" / name.lower()) for name in _COMPILE_CACHES}
        if job.threads:
            variables |= dict.fromkeys(_THREAD_VARIABLES, str(job.threads))
        if job.device == "cpu":
            return variables | job.variables | NO_GPU
        return variables | driver_variables() | job.variables


def _surroundings(source: str, folders: list[Path]) -> list[Path]:
    """The other folders that the script may reach by a relative path or from its home."""
    climbs = re.search(r"\.\.[/'\"]|parent|dirname|pardir", source)
    above = [parent for folder in folders for parent in folder.parents] if climbs else []
    return above + [Path.home()] * bool(folders and re.search(r"['\"]~|(?i:home)", source))
