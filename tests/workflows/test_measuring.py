"""The kernels here sleep or allocate by release, in steps far larger than any machine's noise."""

from itertools import groupby

import pytest

from changes import edges

SLOWER = """
import time
def kernel():
    time.sleep(0.05 if torch.V >= (1, 5) else 0.002)
"""
ENDS = {"good": "1.3.0", "bad": "1.5.1", "threshold": 100}


def test_a_slow_down_is_placed_with_its_ratio_and_then_replayed(project):
    verdict = project.bisect(SLOWER, **ENDS)
    step = verdict.changes[0].step
    assert edges(verdict) == [("slower", "1.4.0", "1.5.0")]
    assert 2 < step.low <= step.ratio <= step.high
    assert project.bisect(SLOWER, **ENDS) == verdict


def test_kernels_that_start_together_are_measured_one_at_a_time(project):
    (log := project.folder / "log").touch()
    body = f"""
        import atexit, os, time
        def note(what):
            with open({str(log)!r}, "a") as log:
                print(os.getpid(), what, file=log)
        time.sleep(0.1 * (torch.V[1] - 4))
        note("other")
        atexit.register(note, "other")
        def kernel():
            note("kernel")
            time.sleep(0.2 if torch.V >= (1, 5) else 0.02)
    """
    project.bisect(body, good="1.4", bad="1.5", jobs=2, threshold=100, writable=log)
    stretches = [line for line, _ in groupby(log.read_text().splitlines()) if "kernel" in line]
    assert len(stretches) == len(set(stretches)) > 8


def test_a_bare_script_is_timed(project):
    body = "import time\ntime.sleep(0.3 if torch.V < (1, 5) else 0.01)"
    assert edges(project.bisect(body, metric="time", **ENDS)) == [("faster", "1.4.0", "1.5.0")]


def test_a_fast_wrong_result_is_not_faster(project):
    body = """
        import time
        def kernel():
            time.sleep(0.02 if torch.V < (1, 5) else 0)
            return torch.V < (1, 5)
        def verify(result):
            assert result
    """
    verdict = project.bisect(body, **ENDS)
    assert (verdict.status, verdict.changes) == ("inconclusive", ())
    assert "--bad 1.5.1 gives wrong" in verdict.summary


@pytest.mark.parametrize(
    ("metric", "line"),
    [
        ("memory", "len(b'x' * (90_000_000 if torch.V >= (1, 4) else 10))"),
        ("leak", "time.sleep(0.005); kept.append(b'x' * (1_000_000 if torch.V >= (1, 4) else 0))"),
    ],
)
def test_memory_growth_is_placed(project, metric, line):
    body = f"import time\nkept = []\ndef kernel():\n    {line}"
    assert edges(project.bisect(body, metric=metric, **ENDS)) == [("grew", "1.3.0", "1.4.0")]


def test_a_pasted_timeit_line_is_the_kernel(project):
    text = (
        "In [1]: import time, torch\n\nIn [2]: %timeit time.sleep(.05 if torch.V[1] > 4 else .002)"
    )
    arguments = ["--good", "1.4", "--bad", "1.5", "--threshold", "100%"]
    assert (
        "Slower between 1.4.0 and 1.5.0"
        in project.command("bisect", "-", *arguments, stdin=text).stdout
    )
