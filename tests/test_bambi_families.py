"""`set_bambi_priors` on Bambi's other families, formulas and terms, against the definition.

Under "fisher" and R2(0.5, 0.5), an sd is half-Cauchy with scale mean(w·v)^−½, where w is the variance of the
score. Here that comes from SciPy's densities, by differences.
"""

import copy
from functools import partial

import bambi as bmb
import cloudpickle
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special, stats
from scipy.special import expit

import predcp
from tests.replace.test_shapes import logp

pytestmark = pytest.mark.usefixtures("interpreted")
slow = partial(pytest.param, marks=pytest.mark.slow)

N, RNG = 48, np.random.default_rng(0)
DATA = pd.DataFrame({"g": list("abcdef") * 8, "f": np.repeat(list("uvw"), 16), "x": RNG.normal(1, 1, N)})
DATA = DATA.assign(y=RNG.gamma(3, 0.5, N), share=RNG.beta(2, 5, N), w=RNG.uniform(0.2, 3, N), n=6)
DATA = DATA.assign(k=RNG.binomial(4, 0.4, N), hit=RNG.random(N) < 0.3, kind=RNG.choice(list("ppqrrr"), N))
DATA = DATA.assign(rank=pd.Categorical(DATA.kind, ordered=True), rest=6 - DATA.k - 1, one=1)
DATA["status"] = np.where(DATA.y > 2, "right", "none")
X = DATA.x.to_numpy()
COUNTS, UNIT = np.arange(80)[:, None], np.arange(0.5, 4000)[:, None] / 4000


def model(formula, family="gaussian", **options):
    """Bambi keeps its caller's namespace, and this module's cannot be pickled."""
    return eval("make()", {"make": partial(bmb.Model, formula, DATA, family, **options)})


def built(formula, family="gaussian", arguments=(), **options):
    predcp.set_bambi_priors(new := model(formula, family, **options), divergence="fisher", **dict(arguments))
    new.build()
    return new.backend.model


def information(log_p, eta, step=1.0):
    """log_p(η) has the outcomes along its first axis, `step` apart."""
    score = (log_p(eta + 1e-5) - log_p(eta - 1e-5)) / 2e-5
    return step * np.sum(np.exp(log_p(eta)) * score**2, axis=0)


def half_cauchy(sd, mean):
    return pytest.approx(stats.halfcauchy.logpdf(sd, scale=np.power(mean, -0.5)).sum(), abs=2e-4)


def binary(cdf):
    return information(lambda eta: stats.bernoulli.logpmf([[0], [1]], cdf(eta)), match(cdf, DATA.hit.mean()))


def match(mean, target):
    return optimize.brentq(lambda eta: mean(eta) - target, -5, 5)


def ordinal(cdf, stopping=False):
    def log_p(eta):
        f = cdf(np.c_[[-0.4, 0.9]] - eta)
        return np.log(np.diff(1 - np.cumprod(1 - f, 0) if stopping else f, axis=0, prepend=0, append=1))

    return information(log_p, 0.3 * X)


def beta():
    def log_p(eta):
        return stats.beta.logpdf(UNIT, 9 * expit(eta), 9 * expit(-eta))

    return information(log_p, special.logit(DATA.share.mean()), 1 / 4000)


def zero_inflated():
    def log_p(eta):
        return np.log(0.7 * stats.poisson.pmf(COUNTS, np.exp(eta)) + 0.3 * (COUNTS == 0))

    return information(log_p, 0.2 + 0.3 * (X - X.mean()))


def hurdle():
    def log_p(eta):
        return stats.poisson.logpmf(COUNTS[1:], np.exp(eta)) - stats.poisson.logsf(0, np.exp(eta))

    eta = match(lambda eta: np.exp(eta) / stats.poisson.sf(0, np.exp(eta)), DATA.k[DATA.k > 0].mean())
    return 0.7 * information(log_p, eta)


def truncated():
    def log_p(eta):
        return stats.truncnorm.logpdf(12 * UNIT, -eta / 1.3, np.inf, eta, 1.3)

    return information(log_p, 0.2 + 0.3 * (X - X.mean()), 12 / 4000)


def censored():
    """An exponential's information is the chance of seeing the event. Bambi bounds only the censored rows."""
    seen = DATA.status == "none"
    return np.where(seen, 1, stats.expon.cdf(DATA.y, scale=DATA.y.sum() / seen.sum()))


OWN = {"Intercept": bmb.Prior("Normal"), "x": bmb.Prior("Normal"), "sigma": bmb.Prior("HalfNormal")}
OWN["x|g"] = bmb.Prior("Normal", mu=0, sigma=bmb.Prior("HalfNormal"))
VALUES = {"Intercept": 0.2, "x": 0.3, "threshold": [-0.4, 0.9], "psi": 0.7, "sigma": 1.3}
VALUES |= {"kappa": 9.0, "alpha": 1.7, "nu": 5.0, "b": 0.8}


@pytest.mark.parametrize(
    ("response", "family", "options", "w"),
    [
        ("rank", "cumulative", {}, lambda: ordinal(expit)),
        ("k", "zero_inflated_poisson", {}, zero_inflated),
        (
            "weighted(k, w)",
            "poisson",
            {},
            lambda: DATA.w / DATA.w.mean() * np.average(DATA.k, weights=DATA.w),
        ),
        ("share", "beta", {}, beta),
        slow("hit", "bernoulli", {"link": "probit"}, lambda: binary(special.ndtr)),
        slow("hit", "bernoulli", {"link": "cloglog"}, lambda: binary(stats.gumbel_l.cdf)),
        slow("rank", "cumulative", {"link": "probit"}, lambda: ordinal(special.ndtr)),
        slow("rank", "sratio", {}, lambda: ordinal(expit, stopping=True)),
        slow("k", "hurdle_poisson", {}, hurdle),
        slow("y", "t", {}, lambda: 6 / 8 / 1.3**2),
        slow("y", "laplace", {}, lambda: 1 / 0.8**2),
        slow("y", "exponential", {}, lambda: 1),
        slow("y", "weibull", {}, lambda: 1.7**2),
        slow("y", "hurdle_gamma", {}, lambda: 0.7 * 1.7),
        slow("y", "hurdle_lognormal", {}, lambda: 0.7 / 1.3**2),
        slow("censored(y, status)", "exponential", {}, censored),
        slow("truncated(y, lb=0)", "gaussian", {"priors": OWN}, truncated),
        slow("constrained(y, lb=0)", "gaussian", {"priors": OWN}, truncated),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_each_family(response, family, options, w):
    inner = built(f"{response} ~ x + (0 + x|g)", family, {"terms": "x|g"}, **options)
    assert logp(inner, "x|g_sigma", **VALUES, **{"x|g_sigma": 0.5}) == half_cauchy(0.5, np.mean(w() * X**2))


def test_each_class_and_column_has_its_own_prior():
    p = DATA.kind.value_counts(normalize=True)[["q", "r"]].to_numpy()
    sds = np.array([0.5, 2.0])
    inner = built("kind ~ (0 + x|g)", "categorical")
    assert logp(inner, "x|g_sigma", **{"x|g_sigma": sds}) == half_cauchy(sds, p * (1 - p) * np.mean(X**2))


def test_a_multinomial_counts_its_trials_and_takes_an_offset_by_class():
    p, sds = special.softmax([0, 1, -1])[1:], np.array([0.5, 2.0])
    inner = built("counts(k, rest, one) ~ (1|g)", "multinomial", {"offset": [0, 1, -1]})
    assert logp(inner, "1|g_sigma", **{"1|g_sigma": sds}) == half_cauchy(sds, 6 * p * (1 - p))


def test_a_formula_for_sigma_follows_aliases_and_later_priors():
    new = model(bmb.Formula("y ~ (0 + f|g)", "sigma ~ 0 + x + (1|g)"))
    predcp.set_bambi_priors(new, divergence="fisher")
    assert str(new).count("PredCP") == 2
    new.set_alias({"sigma": {"x": "spread"}})
    new = cloudpickle.loads(stored := cloudpickle.dumps(new))
    assert b"predcp._" not in stored.replace(b"predcp._storage", b"")
    new.build()
    values = {"f|g_sigma": (sds := np.array([0.5, 1, 2])), "sigma_1|g_sigma": 0.3, "spread": 0.4}
    by_level = [np.mean((DATA.f == level) * np.exp(-0.8 * X)) for level in "uvw"]
    assert logp(new.backend.model, "f|g_sigma", **values) == half_cauchy(sds, by_level)
    assert logp(new.backend.model, "sigma_1|g_sigma", **values) == half_cauchy(0.3, 2)

    new.set_priors({"f|g": bmb.Prior("Normal", mu=0, sigma=bmb.Prior("Exponential", lam=1))})
    new.build()
    assert logp(new.backend.model, "f|g_sigma", **values) == pytest.approx(-sds.sum())


def hsgp_variance(x, ell, m=5, c=1.5):
    """Solin and Särkkä's basis, times the squared exponential's spectral density."""
    x = x - (x.max() + x.min()) / 2
    frequencies = np.pi * np.arange(1, m + 1) / (2 * (L := c * x.max()))
    density = np.sqrt(2 * np.pi) * ell * np.exp(-((ell * frequencies) ** 2) / 2)
    return np.sin(np.outer(x + L, frequencies)) ** 2 @ density / L


def smooth(term):
    priors = {term: {"sigma": bmb.Prior("Exponential", lam=1), "ell": bmb.Prior("LogNormal")}}
    new = model(f"y ~ {term} + (1|g)", priors=priors)
    new.set_alias({term: "s"})
    return new


def test_hsgp_is_conditional_on_its_length_scale(buildable_hsgp):
    predcp.set_bambi_priors(new := smooth("hsgp(x, m=5, c=1.5)"), ["s", "1|g"], divergence="fisher")
    new.build()
    term = new.parameters["mu"].hsgp_terms["hsgp(x, m=5, c=1.5)"]
    x = X - (X.max() + X.min()) / 2
    for ell in (0.4, 1.5):
        v = hsgp_variance(X, ell, c=term.L.item() / x.max())
        found = logp(new.backend.model, "s_sigma", s_sigma=0.5, s_ell=ell, sigma=1.3)
        assert found == half_cauchy(0.5, v.mean() / 1.3**2)
    assert logp(new.backend.model, "1|g_sigma", **{"1|g_sigma": 0.5}, sigma=1.3) == half_cauchy(0.5, 1.3**-2)


def test_hsgp_with_a_scale_for_each_level(buildable_hsgp):
    predcp.set_bambi_priors(
        new := smooth("hsgp(x, by=f, m=30, c=3, share_cov=False)"), "s", divergence="fisher"
    )
    new.build()
    # With so many basis functions, v is the kernel's own 1, in a third of the rows.
    sds = np.array([0.5, 1, 2])
    found = logp(new.backend.model, "s_sigma", s_sigma=sds, s_ell=np.ones(3), sigma=1.0)
    assert found == half_cauchy(sds, 1 / 3)
    assert str(new).count("PredCP") == 1


@pytest.mark.parametrize(
    ("name", "arguments", "scale", "v"),
    [
        ("Laplace", {}, "b", 2),
        slow("StudentT", {"nu": bmb.Prior("Uniform", lower=3, upper=9)}, "sigma", 5 / 3),
    ],
)
def test_heavy_tailed_effects(name, arguments, scale, v):
    prior = bmb.Prior(name, mu=0, noncentered=False, **arguments, **{scale: bmb.Prior("HalfNormal")})
    values = {f"1|g_{scale}": 0.5, "1|g_nu": 5.0, "sigma": 1.0}
    predcp.set_bambi_priors(own := model("y ~ (1|g)", priors={"1|g": prior}), "1|g", divergence="fisher")
    own.build()
    assert logp(own.backend.model, f"1|g_{scale}", **values) == half_cauchy(0.5, v)
    new = predcp.auto_prior(model("y ~ (1|g)", priors={"1|g": prior}), "1|g", reparameterize=False)
    assert list(new.predcp_summary.index) == [f"1|g_{scale}"]


@pytest.mark.slow
@settings(max_examples=6)
@given(st.permutations(["1|g", "1|f", "sigma_1|g"]), st.integers(1, 2))
def test_the_order_of_the_calls_does_not_matter(names, first):
    new = model(bmb.Formula("y ~ (1|g) + (1|f)", "sigma ~ (1|g)"))
    for part in (names[:first], names[first:]):
        predcp.set_bambi_priors(new, part, divergence="fisher")
    new.build()
    for name, w in [("1|g_sigma", np.exp(-0.8)), ("1|f_sigma", np.exp(-0.8)), ("sigma_1|g_sigma", 2)]:
        assert logp(new.backend.model, name, **{name: 0.5}, sigma_Intercept=0.4) == half_cauchy(0.5, w)


def test_a_prior_of_its_own_beside_a_budget_reads_none_of_its_effects():
    predcp.set_bambi_priors(old := model("rank ~ x + (1|g) + (1|f)", "cumulative"), divergence="fisher")
    new = predcp.auto_prior(old, "1|g", reparameterize=False)
    expected = half_cauchy(0.5, ordinal(expit).mean())
    assert logp(new.backend.model, "1|f_sigma", **VALUES, **{"1|f_sigma": 0.5}) == expected
    assert list(new.backend.model.coords["budget_component"]) == ["1|g_sigma"]


def test_a_copy_follows_its_own_sigma_and_a_copied_mark_is_refused():
    predcp.set_bambi_priors(old := model("y ~ (1|g)"), divergence="fisher")
    assert type(old) is bmb.Model
    new = predcp.reparameterize(old)
    old.set_priors({"sigma": 2.0})
    new.set_alias({"sigma": "noise"})
    new.build()
    assert logp(new.backend.model, "1|g_noise", **{"1|g_noise": 0.5}, noise=3.0) == half_cauchy(0.5, 1 / 9)

    prior = copy.deepcopy(predcp.auto_prior(old, reparameterize=False).parameters["mu"].terms["1|g"].prior)
    other = model("y ~ (1|g)", priors={"1|g": prior})
    for build in (other.build, partial(predcp.reparameterize, other)):
        with pytest.raises(ValueError, match=r"'1\|g_sigma' was copied from another model"):
            build()


def test_a_horseshoe_is_not_passed_over_in_silence():
    new = model("y ~ f + (1|g)", priors={"f": bmb.Prior("Horseshoe")})
    with pytest.warns(UserWarning, match="'f_tau' keeps its prior") as said:
        assert list(predcp.auto_prior(new).predcp_summary.index) == ["1|g_sigma"]
    assert not [x for x in said if "1|g" in str(x.message)]
    with pytest.warns(UserWarning, match="The scales of 'f' keep their priors"):
        predcp.set_bambi_priors(new)
