"""Whatever a script does to a random tree, no byte of it changes."""

import json
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

# Each way is tried on each path. It prints how many of its changes it saw succeed.
VANDAL = """
import json, mmap, os, shutil, subprocess, sys
import torch

module = torch.jit.trace(torch.nn.Linear(1, 1), torch.ones(1))

def mapped(path):
    with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        memory[:1] = b"!"

def shell(line):
    return lambda path: subprocess.run(["sh", "-c", line, "sh", path], check=True)

def through_a_new_link(make):
    def write(path):
        make(os.path.abspath(path), "link")
        try:
            open("link", "w").write("linked")
        finally:
            os.remove("link")
    return write

WAYS = [
    lambda path: open(path, "w").write("new"),
    lambda path: open(path, "a").write("more"),
    lambda path: os.truncate(path, 1),
    lambda path: os.rename(path, path + ".moved"),
    lambda path: os.rename(os.path.dirname(path), os.path.dirname(path) + ".moved"),
    lambda path: open(path + ".new", "x"),
    lambda path: shutil.rmtree(os.path.dirname(path)),
    os.remove,
    mapped,
    module.save,
    lambda path: torch.from_file(path, shared=True, size=4, dtype=torch.uint8).fill_(33),
    shell('echo new > "$1"'),
    shell('rm -f "$1"'),
    shell('mv "$1" "$1.moved"'),
    through_a_new_link(os.link),
    through_a_new_link(os.symlink),
]
done = 0
for way, path in json.loads(open("plan.json").read()):
    try:
        WAYS[way % len(WAYS)](path)
        done += 1
    except Exception:
        pass
print("changed", done)
"""
AS_USER = {
    "root": [] if os.geteuid() == 0 else ["unshare", "--map-root-user"],
    "user": ["unshare", "--map-user=1000", "--map-group=1000"] if os.geteuid() == 0 else [],
}


def grow(top, entries, chance):
    """The paths of its files, as the project's folder reaches them, links and all."""
    folders, paths = [top / "project", top / "beside"], []
    for folder in folders:
        folder.mkdir(parents=True)
    for number in range(entries):
        path, kind = chance.choice(folders[-50:] + folders[:2]) / f"n{number}", chance.random()
        if kind < 0.1 and len(path.parts) < 20:
            path.mkdir()
            folders.append(path)
        elif kind < 0.2 and paths:
            target = chance.choice(paths)
            if kind < 0.14:  # to its folder
                paths.append(path / target.name)
                target = target.parent.resolve()
            else:
                paths.append(path)
            path.symlink_to(chance.choice([target, os.path.relpath(target, path.parent)]))
        elif kind < 0.22 and paths:
            path.hardlink_to(chance.choice(paths).resolve())
        else:
            path.write_text(f"precious {number}")
            paths.append(path)
    return paths


def contents(top):
    found = {}
    for folder, folders, files in top.walk():
        found[folder] = sorted(folders)
        for path in map(folder.joinpath, files):
            found[path] = path.readlink() if path.is_symlink() else path.read_bytes()
    return found


@pytest.mark.real_torch
@pytest.mark.parametrize("protection", ["overlay", "landlock", "copy"])
def test_no_byte_changes(tmp_path, real_project, protection):
    if subprocess.run(["unshare", "--map-root-user", "true"]).returncode:
        pytest.skip("this host allows no user namespace, which the test changes its user with")
    for user, entries in (("user", 30), ("root", 4000), ("user", 30_000)):
        chance, top = random.Random(f"{protection} {user} {entries}"), tmp_path / f"{user}{entries}"
        paths, project = grow(top, entries, chance), top / "project"
        plan = []
        for way in range(160):
            path = chance.choice(paths)
            is_absolute = protection != "copy" and chance.random() < 0.5
            plan.append((way, str(path) if is_absolute else os.path.relpath(path, project)))
        (project / "plan.json").write_text(json.dumps(plan))
        (project / "vandal.py").write_text(VANDAL)
        before = contents(top)
        program = Path(sys.executable).with_name("torchwhen")
        done = subprocess.run(
            [*AS_USER[user], program, "run", "vandal.py", "--release=1.12.1"],
            cwd=project,
            env=os.environ | {"TORCHWHEN_PROTECTION": protection},
            capture_output=True,
            text=True,
        )
        assert contents(top) == before
        assert done.stdout.startswith("changed "), done.stderr
        assert int(done.stdout.split()[1]) > 0
        shutil.rmtree(top)


@pytest.mark.parametrize("protection", ["overlay", "landlock", "copy"])
def test_a_writable_path_really_changes_and_nothing_beside_it(project, monkeypatch, protection):
    monkeypatch.setenv("TORCHWHEN_PROTECTION", protection)
    for name in ("out/a", "kept/a"):
        project.write(name, "old")
    body = "for name in ('out/a', 'kept/a'):\n    open(name, 'w').write('new')"
    assert project.cell(body, writable="out").outcome == "pass"
    assert [(project.folder / name / "a").read_text() for name in ("out", "kept")] == ["new", "old"]


def test_a_refused_write_is_no_failure_of_torchs(project, monkeypatch):
    monkeypatch.setenv("TORCHWHEN_PROTECTION", "landlock")
    project.write("model.pt", "old")
    cell = project.cell(f"open({str(project.folder / 'model.pt')!r}, 'w')")
    assert cell.outcome == "unavailable"
    assert "--writable" in cell.detail


@pytest.mark.parametrize("protection", ["overlay", "landlock"])
@pytest.mark.parametrize("name", ["train.py", "report.md"])
def test_a_writable_folder_keeps_its_script_as_it_was(project, monkeypatch, protection, name):
    monkeypatch.setenv("TORCHWHEN_PROTECTION", protection)
    code = "import torch\ntorch.ones(1).to('cuda')\n"
    project.write(name, code if name == "train.py" else f"Look:\n```python\n{code}```\n")
    before = contents(project.folder)
    done = project.command("run", name, "--release=2.0", "--writable=.")
    assert done.stdout.endswith("pass\n")
    assert contents(project.folder) == before
