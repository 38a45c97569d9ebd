"""Training and test rows."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from case_studies.datasets import classification

TRAINING_ROWS = {"allaml": 51, "colon": 44, "breast": 82, "generated": 40}


class Split(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray


def split(X: np.ndarray, y: np.ndarray, training_rows: int, seed: int) -> Split:
    """Split at random, and standardise on the training rows. A column that is constant there is zero."""
    train, test = np.split(np.random.default_rng(seed).permutation(len(y)), [training_rows])
    sd = X[train].std(axis=0)
    X = (X - X[train].mean(axis=0)) / np.where(sd > 0, sd, np.inf)
    return Split(X[train], y[train], X[test], y[test])


def load(name: str, seed: int, folder: Path) -> Split:
    X, y = _generated() if name == "generated" else classification(name, folder)
    return split(X, y, TRAINING_ROWS[name], seed)


def _generated() -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 4))
    return X, 4 * X[:, 0] > rng.logistic(size=len(X))
