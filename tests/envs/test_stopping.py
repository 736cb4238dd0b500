"""Ctrl-C and SIGTERM never wait for a server, an installer or the disk."""

import signal
import threading
import time
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fake_index import FakeIndex, Handler
from torchwhen.common import interrupt
from waiting import wait_until

AT_ONCE_SECONDS = 10  # on a busy machine; a silent server is given 30


class FallsSilent(Handler):
    def do_GET(self):
        index = self.server.index
        if not index.is_silent_for(self):
            return super().do_GET()
        index.silent.set()
        return index.over.wait(120)


def wheel_for_uv(request):
    return "/files/torch" in request.path and "uv/" in request.headers["User-Agent"]


@pytest.mark.parametrize(
    ("is_silent_for", "ranges", "build", "ending"),
    [
        (lambda request: "/files/torch" in request.path, True, "slim", signal.SIGINT),
        (
            lambda request: "Range" not in request.headers and ".whl" in request.path,
            False,
            "slim",
            signal.SIGTERM,
        ),
        (wheel_for_uv, True, "whole", signal.SIGTERM),
    ],
    ids=["ranges", "one download", "whole install"],
)
def test_a_stalled_download_stops_at_once(cold_project, is_silent_for, ranges, build, ending):
    with closing(FakeIndex(handler=FallsSilent)) as index:
        index.is_silent_for, index.ranges = is_silent_for, ranges
        index.silent, index.over = threading.Event(), threading.Event()
        cold_project.index = index
        cold_project.configure()
        arguments = ["matrix", cold_project.script("1"), "--releases", "2.0.0", "--build", build]
        with cold_project.start(
            *arguments, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
        ) as tool:
            try:
                wait_until(index.silent.is_set)
                tool.send_signal(ending)
                assert "Traceback" not in tool.communicate(timeout=AT_ONCE_SECONDS)[1]
            finally:
                index.over.set()
    assert not list(cold_project.cache.glob("layers/torch-*"))


def test_a_stop_does_not_wait_for_tidying_and_an_ordinary_end_does():
    may_end, tidied = threading.Event(), []
    with (
        pytest.raises(KeyboardInterrupt),
        interrupt.tidying(lambda: tidied.append(may_end.wait(60))),
    ):
        raise KeyboardInterrupt
    assert not tidied
    with interrupt.tidying(lambda: time.sleep(0.5) or tidied.append("late")):
        pass
    assert tidied == ["late"]
    may_end.set()


@given(st.lists(st.binary(max_size=2), max_size=40))
def test_items_from_another_thread_arrive_in_order_and_then_their_error(items):
    def failing():
        yield from items
        raise ValueError

    found = []
    with pytest.raises(ValueError):
        found.extend(interrupt.stoppable(failing()))
    assert found == items == list(interrupt.stoppable(item for item in items))
