"""One fit, and its held-out log score."""

import logging
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
from scipy import special, stats

import predcp
from case_studies.defaults import plan
from case_studies.defaults.splits import Rows, Split, load, split
from case_studies.store import Record

FAMILIES = {"normal": 1, "bernoulli": 2, "binomial": 2, "poisson": 3, "negative_binomial": 4, "gamma": 5}
NEW_GROUPS = 8
"""How many times a new group's effect is drawn for each posterior draw."""


@cache
def program():
    logging.getLogger("cmdstanpy").disabled = True  # The tables have the divergences.
    return predcp.stan.compile(Path(__file__).with_name("model.stan"))


def fit(job: Record) -> Record:
    data = split(load(job["set"], job["link"]), job["rows"], job["split"])
    screening = job["prior"] == plan.SCREEN
    with tempfile.TemporaryDirectory() as folder:
        result = program().sample(
            stan_data(data, job["prior"], job.get("candidates", [])),
            chains=1,
            iter_warmup=job["draws"],
            iter_sampling=job["draws"] * (3 if screening else 1),
            inits=1,
            seed=1 + job["split"],
            show_progress=False,
            output_dir=folder,
        )
        draws = result.stan_variables()
    densities = log_densities(data, draws, job["split"])
    record = {"divergent": int(result.divergences.sum()), "score": score(densities)}
    if screening:
        weights = special.softmax(draws["log_weight"], axis=0).T
        record |= {"scores": score(densities, weights), "effective": 1 / np.sum(weights**2, axis=1)}
    return record


def stan_data(data: Split, prior: str, candidates: list[str]) -> Record:
    train, others = data.train, [*plan.RIVALS, plan.SCREEN]
    budgets = [plan.Budget.named(name) for name in (candidates if prior in others else [prior])]
    components = train.unseen.shape[1]
    return {
        "family": FAMILIES[data.family],
        "N": len(train.y),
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
        "mean_v": np.ones(components),
        "scale_prior": 1 + [*others, prior].index(prior),
        "budgets": len(budgets),
        "fixed_offset": matching_offset(data.family, train),
    } | {field: [getattr(budget, field) for budget in budgets] for field in plan.Budget._fields}


def matching_offset(family: str, rows: Rows) -> float:
    """The link of the mean response, with half an event added so that it is finite."""
    if family in ("bernoulli", "binomial"):
        return special.logit((rows.y.sum() + 0.5) / (rows.trials.sum() + 1))
    return 0.0 if family == "normal" else np.log((rows.y.sum() + 0.5) / len(rows.y))


def log_densities(data: Split, draws: dict[str, np.ndarray], seed: int) -> np.ndarray:
    """Draws by held-out rows, with the effects of new groups drawn from their prior and averaged out."""
    test, sds, extra = data.test, draws["sds"], draws.get("extra")
    coefficients = np.hstack([draws["beta"], sds[:, data.component] * draws["z"]])
    eta = (test.design @ coefficients.T).T + test.log_exposure
    result = _log_likelihood(data.family, test.y, test.trials, eta, extra)

    new = test.unseen.any(axis=1)
    spread = np.sqrt(sds**2 @ test.unseen[new].T ** 2)
    jitter = np.random.default_rng(seed).uniform(size=spread.shape)
    noise = special.ndtri(
        (np.arange(NEW_GROUPS)[:, None, None] + jitter) / NEW_GROUPS
    )  # One from each stratum.
    each = _log_likelihood(data.family, test.y[new], test.trials[new], eta[:, new] + spread * noise, extra)
    result[:, new] = _log_mean_exp(each)
    return result


def score(densities: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """The mean over rows of the log predictive density, for each row of `weights` on the draws."""
    return _log_mean_exp(densities, weights).mean(axis=-1)


def _log_mean_exp(x: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    top = x.max(axis=0)
    relative = np.exp(x - top)
    return top + np.log(relative.mean(axis=0) if weights is None else weights @ relative)


def _log_likelihood(family: str, y: np.ndarray, trials: np.ndarray, eta: np.ndarray, extra) -> np.ndarray:
    """Written in η, since SciPy's forms take a mean, which rounds to its bounds under the widest priors."""
    if family == "normal":
        return stats.norm.logpdf(y, eta, extra)
    if family == "poisson":
        return y * eta - np.exp(eta) - special.gammaln(y + 1)
    if family == "gamma":
        return stats.loggamma.logpdf(np.log(y * extra) - eta, extra) - np.log(y)
    if family == "negative_binomial":
        eta, trials = eta - np.log(extra), y + extra
        ways = -np.log(trials) - special.betaln(extra, y + 1)
    else:
        ways = np.log(special.comb(trials, y))
    return ways + y * eta - trials * np.logaddexp(0, eta)
