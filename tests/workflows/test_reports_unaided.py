"""Reports and programs as people paste them, with no options."""

import signal

import pytest

import torchwhen
from changes import onsets
from waiting import wait_until

LOG = """
    import os, random, time
    print("started", time.strftime("%H:%M:%S"), "as", os.getpid(), "on", torch.__version__)
    for step in range(3):
        loss = random.random() + (torch.V >= (1, 4))
        print("step {} | loss {:.5f} | {:.2f} ms".format(step, loss, time.perf_counter()))
"""


def report(project, code, rest, title="It goes wrong"):
    text = f"### {title}\n\n```python\nimport torch\n{code}\n```\n\n{rest}\n"
    return project.write("report.md", text)


def test_the_quoted_error_is_followed_and_no_other(project):
    code = "assert torch.V < (2,)\nif torch.V[:2] == (1, 2):\n    raise KeyError('no such rank 3')"
    verdict = torchwhen.bisect(report(project, code, "```\nKeyError: 'no such rank 7'\n```"))
    assert onsets(verdict) == [("introduced", "1.2.0"), ("fixed", "1.3.0")]
    absent = torchwhen.bisect(report(project, code, "```\nIndexError: out of range\n```"))
    assert (absent.status, absent.changes) == ("inconclusive", ())
    assert absent.summary.startswith("Not reproduced: the report's IndexError")
    assert "on 2.0.0 it gives wrong" in absent.summary


def test_named_releases_run_first_the_bad_before_the_good(project):
    name = report(project, "assert torch.V != (1, 2, 0)", "It works on torch 1.1 but fails on 1.2.")
    lines = project.command("bisect", name).stderr.splitlines()
    assert [line.split()[2] for line in lines if line.startswith("report on")][:2] == [
        "1.2.0:",
        "1.1.0:",
    ]


def test_a_printed_value_is_followed_and_its_side_is_named(project):
    code = "print(torch.V[0])\nprint('sum', -3 if torch.V < (1, 4) else -4)"
    rest = "It prints:\n\n```\nsum -3\n```\n\nPyTorch version: 1.2.1"
    verdict = torchwhen.bisect(report(project, code, rest, "The sum is wrong"))
    assert (onsets(verdict), verdict.avoid) == ([("changed", "1.4.0")], ">=1.4")
    assert "What the report shows is printed by 1.3.0." in verdict.notes


def test_a_log_is_compared_without_its_clocks_and_with_a_seed(project):
    verdict = project.bisect(LOG, good="1.2", bad="1.5")
    assert (verdict.metric, onsets(verdict)) == ("output", [("changed", "1.4.0")])
    assert "-started" not in verdict.changes[0].diff
    assert any("seeded random" in note for note in verdict.notes)


def test_a_result_that_varies_is_shown_and_never_called_the_same(project):
    body = "import os\nprint('loss', int.from_bytes(os.urandom(4)))"
    verdict = project.bisect(body, good="1.3", bad="1.4", metric="output")
    assert verdict.status == "inconclusive"
    assert "as in `loss " in verdict.summary


def test_a_printed_number_is_followed_through_its_noise(project):
    body = (
        "import random\nprint('loss:', random.uniform(1, 1.02) * (3 if torch.V >= (1, 4) else 1))"
    )
    verdict = project.bisect(body, good="1.3", bad="1.4", number=r"loss: (\S+)")
    assert onsets(verdict) == [("grew", "1.4.0")]
    assert 2.8 < verdict.changes[0].step.ratio < 3.2


def test_a_scripts_own_timing_is_found(project):
    body = "import time\nprint('batch 7: {} ms'.format(30.5 if torch.V >= (1, 4) else 10.5))"
    verdict = project.bisect(body, good="1.3", bad="1.4")
    assert onsets(verdict) == [("slower", "1.4.0")]
    assert verdict.changes[0].step.after_value == pytest.approx(0.0305)


def test_a_script_for_cuda_that_shows_nothing_on_the_cpu_needs_a_gpu(project):
    verdict = project.bisect("where = 'cuda'\ntorch.ones(1).to(where)", good="1.5.1")
    assert verdict.summary.startswith("It needs a GPU")
    assert {cell.setup.build for cell in verdict.cells} == {"slim"}


def test_arguments_and_a_requirements_file_reach_the_script(project):
    project.write("base.txt", "helper==1.0 \\\n  --hash=sha256:00  # pinned\n")
    project.write("requirements.txt", "-r base.txt\ntorch==9.9\n--index-url http://unused.invalid")
    script = project.script("import helper, sys; print(helper.V, sys.argv[1:])")
    done = project.command(
        "run", script, "--release=1.4", "--with=requirements.txt", "--", "-n", "3"
    )
    assert done.stdout.startswith("1.0 ['-n', '3']")
    assert "Set aside from requirements.txt: torch==9.9, --index-url" in done.stderr


def test_an_unset_variable_stops_the_search_at_once(project):
    verdict = project.bisect("import os\nos.environ['RANK']")
    assert (len(verdict.cells), "RANK is not set" in verdict.summary) == (1, True)


def test_a_rank_that_crashes_is_a_crash(project):
    code = "import os\nif os.environ['RANK'] == '1':\n    torch.segfault()"
    name = report(project, code, "Start it with `torchrun --nproc_per_node 2 it.py`.")
    (cell,) = torchwhen.matrix(name, releases="2.0", bisect=False).cells
    assert cell.outcome == "crash"


def test_a_stopped_bisect_prints_what_it_knows(project):
    (project.folder / "started").mkdir()
    script = project.script("""
        import time
        open("started/" + torch.__version__, "w")
        assert torch.V < (2,)
        time.sleep(50)
    """)
    with project.start("bisect", script, "--writable=started") as process:
        wait_until(lambda: len(list(project.folder.glob("started/*"))) > 1)
        process.send_signal(signal.SIGTERM)
        stdout, _ = process.communicate(timeout=30)
    assert "It was stopped. So far: wrong on 2.0.0." in stdout


def test_a_long_message_is_told_once_and_neighbours_are_named(project):
    project.write("beside.py", "")
    message = "the weights of the third layer no longer have the shape that they were saved with"
    script = project.script(f"import beside\nWHY = {message!r}\nassert torch.V < (1, 2), WHY")
    done = project.command("bisect", script, "--good=1.1", "--bad=2.0", "--markdown")
    assert done.stderr.count(message) == 1
    assert done.stdout.partition("<details>")[0].count(message) == 1
    assert "which are not shown: beside.py" in done.stdout


def test_the_version(project):
    assert project.command("--version").stdout.startswith("torchwhen 0.")
