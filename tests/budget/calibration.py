"""Simulation-based calibration of a budget of three components: `python -m tests.budget.calibration`."""

import numpy as np
import nutpie
import pymc as pm
from rich.progress import track
from scipy import stats

import predcp

DIVERGENCES = {"normal": "kl", "binomial": "fisher", "poisson": "kl"}
NAMES = "site", "year", "slope", "intercept", "budget_kappa"


def build(family: str) -> pm.Model:
    rng, rows = np.random.default_rng(0), np.arange(48)
    x, exposure = rng.normal(1, 1, 48), rng.lognormal(size=48)
    with pm.Model() as model:
        eta = pm.Normal("intercept") + pm.Normal("b", 0, 0.5) * x
        for name, group, times in [("site", rows % 6, 1), ("year", rows // 6, 1), ("slope", rows % 6, x)]:
            eta += (pm.HalfNormal(name) * pm.Normal(f"{name}_z", shape=len(set(group))))[group] * times
        y = pm.Data("seen", np.zeros(48))
        if family == "normal":
            pm.Normal("y", eta, pm.LogNormal("sigma", 0, 0.5), observed=y)
        elif family == "binomial":
            pm.Binomial("y", rows % 3 + 1, logit_p=eta, observed=y)
        else:
            pm.Poisson("y", exposure * pm.math.exp(eta), observed=y)
    shares = {"site": 2, "year": 1, "slope": 1}
    options = {"kappa_prior": predcp.R2(1, 4), "divergence": DIVERGENCES[family], "shares": shares}
    return predcp.auto_prior(model, **options, reparameterize=False)


def calibrate(
    model: pm.Model, fits: int, names: tuple[str, ...] = NAMES, seed: int = 0
) -> tuple[dict[str, float], int]:
    """For each name, the p-value of a χ² test that its ranks are uniform; and the divergences of all fits."""
    compiled = nutpie.compile_pymc_model(model)
    *truths, data = pm.draw([model[name] for name in (*names, "y")], fits, random_seed=seed)
    ranks, divergences = np.empty((fits, len(names)), int), 0
    for i in track(range(fits), "Fitting"):
        options = {"chains": 1, "tune": 300, "draws": 990, "target_accept": 0.9, "progress_bar": False}
        idata = nutpie.sample(compiled.with_data(seen=data[i].astype(float)), seed=seed + i + 1, **options)
        thinned = [idata.posterior[name].to_numpy()[0, ::10] for name in names]
        ranks[i] = [(draws < truth[i]).sum() for draws, truth in zip(thinned, truths, strict=True)]
        divergences += int(idata.sample_stats["diverging"].sum())
    p_values = [stats.chisquare(np.bincount(column // 10, minlength=10)).pvalue for column in ranks.T]
    return dict(zip(names, p_values, strict=True)), divergences


if __name__ == "__main__":
    for family in DIVERGENCES:
        p_values, divergences = calibrate(build(family), 500)
        print(
            family,
            *(f"{name} {p:.3f}" for name, p in p_values.items()),
            f"{divergences} divergences",
            sep=", ",
        )
