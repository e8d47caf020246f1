"""The inside of the process that holds a run's Dask scheduler and starts its workers."""

from __future__ import annotations

import asyncio
import inspect
import itertools
import math
import os
import pickle
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import dask
from distributed import Adaptive, LocalCluster, Security, SpecCluster
from distributed.utils import import_term

from qrpipe.compute import describe
from qrpipe.errors import InputError
from qrpipe.flows.cluster import WANTED_WORKERS, Request, Scheduler
from qrpipe.flows.network import LOOPBACK, hostname, is_loopback

PRIVATE_PORT = f"{LOOPBACK}:0"
RESTART_SECONDS = 10
"""A worker that stays away for longer has lost its job. Sooner, its nanny is restarting it."""
# Dask watches itself up to a hundred times a second in each process, which interrupts the kernels.
_QUIET = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.interval": "2s",
}


@contextmanager
def service(request: Request, scratch: Path) -> Iterator[Scheduler]:
    dask.config.set(_QUIET)
    with ExitStack() as stack:
        try:
            cluster = _start(request, scratch, stack)
        except Exception as error:
            problem = f"cluster: cannot start {request.config.class_path}. {describe(error)}"
            raise InputError(problem) from None
        # The scheduler unpickles each task. Better now than while the first workers wait.
        import_module("qrpipe.flows.tasks")
        security = getattr(cluster, "security", None)
        yield Scheduler(cluster.scheduler_address, security, _private_dashboard(cluster))


def _private_dashboard(cluster: Any) -> str | None:
    """Dask's link names the scheduler's address, even if the dashboard is on loopback."""
    server = getattr(getattr(cluster, "scheduler", None), "http_server", None)
    if getattr(server, "address", None) != LOOPBACK:
        return None
    return cluster.dashboard_link.replace(hostname(cluster.scheduler_address), LOOPBACK)


def _start(request: Request, scratch: Path, stack: ExitStack) -> Any:
    kind = import_term(request.config.class_path)
    options = dict(request.config.options)
    if kind is LocalCluster:
        return _local(request, scratch)  # It needs no closing: it ends with the process group.
    if hasattr(kind, "job_cls"):
        options = _jobqueue_options(kind, options, request.host, stack)
    elif "security" in inspect.signature(kind).parameters:
        options.setdefault("security", Security.temporary())
        if isinstance(kind, type) and issubclass(kind, LocalCluster):
            options = {"dashboard_address": PRIVATE_PORT, "n_workers": 0} | options
    cluster = kind(**options)
    stack.callback(_close, cluster)
    address = cluster.scheduler_address
    if address.startswith(("tcp://", "ws://")) and not is_loopback(hostname(address)):
        raise ValueError(
            f"It listens on {address} without TLS, where anyone could run code as you. Turn TLS "
            "on in cluster.options, or start the cluster yourself and pass --scheduler."
        )
    if isinstance(cluster, SpecCluster) and cluster.new_spec:
        if hasattr(kind, "job_cls"):
            stack.callback(cluster.sync, _cancel_jobs, cluster)
        cluster.sync(_first_job, cluster)
        cluster.adapt(Adaptive=_Steered, minimum=0, maximum=request.workers)
    else:
        cluster.scale(request.workers)
    return cluster


def _close(cluster: Any) -> None:
    # Dask asserts that every job has closed. One that the queue refused never opened.
    with suppress(AssertionError):
        cluster.close()


def _local(request: Request, scratch: Path) -> LocalCluster:
    defaults = {
        "host": LOOPBACK,
        "dashboard_address": PRIVATE_PORT,
        # On a shared machine, other users can reach loopback too.
        "security": True,
        "threads_per_worker": 1,
        # Workers keep no data, so there is nothing for a limit to spill.
        "memory_limit": 0,
        "local_directory": str(scratch),
    }
    # A worker that joins a model loads the kernels that another has compiled. They last only for
    # the run, since JAX never repairs an entry that a kill has cut short.
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(scratch / "kernels"))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    cluster = LocalCluster(**(defaults | request.config.options | {"n_workers": 0}))
    for name, gpu in zip(range(request.workers), itertools.cycle(request.gpus)):
        options = cluster.new_spec["options"] | {"env": {"CUDA_VISIBLE_DEVICES": gpu}}
        cluster.worker_spec[name] = cluster.new_spec | {"options": options}
    cluster.scale(request.workers)
    return cluster


def _jobqueue_options(
    kind: Any, options: dict[str, Any], host: str, stack: ExitStack
) -> dict[str, Any]:
    """Safe settings for dask-jobqueue, under those in the config and in Dask's own files."""
    section = options.get("config_name", kind.job_cls.default_config_name())

    def chosen(key: str) -> Any:
        return options.get(key) or dask.config.get(f"jobqueue.{section}.{key}", None)

    scheduler = chosen("scheduler_options") or {}
    listening = {} if "interface" in scheduler else {"host": host}
    # The workers' TLS key goes here. Unlike a worker's temporary folder, home is usually shared.
    shared = chosen("shared_temp_directory") or stack.enter_context(
        tempfile.TemporaryDirectory(prefix=".qrpipe-", dir=Path.home())
    )
    defaults = {"security": True, "shared_temp_directory": shared}
    if options.get("security", True):
        # Given jobqueue's spelling, "tls://", a worker does not listen on its route to the
        # scheduler. Without a default route it takes its own name's address, often loopback.
        defaults["protocol"] = "tls"
    return (defaults | options) | {
        "processes": chosen("processes") or chosen("cores"),
        "scheduler_options": {"dashboard_address": PRIVATE_PORT, **listening, **scheduler},
        "worker_extra_args": [
            *("--no-dashboard", "--dashboard-address", PRIVATE_PORT),
            *(chosen("worker_extra_args") or []),
        ],
    }


async def _first_job(cluster: SpecCluster) -> None:
    """Submit one job and wait for the queue's answer. Adaptive scaling would only log a refusal."""
    cluster.scale(1)
    await cluster


async def _cancel_jobs(cluster: SpecCluster) -> None:
    """Closing a cluster begins with a polite retirement, which there is no time for."""
    await asyncio.gather(*(job.close() for job in cluster.workers.values()), return_exceptions=True)


class _Steered(Adaptive):
    """Scales to the number of workers that the flow asks for, and replaces jobs that end.

    Dask's own target comes from queued tasks, and the flow queues none. Nor does Dask replace a
    job that was cancelled or ran out of time.
    """

    cluster: SpecCluster

    def __init__(self, cluster: SpecCluster, **options: Any) -> None:
        super().__init__(cluster, **options)
        self._job_size = len(cluster.new_spec.get("group", [""]))
        self._last_seen: dict[str, float] = {}

    async def target(self) -> int:
        now = time.monotonic()
        self._last_seen = {
            name: seen
            for name, seen in (self._last_seen | dict.fromkeys(self.observed, now)).items()
            if name in self.plan
        }
        if lost := [name for name, seen in self._last_seen.items() if now - seen > RESTART_SECONDS]:
            await self.cluster.scale_down(lost)
        return await self.scheduler.get_metadata(keys=[WANTED_WORKERS], default=1)

    async def safe_target(self) -> int:
        return math.ceil(await super().safe_target() / self._job_size) * self._job_size

    async def workers_to_close(self, target: int) -> list[str]:
        """Only jobs whose workers are all idle."""
        key = pickle.dumps(_job_name) if self._job_size > 1 else None
        return await self.scheduler.workers_to_close(minimum=target, key=key, attribute="name")


def _job_name(worker: Any) -> str:
    return str(worker.name).rpartition("-")[0]
