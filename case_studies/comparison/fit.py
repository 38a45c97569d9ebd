"""One fit, and what is kept of it."""

import logging
import os
import tempfile
import warnings
from functools import cache
from pathlib import Path

import numpy as np

import predcp
from case_studies import multilevel_sets
from case_studies.comparison import budgets, protocol, rivals
from case_studies.comparison.score import log_densities, score
from case_studies.comparison.simulated import simulate
from case_studies.comparison.splits import Split, divide, in_other_units, split, with_groups_shuffled
from case_studies.multilevel_sets import MultilevelSet
from case_studies.store import Record

FAMILIES = {"normal": 1, "bernoulli": 2, "binomial": 2, "poisson": 3, "negative_binomial": 4}
FAMILIES |= {"gamma": 5, "beta": 6, "ordinal": 7}
_load = cache(multilevel_sets.load)


@cache
def program():
    for name in ("cmdstanpy", "bambi"):
        logging.getLogger(name).disabled = True  # The tables have the divergences.
    return predcp.stan.compile(Path(__file__).with_name("model.stan"))


def fit(job: Record) -> Record:
    record, start = {}, sum(os.times()[:4])  # CPU time, with that of Stan.
    if job["set"] in protocol.SIMULATED:
        whole, record["truth"] = simulate(job["set"], job["split"])
    elif job["set"].endswith(" shuffled"):
        whole = with_groups_shuffled(_load(job["set"].removesuffix(" shuffled")), job["split"])
    else:
        whole = _load(job["set"])
    whole = in_other_units(whole, job["units"])
    data = split(whole, *divide(whole, job["full"], job["split"]))
    with tempfile.TemporaryDirectory() as folder:
        result = program().sample(
            stan_data(whole, data, job["prior"]),
            chains=1,
            iter_warmup=job["warmup"],
            iter_sampling=job["draws"],
            inits=1,
            seed=1 + job["split"],
            show_progress=False,
            output_dir=folder,
        )
        draws = result.stan_variables()
    with np.errstate(over="ignore"):  # A rate beyond any float has a density of 0.
        densities = log_densities(data, draws, job["split"])
    record |= {
        "family": whole.family,
        "components": len(whole.terms),
        "slopes": [term.multiplier is not None for term in whole.terms],
        "divergent": int(result.divergences.sum()),
        "seconds": sum(os.times()[:4]) - start,
        "score": score(densities),
        "quantiles": data.unit * np.quantile(draws["sds"], [0.05, 0.5, 0.95], axis=0),
    }
    if job["prior"] == protocol.SCREEN:
        spread = budgets.spread(data.family, data.train.y, data.train.log_exposure)
        weights = budgets.weights(draws["moves"] ** 2, spread, draws["log_prior_on_kappa"])
        record["scores"] = score(densities, weights)
    return record


def stan_data(whole: MultilevelSet, data: Split, prior: str) -> Record:
    train, components = data.train, len(data.mean_v)
    width, on_kappa = np.ones(components), budgets.kappa_prior(data.family)
    if prior == "PredCP each":
        on_kappa = predcp.R2()
    elif prior in protocol.RIVALS:
        with warnings.catch_warnings(action="ignore"):  # Bambi says that it drops an ordinal intercept.
            width = rivals.widths(prior, whole, data.fitted) / data.unit
    return {
        "family": FAMILIES[data.family],
        "N": len(train.y),
        "classes": data.classes,
        "y": train.y,
        "trials": train.trials,
        "log_exposure": train.log_exposure,
        "D": train.design.shape[1] - len(data.component) - 1,
        "J": len(data.component),
        "K": components,
        "entries": train.design.nnz,
        "values": train.design.data,
        "columns": train.design.indices + 1,
        "starts": train.design.indptr + 1,
        "component": data.component + 1,
        "mean_v": data.mean_v,
        "scale_prior": 1 + [*protocol.RIVALS, protocol.OURS, protocol.SCREEN].index(prior),
        "width": width,
        "concentration": budgets.SCREEN_CONCENTRATION if prior == protocol.SCREEN else budgets.CONCENTRATION,
        "a": on_kappa.a,
        "b": on_kappa.b,
    }
