import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from ci.actions_runner import ROOT, Run, read
from fake_index import torch_wheel
from torchwhen.report.publish import load

WORKFLOWS = sorted((ROOT / ".github/workflows").iterdir())
ACTION = read(ROOT / "action.yml")


@pytest.fixture
def repository(cold_project):
    """A project in git, with this repository's action in it."""
    cold_project.script("assert torch.V[0] == 1 or torch.V == (2, 0, 0)", "my bug.py")
    shutil.copy(ROOT / "action.yml", ".")
    shutil.copytree(ROOT / ".github", ".github")
    for command in ("init -q", "add .", "-c user.name=a -c user.email=a@example.org commit -qma"):
        subprocess.run(["git", *command.split()], check=True)
    return cold_project


def start(repository, **options):
    return Run(repository.folder.parent / "github", repository.folder, install=False, **options)


def documented_job(**inputs):
    """The first example in the docs, with other inputs."""
    example = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/ci.md").read_text(), re.DOTALL)[1]
    workflow = yaml.load(example, yaml.BaseLoader)
    (job,) = workflow["jobs"].values()
    job["steps"][-1]["with"] |= inputs
    return workflow


def test_no_expression_is_pasted_into_a_command():
    jobs = [ACTION["runs"], *(job for path in WORKFLOWS for job in read(path)["jobs"].values())]
    commands = [step["run"] for job in jobs for step in job["steps"] if "run" in step]
    assert commands and not [command for command in commands if "${{" in command]


def test_every_input_is_documented():
    documented = re.findall(r"(?m)^\| `([a-z-]+)` \|", (ROOT / "docs/ci.md").read_text())
    assert documented == list(ACTION["inputs"])


def test_the_scheduled_matrix_is_published_with_a_lost_shard_as_not_run(repository):
    scheduled = read(ROOT / ".github/workflows/matrix.yml")
    scheduled["jobs"]["cpu"]["strategy"]["matrix"]["shard"] = ["1", "2"]
    scheduled["jobs"]["cpu"]["steps"][-1]["with"] |= {"args": "'my bug.py'", "releases": "last:4"}
    run = start(repository, event="schedule", lost_shard="2").workflow(scheduled)
    assert run.results == {"cpu 1": True, "report": True, "pages": True}, run.log
    site = run.artifacts / "site"
    assert (site / "index.html").read_bytes() == (site / "matrix.html").read_bytes()
    assert [cell.release for cell in load(site).cells] == ["1.4.0", "1.5.0"]
    assert "| my bug | pass | · |" in run.summary.read_text()


def test_a_new_release_that_breaks_fails_the_job_and_is_all_that_runs(repository):
    job = documented_job(args="'my bug.py'", releases=">=1.5.1")
    first = start(repository).workflow(job)
    assert all(first.results.values()), first.log
    repository.index.add("torch", "2.1.0", torch_wheel("2.1.0"))
    second = start(repository).workflow(job)
    assert "[Run torchwhen: exit status 5]" in second.log
    assert "**Break:** my bug on cpu: wrong on 2.1.0" in second.summary.read_text()
    assert (second.artifacts / "torchwhen/matrix.html").exists()
    assert "torch 1.5.1" in first.log and "torch 1.5.1" not in second.log


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"args": "'unclosed"}, "Cannot read `args`: No closing quotation"),
        ({"args": "'$(touch ran)'"}, "$(touch ran)"),
        ({"merge": "true"}, "No shard left any data"),
        ({"shard": "1/2"}, "belong in the job that merges"),
    ],
)
def test_bad_inputs_fail_the_job_with_their_cause(repository, inputs, message):
    run = start(repository).workflow(documented_job(**inputs))
    assert "[Run torchwhen: exit status 2]" in run.log and message in run.log
    assert not list(run.artifacts.iterdir()) and not Path(run.workspace, "ran").exists()
