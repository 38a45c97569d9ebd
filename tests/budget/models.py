"""Models as people write them, each with what `auto_prior` must do to it, worked out by hand."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import special

import predcp

RNG = np.random.default_rng(0)
N = 24
G, H = np.arange(N) % 4, RNG.permutation(np.arange(N) // 8)
x, X, EXPOSURE = RNG.normal(size=N), RNG.normal(size=(N, 3)), RNG.uniform(1, 9, N)
Y, COUNTS, YES = RNG.normal(size=N), RNG.poisson(3, N), RNG.integers(2, size=N)
X2 = np.mean(x**2)


class Case(NamedTuple):
    build: Callable
    read: dict
    """For each scale, the mean of v, or a function of the point that gives it."""
    kept: dict
    """For each name that is warned of, part of the reason."""
    information: Callable
    """That of the typical row, from the point."""
    on: dict
    var_names: list | None


CASES = {}


def case(read=(), kept=(), information=lambda p: p["sigma"] ** -2.0, on=(), var_names=None):
    def enrol(build):
        CASES[build.__name__] = Case(build, dict(read), dict(kept), information, dict(on), var_names)

    return enrol


def normal(mu, sigma=None, name="y"):
    pm.Normal(name, mu, pm.Exponential("sigma", 1) if sigma is None else sigma, observed=Y)


def z(*shape, name="z"):
    return pm.Normal(name, shape=shape)


def half(name="s", **options):
    return pm.HalfNormal(name, **options)


def logistic(eta):
    return special.expit(eta) * special.expit(-eta)


@case({"tau": 1}, information=lambda p: EXPOSURE**-2)
def eight_schools():
    normal(pm.Normal("mu", 0, 5) + pm.HalfCauchy("tau", 5) * z(N), EXPOSURE)


@case({"sa": 1, "sb": X2})
def radon_with_uniform_sds():
    a = pm.Normal("a", pm.Normal("g0") + pm.Normal("g1") * X[:4, 0], pm.Uniform("sa", 0, 100), shape=4)
    b = pm.Normal("b", pm.Normal("mb"), pm.Uniform("sb", 0, 1), shape=4)
    normal(a[G] + b[G] * x, pm.Uniform("sigma", 0, 100))


@case(dict.fromkeys("abcdefg", 1))
def sds_of_many_kinds():
    sds = [
        pm.Truncated("a", pm.Cauchy.dist(0, 1), lower=0),
        pm.Truncated("b", pm.HalfNormal.dist(), upper=5),
        pm.TruncatedNormal("c", 0, 1, lower=0),
        pm.LogNormal("d"),
        pm.HalfFlat("e"),
        pm.Normal("f", 1, transform=pm.distributions.transforms.log),
        pm.HalfStudentT("g", 3, default_transform=None),
    ]
    normal(sum(sd * z(4, name=f"z{i}")[G] for i, sd in enumerate(sds)))


@case({"t": 1, "v": 1}, information=lambda p: p["noise"], on={"t": -2, "v": 2})
def bugs_precisions():
    u = pm.Normal("u", 0, tau=pm.Gamma("t", 1e-3, 1e-3), shape=4)
    w = pm.Normal("w", 0, pt.sqrt(pm.InverseGamma("v", 1, 1)), shape=3)
    pm.Normal("y", u[G] + w[H], tau=pm.Gamma("noise", 1e-3, 1e-3), observed=Y)


@case({"s": 1}, dict.fromkeys(["soft", "root", "signed"], "can be negative"))
def signed_sds():
    u = pm.Normal("u", 0, pt.softplus(pm.Normal("soft")), shape=4)
    w = pm.Normal("w", 0, abs(pm.Cauchy("signed", 0, 1)), shape=3)
    normal(u[G] + w[H] + pm.Normal("root") ** 2 * z(3, name="z2")[H] + half() * z(4)[G])


@case({"s": 1, "t": 1}, {"hyper": "no longer inform"})
def hyperprior_on_scales():
    hyper = half("hyper")
    normal(half(sigma=hyper) * z(4)[G] + pm.Normal("u", 0, half("t", sigma=hyper), shape=3)[H])


@case({"s": 1, "t": 1})
def one_scale_bounds_another():
    s = half()
    normal(s * z(4)[G] + pm.Uniform("t", 0, s) * z(3, name="w")[H])


@case({"s": 1, "t": 1}, information=lambda p: logistic(p["a"] + p["b"] * x.mean()))
def nested_centred_groups():
    region = pm.Normal("region", pm.Normal("a"), half(), shape=2)
    site = pm.Normal("site", region[np.array([0, 0, 0, 1])], half("t"), shape=4)
    pm.Bernoulli("y", pm.math.invlogit(site[G] + pm.Normal("b") * x), observed=YES)


@case({"s": 1, "t": 1}, information=lambda p: logistic(np.average(p["b"][H], weights=COUNTS)))
def chimpanzees():
    p = pm.math.invlogit(half() * z(4)[G] + pm.Normal("u", 0, half("t"), shape=N) + z(3, name="b")[H])
    pm.Binomial("y", COUNTS, pm.Deterministic("p", p), observed=COUNTS // 2)


@case({"s": 3 / 4, "t": 2 / 3}, information=lambda p: EXPOSURE * np.exp(p["a"]))
def zero_sums():
    u, w = pm.ZeroSumNormal("u", half(), shape=4), half("t") * pm.ZeroSumNormal("w", shape=3)
    pm.Poisson("y", pt.exp(pm.Normal("a") + u[G] + w[H] + np.log(EXPOSURE)), observed=COUNTS)


@case({"s": 3 / 2, "t": 3 / 2}, information=lambda p: np.exp(p["a"]))
def rugby():
    attack, defence = (pm.Normal(name, 0, half(sd), shape=4) for name, sd in ("us", "wt"))
    attack, defence = attack - attack.mean(), defence - defence.mean()
    eta = attack[G] - defence[(G + 2) % 4]
    pm.Poisson("y", pt.exp(pm.Normal("a") + 2**0.5 * eta), observed=COUNTS)


@case({"s": np.mean(G), "t": np.mean(H + 1)})
def random_walks():
    walk = pm.GaussianRandomWalk("walk", 0, half(), init_dist=pm.Normal.dist(0, 10), steps=3)
    normal(walk[G] + (half("t") * z(3)).cumsum()[H])


@case({"s": [1, X2]})
def vector_of_sds():
    pm.modelcontext(None).add_coords({"group": list("abcd"), "kind": ["intercept", "slope"]})
    u = pm.Normal("u", z(2, name="mu"), half(dims="kind"), dims=("group", "kind"))
    normal(u[G, 0] + u[G, 1] * x)


@case({"s": [0.5, 0.5]})
def an_sd_for_each_arm():
    normal((half(shape=2)[np.array([0, 1, 1, 0])] * z(4))[G])


@case({"s": np.mean(X**2, axis=0)})
def relevance_of_each_column():
    normal(X @ pm.Normal("b", 0, half(shape=3)))


@case({"s": 1, "t": X2})
def one_matrix_of_z_for_two_scales():
    both = z(2, 4)
    normal((half() * both[0])[G] + (half("t") * both[1])[G] * x)


@case({"s": 1, "t": X2})
def stacked_scales():
    u = pm.Normal("u", 0, pt.stack([half(), half("t")]), shape=(4, 2))
    normal(u[G, 0] + u[G, 1] * x)


@case({"s": 1, "t": X2}, information=lambda p: np.exp(p["a"]))
def stacked_scales_non_centred():
    u = (pt.stack([half(), half("t")])[:, None] * z(2, 4)).T
    pm.Poisson("y", pt.exp(pm.Normal("a") + u[G, 0] + u[G, 1] * x), observed=COUNTS)


@case(kept=dict.fromkeys("st", "has no effect without it"))
def slices_of_z_that_overlap():
    both = z(5)
    normal((half() * both[:4])[G] + (half("t") * both[1:])[G] * x)


@case({"s": 1, "t": X2}, information=lambda p: logistic(p["mu"] @ [1, x.mean()]))
def cafes_with_lkj_correlations():
    factor = pm.LKJCorr("R", n=2, eta=2)
    sds = pt.diag(pt.stack([half(), half("t")]))
    u = pm.MvNormal("u", z(2, name="mu"), sds @ factor @ factor.T @ sds, shape=(4, 2))
    pm.Bernoulli("y", logit_p=u[G, 0] + u[G, 1] * x, observed=YES)


def hsgp_size(p):
    """The spectral density at each frequency, times the mean square of its sine."""
    frequency, centred = np.pi * np.arange(1, 6) / 12, x - (x.max() + x.min()) / 2
    spectrum = (2 * np.pi) ** 0.5 * p["ell"] * np.exp(-((p["ell"] * frequency) ** 2) / 2)
    return spectrum @ np.mean(np.sin(np.outer(centred + 6, frequency)) ** 2 / 6, axis=0)


@case({"eta": hsgp_size})
def hsgp():
    kernel = half("eta") ** 2 * pm.gp.cov.ExpQuad(1, pm.InverseGamma("ell", 3, 2))
    normal(pm.gp.HSGP([5], L=[6.0], cov_func=kernel).prior("f", x[:, None]))


@case({"eta": 1})
def latent_gp():
    kernel = half("eta") ** 2 * pm.gp.cov.ExpQuad(1, pm.InverseGamma("ell", 3, 2))
    normal(pm.gp.Latent(cov_func=kernel).prior("f", x[:, None]))


@case({"tau": lambda p: np.mean(X**2 @ p["local"] ** 2)}, {"local": "coefficients that 'tau' scales"})
def horseshoe():
    normal(X @ (pm.HalfCauchy("tau", 1) * pm.HalfCauchy("local", 1, shape=3) * z(3)))


@case(kept=dict.fromkeys(["tau", "local", "slab"], "passes through"))
def regularised_horseshoe():
    tau, local, slab = half("tau"), half("local", shape=3), pm.InverseGamma("slab", 1, 1)
    normal(X @ (z(3) * tau * local * pt.sqrt(slab / (slab + tau**2 * local**2))))


@case(kept={"r2": "a proportion", "phi": "a proportion"})
def r2d2_by_hand():
    r2, phi = pm.Beta("r2", 1, 1), pm.Dirichlet("phi", np.ones(3))
    normal(X @ (z(3) * pt.sqrt(phi * r2 / (1 - r2))))


@case({"tau": lambda p: p["sigma"] ** 2}, {"sigma": "the likelihood's sigma depends on it"})
def conjugate():
    sigma = half("sigma")
    normal(pm.Normal("u", 0, sigma * half("tau"), shape=4)[G] + X @ pm.Normal("b", 0, sigma, shape=3), sigma)


@case(kept={"s": "either may be the scale", "gain": "either may be the scale"})
def a_positive_slope_on_the_effects():
    normal(half("gain") * pm.Normal("u", 0, half(), shape=4)[G])


@case({"s": 1}, information=lambda p: (p["nu"] + 1) / (p["nu"] + 3) / p["sigma"] ** 2)
def robust():
    pm.StudentT("y", pm.Gamma("nu", 2, 0.1), mu=half() * z(4)[G], sigma=half("sigma"), observed=Y)


@case({"s": 4 / (4 - 2), "t": 2 * np.mean(X**2) * 3})
def effects_with_heavy_tails():
    normal(pm.StudentT("u", 4, mu=0, sigma=half(), shape=4)[G] + X @ pm.Laplace("b", 0, half("t"), shape=3))


@case({"s": np.mean((1 - 0.25 ** np.arange(N)) / (1 - 0.25))})
def autoregression():
    normal(pm.AR("u", [0.5], half(), init_dist=pm.Normal.dist(), shape=N))


@case(kept={"kappa": "Beta variable 'theta'"})
def baseball():
    phi, kappa = pm.Beta("phi", 1, 1), pm.Pareto("kappa", 1.5, 1)
    pm.Binomial("y", 20, pm.Beta("theta", phi * kappa, (1 - phi) * kappa, shape=N), observed=COUNTS)


@case({"s": 1}, information=lambda p: 2 / np.pi)
def probit():
    pm.Bernoulli("y", pm.math.invprobit(half() * z(4)[G]), observed=YES)


@case(kept={"s": "only through the Potential 'fit'"})
def likelihood_as_a_potential():
    pm.Potential("fit", -((Y - half() * z(4)[G]) ** 2).sum())


@case({"t": 1}, {"s": "Potential 'soft'"})
def soft_sum_to_zero():
    u = pm.Normal("u", 0, half(), shape=4)
    pm.Potential("soft", -(u.sum() ** 2))
    normal(u[G] + half("t") * z(3)[H])


@case({"s": np.mean(x[5:] ** 2)})
def missing_outcomes():
    pm.Normal("y", half() * z(4)[G] * x, half("sigma"), observed=np.where(np.arange(N) < 5, np.nan, Y))


@case({"s": 1})
def missing_predictor():
    filled = pm.Normal("x", pm.Normal("m"), half("spread"), observed=np.where(G, x, np.nan))
    normal(pm.Normal("b") * filled + half() * z(4)[G])


@case(kept={"slope": "shared by several observed"})
def measurement_error_with_a_positive_slope():
    true = z(N)
    normal(true, 0.3, "seen")
    normal(half("slope") * true)


@case({"s": 1, "t": lambda p: np.mean(X**2 @ p["on"]) or np.mean(X**2) * 3})
def inclusion_indicators():
    normal(X @ (pm.Bernoulli("on", 0.5, shape=3) * pm.Normal("b", 0, half("t"), shape=3)) + half() * z(4)[G])


@case({"s": 1}, information=lambda p: EXPOSURE * np.exp(np.mean(X @ (p["on"] * p["b"]))))
def indicators_in_the_offset():
    fixed = X @ (pm.Bernoulli("on", 0.5, shape=3) * z(3, name="b"))
    pm.Poisson("y", EXPOSURE * pt.exp(fixed + half() * z(4)[G]), observed=COUNTS)


@case({"s": 1}, information=lambda p: np.exp(p["a"]))
def occupancy():
    present = pm.Bernoulli("present", 0.5, shape=N)
    pm.Poisson("y", present * pt.exp(pm.Normal("a") + half() * z(4)[G]), observed=0 * COUNTS)


@case({"s": 1})
def signed_loadings():
    normal(z(3, name="loading")[H] * z(4, name="factor")[G] + half() * z(3)[H])


@case(
    {"s": lambda p: np.mean(p["a"][H] ** 2), "t": lambda p: np.mean(p["a"][H] ** 2)},
    {"spread": "acts mostly through the effects of other scales"},
    lambda p: logistic(-p["m"] * p["a"][H].mean()),
)
def item_response():
    a = pm.LogNormal("a", 0, half("spread"), shape=3)
    ability, difficulty = pm.Normal("u", 0, half(), shape=4), pm.Normal("m") + half("t") * z(3)
    pm.Bernoulli("y", logit_p=a[H] * (ability[G] - difficulty[H]), observed=YES)


@case(kept={"a": "as loadings do"})
def discriminations():
    pm.Bernoulli("y", logit_p=half("a", shape=3)[H] * z(4)[G] - z(3, name="b")[H], observed=YES)


@case({"s": X2}, information=lambda p: 1 / (1 / p["alpha"] + 1 / EXPOSURE / np.exp(p["b"] @ X.mean(axis=0))))
def data_everywhere():
    pm.modelcontext(None).add_coords({"row": range(N), "group": range(4), "column": range(3)})
    group, slope, exposure, y = map(pm.Data, "gxec", (G, x, EXPOSURE, COUNTS))
    u = pm.Normal("u", 0, half(sigma=pm.Data("width", 2.0)), dims="group")
    eta = pm.Data("X", X, dims=("row", "column")) @ pm.Normal("b", dims="column") + u[group] * slope
    pm.NegativeBinomial("y", exposure * pt.exp(eta), half("alpha"), observed=y, dims="row")


@case({"s": 1, "t": 1})
def a_table_of_outcomes():
    mu = (half() * z(4))[:, None] + half("t") * z(6, name="w")
    pm.Normal("y", mu, half("sigma"), observed=Y.reshape(4, 6))


@case({"s": 1})
def positive_fixed_effects():
    mean = pm.Normal("u", half("level"), half(), shape=4)[G]
    normal(mean + half("slope") * x + pm.Normal("start") * pt.exp(-half("rate") * EXPOSURE))


@case(kept={"s": "ordered"})
def ordered_sds():
    normal(X @ (half(shape=3, transform=pm.distributions.transforms.ordered) * z(3)))


@case(kept={"The model": "no hierarchical scale"})
def no_scale():
    normal(pm.Normal("a") + X @ z(3))


@case({"s": 1, "t": 1}, information=lambda p: np.exp(p["a"]))
def has_predcp_priors():
    a = pm.Normal("a")
    u = predcp.PredCP("s", predcp.GLM.from_variance(1.0, "poisson", offset=a), on="sd") * z(4)[G]
    t = predcp.PredCP("t", predcp.GLM.from_variance(1.0, "poisson", offset=a + u), on="sd")
    pm.Poisson("y", pt.exp(a + u + t * z(3, name="w")[H]), observed=COUNTS)


@case({"b_sd": lambda p: np.mean(X**2 @ p["b_local"] ** 2)}, {"b_local": "'b_sd' scales"}, lambda p: 1)
def has_our_horseshoe():
    normal(X @ predcp.horseshoe("b", X, "normal", sigma=1.0), 1.0)


@case(kept=dict.fromkeys(["sd_g", "sd_h"], "in the budget 'sd' already"))
def has_a_budget():
    refs = dict.fromkeys("gh", predcp.GLM.from_variance(1.0, "normal", sigma=1.0))
    sds = predcp.budget("sd", refs, on="sd")
    normal(sds["g"] * z(4)[G] + sds["h"] * z(3, name="w")[H], 1.0)


@case(
    {"s": 1, "b_sd": np.mean(X**2, axis=0)}, (), lambda p: logistic(p["a"] + X @ [1, 0, -2]), (), ["b", "s"]
)
def named_coefficients_with_means():
    fixed = pm.Normal("a") + X @ pm.Normal("b", [1, 0, -2], 5)
    pm.Bernoulli("y", logit_p=fixed + half() * z(4)[G], observed=YES)


@case(
    {"b_sd": np.mean((X + np.array([0, 9, 0])) ** 2, axis=0), "c_sd": X2},
    {"1 named": r"far from centred \('b\[1\]'\)"},
    var_names=["b", "c"],
)
def named_coefficients_off_centre():
    normal((X + np.array([0, 9, 0])) @ z(3, name="b") + pm.Normal("c") * x + half() * z(4)[G])
