"""Keeping the workers busy: admit each one, then give it one batch at a time.

Each task is pinned to its worker and released when it ends. So Dask never repeats or moves one,
a block that kills its worker takes no other block with it, and the plan alone decides on retries.
"""

from __future__ import annotations

import pickle
import queue
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from importlib.metadata import version
from typing import Any
from uuid import uuid4

import cloudpickle
import httpx
from distributed import Future, KilledWorker
from prefect import get_run_logger
from prefect.context import serialize_context
from prefect_dask.client import PrefectDaskClient

from qrpipe.compute import Receipt, count_saved, describe
from qrpipe.errors import InputError, RunError
from qrpipe.flows import tasks
from qrpipe.flows.cluster import WANTED_WORKERS, Cluster
from qrpipe.flows.server import Server
from qrpipe.flows.states import crash_task
from qrpipe.runner import Run
from qrpipe.store.blocks import Block
from qrpipe.store.header import DISTRIBUTION
from qrpipe.store.location import StoreError

POLL_SECONDS, SETTLED_POLL_SECONDS = 0.25, 1.0
"""Between looks at the list of workers: while some are awaited, and once all have come."""
ANSWER_SECONDS = 60
WARM_UP_COST = 0.1
"""A cell that takes more seconds than this is not computed merely to compile its kernel."""

Slot = tuple[str, int]
"""A worker's address, and one of its threads."""


class Lost:
    """Stands for the result of a task whose worker has gone."""


class Dispatcher:
    def __init__(
        self,
        run: Run,
        cluster: Cluster,
        client: PrefectDaskClient,
        server: Server | None,
        dashboard: str,
    ) -> None:
        self.dashboard = dashboard
        self.run, self.cluster, self.client, self.server = run, cluster, client, server
        self.kernel_seconds = self.worker_seconds = 0.0
        self._job = cloudpickle.dumps(run.job)
        folders = tuple(
            path for path in sys.path if not path.startswith((sys.prefix, sys.base_prefix))
        )
        self._admission = cloudpickle.dumps(
            tasks.Admission(
                self._job,
                run.config.device,
                folders,
                run.writer.claim,
                {"settings_context": serialize_context()["settings_context"]},
                cluster.host if server else None,
            )
        )
        self._threads: dict[str, int] = {}
        self._slots: set[Slot] = set()
        self._idle: list[Slot] = []
        self._pending: dict[Future, tuple[str, Callable[[Future, Any], None]]] = {}
        self._finished: queue.SimpleQueue[Future] = queue.SimpleQueue()
        self._polled = self._manned = time.monotonic()
        self._computing = self._has_answer = False

    def prepare(self) -> None:
        """Admit workers and let them compile, while the Prefect server starts."""
        self._poll_workers()
        self._handle_finished()

    def fill(self, on_progress: Callable[[], None]) -> None:
        """Compute the plan's blocks as tasks of the current flow run."""
        self._poll_workers()
        self._computing = True
        while not self.run.plan.is_finished:
            self._submit_batches()
            self._handle_finished()
            settled = len(self._threads) >= max(self.cluster.workers, 1)
            interval = SETTLED_POLL_SECONDS if settled else POLL_SECONDS
            if time.monotonic() - self._polled > interval:
                self._poll_workers()
                on_progress()
        self._clock_workers()
        with suppress(OSError, TimeoutError):
            self.client.run(tasks.flush, on_error="ignore", callback_timeout=15)

    def close(self) -> None:
        with suppress(Exception):  # Closing can hang, and the work is over either way.
            self.client.close(timeout=2)
        self.cluster.release()

    def _poll_workers(self) -> None:
        self._clock_workers()
        earlier, self._threads = self._threads, self._ask("ncores")
        if self.cluster.child and not self.cluster.config.is_local:
            self._ask("set_metadata", keys=[WANTED_WORKERS], value=self.run.plan.useful_workers())
        if gone := earlier.keys() - self._threads.keys():
            self._slots = {slot for slot in self._slots if slot[0] not in gone}
            for future, (address, _) in list(self._pending.items()):
                if address in gone:
                    self._settle(future, Lost())
        for address in self._threads.keys() - earlier.keys():
            # A function of the standard library, which any version of qrpipe can run.
            self._submit(address, partial(self._admit, address), version, DISTRIBUTION)
        if self._slots:
            self._manned = self._polled
        elif not self._pending and self._polled - self._manned > self.cluster.config.patience:
            raise RunError(
                f"There has been no worker for {self.cluster.config.patience:,.0f} s. Look at the "
                "queue and the workers' logs, and check that they can reach "
                f"{self.client.scheduler.address}. If the queue is only slow, raise cluster.wait."
            )

    def _clock_workers(self) -> None:
        earlier, self._polled = self._polled, time.monotonic()
        if self._computing:
            self.worker_seconds += len(self._slots) * (self._polled - earlier)

    def _ask(self, question: str, **arguments: Any) -> Any:
        try:
            if self.client.status == "running":
                call = getattr(self.client.scheduler, question)
                return self.client.sync(call, callback_timeout=ANSWER_SECONDS, **arguments)
        except (OSError, AttributeError):  # A client that is reconnecting has no scheduler.
            pass
        raise RunError("The connection to the Dask scheduler was lost.")

    def _submit(
        self, address: str, then: Callable[[Future, Any], None], *call: Any, **options: Any
    ) -> None:
        key = f"{call[0].__name__}-{uuid4()}"
        try:
            future = self.client.submit(*call, key=key, workers=[address], **options)
        except Exception:
            self._ask("ncores")  # Names the cause, if that is the scheduler's loss.
            raise
        self._pending[future] = address, then
        future.add_done_callback(self._finished.put)

    def _handle_finished(self) -> None:
        try:
            future = self._finished.get(timeout=POLL_SECONDS)
        except queue.Empty:
            return
        if future not in self._pending:
            return
        try:
            result = future.result(timeout=ANSWER_SECONDS)
            self._has_answer = True
        except Exception as error:
            self._poll_workers()
            if isinstance(error, TimeoutError) and future in self._pending and not self._has_answer:
                raise RunError(
                    f"The scheduler cannot reach the worker at {self._pending[future][0]}. Choose "
                    "the workers' network with cluster.options.interface, or with --interface if "
                    "you start them."
                ) from None
            result = Lost() if isinstance(error, KilledWorker | TimeoutError) else error
        if future in self._pending:
            self._settle(future, result)

    def _settle(self, future: Future, result: Any) -> None:
        address, then = self._pending.pop(future)
        future.release()
        if isinstance(result, Lost) and not any(slot[0] == address for slot in self._slots):
            self._threads.pop(address, None)  # If it is still there, its admission starts again.
        then(future, result)

    def _admit(self, address: str, _: Future, found: Any) -> None:
        if isinstance(found, Lost):
            return
        if found != version(DISTRIBUTION):
            has = f"qrpipe {found}" if isinstance(found, str) else "no qrpipe"
            raise RunError(
                f"The worker at {address} is refused. It has {has}, and this run has "
                f"{version(DISTRIBUTION)}. Install the same version on every machine."
            )
        labels = None if self._computing else self.run.plan.preview((address, 0))
        if labels and self.run.job.cost(labels) > WARM_UP_COST:
            labels = None
        self._submit(address, partial(self._enrol, address), tasks.admit, self._admission, labels)

    def _enrol(self, address: str, _: Future, problem: Any) -> None:
        if isinstance(problem, InputError | RunError):
            raise problem
        if isinstance(problem, Exception):
            raise RunError(f"The worker at {address} cannot run qrpipe. {describe(problem)}")
        if problem is None:
            self._clock_workers()
            slots = [(address, thread) for thread in range(self._threads[address])]
            self._slots.update(slots)
            self._idle += slots

    def _submit_batches(self) -> None:
        if not self.run.plan.has_waiting:
            return
        plan, idle, self._idle = self.run.plan, self._idle, []
        workers = max(len(self._slots), self.cluster.workers)
        for slot in filter(self._slots.__contains__, idle):
            limit = plan.time_limit(workers)
            if not (batch := plan.take(slot, workers)):
                self._idle.append(slot)
                continue
            parameters = {
                "name": self.run.title(batch),
                "job": self._job,
                "batch": pickle.dumps((self.run.writer, batch, limit)),
            }
            then = partial(self._record, slot, batch)
            self._submit(slot[0], then, tasks.blocks, parameters=parameters, return_type="state")

    def _record(self, slot: Slot, batch: list[Block], future: Any, state: Any) -> None:
        self._idle.append(slot)
        outcome = (
            state if isinstance(state, Lost | Exception) else state.result(raise_on_failure=False)
        )
        if isinstance(outcome, Receipt):
            self.kernel_seconds += outcome.kernel_seconds
            self.run.plan.settle(slot, outcome.saved, outcome.seconds)
            return
        if isinstance(outcome, StoreError):
            raise outcome
        if isinstance(outcome, Lost):
            cause = "its worker died, or was stopped"
            with suppress(httpx.HTTPError):
                crash_task(future.task_run_id, f"The task is lost: {cause}.")
        else:
            cause = str(outcome) if isinstance(outcome, RunError) else describe(outcome)
        saved = count_saved(self.run.writer, batch)
        self.run.plan.settle(slot, saved, cause=cause)
        if saved < len(batch):
            get_run_logger().warning("%s: %s", self.run.name(batch[saved]), cause)


@contextmanager
def connect(run: Run, cluster: Cluster, server: Server | None = None) -> Iterator[Dispatcher]:
    scheduler = cluster.scheduler()
    try:
        client = PrefectDaskClient(
            scheduler.address, security=scheduler.security, set_as_default=False, timeout=20
        )
    except OSError:
        raise RunError(f"No Dask scheduler answers at {scheduler.address}.") from None
    dashboard = scheduler.dashboard or client.dashboard_link
    with closing(Dispatcher(run, cluster, client, server, dashboard)) as dispatcher:
        yield dispatcher
