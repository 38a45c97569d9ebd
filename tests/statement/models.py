"""Models with every kind of prior that `describe` must state."""

import bambi
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from scipy import sparse

import predcp

RNG = np.random.default_rng(0)
N, J = 48, 6
GROUP, OTHER, X = np.arange(N) % J, np.arange(N) // 12, RNG.normal(1, 2, (N, 3))
Y = RNG.normal(5 + X[:, 0] + RNG.normal(size=J)[GROUP])
COUNTS, YES = RNG.poisson(np.exp(1 + RNG.normal(0, 0.5, J)[GROUP])), RNG.integers(2, size=N)
CENTRED = X - X.mean(axis=0)
FRAME = pd.DataFrame({"y": Y, "n": COUNTS, "yes": YES, "x": X[:, 0], "g": GROUP, "f": OTHER.astype(str)})

LIKELIHOODS = {
    "normal": lambda eta: pm.Normal("y", eta, pm.Exponential("sigma", 0.5), observed=Y),
    "poisson": lambda eta: pm.Poisson("y", pt.exp(eta), observed=COUNTS),
    "negative binomial": lambda eta: pm.NegativeBinomial(
        "y", pt.exp(eta), pm.Gamma("k", 2, 0.1), observed=COUNTS
    ),
    "log of shape": lambda eta: pm.NegativeBinomial(
        "y", pt.exp(eta), pt.exp(pm.Normal("k")), observed=COUNTS
    ),
    "gamma": lambda eta: pm.Gamma("y", 3, 3 * pt.exp(-eta), observed=COUNTS + 1),
    "weibull": lambda eta: pm.Weibull("y", 2, pt.exp(eta), observed=COUNTS + 1),
    "logit": lambda eta: pm.Bernoulli("y", logit_p=eta, observed=YES),
    "probit": lambda eta: pm.Bernoulli("y", pm.math.invprobit(eta), observed=YES),
    "cloglog": lambda eta: pm.Bernoulli("y", 1 - pt.exp(-pt.exp(eta)), observed=YES),
}


def multilevel(likelihood="normal", beta=pm.Normal):
    with pm.Model(coords={"column": ["age", "dose", "size"]}) as model:
        a = pm.Deterministic("a", pm.Normal("z", shape=J) * pm.HalfNormal("sd"))
        b = pm.Normal("b", 0, tau=pm.Gamma("precision", 2, 1), shape=4)
        slopes = pm.Data("X", X / 10) @ beta("beta", sigma=2, dims="column")
        LIKELIHOODS[likelihood](pm.Normal("intercept", 0, 3) + slopes + a[GROUP] + b[OTHER])
    return model


def correlated():
    with pm.Model() as model:
        chol, *_ = pm.LKJCholeskyCov("chol", n=3, eta=2, sd_dist=pm.Exponential.dist(1, shape=3))
        effects = pm.Normal("z", shape=(J, 3)) @ chol.T
        LIKELIHOODS["normal"]((effects[GROUP] * X).sum(axis=1))
    return model


def ordinal():
    with pm.Model() as model:
        cuts = pm.Normal("cuts", [-1, 1], 2, transform=pm.distributions.transforms.ordered)
        pm.OrderedLogistic("y", pm.Normal("beta") * X[:, 0], cuts, observed=GROUP % 3, compute_p=False)
    return model


def textbook():
    with pm.Model() as model:
        rate, p = pm.Gamma("rate", mu=2, sigma=1), pm.Beta("p", 2, 3)
        pm.Exponential("e", rate * np.arange(1, 20)), pm.Gamma("g", 2, rate), pm.InverseGamma("i", 3, 2)
        (
            pm.StudentT("t", 4, mu=1, lam=4),
            pm.HalfStudentT("ht", 3, 2),
            pm.Cauchy("c", 1, 2),
            pm.HalfCauchy("hc", 3),
        )
        pm.LogNormal("ln", 1, 0.5), pm.Laplace("la", 1, 2), pm.Logistic("lo", 1, 2), pm.Uniform("u", -1, rate)
        (
            pm.TruncatedNormal("tn", 1, 2, lower=0),
            pm.Flat("f"),
            pm.HalfFlat("hf"),
            pm.Bernoulli("in", p, shape=2),
        )
        pm.Dirichlet("d", [1, 2, 3]), pm.ZeroSumNormal("zs", rate, shape=(3, 4), n_zerosum_axes=2)
        pm.MvNormal("mv", [0, 1], chol=rate * np.array([[1, 0], [0.5, 2]]), shape=(3, 2))
    return model


def unusual():
    with pm.Model() as model:
        sd, w = pm.Weibull("sd", 2, 3), pm.Truncated("w", pm.Gamma.dist(2, 1), upper=4)
        walk = pm.GaussianRandomWalk("walk", 0.1, sd, init_dist=pm.Normal.dist(0, 5), steps=14)
        pm.AR("ar", [0.2, 0.5], sd, constant=True, init_dist=pm.Normal.dist(), shape=5)
        pm.NormalMixture("mix", [0.3, 0.7], pt.stack([w, -w]), 1.5)
        pm.CustomDist("own", sd, logp=lambda x, s: -(abs(x / s) ** 1.5) - pt.log(s))
        smooth = pm.Deterministic("smooth", pt.diff(walk, 2))
        pm.Potential("penalty", -pt.sum(smooth**2) * w - pt.log1p(sd))
    return model


def own_prior(family, prior=None, divergence="kl", on="sd", offset=X[:, 1] / 4, **parameters):
    with pm.Model() as model:
        reference = predcp.GLM(X / 4, family, offset=offset, **parameters)
        predcp.PredCP("s", reference, on=on, kappa_prior=prior, divergence=divergence)
    return model


def by_hand():
    with pm.Model() as model:
        sigma = pm.HalfNormal("sigma")
        refs = {key: predcp.GLM.from_variance(v, "normal", sigma=sigma) for key, v in [("a", 1), ("b", Y**2)]}
        predcp.budget("v", refs, on="variance", shares={"a": 2})
    return model


def horseshoe(X=CENTRED, **options):
    with pm.Model() as model:
        intercept = pm.Normal("intercept")
        beta = predcp.horseshoe("beta", X, "bernoulli", offset=intercept, **options)
        LIKELIHOODS["logit"](intercept + (X.toarray() if sparse.issparse(X) else X) @ beta)
    return model


def network(**options):
    with pm.Model() as model:
        sigma = pm.HalfNormal("sigma")
        eta = predcp.resnet("net", X, "normal", sigma=sigma, width=4, depth=3, **options)
        pm.Normal("y", eta, sigma, observed=Y)
    return model


def with_own_bambi_priors():
    predcp.set_bambi_priors(model := bambi.Model("y ~ x + (1|g)", FRAME))
    return model


def black_box():
    import jax.numpy as jnp

    box = predcp.BlackBox(lambda theta: jnp.tanh(X @ theta), np.zeros(3), "normal", sigma=1.0)
    with pm.Model() as model:
        predcp.PredCP("s", box, on="sd")
    return model


auto, TAIL = predcp.auto_prior, predcp.Tail(0.25, 0.05)
MODELS = {
    "textbook": textbook,
    "unusual": unusual,
    "plain": multilevel,
    "correlated": correlated,
    "default budget": lambda: auto(multilevel(), shares={"sd": 2}),
    "named coefficients": lambda: auto(multilevel(), ["sd", "beta"], reparameterize=False),
    "correlated budget": lambda: auto(correlated(), reparameterize=False),
    **{
        f"{x} budget on kappa": lambda x=x: auto(multilevel(x), divergence="kl", reparameterize=False)
        for x in LIKELIHOODS
    },
    **{
        f"all of {x}": lambda x=x: auto(multilevel(x), "all", reparameterize=False)
        for x in ("normal", "negative binomial", "log of shape")
    },
    "all but one": lambda: auto(multilevel(), "all", keep="beta[dose]", reparameterize=False),
    "all with signs": lambda: auto(multilevel(beta=pm.HalfNormal), "all", reparameterize=False),
    "all with cutpoints": lambda: auto(ordinal(), "all", reparameterize=False),
    "beliefs": lambda: auto(
        multilevel(), beliefs={"sd": (0.5, 2), "beta[age]": (0.1, 1), "sigma": pm.Weibull.dist(2, 1)}
    ),
    "belief about one sd": lambda: auto(
        correlated(), beliefs={"chol_stds[1]": (0.5, 2)}, reparameterize=False
    ),
    "replaced": lambda: predcp.replace_prior(multilevel("poisson"), ["sd", "precision"], kappa_prior=TAIL),
    "replaced by element": lambda: predcp.replace_prior(correlated(), "chol"),
    "budget by hand": by_hand,
    "tabulated": lambda: own_prior("bernoulli", TAIL, on="precision"),
    "evidence": lambda: own_prior("bernoulli", pm.Exponential.dist(3), "evidence"),
    "joint": lambda: own_prior("normal", predcp.LogCauchy(-1, 2), "joint", sigma=2),
    "from draws": lambda: own_prior("poisson", predcp.FromDraws(np.exp(np.linspace(-2, 1, 200))), "fisher"),
    "custom kappa": lambda: own_prior("student_t", pm.Weibull.dist(1.5, 2), on="variance", nu=4, sigma=1),
    "black box": black_box,
    "horseshoe": lambda: horseshoe(slab_scale=2),
    "sparse horseshoe": lambda: horseshoe(sparse.csr_array(X * (abs(X - 1) > 3.5))),
    "resnet": network,
    "plain network": lambda: network(residual=False, kappa_prior=[predcp.R2(1, 2), predcp.R2(), predcp.R2()]),
    "bambi": lambda: bambi.Model("yes ~ x + f + (x|g)", FRAME, family="bernoulli"),
    "all but a term": lambda: auto(bambi.Model("y ~ x + f", FRAME), "all", keep="f"),
    "all of bambi": lambda: auto(bambi.Model("y ~ x * f + (1|g)", FRAME), "all", keep="sigma"),
    "own priors of bambi": with_own_bambi_priors,
}
