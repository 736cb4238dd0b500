"""Standard streams for a command in a session of its own, which needs its own terminal too."""

import os
import select
import signal
import termios
import threading
import tty
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress


@contextmanager
def streams() -> Iterator[list[int]]:
    with ExitStack() as undo:
        own = [os.dup(stream) for stream in range(3)]
        for stream in own:
            undo.callback(os.close, stream)
        if os.isatty(0):
            terminal = undo.enter_context(_relayed())
            own = [terminal if os.isatty(stream) else stream for stream in own]
        yield own


@contextmanager
def _relayed() -> Iterator[int]:
    ours, theirs = os.openpty()
    shown = next((stream for stream in (1, 2) if os.isatty(stream)), 0)
    ended, settings = threading.Event(), termios.tcgetattr(0)

    def resize(*_: object) -> None:
        termios.tcsetwinsize(ours, termios.tcgetwinsize(0))

    def relay() -> None:
        with suppress(OSError):
            while (ready := select.select([0, ours], [], [], 0.05)[0]) or not ended.is_set():
                for source in ready:
                    data = os.read(source, 65536)
                    if not data:
                        return
                    while data:
                        data = data[os.write(shown if source == ours else ours, data) :]

    termios.tcsetattr(theirs, termios.TCSANOW, settings)
    resize()
    earlier = signal.signal(signal.SIGWINCH, resize)
    tty.setraw(0, termios.TCSANOW)
    (thread := threading.Thread(target=relay, daemon=True)).start()
    try:
        yield theirs
    finally:
        ended.set()
        thread.join(1)
        termios.tcsetattr(0, termios.TCSADRAIN, settings)
        signal.signal(signal.SIGWINCH, earlier)
        os.close(theirs)
        os.close(ours)
