"""The Stan library and the example programs equal their Python counterparts.

All that needs the compiled program is in this file, so that only one worker compiles it.
"""

import itertools
import logging
import re
import shutil
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import arviz as az
import mpmath
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from pymc.model.transform.conditioning import remove_value_transforms
from pytensor.compile.mode import Mode
from scipy import special, stats

import predcp
from tests.budget.tools import budget_density
from tests.helpers import function, mostly_slow
from tests.stan import examples, informations, parity, shared_executable
from tests.stan.examples import assert_equal, assert_equal_but_for_a_constant, some_draws

V, ETA0 = np.array([0.7, 0.0, 2.1, 0.05]), np.array([0.0, 1.0, -3.5, 1.2])
NUISANCE, TRIALS = np.array([1.0, 2.5, 0.6, 4.0]), np.array([3, 1, 7, 0])
BUDGET = {"sds": [0.4, 0.05, 1.3], "mean_v": [1.0, 6.5, 0.2], "concentration": [0.5, 1.0, 3.2]}
ON_A_GRID = 1e-6
"""On many rows Stan has the logistic function itself. A slope of Python's mixture is off by 5e-7."""
ARGUMENTS = [f"given_x{i}" for i in range(1, 5)]
PRIORS = [
    ((0.5, 2.0), predcp.R2(0.5, 2)),
    ((0.3, 0.05), predcp.Tail(0.3, 0.05)),
    ((-1.0, 0.7), predcp.LogCauchy(-1, 0.7)),
    ((2.0, 0.0), pm.Exponential.dist(2.0)),
    ((0.3, 2.0), pm.Gamma.dist(0.3, 2.0)),
    ((0.8, 0.0), pm.HalfCauchy.dist(0.8)),
]
CASES = [
    pytest.param(family, kind, id=f"{family}-{parity.PRIORS[kind].partition('(')[0]}")
    for family, kind in itertools.product(parity.FAMILIES, range(6))
]


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("a folder with spaces") / "parity.stan"
    path.write_text(parity.PROGRAM)
    main = Path(shutil.copy(examples.FOLDER / "varying_intercepts.stan", path.parent))
    others = [examples.FOLDER / f"{name}.stan" for name in examples.NAMES if name != main.stem]
    return shared_executable.build(main, [path, *others])


def inputs(family, kind=0, what=0, **changes):
    point = {"sd": 0.6, "v": V, "eta0": ETA0, "nuisance": NUISANCE, "layers": []}
    point |= dict.fromkeys([*BUDGET, *ARGUMENTS], ()) | changes
    data = {"kind": kind, "what": what, "width": 50, "trials": TRIALS[: len(point["v"])]}
    data |= {"budget": int("sds" in changes), "sizes": [len(point[name]) for name in BUDGET]}
    data |= {"call": -1, "lengths": [0] * 5}
    data |= dict(zip("ab", PRIORS[kind][0], strict=True))
    data |= {
        "N": len(point["v"]),
        "M": len(point["eta0"]),
        "K": len(point["nuisance"]),
        "depth": len(point["layers"]),
    }
    data |= {
        "family": [*parity.FAMILIES, "resnet", None].index(family),
        "fixed_eta0": point["eta0"],
    } | changes
    return point | {f"given_{name}": point[name] for name in ("v", "eta0", "nuisance")}, data


def log_prob(program, *arguments, **changes):
    point, data = inputs(*arguments, **changes)
    return program.log_prob(point, data, sig_figs=18).to_numpy()[0]


def generate(program, draws, *arguments, seed=1, **changes):
    """The generated quantities, and the uniform numbers that the same seed gives."""
    point, data = inputs(*arguments, **changes)
    options = {"chains": 1, "fixed_param": True, "adapt_engaged": False, "show_progress": False}
    run = partial(program.sample, inits=point, iter_sampling=draws, seed=seed, sig_figs=18, **options)
    return run(data).stan_variables() | {"uniforms": run(data | {"family": -1}).stan_variable("uniforms")}


def arguments_in_python(family, kind, v, eta0, nuisance, trials=TRIALS):
    """Fisher information w is that of a Poisson at offset log w."""
    name = parity.FAMILIES[family][2]
    if family == "fisher":
        ref = predcp.GLM.from_variance(v, "poisson", offset=np.log(nuisance))
    else:
        extra = {name: trials if name == "trials" else nuisance} if name else {}
        ref = predcp.GLM.from_variance(v, family, offset=eta0, **extra)
    divergence = "fisher" if family == "fisher" else "kl"
    return {"ref": ref, "on": "sd", "kappa_prior": PRIORS[kind][1], "divergence": divergence}


@pytensor.config.change_flags(cxx="")  # An op with an inner graph would compile it to C.
def value_and_gradient(variables, output):
    """Each graph is run only a few times, so rewriting it would cost more than it saves."""
    gradient = pytensor.grad(output, variables, disconnected_inputs="ignore")
    return function(variables, [output, *gradient], Mode(linker="py", optimizer="merge"))


@pytest.mark.parametrize(("family", "kind"), CASES)
def test_log_density_and_gradient(program, family, kind):
    variables = sd, v, eta0, nuisance = [pt.dscalar(), *(pt.dvector(shape=(4,)) for _ in range(3))]
    dist = predcp.PredCP.dist(**arguments_in_python(family, kind, v, eta0, nuisance))
    python = value_and_gradient(variables, pm.logp(dist, sd))
    compared = 0
    for x in [1e-6, 1e-3, 0.03, 0.5, 3.0, 12.0, 200.0, 1e4]:
        expected = np.hstack(python(x, V, ETA0, NUISANCE))
        if np.isfinite(expected).all():
            # At v = 0 the slope is one-sided, and it is zero in the scales that v is the square of.
            keep = np.arange(14) != 3
            assert_equal(log_prob(program, family, kind, sd=x)[keep], expected[keep])
            expected[6:10] = 0
            assert_equal(log_prob(program, family, kind, what=1, sd=x)[keep], expected[keep])
            compared += 1
    assert compared >= 6


@pytest.mark.parametrize("differ", ["v", "eta0", "both", "neither"])
@pytest.mark.parametrize("family", ["binomial", "poisson", "gamma", "negative_binomial"])
def test_many_rows(program, family, differ):
    """They are summed on a grid, unless the sd is extreme. Python's formula visits each of them."""
    rng, count = np.random.default_rng(0), 200
    v = rng.normal(size=count) ** 2 * (np.arange(count) > 0) if differ in ("v", "both") else np.array([1.3])
    eta0 = rng.normal(-1, 0.8, count if differ in ("eta0", "both") else 1)
    nuisance, trials = rng.uniform(1, 3, count if differ == "neither" else 1), rng.integers(1, 5, len(v))
    values = [v, eta0, nuisance]
    variables = sd, *parts = [pt.dscalar(), *(pt.dvector(shape=x.shape) for x in values)]
    arguments = arguments_in_python(family, 0, *parts, trials if len(v) > 1 else trials[0])
    python = value_and_gradient(variables, pm.logp(predcp.PredCP.dist(**arguments), sd))
    tolerance = ON_A_GRID if family == "binomial" else 1e-7
    for x in [1e-60, 1e-30, 1e-3, 0.1, 0.5, 1.0, 12.0]:
        found = log_prob(program, family, sd=x, v=v, eta0=eta0, nuisance=nuisance, trials=trials)
        expected = np.hstack(python(x, *values))
        units = np.hstack([1, x, v, np.ones_like(eta0), nuisance])  # So the slopes are in the logs.
        np.testing.assert_allclose(found * units, expected * units, rtol=tolerance, atol=tolerance)


def by_definition(family, sd, v, eta0, nuisance, trials):
    """The log density under R2(0.5, 2), with each row's KL averaged over a fine, even grid of its normal."""
    scale, x = (y[:, None] for y in np.broadcast_arrays(sd * np.sqrt(v), eta0))
    z, step = np.linspace(-10, 10 + min(scale.max(), 10), int(200 + 60 * scale.max()), retstep=True)
    move, ceiling = scale * z, np.inf
    if family == "binomial":
        kl = sum(
            special.expit(k * (x + move)) * (special.log_expit(k * (x + move)) - special.log_expit(k * x))
            for k in (1, -1)
        )
        size, ceiling = trials, np.mean(trials * (np.logaddexp(0, eta0) - eta0 / 2))
    else:
        x, size = x - np.log(nuisance)[:, None], nuisance
        kl = sum(
            factor * (special.log_expit(k * (x + move)) - special.log_expit(k * x))
            for k, factor in [(1, np.exp(x + move)), (-1, 1)]
        )
    weights, pi = stats.norm.pdf(z) * step, stats.betaprime(0.5, 2, scale=0.5)
    kappa, slope = (np.mean(size * (kl @ w)) for w in (weights, weights * (z**2 - 1) / sd))
    return pi.logpdf(kappa) + np.log(slope) - pi.logcdf(ceiling)


@pytest.mark.parametrize("seed", mostly_slow(range(60), *range(12)))
@pytest.mark.parametrize("family", ["binomial", "negative_binomial"])
def test_many_rows_have_the_density_and_slopes_of_the_definition(program, family, seed):
    """The offsets are common or rare, and close or far apart. The rows' variances are alike or wild."""
    rng, count = np.random.default_rng(seed), 40
    v = rng.lognormal(0, rng.choice([0.01, 1, 4]), 1 if seed % 3 == 0 else count)
    eta0 = rng.normal(rng.uniform(-8, 8), rng.choice([0.01, 0.5, 2]), 1 if seed % 3 == 1 else count)
    nuisance = rng.lognormal(0, 0.5, count if seed % 6 == 5 else 1)
    trials = rng.integers(1, 5, len(v))
    sd = np.exp(rng.uniform(-4, 4 if family == "binomial" else 1.8)) / np.sqrt(v.max())
    found = log_prob(program, family, sd=sd, v=v, eta0=eta0, nuisance=nuisance, trials=trials)
    assert found[0] == pytest.approx(by_definition(family, sd, v, eta0, nuisance, trials), abs=5e-7)

    point = np.hstack([sd, v, eta0, nuisance])
    parts = np.cumsum([1, len(v), len(eta0)])
    units = np.hstack([sd, v, np.ones_like(eta0), nuisance])
    for part in np.split(np.arange(len(point)), parts):
        step = np.zeros(len(point))
        step[part] = 1e-4 * units[part] * rng.uniform(0.5, 1, len(part))
        up, down = (by_definition(family, *np.split(point + x, parts), trials) for x in (step, -step))
        assert 1e4 * found[1:] @ step == pytest.approx(1e4 * (up - down) / 2, rel=1e-6, abs=1e-6)


@pytest.mark.parametrize("kind", range(6))
def test_gradients_of_both_tails(program, kind):
    variables = sd, eta0 = [pt.dscalar(), pt.dvector(shape=(4,))]
    dist = predcp.PredCP.dist(**arguments_in_python("bernoulli", kind, V, eta0, NUISANCE))
    for what, method in [(2, pm.logcdf), (3, pm.logccdf)]:
        python = value_and_gradient(variables, method(dist, sd))
        for x in (0.01, 3.0):
            found = log_prob(program, "bernoulli", kind, what, sd=x)[[0, 1, 6, 7, 8, 9]]
            assert_equal(found, np.hstack(python(x, ETA0)))


@pytest.mark.parametrize(("family", "kind"), CASES)
def test_every_signature_and_the_draws(program, family, kind):
    fit = generate(program, 6, family, kind, seed=6 * list(parity.FAMILIES).index(family) + kind)
    _, takes_eta0, name = parity.FAMILIES[family]
    choices = [[slice(None), 0][: 1 + varies] for varies in (True, takes_eta0, bool(name))]
    signatures = list(itertools.product(*choices))
    for found, (i, j, k) in zip(fit["overloads"][0, : len(signatures)], signatures, strict=True):
        prior = predcp.Prior(**arguments_in_python(family, kind, V[i], ETA0[j], NUISANCE[k], TRIALS[k]))
        expected = [prior.logpdf(0.6), np.log(prior.cdf(0.6)), np.log(prior.sf(0.6)), prior.kappa(0.6)]
        assert_equal(found, np.array(expected))
    prior = predcp.Prior(**arguments_in_python(family, kind, V, ETA0, NUISANCE))
    assert_equal(prior.cdf(fit["draw"]), fit["uniforms"][:, 0])  # So the draws have that CDF.


@pytest.mark.parametrize("family", ["bernoulli", "poisson"])
def test_the_ends_of_the_support(program, family):
    assert [log_prob(program, family, what=what, sd=0.0)[0] for what in (0, 2, 3)] == [-np.inf, -np.inf, 0]


@pytest.mark.parametrize("family", parity.FAMILIES)
def test_the_truncation_at_zero_that_brms_adds_changes_nothing(program, family):
    value, _, *gradient = log_prob(program, family, what=3, sd=0.0)  # In brms that zero is a constant.
    assert value == 0
    assert not np.any(gradient)


def total_sd(sds, mean_v):
    return mpmath.sqrt(sum(sd**2 * v for sd, v in zip(sds, mean_v, strict=True)))


def log_shares_density(sds, mean_v, concentration):
    """From the density of the variances: p(S) · Dirichlet(φ) · Π mean_v / S^(K − 1), less that of √S."""
    total = total_sd(sds, mean_v)
    density = mpmath.gamma(sum(concentration)) / total ** (2 * len(sds) - 2) / (2 * total)
    for sd, v, a in zip(sds, mean_v, concentration, strict=True):
        density *= (sd**2 * v / total**2) ** (a - 1) / mpmath.gamma(a) * v * 2 * sd
    return mpmath.log(density)


@mpmath.workdps(60)
def value_and_elasticities(f, *arguments):
    """f, and its derivative by the log of each element of each argument."""
    point = np.vectorize(mpmath.mpf)(arguments)
    steps = np.eye(point.size).reshape(-1, *point.shape) * mpmath.mpf(10) ** -20
    slopes = [(f(*point * (1 + step)) - f(*point * (1 - step))) / 2e-20 for step in steps]
    return np.array([f(*point), *slopes], float)


COMPONENT = st.tuples(*(st.floats(-limit, limit).map(lambda x: 10**x) for limit in (250, 30, 3)))


@given(st.lists(COMPONENT, min_size=1, max_size=6))
@example([(0.3, 4.0, 0.5)])
@example(list(zip(*BUDGET.values(), strict=True)))
@example([(1e-290, 2.0, 0.5), (1e290, 0.1, 2.0), (1.0, 1.0, 1.0), (3e289, 7.0, 1.0)])
@example([(1e-290, 2.0, 0.5), (2e-290, 0.1, 2.0)])
def test_the_total_sd_and_the_shares_have_their_definitions_and_gradients(program, components):
    arguments = np.transpose(components)
    point = dict(zip(BUDGET, arguments, strict=True))
    shares, total = (log_prob(program, None, budget=budget, **point) for budget in (1, 2))
    shares, total = (np.r_[x[0], x[-arguments.size :] * arguments.ravel()] for x in (shares, total))
    assert_equal(shares, value_and_elasticities(log_shares_density, *arguments))
    expected = value_and_elasticities(lambda sds, mean_v, _: total_sd(sds, mean_v), *arguments)
    np.testing.assert_allclose(total, expected, rtol=0, atol=1e-12 * expected[0])


def test_independent_gamma_variances_have_a_gamma_total_and_dirichlet_shares(program):
    """A check of the Jacobian that does not derive it."""
    sds, mean_v, a = map(np.array, BUDGET.values())
    independent = stats.nakagami(a, scale=np.sqrt(a / mean_v)).logpdf(sds).sum()  # The root of a gamma.
    total = stats.nakagami(a.sum(), scale=np.sqrt(a.sum())).logpdf(np.sqrt(sds**2 @ mean_v))
    assert_equal(log_prob(program, None, **BUDGET)[0], independent - total)


# The Fisher information about the linear predictor, per trial.
INFORMATION = {
    "normal": lambda eta0, sigma: pt.ones_like(eta0) / sigma**2,
    "bernoulli": lambda eta0, _: pt.sigmoid(eta0) * pt.sigmoid(-eta0),
    "binomial": lambda eta0, _: pt.sigmoid(eta0) * pt.sigmoid(-eta0),
    "poisson": lambda eta0, _: pt.exp(eta0),
    "gamma": lambda eta0, alpha: pt.ones_like(eta0) * alpha,
    "negative_binomial": lambda eta0, alpha: alpha * pt.exp(eta0) / (alpha + pt.exp(eta0)),
}


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize("spread", [0, 1.5], ids=["no exposure", "exposure"])
@pytest.mark.parametrize("divergence", ["kl", "fisher"])
@pytest.mark.parametrize(("kind", "family"), list(enumerate(INFORMATION)))
def test_a_budget_has_the_density_and_gradient_that_it_has_in_pymc(program, kind, family, divergence, spread):
    rng, name = np.random.default_rng(0), parity.FAMILIES[family][2]
    x, fixed = rng.normal(1, 2, 150), rng.normal(0, spread, 150)
    trials = rng.integers(0, 5, 150) if name == "trials" else np.ones(150, int)
    names = "intercept", "beta", "nuisance", "stretch"
    with pm.Model() as model:
        intercept, beta, nuisance, stretch = map(pm.Flat, names)
        given = {name: trials if name == "trials" else nuisance} if name else {}
        refs = {
            key: predcp.GLM.from_variance(v, family, offset=fixed + intercept + beta * x, **given)
            for key, v in {"site": 1.0, "slope": x**2, "some": stretch * (x > 2)}.items()
        }
        shares = dict(zip(refs, BUDGET["concentration"], strict=True))
        predcp.budget("sd", refs, on="sd", kappa_prior=PRIORS[kind][1], shares=shares, divergence=divergence)
    model = remove_value_transforms(model)
    variables = [model.rvs_to_values[model[x]] for x in (*names, *(f"sd_{key}" for key in refs))]
    python = value_and_gradient(variables, model.logp())

    intercept, beta, nuisance, stretch, *sds = variables
    x, fixed = np.repeat([x, fixed], trials, axis=1)
    eta0, ones = fixed + intercept + beta * x.mean(), np.ones(len(x))
    passed = {
        "eta0": eta0,
        "nuisance": INFORMATION[family](eta0, nuisance) if divergence == "fisher" else nuisance * ones,
        "sds": pt.stack(sds),
        "mean_v": pt.stack([1, np.mean(x**2), stretch * np.mean(x > 2)]),
    }
    joined, slopes = pt.concatenate(list(passed.values())), pt.dvector()
    chained = pytensor.grad(joined @ slopes, variables, disconnected_inputs="ignore")
    chain_rule = function([*variables, slopes], chained)
    in_stan = "fisher" if divergence == "fisher" else "bernoulli" if family == "binomial" else family
    passed_values = function(variables, list(passed.values()))
    for sds in ([0.4, 0.05, 1.3], [1e-5, 1e-7, 1e-6], [2.0, 1e-120, 0.7]):
        point = -1.2, 0.3, 1.7, 0.6, *sds
        values = dict(zip(passed, passed_values(*point), strict=True))
        found = log_prob(program, in_stan, kind, v=ones, trials=ones.astype(int), **BUDGET | values)
        gradient = chain_rule(*point, found[2 + len(x) : -3])
        tolerance = 1e-8 if in_stan in ("fisher", "normal") else ON_A_GRID
        expected = pytest.approx(np.hstack(python(*point)), rel=tolerance, abs=tolerance)
        assert np.hstack([found[0], *gradient]) == expected


@pytest.mark.parametrize(
    ("sds", "total"), [([0, 0, 0], 0), ([2, 0, 0], 2), ([1, np.inf, 1], np.inf), ([0, np.inf, 1], np.inf)]
)
def test_the_ends_of_a_budgets_support(program, sds, total):
    assert log_prob(program, "poisson", **BUDGET | {"sds": sds})[0] == -np.inf
    assert log_prob(program, None, **BUDGET | {"sds": sds})[0] == -np.inf
    assert log_prob(program, None, budget=2, **BUDGET | {"sds": sds})[0] == pytest.approx(total)


H0 = np.random.default_rng(0).normal(size=(4, 50)) * [[1], [0], [0.3], [2]]
NETWORK = {"v": (H0**2).sum(axis=1), "eta0": H0.mean(axis=1), "sd": 0.2, "nuisance": np.full(4, 0.7)}


def test_each_layers_kappa_is_what_simulating_the_network_gives(program):
    layers, rng = [0.1, 0.05, 0.2], np.random.default_rng(1)
    h, expected = np.broadcast_to(H0, (3000, 4, 50)), []
    for sd in layers:
        step = np.maximum(h @ rng.normal(0, sd, (3000, 50, 50)), 0)
        expected.append(np.mean((step @ rng.normal(0, 0.2, (3000, 50, 20))) ** 2) / (2 * 0.7**2))
        h = h + step
    kappa = generate(program, 1, "resnet", layers=layers, **NETWORK)["layer_kappa"][0]
    np.testing.assert_allclose(kappa, expected, rtol=0.03)

    # Each κ is a multiple of its own sd squared, so the Jacobian is triangular.
    pi = stats.betaprime(0.5, 2, scale=0.5)
    expected = np.sum(pi.logpdf(kappa) + np.log(2 * kappa / layers))
    assert log_prob(program, "resnet", layers=layers, **NETWORK)[0] == pytest.approx(expected, abs=1e-9)


def test_the_layers_have_the_density_of_the_layerwise_prior(program):
    X, layers = np.random.default_rng(0).normal(size=(4, 3)), [0.3, 0.01, 2.0, 0.1]
    network = NETWORK | {"v": 50 * (np.sum(X**2, axis=1) + 1) / 4, "eta0": np.zeros(4)}
    sigma = 0.7 / (0.2 * np.sqrt(50))  # The program's output sd is 0.2, not 1/√width.
    prior = predcp.LayerwisePrior(
        X, "normal", sigma=sigma, on="sd", width=50, depth=4, kappa_prior=predcp.R2(0.5, 2)
    )
    assert log_prob(program, "resnet", layers=layers, **network)[0] == pytest.approx(
        prior.logpdf(layers), abs=1e-9
    )


def test_a_deep_network_is_finite_and_its_draws_have_the_prior_on_kappa(program):
    assert np.isfinite(log_prob(program, "resnet", layers=np.full(50, 1e4), **NETWORK)).all()
    fit = generate(program, 30, "resnet", layers=[0.1] * 3, **NETWORK)
    assert_equal(stats.betaprime(0.5, 2, scale=0.5).cdf(fit["drawn_kappa"]), fit["uniforms"])


BAD_VECTORS = [[1], [1, 1], [1, 0, 1], [1, np.inf, 1], [1, np.nan, 1]]


@pytest.mark.parametrize(
    ("family", "changes", "message"),
    [
        ("poisson", {"sd": -1.0}, "sd must be non-negative"),
        ("poisson", {"v": -V}, "v must be finite, non-negative"),
        ("poisson", {"v": 0 * V}, "v must be .* not all zero"),
        ("poisson", {"eta0": ETA0[:2]}, "eta0 must be .* of size 4"),
        ("poisson", {"eta0": ETA0 * np.nan}, "eta0 must be finite"),
        ("normal", {"nuisance": 0 * V}, "sigma must be finite, positive"),
        ("gamma", {"nuisance": -NUISANCE}, "alpha must be finite, positive"),
        ("negative_binomial", {"nuisance": 0 * V}, "alpha must be finite, positive"),
        ("normal", {"v": -V}, "v must be finite, non-negative"),
        ("fisher", {"nuisance": 0 * V}, "w. is zero"),
        ("fisher", {"nuisance": -NUISANCE}, "w must be finite"),
        ("binomial", {"trials": -TRIALS}, "trials must be non-negative"),
        ("binomial", {"trials": 0 * TRIALS}, "trials .* is zero"),
        ("poisson", {"a": -1.0}, "predcp_kappa_r2: a and b"),
        ("poisson", {"kind": 1, "b": 1.0}, "predcp_kappa_tail: .* prob"),
        ("poisson", {"kind": 2, "b": 0.0}, "predcp_kappa_log_cauchy: .* scale"),
        ("poisson", {"kind": 3, "a": 0.0}, "predcp_kappa_exponential: rate"),
        ("poisson", {"kind": 4, "a": 0.0}, "predcp_kappa_gamma: shape"),
        ("poisson", {"kind": 5, "a": 0.0}, "predcp_kappa_half_cauchy: scale"),
        ("poisson", {"kind": -1}, "prior must come from a function"),
        ("resnet", NETWORK | {"layers": [0.1], "eta0": np.full(4, 9.0)}, "predcp_resnet: m must"),
        *[
            (None, BUDGET | {"budget": budget, name: bad}, f"predcp: {name} must")
            for name, bad, budgets in [
                ("sds", [], [1, 2]),
                ("sds", [1, -1, 1], [1, 2]),
                ("sds", [1, np.nan, 1], [1, 2]),
                *itertools.product(["mean_v"], BAD_VECTORS, [[1, 2]]),
                *itertools.product(["concentration"], BAD_VECTORS, [[1]]),
            ]
            for budget in budgets
        ],
    ],
)
def test_bad_arguments_are_rejected_by_name(program, family, changes, message, caplog):
    caplog.set_level(logging.ERROR, "cmdstanpy")
    with pytest.raises(RuntimeError):
        log_prob(program, family, **changes)
    assert re.search(message, caplog.text)


def call(program, name, arguments, rows, what=1, **changes):
    """The value that `parity` makes of one of its calls, and the gradient by each argument."""
    lengths = [*map(len, arguments), 0, 0, 0, 0][:4]
    changes |= {"call": list(parity.CALLS).index(name), "lengths": [*lengths, rows]}
    found = log_prob(program, None, what=what, **changes | dict(zip(ARGUMENTS, arguments, strict=False)))
    return np.r_[found[0], found[len(found) - sum(lengths) :]]


@pytest.mark.parametrize("name", parity.INFORMATIONS)
def test_an_information_gives_the_density_and_gradient_that_it_does_in_python(program, name):
    arguments = informations.ordinary(name)
    variables = [pt.dvector(shape=x.shape) for x in arguments]
    ref = predcp.GLM.from_variance(V, **informations.keywords(name, variables))
    dist = predcp.PredCP.dist(ref, on="sd", kappa_prior=PRIORS[0][1], divergence="fisher")
    in_python = value_and_gradient(variables, pm.logp(dist, 0.6))
    for point in [arguments, *informations.far_out(name)]:
        assert_equal(call(program, name, point, 4 if point else 1, what=0), np.hstack(in_python(*point)))


@pytest.mark.parametrize(("name", "rows"), informations.HARD, ids=[name for name, _ in informations.HARD])
def test_an_information_is_the_variance_of_the_score_where_formulas_cancel(program, name, rows):
    for row in rows:
        found = call(program, name, list(map(np.atleast_1d, row)), 1)
        assert_equal(found[:2], informations.log_and_slope(name, *row))


@pytest.mark.parametrize("name", [name for name, (_, names) in parity.INFORMATIONS.items() if names])
def test_an_information_and_its_gradient_are_finite_at_extremes(program, name):
    arguments, rows = informations.extreme(name)
    assert np.isfinite(call(program, name, arguments, rows)).all()


@given(
    st.lists(st.floats(-12, 12), min_size=1, max_size=6).map(sorted), st.floats(-30, 30), st.floats(-50, 50)
)
def test_an_ordinal_information_is_the_variance_of_the_score_wherever_the_origin_is(
    program, cutpoints, eta0, origin
):
    expected, slope = informations.log_and_slope("ordered_logistic", eta0, cutpoints)
    found = call(program, "ordered_logistic", [[eta0 + origin], np.add(cutpoints, origin)], 1)
    assert_equal(np.r_[found[:2], found[2:].sum()], np.array([expected, slope, -slope]))


def test_a_single_value_stands_for_every_row(program):
    def expected(nu, sigma):
        return np.sum(np.log((nu + 1) / (nu + 3) / sigma**2))

    for name, i, j in [("real, vector", 0, ...), ("vector, real", ..., 0), ("real, real", 0, 0)]:
        found = call(program, name, [V + 1, NUISANCE], 4 if "vector" in name else 1)
        assert_equal(found[0], expected(V[i] + 1, NUISANCE[j]))
    arguments = [[0.3], [-1.0, 0.5, 2.0]]
    found = call(program, "real, cutpoints", arguments, 1)
    assert_equal(found[:2], informations.log_and_slope("ordered_logistic", 0.3, arguments[1]))


@pytest.mark.parametrize(("name", "w"), [("weighted", NUISANCE), ("real, weights", NUISANCE[:1])])
def test_a_weighted_information_gives_the_density_and_gradient_of_weights_in_python(program, name, w):
    arguments = [w, np.array([2.0, 0.3, 0.0, 11.0])]
    variables = [pt.dvector(shape=x.shape) for x in arguments]
    ref = predcp.GLM.from_variance(V, "gamma", alpha=variables[0].squeeze(), weights=variables[1])
    dist = predcp.PredCP.dist(ref, on="sd", kappa_prior=PRIORS[0][1], divergence="fisher")
    expected = np.hstack(value_and_gradient(variables, pm.logp(dist, 0.6))(*arguments))
    assert_equal(call(program, name, arguments, 4, what=0), expected)


@pytest.mark.parametrize("class_v", [[0, 1, 0], [0, 1, 1], [0.25, 4, 1]])
@pytest.mark.parametrize("rows", [1, 4])
def test_a_categorical_information_gives_the_density_and_gradient_that_it_does_in_python(
    program, rows, class_v
):
    logits, variable = np.random.default_rng(0).normal(0, 2, (rows, 3)), pt.dmatrix(shape=(rows, 3))
    ref = predcp.GLM.from_variance(np.outer(V, class_v), "categorical", classes=3, offset=variable)
    dist = predcp.PredCP.dist(ref, on="sd", kappa_prior=PRIORS[0][1], divergence="fisher")
    value, gradient = value_and_gradient([variable], pm.logp(dist, 0.6))(logits)
    found = call(
        program, "categorical_logit" + " by row" * (rows > 1), [logits.ravel(), class_v], rows, what=0
    )
    assert_equal(found[:-3], np.r_[value, gradient.ravel()])


def test_a_categorical_information_is_precise_and_finite_when_one_class_is_certain(program):
    found = call(program, "categorical_logit", [[900.0, 1000.0, 0.0], [0, 1, 0]], 1)
    assert_equal(found[:4], np.array([special.log_expit(100) + special.log_expit(-100), 1, -1, 0]))
    assert np.isfinite(call(program, "categorical_logit", [[-1e300, 1e300, 0.0], [0, 1, 0]], 1)).all()


@pytest.mark.parametrize(
    ("family", "parameters", "stretch", "alpha"),
    [
        ("exponential", {}, 1, 1),
        ("weibull", {"alpha": NUISANCE}, NUISANCE**2, 1),
        ("normal_sigma", {}, 4, 0.5),
    ],
)
def test_the_gammas_density_serves_the_families_that_the_manual_says(
    program, family, parameters, stretch, alpha
):
    prior = predcp.Prior(predcp.GLM.from_variance(V, family, **parameters), on="sd", kappa_prior=PRIORS[0][1])
    for sd in (0.01, 0.6, 3.0):
        found = log_prob(program, "gamma", sd=sd, v=stretch * V, eta0=[0.0], nuisance=np.full(4, alpha))
        assert_equal(found[0], prior.logpdf(sd))


@pytest.mark.parametrize("name", ["zero_inflated_poisson_log", "censored_weibull_log"])
def test_the_gammas_density_gives_a_budgets_tempered_prior_as_the_manual_says(program, name, interpreted):
    arguments = informations.ordinary(name)
    ref = predcp.GLM.from_variance(np.ones(4), **informations.keywords(name, arguments))
    with pm.Model() as model:
        predcp.budget("sds", {"a": ref, "b": ref}, on="sd", divergence="kl")
    w = np.mean([np.exp(call(program, name, row[:, None], 1)[0]) for row in np.transpose(arguments)])
    for sds in ([0.02, 0.01], [0.4, 1.3], [3.0, 2.0]):
        budget = {"sds": sds, "mean_v": [1, 1], "concentration": [0.35, 0.35], "a": 0.5, "b": 0.25}
        found = log_prob(program, "gamma", v=[1.0], eta0=[0.0], nuisance=[w], **budget)
        assert_equal(found[0], budget_density(model, {"sds": sds}, "sds"))


@pytest.mark.parametrize(("name", "arguments", "message"), informations.BAD)
def test_bad_arguments_of_an_information_are_rejected_by_name(program, name, arguments, message, caplog):
    caplog.set_level(logging.ERROR, "cmdstanpy")
    with pytest.raises(RuntimeError):
        call(program, name, arguments, 1)
    assert re.search(message, caplog.text)


@pytest.fixture(scope="module")
def short_fits(program):
    """Far too short to converge: the draws are only points at which to compare."""
    options = {"chains": 2, "iter_warmup": 20, "iter_sampling": 25, "max_treedepth": 2, "sig_figs": 18}
    options |= {"inits": 0.5, "seed": 1, "show_progress": False}
    return {
        name: shared_executable.sample(program, name, examples.DATA[name], **options)
        for name in examples.NAMES
    }


@pytest.mark.parametrize("name", examples.NAMES)
def test_an_example_has_the_density_that_it_describes_and_arviz_reads_it(short_fits, name):
    examples.read(short_fits[name], examples.DATA[name])
    examples.check_the_density(name, short_fits[name])


def test_the_budget_example_gives_its_r2_and_shares(short_fits):
    data = examples.DATA["binomial_budget"]
    for draw in some_draws(short_fits["binomial_budget"]):
        parts = draw.sds**2 * [1, 1, np.mean(np.repeat(data["x"], data["trials"]) ** 2)]
        assert_equal(draw.shares, parts / parts.sum())
        assert_equal(draw.r2, 1 - 1 / (1 + 2 * draw.kappa))


@pytest.mark.parametrize("name", examples.IN_PYMC)
def test_an_example_has_the_density_of_its_pymc_model(short_fits, name):
    model, stan_names = examples.IN_PYMC[name](**examples.DATA[name])
    model = remove_value_transforms(model)
    logp = function(model.value_vars, model.logp())
    targets = []
    for draw in some_draws(short_fits[name]):
        log_jacobian = examples.BY_DEFINITION[name](draw, **examples.DATA[name]).log_jacobian
        joint = logp(*(examples.element(draw, stan_names[x.name]) for x in model.value_vars))
        targets.append([draw.lp__, joint + log_jacobian])
    assert_equal_but_for_a_constant(targets)


def test_an_example_has_the_posterior_that_quadrature_gives(program):
    data = examples.DATA["varying_intercepts"]
    options = {"chains": 2, "iter_warmup": 150, "iter_sampling": 400, "seed": 1, "show_progress": False}
    posterior = examples.read(shared_executable.sample(program, "varying_intercepts", data, **options), data)
    *logs, log_joint = examples.intercepts_on_a_grid(**data)
    for name, values in zip(["sd_group", "sigma"], logs, strict=True):
        draws, weights = np.log(posterior[name]), special.softmax(log_joint)
        error, mean = float(az.mcse(draws)), weights @ values
        assert float(draws.mean()) == pytest.approx(mean, abs=4 * error)
        assert error < 0.15 * np.sqrt(weights @ (values - mean) ** 2)


def test_a_rule_from_a_compiled_program_predicts_as_quadrature_does(program, monkeypatch):
    group, y = np.array([1, 2, 1, 2, 1, 2, 1]), np.array([2.1, -0.3, 1.4, 0.5, 2.9, -1.0, 2.0])

    def data(X_past, y_past, X_next):
        return {"N": len(y_past), "J": 2, "group": X_past[:, 0].astype(int), "y": y_past}

    def likelihood(draws, X_next):
        effects = draws["sd_group"][:, None] * draws["z"][:, X_next[:, 0].astype(int) - 1]
        return stats.norm(draws["intercept"][:, None] + effects, draws["sigma"][:, None])

    monkeypatch.setenv("STAN_PROGRAM", "varying_intercepts")
    rule = predcp.exchangeability.from_stan(program, data, likelihood, draws=1000)
    before, after = (special.logsumexp(examples.intercepts_on_a_grid(group[:n], y[:n])[2]) for n in (6, 7))
    found = rule(group[:6, None], y[:6], group[6:, None], 1).logpdf(y[6:])
    assert found == pytest.approx(after - before, abs=0.08)  # About four Monte Carlo standard errors.


def test_the_manuals_example_and_its_report(program, monkeypatch):
    def already_built(stan_file):
        options = {"chains": 2, "iter_warmup": 150, "iter_sampling": 400, "show_progress": False}
        name = stan_file.removesuffix(".stan")
        return SimpleNamespace(sample=partial(shared_executable.sample, program, name, **options))

    monkeypatch.setattr(predcp.stan, "compile", already_built)
    examples.check_the_manual()
