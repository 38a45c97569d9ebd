"""One fit, and what is recorded of it. Seconds are the processor time of this process."""

import time
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import arviz as az
import numpy as np
import nutpie
from scipy import special

from case_studies.logistic.advi import advi
from case_studies.logistic.models import RIVALS, build
from case_studies.logistic.splits import Split, load
from case_studies.logistic.swap import compiled, shared_sampler
from case_studies.store import Record

TARGET_ACCEPT = 0.95
_VI_DRAWS = 1000


def fit(job: Record, folder: Path) -> Record:
    data = load(job["data"], job["split"], folder)
    sampler = _sampler(job["data"], job["split"], job["prior"], folder)
    beta, record = (_mcmc if job["method"] == "MCMC" else _vi)(sampler, data, job)
    return record | {"log_likelihood": log_likelihood(beta, data.X_test, data.y_test)}


def log_likelihood(beta: np.ndarray, X: np.ndarray, y: np.ndarray) -> float:
    """The mean over rows of the log of the posterior predictive probability. `beta` has a row per draw."""
    by_draw = special.log_expit(np.where(y, 1, -1) * (beta @ X.T))
    return float(np.mean(special.logsumexp(by_draw, axis=0) - np.log(len(beta))))


def _mcmc(sampler: Any, data: Split, job: Record) -> tuple[np.ndarray, Record]:
    settings = {key: job[key] for key in ("tune", "draws", "chains")}
    start = time.process_time()
    trace = nutpie.sample(
        sampler, **settings, cores=1, seed=job["split"], target_accept=TARGET_ACCEPT, progress_bar=False
    )
    seconds = time.process_time() - start
    beta, stats = trace.posterior["beta"].to_numpy(), trace.sample_stats
    watched = az.from_dict(
        {"posterior": {"sd": trace.posterior["beta_sd"].to_numpy(), "eta": beta @ data.X.T}}
    )
    ess, r_hat = az.ess(watched), az.rhat(watched)
    return beta.reshape(-1, beta.shape[-1]), {
        "seconds": seconds,
        "gradients": int(stats["n_steps"].sum() + trace.warmup_sample_stats["n_steps"].sum()),
        "divergences": int(stats["diverging"].sum()),
        "at_depth_limit": float(stats["maxdepth_reached"].mean()),
        "ess_sd": float(ess["sd"]),
        "ess_predictor": float(ess["eta"].min()),
        "ess_median_row": float(ess["eta"].median()),
        "r_hat": max(float(r_hat["sd"]), float(r_hat["eta"].max())),
    }


def _vi(sampler: Any, data: Split, job: Record) -> tuple[np.ndarray, Record]:
    # These are the C functions that the sampler calls. Their Python forms would compile once more.
    as_pointer, size, shared = np.ctypeslib.as_ctypes, sampler.n_dim, sampler.user_data.ctypes.data
    names, slices, _ = sampler.shape_info

    def logp_and_gradient(x: np.ndarray) -> tuple[float, np.ndarray]:
        logp, gradient = np.empty(1), np.empty(size)
        if sampler.compiled_logp_func.ctypes(size, *map(as_pointer, (x, gradient, logp)), shared):
            raise FloatingPointError(f"The log density or its gradient is not finite, in {job}.")
        return logp[0], gradient

    def coefficients(x: np.ndarray) -> np.ndarray:
        values = np.empty(sampler.n_expanded)
        if sampler.compiled_expand_func.ctypes(size, len(values), as_pointer(x), as_pointer(values), shared):
            raise FloatingPointError(f"The coefficients could not be computed, in {job}.")
        return values[slices[names.index("beta")]].copy()

    rng, start = np.random.default_rng(job["split"]), time.process_time()
    mean, sd, elbo = advi(logp_and_gradient, sampler.initial_point_func(job["split"]), job["steps"], rng)
    record = {"seconds": time.process_time() - start, "elbo": float(elbo[-len(elbo) // 10 :].mean())}
    return np.array([coefficients(rng.normal(mean, sd)) for _ in range(_VI_DRAWS)]), record


@lru_cache(maxsize=1)
def _sampler(name: str, split: int, prior: str, folder: Path) -> Any:
    X, y, *_ = load(name, split, folder)
    if prior not in RIVALS:
        return shared_sampler(build(prior, X, y), X.shape)
    return _rival(prior, X.shape).with_data(X=X, labels=y)


@cache
def _rival(prior: str, shape: tuple[int, int]) -> Any:
    return compiled(build(prior, np.zeros(shape), np.zeros(shape[0]), swappable=True))
