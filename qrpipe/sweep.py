"""The sweep as a job: which cells there are, and what is stored for each."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from qrpipe.config.base import Source, load
from qrpipe.config.builtin import BuiltinSpec
from qrpipe.config.grid import MAX_N, MAX_RAW_N, GridConfig
from qrpipe.config.spec import ModelSpec
from qrpipe.config.sweep import SweepConfig
from qrpipe.errors import InputError
from qrpipe.job import Labels, Layout, Status
from qrpipe.notation import format_beta, format_n

if TYPE_CHECKING:
    import xarray as xr

    from qrpipe.core.cells import Experiment
    from qrpipe.core.model import Model

KERNEL_VERSION = 1
"""Raised when the same labels would give different draws, so that no store mixes the two."""

CONTROLS = tuple(f"control_{k}" for k in range(1, 5))
VARIABLES = {
    "generalization_error": "generalization error G",
    "training_error": "training error T",
    "functional_variance": "functional variance V",
    "loo_error": "leave-one-out error, relative to the truth",
    "gibbs_training_error": "posterior mean of K_n",
    "free_energy": "free energy −log Z, relative to the truth",
    "ess": "effective sample size",
    "monte_carlo_variance": "Monte Carlo variance of the mean log density, summed over the data",
    "tempered": "1 if the tempered sampler gave the cell, 0 if the collapsed one did",
    **{name: f"control variate {name[-1]}, with mean zero" for name in CONTROLS},
}

_built: dict[str, Model] = {}


def built(spec: ModelSpec) -> Model:
    """One model for each definition in a process, since kernels are compiled for the object."""
    key = json.dumps(spec.definition(), sort_keys=True)
    if key not in _built:
        _built[key] = spec.build()
    return _built[key]


@dataclass(frozen=True)
class Sweep:
    config: SweepConfig
    fails_on_divergence = True

    @cached_property
    def layout(self) -> Layout:
        config = self.config
        for name in config.models:
            check_model(config, name, needs_collapsed=config.sampler == "collapsed")
        return Layout(
            kind="sweep",
            axes={"model": tuple(config.models), "n": tuple(config.n), "beta": tuple(config.beta)},
            seeds=config.seeds,
            block_size=config.block_size,
            variables=VARIABLES,
            identity={**identity(config), "sampler": config.sampler, "effort": config.effort},
            description=description(config),
        )

    def experiment(self, labels: Labels) -> Experiment:
        from qrpipe.core.cells import Experiment

        config, name = self.config, str(labels["model"])
        return Experiment(
            built(config.spec(name)),
            name,
            int(labels["n"]),
            float(labels["beta"]),
            config.root_seed,
            config.data,
            config.sampler,
            config.effort,
        )

    def compute(self, labels: Labels, seeds: range) -> dict[str, np.ndarray]:
        experiment = self.experiment(labels)
        if experiment.n > experiment.model.max_n:
            blank = {name: np.full(len(seeds), np.nan) for name in VARIABLES}
            return {**blank, "status": np.full(len(seeds), Status.UNRESOLVED, np.int8)}
        values = experiment.measure(seeds)
        return dict(zip(CONTROLS, values.pop("controls").T, strict=True)) | values

    def cost(self, labels: Labels) -> float:
        config, n, beta = self.config, int(labels["n"]), float(labels["beta"])
        name = str(labels["model"])
        d = self.layout.description["theory"][name]["d"]
        seconds = 4e-6 * max(d, 3) ** 2 * config.effort
        if config.sampler == "tempered" or math.isinf(beta) or not config.spec(name).is_quick():
            seconds *= 10 * math.log(10 * n)
        return seconds * (1 + n / 30 if config.data == "raw" else 1)

    def title(self, labels: Labels) -> str:
        n, beta = float(labels["n"]), float(labels["beta"])
        return f"{labels['model']} n={format_n(n)} β={format_beta(beta)}"


def identity(config: GridConfig) -> dict[str, Any]:
    """What decides the training sets and the posteriors."""
    return {
        "root_seed": config.root_seed,
        "data": config.data,
        "kernel_version": KERNEL_VERSION,
        "models": {name: config.spec(name).definition() for name in config.models},
    }


def description(config: GridConfig) -> dict[str, Any]:
    specs = {name: config.spec(name) for name in config.models}
    return {
        # Cluster settings can hold credentials, and have no bearing on the results.
        "config": config.model_dump(mode="json", exclude={"cluster"}),
        "theory": {name: spec.theory().to_json() for name, spec in specs.items()},
        "largest_n": {
            name: built(spec).max_n for name, spec in specs.items() if not spec.reaches_any_n
        },
    }


def check_model(config: GridConfig, name: str, needs_collapsed: bool = False) -> None:
    """Refuse what a model cannot do, before anything starts."""
    spec = config.spec(name)
    spec.check_for_sweeps()
    needs_nodes = config.data == "nodes" or config.n[-1] > MAX_RAW_N
    maximum_likelihood = math.inf in config.beta
    if isinstance(spec, BuiltinSpec) or not (needs_nodes or needs_collapsed or maximum_likelihood):
        return
    from qrpipe.core.cells import collapsed_obstacle
    from qrpipe.core.data import source_for

    model = built(spec)
    if needs_collapsed and (obstacle := collapsed_obstacle(model)):
        raise InputError(f'sampler: collapsed cannot run {name}, as {obstacle}. Use "auto".')
    if maximum_likelihood and not model.has_maximum_likelihood:
        raise InputError(f"beta: inf is for regression models, and {name} is not one. Remove it.")
    for n in config.n:
        needed = (config.data == "nodes" or n > MAX_RAW_N) and n <= model.max_n
        if needed and not source_for(model, n, "nodes").nodes:
            raise InputError(
                f"n: no quadrature rule of a practical size resolves {name} at n = {format_n(n)}, "
                f'so it needs raw data. Use data = "auto" and keep n up to {MAX_RAW_N:,}.'
            )


def draws(sweep: Source | xr.Dataset, model: str, n: float, beta: float, seed: int) -> xr.Dataset:
    """The weighted posterior draws of one cell, computed again from its labels.

    Args:
        sweep: an opened store, or a config. The labels need not be on its grid.

    Returns:
        One variable for each parameter, and ``weight``, which sums to one, along ``draw``.
    """
    import xarray as xr

    if isinstance(sweep, xr.Dataset):
        config = _stored_config(sweep, model)
    else:
        config = load(SweepConfig, sweep).model_dump(mode="json")
    if not isinstance(seed, int | np.integer) or not 0 <= seed < MAX_N:
        raise InputError(f"seed: {seed!r} is not a whole number from zero up.")
    job = Sweep(load(SweepConfig, {**config, "models": model, "n": n, "beta": beta}))
    labels = {axis: values[0] for axis, values in job.layout.axes.items()}
    experiment = job.experiment(labels)
    if experiment.n > experiment.model.max_n:
        raise InputError(f"n: {model} is reliable up to {format_n(experiment.model.max_n)}.")
    found = experiment.draws(int(seed))
    names = experiment.model.parameters
    if clash := {"weight", "draw"}.intersection(names):
        names = tuple(f"{name}_" if name in clash else name for name in names)
    columns = {**dict(zip(names, found.w, strict=True)), "weight": found.weights.ravel()}
    return xr.Dataset(
        {name: ("draw", values) for name, values in columns.items()},
        attrs={**labels, "seed": int(seed)},
    )


def _stored_config(store: xr.Dataset, model: str) -> dict[str, Any]:
    """The store's config, for a model that the latest run on it need not have listed."""
    config = dict(store.attrs["config"])
    stored = store.attrs["models"].get(model)
    if stored is not None and "builtin" not in stored and model not in config["model"]:
        config["model"] = {model: stored}
    config["model"] = {name: table for name, table in config["model"].items() if name == model}
    current = load(SweepConfig, {**config, "models": model}).spec(model).definition()
    if stored not in (None, current) or store.attrs["kernel_version"] != KERNEL_VERSION:
        raise InputError(f"{model} or its sampler has changed since this store was written.")
    return config
