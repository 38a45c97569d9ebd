"""One fit: a data set, a split, a prior and a depth."""

from pathlib import Path

import numpy as np
from scipy import optimize, special, stats
from sklearn.datasets import make_friedman1
from sklearn.preprocessing import StandardScaler

from case_studies import datasets
from case_studies.store import Record
from case_studies.uci import network

KL_WEIGHT = 0.1
"""At full weight, mean-field inference prunes these networks to a linear model."""
_VALIDATION_SHARE = 0.2


def load(name: str, folder: Path) -> tuple[np.ndarray, np.ndarray]:
    if name == "generated":
        return make_friedman1(300, 6, noise=1.0, random_state=0)
    table = np.loadtxt(datasets.fetch(f"uci/{name}.txt", folder))
    return table[:, :-1], table[:, -1]


def standard_split(rows: int, split: int) -> tuple[np.ndarray, np.ndarray]:
    """The training and test rows of Hernández-Lobato and Adams (2015), in shuffled order."""
    rng = np.random.RandomState(1)
    orders = [rng.choice(range(rows), rows, replace=False) for _ in range(split + 1)]
    return tuple(np.split(orders[-1], [round(0.9 * rows)]))


def fit(folder: Path, job: Record) -> Record:
    X, y = load(job["data"], folder)
    train, test = standard_split(len(y), job["split"])
    X = StandardScaler().fit(X[train]).transform(X)
    unit = y[train].std()
    y = (y - y[train].mean()) / unit
    settings = {name: job[name] for name in ("prior", "depth", "steps")} | {"seed": job["split"]}

    weight, *others = np.atleast_1d(job["kl_weight"]).tolist()
    noise_factor = 1.0
    if job["calibrate"]:
        weight, noise_factor = _validate(X[train], y[train], [weight, *others], settings)
    result = network.fit(X[train], y[train], len(train), X[test], kl_weight=weight, **settings)
    sigma = result.sigma * noise_factor
    errors = (result.predictions.mean(axis=0) - y[test]) * unit
    return {
        "rmse": np.sqrt(np.mean(errors**2)),
        "mae": np.mean(np.abs(errors)),
        "log_likelihood": log_likelihood(y[test], result.predictions, sigma) - np.log(unit),
        "kappa": result.kappa,
        "chosen_weight": weight,
    }


def log_likelihood(y: np.ndarray, predictions: np.ndarray, sigma: float) -> float:
    """The mean over rows of the log predictive density, which is a mixture over the draws."""
    return special.logsumexp(stats.norm.logpdf(y, predictions, sigma), axis=0, b=1 / len(predictions)).mean()


def _validate(X: np.ndarray, y: np.ndarray, weights: list[float], settings: Record) -> tuple[float, float]:
    """Hold training rows back. Return the KL weight that predicts them best, and a factor for the noise sd.

    With the KL term weighted down, the fitted noise sd is too small.
    """
    kept = round((1 - _VALIDATION_SHARE) * len(y))
    trials = {weight: network.fit(X, y, kept, X[kept:], kl_weight=weight, **settings) for weight in weights}
    best = min(trials, key=lambda weight: np.sum((trials[weight].predictions.mean(axis=0) - y[kept:]) ** 2))
    return best, _best_sigma(y[kept:], trials[best].predictions) / trials[best].sigma


def _best_sigma(y: np.ndarray, predictions: np.ndarray) -> float:
    best = optimize.minimize_scalar(lambda t: -log_likelihood(y, predictions, np.exp(t)), bounds=(-7, 1))
    return np.exp(best.x)
