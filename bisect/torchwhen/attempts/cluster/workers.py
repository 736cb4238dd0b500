"""The cluster as the client sees it: who gets which share of the work, and one task a machine."""

import asyncio
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

from torchwhen.attempts.cluster import remote
from torchwhen.attempts.cluster.remote import Sender, Worker
from torchwhen.attempts.local import LocalLab
from torchwhen.common import interrupt
from torchwhen.common.errors import BadInput, TorchwhenError
from torchwhen.progress import Progress

CONNECT_SECONDS = 10
WAIT_FOR_WORKERS_SECONDS = 60
_LOOK_SECONDS = 0.5
_MOST_LOSSES = 3
# A worker that has had a share before keeps it, unless it is this many shares ahead of another.
_LEAD_ALLOWED = 3


class WorkerLost(Exception):
    """The share that it held goes to another worker the next time that it is asked for."""


@dataclass(frozen=True)
class Share:
    """Work that stays on one worker."""

    name: str
    needs_gpu: bool


def choose_worker(share: Share, workers: Sequence[Worker], loads: Counter[str]) -> Worker:
    """With no GPU anywhere, any worker will do: it reports the cell as unavailable."""
    able = [worker for worker in workers if worker.has_gpu and share.needs_gpu] or workers
    return min(able, key=lambda w: loads[w.address] - _LEAD_ALLOWED * (share.name in w.had))


class Workers:
    def __init__(self, client: Any, sender: Sender, progress: Progress) -> None:
        self._client, self._sender, self._progress = client, sender, progress
        self._known: dict[str, Worker] = {}
        self._placed: dict[Share, Worker] = {}
        self._losses: Counter[Share] = Counter()
        self._machines: dict[str, threading.Lock] = {}
        self._lock = threading.Lock()
        self._failure: Exception | None = None

    def place(self, share: Share) -> Worker:
        with self._lock, self._stopping_all_on_failure():
            if share not in self._placed:
                # GPU work that no worker can do takes no time.
                loads = Counter(
                    worker.address
                    for placed, worker in self._placed.items()
                    if worker.has_gpu or not placed.needs_gpu
                )
                self._placed[share] = choose_worker(share, self._wait_for(share), loads)
            return self._placed[share]

    def call[R](self, share: Share, work: Callable[[LocalLab], R]) -> R:
        """Nothing else of this run's is on the worker's machine meanwhile."""
        worker = self.place(share)
        with self._machines.setdefault(worker.machine, threading.Lock()):
            with self._stopping_all_on_failure():
                done = self._result(worker, share, work)
                if done is None:
                    self._note_loss(worker, share)
            if done is None:
                raise WorkerLost
        result, lines = done
        for line in lines:
            self._progress.say(line)
        return result

    def _result[R](
        self, worker: Worker, share: Share, work: Callable[[LocalLab], R]
    ) -> tuple[R, list[str]] | None:
        """None if the worker has gone. Dask would wait for it to come back."""
        from distributed import KilledWorker

        future = self._client.submit(
            remote.perform, self._sender, share.name, work, workers=[worker.address], pure=False
        )
        try:
            while worker.address in self._client.nthreads():
                interrupt.check()
                with suppress(TimeoutError):
                    done: tuple[R, list[str]] = future.result(_LOOK_SECONDS)
                    return done
        except KilledWorker:
            pass
        finally:
            future.release()
        return None

    def _note_loss(self, worker: Worker, share: Share) -> None:
        with self._lock:
            if self._placed.get(share) == worker:
                del self._placed[share]
                self._losses[share] += 1
                self._progress.say(f"The worker {worker.address} has gone; its work moves.")
        if self._losses[share] >= _MOST_LOSSES:
            raise TorchwhenError(
                f"{_MOST_LOSSES} workers have gone while they held the same work. See their logs;"
                " running again resumes the matrix."
            )

    def _wait_for(self, share: Share) -> list[Worker]:
        """The workers that are there now. Having had a GPU worker, it waits for another."""
        wants_gpu = share.needs_gpu and any(worker.has_gpu for worker in self._known.values())
        kind = "GPU worker" if wants_gpu else "worker"
        deadline = time.monotonic() + WAIT_FOR_WORKERS_SECONDS
        waiting = False
        while not (found := [w for w in self._present() if w.has_gpu or not wants_gpu]):
            if time.monotonic() > deadline:
                raise TorchwhenError(
                    f"The cluster has no {kind}. Start one; running again resumes the matrix."
                )
            if not waiting:
                self._progress.say(f"Waiting up to {WAIT_FOR_WORKERS_SECONDS} s for a {kind}.")
            waiting = True
            interrupt.sleep(_LOOK_SECONDS)
        return found

    def _present(self) -> list[Worker]:
        addresses = sorted(self._client.nthreads())
        if new := [address for address in addresses if address not in self._known]:
            replies = self._client.run(remote.describe, workers=new, on_error="return")
            for address, reply in replies.items():
                if isinstance(reply, OSError):  # it went while it was being asked
                    continue
                if not isinstance(reply, Worker) or reply.code != remote.code_digest():
                    why = "another version" if isinstance(reply, Worker) else repr(reply)
                    raise BadInput(
                        f"The worker {address} lacks this torchwhen ({why}). Install the same"
                        " version on the scheduler and on every worker."
                    )
                self._known[address] = replace(reply, address=address)
        return [self._known[address] for address in addresses if address in self._known]

    @contextmanager
    def _stopping_all_on_failure(self) -> Iterator[None]:
        """Other threads may be queued behind this one, with hours of work."""
        if self._failure:
            raise self._failure
        try:
            yield
        except Exception as error:
            self._failure = error
            if self._client.status != "running" or isinstance(error, _connection_errors()):
                self._failure = TorchwhenError(
                    "The Dask scheduler has gone. Running again resumes the matrix."
                )
            elif isinstance(error, ImportError):
                self._failure = BadInput(
                    f"The scheduler or a worker lacks this torchwhen ({error}). Install it there."
                )
            raise self._failure from None


def _connection_errors() -> tuple[type[Exception], ...]:
    from distributed.client import FutureCancelledError
    from distributed.comm.core import CommClosedError

    return CommClosedError, FutureCancelledError


@contextmanager
def connect(address: str, sender: Sender, progress: Progress) -> Iterator[Workers]:
    try:
        import distributed
    except ImportError:
        raise BadInput("--scheduler needs Dask: install torchwhen's extra, cluster.") from None
    wanted = "--scheduler takes a Dask scheduler's address, such as tcp://HOST:8786"
    if not address.strip():
        raise BadInput(f"{wanted}.")
    dask: Any = distributed  # it is only partly typed
    try:
        with ThreadPoolExecutor(1) as apart:  # a notebook's thread already has an event loop
            apart.submit(asyncio.run, _require_a_scheduler(dask, address.strip())).result()
        client = dask.Client(address.strip(), timeout=CONNECT_SECONDS, set_as_default=False)
    except OSError, MemoryError:  # Dask takes another protocol's first bytes for a length
        raise BadInput(f"No Dask scheduler answers at {address}.") from None
    except (ValueError, TypeError, RuntimeError) as error:
        raise BadInput(f"{wanted}, not {address!r}: {error}") from None
    with client:
        try:
            yield Workers(client, sender, progress)
        finally:
            with suppress(Exception):  # the scheduler may be what failed
                client.run(remote.close, sender.name, on_error="ignore")


async def _require_a_scheduler(dask: Any, address: str) -> None:
    """A Client waits for ever on a port that accepts and stays silent."""
    security = dask.Security().get_connection_args("client")
    async with asyncio.timeout(CONNECT_SECONDS), dask.rpc(address, connection_args=security) as it:
        if (await it.identity())["type"] != "Scheduler":
            raise ConnectionError
