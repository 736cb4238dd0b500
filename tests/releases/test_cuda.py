import json
import os
from contextlib import closing

import pytest

from pytorch_index import PytorchIndex
from torchwhen.model.release import Build
from torchwhen.releases.cuda import Gpu, choose, variant_of

VARIANTS = {
    "0.4.0": "cu80 cu90 cu91",
    "1.0.0": "cu80 cu90 cu100",
    "1.5.0": "cu92 cu101 cu102",
    "1.7.0": "cu92 cu101 cu102 cu110",
    "1.12.1": "cu102 cu113 cu116",
    "2.0.1": "cu117 cu118",
    "2.7.0": "cu118 cu126 cu128",
    "2.10.0": "cu126 cu128 cu130",
    "2.14.0": "cu126 cu130 cu132",
    "2.16.0": "cu132 cu134",
}
K80, V100, T4, A100, RTX4090, H100, B200 = 37, 70, 75, 80, 89, 90, 100


def chosen(release, architecture, driver="590.48.01", asked=None, source="pytorch"):
    name = f"torch-{release}-py3-none-any.whl"
    variants = VARIANTS[release].split() if source == "pytorch" else [None]
    builds = [Build(source, name, "", None, variant) for variant in variants]
    usable, why = choose(builds, Gpu("GPU", driver, architecture), asked)
    return variant_of(usable[0]) if usable else why


@pytest.mark.parametrize(
    ("release", "architecture", "driver", "variant"),
    [
        ("0.4.0", V100, "590.48.01", "cu90"),
        ("0.4.0", K80, "375.66", "cu80"),
        ("1.0.0", T4, "590.48.01", "cu100"),
        ("1.5.0", V100, "418.87", "cu101"),
        ("1.7.0", A100, "590.48.01", "cu110"),
        ("1.12.1", V100, "590.48.01", "cu102"),
        ("1.12.1", RTX4090, "590.48.01", "cu116"),
        ("2.0.1", H100, "590.48.01", "cu118"),
        ("2.7.0", A100, "470.256.02", "cu118"),
        ("2.7.0", B200, "590.48.01", "cu128"),
        ("2.10.0", V100, "590.48.01", "cu128"),
        ("2.14.0", V100, "590.48.01", "cu126"),
        ("2.14.0", H100, "550.54.15", "cu126"),
        ("2.14.0", H100, "580.65.06", "cu130"),
        ("2.16.0", 140, "700", "cu132"),  # newer than the tables: the probe decides
        ("1.5.0", None, "440.33.01", "cu102"),
    ],
)
def test_the_variant_fits_the_gpu_and_the_driver(release, architecture, driver, variant):
    assert chosen(release, architecture, driver) == variant


@pytest.mark.parametrize(
    ("release", "architecture", "options", "reason"),
    [
        ("0.4.0", T4, {}, "cu90 is unreliable on sm_75"),
        ("1.5.0", A100, {}, "cu102 would compile for many minutes for sm_80"),
        ("1.12.1", H100, {}, "cu116 has no code for sm_90"),
        ("2.0.1", H100, {"source": "pypi"}, "cu117 has no code for sm_90"),
        ("2.16.0", V100, {}, "cu132 has no code for sm_70"),
        ("2.16.0", H100, {"driver": "550.54.15"}, "cu132 needs driver 580"),
        ("2.0.1", A100, {"asked": "cu121"}, "it has no cu121 build, only cu117, cu118"),
        ("2.0.1", A100, {"asked": "cu118", "source": "pypi"}, "only cu117"),
    ],
)
def test_it_says_why_no_build_can_run(release, architecture, options, reason):
    assert reason in chosen(release, architecture, **options)


def test_a_variant_that_is_asked_for_is_left_to_the_probe():
    assert chosen("1.5.0", A100, asked="cu101") == "cu101"


# Enough for the probe. `launches` says whether a kernel would run.
ON_A_GPU = """
class _Tensor(_Anything):
    def __mul__(self, _):
        if not {launches}:
            raise RuntimeError("no kernel image is available for execution on the device")
        return self

    def tolist(self):
        return [[8, 8], [8, 8]]

ones = _Tensor()
"""
SMI = """#!/bin/sh
echo "0, GPU-aaaa, Tesla V100, 590.48.01, 7.0"
echo "1, GPU-bbbb, NVIDIA H100, 590.48.01, 9.0"
"""


@pytest.fixture
def on_an_h100(cold_project, monkeypatch):
    """A pretended one: this tests what is chosen and what is said, not CUDA."""
    (cold_project.folder / cold_project.write("bin/nvidia-smi", SMI)).chmod(0o755)
    monkeypatch.setenv("PATH", f"{cold_project.folder / 'bin'}:{os.environ['PATH']}")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    with closing(PytorchIndex()) as index:
        index.configure(cold_project)
        for version in ("1.13.0+cu117", "2.0.0+cu117", "2.0.0+cu118", "2.1.0+cu118", "2.1.0+cu121"):
            index.add_torch(version[-5:], version, code=ON_A_GPU.format(launches=True))
        index.add_torch("cu121", "2.2.0+cu121", code=ON_A_GPU.format(launches=False))
        yield cold_project


def test_cells_get_the_variant_for_the_visible_gpu_or_the_reason(on_an_h100):
    script = on_an_h100.script("print(torch.version.folder)")
    done = on_an_h100.command("matrix", script, "--device=cuda", "--releases=>1", "--json")
    old, first, second, broken = json.loads(done.stdout)["cells"]
    assert "(NVIDIA H100, driver 590.48.01): cu117 has no code for sm_90" in old["detail"]
    assert (first["stdout"], second["stdout"]) == ("cu118\n", "cu121\n")
    assert broken["outcome"] == "unavailable"
    assert "cannot use the GPU: RuntimeError: no kernel image" in broken["detail"]


@pytest.mark.parametrize(
    ("check", "said"),
    [
        ("torch.version.folder == 'cu118'", "follows CUDA variant cu118 to cu121"),
        ("torch.V < (2, 1)", "It holds with both sides on CUDA variant cu118"),
    ],
)
def test_a_change_of_variant_is_a_rival_cause(on_an_h100, check, said):
    script = on_an_h100.script(f"assert {check}")
    done = on_an_h100.command("bisect", script, "--device=cuda", "--good=2.0", "--bad=2.1")
    assert said in done.stdout
