"""Properties of the core's small parts."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from expectations import REFERENCE
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from qrpipe.config.builtin import THEORIES
from qrpipe.config.models import find_spec
from qrpipe.core import collapsed, elementary, examples, moves
from qrpipe.core.conditional import Conditional
from qrpipe.core.observables import Draws, training_observables
from qrpipe.core.points import Points
from qrpipe.core.prior import Normal, Prior, Uniform
from qrpipe.core.regression import GaussianRegression
from qrpipe.core.sobol import scrambled_sobol
from qrpipe.core.streams import Stream
from qrpipe.notation import format_n
from qrpipe.theory import Theory


@given(st.floats(-1e6, 1e6, allow_subnormal=False))
def test_sine_and_cosine_agree_with_the_library(x):
    assert elementary.sin(jnp.array(x)) == pytest.approx(np.sin(x), abs=1e-15 * min(abs(x), 1))
    assert elementary.cos(jnp.array(x)) == pytest.approx(np.cos(x), abs=1e-15)


@given(st.floats(-30, 6), st.sampled_from([-1, 1]))
def test_expm1_keeps_its_relative_precision(log_size, sign):
    x = sign * np.exp(log_size)
    assert elementary.expm1(jnp.array(x)) == pytest.approx(np.expm1(x), rel=1e-12, abs=0)


@given(st.integers(1, 10**15))
def test_sample_sizes_are_written_exactly(n):
    assert int(float(format_n(n))) == n


@given(st.lists(st.integers(0, 10**7), min_size=2, max_size=5, unique=True))
def test_a_seeds_stream_does_not_depend_on_the_others(seeds):
    together = [rng.random() for rng in Stream(0, "model").generators(seeds)]
    assert together == [Stream(0, "model").generator(seed).random() for seed in seeds]
    assert len(set(together)) == len(seeds)


@jax.jit
def one_weight(precision, mean, uniforms):
    gram = jnp.full((1, *uniforms.shape), precision)
    return Conditional(gram, gram[0] * mean, np.zeros(1), Prior([Uniform(-1, 1)])).draw(uniforms)


@given(st.floats(-6, 12), st.floats(-3, 3))
def test_weighted_conditional_draws_have_the_truncated_normals_mean(log_precision, mean):
    precision = np.exp(log_precision)
    (t,), log_density = one_weight(
        precision, mean, scrambled_sobol(np.random.default_rng(0), 1, 4096)
    )
    weights = special.softmax(-precision * (t - mean) ** 2 / 2 - log_density)
    exact = stats.truncnorm(*(np.array([-1, 1]) - mean) * precision**0.5, mean, precision**-0.5)
    scale = min(1, precision**-0.5, 1 / max(precision * (abs(mean) - 1), 1e-9))
    assert abs(weights @ t - exact.mean()) < 0.02 * scale
    assert 1 / (weights @ weights) > 0.8 * 4096


MODEL = examples.example1()
observe = jax.jit(lambda draws, beta, data: training_observables(MODEL, draws, beta, data))


@given(st.floats(-4, 1), st.floats(0.1, 3), st.integers(0, 100))
def test_observables_follow_their_definitions_for_narrow_and_wide_draws(log_width, beta, seed):
    rng = np.random.default_rng(seed)
    data = Points.from_rows(MODEL.draw(rng, 700))
    w, weights = 10**log_width * rng.normal(size=(3, 64)), rng.dirichlet(np.ones(64))
    found = observe(Draws(w, weights.reshape(2, -1), 0.0, 64.0), beta, data)
    x, y = (column[:, None] for column in data.columns)
    ratios = stats.norm.logpdf(y, w[0] * x**2 + w[1] * np.tanh(w[2] * x)) - stats.norm.logpdf(y)

    def total(s):
        return special.logsumexp(s * ratios, b=weights, axis=1).sum()

    exact = {
        "training_error": -total(1),
        "loo_error": total(-beta) - total(1 - beta),
        "gibbs_training_error": -np.sum(ratios @ weights),
    }
    assert {name: 700 * found[name] for name in exact} == pytest.approx(exact, rel=1e-9, abs=1e-3)
    variance = np.sum((ratios - (ratios @ weights)[:, None]) ** 2 @ weights)
    assert found["functional_variance"] == pytest.approx(variance, rel=1e-5)


@pytest.mark.parametrize("noise", [0.5, "s"])
def test_a_regressions_shortcuts_equal_its_log_density(noise):
    prior = {"a": Normal(0, 1), "b": Uniform(-1, 1), "s": Uniform(0.2, 2)}
    model = GaussianRegression(
        lambda w, x: w[0] * jnp.tanh(w[1] * x[0]),
        prior,
        {"x": Normal(0, 1)},
        [0.7, 0.4, 0.5],
        noise,
    )
    w, rule = model.prior.sample(jax.random.key(0), 5), model.quadrature((6, 4))
    rows = rule.flat()
    density = jax.jit(jax.vmap(model.log_density, (None, 0)))
    exact = [
        rows.weights @ (density(v, rows.columns) - density(model.truth, rows.columns)) for v in w.T
    ]
    np.testing.assert_allclose(jax.jit(model.log_likelihood)(w, model.summarize(rule)), exact)
    np.testing.assert_allclose(rows.weights @ jax.jit(model.log_ratios)(w, rows.columns), exact)


def test_example2s_theory_matches_the_reference():
    theory = Theory.from_json(THEORIES["example2"].to_json())
    for _, row in pd.read_csv(REFERENCE / "example2_limit.csv").iterrows():
        assert (theory.lambda_, theory.nu(row.beta)) == pytest.approx(
            (row["lambda"], row.nu), abs=2e-6
        )


def test_a_uniform_of_zero_does_not_accept_a_hopeless_move():
    ends = np.array([0, 1 - 2**-23], np.float32)
    assert not moves.accepts(ends, -1e8).any()
    assert moves.accepts(ends, 1e-9).all()


@pytest.mark.parametrize(
    ("mean", "refused"),
    [
        ("a*tanh(b*x) + c*tanh(d*x)", True),
        ("a*exp(b*x) + c*exp(d*x)", True),
        ("a*tanh(b*x + e) + c*tanh(2*d*x - 3*f)", True),
        ("a*sin(b - c)*x", True),
        ("a*tanh(b*x) + c*tanh(x/2) + d*cos(e*x)", False),
        ("a*sin(b*x) + c*x*sin(d*x)", False),
        ("a*x + b*tanh(c*x)", False),
        ("a*b^8*c^8*x", False),
        ("a*b*x + c*d*x", False),
        ("a + b*x", False),
    ],
)
def test_collapsed_leaves_oblique_arms_to_tempered(mean, refused):
    model = find_spec({"mean": mean, "inputs": {"x": [-2, 2]}}, None).build()
    assert (collapsed.obstacle(model) is not None) == refused
