"""List the Python functions of torch's that run."""

import os
import sys
import threading
from types import FrameType
from typing import Any, Dict

_NOTED_AGAIN_AFTER = 200  # other calls, so that the end of the list shows what ran last


def start(torch: Any, folder: str) -> None:
    """The first line is torch's folder. Each is written at once, since a crash may come next."""
    home = os.path.dirname(torch.__file__) + "/"
    log = os.open(os.path.join(folder, "functions"), os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.write(log, os.fsencode(home + "\n"))
    noted_at: Dict[Any, int] = {}
    calls = [0]

    def note(frame: FrameType, event: str, _: Any) -> None:
        code = frame.f_code
        if event == "call" and code.co_filename.startswith(home):
            calls[0] += 1
            place = code.co_filename, code.co_firstlineno
            if place not in noted_at or calls[0] - noted_at[place] > max(
                _NOTED_AGAIN_AFTER, calls[0] // 20
            ):
                noted_at[place] = calls[0]
                os.write(log, "{}:{}\n".format(place[0][len(home) :], place[1]).encode())

    threading.setprofile(note)
    sys.setprofile(note)
