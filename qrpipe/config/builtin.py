"""The paper's examples and a regular control, with what is known of each."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from qrpipe.config.spec import RegressionSpec
from qrpipe.theory import Direction, Theory

if TYPE_CHECKING:
    from qrpipe.core.model import Model

MEANS = {
    "regular": "a + b*x + c*x**2",
    "example1": "a*x**2 + b*tanh(c*x)",
    "example2": "a*x + b*tanh(c*x)",
    "example3": "a1*sin(b1*x) + a2*x*sin(b2*x) + a3*sin(b3*y) + a4*y*sin(b4*y)",
}

THEORIES = {
    "regular": Theory.quasi_regular(d=3, g=3),
    "example1": Theory.quasi_regular(d=3, g=2),
    "example2": Theory(
        d=3,
        model_class="other",
        lambda_=2 / 3,
        multiplicity=1,
        directions=(Direction(1 / 2), Direction(1 / 6)),
        source="the directions a + bc and bc³",
    ),
    "example3": Theory.quasi_regular(d=8, g=4),
}


class BuiltinSpec(RegressionSpec):
    """A built-in model. A table under its name holds a hypothesis g and nothing else."""

    builtin: Literal["regular", "example1", "example2", "example3"]

    def build(self) -> Model:
        from qrpipe.core import examples

        return getattr(examples, self.builtin)()

    def known_theory(self) -> Theory:
        return THEORIES[self.builtin]
