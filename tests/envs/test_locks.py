import hashlib
import io
import json
import shutil
import sys
import tarfile
from contextlib import closing

import pytest

from fake_index import FakeIndex
from torchwhen.common import shipped
from torchwhen.common.errors import Unavailable
from torchwhen.envs import conda, locking
from torchwhen.envs.cache import LayerCache
from torchwhen.envs.pythons import Pythons
from torchwhen.envs.uv import Uv
from torchwhen.model.release import OLDEST_PYTHON, parse_python
from torchwhen.progress import Progress
from torchwhen.releases import mirrors
from torchwhen.releases.configuration import load_config


def installed(prefix):
    records = (json.loads(path.read_bytes()) for path in prefix.glob("conda-meta/*.json"))
    return {(record["fn"], record["sha256"]) for record in records}


def locked(lock):
    return {tuple(line.split("/")[-1].split("#sha256:")) for line in conda.package_lines(lock)}


def is_stale(python, folder):
    path = conda.lock_path(python, folder)
    return (
        not path.exists() or locking.seal(python, conda.package_lines(path)) not in path.read_text()
    )


@pytest.mark.parametrize("python", locking.LOCKED_PYTHONS)
def test_no_lock_is_stale(python):
    assert not is_stale(python, shipped.LOCKS), "run `nox -s lock`"
    assert "://" not in conda.lock_path(python, shipped.LOCKS).read_text()


def test_every_python_that_a_release_can_get_has_a_lock():
    pythons = [parse_python(python) for python in locking.LOCKED_PYTHONS]
    assert pythons == [(3, minor) for minor in range(OLDEST_PYTHON[1], pythons[-1][1] + 1)]
    assert set(load_config(shipped.CONFIG).pythons) <= set(locking.LOCKED_PYTHONS)
    assert len(list(shipped.LOCKS.iterdir())) == len(pythons)


def test_a_lock_that_is_missing_edited_or_from_another_spec_is_stale(tmp_path, monkeypatch):
    assert is_stale("3.6", tmp_path)
    copy = conda.lock_path("3.6", tmp_path)
    shutil.copy(conda.lock_path("3.6", shipped.LOCKS), copy)
    assert not is_stale("3.6", tmp_path)
    shutil.copy(copy, conda.lock_path("3.7", tmp_path))
    assert is_stale("3.7", tmp_path)
    copy.write_text(copy.read_text().replace("/python-3.6.", "/python-3.6.1"))
    assert is_stale("3.6", tmp_path)
    monkeypatch.setattr(locking, "_UNUSED", ())
    assert is_stale("3.6", shipped.LOCKS)


@pytest.mark.real_torch
@pytest.mark.skipif(not conda.lock_for((3, 6)), reason="the locks are for Linux on x86_64")
def test_an_interpreter_installed_twice_has_the_packages_of_its_lock(tmp_path):
    python = sys.version_info[:2]  # one that is installed already, and must be passed over
    for root in (tmp_path / "first", tmp_path / "second"):
        pythons = Pythons(root, LayerCache(root), Uv(mirrors.pypi_index(), False), Progress())
        prefix = pythons.get(python, portable=True).path.parent.parent
        assert prefix.is_relative_to(root)
        assert installed(prefix) == locked(conda.lock_for(python))


@pytest.fixture
def channel(tmp_path, monkeypatch):
    """Serves one package, which tmp_path/lock pins."""
    about = {"name": "tiny", "version": "1.0", "build": "0", "build_number": 0}
    files = {"info/index.json": json.dumps(about), "info/files": "hello", "hello": "world"}
    package = io.BytesIO()
    with tarfile.open(fileobj=package, mode="w:bz2") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    name, sha256 = "tiny-1.0-0.tar.bz2", hashlib.sha256(package.getvalue()).hexdigest()
    (tmp_path / "lock").write_text(f"{conda.CHANNEL_PLACEHOLDER}/noarch/{name}#sha256:{sha256}\n")
    with closing(FakeIndex([])) as index:
        index.files = {name: package.getvalue()}
        monkeypatch.setenv("CONDA_CHANNEL_ALIAS", index.address.replace("simple", "mirror"))
        yield index


def install(folder):
    conda.install(folder / "lock", folder / "prefix", folder / "prefix")


def test_a_lock_installs_from_the_users_mirror_through_a_passing_fault(channel, tmp_path):
    channel.failures_left = 1
    install(tmp_path)
    assert (tmp_path / "prefix/hello").read_text() == "world"
    assert installed(tmp_path / "prefix") == locked(tmp_path / "lock")


def test_a_package_with_another_hash_is_refused(channel, tmp_path):
    lock = tmp_path / "lock"
    lock.write_text(lock.read_text().partition("#")[0] + "#sha256:" + "0" * 64)
    with pytest.raises(Unavailable, match=r"tiny.*hash"):
        install(tmp_path)
    assert not (tmp_path / "prefix/hello").exists()


def test_a_package_that_is_gone_is_named_without_the_mirrors_address(channel, tmp_path):
    channel.files.clear()
    with pytest.raises(Unavailable, match=r"tiny.*404") as refused:
        install(tmp_path)
    assert "127.0.0.1" not in str(refused.value)
