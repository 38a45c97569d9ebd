"""How often the checks reject rules that have a property, and rules that lack it.

Run `python -m benchmarks.exchangeability_calibration`. Each run is saved as it finishes, so it resumes.
"""

import argparse
import warnings
from functools import cache, partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

from case_studies import store
from case_studies.exchangeability import linear_model, task
from case_studies.store import Record
from predcp import exchangeability
from predcp.exchangeability import _order_test
from tests.exchangeability import rules

ROWS = 20
STUDY_Y, STUDY_X = linear_model.simulate(np.random.default_rng(0).spawn(2)[1], task.ROWS)
"""The data of `case_studies.exchangeability`."""
SMALL = {"permutations": 10, "replicates": 2}
PROPERTY_RULES = {
    "exact Bayes, by 100 draws": rules.sampled_mean,
    "a coin that forgets": rules.smoothed_coin,
    "a Markov chain": rules.markov_coin,
    "a plug-in mean": rules.plug_in,
}


def simulate(rng, prior_sd=1.0):
    """Data from the rule's own model: μ ~ N(0, prior_sd²) and y ~ N(μ, 1)."""
    return rng.normal(prior_sd * rng.normal(), 1.0, ROWS)


def normal_mean(prior_sd, power, rng):
    rule = partial(rules.sampled_mean, power=power, draws=1000, prior_sd=prior_sd)
    return exchangeability.check(rule, simulate(rng, prior_sd), seed=rng)


def independent_draws(fresh, design, rng):
    y, X = linear_model.simulate(rng, task.ROWS) if fresh else (STUDY_Y, STUDY_X)
    rule = exchangeability.from_sequence(partial(linear_model.by_draws, X, 300))
    return exchangeability.check(rule, y, X, **design, seed=rng)


@cache
def _nuts_rule():
    return exchangeability.from_pymc(linear_model.model(STUDY_Y, STUDY_X), STUDY_X, draws=600, tune=300)


def nuts(rng):
    """Ten rows with a new y. Three are among the largest ten, since such rows make the noise uneven."""
    by_size = np.argsort(-(STUDY_X**2).sum(axis=1))
    X = STUDY_X[[*rng.permutation(by_size[:10])[:3], *rng.permutation(by_size[10:])[:7]]]
    y = X @ rng.normal(0, 0.5, X.shape[1]) + rng.normal(size=len(X))
    return exchangeability.check(_nuts_rule(), y, X, **SMALL, seed=rng)


VERDICTS = {
    "mean": {
        f"a normal mean, prior sd {sd}, power {power}": partial(normal_mean, sd, power)
        for sd in (3, 1)
        for power in (1, 0.7)
    },
    "draws": {
        "independent draws, the study's data, 10 × 2": partial(independent_draws, False, SMALL),
        "independent draws, the study's data": partial(independent_draws, False, {}),
        "independent draws, new data": partial(independent_draws, True, {}),
    },
    "nuts": {"NUTS, 10 rows, 10 × 2": nuts},
}


def properties(rule, rng):
    """These use fewer paths than the default, which lowers their power and leaves their level alone."""
    past = rng.integers(2, size=4) if "coin" in rule.__name__ else simulate(rng)[:4]
    return {
        "c.i.d.": exchangeability.check_cid(rule, past, paths=50, horizon=4, seed=rng).rejected,
        "stationary": exchangeability.check_stationary(rule, paths=100, gap=4, seed=rng).rejected,
        "spreadable": exchangeability.check_spreadable(rule, paths=100, gap=4, seed=rng).rejected,
    }


def run(job: Record) -> Record:
    rng = np.random.default_rng([ROWS, job["seed"]])
    if job["part"] == "properties":
        return properties(PROPERTY_RULES[job["rule"]], rng)
    record, shuffled = {}, _order_test._shuffled

    def noted(*arguments):
        record["permuted"] = shuffled(*arguments)
        return record["permuted"]

    # A few draws in a thousand diverge.
    with warnings.catch_warnings(action="ignore"), patch.object(_order_test, "_shuffled", noted):
        result = VERDICTS[job["part"]][job["rule"]](rng)
    return record | {x: getattr(result, x) for x in ("noise_floor", "order_variance", "p_value", "verdict")}


def verdict_row(runs: pd.DataFrame) -> Record:
    return {
        "noise floor": f"{runs.noise_floor.median():.2g}",
        "due to order": f"{runs.order_variance.median():.2g}",
        "p < 0.05": f"{(runs.p_value < 0.05).mean():.1%}",
        "by permuting the runs alone": f"{(runs.permuted < 0.05).mean():.1%}",
        '"not exchangeable"': f"{(runs.verdict == 'not exchangeable').mean():.1%}",
    }


def property_row(runs: pd.DataFrame) -> Record:
    return {name: f"{runs[name].mean():.1%}" for name in ("c.i.d.", "stationary", "spreadable")}


if __name__ == "__main__":
    parts = VERDICTS | {"properties": PROPERTY_RULES}
    parser = argparse.ArgumentParser(description=__doc__)
    store.add_arguments(parser, Path("output/exchangeability-calibration"), quick="two runs of each")
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    for part in options.parts:
        seeds = range(2 if options.quick else options.runs)
        jobs = [{"part": part, "rule": rule, "seed": seed} for rule in parts[part] for seed in seeds]
        row = property_row if part == "properties" else verdict_row
        by_rule = store.complete(run, jobs, options).groupby("rule", sort=False)
        table = pd.DataFrame([{"rule": rule, "runs": len(runs)} | row(runs) for rule, runs in by_rule])
        print(store.markdown(table), end="\n\n", flush=True)
