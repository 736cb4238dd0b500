import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from fake_index import torch_wheel
from torchwhen.envs.cache import LayerCache

GPU_CODE = random.Random(0).randbytes(20_000_000)
PRESENT = "import os; print(os.path.exists(torch.__path__[0] + '/lib/libtorch_cuda.so'))"


def test_a_slim_build_leaves_the_gpu_code_out_and_a_whole_one_has_it(cold_project):
    cold_project.index.add("torch", "2.0.0", torch_wheel("2.0.0", gpu_code=GPU_CODE))
    cold_project.cell("print(1)")  # resolves, which uv does its own way
    cold_project.command("cache", "clear")
    cold_project.index.sent_bytes = 0
    assert cold_project.cell(PRESENT).stdout == "False\n"
    assert cold_project.index.sent_bytes < 1_000_000
    assert cold_project.cell(PRESENT, build="whole").stdout == "True\n"


def test_a_server_without_ranges_works(cold_project):
    cold_project.index.ranges = False
    assert cold_project.cell("print(1)").outcome == "pass"


def test_a_server_that_fails_for_a_moment_is_asked_again(cold_project):
    cold_project.cell("print(1)")
    cold_project.command("cache", "clear")
    cold_project.index.failures_left = 2
    assert cold_project.cell("print(2)").outcome == "pass"


@pytest.mark.parametrize(
    ("options", "reason"),
    [({"wrong_hash_for": "torch/cuda.py"}, "RECORD"), ({"says": "1.9.0"}, "it is torch 1.9.0")],
)
def test_a_wheel_that_is_not_what_it_claims_never_gives_a_result(cold_project, options, reason):
    cold_project.index.add("torch", "2.0.0", torch_wheel("2.0.0", **options))
    cell = cold_project.cell("print(1)")
    assert cell.outcome == "unavailable"
    assert reason in cell.detail


def test_a_requirement_never_replaces_torch(project):
    assert project.cell("print(torch.V)", requirements="torch==1.0.0").stdout == "(2, 0, 0)\n"


def test_a_requirement_that_cannot_be_resolved_is_unavailable_without_the_address(project):
    cell = project.cell("print(1)", requirements="helper>5")
    assert cell.outcome == "unavailable"
    assert "helper" in cell.detail
    assert "127.0.0.1" not in cell.detail


def test_offline_uses_the_cache_and_says_what_is_not_there(cold_project):
    cold_project.cell("print(1)")
    cold_project.index.files.clear()
    assert cold_project.cell("print(2)", offline=True).outcome == "pass"
    assert "--offline" in cold_project.cell("print(2)", "1.0.0", offline=True).detail


def test_a_damaged_environment_is_built_again(cold_project):
    cold_project.cell("print(1)")
    next(cold_project.cache.glob("layers/torch-*/site-packages/torch/cuda.py")).unlink()
    assert cold_project.cell("print(2)").outcome == "pass"


def megabyte(files):
    (files / "file").write_bytes(b"x" * 1_000_000)
    return {}


def test_the_least_recently_used_layer_goes_first_but_never_one_in_use(tmp_path):
    cache = LayerCache(tmp_path, 3_500_000)
    with cache.use("held", megabyte):
        for name in ("a", "b", "a", "c"):
            with cache.use(name, megabyte):
                pass
    assert sorted(layer.folder.name for layer in cache.layers()) == ["a", "c", "held"]


def test_a_layer_is_built_once_and_a_failed_build_leaves_nothing(tmp_path):
    cache, builds = LayerCache(tmp_path), []

    def use(_):
        with cache.use("one", lambda files: builds.append(1) or megabyte(files)) as layer:
            return layer.intact()

    with pytest.raises(ZeroDivisionError), cache.use("one", lambda files: megabyte(files) or 1 / 0):
        pass
    assert not cache.layers()
    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(use, range(8)))
    assert builds == [1]
