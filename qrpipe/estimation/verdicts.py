"""Compare limits with expected values, allowing for how many comparisons one report makes."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from qrpipe.estimation.extrapolation import Extrapolation, extrapolate
from qrpipe.estimation.fits import BayesFit
from qrpipe.estimation.forms import CLOSE_POWERS
from qrpipe.estimation.limit import Limit
from qrpipe.estimation.measurements import Measurements
from qrpipe.notation import format_n

AGREES, DEVIATES, INCONCLUSIVE = "agrees", "deviates", "inconclusive"
# The chances, for a whole report, that a true value is missed and that it is called wrong.
RISK_OF_A_MISS = 0.05
RISK_OF_A_FALSE_DEVIATION = 0.01
# A weak direction of a model shows only at large n, and until then λ_n can sit on a false plateau.
# No fit can see that, so a short grid never contradicts a theory.
SHORTEST_REACH = 10**6
FEWEST_SIZES = 4
# A second term closer than any that the fit knows, n^(−α) with α < 1/16, passes for a logarithm and
# moves the limit by α/2. So drift can always explain a gap as small as this.
SMALLEST_DEVIATION = CLOSE_POWERS.min() / 2
SYMBOLS = {"lambda": "λ", "nu": "ν"}


def tolerance(value: float) -> float:
    """The largest half-width of an interval that can agree with ``value``."""
    return max(0.025, 0.03 * abs(value))


@dataclass(frozen=True)
class Judge:
    """Gives verdicts from intervals that hold simultaneously, by Bonferroni's inequality."""

    comparisons: int

    def interval(self, limit: Limit) -> tuple[float, float]:
        return limit.stretched(RISK_OF_A_MISS / self.comparisons)

    def half_width(self, limit: Limit) -> float:
        low, high = self.interval(limit)
        return (high - low) / 2

    def verdict(self, limit: Limit, expected: float, size: float, data: Measurements) -> str:
        """``size`` sets the tolerance, and ``data`` is the grid that the limit came from."""
        low, high = self.interval(limit)
        if low <= expected <= high:
            return AGREES if high - low <= 2 * tolerance(size) else INCONCLUSIVE
        # A deviation must also clear the long tails, where the unlikely forms of drift lie.
        low, high = limit.interval(RISK_OF_A_FALSE_DEVIATION / self.comparisons)
        explained = low <= expected <= high or abs(limit.value - expected) < SMALLEST_DEVIATION
        return INCONCLUSIVE if explained or _is_short(data) else DEVIATES

    def compare(
        self, fit: BayesFit, expected: dict[str, float], multiplicity: int | None, largest_n: float
    ) -> tuple[str, str]:
        """The verdict on whichever of ``lambda`` and ``nu`` are expected, and its reason.

        Advice goes no further than ``largest_n``.
        """
        limits = fit.limits
        verdicts = {
            name: self.verdict(limits[name], value, value, fit.lambda_.data)
            for name, value in expected.items()
        }
        if wrong := [SYMBOLS[name] for name in expected if verdicts[name] == DEVIATES]:
            return DEVIATES, f"Neither noise nor drift explains the gap in {' and '.join(wrong)}."
        if any(self.half_width(limits[name]) > tolerance(expected[name]) for name in expected):
            return INCONCLUSIVE, "The intervals are too wide. " + self._advice(
                fit, expected, largest_n
            )
        if INCONCLUSIVE in verdicts.values():
            remedy = (
                f"Use {FEWEST_SIZES} or more n, up to at least {format_n(SHORTEST_REACH)}."
                if _is_short(fit.lambda_.data)
                else "Four times the seeds would tell chance, and a larger n would tell drift."
            )
            return INCONCLUSIVE, f"There is a gap, but it could be chance or drift. {remedy}"
        probability = dict(enumerate(fit.lambda_.multiplicities()))
        if multiplicity and probability.get(multiplicity, 0) < RISK_OF_A_MISS / self.comparisons:
            return INCONCLUSIVE, (
                f"The limit fits the theory, but the drift does not fit m = {multiplicity}. "
                "More values of n should tell."
            )
        return AGREES, ""

    def _advice(self, fit: BayesFit, expected: dict[str, float], largest_n: float) -> str:
        """Find a sweep that would be narrow enough, by fitting the data that it should give."""
        if any(fit.limits[name].bias > tolerance(value) / 2 for name, value in expected.items()):
            return "The sampler's bias takes up much of the width: raise effort."
        now = round(math.exp(fit.lambda_.data.log_n[-1]))
        tops = [top for top in (10**9, 10**12, 10**15) if 2 * now < top <= largest_n] or [now]
        plans = [(top, 1) for top in tops] + [(tops[-1], factor) for factor in (4, 16, 64)]
        for top, factor in plans:
            lambda_ = extrapolate(_forecast(fit.lambda_, top, factor))
            future = {"lambda": lambda_, "nu": lambda_.follow(_forecast(fit.nu, top, factor))}
            # The margin is for the noise that a forecast leaves out.
            if all(
                self.half_width(future[name].limit) <= 0.7 * tolerance(value)
                for name, value in expected.items()
            ):
                if factor > 1 and np.array_equal(lambda_.data.log_n, fit.lambda_.data.log_n):
                    return f"{factor} times the seeds should settle it."
                reach = f" up to {format_n(top)}" if top != now else ""
                seeds = f", with {factor} times the seeds," if factor > 1 else ""
                return f"An n at every power of ten{reach}{seeds} should settle it."
        return "Even 64 times the seeds would not settle it at the n within reach."


def _is_short(data: Measurements) -> bool:
    return data.log_n.size < FEWEST_SIZES or data.log_n[-1] < math.log(SHORTEST_REACH) - 0.5


def _forecast(fit: Extrapolation, top: float, factor: int) -> Measurements:
    """The likeliest curve at each power of ten up to ``top``, with ``factor`` times the seeds."""
    data = fit.data
    log_n = np.arange(math.log(top), data.log_n[0] - 1e-6, -math.log(10))[::-1]
    log_n = log_n if log_n.size > data.log_n.size else data.log_n
    return replace(
        data,
        log_n=log_n,
        value=fit.curves(log_n)[fit.limit.weight.argmax()],
        variance=np.interp(log_n, data.log_n, data.variance) / factor,
        dof=data.dof * factor,
    )
