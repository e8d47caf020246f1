"""What runs on the workers.

Arguments travel pickled, so that the scheduler need not import a user's model, Prefect does not
walk through thousands of blocks, and no log prints a setting.
"""

from __future__ import annotations

import pickle
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import httpx
import prefect_dask.client  # noqa: F401  (It is slow to import, and every task needs it.)
from prefect import get_client, task
from prefect.cache_policies import NO_CACHE
from prefect.context import hydrated_context
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker

from qrpipe.compute import Receipt, compute_blocks, describe
from qrpipe.device import schedule_as_batch, use_device
from qrpipe.errors import InputError, RunError
from qrpipe.flows.network import bypass_proxy, printable
from qrpipe.job import Job, Labels
from qrpipe.store.claim import Claim
from qrpipe.store.location import StoreError


@dataclass(frozen=True)
class Admission:
    """What a worker must be able to do before it is given blocks."""

    job: bytes
    device: str
    folders: tuple[str, ...]
    """Where the flow imports users' models from."""
    claim: Claim
    context: dict[str, Any]
    """Prefect's settings."""
    embedded_host: str | None


@lru_cache(maxsize=4)
def _job(pickled: bytes) -> Job:
    return pickle.loads(pickled)


def admit(pickled: bytes, warm_up: Labels | None) -> InputError | RunError | None:
    """Set this worker up and check it. Returns what is wrong, which Dask would log if raised."""
    admission: Admission = pickle.loads(pickled)
    sys.path.extend(folder for folder in admission.folders if folder not in sys.path)
    try:
        _check_store(admission.claim)
        schedule_as_batch()
        use_device(admission.device)
        job = _job(admission.job)
        if warm_up is not None:
            with suppress(Exception):  # The block itself will fail, and be named.
                job.compute(warm_up, range(1))
        _check_api(admission)
    except (InputError, RunError) as error:
        return type(error)(f"A worker on {socket.gethostname()} is refused. {error}")
    except Exception as error:
        return RunError(
            f"A worker on {socket.gethostname()} cannot load the job. {describe(error)}"
        )
    return None


def _check_store(claim: Claim) -> None:
    cause = ""
    try:
        if claim.is_held():
            return
    except Exception as error:
        cause = f" ({describe(error)})"
    raise RunError(
        f"It cannot see the store {claim.location}{cause}. Put the store on a file system that "
        "all machines share at one path, or on S3 with credentials for the workers too."
    )


def _check_api(admission: Admission) -> None:
    if admission.embedded_host:
        bypass_proxy(admission.embedded_host)
    # An embedded server that is still starting accepts the connection and answers later.
    patient = {"timeout": httpx.Timeout(600 if admission.embedded_host else 30, connect=5)}
    with hydrated_context(admission.context):
        client = get_client(httpx_settings=patient, sync_client=True)
        try:
            client.hello().raise_for_status()
        except httpx.HTTPError as error:
            setting = "cluster.host" if admission.embedded_host else "PREFECT_API_URL"
            raise RunError(
                f"It cannot reach the Prefect API at {printable(str(client.api_url))} "
                f"({type(error).__name__}). Set {setting} to an address that the workers can reach."
            ) from None


@task(name="blocks", task_run_name="{name}", cache_policy=NO_CACHE, persist_result=False)
def blocks(name: str, job: bytes, batch: bytes) -> Receipt:
    """Compute some blocks and save them to the store."""
    try:
        return compute_blocks(_job(job), *pickle.loads(batch))
    except StoreError:
        raise
    except Exception as error:
        # The flow may be unable to unpickle an exception of the model's own.
        raise RunError(describe(error)).with_traceback(error.__traceback__) from None


def flush() -> None:
    """Deliver this process's states and logs, which Prefect sends in the background."""
    # In a thread with an event loop, as a worker's or a notebook's is, Prefect would not wait.
    with ThreadPoolExecutor() as threads:
        for sender in (EventsWorker, APILogWorker):
            threads.submit(sender.drain_all, timeout=3)
