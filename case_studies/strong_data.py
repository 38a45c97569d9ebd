"""Check `auto_prior(model, "all")` by simulation: `python -m case_studies.strong_data`.

Each model is compiled once, so its prior and its coordinates are those of its first data set.
"""

import argparse
import logging
from pathlib import Path

import numpy as np
import nutpie
import pandas as pd
import pymc as pm
from scipy import special, stats

import predcp
from case_studies import store

ROWS = 300
RNG = np.random.default_rng(0)
COLUMNS = RNG.normal(size=(ROWS, 31))
RARE = np.column_stack([COLUMNS[:, :2], RNG.random((ROWS, 6)) < 0.03])

CASES = {
    "an R² of 0.99": ("normal", COLUMNS[:, :3], [8, -5, 3.2]),
    "nearly separable classes": ("bernoulli", COLUMNS[:, :3], [6, -4, 0]),
    "one large effect among thirty null ones": ("normal", COLUMNS, [1, *[0] * 30]),
    "the same, at 5 standard errors": ("normal", COLUMNS, [0.29, *[0] * 30]),
    "the same, for a yes or no": ("bernoulli", COLUMNS, [2, *[0] * 30]),
    "strong effects beside rare dummies": ("bernoulli", RARE, [3, -2, 3, 0, 0, 0, 0, 0]),
}
"""Each has a family, a design and the true coefficients. The residual sd is 1."""


def outcomes(family: str, eta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.normal(eta) if family == "normal" else rng.binomial(1, special.expit(eta))


def build(family: str, X: np.ndarray, y: np.ndarray, groups: np.ndarray | None = None) -> pm.Model:
    with pm.Model() as model:
        eta, y = pm.Normal("a") + X @ pm.Normal("b", shape=X.shape[1]), pm.Data("seen", y)
        if groups is not None:
            eta += pm.Normal("u", 0, pm.HalfNormal("sd"), shape=len(set(groups)))[groups]
        if family == "normal":
            pm.Normal("y", eta, pm.HalfNormal("sigma"), observed=y)
        else:
            pm.Bernoulli("y", logit_p=eta, observed=y)
    return predcp.auto_prior(model, "all")


def fit(compiled, y: np.ndarray, seed: int):
    return nutpie.sample(compiled.with_data(seen=y), chains=1, seed=seed, progress_bar=False)


def coverage(name: str, repeats: int) -> dict:
    """Return how often the central 90% intervals hold the coefficients that are not zero."""
    (family, X, beta), rng, covered, divergent = CASES[name], np.random.default_rng(1), [], 0
    model, large = build(family, X, outcomes(family, X @ beta, rng)), np.flatnonzero(beta)
    compiled = nutpie.compile_pymc_model(model, var_names=["b"])
    for seed in range(repeats):
        trace = fit(compiled, outcomes(family, X @ beta, rng), seed)
        low, high = np.quantile(trace["posterior"]["b"].to_numpy()[0], [0.05, 0.95], axis=0)
        covered.append(((low < beta) & (beta < high))[large])
        divergent += int(trace["sample_stats"]["diverging"].sum())
    shares = ", ".join(f"{x:.0%}" for x in np.mean(covered, axis=0))
    return {"case": name, "covered": shares, "divergences in 1,000 draws": f"{divergent / repeats:.2f}"}


def calibration(family: str, repeats: int) -> dict:
    """Return the p-values of χ² tests that the truth has a uniform rank among 99 thinned draws."""
    rng, rows = np.random.default_rng(2), np.arange(60)
    X = np.column_stack([COLUMNS[:60, 0] + 5, np.eye(3)[rows % 3, 1:]])
    model = build(family, X, outcomes(family, X[:, 0] - 5, rng), rows // 10)
    names = [x.name for x in model.free_RVs if x.name != "u"]
    *truths, data = pm.draw([model[x] for x in (*names, "y")], repeats, random_seed=0)
    compiled, ranks, divergent = nutpie.compile_pymc_model(model, var_names=names), [], 0
    for i in range(repeats):
        trace = fit(compiled, data[i], i)
        draws = (trace["posterior"][x].to_numpy()[0, 10::10] for x in names)
        ranks.append(np.hstack([np.sum(x < y[i], axis=0) for x, y in zip(draws, truths, strict=True)]))
        divergent += int(trace["sample_stats"]["diverging"].sum())
    labels = [name for name in names for _ in range(3 if name == "b" else 1)]
    found = pd.Series(
        [stats.chisquare(np.bincount(x // 10, minlength=10)).pvalue for x in np.transpose(ranks)], labels
    )
    by_name = found.groupby(level=0, sort=False).agg(lambda x: ", ".join(f"{p:.2g}" for p in x))
    return {"family": family, **by_name, "divergences in 1,000 draws": f"{divergent / repeats:.2f}"}


def run(job: store.Record) -> store.Record:
    logging.getLogger("pymc").setLevel(logging.WARNING)
    return {"row": (coverage if job["name"] in CASES else calibration)(job["name"], job["repeats"])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    store.add_arguments(parser, Path("output/strong_data"), "ten data sets for each case")
    options = parser.parse_args()
    for names in CASES, ["normal", "bernoulli"]:
        jobs = [{"name": name, "repeats": 10 if options.quick else 200} for name in names]
        print(store.markdown(pd.DataFrame([*store.complete(run, jobs, options)["row"]])), end="\n\n")


if __name__ == "__main__":
    main()
