"""The standard singular models as config tables, with λ and m from the literature."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag, model_validator

from qrpipe.config.spec import ModelSpec, RegressionSpec
from qrpipe.theory import Direction, Theory

if TYPE_CHECKING:
    from qrpipe.core.model import Model

MAX_NETWORK_WEIGHTS = 1000

Size = Annotated[int, Field(ge=1, le=8, strict=True)]
Width = Annotated[int, Field(ge=1, le=32, strict=True)]
Scale = Annotated[float, Field(ge=1e-3, le=1e3, strict=True)]


class Monomial(RegressionSpec):
    """The mean x·∏ w_j^k_j."""

    family: Literal["monomial"]
    exponents: Annotated[list[Size], Field(min_length=1, max_length=8)]

    def build(self) -> Model:
        from qrpipe.core.families.regressions import monomial

        return monomial(self.exponents)

    def is_quick(self) -> bool:
        return 1 in self.exponents

    def known_theory(self) -> Theory:
        d, top = len(self.exponents), max(self.exponents)
        if top == 1:
            return Theory.quasi_regular(d, g=1)
        direction = Direction(1 / (2 * top), signed=any(k % 2 for k in self.exponents))
        m, source = self.exponents.count(top), "the poles of ∫ ∏ w^(2kz) dw"
        return Theory(d, "other", None, direction.threshold, m, (direction,), source)


class TanhNetwork(RegressionSpec):
    """The mean Σ a_h·tanh(b_h·x), with no biases and a true mean of zero."""

    family: Literal["tanh"]
    hidden: Size

    def build(self) -> Model:
        from qrpipe.core.families.regressions import tanh_network

        return tanh_network(self.hidden)

    def is_quick(self) -> bool:
        return self.hidden == 1

    def known_theory(self) -> Theory:
        if self.hidden == 1:
            return Theory.quasi_regular(d=2, g=1)
        k = math.isqrt(self.hidden)
        threshold, m = (self.hidden + k**2 + k) / (4 * k + 2), 1 + (k**2 == self.hidden)
        return Theory(2 * self.hidden, "other", None, threshold, m, None, "Aoyagi and Watanabe")


class _LinearNetwork(ModelSpec):
    rank: Annotated[int, Field(ge=0, strict=True)] = 0
    """The rank of the true map."""
    signal: Scale = 1.0
    """The true map's singular values that are not zero."""
    input_sd: Scale = 1.0
    noise: Scale = 1.0
    prior_sd: Scale = 1.0

    def layer_widths(self) -> list[int]:
        raise NotImplementedError

    def weight_count(self) -> int:
        widths = self.layer_widths()
        return sum(a * b for a, b in pairwise(widths))

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.rank > (narrowest := min(self.layer_widths())):
            raise ValueError(f"rank {self.rank} is wider than a layer. Use {narrowest} or less.")
        if self.weight_count() > MAX_NETWORK_WEIGHTS:
            raise ValueError(f"the limit is {MAX_NETWORK_WEIGHTS:,} weights. Use narrower layers.")
        return self

    def build(self) -> Model:
        from qrpipe.core.families.linear_networks import LinearNetwork

        scales = self.signal, self.input_sd, self.noise, self.prior_sd
        return LinearNetwork(self.layer_widths(), self.rank, *scales)

    def known_theory(self) -> Theory:
        threshold, m = linear_network_threshold(self.layer_widths(), self.rank)
        source = "Aoyagi and Watanabe 2005" if len(self.layer_widths()) == 3 else "Aoyagi 2024"
        return Theory(self.weight_count(), None, None, float(threshold), m, None, source)


class ReducedRank(_LinearNetwork):
    """y = B·A·x + noise."""

    family: Literal["reduced_rank"]
    inputs: Width
    hidden: Width
    outputs: Width

    def layer_widths(self) -> list[int]:
        return [self.inputs, self.hidden, self.outputs]


class DeepLinear(_LinearNetwork):
    """y = W_L ⋯ W_1·x + noise."""

    family: Literal["deep_linear"]
    widths: Annotated[list[Width], Field(min_length=2, max_length=9)]
    """From the inputs to the outputs."""

    def layer_widths(self) -> list[int]:
        return self.widths


def linear_network_threshold(widths: Sequence[int], rank: int) -> tuple[Fraction, int]:
    """λ and m of a deep linear network."""
    fitted = Fraction(rank * (widths[0] + widths[-1]) - rank**2, 2)
    spare = sorted(width - rank for width in widths)
    if spare[0] == 0:
        return fitted, 1
    last = max(j for j in range(1, len(spare)) if j * spare[j] <= sum(spare[: j + 1]))
    total, squares = sum(spare[: last + 1]), sum(s**2 for s in spare[: last + 1])
    excess = total - (math.ceil(total / last) - 1) * last
    ties = excess * (last - excess)
    return fitted + Fraction(ties + total**2 - last * squares, 4 * last), ties + 1


class _Mixture(ModelSpec):
    components: Size = 2
    true_components: Annotated[int, Field(ge=1, le=4, strict=True)] = 1

    @model_validator(mode="after")
    def _realizable(self) -> Self:
        if self.true_components > self.components:
            raise ValueError(f"true_components must be at most components, {self.components}.")
        return self


class NormalMixture(_Mixture):
    """A mixture of unit normals."""

    family: Literal["normal_mixture"]
    anchored: Annotated[bool, Field(strict=True)] = False
    """Whether one component is fixed at N(0, 1), which is then the truth."""

    @model_validator(mode="after")
    def _can_anchor(self) -> Self:
        if self.anchored and (self.true_components > 1 or self.components < 2):
            raise ValueError("anchored needs true_components = 1 and at least two components.")
        return self

    def build(self) -> Model:
        from qrpipe.core.families import mixtures

        if self.anchored:
            return mixtures.AnchoredNormalMixture(self.components)
        return mixtures.NormalMixture(self.components, self.true_components)

    def known_theory(self) -> Theory:
        d = 2 * self.components - 1 - self.anchored
        if self.components == self.true_components:
            return Theory.quasi_regular(d, g=d)
        if self.components > 2:
            return Theory(d)
        threshold, m = (1 / 2, 2) if self.anchored else (3 / 4, 1)
        source = "Watanabe 2009" if self.anchored else "Aoyagi 2010"
        return Theory(d, None, None, threshold, m, None, source)


class PoissonMixture(_Mixture):
    """A mixture of Poisson distributions."""

    family: Literal["poisson_mixture"]

    def build(self) -> Model:
        from qrpipe.core.families import mixtures

        return mixtures.PoissonMixture(self.components, self.true_components)

    def known_theory(self) -> Theory:
        d = 2 * self.components - 1
        if self.components == self.true_components:
            return Theory.quasi_regular(d, g=d)
        threshold = (3 * self.true_components + self.components - 2) / 4
        return Theory(d, None, None, threshold, None, None, "Sato and Watanabe")


FAMILIES: dict[str, type[ModelSpec]] = {
    "monomial": Monomial,
    "tanh": TanhNetwork,
    "reduced_rank": ReducedRank,
    "deep_linear": DeepLinear,
    "normal_mixture": NormalMixture,
    "poisson_mixture": PoissonMixture,
}


def _family(table: Any) -> str:
    return f"<{table.get('family') if isinstance(table, Mapping) else table.family}>"


FamilySpec = Annotated[
    Annotated[Monomial, Tag("<monomial>")]
    | Annotated[TanhNetwork, Tag("<tanh>")]
    | Annotated[ReducedRank, Tag("<reduced_rank>")]
    | Annotated[DeepLinear, Tag("<deep_linear>")]
    | Annotated[NormalMixture, Tag("<normal_mixture>")]
    | Annotated[PoissonMixture, Tag("<poisson_mixture>")],
    Discriminator(
        _family,
        custom_error_type="family",
        custom_error_message=f"family must be one of {', '.join(FAMILIES)}",
    ),
]
