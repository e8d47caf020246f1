"""The table of a Gaussian regression that is written as a formula."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from functools import lru_cache
from numbers import Real
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import AfterValidator, Discriminator, Field, Tag, field_validator, model_validator

from qrpipe.config.base import Table, unknown
from qrpipe.config.spec import RegressionSpec
from qrpipe.errors import InputError
from qrpipe.formula.domain import check_finite
from qrpipe.formula.model import Formula, Law
from qrpipe.formula.parser import canonical, parse

if TYPE_CHECKING:
    from qrpipe.core.model import Model
    from qrpipe.theory import Theory

MAX_PARAMETERS = 64
MAX_INPUTS = 32

Number = Annotated[float, Field(strict=True, allow_inf_nan=False, gt=-1e100, lt=1e100)]
Positive = Annotated[float, Field(strict=True, allow_inf_nan=False, gt=0, lt=1e100)]


class NormalTable(Table):
    """A normal distribution."""

    mean: Number = 0.0
    sd: Positive


def _ordered(ends: list[float]) -> list[float]:
    if len(ends) != 2 or not ends[0] < ends[1]:
        raise ValueError(f"{ends!s:.60} is not a range. Write [low, high], such as [-1, 1].")
    return ends


def _canonical_keys(table: dict[str, Any]) -> dict[str, Any]:
    renamed = {canonical(name): entry for name, entry in table.items()}
    if len(renamed) < len(table):
        raise ValueError("two keys are spellings of one name. Keep one.")
    return renamed


def _form(value: Any) -> str:
    """Tell the members of a union apart, so that an error speaks of the one that was meant."""
    if isinstance(value, Mapping):
        is_normal = "sd" in value and isinstance(value["sd"], Real)
        return "<normal>" if is_normal else "<table>"
    return "<normal>" if isinstance(value, NormalTable) else "<plain>"


def _table_as(tag: str) -> Discriminator:
    return Discriminator(lambda value: "<plain>" if _form(value) == "<plain>" else tag)


BY_NAME = AfterValidator(_canonical_keys)
Range = Annotated[list[Number], AfterValidator(_ordered), Tag("<plain>")]
Bell = Annotated[NormalTable, Tag("<normal>")]
Distribution = Annotated[Range | Bell, _table_as("<normal>")]


class FormulaSpec(RegressionSpec):
    """A regression: the response is a formula of the inputs, plus normal noise."""

    mean: str
    """Such as a*x^2 + b*tanh(c*x). Every name that is not an input or pi is a parameter."""
    inputs: Annotated[dict[str, Distribution], BY_NAME]
    """The distribution of each input: a range [low, high], or a normal {mean, sd}."""
    prior: Annotated[
        Range | Bell | Annotated[dict[str, Distribution], BY_NAME, Tag("<table>")],
        Discriminator(_form),
    ] = Field(default=[-1.0, 1.0])
    """One distribution for all parameters, or a table with one for each."""
    truth: Annotated[
        Annotated[Number, Tag("<plain>")] | Annotated[dict[str, Number], BY_NAME, Tag("<table>")],
        _table_as("<table>"),
    ] = 0.0
    """One true value for all parameters, or a table in which those left out are zero."""
    noise: Annotated[
        Annotated[Positive, Tag("<number>")] | Annotated[str, Tag("<name>")],
        Discriminator(lambda value: "<name>" if isinstance(value, str) else "<number>"),
    ] = 1.0
    """The noise's standard deviation, or the name of a further parameter that is."""

    @field_validator("mean")
    @classmethod
    def _parses(cls, mean: str) -> str:
        parse(mean)
        return mean

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        formula = self.formula()
        if isinstance(formula.noise, str):
            law = formula.prior[formula.noise]
            if law.kind != "uniform" or law.first < 0:
                raise ValueError(
                    f"the noise level {formula.noise} needs a range of positive values. Make prior "
                    f"a table, with an entry such as {formula.noise} = [0.1, 5]."
                )
        check_finite(formula)
        return self

    def check_truth(self, key: str = "truth") -> None:
        """Sweeps draw from the truth, so it must lie in the prior. A fit to data has no truth."""
        formula = self.formula()
        for name, value in formula.truth.items():
            low, high = formula.box(name)
            if not low <= value <= high or (name == formula.noise and value == 0):
                raise InputError(
                    f"{key}: {name} = {value:g} is outside its prior, from {low:g} to {high:g}. "
                    f"Set truth = {{ {name} = {(low + high) / 2:g} }}, say, or change the prior."
                )

    def formula(self) -> Formula:
        noise = canonical(self.noise) if isinstance(self.noise, str) else self.noise
        names = self._parameters(noise)
        prior = self.prior if isinstance(self.prior, dict) else dict.fromkeys(names, self.prior)
        truth = self.truth if isinstance(self.truth, dict) else dict.fromkeys(names, self.truth)
        _check_used("prior", prior, names)
        _check_used("truth", truth, names)
        if missing := [name for name in names if name not in prior]:
            raise ValueError(
                f"prior: no entry for {', '.join(missing)}. "
                "Every name in the mean that is not an input is a parameter, and needs one."
            )
        return Formula(
            self.mean,
            # Sorted, because a JSON object that has been through a database loses its order.
            inputs={name: _law(self.inputs[name]) for name in sorted(self.inputs)},
            prior={name: _law(prior[name]) for name in names},
            truth={name: truth.get(name, 0.0) for name in names},
            noise=noise,
        )

    def _parameters(self, noise: float | str) -> list[str]:
        written = parse(self.mean).names()
        for name in self.inputs:
            if name not in written:
                raise ValueError(
                    f"inputs: the mean does not use {name!r}. Its names are {', '.join(written)}."
                )
        names = [name for name in written if name not in self.inputs]
        if not 1 <= len(names) <= MAX_PARAMETERS:
            raise ValueError(f"the mean has {len(names)} parameters. Use 1 to {MAX_PARAMETERS}.")
        if not 1 <= len(self.inputs) <= MAX_INPUTS:
            raise ValueError(f"inputs: name 1 to {MAX_INPUTS} of them, as in {{ x = [-2, 2] }}.")
        if not isinstance(noise, str):
            return names
        if not noise.isidentifier() or noise in written:
            raise ValueError(
                f"noise: {noise!r:.60} must be a number without quotes, "
                'or a name that the mean does not use, such as "sigma".'
            )
        return [*names, noise]

    def definition(self) -> dict[str, Any]:
        """The model itself: respacing the formula or spelling out a default is no change."""
        formula = self.formula()
        return {
            "mean": str(formula.tree),
            "inputs": {name: _law_json(law) for name, law in formula.inputs.items()},
            "prior": {name: _law_json(law) for name, law in formula.prior.items()},
            "truth": dict(formula.truth),
            "noise": formula.noise,
        }

    def build(self) -> Model:
        from qrpipe.formula.regression import regression

        return regression(self.formula())

    def known_theory(self) -> Theory:
        return _theory(self.model_dump_json())


@lru_cache(maxsize=256)
def _theory(table: str) -> Theory:
    from qrpipe.formula.decision import theory_of

    return theory_of(FormulaSpec.model_validate_json(table).formula())


def _check_used(key: str, table: Mapping[str, Any], parameters: Collection[str]) -> None:
    for name in table:
        if name not in parameters:
            raise ValueError(f"{key}: " + unknown("parameter", name, parameters))


def _law(entry: list[float] | NormalTable) -> Law:
    if isinstance(entry, NormalTable):
        return Law("normal", entry.mean, entry.sd)
    return Law("uniform", *entry)


def _law_json(law: Law) -> list[float] | dict[str, float]:
    if law.kind == "normal":
        return {"mean": law.first, "sd": law.second}
    return [law.first, law.second]
