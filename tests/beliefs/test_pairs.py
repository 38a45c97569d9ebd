"""A pair holds in the final model, for each kind of term and each link."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special, stats

import predcp
from tests.beliefs.tools import G, X, Y, assert_holds, draws, ends, moved, variance_at

pytestmark = [pytest.mark.usefixtures("interpreted", "rough_table"), pytest.mark.filterwarnings("error")]

RNG = np.random.default_rng(2)
COUNTS, YES, CLASSES = RNG.poisson(7, 120), RNG.random(120) < 0.2, RNG.choice(4, 120, p=[0.1, 0.5, 0.3, 0.1])
TRIALS = RNG.integers(5, 30, 120)
SUCCESSES = RNG.binomial(TRIALS, 0.7)
CUTS = special.logit(np.cumsum(np.bincount(CLASSES))[:-1] / 120)
CHAIN = np.eye(12, k=1) + np.eye(12, k=-1)


def auto(model, *arguments, **options):
    return predcp.auto_prior(model, *arguments, reparameterize=False, **options)


def _ordinal(eta):
    cuts = pm.Normal("cuts", [-1, 0, 1], transform=pm.distributions.transforms.ordered)
    pm.OrderedLogistic("y", eta, cuts, observed=CLASSES)


LINKS = {
    "identity": (lambda x: pm.StudentT("y", 4, mu=x, observed=Y), lambda x: x, Y.mean(), (20, 60)),
    "log": (lambda x: pm.Poisson("y", pt.exp(x) * (1 + G), observed=COUNTS), np.exp, COUNTS.mean(), (1, 9)),
    "log-normal": (lambda x: pm.LogNormal("y", x, observed=Y), np.exp, Y.mean(), (20, 60)),
    "zero-inflated": (
        lambda x: pm.ZeroInflatedPoisson("y", pm.Beta("psi", 1, 1), pt.exp(x), observed=COUNTS * ~YES),
        np.exp,
        np.mean(COUNTS * ~YES),
        (1, 4),
    ),
    "logit": (lambda x: pm.Bernoulli("y", logit_p=x, observed=YES), special.expit, YES.mean(), (0.02, 0.4)),
    "probit": (
        lambda x: pm.Binomial("y", TRIALS, pm.math.invprobit(x), observed=SUCCESSES),
        special.ndtr,
        SUCCESSES.sum() / TRIALS.sum(),
        (0.05, 0.2),
    ),
    "cloglog": (
        lambda x: pm.Bernoulli("y", 1 - pt.exp(-pt.exp(x)), observed=YES),
        lambda x: -np.expm1(-np.exp(x)),
        YES.mean(),
        (0.05, 0.2),
    ),
    "censored": (
        lambda x: pm.Censored("y", pm.LogNormal.dist(x), None, 130, observed=np.minimum(Y, 130)),
        np.exp,
        np.minimum(Y, 130).mean(),
        (20, 60),
    ),
    "sigma": (lambda x: pm.Normal("y", 100, pt.exp(x), observed=Y), np.exp, Y.std(), (2, 6)),
    "psi": (
        lambda x: pm.HurdleGamma("y", pt.sigmoid(x), 2, 1, observed=Y * YES),
        special.expit,
        YES.mean(),
        (0.05, 0.2),
    ),
    "ordinal": (_ordinal, lambda x: special.expit(x - CUTS).sum(), CLASSES.mean(), (0.1, 0.6)),
}


@pytest.mark.parametrize("link", LINKS)
def test_each_link(link):
    observe, h, mean, pair = LINKS[link]
    with pm.Model() as model:
        observe(pm.Normal("a") + pm.Normal("u", 0, pm.HalfNormal("sd"), shape=12)[G])
    new = auto(model, beliefs={"sd": pair})
    eta = optimize.brentq(lambda x: h(x) - mean, -200, 200)
    # The cutpoints that the package matches to the classes have half a count more in each.
    tolerance = 0.02 if link == "ordinal" else 1e-4
    np.testing.assert_allclose([moved(h, eta, sd) for sd in ends(new, "sd")], pair, rtol=tolerance)
    np.testing.assert_allclose(
        new.predcp_summary.loc["sd", ["5%", "95%"]].astype(float), ends(new, "sd"), 1e-4
    )


def test_an_inverse_link_holds_it_to_first_order():
    with pm.Model() as model:
        eta = pm.HalfNormal("a") + pm.Normal("u", 0, pm.HalfNormal("sd"), shape=12)[G]
        pm.Gamma("y", 3, 3 * eta, observed=Y)
    sds = ends(auto(model, beliefs={"sd": (20, 60)}), "sd")
    np.testing.assert_allclose(sds * Y.mean() ** 2, (20, 60), rtol=1e-3)


def _spline(sd):
    basis = np.maximum(1 - abs(X[:, None] - np.linspace(-3, 9, 8)) / 2, 0)
    return basis @ (sd * pm.Normal("z", shape=8))


TERMS = {
    "slopes": lambda sd: pm.Normal("u", 0, sd, shape=12)[G] * X * 1000,
    "zero sum": lambda sd: pm.ZeroSumNormal("u", sd, shape=3)[G % 3],
    "walk": lambda sd: (sd * pm.Normal("z", shape=12)).cumsum()[G],
    "PyMC's walk": lambda sd: pm.GaussianRandomWalk("u", 0, sd, init_dist=pm.Normal.dist(0, 0.01), shape=12)[
        G
    ],
    "spline": _spline,
    "variance": lambda x: pm.Normal("u", 0, pt.sqrt(x), shape=12)[G] * X,
    "precision": lambda x: pm.Normal("u", 0, tau=x, shape=12)[G] * X,
}


@pytest.mark.parametrize("term", TERMS)
def test_each_term(term):
    with pm.Model() as model:
        effect = pm.Deterministic("term", TERMS[term](pm.HalfNormal("scale")))
        other = pm.Normal("other", 0, pm.HalfNormal("other_sd"), shape=5)[np.arange(120) % 5]
        pm.Normal("y", pm.Normal("a") + effect + other, pm.HalfNormal("sigma"), observed=Y)
    new = auto(model, beliefs={"u" if "u" in model else "scale": (20, 60)})
    found = sorted(np.sqrt(variance_at(new, "term", {"scale": x})) for x in ends(new, "scale"))
    np.testing.assert_allclose(found, (20, 60), rtol=0.06)
    assert new.coords["budget_component"] == ("other_sd",)
    assert list(new.predcp_summary.index) == ["scale", "other_sd"]


def test_a_log_sd_and_effects_that_are_named_in_place_of_their_scale():
    with pm.Model() as model:
        u = pm.Deterministic("u", pt.exp(pm.Normal("log_sd")) * pm.Normal("z", shape=12))
        pm.Normal("y", u[G], observed=Y)
    for name in "log_sd", "u", "z":
        new = auto(model, beliefs={name: (20, 60)})
        assert_holds(np.exp(pm.draw(pm.Normal.dist(*new["log_sd"].owner.inputs[2:]), 9000, 0)), 20, 60)


def test_a_map_with_a_random_correlation_holds_it_at_each_value():
    with pm.Model() as model:
        alpha, tau = pm.Beta("alpha", 2, 2), pm.Gamma("tau", 1, 1)
        pm.Normal("y", pm.CAR("u", np.zeros(12), CHAIN, alpha, tau)[G], observed=Y)
    new = auto(model, beliefs={"tau": (20, 60)})
    alpha, tau = draws(new, "alpha", "tau", count=1500)
    covariances = np.linalg.inv(np.diag(CHAIN.sum(axis=0)) - alpha[:, None, None] * CHAIN)
    assert_holds(np.sqrt(np.trace(covariances, axis1=1, axis2=2) / 12 / tau), 20, 60)


def test_an_icar_gets_its_whole_density():
    with pm.Model() as model:
        pm.Normal("y", pm.ICAR("u", CHAIN, pm.HalfNormal("sd"))[G], observed=Y)
    with pytest.warns(UserWarning, match="lacks its factor"):
        new = auto(model, beliefs={"sd": (20, 60)})
    v = np.diag(np.linalg.pinv(np.diag(CHAIN.sum(axis=0)) - CHAIN)).mean()
    np.testing.assert_allclose(ends(new, "sd") * v**0.5, (20, 60), rtol=1e-3)


def _vector(correlated):
    with pm.Model(coords={"kind": ["level", "slope"]}) as model:
        if correlated:
            chol = pm.LKJCholeskyCov("chol", 2, 2, pm.Exponential.dist(1, shape=2))[0]
            u = pm.Normal("z", shape=(12, 2)) @ chol.T
        else:
            u = pm.Normal("u", 0, pm.Exponential("sd", 1, dims="kind"), shape=(12, 2))
        pm.Normal("y", pm.Normal("a") + u[G, 0] + u[G, 1] * X, pm.HalfNormal("sigma"), observed=Y)
    return model


@pytest.mark.parametrize("correlated", [False, True])
def test_a_vector_of_scales_as_a_whole_and_by_element(correlated):
    model, sizes = _vector(correlated), np.array([1, np.mean(X**2)])
    free, name = ("chol", "chol_stds") if correlated else ("sd", "sd")
    level, slope = (f"{name}[{x}]" for x in ([0, 1] if correlated else ["level", "slope"]))
    new = auto(model, beliefs={free: (20, 60)})
    assert_holds(np.sqrt(draws(new, name, count=1500) ** 2 @ sizes), 20, 60)

    new = auto(model, beliefs={slope: (5, 9), level: pm.Gamma.dist(3, 0.1)})
    assert {x.name for x in new.free_RVs} == {x.name for x in model.free_RVs}
    sds = draws(new, name, count=1500)
    assert_holds(sds[:, 1] * sizes[1] ** 0.5, 5, 9)
    assert_holds(sds[:, 0], *stats.gamma(3, scale=10).interval(0.9))
    assert list(new.predcp_summary.index) == [level, slope]

    new = auto(model, beliefs={slope: (5, 9)})
    default = stats.t(7, scale=Y.std()).ppf([0.525, 0.975])
    np.testing.assert_allclose(new.predcp_summary.loc[level, ["5%", "95%"]].astype(float), default, 0.02)
    assert np.isfinite(new.compile_dlogp()(new.initial_point())).all()


def test_the_density_of_elements_with_different_priors():
    new = auto(_vector(False), beliefs={"sd[slope]": (5, 9)}, keep="sd[level]")
    width = np.log(9 / 5) / 2 / stats.norm.ppf(0.95)
    slope = stats.lognorm(width, scale=np.sqrt(45 / np.mean(X**2)))
    found = pm.logp(new["sd"], np.array([0.7, 1.9])).eval()
    np.testing.assert_allclose(found, [stats.expon.logpdf(0.7), slope.logpdf(1.9)])


def _regression():
    columns = np.column_stack([np.ones(120), 2000 + X, 1e-3 * RNG.normal(size=120), G < 3])
    with pm.Model(coords={"column": ["one", "year", "dose", "treated"]}) as model:
        spend = pm.HalfNormal("spend") * G
        mean = columns @ pm.Normal("beta", 1, 2, dims="column") + pm.StudentT("b", 3) * X**2 + spend
        pm.Normal("y", mean, pm.HalfNormal("sigma"), observed=Y)
    return model, columns


@pytest.mark.parametrize("var_names", [None, "all"])
def test_coefficients_are_measured_about_the_means_of_their_columns(var_names):
    model, columns = _regression()
    beliefs = {"beta[year]": (20, 60), "beta[dose]": (1, 2), "b": (3, 4), "spend": (5, 50)}
    new = auto(model, var_names, beliefs=beliefs)
    beta, sds, b, b_sd, spend = draws(new, "beta", "beta_sd", "b", "b_sd", "spend", count=1200)
    assert_holds(sds[:, 0] * X.std(), 20, 60)
    assert_holds(sds[:, 1] * columns[:, 2].std(), 1, 2)
    assert_holds(b_sd * np.std(X**2), 3, 4)
    assert_holds(spend * G.std(), 5, 50)
    for z in beta[:, 1] / sds[:, 0], beta[:, 2] / sds[:, 1], b / b_sd:
        assert stats.kstest(z, "norm").pvalue > 1e-3
    assert set(beliefs) <= set(new.predcp_summary.index)
    if var_names:  # The intercept allows for all of them, although the year is near 2000.
        level = beta @ columns.mean(axis=0) + b * np.mean(X**2) + spend * G.mean()
        assert abs(np.median(level) - Y.mean()) < 10
        assert level.std() < 3 * Y.std()
    else:
        assert stats.kstest(beta[:, 3], stats.norm(1, 2).cdf).pvalue > 1e-3


def test_a_vector_of_coefficients_is_one_term():
    model, columns = _regression()
    new = auto(model, beliefs={"beta": (20, 60)})
    centred = columns - columns.mean(axis=0)
    for sd, expected in zip(ends(new, "beta_sd"), (20, 60), strict=True):
        beta = draws(pm.do(new, {"beta_sd": sd}), "beta", count=1000)
        assert np.sqrt(np.mean((beta @ centred.T) ** 2)) == pytest.approx(expected, rel=0.05)
    assert stats.kstest(beta[:, 0], stats.norm(1, 2).cdf).pvalue > 1e-3


@pytest.mark.parametrize("shape", [(), (3,)])
def test_a_softmax_moves_the_probabilities_of_its_classes(shape):
    with pm.Model() as model:
        u = pm.Normal("u", 0, pm.HalfNormal("sd", shape=shape), shape=(12, 3))
        logits = pt.concatenate([np.zeros((120, 1)), pm.Normal("a", shape=3) + u[G]], axis=1)
        pm.Categorical("y", pm.math.softmax(logits, axis=1), observed=CLASSES)
    sds = draws(auto(model, beliefs={"sd": (0.03, 0.12)}), "sd", count=1500).reshape(1500, 1, -1)
    z = stats.qmc.MultivariateNormalQMC(np.zeros(3), seed=5).random(256)
    p, u = np.bincount(CLASSES) / 120, np.pad(sds * z, [(0, 0), (0, 0), (1, 0)])
    assert_holds(np.sqrt(np.mean((special.softmax(np.log(p) + u, axis=2) - p) ** 2, axis=(1, 2))), 0.03, 0.12)


@given(st.floats(1e-4, 0.98), st.floats(1e-3, 0.99), st.floats(0.1, 0.999))
def test_r2_between(low, gap, prob):
    prior = predcp.R2.between(low, high := low + gap * (1 - low), prob)
    tails = stats.beta.cdf(low, prior.a, prior.b), stats.beta.sf(high, prior.a, prior.b)
    np.testing.assert_allclose(tails, (1 - prob) / 2, rtol=1e-6)


@pytest.mark.parametrize("arguments", [(0, 0.5), (0.5, 0.1), (10, 50), (0.1, 0.5, 90), (0.1, np.nan)])
def test_r2_between_refuses(arguments):
    with pytest.raises(ValueError, match=r"R2\.between's"):
        predcp.R2.between(*arguments)
