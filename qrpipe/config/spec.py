"""What every kind of ``[model.NAME]`` table provides."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import Field

from qrpipe.config.base import Table

if TYPE_CHECKING:
    from qrpipe.core.model import Model
    from qrpipe.theory import Theory


class ModelSpec(Table):
    """A model as data. Validating one is quick; ``build`` is what imports JAX."""

    reaches_any_n: ClassVar[bool] = False
    """Whether it is known, without building the model, to be reliable at every n allowed."""

    g: int | None = Field(default=None, ge=1, strict=True)
    """A hypothesis to test: that the model is quasi-regular with this many groups."""

    @abstractmethod
    def build(self) -> Model: ...

    @abstractmethod
    def known_theory(self) -> Theory:
        """What is known of the model, whatever ``g`` says."""

    def check_for_sweeps(self) -> None:
        """Refuse a model whose training sets would not come from its truth."""

    def is_quick(self) -> bool:
        """A guess at whether the collapsed sampler applies, for sizing tasks."""
        return "mean" in type(self).model_fields or "builtin" in type(self).model_fields

    def definition(self) -> dict[str, Any]:
        """Everything that decides the model's results, as strict JSON."""
        return self.model_dump(mode="json", exclude={"g"})

    def theory(self) -> Theory:
        """The values that a report compares its estimates with."""
        known = self.known_theory()
        if self.g is None or self.g == known.g:
            return known
        hypothesis = known.quasi_regular(known.d, self.g, source=f"hypothesis g = {self.g}")
        return hypothesis if self.g <= known.d else replace(hypothesis, multiplicity=None)


class RegressionSpec(ModelSpec):
    """A model that is always a ``GaussianRegression``, so some answers need no JAX."""

    reaches_any_n: ClassVar[bool] = True
