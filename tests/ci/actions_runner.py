"""Runs a workflow's own `run:` commands here, in order, with folders for GitHub's services.

It knows only the syntax and the outside actions that this repository uses.

    python tests/ci/actions_runner.py FOLDER [INPUT=VALUE ...]

runs the scheduled matrix on clean clones. A second run in FOLDER finds the first one's caches.
"""

import os
import re
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

import yaml

ROOT = Path(__file__).resolve().parents[2]
_TOKEN = re.compile(r"'[^']*'|&&|\|\||!(?!=)|[A-Za-z][\w.-]*\(?")
_OPERATORS = {"&&": " and ", "||": " or ", "!": " not "}


def read(path):
    return yaml.load(path.read_text(), yaml.BaseLoader)


def evaluate(expression, context):
    def as_python(token):
        if token[0].startswith("'") or token[0].endswith("("):
            return token[0]
        if token[0] in _OPERATORS:
            return _OPERATORS[token[0]]
        value = context
        for name in token[0].split("."):
            value = value.get(name, "") if value else ""
        return repr(value)

    functions = {
        "always": lambda: True,
        "cancelled": lambda: False,
        "startsWith": str.startswith,
        "hashFiles": lambda name: "found" * (context["workspace"] / name).exists(),
    }
    return eval(f"({_TOKEN.sub(as_python, expression)})", functions)


def filled(texts, context):
    def value(match):
        result = evaluate(match[1], context)
        return str(result).lower() if isinstance(result, bool) else result

    return {name: re.sub(r"\$\{\{(.*?)\}\}", value, text) for name, text in texts.items()}


def is_due(step, context, failed):
    condition = step.get("if", "'yes'").removeprefix("${{").removesuffix("}}")
    despite_failure = "always()" in condition or "cancelled()" in condition
    return (despite_failure or not failed) and evaluate(condition, context)


def copy(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    (shutil.copytree if source.is_dir() else shutil.copy)(source, target)


@dataclass
class Run:
    """One run of a workflow. Runs in the same folder share their caches."""

    folder: Path
    checkout: Path = ROOT
    event: str = "workflow_dispatch"
    install: bool = True  # or else use the torchwhen that is running this
    lost_shard: str = ""
    log: str = ""
    results: dict = field(default_factory=dict)

    def __post_init__(self):
        self.id = str(time.time_ns())
        self.workspace, self.temp = self.folder / "workspace", self.folder / "temp"
        self.artifacts, self.summary = self.folder / self.id, self.folder / f"{self.id}.md"
        self.artifacts.mkdir(parents=True)

    def workflow(self, workflow, **inputs):
        github = {"run_id": self.id, "run_attempt": "1", "event_name": self.event}
        github |= {"ref_name": "main", "event": {"repository": {"default_branch": "main"}}}
        context = {"github": github, "inputs": inputs, "needs": {}, "workspace": self.workspace}
        context["env"] = filled(workflow.get("env", {}), context)
        for name, job in workflow["jobs"].items():
            shards = job.get("strategy", {}).get("matrix", {}).get("shard", [""])
            for shard in shards if is_due(job, context, failed=False) else ():
                if shard and shard == self.lost_shard:
                    continue
                for folder in (self.workspace, self.temp):  # each job has a new machine
                    shutil.rmtree(folder, ignore_errors=True)
                    folder.mkdir()
                own = {"matrix": {"shard": shard}, "strategy": {"job-total": str(len(shards))}}
                own = context | own | {"steps": {}}
                self.results[f"{name} {shard}".strip()] = self._steps(job["steps"], own)
                context["needs"][name] = {"outputs": filled(job.get("outputs", {}), own)}
        return self

    def _steps(self, steps, context):
        """Whether they all succeeded."""
        failed = False
        for step in steps:
            result = {"outcome": "skipped"}
            if is_due(step, context, failed):
                succeeded, outputs = (self._shell if "run" in step else self._use)(step, context)
                result = {"outcome": "success" if succeeded else "failure", "outputs": outputs}
                failed |= not succeeded
            context["steps"][step.get("id")] = result
        return not failed

    def _shell(self, step, context):
        if step.get("name") == "Install torchwhen" and not self.install:
            (self.temp / "torchwhen-venv").symlink_to(sys.prefix)
            return True, {}
        output = self.temp / "output"
        output.write_text("")
        variables = os.environ | context["env"] | filled(step.get("env", {}), context)
        variables |= {
            "RUNNER_TEMP": str(self.temp),
            "GITHUB_WORKFLOW": "a workflow",
            "GITHUB_ACTION_PATH": str(context.get("action_path", "")),
            "GITHUB_OUTPUT": str(output),
            "GITHUB_STEP_SUMMARY": str(self.summary),
            "TORCHWHEN_CACHE": context["env"].get("TORCHWHEN_CACHE", ""),
        }
        done = subprocess.run(
            ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]],
            cwd=self.workspace,
            env=variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.log += f"[{step['name']}: exit status {done.returncode}]\n{done.stdout}"
        lines = output.read_text().splitlines()
        return done.returncode == 0, dict(line.split("=", 1) for line in lines)

    def _use(self, step, context):
        action, given = step["uses"].partition("@")[0], filled(step.get("with", {}), context)
        if not action.startswith("actions/"):
            path = self.workspace if action == "./" else ROOT
            composite = read(path / "action.yml")
            defaults = {name: spec["default"] for name, spec in composite["inputs"].items()}
            assert set(given) <= set(defaults)
            own = context | {"inputs": defaults | given, "steps": {}, "action_path": path}
            return self._steps(composite["runs"]["steps"], own), {}
        match action.removeprefix("actions/"):
            case "checkout":
                subprocess.run(["git", "clone", "-q", self.checkout, self.workspace], check=True)
            case "setup-python":
                return True, {"python-path": sys.executable}
            case "cache/restore":
                for entry in sorted(self.folder.glob(f"caches/{given['restore-keys']}*"))[-1:]:
                    shutil.copytree(entry, self.temp, dirs_exist_ok=True)
                return True, {"cache-primary-key": given["key"]}
            case "cache/save":
                for path in filter(Path.exists, map(Path, given["path"].splitlines())):
                    copy(path, self.folder / "caches" / given["key"] / path.relative_to(self.temp))
            case "upload-artifact" | "upload-pages-artifact":
                copy(self.workspace / given["path"], self.artifacts / given.get("name", "pages"))
            case "download-artifact":
                for artifact in self.artifacts.glob(given["pattern"]):
                    copy(artifact, Path(given["path"], artifact.name))
            case "deploy-pages":
                copy(self.artifacts / "pages", self.artifacts / "site")
            case other:
                raise NotImplementedError(other)
        return True, {}


if __name__ == "__main__":
    scheduled = read(ROOT / ".github/workflows/matrix.yml")
    typed = dict(argument.split("=", 1) for argument in sys.argv[2:])
    run = Run(Path(sys.argv[1]).resolve()).workflow(scheduled, **typed)
    print(run.log, run.results, f"Artifacts: {run.artifacts}", sep="\n")
    sys.exit(not all(run.results.values()))
