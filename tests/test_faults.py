import signal
from contextlib import closing

import pytest

from faults import DAMAGE, DOWNLOAD_FAULTS, Trial


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    with closing(Trial(tmp_path_factory.mktemp("faults"), seed=0, stall_seconds=1)) as trial:
        yield trial


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_run_loses_nothing_and_leaves_nothing(trial, how):
    trial.kill(how)


@pytest.mark.parametrize("fault", DOWNLOAD_FAULTS)
def test_a_bad_download_is_never_a_verdict_about_torch(trial, fault):
    trial.spoil_downloads(fault)


@pytest.mark.parametrize("how", DAMAGE)
def test_a_damaged_environment_heals(trial, how):
    assert trial.damage(how)


def test_runs_that_share_a_cache_all_get_the_answer(trial):
    assert trial.share()
