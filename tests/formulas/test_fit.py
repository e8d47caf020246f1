"""``fit`` against the reference posteriors, and against sums over a grid."""

import json

import arviz
import numpy as np
import pandas as pd
import pytest
from expectations import POSTERIORS, REFERENCE
from scipy import special, stats
from typer.testing import CliRunner

import qrpipe
from qrpipe.cli import app

WAVE = {"mean": "a*sin(b*x)", "inputs": {"x": [-2, 2]}, "prior": {"a": [-3, 3], "b": [-4, 9]}}


def totals(fit):
    losses = {name: fit.n * getattr(fit, name) for name in ("training_loss", "waic", "loo")}
    return losses | {"functional_variance": fit.functional_variance, "free_energy": fit.free_energy}


def by_quadrature(log_densities, log_cells, beta):
    """From each row's log density at each grid point, and the prior's mass around that point."""
    log_joint = beta * log_densities.sum(axis=1) + log_cells
    weights = special.softmax(log_joint)

    def log_mean(power):
        return special.logsumexp(power * log_densities, b=weights[:, None], axis=0).sum()

    variance = np.sum(weights @ (log_densities - weights @ log_densities) ** 2)
    return {
        "training_loss": -log_mean(1),
        "waic": beta * variance - log_mean(1),
        "loo": log_mean(-beta) - log_mean(1 - beta),
        "functional_variance": variance,
        "free_energy": -special.logsumexp(log_joint),
    }


def wave_data(n):
    rng = np.random.default_rng(1)
    x = rng.uniform(-2, 2, n)
    return pd.DataFrame({"x": x, "y": 2 * np.sin(3 * x) + rng.standard_normal(n)})


def wave_by_quadrature(data, beta, modes=(1, -1)):
    """The likelihood is negligible away from (2, 3) and its mirror image."""
    reach = 9 / np.sqrt(len(data) * beta)
    a, b = np.meshgrid(*[np.linspace(-reach, reach, 61)] * 2)
    a, b = (np.concatenate([s * (at + v.ravel()) for s in modes]) for at, v in ((2, a), (3, b)))
    means = a[:, None] * np.sin(b[:, None] * data.x.to_numpy())
    log_cell = np.log((reach / 30) ** 2 / (6 * 13))
    return by_quadrature(stats.norm.logpdf(data.y.to_numpy() - means), log_cell, beta)


@pytest.fixture(scope="module")
def wave():
    data = wave_data(200)
    return data, qrpipe.fit(data, WAVE)


def test_a_strong_signal_with_two_modes(wave):
    data, fit = wave
    assert totals(fit) == pytest.approx(wave_by_quadrature(data, 1), abs=0.01)
    assert np.mean(fit.draws["b"] > 0) == pytest.approx(0.5, abs=0.03)
    assert fit.warnings == []


def test_that_comparison_fails_if_a_mode_is_missed(wave):
    data, fit = wave
    assert totals(fit) != pytest.approx(wave_by_quadrature(data, 1, modes=[1]), abs=0.5)


def test_many_rows_at_another_temperature():
    data = wave_data(3000)
    fit = qrpipe.fit(data, WAVE, beta=0.5)
    assert totals(fit) == pytest.approx(wave_by_quadrature(data, 0.5), abs=0.01)


def test_arviz_reads_the_draws_and_finds_the_same_loo(wave):
    fit = wave[1]
    tree = fit.to_arviz()
    assert set(tree["posterior"].data_vars) == {"a", "b"}
    loo = arviz.loo(arviz.from_datatree(tree) if arviz.__version__.startswith("0.") else tree)
    elpd = loo.elpd if hasattr(loo, "elpd") else loo.elpd_loo
    assert -elpd == pytest.approx(fit.n * fit.loo, abs=0.2)


def test_the_command_matches_a_reference_posterior():
    row = POSTERIORS.query("model == 'example2' and beta == 1").iloc[0]
    path = REFERENCE / row["file"]
    result = CliRunner().invoke(app, ["fit", str(path), "--model", "example2", "--json"])
    found = json.loads(result.stdout)
    truth = -stats.norm.logpdf(pd.read_csv(path).iloc[:, -1]).sum()
    measured = {
        "nT": found["n"] * found["training_loss"] - truth,
        "nLOO": found["n"] * found["loo"] - truth,
        "V": found["functional_variance"],
        "neg_log_Z": found["free_energy"] - truth,
    }
    assert measured == pytest.approx(row[list(measured)].to_dict(), abs=0.01)


def test_models_are_ranked_and_an_outlier_is_named():
    rng = np.random.default_rng(0)
    x = np.append(rng.uniform(-2, 2, 29), 6)
    data = {"x": x, "y": np.append(0.8 * x[:-1] + rng.standard_normal(29), -3)}
    tables = [{"mean": mean, "inputs": {"x": [-2, 2]}} for mean in ("a*x", "a*tanh(x)")]
    ranked = qrpipe.fit(data, [table | {"prior": [-5, 5]} for table in tables])
    assert [fit.model for fit in ranked] == ["a*tanh(x)", "a*x"]
    warned = " ".join(ranked[1].warnings)
    assert "WAIC is unreliable" in warned and "Without row 30" in warned
    assert ranked.to_json()[1]["waic_difference"] == pytest.approx(ranked[1].waic - ranked[0].waic)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"beta": 0}, "beta"), ({"beta": np.inf}, "beta"), ({"effort": 0}, "effort")],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(qrpipe.InputError, match=message):
        qrpipe.fit(wave_data(5), WAVE, **options)
