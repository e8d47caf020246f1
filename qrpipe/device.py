"""Setting a process up for the kernels, which must come before JAX's first computation."""

import os
import sys
from contextlib import suppress

from qrpipe.errors import InputError

# XLA heeds only PJRT_NPROC. More threads could change the order of sums, and so the last bit.
ONE_THREAD = dict.fromkeys(
    ("PJRT_NPROC", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"
)


def share_gpu() -> None:
    """By default the first process to start JAX takes most of a GPU's memory."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def schedule_as_batch() -> None:
    """Tell Linux that this thread, and those it starts, need not run the moment that they wake.

    XLA hands a few operations of each cell to a helper thread. With no core to spare, the two would
    otherwise interrupt each other in every cell, which costs a twentieth of the time.
    """
    with suppress(OSError):  # A sandbox may forbid it.
        if sys.platform == "linux" and os.sched_getscheduler(0) == os.SCHED_OTHER:
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def use_device(device: str) -> None:
    """Compute on one thread of the CPU, or on a GPU."""
    os.environ.update(ONE_THREAD)
    share_gpu()
    if device == "cpu" and "jax" not in sys.modules:
        os.environ["JAX_PLATFORMS"] = "cpu"
        return
    import jax

    try:
        jax.config.update("jax_default_device", jax.devices(device)[0])
    except RuntimeError:
        raise InputError(
            f'device: JAX finds no {device.upper()}. For "gpu", install qrpipe\'s cuda extra on a '
            'machine that has one. Otherwise set device = "cpu".'
        ) from None
