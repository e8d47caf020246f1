"""Compiling a function of one cell into a kernel over a batch of cells."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

# XLA's usual order of operations lets it hand many of them to a second thread, which then waits
# for a core that another worker holds. Leave the vector width alone: 512 bits are a little faster,
# but with them JAX 0.10 gets atan wrong.
_CPU_OPTIONS = {"xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"}


def over_cells(one_cell: Callable[..., Any], size: int) -> Callable[..., Any]:
    """Turn ``one_cell(cell, *shared)`` into ``kernel(cells, *shared)``, for up to ``size`` cells.

    Fewer cells are padded, so the kernel compiles once, and a cell's bits do not depend on its
    company. A CPU takes the cells in turn, each in its cache, and skips the padding. A GPU takes
    them all at once.
    """
    at_once, options = (None, _CPU_OPTIONS) if jax.default_backend() == "cpu" else (size, None)

    @partial(jax.jit, compiler_options=options)
    def padded_kernel(wanted: Array, cells: Any, *shared: Any) -> Any:
        def if_wanted(entry: tuple[Array, Any]) -> Any:
            return _or_blank(entry[0], lambda cell: one_cell(cell, *shared), entry[1])

        return jax.lax.map(if_wanted, (wanted, cells), batch_size=at_once)

    def kernel(cells: Any, *shared: Any) -> Any:
        count = len(jax.tree.leaves(cells)[0])
        if count < size:
            cells = take(cells, np.arange(size) % count)
        results = padded_kernel(np.arange(size) < count, cells, *shared)
        return jax.tree.map(lambda array: np.asarray(array)[:count], results)

    return kernel


def take(batch: Any, index: Any) -> Any:
    """Index the leading axis of every array in a tree."""
    return jax.tree.map(lambda array: array[index], batch)


def evaluated_once(function: Callable[[Array], Any], argument: Array) -> Any:
    """``function(argument)``, kept in memory.

    XLA would otherwise fuse the function into each of its uses, repeating it without vector
    instructions. It does not fuse across a conditional.
    """
    return _or_blank(~jnp.isnan(argument.ravel()[0]), function, argument)


def _or_blank(condition: Array, function: Callable[[Any], Any], argument: Any) -> Any:
    traced = jax.jit(function)
    shapes = jax.eval_shape(traced, argument)
    blank = jax.tree.map(lambda array: jnp.full(array.shape, jnp.nan, array.dtype), shapes)
    return jax.lax.cond(condition, traced, lambda _: blank, argument)
