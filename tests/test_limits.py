import resource

import pytest

LAUGHS = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)
)
VARIANTS = "".join(f"# variants.v{n} = []\n" for n in range(31_000))
PAST_A_LIMIT = {
    "script": ({"bug.py": "x = 1\n" * 900_000}, ["bisect", "bug.py"], "limit of 5 MB"),
    "endless": ({}, ["bisect", "/dev/zero"], "limit of 5 MB"),
    "report": ({"bug.md": "words\n" * 900_000}, ["bisect", "bug.md"], "limit of 5 MB"),
    "config": ({"matrix.yaml": "# x\n" * 30_000}, ["matrix", "prelu"], "limit of 100 kB"),
    "nesting": ({"matrix.yaml": "a: " + "[" * 40_000}, ["matrix", "prelu"], "20 levels"),
    "aliases": ({"matrix.yaml": LAUGHS}, ["matrix", "prelu"], "10000 values"),
    "cases": ({f"many/{n}.py": "" for n in range(5001)}, ["matrix", "many"], "limit is 5000"),
    "cells": (
        {"bug.py": f"# /// script\n# [tool.torchwhen]\n{VARIANTS}# ///\nimport torch"},
        ["matrix", "bug.py", "--variant=all", "--releases=all"],
        "limit of 300000 cells",
    ),
}


def cap_memory():
    resource.setrlimit(resource.RLIMIT_DATA, (10**9, 10**9))


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_input_past_a_limit_is_refused_within_a_gigabyte(project, name):
    files, arguments, message = PAST_A_LIMIT[name]
    for file, text in files.items():
        project.write(file, text)
    with project.start(*arguments, preexec_fn=cap_memory) as run:
        _, stderr = run.communicate(timeout=120)
    assert (run.returncode, message in stderr) == (2, True), stderr[-500:]
