"""What the run tells the host. Each line is written at once, since a crash may come next."""

import json
import os
from typing import Any, Dict, List

FOLDER = os.environ.get("TORCHWHEN_EVENTS", "")


def emit(event: str, **fields: object) -> None:
    line = json.dumps(dict(fields, event=event, pid=os.getpid())) + "\n"
    # Opened each time: scripts close descriptors that they do not know.
    log = os.open(os.path.join(FOLDER, "events"), os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    try:
        os.write(log, line.encode())
    finally:
        os.close(log)


def job() -> Dict[str, Any]:
    with open(os.path.join(FOLDER, "job.json")) as file:
        return dict(json.load(file))


def own_folders() -> List[str]:
    """Where the run keeps temporary files and caches, as opposed to the user's data."""
    return [FOLDER, os.environ.get("TMPDIR", "/tmp")]


def read(log: str) -> List[Dict[str, Any]]:
    """A line that a kill cut short is left out."""
    with open(log, "rb") as file:
        return [json.loads(line) for line in file if line.endswith(b"}\n")]
