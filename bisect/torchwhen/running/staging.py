"""Lay out a run on disk: its environment, its view of the user's files and its orders."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path

from torchwhen.cases import syntax
from torchwhen.common.files import cache_root, typed_path
from torchwhen.common.secrets import secrets_among
from torchwhen.envs.environment import NO_GPU, Environment, driver_variables
from torchwhen.envs.programs import add_programs
from torchwhen.model.job import Job
from torchwhen.running.mirror import Mirror
from torchwhen.running.protection import Protection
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
_MODEL_CACHES = {"HF_HOME": "huggingface", "TORCH_HOME": "torch"}  # kept from run to run
# How this host reaches a model hub. None of them is a token.
_HUB_SETTINGS = re.compile(
    r"HF_ENDPOINT|HF_HUB_(OFFLINE|DISABLE_XET|\w+_TIMEOUT)|SSL_CERT_(FILE|DIR)|\w+_CA_BUNDLE"
)
_NO_FOLDER = Path("/case")
# What a run reads here is part of the host, and is not recorded.
_SYSTEM = (
    *("/proc", "/sys", "/dev", "/etc", "/bin", "/lib", "/lib64"),
    *(f"{usr}/{n}" for usr in ("/usr", "/usr/local") for n in ("bin", "lib", "share", "include")),
)


class Staging:
    def __init__(
        self, job: Job, environment: Environment, work: Path, tmp: Path, protection: Protection
    ) -> None:
        self._job, self._environment, self._protection = job, environment, protection
        self._work, self._own, self._tmp = work, work / "own", tmp
        case = job.case
        self._folders = list(dict.fromkeys([Path.cwd(), case.folder])) if case.folder else []
        may_link = protection == "landlock" or job.runner == "docker"
        self.mirror = Mirror(work / "root", job.writable, may_link=may_link)
        self._in_place = protection == "overlay" and bool(case.folder)
        self.script = self._seen_as(case.folder or _NO_FOLDER) / self._file_name()
        for folder in (self._own, self.mirror.root):
            folder.mkdir()
        self._lay_out_files()
        self._write_worker_order()

        settings = {"TORCHWHEN_EVENTS": str(self._own)}
        watchers = ["command" if case.command else "children"]
        if job.probe:
            watchers.append(f"probes.{job.probe.module}")
            settings["TORCHWHEN_PROBE"] = str(job.probe.folder)
        venv = environment.venv(work / "venv", *watchers, settings=settings)
        if case.command:
            add_programs(venv, environment.sites)
        cwd = self._seen_as(Path.cwd() if case.folder else _NO_FOLDER)
        variables = venv.variables | self._variables()
        shown, confinement = tuple(self._folders), self._confinement()
        self.stage = Stage(
            environment, venv, work, self._own, tmp, cwd, shown, variables, confinement
        )

    def _seen_as(self, real: Path) -> Path:
        return real if self._in_place else self.mirror.inside(real)

    def _lay_out_files(self) -> None:
        case = self._job.case
        (self._own / "source").write_text(case.source, encoding="utf-8")
        if self._in_place:
            if self._is_writable(self.script) and not case.command:
                self._spare_the_real_script()
            return
        if not case.folder:
            for folder in (_NO_FOLDER, Path.home()):
                self.mirror.inside(folder).mkdir(parents=True, exist_ok=True)
        elif self._job.runner == "docker":
            self.mirror.show_to_a_container(self._folders)
        else:
            self.mirror.show(self._folders, self._named_paths())
        if case.command:
            return
        if self.script.parent.resolve() != self.script.parent:  # its folder is really writable
            self.script = self._own / self.script.name
        self.script.unlink(missing_ok=True)
        self.script.write_text(case.source, encoding="utf-8")

    def _is_writable(self, path: Path) -> bool:
        return any(path.is_relative_to(each) for each in self._job.writable)

    def _spare_the_real_script(self) -> None:
        """There, writing the script that runs would really replace the user's own."""
        source = self._job.case.source.encode()
        if not (self.script.is_file() and self.script.read_bytes() == source):
            self.script = self._own / self.script.name
            self.script.write_bytes(source)

    def _named_paths(self) -> list[Path]:
        """Outside the folders that it works in. pytest looks for its own files above them."""
        case = self._job.case
        texts = [text.rpartition("=")[2] for text in (*case.possible_paths, *case.argv)]
        relative = [typed_path(text) for text in texts if text.startswith(("../", "~/"))]
        paths = [folder / path for folder in self._folders for path in relative]
        if case.pytest_at:
            paths += [up / name for up in Path.cwd().parents for name in _PYTEST_FILES]
        named = (Path(os.path.realpath(path)) for path in paths if os.path.lexists(path))
        return [path for path in named if path not in Path.cwd().parents]

    def _own_folders(self) -> list[Path]:
        """Those that it really writes to. In its layers, Python keeps bytecode for the next run."""
        python = self._environment.recipe.interpreter.path.parent.parent
        folders = [self._own, self._tmp, self._work / "venv"]
        folders += [layer.files for layer in self._environment.layers]
        if python.is_relative_to(cache_root()):
            folders.append(python)
        if self._job.probe:
            folders.append(self._job.probe.folder)
        return folders

    def _confinement(self) -> dict[str, object]:
        job, environment = self._job, self._environment
        own = [*self._own_folders(), self.mirror.root, models_folder()]
        shared = ["/dev/shm"] if self._protection != "overlay" else []
        if job.runner == "docker":
            shared += ["/tmp", "/var/tmp"]  # the container's own
        python = environment.recipe.interpreter.path.parent.parent
        hosts: list[str | Path] = [
            *_SYSTEM,
            python / "lib",
            *environment.sites,
            environment.torch_folder,
        ]
        is_spared = self._is_writable(self.script) or self.script.is_relative_to(self._own)
        is_laid_over = self._in_place and not job.case.command and not is_spared
        protection = {
            "kind": self._protection,
            "layer": self._work / "layer",
            "mirror": self.mirror.root,
            "folders": self._folders,
            "home": Path.home(),
            "writable": job.writable,
            "cache": cache_root(),
            "own": own + self._apart_from_the_users(shared),
            "tmp": self._tmp,
            "script": self.script if is_laid_over else None,
            "source": self._own / "source",
        }
        ignored = self._own_folders() + self._apart_from_the_users(hosts)
        return {"protection": protection, "ignored": ignored, "watched": job.watched}

    def _apart_from_the_users(self, paths: Sequence[str | Path]) -> list[Path]:
        return [Path(p) for p in paths if not any(f.is_relative_to(p) for f in self._folders)]

    def _file_name(self) -> str:
        # Its folder is first on sys.path, so a report saved as torch.md must not become torch.py.
        case = self._job.case
        is_script = case.typed.endswith(".py") and not case.command
        return f"{Path(case.name).name}.py" if is_script or not case.folder else "pasted.py"

    def _write_worker_order(self) -> None:
        job, case, own = self._job, self._job.case, self._own
        (own / "events").touch()
        skips_guard = case.kernel and syntax.guard_only_calls_kernel(syntax.parse(case.source))
        # An absolute path into the project would lead out of the mirror.
        mirrored = f"{self._seen_as(case.folder or _NO_FOLDER)}/"
        command = [word.replace(f"{case.folder}/", mirrored) for word in case.command]
        if at := case.pytest_at:
            command[at:at] = ["-p", "torchwhen_inside.tests"]
        passing = [self.mirror.root, *self._own_folders(), *self._environment.sites]
        order = {
            "path": str(self.script),
            "folder": mirrored.removesuffix("/") or "/",
            "args": case.argv,
            "module": "__kernel__" if skips_guard else "__main__",
            "kernel": case.kernel,
            "leak": job.repeats_the_script,
            "measured": job.measured,
            "torch_folder": str(self._environment.torch_folder),
            "command": command,
            "only": job.only,
            "done": job.done,
            "ranks": case.ranks,
            "seed": job.seeded,
            "secrets": list(secrets_among(job.variables)),
            "thrown_away": "/" if self._protection == "overlay" else f"{self.mirror.root}/",
            "writable": [f"{path}/" for path in job.writable],
            "own_folders": sorted((f"{each}/" for each in passing), key=len, reverse=True),
        }
        (own / "job.json").write_text(json.dumps(order))

    def _variables(self) -> dict[str, str]:
        job, own, tmp = self._job, self._own, self._tmp
        variables = {
            "HOME": str(self._seen_as(Path.home())),
            "USER": "torchwhen",  # torch.compile asks, and a container's user may have no name
            "TMPDIR": str(tmp),
            "PYTHONUNBUFFERED": "1",  # a crash must not swallow what was printed
            "PYTHONHASHSEED": "0",
        }
        variables |= {name: str(own / "cache" / name.lower()) for name in _COMPILE_CACHES}
        variables |= {name: str(models_folder() / folder) for name, folder in _MODEL_CACHES.items()}
        variables |= hub_settings()
        if job.threads:
            variables |= dict.fromkeys(_THREAD_VARIABLES, str(job.threads))
        if job.device == "cpu":
            return variables | job.variables | NO_GPU
        return variables | driver_variables() | job.variables


def models_folder() -> Path:
    (folder := cache_root() / "torchwhen-models").mkdir(exist_ok=True)
    return folder


def hub_settings() -> dict[str, str]:
    return {name: text for name, text in os.environ.items() if _HUB_SETTINGS.fullmatch(name)}
