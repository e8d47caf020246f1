import re

import numpy as np
import pytest
import xarray as xr
from expectations import sweep
from synthetic_store import PAPER_N, logarithmic, synthetic_store

from qrpipe.errors import InputError
from qrpipe.estimation import estimate
from qrpipe.job import Status
from qrpipe.theory import Theory

DRIFT = logarithmic(1, 2)
THEORY = Theory.quasi_regular(d=3, g=2)


def limit(store):
    return estimate(store).sel(estimator="limit").squeeze()


def claims(store):
    verdicts = estimate(store)["claim_verdict"].isel(model=0, beta=-1)
    return verdicts.to_series().to_dict()


def test_the_right_theory_agrees_although_inverse_n_falls_short():
    estimates = estimate(synthetic_store(DRIFT, THEORY)).squeeze()
    assert estimates["verdict"].values.tolist() == ["", "agrees"]
    slope = estimates.sel(estimator="inverse_n")
    assert slope["lambda_deviation"] < -20 * slope["lambda_se"]
    np.testing.assert_allclose(estimates["lambda_n_deviation"], estimates["lambda_n"] - 1)


def test_a_wrong_theory_deviates_and_changes_no_estimate():
    right, wrong = (
        limit(synthetic_store(DRIFT, theory)) for theory in (THEORY, Theory.quasi_regular(3, 3))
    )
    assert wrong["verdict"] == "deviates"
    measured = ["lambda", "lambda_se", "nu", "nu_se", "multiplicity", "lambda_curve"]
    xr.testing.assert_equal(right[measured], wrong[measured])


def test_the_free_energy_reveals_a_biased_sampler_and_clears_the_theory():
    store = synthetic_store(DRIFT, THEORY)
    store["functional_variance"] *= 1.1
    row = limit(store)
    assert row["lambda_low"] < 1 < 1.05 < row["lambda"]
    assert row["verdict"] == "inconclusive"
    assert "effort" in row["reason"].item()
    assert claims(store)["waic"] == claims(store)["free_energy"] == "deviates"


def test_bias_that_the_sampler_owns_up_to_is_not_a_deviation():
    row = limit(synthetic_store(DRIFT, THEORY, monte_carlo=0.1))
    assert row["nu"] < 0.98
    assert row["nu_high"] > 1
    assert row["verdict"] == "inconclusive"
    assert "effort" in row["reason"].item()


def test_a_false_plateau_on_a_short_grid_is_not_a_deviation():
    row = limit(synthetic_store(logarithmic(0.5, 1), THEORY, n=(10, 100, 1000, 10**4)))
    assert row["verdict"] == "inconclusive"


def test_following_the_advice_settles_the_verdict():
    row = limit(synthetic_store(DRIFT, THEORY, n=PAPER_N[:3]))
    assert row["verdict"] == "inconclusive"
    top = re.search(r"every power of ten up to 1e(\d+) should settle it", row["reason"].item())[1]
    advised = [10**k for k in range(2, int(top) + 1)]
    assert limit(synthetic_store(DRIFT, THEORY, n=advised))["verdict"] == "agrees"


def test_a_full_grid_is_advised_only_more_seeds_and_they_settle_it():
    def row(seeds):
        every_power = [10**k for k in range(2, 16)]
        return limit(synthetic_store(DRIFT, THEORY, n=every_power, seeds=seeds, noise=0.1))

    factor = re.search(r"wide\. (\d+) times the seeds should settle it", row(64)["reason"].item())
    assert row(64 * int(factor[1]))["verdict"] == "agrees"


def test_advice_stays_within_the_models_largest_n():
    store = synthetic_store(DRIFT, THEORY, n=PAPER_N[:3]).assign_attrs(largest_n={"mine": 1e4})
    assert "up to" not in limit(store)["reason"].item()
    mixture = sweep(models="m", model={"m": {"family": "poisson_mixture"}})
    assert mixture.layout.description["largest_n"] == {"m": 1e12}


@pytest.mark.parametrize(
    ("theory", "verdict"),
    [
        (Theory(d=3), ""),
        (Theory(d=3, lambda_=1), "agrees"),
        (Theory(d=3, lambda_=1.2), "deviates"),
        (Theory(d=3, lambda_=1, multiplicity=4), "inconclusive"),
        (Theory(d=99, lambda_=1, multiplicity=40), "inconclusive"),
    ],
)
def test_only_what_theory_knows_is_judged(theory, verdict):
    row = limit(synthetic_store(DRIFT, theory))
    assert row["verdict"] == verdict
    assert bool(row["reason"].item()) == (verdict != "agrees")
    assert row["nu_deviation"].isnull()


def test_claims_hold_for_a_quasi_regular_model():
    assert set(claims(synthetic_store(DRIFT, beta=(1, 2), seeds=1024)).values()) == {"agrees"}


@pytest.mark.parametrize(
    ("variable", "change", "broken"),
    [
        ("loo_error", lambda n: 0.1 / n, {"leave_one_out"}),
        ("free_energy", lambda n: 0.1 * np.log(n), {"free_energy"}),
        ("generalization_error", lambda n: 0.1 / n, {"waic", "free_energy"}),
    ],
)
def test_each_claim_fails_when_its_quantity_is_broken(variable, change, broken):
    store = synthetic_store(DRIFT, beta=(1, 2), seeds=1024)
    store[variable].loc[{"beta": 2}] += change(store["n"])
    assert {claim for claim, verdict in claims(store).items() if verdict == "deviates"} == broken


def test_claims_fail_for_a_model_whose_limits_depend_on_beta():
    other = synthetic_store(lambda n: (DRIFT(n)[0] + 0.1, DRIFT(n)[1] + 0.2), beta=(2,))
    verdicts = claims(xr.concat([synthetic_store(DRIFT), other], "beta"))
    holding = {claim for claim, verdict in verdicts.items() if verdict != "deviates"}
    assert holding == {"waic", "leave_one_out", "free_energy"}


@pytest.mark.parametrize("status", [Status.UNRESOLVED, Status.DIVERGED])
def test_one_marked_cell_keeps_its_n_out_of_every_estimate(status):
    store = synthetic_store(DRIFT, THEORY)
    store["status"][0, -1, 0, 7] = status
    store["generalization_error"][0, -1] *= 100
    estimates, shorter = estimate(store), estimate(store.isel(n=slice(-1)))
    xr.testing.assert_allclose(estimates[["lambda", "nu"]], shorter[["lambda", "nu"]])
    assert estimates[f"cells_{status.name.lower()}"].sum() == 1
    assert estimates["left_out"].values.ravel().tolist() == [False] * 7 + [True]


def test_missing_cells_are_ignored_whatever_they_hold():
    store = synthetic_store(DRIFT, THEORY)
    store["status"][..., 128:] = Status.MISSING
    store["training_error"][..., 128:] = 1e9
    half = store.isel(seed=slice(128))
    xr.testing.assert_allclose(estimate(store)["lambda"], estimate(half)["lambda"])


@pytest.mark.parametrize(
    ("selection", "has_error"), [({"seed": 0}, False), ({"n": 3}, True), ({"seed": [0, 1]}, True)]
)
def test_too_little_data_gives_the_slope_and_the_reason_for_no_limit(selection, has_error):
    estimates = estimate(synthetic_store(DRIFT, THEORY).isel(selection)).squeeze()
    slope, row = (estimates.isel(estimator=index) for index in (0, 1))
    assert slope["lambda"].notnull()
    assert slope["lambda_se"].notnull() == has_error
    assert row[["lambda", "lambda_low", "nu", "multiplicity"]].to_dataarray().isnull().all()
    assert row["verdict"] == "inconclusive"
    assert "needs at least 3" in row["reason"].item()


def test_maximum_likelihood_has_errors_but_no_invariants():
    store = synthetic_store(logarithmic(1.5, 1), Theory.quasi_regular(3, 3), beta=(1, np.inf))
    rows = estimate(store).isel(model=0, beta=1)
    assert rows[["lambda", "nu", "lambda_theory", "multiplicity"]].to_dataarray().isnull().all()
    assert (rows["verdict"] == "").all()
    for name, expected in (("n_generalization_error", 1.5), ("n_training_error", -1.5)):
        assert (abs(rows[name] - expected) < 4 * rows[f"{name}_se"]).all()


def test_the_order_of_labels_and_axes_changes_nothing():
    store = synthetic_store(DRIFT, THEORY, beta=(1, 2), seeds=32)
    shuffled = store.isel(n=[3, 0, 7, 1, 2, 6, 5, 4], beta=[1, 0]).transpose("seed", "beta", ...)
    xr.testing.assert_identical(estimate(store), estimate(shuffled))


def test_what_is_not_a_sweep_is_refused():
    store = synthetic_store(DRIFT, seeds=2)
    with pytest.raises(InputError, match="no training_error"):
        estimate(store.drop_vars("training_error"))
    with pytest.raises(InputError, match="has no n"):
        estimate(store.sel(n=slice(1, 2)))
