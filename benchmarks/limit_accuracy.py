"""The limit's accuracy and verdicts on the default sweep, for several root seeds.

    python benchmarks/limit_accuracy.py [--root-seeds 5]

Each sweep is also judged cut off at n = 10⁴, and under two wrong hypotheses. Exits 1 if a target
is missed.
"""

import argparse
import sys

import xarray as xr
from in_memory import sweep

import qrpipe
from qrpipe.config.base import example, load
from qrpipe.config.sweep import SweepConfig
from qrpipe.sweep import Sweep

WRONG = {"example1": {"g": 3}, "example2": {"g": 2}}


def limits(sweeps: list[xr.Dataset]) -> xr.Dataset:
    return xr.concat([qrpipe.estimate(cells).sel(estimator="limit") for cells in sweeps], "root")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--root-seeds", type=int, default=5)
    options = parser.parse_args()

    config = load(SweepConfig, example("paper")).model_dump(mode="json")
    sweeps = [sweep({**config, "root_seed": root}) for root in range(options.root_seeds)]
    # A hypothesis changes no cell, so the same cells serve.
    wrong = Sweep(load(SweepConfig, {**config, "model": WRONG})).layout.description
    full = limits(sweeps)
    short = limits([cells.sel(n=slice(10**4)) for cells in sweeps])
    mistaken = limits([cells.assign_attrs(wrong) for cells in sweeps]).sel(model=list(WRONG))

    errors = abs(full[["lambda_deviation", "nu_deviation"]]).max(["root", "beta"], skipna=False)
    print("Largest errors:", errors.reset_coords(drop=True).to_dataframe().round(4), sep="\n")
    counts = [
        ("right m", full["multiplicity"] == full["multiplicity_theory"], 1),
        ("agrees", full["verdict"] == "agrees", 0.95),
        ("does not deviate with n up to 1e4", short["verdict"] != "deviates", 1),
        ("deviates under a wrong g", mistaken["verdict"] == "deviates", 1),
    ]
    for name, passed, _ in counts:
        print(f"{name}: {int(passed.sum())} of {passed.size}")
    accurate = bool((errors.to_dataarray() <= 0.01).all())
    return int(not accurate or any(passed.mean() < share for _, passed, share in counts))


if __name__ == "__main__":
    sys.exit(main())
