from fake_index import CUDA, TORCH, wheel
from torchwhen.envs.tools import run_tool
from torchwhen.progress import LogProgress
from torchwhen.search.boundaries import middle_of

# Each run notes whether another was going on. The paths are computed, so nothing gives them away.
MEETS_ITSELF = """
import os, select
folder = os.environ["MEETING"]
mine = os.path.join(folder, str(os.getpid()))
os.mkdir(mine)
select.select([], [], [], 0.5)
company = len(os.listdir(folder)) > 1
os.rmdir(mine)
"""
ENDS = {"good": "1.4", "bad": "1.5", "jobs": 2}


def test_both_sides_of_a_boundary_are_confirmed_at_once(project, capsys):
    script = "import select; select.select([], [], [], 0.3)\nassert torch.V < (1, 5)"
    project.bisect(script, progress=LogProgress(), **ENDS)
    lines = capsys.readouterr().err.splitlines()
    order = [line.split()[2] for line in lines if "(attempt" in line or "confirm" in line]
    assert sorted(order) == ["1.4.0:"] * 4 + ["1.5.0:"] * 4
    assert order[:4] != ["1.5.0:"] * 4


def test_a_failure_that_comes_from_meeting_itself_does_not_count(project, tmp_path):
    (meeting := tmp_path / "meeting").mkdir()
    script = f"{MEETS_ITSELF}if company: os.abort()\nassert torch.V < (1, 5)"
    verdict = project.bisect(script, env={"MEETING": meeting}, **ENDS)
    assert [(c.outcome, c.matching, c.attempts) for c in verdict.cells] == [
        ("pass", 5, 5),
        ("wrong", 5, 5),
    ]


def test_only_the_releases_that_ran_stay_in_the_cache(cold_project):
    verdict = cold_project.bisect("assert torch.V < (1, 5)", good="1.0", bad="2.0", jobs=3)
    kept = {layer.name.split("-")[1] for layer in cold_project.cache.glob("layers/*")}
    assert kept == {cell.release for cell in verdict.cells}


def test_a_slim_build_that_does_not_work_is_not_blamed_on_torch(cold_project):
    needs_its_gpu_code = "open(__path__[0] + '/lib/libtorch_cuda.so')"
    files = {
        "torch/__init__.py": f"{TORCH.format(version='2.0.0')}\n{needs_its_gpu_code}",
        "torch/cuda.py": "",
        "torch/lib/libtorch_cuda.so": "GPU",
    }
    cold_project.index.add("torch", "2.0.0", wheel("torch", "2.0.0", files))
    cell = cold_project.cell("print(1)")
    assert (cell.outcome, cell.setup.build) == ("pass", "whole")
    assert "health check" in cell.setup.whole_because


def test_a_wrong_result_from_a_broken_slim_build_is_not_blamed_on_torch(cold_project):
    broken = "def manual_seed(_): open(__path__[0] + '/lib/libtorch_cuda.so')"
    files = {
        "torch/__init__.py": f"{TORCH.format(version='2.0.0')}\n{broken}",
        "torch/cuda.py": CUDA,
        "torch/lib/libtorch_cuda.so": "GPU",
    }
    cold_project.index.add("torch", "2.0.0", wheel("torch", "2.0.0", files))
    cell = cold_project.cell("try: torch.manual_seed(0)\nexcept OSError: assert False")
    assert (cell.outcome, cell.setup.build) == ("pass", "whole")


def test_a_release_that_never_imports_is_not_installed_again(cold_project):
    cold_project.index.add("torch", "2.0.0", wheel("torch", "2.0.0", {"torch/__init__.py": "1/0"}))
    run = ("run", cold_project.script("pass"), "--release=2.0")
    first, second = (cold_project.command(*run) for _ in range(2))
    assert "Installing" in first.stderr
    assert "Installing" not in second.stderr
    assert "it does not import here" in second.stdout


def test_a_tool_that_is_slow_to_read_gets_all_of_its_input(tmp_path):
    done = run_tool(["sh", "-c", "sleep 0.3; wc -c"], tmp_path, None, "x" * 200_000, 30)
    assert done.stdout.strip() == "200000"


def test_a_costly_release_is_passed_over_only_for_one_near_the_middle():
    assert middle_of(range(1, 13), {3, 4, 5, 6, 7}) == 8
    assert middle_of(range(1, 13), set(range(3, 12))) == 7
