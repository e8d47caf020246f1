"""G, T, V, leave-one-out and the mean of K_n, for any model and any weighted points.

All follow from the posterior distribution of the log ratio L = log p(z|w) − log q(z) at each point
z. With C(s) = log ⟨exp(s·L)⟩,

    T = −Σ C(1)/n      V = Σ Var L      leave-one-out = −Σ (C(1 − β) − C(−β))/n

where the sums run over the training set, and G is −C(1) averaged over the truth.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from qrpipe.core.elementary import expm1
from qrpipe.core.kernels import evaluated_once
from qrpipe.core.model import Model
from qrpipe.core.points import Points, sum_in_chunks

SERIES_ERROR = 1e-4
"""The error allowed in n·G, n·T and n times leave-one-out for using the cumulant series."""


class Draws(NamedTuple):
    """A weighted sample of one posterior."""

    w: Array
    """The shape is (d, draws)."""
    weights: Array
    """They sum to one. Each row is a part of the draws whose error is its own."""
    log_evidence: Array
    """log ∫ exp(−nβK_n)·prior."""
    ess: Array
    """The effective sample size as far as the sampler can tell, or zero if it failed."""


class Pointwise(NamedTuple):
    """Posterior summaries of the log ratio at each point."""

    mean: Array
    variance: Array
    log_predictive: Array
    log_left_out: Array
    monte_carlo_variance: Array
    """Of ``mean``, from the spread between the parts of the draws."""


def pointwise(model: Model, draws: Draws, beta: Array, points: Points) -> Pointwise:
    """``points.weights``, as counts, say how much each point's accuracy matters."""
    shape, parts = points.weights.shape, len(draws.weights)
    weights = draws.weights.ravel()
    # Draws of no weight may lie where the model overflows, so they borrow the best one's place.
    w = jnp.where(weights > 1e-12, draws.w, draws.w[:, jnp.argmax(weights), None])
    ratios = evaluated_once(lambda w: model.log_ratios(w, points.columns), w)
    ratios = ratios.reshape(-1, len(weights))
    # Sums over the draws are matrix products, which XLA runs far faster than reductions.
    by_part = ratios @ (jnp.eye(parts)[:, :, None] * draws.weights).reshape(parts, -1).T
    mean = by_part.sum(axis=1)
    part_errors = by_part - mean[:, None] * draws.weights.sum(axis=1)
    monte_carlo_variance = jnp.sum(part_errors**2, axis=1) * parts / max(parts - 1, 1)

    # Once centred in float64, the log ratios need only relative precision.
    centred, light = (ratios - mean[:, None]).astype(jnp.float32), weights.astype(jnp.float32)
    m2, m3, m4 = ((centred**k @ light).astype(float) for k in (2, 3, 4))
    s = jnp.array([1, 1 - beta, -beta])[:, None]

    def series() -> Array:
        return s * mean + s**2 * m2 / 2 + s**3 * m3 / 6 + s**4 * (m4 - 3 * m2**2) / 24

    def exact() -> Array:
        scaled = s[:, :, None] * ratios
        top = scaled.max(axis=2)
        return top + jnp.log1p(expm1(scaled - top[:, :, None]) @ weights)

    # The sixth moment is at least m4²/m2, and stands for the terms that the series leaves out.
    sixth = jnp.sum(points.weights.ravel() * m4**2 / jnp.maximum(m2, 1e-300))
    narrow = jnp.maximum(1, beta) ** 6 * sixth / math.factorial(6) < SERIES_ERROR
    at_one, at_rest, at_minus_beta = jax.lax.cond(narrow, series, exact)
    summaries = mean, m2, at_one, at_rest - at_minus_beta, monte_carlo_variance
    return Pointwise(*(summary.reshape(shape) for summary in summaries))


def training_observables(model: Model, draws: Draws, beta: Array, data: Points) -> dict[str, Array]:
    """Everything that needs no truth but as a point of reference."""
    totals = sum_in_chunks(lambda part: _totals(pointwise(model, draws, beta, part), part), data)
    return _named(totals, data, draws)


def observables(
    model: Model, draws: Draws, beta: Array, data: Points, truth: Points, exact_truth: bool
) -> dict[str, Array]:
    """``truth`` is a quadrature rule, or else a sample and ``exact_truth`` is false."""
    n = data.weights.sum()

    def generalization(at: Pointwise, part: Points) -> Array:
        # predictive/truth − 1 has mean zero, and adding it cancels a sample's first-order noise.
        loss = -at.log_predictive + (0 if exact_truth else jnp.expm1(at.log_predictive))
        return jnp.sum(part.weights * loss)

    def on_test_rows(part: Points) -> Array:
        expected_counts = Points(part.columns, n * part.weights)
        return generalization(pointwise(model, draws, jnp.ones(()), expected_counts), part)

    if data.columns is truth.columns:
        at = pointwise(model, draws, beta, Points(data.columns, data.weights + n * truth.weights))
        values, error = _named(_totals(at, data), data, draws), generalization(at, truth)
    else:
        values = training_observables(model, draws, beta, data)
        error = sum_in_chunks(on_test_rows, truth)
    return {"generalization_error": error, **values}


def _totals(at: Pointwise, data: Points) -> Pointwise:
    seen = data.weights > 0
    return Pointwise(*(jnp.sum(jnp.where(seen, data.weights * values, 0)) for values in at))


def _named(totals: Pointwise, data: Points, draws: Draws) -> dict[str, Array]:
    n = data.weights.sum()
    return {
        "training_error": -totals.log_predictive / n,
        "functional_variance": totals.variance,
        "loo_error": -totals.log_left_out / n,
        "gibbs_training_error": -totals.mean / n,
        "free_energy": -draws.log_evidence,
        "ess": jnp.fmin(draws.ess, totals.variance / totals.monte_carlo_variance),
        "monte_carlo_variance": totals.monte_carlo_variance,
    }
