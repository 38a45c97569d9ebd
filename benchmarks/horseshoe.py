"""What the horseshoe costs beside the regularised horseshoe: `python -m benchmarks.horseshoe`.

It gives effective samples per second. `benchmarks.grid` times gradients.
"""

import argparse
import itertools
import time
from functools import partial
from pathlib import Path

import arviz as az
import numpy as np
import nutpie
import pandas as pd
import pymc as pm
from scipy import stats

import predcp
from case_studies import store
from case_studies.datasets import add_data_argument
from case_studies.logistic.models import PRIORS
from case_studies.logistic.splits import Split, load
from case_studies.store import Record

_TALL = {"tall": 0.0, "tall, correlated": 0.4}
_FITS = {"breast": 10, "colon": 6, "tall": 3, "tall, correlated": 3}
_OURS = "horseshoe", "reparameterized"
_SETTINGS = {"chains": 2, "cores": 1, "tune": 400, "draws": 1000, "target_accept": 0.95}


def with_intercept(prior: str, data: Split) -> pm.Model:
    with pm.Model() as model:
        intercept = pm.Normal("intercept", 0, 2)
        beta = PRIORS[prior](data.X, **({} if prior == "regularised" else {"offset": intercept}))
        pm.Bernoulli("y", logit_p=intercept + pm.math.dot(data.X, beta), observed=data.y)
    return model


def tall(common: float, seed: int) -> Split:
    """5,000 rows and 15 columns, of which three matter. `common` is the columns' correlation."""
    rng = np.random.default_rng(seed)
    X = np.sqrt(1 - common) * rng.normal(size=(5000, 15)) + np.sqrt(common) * rng.normal(size=(5000, 1))
    y = X[:, :3] @ [1, -0.5, 0.2] - 0.7 > rng.logistic(size=len(X))
    return Split(X, y, X[:0], y[:0])


def sampling(folder: Path, job: Record) -> Record:
    """The least bulk ESS of the global scale and of 100 rows' predictors. The rivals take turns."""
    name, seed = job["data"], job["seed"]
    data = tall(_TALL[name], seed) if name in _TALL else load(name, seed, folder)
    models = {"regularised": with_intercept("regularised", data), "horseshoe": with_intercept("PredCP", data)}
    found, models["reparameterized"] = {}, predcp.reparameterize(models["horseshoe"])
    for label, model in models.items():
        sampler = nutpie.compile_pymc_model(model, var_names=["beta", "beta_sd", "intercept"])
        start = time.process_time()
        fit = nutpie.sample(sampler, **_SETTINGS, seed=seed, progress_bar=False)
        seconds, draws = time.process_time() - start, fit.posterior
        eta = draws.beta.to_numpy() @ data.X[:100].T + draws.intercept.to_numpy()[..., None]
        ess = az.ess(az.from_dict({"posterior": {"sd": draws.beta_sd.to_numpy(), "eta": eta}}))
        least = min(float(ess["sd"]), float(ess["eta"].min()))
        steps = int(fit.sample_stats.n_steps.sum() + fit.warmup_sample_stats.n_steps.sum())
        found[label] = [least / seconds, least / steps, int(fit.sample_stats.diverging.sum())]
    return found


def table(fits: pd.DataFrame) -> str:
    """Geometric means of paired ratios, with one standard error each way."""
    rows = []
    for (name, own), label in itertools.product(fits.groupby("data", sort=False), _OURS):
        ours, theirs = np.stack(own[label]), np.stack(own["regularised"])
        logs = np.log(ours[:, :2] / theirs[:, :2])
        mean, low, high = np.exp(logs.mean(axis=0) + np.outer([0, -1, 1], stats.sem(logs)))
        ratios = [f"{x:.2f} ({a:.2f} to {b:.2f})" for x, a, b in zip(mean, low, high, strict=True)]
        rows.append([name, label, len(own), *ratios, f"{ours[:, 2].sum():.0f} / {theirs[:, 2].sum():.0f}"])
    columns = ["data", "model", "fits", "ESS a second", "ESS a gradient", "divergences, ours / theirs"]
    return store.markdown(pd.DataFrame(rows, columns=columns))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    store.add_arguments(parser, Path("output/horseshoe"), quick="two fits of the first set")
    options = parser.parse_args()
    jobs = [{"data": name, "seed": seed} for name, count in _FITS.items() for seed in range(count)]
    jobs = jobs[:2] if options.quick else jobs
    print(table(store.complete(partial(sampling, options.data), jobs, options)))
