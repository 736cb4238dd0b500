import shutil

import pytest

import torchwhen
from changes import edges

WINDOW = "if (1, 2, 1) <= torch.V < (1, 5): torch.segfault()"
HELPER_MOVES = "requirements:\n  - require: helper\n  - {require: helper<2, releases: <1.3}"


def test_both_edges_come_with_evidence(project):
    verdict = project.bisect(WINDOW)
    assert edges(verdict) == [("introduced", "1.2.0", "1.2.1"), ("fixed", "1.4.0", "1.5.0")]
    assert verdict.changes[0].compare.endswith("/compare/v1.2.0...v1.2.1")
    assert "torch.segfault()" in verdict.stack
    assert ("#0" in verdict.backtrace) == bool(shutil.which("gdb"))
    assert verdict.command == "torchwhen bisect bug.py"
    ran = {cell.release for cell in verdict.cells}
    assert len(ran | set(verdict.not_run)) == len(ran) + len(verdict.not_run) == 9


def test_a_release_too_old_is_unsupported_and_a_removed_api_is_introduced(project):
    verdict = project.bisect("torch.added_in_1_3(); torch.removed_in_1_5()")
    outcomes = {cell.release: cell.outcome for cell in verdict.cells}
    assert edges(verdict) == [("introduced", "1.4.0", "1.5.0")]
    assert (outcomes["1.0.0"], outcomes["1.5.0"]) == ("unsupported", "error")


def test_two_errors_of_one_statement_are_two_failures(project):
    body = """
        why = "expected Long" if (1, 2) <= torch.V < (1, 3) else torch.V >= (1, 5) and "bad stride"
        if why:
            raise RuntimeError(why)
    """
    assert edges(project.bisect(body, good="1.0", bad="2.0")) == [("introduced", "1.4.0", "1.5.0")]
    assert edges(project.bisect(body, bad="1.2.1")) == [
        ("introduced", "1.1.0", "1.2.0"),
        ("fixed", "1.2.1", "1.3.0"),
    ]


def test_a_reworded_error_is_shown_as_a_change(project):
    body = "if torch.V >= (1, 5): raise ValueError('too wide' if torch.V < (2,) else 'not narrow')"
    verdict = project.bisect(body, good="1.4", bad="2.0")
    assert [change.kind for change in verdict.changes] == ["introduced", "changed"]
    assert "-ValueError: too wide\n+ValueError: not narrow" in verdict.changes[1].diff


def test_a_flaky_failure_is_placed_and_shown_as_k_of_n(project):
    # A counter that it may really change makes it fail on every third run.
    body = f"""
        import os
        if torch.V >= (1, 5, 1):
            with open({str(project.folder)!r} + "/count" + torch.__version__, "a") as count:
                count.write("x")
                assert count.tell() % 3
    """
    verdict = project.bisect(body, good="1.4", bad="2.0", writable=".")
    assert edges(verdict) == [("introduced", "1.5.0", "1.5.1")]
    assert "wrong 5 of 15" in str(verdict)
    assert "as --writable allows" in str(verdict)


def test_a_change_that_follows_a_package_is_not_blamed_on_torch(project):
    project.configure(HELPER_MOVES)
    verdict = project.bisect("import helper\nassert helper.V < 2", good="1.2.1", bad="1.3.0")
    assert (verdict.status, verdict.changes) == ("inconclusive", ())
    assert "helper 1.0 to 2.0" in verdict.summary


@pytest.mark.parametrize(
    "body",
    [
        "import sys\nif (1, 3) <= torch.V < (1, 5): sys.exit('set-up')\n"
        "if torch.V >= (1, 5): sys.exit('bug')",
        "import time\nif (1, 3) <= torch.V < (1, 5): time.sleep(99)\n"
        "while torch.V >= (1, 5):\n  a = 1\n  b = 2",
        """
        import unittest
        class Test(unittest.TestCase):
            def test(self):
                if (1, 3) <= torch.V < (1, 5): torch.not_there
                self.assertLess(torch.V, (1, 5))
        unittest.main()
        """,
    ],
    ids=["exits", "hangs", "tests"],
)
def test_a_failure_at_another_statement_is_skipped(project, body):
    (change,) = project.bisect(body, good="1.2.1", bad="1.5.0", timeout=2).changes
    assert (change.after, change.untested) == ("1.5.0", ("1.3.0", "1.4.0"))


def test_a_change_that_holds_on_shared_packages_says_so(project):
    project.configure(HELPER_MOVES)
    (change,) = project.bisect("assert torch.V < (1, 3)", good="1.2.1", bad="1.3.0").changes
    assert (change.shared, change.rivals) == ("helper 1.0", ())


def test_a_package_that_cannot_be_shared_is_named_as_a_rival(project):
    project.configure(HELPER_MOVES + "\n  - {require: helper>=2, releases: '>=1.3'}")
    (change,) = project.bisect("assert torch.V < (1, 3)", good="1.2.1", bad="1.3.0").changes
    assert change.rivals == ("helper 1.0 to 2.0",)


def test_output_is_bisected_with_a_diff(project):
    body = "print(torch.__version__, 0.5 + torch.V[1] * 1e-9)\nprint(torch.V >= (1, 4))"
    verdict = project.bisect(body, metric="output")
    assert edges(verdict) == [("changed", "1.3.0", "1.4.0")]
    assert verdict.changes[0].diff.endswith("\n-False\n+True")


def test_a_script_that_needs_cuda_is_told_so_before_any_download(cold_project):
    verdict = cold_project.bisect("torch.ones(2).cuda()\ntorch.cuda.CUDAGraph()")
    assert verdict.status == "inconclusive"
    assert "no NVIDIA GPU" in verdict.summary
    assert cold_project.index.sent_bytes == 0


def test_a_report_that_cannot_be_measured_here_gets_its_control(project):
    block = """
        # /// script
        # [tool.torchwhen]
        # devices = ["cuda", "cpu"]
        # reported = { bad = "0.4.1", fixed = "1.0.0" }
        # ///
        print(1)
    """
    verdict = project.bisect(block)
    assert verdict.status == "inconclusive"
    assert [(cell.device, cell.outcome) for cell in verdict.cells] == [("cpu", "pass")] * 3
    assert "Reported, not measured: fails on 0.4.1" in str(verdict)
    assert "no wheel here for 0.4.1" in str(verdict)


def test_the_command_to_repeat_keeps_secrets_out(project):
    verdict = project.bisect(
        WINDOW, good="1.2", bad="1.2.1", env={"HF_TOKEN": "hush", "A": "b", "DATA": "/hush"}
    )
    assert verdict.command.endswith("--good 1.2 --bad 1.2.1 --env HF_TOKEN --env A=b --env DATA")
    assert "hush" not in verdict.to_json()


def test_the_command_to_repeat_names_the_script_without_the_home_folder(project, monkeypatch):
    monkeypatch.setenv("HOME", str(project.folder.parent))
    script = project.folder.parent / "elsewhere.py"
    script.write_text("import scipy\n")
    assert torchwhen.bisect(script).command == "torchwhen bisect '~/elsewhere.py'"
    assert project.command("bisect", "~/elsewhere.py").returncode == 3


@pytest.mark.real_torch
def test_a_real_bisect_on_real_wheels(real_project):
    verdict = torchwhen.bisect("error_cyclic_lr_pickle", good="1.12.1", bad="1.13.1")
    assert edges(verdict) == [("introduced", "1.12.1", "1.13.0")]
    assert "Python 3.7" in verdict.changes[0].shared
