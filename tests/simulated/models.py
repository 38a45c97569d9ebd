"""Models whose information has a closed form, and near-misses that must be refused."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import integrate, optimize, stats

N, K = 400, 8
_rng = np.random.default_rng(0)
G, T, NOISE = np.arange(N) % K, _rng.uniform(0.2, 3, N), _rng.normal(size=N)
COUNTS, BITS, CLASS = _rng.poisson(3, N), _rng.binomial(1, 0.3, N), _rng.binomial(1, 0.4, N)
TWO_HUMPS = np.where(CLASS, 2.0, -1.5) + NOISE
DECAY = 5 * np.exp(-0.8 * T) + 0.3 * NOISE

ACCEPTED, REFUSED = {}, {}


def accepted(on="sd"):
    """The function builds a model with a scale `s`, and returns its c."""
    return lambda build: ACCEPTED.setdefault(build.__name__, (build, on))[0]


def refused(reason):
    return lambda build: REFUSED.setdefault(build.__name__, (build, reason))[0]


def built(build):
    with pm.Model() as model:
        expected = build()
    return model, expected


def s(**arguments):
    return pm.HalfNormal("s", **arguments)


def z(name="z", size=K):
    return pm.Normal(name, shape=size)


def poisson(effect):
    pm.Poisson("y", pt.exp(pm.Flat("a") + effect), observed=COUNTS)
    return COUNTS.mean() / 2


def normal(mean, y=NOISE):
    """The mode of log σ under a flat prior on σ has N − 1 in its denominator."""
    pm.Normal("y", pm.Flat("a") + mean, pm.HalfFlat("sigma"), observed=y)
    return 1 / (2 * y.var(ddof=1))


def mixture_information(y):
    """About a shift of two normal components with one sd, at their maximum likelihood."""

    def parts(x, p):
        return stats.norm.pdf(np.subtract.outer(x, p[:2]), 0, p[2]) * [1 - p[3], p[3]]

    bounds = [(None, None), (None, None), (0.1, 9), (0.01, 0.99)]
    p = optimize.minimize(lambda p: -np.log(parts(y, p).sum(1)).sum(), [-1, 2, 1, 0.5], bounds=bounds).x
    x = np.linspace(-12, 12, 2001)
    slope = (parts(x, p) * np.subtract.outer(x, p[:2])).sum(1) / p[2] ** 2
    return integrate.simpson(slope**2 / parts(x, p).sum(1), x=x)


def mixture(effect, unit=1.0):
    means = pm.Normal("means", 0, 100 * unit, shape=2) + effect[:, None]
    weights, sigma = pm.Dirichlet("w", [1, 1]), pm.HalfNormal("sigma", 10 * unit)
    pm.NormalMixture("y", weights, means, sigma, observed=unit * TWO_HUMPS)
    return mixture_information(TWO_HUMPS) / 2 / unit**2


def custom_normal(mean, **functions):
    def logp(y, mu):
        return pm.logp(pm.Normal.dist(mu, 2), y)

    pm.CustomDist("y", mean, logp=logp, observed=NOISE, **functions)
    return 1 / 8


def decay_information(y):
    """The rate is k·exp(u), so the mean's derivative in u is −k·t times the mean."""
    (top, k), _ = optimize.curve_fit(lambda t, top, k: top * np.exp(-k * t), T, y, [5, 1])
    mean = top * np.exp(-k * T)
    return np.mean((k * T * mean) ** 2) / (2 * np.mean((y - mean) ** 2))


def decay(rate):
    pm.Normal("y", pm.HalfFlat("top") * pt.exp(-rate * T), pm.HalfFlat("sigma"), observed=DECAY)
    return decay_information(DECAY)


def far_from_the_start(**start):
    """Only a shift below the least y gives the data a density."""
    shift = pm.Normal("shift", 1, **start)
    pm.CustomDist(
        "y", s() * z()[G], shift, dist=lambda mu, x, size: x + pm.LogNormal.dist(mu, size=size), observed=T
    )
    return 1 / 2


@accepted()
def counts():
    return poisson(s() * z()[G])


@accepted("variance")
def a_variance():
    return poisson(pt.sqrt(s()) * z()[G])


@accepted("precision")
def a_precision():
    return poisson(pm.Normal("u", 0, tau=pm.Gamma("s", 0.001, 0.001), shape=K)[G])


@accepted()
def one_coefficient():
    return normal(s() * pm.Normal("z", 0, 3) * T) * 9 * np.mean(T**2)


@accepted()
def probit():
    pm.Bernoulli("y", pm.math.invprobit(pm.Flat("a") + s() * z()[G]), observed=BITS)
    p = BITS.mean()
    return stats.norm.pdf(stats.norm.ppf(p)) ** 2 / (p * (1 - p)) / 2


@accepted()
def log_sigma():
    pm.Normal("y", 0, pt.exp(pm.Flat("a") + s() * z()[G]), observed=NOISE)
    return 1.0


@accepted()
def trials():
    pm.Binomial("y", n := COUNTS + 5, logit_p=pm.Flat("a") + s() * z()[G], observed=COUNTS)
    p = COUNTS.sum() / n.sum()
    return p * (1 - p) / 2


@accepted()
def truncated():
    """The variance of a half-normal is 1 − 2/π. An infinite bound makes PyMC's own gradient NaN."""
    pm.Truncated("y", pm.Normal.dist(pm.Normal("a", 0, 1e-4) + s() * z()[G]), lower=0, observed=T)
    return (1 - 2 / np.pi) / 2


def classes(observed):
    p = pt.special.softmax(pm.ZeroSumNormal("a", 100, shape=3) + (s() * z(size=(K, 3)))[G], axis=-1)
    observed(p, y := np.minimum(COUNTS // 2, 2))
    return (1 - np.sum((np.bincount(y) / N) ** 2)) / 2


@accepted()
def categorical():
    return classes(lambda p, y: pm.Categorical("y", p, observed=y))


@accepted()
def multinomial():
    return classes(lambda p, y: pm.Multinomial("y", 5, p, observed=5 * np.eye(3, dtype=int)[y]))


@accepted()
def a_start_that_was_given():
    return far_from_the_start(initval=-1.0)


@accepted()
def a_mixture():
    return mixture(s() * z()[G])


@accepted()
def a_mixture_in_thousands():
    return mixture(pm.Normal("u", 0, s(), shape=K)[G], 1e3)


@accepted()
def a_curve():
    return decay(pt.exp(pm.Normal("u", pm.Flat("k"), s(), shape=K))[G])


@accepted()
def log_normal_effects():
    return decay(pm.LogNormal("u", pm.Flat("k"), s(), shape=K)[G])


@accepted()
def softplus():
    pm.Poisson("y", pt.softplus(pm.Flat("a") + s() * z()[G]), observed=COUNTS)
    return np.expm1(-COUNTS.mean()) ** 2 / COUNTS.mean() / 2


@accepted()
def custom_with_random():
    return custom_normal(s() * z()[G], random=lambda mu, rng, size: rng.normal(mu, 2, size))


@accepted()
def custom_with_dist():
    def dist(mu, size):
        return pt.exp(pm.Logistic.dist(mu, 0.5, size=size))

    pm.CustomDist("y", s() * z()[G], dist=dist, observed=T)
    return 1 / (3 * 0.5**2) / 2


@accepted()
def a_kink_in_the_density():
    pm.Laplace("y", s() * z()[G], 2.0, observed=NOISE)
    return 1 / 8


@accepted()
def multivariate():
    cov = np.array([[1, 0.6], [0.6, 2]])
    pm.MvNormal("y", (s(shape=2) * z(size=(K, 2)))[G], cov, observed=np.c_[NOISE, T])
    return np.diag(np.linalg.inv(cov)) / 4


@accepted()
def two_outcomes():
    u = pm.Normal("u", 0, s(), shape=K)[G]
    pm.Normal("other", u[:100], 0.5, observed=NOISE[:100])
    return (N * poisson(u) + 100 * 2) / (N + 100)


@accepted()
def nested_and_centred():
    outer = pm.Normal("outer", 0, s(), shape=K // 2)
    return poisson(pm.Normal("inner", outer[np.arange(K) // 2], pm.HalfNormal("other"), shape=K)[G])


@accepted()
def beside_an_effect_for_each_row():
    return normal(s() * z()[G] + pm.Normal("each", 0, pm.HalfNormal("other"), shape=N))


@accepted()
def beside_a_spread_that_is_no_scale():
    return poisson(s() * z()[G] + 1e-3 * pm.Normal("u", 0, pt.exp(pm.Normal("log_sd")), shape=K)[G])


@accepted()
def a_walk_that_holds_the_level():
    walk = pm.GaussianRandomWalk("u", 0, s(), init_dist=pm.Normal.dist(0, 100), shape=K)
    pm.Poisson("y", pt.exp(walk[G]), observed=COUNTS)
    return COUNTS.mean() * G.mean() / 2


@accepted()
def zero_sum():
    return poisson(pm.ZeroSumNormal("u", s(), shape=K)[G]) * (1 - 1 / K)


@accepted()
def student_effects():
    return poisson(pm.StudentT("u", 6, sigma=s(), shape=K)[G]) * 6 / 4


@accepted()
def missing_outcomes():
    pm.Poisson("y", pt.exp(pm.Flat("a") + s() * z()[G]), observed=np.ma.masked_array(COUNTS, BITS))
    return COUNTS[BITS == 0].mean() / 2


def far_apart(truth):
    """Classes that leave no doubt, so that the noise is what is left within each."""
    count = int(truth.max()) + 1
    classes = pm.Categorical("class", pm.Dirichlet("w", np.ones(count)), shape=N)
    mean = pm.Normal("means", 0, 100, shape=count)[classes] + s() * z()[G]
    pm.Normal("y", mean, pm.HalfFlat("sigma"), observed=10.0 * truth + NOISE)
    return 1 / (2 * np.mean([(x - NOISE[k == truth].mean()) ** 2 for x, k in zip(NOISE, truth, strict=True)]))


@accepted()
def latent_classes():
    return far_apart(CLASS)


@accepted()
def three_latent_classes():
    return far_apart(CLASS + BITS)


@accepted()
def four_latent_classes():
    return far_apart(2 * CLASS + BITS)


@accepted()
def many_rows_and_a_vector_of_sds():
    """Many rows take fewer draws."""
    x = np.random.default_rng(1).normal(size=(8000, 2)) * [1, 3]
    slopes = (s(shape=2) * z(size=(200, 2)))[np.arange(8000) % 200]
    pm.Logistic("y", (slopes * x).sum(axis=1), 1.0, observed=np.tile(NOISE, 20))
    return np.mean(x**2, axis=0) / 6


@accepted()
def data_and_minibatches():
    g, y = pm.Minibatch(G, NOISE, batch_size=20)
    pm.Normal("y", s() * z()[g] * pm.Data("x", 2.0), observed=y, total_size=N)
    return 2**2 / 2


@accepted()
def items_with_a_discrimination():
    ability, difficulty = s() * z(size=N // K), pm.Normal("b", 0, pm.HalfNormal("other"), shape=K)
    logit = pm.LogNormal("a", np.log(2), 0.3, shape=K)[G] * (ability[np.arange(N) // K] - difficulty[G])
    pm.Bernoulli("y", logit_p=logit, observed=BITS)
    return 2**2 / 4 / 2


OTHER_KIND, MORE = "so too for a residual sd", "does more than multiply"
NOT_AS, SKEWED = "but not as the sd", "not symmetric about zero"


def hsgp(kernel):
    gp = pm.gp.HSGP(m=[10], c=1.5, cov_func=pm.HalfNormal("eta") ** 2 * kernel(1, ls=s()))
    poisson(gp.prior("f", X=T[:, None]))


for _name, (_reason, _build) in {
    "a residual sd": (OTHER_KIND, lambda: pm.Normal("y", z()[G], s(), observed=NOISE)),
    "degrees of freedom": (OTHER_KIND, lambda: pm.StudentT("y", s(), mu=z()[G], observed=NOISE)),
    "a slope": (OTHER_KIND, lambda: normal(s() * T + z()[G])),
    "an amplitude": (MORE, lambda: normal(s() * pt.tanh(z()[G] * T))),
    "a multiplier of one plus effects": (MORE, lambda: normal(s() * (1 + z()[G]))),
    "a square": (MORE, lambda: normal(s() ** 2 * z()[G])),
    "a slab": (MORE, lambda: normal((x := s()) / pt.sqrt(1 + x**2 / 1e4) * z()[G])),
    "also the residual sd": (MORE, lambda: pm.Normal("y", (x := s()) * z()[G], 1 + x, observed=NOISE)),
    "centred and the residual sd": (
        "depends on it directly",
        lambda: pm.Normal("y", pm.Normal("u", 0, x := s(), shape=K)[G], x, observed=NOISE),
    ),
    "a length scale": (MORE, lambda: hsgp(pm.gp.cov.ExpQuad)),
    "a rough length scale": (MORE, lambda: hsgp(pm.gp.cov.Matern32)),
    "the effects' degrees of freedom": (NOT_AS, lambda: normal(pm.StudentT("u", s(), shape=K)[G])),
    "a concentration": (
        NOT_AS,
        lambda: pm.Bernoulli("y", pm.Beta("p", 0.3 * (x := s()), 0.7 * x, shape=K)[G], observed=BITS),
    ),
    "a frailty's shape": (NOT_AS, lambda: poisson(pt.log(pm.Gamma("u", x := s(), x, shape=K))[G])),
    "the scale of scales": (NOT_AS, lambda: normal((pm.HalfNormal("sds", s(), shape=K) * z())[G])),
    "a floor under the sd": ("keeps a spread", lambda: normal(pm.Normal("u", 0, s() + 0.01, shape=K)[G])),
    "a mean": (SKEWED, lambda: normal(pm.Normal("u", s(), 1, shape=K)[G])),
    "a mean of a hundredth": (SKEWED, lambda: normal(s() * pm.Normal("z", 0.01, 1, shape=K)[G])),
    "a mean that is learnt": (SKEWED, lambda: normal(s() * pm.Normal("z", pm.Normal("m"), shape=K)[G])),
    "skewed effects": (SKEWED, lambda: normal(pm.SkewNormal("u", sigma=s(), alpha=1, shape=K)[G])),
    "positive effects": (OTHER_KIND, lambda: normal(s() * pm.HalfNormal("u", shape=K)[G])),
    "absolute effects": ("opposite signs", lambda: normal(s() * abs(z())[G])),
    "a hinge": ("opposite signs", lambda: normal(pt.maximum(s() * z(), 0)[G])),
    "a cube": ("to the power 6", lambda: normal((s() * z())[G] ** 3)),
    "a step": ("smoothly|not linear", lambda: normal(pm.Normal("u", 0, s(), shape=K)[G] > 0.5)),
    "a product of effects": ("other effects are zero", lambda: normal(s() * (z() * z("v"))[G])),
    "Cauchy effects": ("too heavy", lambda: normal(s() * pm.Cauchy("z", 0, 1, shape=K)[G])),
    "a horseshoe": (
        "'local' scales too",
        lambda: normal(s() * (pm.HalfCauchy("local", 1, shape=K) * z())[G]),
    ),
    "a discrimination": (
        "'other' scales too",
        lambda: poisson(s(shape=K)[G] * (z() - pm.Normal("b", 0, pm.HalfNormal("other"), shape=K))[G]),
    ),
    "the spread of discriminations": (
        "mostly through the effects of other scales",
        lambda: pm.Bernoulli(
            "y",
            logit_p=pt.exp(s() * z())[G] * (0.05 + pm.HalfNormal("other") * z("ability", N)),
            observed=BITS,
        ),
    ),
    "elements that add": ("do not add up", lambda: normal(s(shape=2).sum() * z()[G])),
    "ordered effects": (
        "transform that changes",
        lambda: normal(pm.Normal("u", 0, s(), shape=K, transform=pm.distributions.transforms.ordered)[G]),
    ),
    "a Potential": ("Potential 'p'", lambda: (normal((x := s()) * z()[G]), pm.Potential("p", -x))),
    "a Potential on effects": ("Potential 'p'", lambda: (normal(s() * (u := z())[G]), pm.Potential("p", u))),
    "a softplus": ("can be negative", lambda: normal(pt.softplus(pm.Normal("s")) * z()[G])),
    "a weight": ("is a proportion", lambda: normal(pm.Beta("s", 1, 1) * z()[G])),
    "no outcome": ("no observed variable", lambda: (pm.Normal("u", 0, s()), normal(0))),
    "a bad start": ("initval", far_from_the_start),
    "no draws": ("`random=`", lambda: custom_normal(s() * z()[G])),
    "wrong draws": (
        "do not follow its density",
        lambda: custom_normal(s() * z()[G], random=lambda mu, rng, size: rng.normal(mu, 1, size)),
    ),
    "a moving interval": (
        "support of 'y' moves",
        lambda: pm.Uniform("y", (u := s() * z()[G]) - 9, u + 9, observed=NOISE),
    ),
    "a moving threshold": (
        "support of 'y' moves",
        lambda: pm.Pareto("y", 2, 0.1 * pt.exp(s() * z()[G]), observed=T),
    ),
}.items():
    REFUSED[_name] = _build, _reason
