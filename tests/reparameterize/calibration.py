"""Simulation-based calibration in the new coordinates: `python -m tests.reparameterize.calibration`.

The model is compiled once, so its pilot is fitted to other data than each simulation's, which is the
harder case.
"""

import numpy as np
import pymc as pm

import predcp
from tests.budget.calibration import calibrate

NAMES = "intercept", "b", "site_sd", "year_sd", "first_site", "first_year"


def build(family: str) -> pm.Model:
    rows, x = np.arange(72), np.random.default_rng(0).normal(1, 1, 72)
    with pm.Model() as model:
        site = pm.Normal("site", pm.Normal("intercept", 0, 0.7), pm.HalfNormal("site_sd", 0.7), shape=6)
        year = pm.HalfNormal("year_sd", 0.7) * pm.Normal("z", shape=8)
        eta, y = site[rows % 6] + year[rows // 9] + pm.Normal("b", 0, 0.3) * x, pm.Data("seen", np.zeros(72))
        pm.Deterministic("first_site", site[0])
        pm.Deterministic("first_year", year[0])
        if family == "bernoulli":
            pm.Bernoulli("y", logit_p=eta, observed=y)
        else:
            pm.Poisson("y", pm.math.exp(eta), observed=y)
        pm.set_data({"seen": pm.draw(model["y"], random_seed=2026)})
    return predcp.reparameterize(model)


if __name__ == "__main__":
    for family in "bernoulli", "poisson":
        p_values, divergences = calibrate(build(family), 500, NAMES)
        print(family, {name: round(float(p), 3) for name, p in p_values.items()}, divergences, "divergences")
