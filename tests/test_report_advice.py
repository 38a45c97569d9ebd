"""The report advises only what the model lacks, and can be given."""

import arviz as az
import numpy as np
import pymc as pm
import pytest

import predcp
from predcp._report import simulation

pytestmark = pytest.mark.usefixtures("interpreted", "rough_table")

RNG = np.random.default_rng(0)
G, X, Y = np.arange(24) % 6, RNG.normal(size=(24, 3)), RNG.normal(size=24)
REMEDIES = [
    "reparameterize",
    "non-centred",
    "slab",
    "target_accept=0.95",
    "target_accept=0.99",
    "lighter tail",
]


def said(model, rate, **values):
    draws = pm.draw(model.free_RVs, 8, random_seed=0)
    posterior = {x.name: np.clip(y, -3, 3)[None] for x, y in zip(model.free_RVs, draws, strict=True)}
    posterior |= {name: np.full((1, 8), x) for name, x in values.items()}
    stats = {"diverging": np.ones((1, 8), bool), "acceptance_rate": np.full((1, 8), rate)}
    return predcp.report(
        az.from_dict({"posterior": posterior, "sample_stats": stats}), model, seed=0
    ).warnings


@pytest.fixture(autouse=True)
def cheaply(monkeypatch):
    monkeypatch.setattr(simulation, "_DRAWS", 2)


def horseshoe(**options):
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=X @ predcp.horseshoe("b", X, "bernoulli", **options), observed=Y > 0)
    return model


def groups(centred, likelihood=pm.Normal):
    with pm.Model() as model:
        sd = predcp.PredCP("sd", predcp.GLM.from_variance(1, "normal", sigma=1), on="sd")
        u = pm.Normal("u", 0, sd, shape=6) if centred else sd * pm.Normal("z", shape=6)
        likelihood("y", u[G], 1, observed=Y)
    return model


@pytest.mark.parametrize(
    ("build", "rate", "expected"),
    [
        (horseshoe, 0.8, {"reparameterize", "slab", "target_accept=0.95"}),
        (lambda: predcp.reparameterize(horseshoe(slab_scale=2)), 0.95, {"target_accept=0.99"}),
        (lambda: groups(True), 0.99, {"reparameterize"}),
        (lambda: predcp.auto_prior(groups(True)), 0.99, {"lighter tail"}),
        (lambda: groups(True, pm.Gumbel), 0.99, {"non-centred"}),
        (lambda: groups(False, pm.Gumbel), 0.8, {"target_accept=0.95"}),
    ],
)
def test_divergences(build, rate, expected):
    (text,) = (x for x in said(build(), rate) if "diverged" in x)
    assert {x for x in REMEDIES if x in text} == expected


@pytest.mark.parametrize(("slab", "advice"), [(None, "Use a slab_scale for 'b', or"), (2, "Only the slab")])
def test_the_ceiling(slab, advice):
    (text,) = (x for x in said(horseshoe(slab_scale=slab), 0.8, b_sd=1e4) if "presses" in x)
    assert advice in text
