"""Each block's v is the variance of PyMC's draws, and what its textbook formula gives."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.gp import cov
from scipy import special

import predcp
from predcp._backend.graphs import substitute
from tests.blocks.tools import build, conditions, read_v
from tests.helpers import function

pytestmark = pytest.mark.usefixtures("interpreted")

RNG = np.random.default_rng(0)
T = np.array([0, 1, 2, 3, 4, 5, 5, 2])
X = np.sort(RNG.uniform(-2, 2, (6, 1)), axis=0)
L = np.tril(RNG.normal(size=(6, 6))) + 2 * np.eye(6)
K, D2, B = L @ L.T, (X - X.T) ** 2, RNG.normal(size=(8, 6))
VALUES = {"nu": 7.0, "rho": 0.6, "rhos": np.array([0.9, -0.4]), "ell": 0.8, "t": 0.5}
PRIORS = {
    "nu": lambda: pm.Gamma("nu", 2, 0.1),
    "rho": lambda: pm.Uniform("rho", -1, 1),
    "rhos": lambda: pm.Normal("rhos", 0, 0.3, shape=2),
    "ell": lambda: pm.InverseGamma("ell", 5, 5),
    "t": lambda: pm.HalfNormal("t"),
}


def free(name):
    model = pm.modelcontext(None)
    return model[name] if name in model else PRIORS[name]()


def z(*shape):
    return pm.Normal("z", shape=shape or 6)


def ar(rho, sigma, start, **options):
    return pm.AR("e", rho, sigma, init_dist=pm.Normal.dist(0, start), **{"shape": 6} | options)


def ar_covariance(rho, start):
    """By inverting the filter."""
    filter = (
        np.eye(6)
        - sum(x * np.eye(6, k=-k) for k, x in enumerate(rho, 1)) * (np.arange(6) >= len(rho))[:, None]
    )
    root = np.linalg.inv(filter) * np.where(np.arange(6) < len(rho), start, 1)
    return root @ root.T


def stationary(s):
    return ar(free("rho"), s, s / pt.sqrt(1 - free("rho") ** 2))


def walk(s):
    return pm.GaussianRandomWalk("e", 0, s, init_dist=pm.Normal.dist(0, s), shape=6)


def latent(kernel, **options):
    return pm.gp.Latent(cov_func=kernel).prior("f", X, **options)


def hsgp(s, **options):
    return pm.gp.HSGP(m=[12], L=[4.0], cov_func=s**2 * cov.ExpQuad(1, free("ell")), **options)


def linearized(s):
    basis, sds = hsgp(s).prior_linearized(X)
    return basis @ (z(12) * sds)


def hsgp_covariance():
    """Solin and Särkkä's sum."""
    omega, x = np.pi * np.arange(1, 13) / 8, X - (X.max() + X.min()) / 2
    basis = np.sin(omega * (x + 4)) / 2
    return basis * np.sqrt(2 * np.pi) * 0.8 * np.exp(-0.5 * (0.8 * omega) ** 2) @ basis.T


def periodic_covariance():
    j = np.arange(4)
    return np.cos(2 * np.pi * j * (X - X.T)[..., None] / 3) @ (
        special.ive(j, 0.25 / 0.64) * np.minimum(j + 1, 2)
    )


def kernel(s):
    return s**2 * cov.ExpQuad(1, free("ell"))


I, SUMS, GAUSS = np.eye(6), np.tri(6), np.exp(-D2 / (2 * 0.64))  # noqa: E741
R = np.sqrt(5 * (D2 / 0.64 + 1e-12))
# The effects given their scale, their covariance at scale 1, and what else the prior is conditional on.
BLOCKS = {
    "Student-t": (lambda s: pm.StudentT("e", 7, 0, sigma=s, shape=6), 1.4 * I),
    "Student-t, non-centred": (lambda s: s * pm.StudentT("e", 7, shape=6), 1.4 * I),
    "Student-t, ν above 2": (lambda s: pm.StudentT("e", 2 + free("nu"), sigma=s, shape=6), 9 / 7 * I, "nu"),
    "Laplace": (lambda s: pm.Laplace("e", 0, s, shape=6), 2 * I),
    "logistic": (lambda s: s * pm.Logistic("e", shape=6), np.pi**2 / 3 * I),
    "Student-t steps": (lambda s: (s * pm.StudentT("e", 7, shape=6)).cumsum(), 1.4 * SUMS @ SUMS.T),
    "AR(1)": (lambda s: ar(0.6, s, s), ar_covariance([0.6], 1)),
    "AR(1), stationary": (stationary, 0.6 ** abs(np.arange(6) - np.arange(6)[:, None]) / 0.64, "rho"),
    "AR(2)": (lambda s: ar(free("rhos"), s, 2 * s), ar_covariance([0.9, -0.4], 2), "rhos"),
    "AR(3), non-centred": (lambda s: s * ar([0.5, 0.7, -0.2], 1, 3), ar_covariance([0.5, 0.7, -0.2], 3)),
    "AR, batched": (lambda s: ar([[0.1], [-1.2]], s, s, shape=(2, 6))[1], ar_covariance([-1.2], 1)),
    "AR(2, −1)": (lambda s: ar([2, -1], s, s), ar_covariance([2, -1], 1)),
    "sums of sums": (lambda s: (s * z()).cumsum().cumsum(), SUMS @ SUMS @ SUMS.T @ SUMS.T),
    "sums of a walk": (lambda s: walk(s).cumsum(), SUMS @ SUMS @ SUMS.T @ SUMS.T),
    "MvNormal": (lambda s: pm.MvNormal("e", 0, s**2 * K), K),
    "MvNormal, chol": (lambda s: pm.MvNormal("e", 0, chol=s * L), K),
    "MvNormal, tau": (lambda s: pm.MvNormal("e", 0, tau=np.linalg.inv(K) / s**2), K),
    "MvNormal, non-centred": (lambda s: s * pm.MvNormal("e", 0, K, shape=(2, 6))[1], K),
    "MvStudentT": (lambda s: pm.MvStudentT("e", 7, mu=np.zeros(6), scale=s**2 * K), 1.4 * K),
    "islands": (
        lambda s: pm.MvNormal("e", 0, s**2 * pt.exp(-D2 / (2 * free("ell") ** 2)) + 1e-4 * I),
        GAUSS,
    ),
    "a factor of a kernel": (
        lambda s: pm.MvNormal("e", 0, chol=pt.linalg.cholesky(kernel(s)(X) + 1e-6 * I)),
        GAUSS,
    ),
    "a scaled factor": (lambda s: s * pt.linalg.cholesky(kernel(1)(X)) @ z(), GAUSS),
    "an upper factor": (lambda s: z() @ pt.linalg.cholesky(s**2 * K, lower=False), K),
    "GP": (lambda s: latent(kernel(s)), GAUSS),
    "GP, centred": (lambda s: latent(kernel(s), reparameterize=False), GAUSS),
    "GP, two outputs": (lambda s: latent(kernel(s), n_outputs=2)[1], GAUSS),
    "GP, Matérn": (lambda s: latent(s**2 * cov.Matern52(1, free("ell"))), (1 + R + R**2 / 3) * np.exp(-R)),
    "GP, periodic": (
        lambda s: latent(s**2 * cov.Periodic(1, 3, free("ell"))),
        np.exp(-(np.sin(np.pi * (X - X.T) / 3) ** 2) / 1.28),
    ),
    "GP, linear": (lambda s: latent(s**2 * cov.Linear(1, free("t"))), (X - 0.5) @ (X - 0.5).T, "t"),
    "HSGP": (lambda s: hsgp(s).prior("f", X), hsgp_covariance(), "ell"),
    "HSGP, centred": (lambda s: hsgp(s, parametrization="centered").prior("f", X), hsgp_covariance(), "ell"),
    "HSGP, linearized": (linearized, hsgp_covariance(), "ell"),
    "HSGP, periodic": (
        lambda s: pm.gp.HSGPPeriodic(4, s, cov_func=cov.Periodic(1, 3, free("ell"))).prior("f", X),
        periodic_covariance(),
        "ell",
    ),
}
MAPS = {"differences": I[T] - 0.5 * I[T[::-1]], "dense": B}


@pytest.mark.parametrize("name", BLOCKS)
def test_v_is_the_variance_of_the_draws(name):
    effects, covariance, *given = BLOCKS[name]
    model = build(lambda s: effects(s)[T])
    np.testing.assert_allclose(read_v(model, **VALUES), np.diag(covariance)[T], rtol=1e-9)
    assert conditions(predcp.replace_prior(model, "s")["s"]) == {"a", *given}

    values = {
        model[key]: pt.constant(np.float64(x)) for key, x in (VALUES | {"s": 1}).items() if key in model
    }
    draw = function([], substitute(model["component"], values.get, stop=lambda _: False))
    np.testing.assert_allclose(
        np.mean([draw() ** 2 for _ in range(800)], 0), np.diag(covariance)[T], rtol=0.3
    )


@pytest.mark.parametrize("name", BLOCKS)
def test_rows_that_read_several_effects(name):
    effects, covariance, *_ = BLOCKS[name]
    for A in MAPS.values():
        model = build(lambda s, A=A: A @ effects(s))
        np.testing.assert_allclose(read_v(model, **VALUES), np.diag(A @ covariance @ A.T), rtol=1e-8)
