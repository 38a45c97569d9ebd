"""For each shape, the prior is that of the model written by hand, and v is what simulation gives."""

import numpy as np
import pymc as pm
import pytensor.sparse
import pytensor.tensor as pt
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import predcp
from predcp._backend.graphs import substitute
from tests.helpers import INTERPRETED, function

RNG = np.random.default_rng(0)
N = 24
G, H, T = np.arange(N) % 4, np.arange(N) // 8, RNG.integers(0, 6, N)
x, X = RNG.normal(size=N), RNG.normal(size=(N, 3))
LOCAL = np.array([0.3, 2.0, 1.1])
Y = np.ones(N, dtype=int)


def z(*shape, name="z"):
    return pm.Normal(name, shape=shape)


def local():
    return pm.HalfCauchy("local", 1, shape=3)


def two_columns(s):
    effects = s * z(4, 2)
    return effects[G, 0] + effects[G, 1] * x


def twice(s):
    effects = z(4)
    return s * effects[G] - s * effects[G[::-1]] * x


def centred_by_hand(s):
    effects = pm.Normal("e", 0, s, shape=4)
    return (effects - effects.mean())[G]


def walk(s, start=0.0, **arguments):
    return pm.GaussianRandomWalk(
        "w", 0, s, init_dist=pm.Normal.dist(0, start or s), **{"steps": 5} | arguments
    )


def differences(s):
    path = walk(s)
    return path[T] - 0.5 * path[2]


def with_data(s):
    model = pm.modelcontext(None)
    model.add_coords({"group": list("abcd"), "row": range(N)})
    effects = pm.Deterministic("e", pm.Normal("z", dims="group") * s, dims="group")
    return effects[pm.Data("g", G, dims="row")] * pm.Data("x", x, dims="row")


# The component given its scale, then v by hand, then what the scale is if not an sd.
SHAPES = {
    "non-centred": (lambda s: (s * z(4))[G], 1),
    "centred": (lambda s: pm.Normal("e", 0, s, shape=4)[G], 1),
    "variance": (lambda s: pm.Normal("e", 0, pt.sqrt(s), shape=4)[G], 1, "variance"),
    "variance as a power": (lambda s: (4 * s) ** 0.5 * z(4)[G], 4, "variance"),
    "precision": (lambda s: pm.Normal("e", 0, tau=s, shape=4)[G], 1, "precision"),
    "precision by division": (lambda s: z(4)[G] / pt.sqrt(s), 1, "precision"),
    "slope": (lambda s: (s * z(4))[G] * x, x**2),
    "wide z": (lambda s: s * pm.Normal("z", 0, [1, 2, 3, 4])[G] / 2, (G + 1) ** 2 / 4),
    "intercept and slope": (two_columns, 1 + x**2),
    "one block twice": (twice, np.where(G[::-1] == G, (1 - x) ** 2, 1 + x**2)),
    "two blocks": (lambda s: s * z(4)[G] + pm.Normal("e", 0, 2 * s, shape=3)[H], 5),
    "zero sum": (lambda s: pm.ZeroSumNormal("e", s, shape=4)[G], 3 / 4),
    "zero sum, non-centred": (lambda s: s * (X @ pm.ZeroSumNormal("e", shape=3)), 3 * X.var(axis=1)),
    "zero sum, two axes": (lambda s: pm.ZeroSumNormal("e", s, shape=(4, 3), n_zerosum_axes=2)[G, H], 1 / 2),
    "zero sum, batched": (lambda s: pm.ZeroSumNormal("e", s, shape=(4, 3))[G, H], 2 / 3),
    "centred by hand": (centred_by_hand, 3 / 4),
    "regression": (lambda s: X @ pm.Normal("b", 0, s, shape=3), (X**2).sum(1)),
    "regression from the left": (lambda s: pt.dot(s * z(3), X.T), (X**2).sum(1)),
    "sum": (lambda s: ((s * z(4, 3))[G] * X).sum(axis=-1), (X**2).sum(1)),
    "einsum": (lambda s: pt.einsum("nd,nd->n", X, (s * z(4, 3))[G]), (X**2).sum(1)),
    "sparse": (
        lambda s: pytensor.sparse.structured_dot(sparse.csr_matrix(X), s * z(3, 1))[:, 0],
        (X**2).sum(1),
    ),
    "horseshoe": (lambda s: X @ (z(3) * local() * s), X**2 @ LOCAL**2),
    "horseshoe, centred": (lambda s: X @ pm.Normal("b", 0, s * local()), X**2 @ LOCAL**2),
    "horseshoe, in z": (lambda s: s * (X @ pm.Normal("b", 0, local())), X**2 @ LOCAL**2),
    "local scales by row": (lambda s: s * z(4)[G] * local()[H], LOCAL[H] ** 2),
    "walk": (lambda s: walk(s)[T], T + 1),
    "walk, non-centred": (lambda s: s * walk(1.0, 2.0)[T], T + 4),
    "walks": (lambda s: walk(s, shape=(4, 6))[G, T], T + 1),
    "walk, two times a row": (differences, T + 1 + 0.75 - np.minimum(T, 2) - 1),
    "cumsum": (lambda s: pt.concatenate([[0.0], (s * z(5)).cumsum()])[T], T),
    "cumsum down columns": (lambda s: s * z(6, 4).cumsum(axis=0)[T, G], T + 1),
    "second-order walk": (lambda s: s * z(6).cumsum().cumsum()[T], (T + 1) * (T + 2) * (2 * T + 3) / 6),
    "masked": (lambda s: pt.where(x > 0, s * z(4)[G], 0), 1.0 * (x > 0)),
    "set": (lambda s: pt.zeros(4)[1:].set(s * z(3))[G], 1.0 * (G > 0)),
    "like": (lambda s: (lambda e: pt.zeros_like(e) + e * pt.ones_like(e))(s * z(4))[G], 1),
    "repeat": (lambda s: pt.repeat(s * z(3), 8), 1),
    "data and dims": (with_data, x**2),
}


def logp(model, name, **values):
    """The log density of a variable, with others at the values given."""
    variable = model[name]
    value = values[name] if np.ndim(values[name]) else np.full(variable.type.shape, values[name])
    density = pm.logp(variable, value, warn_rvs=False)
    fixed = substitute(
        density, lambda y: pt.constant(values[y.name], dtype=y.dtype) if y.name in values else None
    )
    return function([], fixed.sum())()


def build(component):
    with pm.Model() as model:
        eta = pm.Normal("a") + pm.Deterministic("component", component(pm.HalfNormal("s")))
        pm.Poisson("y", pt.exp(eta), observed=Y)
    return model


@pytest.mark.parametrize("shape", SHAPES)
def test_shape(shape):
    component, v, on = (*SHAPES[shape], "sd")[:3]
    model = build(component)
    by_hand = predcp.Prior(predcp.GLM.from_variance(v, "poisson", offset=0.4), on=on)
    new = predcp.replace_prior(model, "s")
    for s in (0.1, 0.7):
        assert logp(new, "s", s=s, a=0.4, local=LOCAL) == pytest.approx(by_hand.logpdf(s), rel=1e-10)

    at_one = pm.do(model, {"s": 1.0} | ({"local": LOCAL} if "local" in model else {}))
    simulated = pm.draw(at_one["component"], 2000, random_seed=0, mode=INTERPRETED)
    np.testing.assert_allclose(np.mean(simulated**2, axis=0), np.broadcast_to(v, N), rtol=0.15)


EXPOSURE, TRIALS = RNG.uniform(1, 9, N), RNG.integers(1, 9, N)
LIKELIHOODS = {
    "normal": (lambda eta, k: pm.Normal("y", eta, k, observed=x), "normal", {"sigma": 1.7}),
    "normal by precision": (
        lambda eta, k: pm.Normal("y", eta, tau=k, observed=x),
        "normal",
        {"sigma": 1.7**-0.5},
    ),
    "known errors": (lambda eta, k: pm.Normal("y", eta, EXPOSURE, observed=x), "normal", {"sigma": EXPOSURE}),
    "log-normal": (lambda eta, k: pm.LogNormal("y", eta, k, observed=Y), "normal", {"sigma": 1.7}),
    "logit_p": (lambda eta, k: pm.Bernoulli("y", logit_p=eta, observed=Y), "bernoulli", {}),
    "invlogit": (lambda eta, k: pm.Bernoulli("y", pm.math.invlogit(eta)[::-1], observed=Y), "bernoulli", {}),
    "by hand": (lambda eta, k: pm.Bernoulli("y", 1 / (1 + pt.exp(-eta)), observed=Y), "bernoulli", {}),
    "odds": (lambda eta, k: pm.Bernoulli("y", pt.exp(eta) / (1 + pt.exp(eta)), observed=Y), "bernoulli", {}),
    "binomial": (
        lambda eta, k: pm.Binomial("y", TRIALS, logit_p=eta, observed=Y),
        "binomial",
        {"trials": TRIALS},
    ),
    "exposure": (
        lambda eta, k: pm.Poisson("y", EXPOSURE * pt.exp(eta), observed=Y),
        "poisson",
        {"offset": 0.4 * x + np.log(EXPOSURE)},
    ),
    "matrix": (lambda eta, k: pm.Poisson("y", pt.exp(eta)[:, None], observed=np.ones((N, 2))), "poisson", {}),
    "gamma": (lambda eta, k: pm.Gamma("y", k, k / pt.exp(eta), observed=Y), "gamma", {"alpha": 1.7}),
    "gamma by its mean and sd": (
        lambda eta, k: pm.Gamma("y", mu=pt.exp(eta), sigma=pt.exp(eta) / 2, observed=Y),
        "gamma",
        {"alpha": 4},
    ),
    "gamma by a random and signed coefficient of variation, indexed": (
        lambda eta, k: pm.Gamma("y", mu=pt.exp(eta)[::-1], sigma=(pt.exp(eta) * (-k) ** 2)[::-1], observed=Y),
        "gamma",
        {"alpha": 1.7**-4},
    ),
    "a signed factor, squared": (
        lambda eta, k: pm.Poisson("y", (-k * pt.exp(eta / 2)) ** 2, observed=Y),
        "poisson",
        {"offset": 0.4 * x + 2 * np.log(1.7)},
    ),
    "negative binomial": (
        lambda eta, k: pm.NegativeBinomial("y", mu=pt.exp(eta), alpha=k, observed=Y),
        "negative_binomial",
        {"alpha": 1.7},
    ),
}


@pytest.mark.parametrize("divergence", ["kl", "fisher"])
@pytest.mark.parametrize("name", LIKELIHOODS)
def test_likelihood(name, divergence):
    observe, family, arguments = LIKELIHOODS[name]
    with pm.Model() as model:
        observe(pm.Normal("a") * x + pm.HalfNormal("s") * z(4)[G] * X[:, 0], pm.HalfNormal("k"))
    options = {"kappa_prior": predcp.R2(2, 3), "divergence": divergence}
    by_hand = predcp.Prior(predcp.GLM(X[:, 0], family, **{"offset": 0.4 * x} | arguments), on="sd", **options)
    new = predcp.replace_prior(model, ["s"], **options)
    assert logp(new, "s", s=0.6, a=0.4, k=1.7) == pytest.approx(by_hand.logpdf(0.6), rel=1e-9)


def poisson_logpdf(s, offset, v=1):
    return pytest.approx(
        predcp.Prior(predcp.GLM.from_variance(v, "poisson", offset=offset), on="sd").logpdf(s)
    )


def crossed():
    with pm.Model() as model:
        eta = (
            pm.Normal("a") + pm.HalfNormal("s") * z(4)[G] + pm.Normal("e", 0, pm.HalfNormal("t"), shape=3)[H]
        )
        pm.Poisson("y", pt.exp(eta), observed=Y)
    return model


VALUES = {"a": 0.4, "s": 0.6, "t": 0.3, "z": np.array([1, -1, 0.5, 2]), "e": np.array([0.1, -0.3, 0.9])}


@pytest.mark.parametrize("names", [["s", "t"], ("t", "s", "t")])
def test_crossed_groups_condition_in_the_models_order(names):
    new = predcp.replace_prior(crossed(), names)
    assert [variable.name for variable in new.free_RVs] == ["a", "s", "z", "t", "e"]
    assert logp(new, "s", **VALUES) == poisson_logpdf(0.6, 0.4)
    assert logp(new, "t", **VALUES) == poisson_logpdf(0.3, 0.4 + 0.6 * VALUES["z"][G])
    assert np.isfinite(function(new.value_vars, new.logp())(*new.initial_point().values()))
    assert pm.draw(new["t"], random_seed=0, mode=INTERPRETED) > 0


def test_a_component_that_is_not_replaced_stays_in_the_offset():
    assert logp(predcp.replace_prior(crossed(), "s"), "s", **VALUES) == poisson_logpdf(
        0.6, 0.4 + VALUES["e"][H]
    )


def test_the_offset_can_be_fixed_and_the_log_says_which_was_used(caplog):
    with caplog.at_level("INFO", "pymc"):
        new = predcp.replace_prior(crossed(), ["s", "t"], offset={"t": x})
    assert logp(new, "t", **VALUES) == poisson_logpdf(0.3, x)
    assert [message.partition(";")[0] for message in caplog.messages] == [
        "s: PredCP on the sd, poisson family, with the offset from a",
        "t: PredCP on the sd, poisson family, with the offset given",
    ]
    assert logp(predcp.replace_prior(crossed(), ["s", "t"], offset=-2), "s", **VALUES) == poisson_logpdf(
        0.6, -2
    )


@pytest.mark.parametrize("names", [["s"], ["s", "t"]])
def test_nested_centred_groups(names):
    with pm.Model() as model:
        outer = pm.Normal("e", pm.Normal("a"), pm.HalfNormal("s"), shape=3)
        inner = pm.Normal("inner", outer[[0, 0, 1, 2]], pm.HalfNormal("t"))
        pm.Poisson("y", pt.exp(inner)[G], observed=Y)
    new = predcp.replace_prior(model, names)
    assert logp(new, "s", **VALUES) == poisson_logpdf(0.6, 0.4)
    if "t" in names:
        assert logp(new, "t", **VALUES) == poisson_logpdf(0.3, VALUES["e"][[0, 0, 1, 2]])


@pytest.mark.parametrize("start", [pm.Normal.dist(1, 3), pm.DiracDelta.dist(1.0)])
def test_a_walks_own_start_and_drift_go_to_the_offset(start):
    model = build(lambda s: pm.GaussianRandomWalk("w", 0.1, s, init_dist=start, shape=6)[T])
    assert logp(predcp.replace_prior(model, "s"), "s", s=0.6, a=0.4) == poisson_logpdf(0.6, 1.4 + 0.1 * T, T)


def test_a_named_model_keeps_its_name():
    with pm.Model("study") as model:
        pm.Normal("y", pm.HalfNormal("s") * z(4)[G], observed=x)
    assert predcp.replace_prior(model, "s")["s"].name == "study::s"


def test_a_minibatch_model():
    with pm.Model() as model:
        slope, group, y = pm.Minibatch(x, G, 1.0 * Y, batch_size=5)
        eta = pm.Normal("a") + pm.HalfNormal("s") * z(4)[group] * slope
        pm.Poisson("y", pt.exp(eta), observed=y, total_size=N)
    assert logp(predcp.replace_prior(model, "s"), "s", **VALUES) == poisson_logpdf(0.6, 0.4, x**2)


def test_the_old_model_is_untouched_and_the_new_one_keeps_the_rest():
    with pm.Model() as model:
        s = pm.Uniform("s", 0, 5, shape=1)
        pm.Poisson("y", pt.exp(pm.Normal("a", initval=2.5) + with_data(s)), observed=Y, dims="row")
    before = model.str_repr()
    new = predcp.replace_prior(model, "s")
    assert set(new.named_vars) == set(model.named_vars)
    assert (new.coords, new.named_vars_to_dims) == (model.coords, model.named_vars_to_dims)
    assert new.initial_point()["a"] == 2.5
    assert new.initial_point()["s_log__"].shape == (1,)
    pm.set_data({"x": np.ones(7), "g": np.zeros(7, int)}, coords={"row": range(7)}, model=new)
    assert logp(new, "s", **VALUES) == poisson_logpdf(0.6, 0.4, x**2)
    assert pm.draw(new["y"], random_seed=0, mode=INTERPRETED).shape == (7,)
    assert (model.str_repr(), model["x"].get_value().shape) == (before, (N,))


STEPS = [
    lambda e, rng: e[rng.integers(0, 6, 6)],
    lambda e, rng: e * rng.normal(size=6),
    lambda e, rng: e.cumsum(),
    lambda e, rng: e - e.mean(),
    lambda e, rng: rng.normal(size=(6, 6)) @ e,
    lambda e, rng: e.reshape((2, 3)).T.ravel(),
    lambda e, rng: pt.concatenate([e[3:], -e[:2], [e.sum()]]),
    lambda e, rng: e + e[::-1] / 3,
]


@given(st.lists(st.sampled_from(STEPS), max_size=4), st.booleans(), st.integers(0, 99))
def test_any_chain_of_linear_steps(steps, zero_sum, seed):
    def chain(e):
        rng = np.random.default_rng(seed)
        for step in steps:
            e = step(e, rng)
        return e

    with pm.Model() as model:
        block = (pm.ZeroSumNormal if zero_sum else pm.Normal)("e", sigma=pm.HalfNormal("s"), shape=6)
        pm.Poisson("y", pt.exp(chain(block)), observed=Y[:6])
    root = np.eye(6) - zero_sum / 6
    A = np.transpose([function([], chain(pt.as_tensor(column)))() for column in root])
    assert logp(predcp.replace_prior(model, "s"), "s", s=0.05) == poisson_logpdf(0.05, 0, (A**2).sum(axis=1))
