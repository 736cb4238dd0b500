"""Say how far a long run of pytest has come."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from torchwhen.common.text import plural
from torchwhen.inside.events import read as read_events
from torchwhen.model.job import Job
from torchwhen.progress import Progress

EVERY_SECONDS = 10.0


@contextmanager
def counting_tests(job: Job, work: Path, label: str, progress: Progress) -> Iterator[None]:
    ended = threading.Event()

    def count() -> None:
        while not ended.wait(EVERY_SECONDS):
            with suppress(OSError):
                events = read_events(str(work / "own" / "events"))
                done = sum(event["event"] == "tested" for event in events)
                for due in (event["count"] for event in events if event["event"] == "selected"):
                    progress.say(f"{label}: {min(done, due)} of {plural(due, 'test')}")

    if job.case.pytest_at:
        threading.Thread(target=count, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
