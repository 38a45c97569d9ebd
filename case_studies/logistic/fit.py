"""One fit, and what is recorded of it. Seconds are the processor time of this process."""

import time
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import arviz as az
import numpy as np
import nutpie
import pymc as pm
import pytensor.tensor as pt
from scipy import special, stats

import predcp
from case_studies.logistic import jumps
from case_studies.logistic.advi import advi
from case_studies.logistic.models import WITH_SLAB, build, rival_scale
from case_studies.logistic.splits import Split, load
from case_studies.logistic.swap import position, shared_sampler
from case_studies.store import Record

TARGET_ACCEPT = 0.95
_VI_DRAWS = 1000


def fit(job: Record, folder: Path) -> Record:
    method = {"MCMC": _nuts, "VI": _vi, "jumps": _jumps}[job["method"]]
    return method(load(job["data"], job["split"], folder), job, folder)


def log_likelihood(
    beta: np.ndarray, X: np.ndarray, y: np.ndarray, weights: np.ndarray | None = None
) -> float:
    """The mean over rows of the log of the posterior predictive probability. `beta` has a row per draw."""
    by_draw = special.log_expit(np.where(y, 1, -1) * (beta @ X.T))
    share = 1 / len(beta) if weights is None else weights[:, None]
    return float(np.mean(special.logsumexp(by_draw, axis=0, b=share)))


def _nuts(data: Split, job: Record, folder: Path) -> Record:
    sampler = shared_sampler(build(job["prior"], data.X, data.y), data.X)
    settings = {key: job[key] for key in ("tune", "draws", "chains")}
    start = time.process_time()
    trace = nutpie.sample(
        sampler, **settings, cores=1, seed=job["split"], target_accept=TARGET_ACCEPT, progress_bar=False
    )
    seconds, steps = time.process_time() - start, trace.sample_stats
    return _summary(trace.posterior["beta"].to_numpy(), trace.posterior["beta_sd"].to_numpy(), data) | {
        "seconds": seconds,
        "gradients": int(steps["n_steps"].sum() + trace.warmup_sample_stats["n_steps"].sum()),
        "divergences": int(steps["diverging"].sum()),
        "at_depth_limit": float(steps["maxdepth_reached"].mean()),
    }


def _summary(beta: np.ndarray, sd: np.ndarray, data: Split, weights: np.ndarray | None = None) -> Record:
    """Of draws by chain. The weights, if any, apply to the log-likelihood alone."""
    watched = az.from_dict({"posterior": {"sd": sd, "eta": beta @ data.X.T}})
    ess, r_hat = az.ess(watched), az.rhat(watched)
    return {
        "ess_sd": float(ess["sd"]),
        "ess_predictor": float(ess["eta"].min()),
        "ess_median_row": float(ess["eta"].median()),
        "r_hat": max(float(r_hat["sd"]), float(r_hat["eta"].max())),
        "log_likelihood": log_likelihood(np.concatenate(beta), data.X_test, data.y_test, weights),
    }


def _jumps(data: Split, job: Record, folder: Path) -> Record:
    """The regularised horseshoe's draws serve PredCP too, weighted by the ratio of the two priors."""
    draws = _jump_draws(folder, *(job[key] for key in ("data", "split", "chains", "tune", "draws", "thin")))
    log_weights = np.zeros(draws.sd.size)
    if divergence := WITH_SLAB[job["prior"]]:
        log_prior = _log_prior(divergence, data.X.shape)
        pairs = zip(np.concatenate(draws.local), draws.sd.flat, strict=True)
        log_weights += [log_prior(data.X, local, sd) for local, sd in pairs]
        log_weights -= stats.halfcauchy.logpdf(draws.sd.ravel(), scale=rival_scale(*data.X.shape))
    weights = special.softmax(log_weights)
    return _summary(draws.beta, draws.sd, data, weights) | {"ess_weights": float(1 / (weights @ weights))}


@cache
def _log_prior(divergence: str, shape: tuple[int, int]) -> Callable[..., np.ndarray]:
    X, local, sd = pt.dmatrix(shape=shape), pt.dvector(shape=shape[1:]), pt.dscalar()
    prior = predcp.PredCP.dist(predcp.GLM(X, "bernoulli", scales=local), on="sd", divergence=divergence)
    return pm.compile([X, local, sd], pm.logp(prior, sd))


@lru_cache(maxsize=1)
def _jump_draws(folder: Path, name: str, split: int, chains: int, *lengths: int) -> jumps.Draws:
    X, y, *_ = load(name, split, folder)
    found = [jumps.chain(X, y, *lengths, rng=rng) for rng in np.random.default_rng(split).spawn(chains)]
    return jumps.Draws(*map(np.stack, zip(*found, strict=True)))


def _vi(data: Split, job: Record, folder: Path) -> Record:
    model = build(job["prior"], data.X, data.y)
    sampler = shared_sampler(model, data.X)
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

    def climb(start: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray, float]:
        # Every start meets the same noise, which therefore cancels when their ELBOs are compared.
        mean, sd, elbo = advi(logp_and_gradient, start, steps, np.random.default_rng(job["split"]))
        return mean, sd, float(elbo[-steps // 3 :].mean())

    starts = [position(model, values) for values in _sparse_starts(data)]
    best = int(np.argmax([climb(start, job["trial_steps"])[2] for start in starts]))
    mean, sd, elbo = climb(starts[best], job["steps"])
    rng = np.random.default_rng([job["split"], 1])
    beta = np.array([coefficients(rng.normal(mean, sd)) for _ in range(_VI_DRAWS)])
    return {"start": best, "elbo": elbo, "log_likelihood": log_likelihood(beta, data.X_test, data.y_test)}


def _sparse_starts(data: Split) -> Iterator[dict[str, Any]]:
    """With none, one and two of the columns that agree best with y at ±1, and the others at zero.

    On a wide set, all coefficients near zero is a local optimum that the ELBO's gradient never leaves.
    """
    score, columns = data.X.T @ (data.y - 0.5), data.X.shape[1]
    rank = np.argsort(np.argsort(-np.abs(score)))
    for count in range(3):
        local, z = np.where(rank < count, columns, 1.0), (rank < count) * np.sign(score)
        yield {"beta_local": local, "beta_sd": 1 / columns, "beta_z": z}
