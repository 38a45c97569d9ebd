"""A small simulation-based calibration (Talts et al. 2018) of all that `auto_prior` returns.

Forward draws invert the budget's curve and know nothing of the coordinates, while the sampler uses the
density in those coordinates. So the rank of the truth among the posterior draws is uniform only if the
draws, the density and every Jacobian agree. The slow calibrations find smaller errors, in one part each.
"""

import numpy as np
import nutpie
import pymc as pm
import pytest
from scipy import stats

import predcp
from tests.helpers import interpreting

NAMES = "intercept", "site_sd", "slope_sd", "first_site", "budget_kappa"
FITS, LEVEL = 100, 1e-3


def build():
    """Return a model with centred and non-centred effects, whose density has the factor site_sd^error."""
    rows, rng = np.arange(24), np.random.default_rng(0)
    x = rng.normal(1, 1, 24)
    with pm.Model() as model:
        site = pm.Normal("site", pm.Normal("intercept", 0.5, 0.5), pm.HalfNormal("site_sd"), shape=4)
        slope = pm.HalfNormal("slope_sd") * pm.Normal("z", shape=6)
        pm.Deterministic("first_site", site[0])
        seen = pm.Data("seen", rng.poisson(2, 24).astype(float))
        pm.Poisson("y", pm.math.exp(site[rows % 4] + slope[rows // 4] * x), observed=seen)
    with predcp.auto_prior(model, kappa_prior=predcp.R2(2, 6), shares=2) as new:
        pm.Potential("mistake", pm.Data("error", 0.0) * pm.math.log(new["site_sd"]))
    for name in ("site", "z"):
        assert new.rvs_to_transforms[new[name]] is not None, f"{name} has no new coordinates."
    return new


@pytest.fixture(scope="module")
def p_values():
    """Return a function that tests each name's ranks for uniformity, given the error in the density."""
    model = build()
    compiled = nutpie.compile_pymc_model(model, var_names=NAMES)
    with interpreting():
        *truths, data = pm.draw([model[x] for x in (*NAMES, "y")], FITS, random_seed=0)

    def calibrate(error):
        ranks = np.empty((FITS, len(NAMES)))
        for i, y in enumerate(data):
            sampler = compiled.with_data(seen=y.astype(float), error=np.array(error))
            fit = nutpie.sample(sampler, chains=1, tune=100, draws=196, seed=i, progress_bar=False)
            draws = [fit.posterior[name].to_numpy()[0, ::4] for name in NAMES]
            ranks[i] = [(x < truth[i]).sum() for x, truth in zip(draws, truths, strict=True)]
        uniform = (ranks + np.random.default_rng(0).random(ranks.shape)) / 50  # There are 49 draws.
        return dict(zip(NAMES, stats.kstest(uniform, "uniform").pvalue, strict=True))

    return calibrate


def test_the_ranks_of_the_truth_are_uniform(p_values):
    found = p_values(error=0.0)
    assert min(found.values()) > LEVEL, found


def test_they_are_not_if_the_density_has_a_stray_factor_of_one_variance(p_values):
    assert p_values(error=2.0)["site_sd"] < LEVEL
