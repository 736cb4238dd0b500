"""What the run tells the host. Each line is written at once, since a crash may come next."""

import json
import os

FOLDER = os.environ.get("TORCHWHEN_EVENTS", "")


def emit(event: str, **fields: object) -> None:
    line = json.dumps(dict(fields, event=event, pid=os.getpid())) + "\n"
    # Opened each time: scripts close descriptors that they do not know.
    log = os.open(os.path.join(FOLDER, "events"), os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    try:
        os.write(log, line.encode())
    finally:
        os.close(log)
