"""Simulation-based calibration (Talts et al. 2018): `python -m case_studies.calibration`.

Draw parameters and data from the prior, fit, and rank each true value among its posterior draws. Forward
draws invert the curve, while the sampler uses its density, so the ranks are uniform only if the two agree.
Each model is compiled once, and its observations are swapped.
"""

import argparse
from functools import cache
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import nutpie
import pandas as pd
import pymc as pm
from pytensor.compile.mode import Mode
from scipy import stats

import predcp
from case_studies import store

_RANKED, _BINS = 99, 10


def horseshoe() -> tuple[pm.Model, list[str]]:
    """Logistic, with a slab and an intercept, on which the ceiling and so the truncation depend."""
    X = np.random.default_rng(0).normal(size=(30, 5))
    with pm.Model() as model:
        intercept = pm.Normal("intercept", 0, 1.5)
        beta = predcp.horseshoe("beta", X, "bernoulli", offset=intercept, slab_scale=2)
        y = pm.Bernoulli("y", logit_p=intercept + X @ beta, observed=pm.Data("data", np.zeros(30, dtype=int)))
        pm.Deterministic("beta[0]", beta[0])
        pm.Deterministic("log-likelihood", pm.logp(y, model["data"]).sum())
    return model, ["beta_sd", "beta_kappa", "beta[0]", "intercept", "log-likelihood"]


def poisson() -> tuple[pm.Model, list[str]]:
    """A random intercept. The prior on κ has a light tail, so that simulated counts stay within reason."""
    group = np.arange(24) % 8
    with pm.Model() as model:
        intercept = pm.Normal("intercept", 0.5, 1)
        reference = predcp.GLM.from_variance(1.0, "poisson", offset=intercept)
        sd = predcp.PredCP("sd", reference, on="sd", kappa_prior=predcp.Tail(1.0, 0.05))
        effect = sd * pm.Normal("z", shape=8)
        y = pm.Poisson("y", pm.math.exp(intercept + effect[group]), observed=pm.Data("data", group))
        pm.Deterministic("effect[0]", effect[0])
        pm.Deterministic("group mean[0]", intercept + effect[0])
        pm.Deterministic("log-likelihood", pm.logp(y, model["data"]).sum())
    return model, ["sd", "effect[0]", "group mean[0]", "intercept", "log-likelihood"]


MODELS = {"horseshoe": horseshoe, "Poisson mixed": poisson}


@cache
def _prepared(name: str) -> tuple[Any, Any, list[str]]:
    model, watched = MODELS[name]()
    truths = [model[x] for x in watched[:-1]] + [pm.logp(model["y"], model["y"]).sum(), model["y"]]
    simulate = pm.compile([], truths, mode=Mode(linker="py", optimizer="fast_compile"), random_seed=0)
    return simulate, nutpie.compile_pymc_model(model, var_names=watched), watched


def fit(job: store.Record) -> store.Record:
    simulate, sampler, watched = _prepared(job["model"])
    pm.pytensorf.reseed_rngs(pm.pytensorf.find_rng_nodes(simulate.get_shared()), job["seed"])
    *truths, y = simulate()
    options = {"chains": 1, "cores": 1, "target_accept": 0.95, "progress_bar": False, "save_warmup": False}
    trace = nutpie.sample(
        sampler.with_data(data=y), tune=job["tune"], draws=_RANKED * job["thin"], seed=job["seed"], **options
    )
    ranks = {
        name: int((trace.posterior[name].to_numpy()[0, :: job["thin"]] < truth).sum())
        for name, truth in zip(watched, truths, strict=True)
    }
    return {"ranks": ranks, "divergences": int(trace.sample_stats["diverging"].sum())}


def summarise(fits: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Plot the ranks, with a band that holds each bar 99% of the time, and test that they are uniform."""
    figure = plt.figure(figsize=(10, 2.1 * fits["model"].nunique()), layout="constrained")
    panels, rows = figure.subfigures(fits["model"].nunique(), squeeze=False)[:, 0], []
    for panel, (name, group) in zip(panels, fits.groupby("model", sort=False), strict=True):
        ranks, row = pd.DataFrame(list(group["ranks"])), {}
        for axes, quantity in zip(panel.subplots(1, ranks.shape[1], sharey=True), ranks, strict=True):
            axes.axhspan(*stats.binom.interval(0.99, len(ranks), 1 / _BINS), color="0.85")
            counts = axes.hist(ranks[quantity], _BINS, range=(0, _RANKED + 1), rwidth=0.85)[0]
            axes.set(xlabel=f"rank of {quantity}", xticks=[0, 50, 100])
            row[quantity] = stats.chisquare(counts).pvalue
        panel.suptitle(f"{name}, {len(ranks)} simulations")
        rows.append(
            {
                "model": name,
                "simulations": len(ranks),
                "fits with a divergence": int((group["divergences"] > 0).sum()),
                "p-values of uniformity": ", ".join(f"{key} {p:.2g}" for key, p in row.items()),
            }
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=80)
    plt.close(figure)
    return pd.DataFrame(rows)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulations", type=int, default=200)
    parser.add_argument(
        "--output", type=Path, default=Path("output/calibration"), help="for fits and the plot"
    )
    options = parser.parse_args(arguments)
    jobs = [
        {"model": name, "seed": seed, "tune": 200, "thin": 5}
        for seed in range(options.simulations)
        for name in MODELS
    ]
    store.run(fit, jobs, options.output)
    print(store.markdown(summarise(store.finished(jobs, options.output), options.output / "ranks.png")))


if __name__ == "__main__":
    main()
