"""Elementary functions that XLA's own versions make slow.

On a CPU, XLA computes float64 sines one at a time, and yet counts them as cheap, so it computes
them again for every point of a mesh that they are broadcast to. This sine and cosine vectorize, and
end in a division, which XLA does not repeat. They agree with the library's to 10⁻¹⁵ for |x| < 10⁶.
"""

import math

import jax.numpy as jnp
from jax import Array

# π in three pieces. The first two have so few bits that their multiples are exact.
_PI = (3.1415926534682512, 1.2154201012607932e-10, 4.044532497591901e-21)
_TAYLOR = [(-1) ** k / math.factorial(2 * k + 1) for k in range(11)]


def sin(x: Array) -> Array:
    turns = jnp.round(x / math.pi)
    return _sine_past(x, turns) / _parity(turns)


def cos(x: Array) -> Array:
    turns = jnp.round(x / math.pi + 0.5)
    return _sine_past(x, turns - 0.5) / _parity(turns)


def expm1(x: Array) -> Array:
    """exp(x) − 1 to a relative 10⁻¹², in half the time of XLA's, which also takes a tanh."""
    series = x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24))))
    return jnp.where(jnp.abs(x) < 1e-3, series, jnp.exp(x) - 1)


def _sine_past(x: Array, half_turns: Array) -> Array:
    """sin(x − half_turns·π), where that angle is within π/2 of zero."""
    for piece in _PI:
        x = x - half_turns * piece
    series = jnp.zeros_like(x)
    for coefficient in reversed(_TAYLOR):
        series = series * x**2 + coefficient
    return x * series


def _parity(turns: Array) -> Array:
    return 1 - 2 * (turns - 2 * jnp.floor(turns / 2))
