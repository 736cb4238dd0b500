import torchwhen

WITH_CONTROL = """
    # /// script
    # [tool.torchwhen]
    # devices = ["cpu", "cuda"]
    # reported = { bad = "1.5.0" }
    # variants.safe = { args = ["safe"], control = true }
    # variants.huge = { args = ["huge"], needs-memory = "9000 GB" }
    # ///
    import sys
    assert "safe" in sys.argv or torch.V < (1, 2) or torch.V >= (1, 4)
"""


def releases(matrix, **wanted):
    return [c.release for c in matrix.cells if all(getattr(c, k) == v for k, v in wanted.items())]


def test_the_default_matrix_runs_minors_and_reported_releases_then_bisects(project):
    matrix = torchwhen.matrix(project.script(WITH_CONTROL), out="out")
    assert matrix.releases == (
        "0.4.1",
        "1.0.0",
        "1.1.0",
        "1.2.1",
        "1.3.0",
        "1.4.0",
        "1.5.0",
        "1.5.1",
        "2.0.0",
    )
    changes = [(c.kind, c.after) for finding in matrix.findings for c in finding.changes]
    assert changes == [("introduced", "1.2.0"), ("fixed", "1.4.0")]
    assert releases(matrix, variant="safe") == ["1.2.1", "1.3.0"]
    assert releases(matrix, device="cpu", outcome="unavailable") == ["0.4.1"]
    assert {c.detail for c in matrix.cells if c.device == "cuda"} == {"this host has no NVIDIA GPU"}
    assert {path.name for path in (project.folder / "out").iterdir()} == {
        "matrix.md",
        "matrix.html",
        "matrix.json",
        "matrix.schema.json",
        "matrix.csv",
        "badge.svg",
    }


def test_all_variants_run_on_request_where_there_is_memory(project):
    script = project.script(WITH_CONTROL)
    matrix = torchwhen.matrix(script, releases="2.0", variant="all", device="cpu")
    assert [(c.variant, c.outcome) for c in matrix.cells] == [
        (None, "pass"),
        ("safe", "pass"),
        ("huge", "unavailable"),
    ]
    assert "needs 9 TB of memory" in matrix.cells[-1].detail


def test_without_bisecting_only_the_grid_runs(project):
    matrix = torchwhen.matrix(
        project.script(WITH_CONTROL), releases="1.0,1.3", bisect=False, device="cpu"
    )
    assert releases(matrix, variant=None) == ["1.0.0", "1.3.0"]


def test_steps_in_kernels_are_bisected(project):
    body = "import time\ndef kernel():\n    time.sleep(0.05 if torch.V >= (1, 5) else 0.002)"
    matrix = torchwhen.matrix(project.script(body), releases="1.4,1.5.1", threshold=100)
    changes = [(f.metric, c.kind, c.after) for f in matrix.findings for c in f.changes]
    assert changes == [("time", "slower", "1.5.0")]


def test_scripts_of_one_name_in_two_folders_keep_their_own_rows(project):
    project.script("print(1)", "a/bug.py")
    project.script("assert 0", "b/bug.py")
    matrix = torchwhen.matrix(["a", "b", "a/bug.py"], releases="2.0")
    assert [(c.case, c.outcome) for c in matrix.cells] == [
        ("a/bug.py", "pass"),
        ("b/bug.py", "wrong"),
    ]
