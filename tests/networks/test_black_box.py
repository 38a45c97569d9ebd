"""Simulated curves, against the exact ones."""

import jax
import jax.numpy as jnp
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import predcp
from predcp._curves.spline import Spline
from predcp._families import named
from predcp.nn import TaskPrior
from tests import oracle
from tests.helpers import function, mass, reference, value_and_gradient

X = oracle.X


def linear(family, predict=lambda w: oracle.OFFSET + X @ w, **changes):
    arguments = {"scales": oracle.SCALES, "seed": 0} | oracle.NUISANCE[family] | changes
    return predcp.BlackBox(predict, arguments.pop("phi", np.zeros(3)), family, **arguments)


@pytest.mark.parametrize("family", oracle.FAMILIES)
@given(st.floats(-25, 25), st.floats(-6, 1), st.booleans())
def test_the_pointwise_kl(family, eta0, log_step, up):
    eta = eta0 + (1 if up else -1) * 10**log_step
    with oracle.mp.workdps(60):
        expected = float(oracle.kl(family, oracle.mp.mpf(eta), oracle.mp.mpf(eta0)))
    assert named(family, oracle.NUISANCE[family]).kl(np.array([eta]), np.array([eta0])) == pytest.approx(
        expected, rel=1e-6, abs=0
    )


@pytest.mark.parametrize("family", oracle.FAMILIES)
def test_a_linear_predictor_agrees_with_the_glm_within_the_reported_error(family):
    box, exact = linear(family), predcp.Prior(reference(family), on="sd")
    curve = box.curve[box.curve.kappa_se < np.inf]
    assert box.curve.kappa.drop(curve.index).gt(1).all()  # The error is infinite only far out.
    assert (abs(curve.kappa - exact.kappa(curve.sd)) < 3 * curve.kappa_se).all()
    # A squared normal has a relative sd of √2, and a sum of them has less.
    assert (curve.kappa_se / curve.kappa).median() < 1.5 * np.sqrt(2 / 128)

    prior = predcp.Prior(box, on="sd")
    np.testing.assert_allclose(prior.kappa(curve.sd), curve.kappa, rtol=0.005)
    assert mass(prior.logpdf) == pytest.approx(1, abs=1e-5)
    assert stats.kstest(prior.rvs(500, random_state=0), prior.cdf).pvalue > 0.001
    assert prior.kappa_max == pytest.approx(exact.kappa_max, rel=0.01)
    fisher = [predcp.Prior(ref, on="sd", divergence="fisher").kappa(1) for ref in (box, reference(family))]
    assert fisher[0] == pytest.approx(fisher[1], rel=3 * curve.kappa_se[0] / curve.kappa[0])


def test_the_reported_error_is_the_spread_over_seeds():
    curves = [linear("normal", seed=seed, draws=128).curve.iloc[0] for seed in range(30)]
    exact = predcp.Prior(reference("normal"), on="sd")
    assert 0.7 < np.std([(row.kappa - exact.kappa(row.sd)) / row.kappa_se for row in curves]) < 1.4


def test_between_the_knots_the_density_is_the_exact_one_up_to_monte_carlo_error():
    prior = predcp.Prior(linear("bernoulli", draws=2000), on="sd")
    x = np.geomspace(1e-4, 10, 200)  # Beyond, the slope rests on the few draws that have not saturated.
    np.testing.assert_allclose(
        prior.logpdf(x), predcp.Prior(reference("bernoulli"), on="sd").logpdf(x), atol=0.06
    )


def test_two_classes_are_a_bernoulli_and_many_end_at_log_k():
    two = predcp.BlackBox(lambda w: np.c_[np.zeros(4), X @ w], np.ones(3), "categorical", draws=64, seed=0)
    one = predcp.BlackBox(lambda w: X @ w, np.ones(3), "bernoulli", draws=64, seed=0)
    priors = [predcp.Prior(ref, on="sd") for ref in (two, one)]
    np.testing.assert_allclose(*(prior.logpdf([0.01, 1, 20]) for prior in priors), atol=1e-3)

    five = predcp.BlackBox(lambda w: X @ w, np.zeros((3, 5)), "categorical", draws=64, seed=0)
    assert predcp.Prior(five, on="sd").kappa_max == pytest.approx(np.log(5), rel=0.005)
    first = five.curve.iloc[0]
    assert first.kappa == pytest.approx(
        first.sd**2 * (X**2).sum(axis=1).mean() * 0.8 / 2, abs=3 * first.kappa_se
    )


def test_pytensor_jax_and_numpy_give_one_prior_for_a_network_with_a_dict_of_weights():
    rng = np.random.default_rng(0)
    phi = {"layer": {"w": rng.normal(size=(3, 4)), "b": [0, 0, 0, 0]}, "out": rng.normal(size=4)}
    priors = []
    for module in (np, pt, jnp):

        def predict(w, module=module):
            return module.tanh(X @ w["layer"]["w"] + w["layer"]["b"]) @ w["out"]

        box = predcp.BlackBox(
            predict, phi, "normal", sigma=1, scales={"layer": 0.5, "out": 1}, draws=64, seed=1
        )
        priors.append(predcp.Prior(box, on="variance").logpdf([1e-6, 0.1, 10]))
    np.testing.assert_allclose(priors[1], priors[0], atol=1e-9)
    np.testing.assert_allclose(priors[2], priors[0], atol=0.01)  # JAX may be in float32.


def test_a_curve_that_starts_like_tau_squared():
    """κ = E(w₁w₂)²/2 = τ²/2."""
    box = predcp.BlackBox(np.prod, np.zeros(2), "normal", sigma=1, draws=1000, seed=0)
    prior, first = predcp.Prior(box, on="variance"), box.curve.iloc[0]
    tau = np.array([1e-20, 1, 1e20])
    np.testing.assert_allclose(prior.kappa(tau), tau**2 / 2, rtol=3 * first.kappa_se / first.kappa)
    np.testing.assert_allclose(prior.from_kappa(prior.kappa(tau)), tau)
    with pytest.raises(ValueError, match=r"starts like τ\^2.0"):
        predcp.Prior(box, on="sd", divergence="fisher")


@pytest.mark.parametrize("squash", [lambda x: x, np.tanh], ids=["unbounded", "bounded"])
def test_in_pymc_the_prior_is_conditional_on_a_random_sigma(squash):
    with pm.Model() as model:
        box = linear("normal", lambda w: squash(X @ w), sigma=pm.HalfNormal("sigma"), draws=128)
        sd = predcp.PredCP("sd", box, on="sd")
    value, slope, _ = value_and_gradient(model.value_vars[::-1], model.logp(sd))(np.log(0.3), np.log(0.7))
    fixed = predcp.Prior(linear("normal", lambda w: squash(X @ w), draws=128), on="sd")
    assert value == pytest.approx(fixed.logpdf(0.3) + np.log(0.3), abs=1e-4)
    assert slope == pytest.approx(1 + np.diff(fixed.logpdf(0.3 * np.exp([-1e-5, 1e-5])))[0] / 2e-5, abs=1e-4)
    assert function([], pm.icdf(predcp.PredCP.dist(linear("bernoulli"), on="sd"), 0.5))() > 0


@given(st.lists(st.floats(-3, 1), min_size=3, max_size=12), st.booleans())
def test_the_spline_rises_through_any_rising_knots_and_knows_its_slope(log_rises, bounded):
    knots = np.cumsum([0, *10 ** np.array(log_rises)])
    curve, t = Spline.through(-3, knots, bounded), np.linspace(-8.003, 15.003, 500)
    np.testing.assert_allclose(curve.evaluate(np.arange(len(knots)) - 3.0)[0], knots, atol=1e-12)
    slope = (curve.evaluate(t + 1e-6)[0] - curve.evaluate(t - 1e-6)[0]) / 2e-6
    np.testing.assert_allclose(np.exp(curve.evaluate(t)[1]), slope, rtol=1e-4, atol=1e-7)


def test_a_curve_that_falls_is_refused_and_one_that_wavers_is_cut():
    bump = predcp.BlackBox(lambda w: w * np.exp(-(w**2)), np.zeros(4), "normal", sigma=1, seed=0)
    with pytest.raises(ValueError, match=r"not monotone: it stops rising at κ = 0\.0.*divergence='fisher'"):
        predcp.Prior(bump, on="sd")
    assert predcp.Prior(bump, on="sd", divergence="fisher").kappa(1) == pytest.approx(0.5, rel=0.2)

    with pytest.warns(UserWarning, match="not monotone.*within its Monte Carlo error"):
        prior = predcp.Prior(predcp.BlackBox(np.sin, np.zeros(4), "normal", sigma=1, seed=0), on="sd")
    assert prior.kappa_max == pytest.approx(0.25, rel=0.15)  # E sin²/2
    assert mass(prior.logpdf) == pytest.approx(1, abs=1e-5)


def test_few_draws_are_warned_of():
    with pytest.warns(UserWarning, match="Monte Carlo error of κ is up to"):
        linear("normal", draws=6)


NOISE = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"predict": lambda w: np.ones(4)}, "is flat: predictions do not move"),
        ({"predict": lambda w: np.maximum(X @ w - 1, 0)}, "flat or jumps"),
        ({"predict": lambda w: np.sign(X @ w)}, "does not fall to zero"),
        ({"predict": lambda w: X @ w + NOISE.normal()}, "turn off dropout"),
        ({"predict": lambda w: np.sqrt(1 + X @ w)}, "not finite at an sd"),
        ({"predict": lambda w: X * w}, "one value per row"),
        ({"predict": lambda w: X @ w + np.nan}, r"predict\(phi\) has missing"),
        ({"predict": lambda w: X @ w + pm.Normal.dist()}, "reads the random variable"),
        ({"predict": 3}, "predict must be a function"),
        ({"phi": pm.Normal.dist(shape=3)}, "must be fixed numbers"),
        ({"scales": 0}, "all zero"),
        ({"scales": [1, 2]}, "broadcast to the shape of phi"),
        ({"scales": {"a": 1}}, "same keys"),
        ({"draws": 7}, "must be even"),
        ({"draws": 10**9}, "draws must be from"),
        ({"sigma": [1, 2]}, "sigma has length 2"),
        ({"sigma": pm.HalfNormal.dist(shape=4)}, "changes the shape of the curve"),
    ],
)
def test_bad_input(changes, message):
    with pytest.raises((ValueError, TypeError), match=message):
        linear("normal", **changes)


@pytest.mark.parametrize("divergence", ["joint", "evidence"])
def test_the_divergences_that_need_a_design_are_refused(divergence):
    with pytest.raises(ValueError, match=r"needs a predcp\.GLM"):
        predcp.Prior(linear("normal"), on="sd", divergence=divergence)


def two_modules(w):
    return jnp.dot(X, w["body"]["w"]) * w["head"]


def task_prior(head, **changes):
    phi = {"body": {"w": np.ones(3)}, "head": np.array(head)}
    return TaskPrior(
        two_modules, phi, "normal", sigma=1.0, **{"on": "sd", "draws": 400, "seed": 0} | changes
    ), phi


def test_each_module_has_the_curve_of_its_weights_with_the_others_held():
    prior, phi = task_prior(2.0)
    assert prior["body"].kappa(1) == pytest.approx(4 * (X**2).sum(axis=1).mean() / 2, rel=0.25)
    assert prior["head"].kappa(1) == pytest.approx((X.sum(axis=1) ** 2).mean() / 2, rel=0.25)

    traces = []
    logpdf = jax.jit(lambda prior, x: traces.append(1) or prior.logpdf(x))
    refreshed = prior.refresh(phi | {"head": np.array(6.0)})
    assert refreshed["body"].kappa(1) == pytest.approx(9 * prior["body"].kappa(1), rel=1e-3)
    for each in (prior, refreshed):
        expected = each["body"].logpdf(0.2) + each["head"].logpdf(0.5)
        assert logpdf(each, {"body": 0.2, "head": 0.5}) == pytest.approx(expected, abs=1e-4)
    assert len(traces) == 1
    slope = np.diff(prior["head"].logpdf([0.4999, 0.5001]))[0] / 2e-4
    assert jax.grad(prior.logpdf)({"body": 0.2, "head": 0.5})["head"] == pytest.approx(slope, rel=1e-3)


def test_a_modules_mode_is_zero_on_the_sd_and_its_median_on_log_sd():
    """Here κ = c·sd², so the default prior is a half-Cauchy, whose scale and median are where κ = ½."""
    prior, _ = task_prior(2.0, draws=8)
    ratios = np.array([0.01, 0.5, 1, 2, 100])
    log_sds = {module: jnp.log(prior[module].median() * ratios) for module in ("body", "head")}

    def on_sd(log_sds):
        return prior.logpdf(jax.tree.map(jnp.exp, log_sds)).sum()

    def on_log_sd(log_sds):
        return on_sd(log_sds) + sum(log_sds.values()).sum()

    for log_prior, numerator in [(on_sd, -2 * ratios**2), (on_log_sd, 1 - ratios**2)]:
        for slopes in jax.jit(jax.grad(log_prior))(log_sds).values():
            np.testing.assert_allclose(slopes, numerator / (1 + ratios**2), atol=1e-3)


def test_the_density_of_a_tasks_weights_and_bad_modules():
    prior, phi = task_prior(1.0, on="precision", draws=8)
    theta = {"body": {"w": np.array([0.0, 1, 3])}, "head": np.array(2.0)}
    expected = stats.norm.logpdf([0, 1, 3], 1, 0.5).sum() + stats.norm.logpdf(2, 1, 2)
    assert prior.task_logpdf(theta, phi, {"body": 4, "head": 0.25}) == pytest.approx(expected, rel=1e-6)
    with pytest.raises(ValueError, match="one scale for each"):
        prior.logpdf({"body": 1.0})
    with pytest.raises(ValueError, match="modules and arrays"):
        prior.refresh({"body": phi["body"]})
    with pytest.raises(ValueError, match="module 'body' is flat"):
        task_prior(0.0, draws=8)
