"""Predictors as people write them, and the geometry of a model's log density in its sampler's coordinates."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

from tests.blocks.tools import lattice
from tests.helpers import AS_BUILT, function

RNG = np.random.default_rng(3)
N = 72
G, CROSSED = np.sort(RNG.integers(0, 6, N)), RNG.integers(0, 8, N)
NESTED = 2 * G + RNG.integers(0, 2, N)
TIME = RNG.uniform(0, 9, N)
X = np.column_stack([2000 + TIME, 1e-3 * (TIME + RNG.normal(size=N)), G % 2])
BASIS = np.exp(-((TIME[:, None] - np.linspace(0, 9, 14)) ** 2) / 4)
Y = 50 + 3 * RNG.normal(size=6)[G] + 2 * RNG.normal(size=8)[CROSSED] + 0.5 * TIME + RNG.normal(size=N)
SHAPES = {}


def shape(build):
    SHAPES[build.__name__] = build
    return build


def intercept():
    return pm.Normal("a", 0, 100)


def centred(name, size, mean=0.0):
    return pm.Normal(name, mean, pm.HalfNormal(f"{name}_sd", 3), shape=size)


def non_centred(name, size):
    return pm.HalfNormal(f"{name}_sd", 3) * pm.Normal(name, shape=size)


@shape
def intercepts():
    return intercept() + non_centred("u", 6)[G]


@shape
def intercept_is_the_mean():
    return centred("u", 6, intercept())[G]


@shape
def crossed():
    return intercept() + centred("u", 6)[G] + non_centred("w", 8)[CROSSED]


@shape
def nested_means():
    return centred("w", 12, centred("u", 6, intercept())[np.arange(12) // 2])[NESTED]


@shape
def slopes():
    return intercept() + non_centred("u", 6)[G] + (pm.Normal("b", 0, 10) + centred("w", 6)[G]) * TIME


@shape
def group_level_predictor():
    return centred("u", 6, intercept() + pm.Normal("b", 1, 10) * np.arange(6.0))[G]


@shape
def uncentred_and_correlated():
    return pm.Flat("a") + X @ pm.Normal("b", 0, [1.0, 1e4, 5.0]) + non_centred("u", 6)[G]


@shape
def fixed_effects_alone():
    return pm.Flat("a") + pm.Flat("b") * X[:, 0] + pm.Normal("c", 0, 1e4) * X[:, 1]


@shape
def empty_groups():
    return intercept() + centred("u", 9)[G] + non_centred("w", 20)[2 * CROSSED]


@shape
def zero_sum():
    u = pm.ZeroSumNormal("u", pm.HalfNormal("u_sd", 3), shape=6)
    return intercept() + u[G] + pm.HalfNormal("w_sd") * pm.ZeroSumNormal("w", shape=8)[CROSSED]


@shape
def zero_sum_interaction():
    u = pm.ZeroSumNormal("u", pm.HalfNormal("u_sd", 3), shape=(3, 4), n_zerosum_axes=2)
    return intercept() + u[G % 3, CROSSED % 4]


@shape
def spline():
    return intercept() + BASIS @ non_centred("u", 14)


@shape
def summed_steps():
    return intercept() + pt.cumsum(non_centred("u", 9))[TIME.astype(int)]


@shape
def random_walk():
    drift, sd = pm.Normal("drift"), pm.HalfNormal("u_sd")
    return pm.GaussianRandomWalk("u", drift, sd, init_dist=pm.Normal.dist(0, 100), shape=9)[TIME.astype(int)]


@shape
def matrix_of_effects():
    u = pm.Normal("u", shape=(6, 2)) * pm.HalfNormal("u_sd", 3, shape=2)
    return intercept() + u[G, 0] + u[G, 1] * TIME


@shape
def areas():
    return intercept() + pm.ICAR("u", lattice(2, 3), pm.HalfNormal("u_sd", 3))[G]


@shape
def precision():
    return intercept() + pm.Normal("u", 0, tau=pm.Gamma("u_sd", 2, 2), shape=6)[G]


EXACT = list(SHAPES)
"""With normal errors, these have a Gaussian posterior given their scales, and tables that hold all of it."""


@shape
def heavy_tails():
    return pm.StudentT("a", 3, mu=0, sigma=100) + pm.Laplace("u", 0, pm.HalfNormal("u_sd", 3), shape=6)[G]


@shape
def local_scales():
    return intercept() + centred("u", 8, 0.0)[CROSSED] + pm.Normal("b", 0, pm.HalfNormal("b_sd", shape=6))[G]


@shape
def positive_slope():
    return intercept() + pm.HalfNormal("b") * TIME + non_centred("u", 6)[G]


@shape
def indicator():
    return intercept() + pm.Bernoulli("k", 0.5) * non_centred("u", 6)[G]


def normal_model(name, y=Y):
    with pm.Model() as model:
        pm.Normal("y", SHAPES[name](), pm.HalfNormal("sigma", 3), observed=y)
    return model


def simulated(name):
    """With data from the model itself, at scales of 2 and a residual sd of 1."""
    model = normal_model(name)
    truth = {x.name: np.full(x.type.shape, 2.0) for x in model.free_RVs if x.name.endswith("_sd")}
    truth |= {x.name: 0.5 for x in model.free_RVs if isinstance(x.owner.op, pm.Flat)} | {"sigma": 1.0}
    truth |= {"u": [-2.0, 1, 0.5, -1, 2, -0.5]} if name == "areas" else {}  # PyMC cannot draw an ICAR.
    return normal_model(name, pm.draw(pm.do(model, truth)["y"], random_seed=0))


def at_scales(model, sd, sigma):
    start = model.initial_point()
    return start | {k: np.log(sigma if "sigma" in k else sd) + 0 * x for k, x in start.items() if "log" in k}


def point(model, seed, spread=1.0):
    """Values for the sampler's coordinates."""
    rng, start = np.random.default_rng(seed), model.initial_point()
    return {
        name: rng.normal(0, spread, x.shape) if x.dtype.kind == "f" else rng.integers(0, 2, x.shape)
        for name, x in start.items()
    }


def flat_gradient(model, output, inputs=(), wrt=None):
    """As a function of a point, and of any further inputs."""
    wrt = model.continuous_value_vars if wrt is None else wrt
    gradient = pt.concatenate([x.ravel() for x in pytensor.grad(output, wrt, disconnected_inputs="ignore")])
    compiled = function([*model.value_vars, *inputs], gradient, AS_BUILT)
    return lambda at, *more: compiled(*(at[x.name] for x in model.value_vars), *more)


def curvature(model):
    """A function from a point to the mode and the precision of the new coordinates, if they are Gaussian."""
    moved = [x for x in model.value_vars if x.name.endswith("_standardised__")]
    gradient = flat_gradient(model, model.logp(), wrt=moved)

    def at(values):
        zero = values | {x.name: np.zeros_like(values[x.name]) for x in moved}
        steps = [
            zero | {x.name: 1e-3 * unit.reshape(zero[x.name].shape)}
            for x in moved
            for unit in np.eye(zero[x.name].size)
        ]
        precision = 1e3 * (gradient(zero) - np.array([gradient(step) for step in steps]))
        return np.linalg.solve(precision, gradient(zero)), precision

    return at
