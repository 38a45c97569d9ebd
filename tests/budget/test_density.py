"""The joint density against its definition, against R2D2 as published, and against its own draws."""

from itertools import pairwise

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pymc.logprob import conditional_logp
from scipy import integrate, special, stats

import predcp
from predcp._numerics.condense import few_points
from tests import oracle
from tests.budget import tools
from tests.helpers import AS_BUILT, REWRITTEN, function, value_and_gradient

pytestmark = pytest.mark.usefixtures("interpreted")

RNG = np.random.default_rng(0)
N = 60
G, H = np.arange(N) % 4, np.arange(N) // 20
x, EXPOSURE, TRIALS = RNG.normal(3, 1, N), RNG.lognormal(0, 1, N), RNG.integers(0, 9, N)
POINT = {"a": -0.7, "b": 0.3, "budget": np.array([0.6, 0.2]), "nuisance": 1.7}
SHARES = {"s": 0.7, "t": 2.0}
NODES, WEIGHTS = special.roots_hermitenorm(80)


def varying(observe, known=0.0):
    """An intercept, a fixed effect that is far from centred, a varying intercept and a varying slope."""
    with pm.Model() as model:
        u = pm.Normal("u", pm.Normal("a"), pm.HalfNormal("s"), shape=4)
        w = pm.Normal("b") + pm.HalfNormal("t") * pm.Normal("z", shape=3)
        observe(u[G] + w[H] * x + known)
    return model


def assert_density(model, curve, divergence, weights=None, ceiling=np.inf):
    new = tools.with_budget(model, divergence=divergence, shares=SHARES)
    sizes = [1, np.average(x**2, weights=weights)]
    expected = tools.log_density(POINT["budget"], sizes, curve, [0.7, 2.0], ceiling)
    assert tools.budget_density(new, POINT) == pytest.approx(expected, abs=1e-5)


def by_quadrature(kl, eta0, divergence, weights=None):
    """`kl` is that of each row, given η and η0. The slope is taken under the integral."""

    def curve(total):
        s = 1e-7 if divergence == "fisher" else total
        each = kl(eta0 + s**0.5 * NODES[:, None], eta0) * WEIGHTS[:, None] / WEIGHTS.sum()
        g, slope = (
            np.average(y.sum(axis=0), weights=weights) for y in (each, each * (NODES**2 - 1)[:, None])
        )
        return (g / s * total, g / s) if divergence == "fisher" else (g, slope / (2 * s))

    return curve


def shift(weights=None):
    return POINT["a"] + POINT["b"] * np.average(x, weights=weights)


def logistic_kl(eta, eta0):
    return (eta - eta0) * special.expit(eta) - np.logaddexp(0, eta) + np.logaddexp(0, eta0)


def logistic_ceiling(eta0, weights=None):
    return np.average(np.logaddexp(0, eta0) + np.logaddexp(0, -eta0), weights=weights) / 2


def information_of(distribution, eta0, h=1e-4):
    """The variance of the score."""
    return distribution(eta0).expect(
        lambda y: ((distribution(eta0 + h).logpdf(y) - distribution(eta0 - h).logpdf(y)) / (2 * h)) ** 2
    )


@pytest.mark.parametrize("divergence", ["kl", "fisher"])
@pytest.mark.parametrize("family", oracle.ROWS)
def test_every_family(family, divergence):
    row, known = oracle.ROWS[family], oracle.OFFSET[G]
    model = varying(lambda eta: row.pymc("y", eta, **row.parameters, observed=np.ones(N, int)), known)
    eta0, trials = oracle.OFFSET + shift(), row.parameters.get("trials", 1)

    def exact(total):
        return np.mean([oracle.row(family, at, total) for at in eta0], axis=0) / trials

    if row.kl is None:
        curve = tools.line([information_of(row.scipy, at) for at in eta0])
    elif divergence == "fisher":
        curve = tools.line([oracle.information(family, at) / trials for at in eta0])
    else:
        curve = exact
    bounded = divergence == "kl" and oracle.ceiling(family) < np.inf
    assert_density(model, curve, divergence, ceiling=logistic_ceiling(eta0) if bounded else np.inf)


def poisson_kl(exposure):
    return lambda eta, eta0: exposure * (np.exp(eta) * (eta - eta0 - 1) + np.exp(eta0))


def negative_binomial_kl(exposure, alpha):
    def kl(eta, eta0):
        mean, mean0 = exposure * np.exp(eta), exposure * np.exp(eta0)
        return mean * (eta - eta0) - (mean + alpha) * np.log1p((mean - mean0) / (mean0 + alpha))

    return kl


def nuisance():
    return pm.HalfNormal("nuisance")


SOME_ZERO, ZEROS = EXPOSURE * (G > 0), np.zeros(N, int)
ROW_BY_ROW = {
    "exposures, some zero": (
        lambda eta: pm.Poisson("y", SOME_ZERO * pt.exp(eta), observed=ZEROS),
        poisson_kl(SOME_ZERO),
    ),
    "exposures, some zero, and a random shape": (
        lambda eta: pm.NegativeBinomial("y", SOME_ZERO * pt.exp(eta), nuisance(), observed=ZEROS),
        negative_binomial_kl(SOME_ZERO, 1.7),
    ),
    "exposures and a shape for each row": (
        lambda eta: pm.NegativeBinomial("y", EXPOSURE * pt.exp(eta), x**2, observed=ZEROS),
        negative_binomial_kl(EXPOSURE, x**2),
    ),
    "a random sd for each row": (
        lambda eta: pm.Normal("y", eta, nuisance() * EXPOSURE, observed=ZEROS),
        lambda eta, eta0: (eta - eta0) ** 2 / (2 * (1.7 * EXPOSURE) ** 2),
    ),
    "a random gamma shape for each row": (
        lambda eta: pm.Gamma("y", (alpha := nuisance() * EXPOSURE), alpha / pt.exp(eta), observed=ZEROS + 1),
        lambda eta, eta0: 1.7 * EXPOSURE * (np.expm1(eta - eta0) - (eta - eta0)),
    ),
}


@pytest.mark.parametrize("divergence", ["kl", "fisher"])
@pytest.mark.parametrize("name", ROW_BY_ROW)
def test_rows_that_differ(name, divergence):
    observe, kl = ROW_BY_ROW[name]
    assert_density(varying(observe), by_quadrature(kl, np.full(N, shift()), divergence), divergence)


@pytest.mark.parametrize("divergence", ["kl", "fisher"])
def test_unequal_trials_and_a_known_term(divergence):
    known = 2 * np.log(EXPOSURE)
    model = varying(lambda eta: pm.Binomial("y", TRIALS, logit_p=eta, observed=ZEROS), known)
    eta0 = known + shift(TRIALS)
    ceiling = logistic_ceiling(eta0, TRIALS) if divergence == "kl" else np.inf
    assert_density(model, by_quadrature(logistic_kl, eta0, divergence, TRIALS), divergence, TRIALS, ceiling)


@pytest.mark.parametrize("offset", [-1.0, 4 * np.log(EXPOSURE)], ids=["a number", "by row"])
def test_a_given_offset_replaces_the_models(offset):
    model = varying(lambda eta: pm.Bernoulli("y", logit_p=eta, observed=ZEROS))
    new, eta0 = tools.with_budget(model, offset={"y": offset}), np.broadcast_to(offset, N)
    curve, sizes = by_quadrature(logistic_kl, eta0, "kl"), [1, np.mean(x**2)]
    expected = tools.log_density(POINT["budget"], sizes, curve, ceiling=logistic_ceiling(eta0))
    assert tools.budget_density(new, {"budget": POINT["budget"]}) == pytest.approx(expected, abs=1e-5)


@given(st.integers(0, 2**16), st.floats(1e-6, 8), st.floats(-20, 20), st.sampled_from([3, 7, 500]))
def test_a_few_points_stand_for_many_offsets(seed, spread, added, distinct):
    rng = np.random.default_rng(seed)
    weight = rng.exponential(size=500) ** 8 * rng.integers(2, size=500)
    offset = rng.choice(rng.normal(0, spread, distinct), 500) + rng.normal(0, 1e-13, 500)
    new_weight, new_offset = few_points(weight, offset)
    assert (new_weight >= 0).all()
    assert len(new_weight) <= 6 * (np.ptp(offset) / 2 + 1)
    for f in np.exp, lambda eta: special.expit(eta) * special.expit(-eta):
        assert new_weight @ f(new_offset + added) == pytest.approx(
            weight @ f(offset + added), rel=1e-7, abs=0
        )


def by_hand(family, sizes, divergence="kl", kappa_prior=tools.PRIOR, **parameters):
    with pm.Model() as model:
        refs = {f"c{k}": predcp.GLM.from_variance(v, family, **parameters) for k, v in enumerate(sizes)}
        shares = dict(zip(refs, [1.5, 2.0, 0.8], strict=False))
        predcp.budget("budget", refs, on="sd", kappa_prior=kappa_prior, shares=shares, divergence=divergence)
    return model


@pytest.mark.parametrize(
    ("family", "divergence", "parameters"),
    [
        ("normal", "kl", {"sigma": 0.7}),
        ("normal", "evidence", {"sigma": 0.7}),
        ("bernoulli", "kl", {"offset": -1.0}),
        ("bernoulli", "fisher", {"offset": -1.0}),
        ("poisson", "kl", {"offset": np.log(EXPOSURE[:3])}),
    ],
)
def test_it_integrates_to_one(family, divergence, parameters):
    model, sds = by_hand(family, [0.3, 5.0], divergence, **parameters), [pt.matrix(), pt.matrix()]
    logp = function(sds, sum(conditional_logp(dict(zip(model.free_RVs, sds, strict=True))).values()))
    first, gap = np.linspace(-16, 18, 1201), np.linspace(-9, 7, 81)
    logs = np.stack(np.broadcast_arrays(first[:, None], first[:, None] + gap), axis=-1)
    density = np.exp(logp(*np.exp(logs).transpose(2, 0, 1)) + logs.sum(axis=-1))
    assert integrate.trapezoid(integrate.trapezoid(density, gap), first) == pytest.approx(1, abs=1e-6)


def many_draws(model, count):
    """Of all the variables of the model's one budget."""
    last = pm.distributions.shape_utils.change_dist_size(model.free_RVs[-1], count)
    assert last.index == len(model.free_RVs)
    return pm.draw(last.owner.outputs[1:], random_seed=1)


@pytest.mark.parametrize("a", [(0.35, 0.35, 0.35), (0.02, 0.05, 3), (60, 2, 90)])
@pytest.mark.parametrize("free", ["a", "b", "ac", "bc"])
def test_scales_that_are_left_free_have_their_marginal_density(free, a):
    """The joint density, integrated over the log of the others' part of the total."""
    sizes, sds, kept = np.array([0.3, 5.0, 1.0]), np.array([0.2, 0.01, 3.0]), np.isin([*"abc"], [*free])
    with pm.Model() as model:
        refs = {
            k: predcp.GLM.from_variance(v, "normal", sigma=0.7) for k, v in zip("abc", sizes, strict=True)
        }
        predcp.budget(
            "v", refs, on="variance", kappa_prior=tools.PRIOR, shares=dict(zip("abc", a, strict=True))
        )
    model = pm.do(model, {f"v_{k}": 1.0 for k in "abc" if k not in free})
    point = {f"v_{k}": sd**2 for k, sd in zip("abc", sds, strict=True) if k in free}
    found = sum(tools.log_densities(model, point, list(point)).values()) + np.log(2 * sds[kept]).sum()

    merged = [*np.array(a)[kept], np.sum(np.array(a)[~kept])]
    parts, total = sds[kept] ** 2 * sizes[kept], np.sum(sds[kept] ** 2 * sizes[kept])

    def ratio(log_rest):
        every, log_every = np.append(parts, np.exp(log_rest)), np.append(np.log(parts), log_rest)
        of_shares = np.subtract(merged, 1) @ (log_every - np.log(every.sum()))
        of_shares += special.gammaln(sum(merged)) - special.gammaln(merged).sum()
        of_total = tools.KAPPA.logpdf(every.sum() / 0.98) - np.log(0.98) - len(parts) * np.log(every.sum())
        return np.exp(of_shares + of_total + log_rest + np.log(2 * sds * sizes)[kept].sum() - found)

    breaks = np.log(total) + np.array([-3000, -300, -40, -5, 0, 5, 15, 60])
    assert sum(integrate.quad(ratio, *ends)[0] for ends in pairwise(breaks)) == pytest.approx(1, abs=1e-7)


@pytest.mark.parametrize("family", ["bernoulli", "poisson"])
def test_the_density_of_one_scale_is_that_of_its_draws(family):
    model, sd = by_hand(family, [0.3, 5.0, 1.0], offset=-1.0), pt.vector()
    logs = np.linspace(-12, 9, 211)
    for variable, draws in zip(model.free_RVs[1:], many_draws(model, 3000)[1:], strict=True):
        value, gradient = value_and_gradient([sd], pm.logp(variable, sd))(np.exp(logs))
        cdf = integrate.cumulative_simpson(np.exp(value + logs), x=logs, initial=0)
        assert cdf[-1] == pytest.approx(1, abs=1e-4)
        assert stats.kstest(np.interp(np.log(draws), logs, cdf), "uniform").pvalue > 1e-3
        np.testing.assert_allclose(
            (gradient * np.exp(logs))[1:110], np.gradient(value, logs)[1:110], atol=0.02
        )


def test_draws_have_the_stated_total_and_independent_dirichlet_shares():
    sizes, a = np.array([0.3, 5.0, 1.0]), np.array([1.5, 2.0, 0.8])
    model = by_hand("bernoulli", sizes, offset=-1.0)
    total = (parts := np.transpose(many_draws(model, 3000)) ** 2 * sizes).sum(axis=1)
    shares, curve = parts / total[:, None], by_quadrature(logistic_kl, np.array([-1.0]), "kl")
    for at in (0.3, 1, 3, 9):
        expected = tools.KAPPA.cdf(curve(at)[0]) / tools.KAPPA.cdf(logistic_ceiling(-1.0))
        assert stats.binomtest(int((total < at).sum()), 3000, expected).pvalue > 1e-3
    # A Dirichlet is that whose stick-breaking fractions are independent betas.
    broken = [shares[:, 0], shares[:, 1] / (1 - shares[:, 0])]
    for k, fraction in enumerate(broken):
        assert stats.kstest(fraction, stats.beta(a[k], a[k + 1 :].sum()).cdf).pvalue > 1e-3
    assert stats.spearmanr(np.column_stack([*broken, total])).pvalue[np.triu_indices(3, 1)].min() > 1e-3


def test_prior_draws_of_the_summaries_follow_a_random_intercept():
    model = tools.with_budget(
        varying(lambda eta: pm.Poisson("y", pt.exp(eta), observed=ZEROS)), shares=SHARES
    )
    names = "a", "b", "s", "t", "budget_kappa", "budget_r2", "budget_shares"
    a, b, s, t, kappa, r2, shares = pm.draw([model[name] for name in names], 200, random_seed=1)
    total = s**2 + t**2 * np.mean(x**2)
    np.testing.assert_allclose(kappa, np.exp(a + b * x.mean()) * ((total - 1) * np.exp(total / 2) + 1), 1e-6)
    np.testing.assert_allclose(r2, 2 * kappa / (1 + 2 * kappa))
    np.testing.assert_allclose(shares[:, 0], s**2 / total)
    assert stats.kstest(r2, stats.beta(1.5, 2).cdf).pvalue > 1e-3


def test_the_normal_family_gives_r2d2():
    """Aguilar and Bürkner's R2D2M2: R² ~ Beta(a, b), τ² = R²/(1 − R²), φ ~ Dirichlet, and a coefficient of
    the column x has variance σ²·φ·τ²/var(x). With fixed effects alone it is Zhang et al.'s, with normals."""
    X = RNG.normal(size=(N, 2)) * [0.1, 30]
    X, a = X - X.mean(axis=0), np.array([0.5, 0.5, 2.0, tools.USUAL_SHARE])
    with pm.Model() as model:
        intercepts = pm.Normal("u", 0, pm.HalfNormal("s"), shape=4)
        slopes = pm.Normal("w", 0, pm.HalfNormal("t"), shape=4)
        mu = pm.Normal("a") + X @ pm.Normal("b", shape=2) + intercepts[G] + slopes[G] * X[:, 1]
        pm.Normal("y", mu, pm.HalfNormal("sigma"), observed=x)
    new = tools.with_budget(model, ["b", "s", "t"], kappa_prior=predcp.R2(0.8, 3), shares={"b": 0.5, "s": 2})
    order = [["b_sd[0]", "b_sd[1]", "s", "t"].index(label) for label in new.coords["budget_component"]]

    def sds(r2, *phi, sigma=1.9):
        spread = [*X.var(axis=0), 1, X[:, 1].var()]
        return np.sqrt(sigma**2 * np.array([*phi, 1 - sum(phi)]) * r2 / (1 - r2) / spread)[order]

    for at in np.array([[0.3, 0.1, 0.2, 0.3], [0.97, 0.01, 0.7, 0.2]]):
        jacobian = [sds(*(at + step)).imag / 1e-30 for step in 1e-30j * np.eye(4)]
        published = stats.beta.logpdf(at[0], 0.8, 3) + stats.dirichlet.logpdf([*at[1:], 1 - at[1:].sum()], a)
        found = tools.budget_density(new, {"budget": sds(*at), "sigma": 1.9})
        assert found == pytest.approx(published - np.linalg.slogdet(jacobian)[1], abs=1e-10)


GRADIENTS = {
    "normal": lambda eta: pm.Normal("y", eta, pt.exp(pm.Normal("c")), observed=ZEROS),
    "binomial": lambda eta: pm.Binomial("y", TRIALS, logit_p=eta + np.log(EXPOSURE), observed=ZEROS),
    "poisson": ROW_BY_ROW["exposures, some zero"][0],
    "negative binomial": ROW_BY_ROW["exposures, some zero, and a random shape"][0],
}


@pytest.mark.parametrize("divergence", ["kl", "fisher"])
@pytest.mark.parametrize("family", GRADIENTS)
@pytest.mark.parametrize(
    "mode", [AS_BUILT, pytest.param(REWRITTEN, marks=pytest.mark.slow)], ids=["", "rewritten"]
)
def test_gradients_are_right_and_stay_finite(family, divergence, mode):
    model = tools.with_budget(varying(GRADIENTS[family]), divergence=divergence)
    values = [
        model.rvs_to_values[model[name]] for name in ("s", "t", "a", "b", "c", "nuisance") if name in model
    ]
    compiled = value_and_gradient(values, model.logp([model["s"], model["t"]]), mode)

    def call(point):
        value, *gradient = compiled(*point[: len(values)])
        return value, np.hstack(gradient)

    point = np.array([-0.5, -1.5, 0.4, -0.3, 0.2])[: len(values)]
    differences = [(call(point + h)[0] - call(point - h)[0]) / 2e-5 for h in 1e-5 * np.eye(len(point))]
    np.testing.assert_allclose(call(point)[1], differences, rtol=1e-5, atol=1e-7)
    for log_sds in ([-300, -300], [-300, 2], [3, 2], [40, -40]):
        for intercept in (-40, 0, 40):
            assert np.isfinite(np.hstack(call(np.array([*log_sds, intercept, 0.0, 0.0])))).all()


def test_there_is_no_density_outside_the_positive_numbers():
    model = by_hand("poisson", [1.0, 2.0])
    for sds in ([0, 1], [1, -1], [np.inf, 1]):
        assert tools.budget_density(model, {"budget": sds}) == -np.inf


def test_budget_by_hand_takes_designs_weights_and_any_power():
    X, weights = RNG.normal(size=(N, 3)), RNG.uniform(size=N)
    with pm.Model() as model:
        local, on = pm.HalfNormal("local", shape=3), pm.Bernoulli("on", 0.5)
        shared = {"offset": pm.Normal("a") + on * x + np.log(EXPOSURE), "weights": weights}
        refs = {"b": predcp.GLM(X, "poisson", scales=local, **shared)}
        refs["u"] = predcp.GLM.from_variance(on * x**2, "poisson", **shared)
        scales = predcp.budget("sd", refs, on="precision", kappa_prior=tools.PRIOR, divergence="kl")
    assert scales == {"b": model["sd_b"], "u": model["sd_u"]}

    point = {"local": [0.3, 2, 1], "on": 1, "a": -4.0, "sd": np.array([0.2, 0.1])}
    sizes = [np.average(v, weights=weights) for v in (X**2 @ np.square(point["local"]), x**2)]
    eta0 = np.full(N, np.average(x, weights=weights) - 4)
    curve = by_quadrature(poisson_kl(EXPOSURE), eta0, "kl", weights)
    expected = tools.log_density(point["sd"], sizes, curve, tools.USUAL_SHARE)
    assert tools.budget_density(model, point, "sd") == pytest.approx(expected, abs=1e-6)
    assert np.isfinite(tools.budget_density(model, point | {"on": 0}, "sd"))
    drawn = tools.random_point(model)
    np.testing.assert_allclose([drawn["sd_b"], drawn["sd_u"]], drawn["sd"] ** -2)


def test_each_outcome_has_its_own_budget():
    def observe(eta):
        pm.Poisson("counts", pt.exp(eta), observed=ZEROS)
        mu = pm.modelcontext(None)["a"] + pm.Normal("e", 0, pm.HalfNormal("r"), shape=3)[H] * EXPOSURE
        pm.Normal("y", mu, nuisance(), observed=x)

    model = tools.with_budget(varying(observe), divergence="fisher")
    point = POINT | {"counts_budget": POINT["budget"], "y_budget": [0.4]}
    assert {x: tools.budget_density(model, point, x) for x in ("counts_budget", "y_budget")} == pytest.approx(
        {
            "counts_budget": tools.log_density([0.6, 0.2], [1, np.mean(x**2)], tools.line(np.exp(shift()))),
            "y_budget": tools.log_density([0.4], [np.mean(EXPOSURE**2)], tools.line(1.7**-2)),
        }
    )
