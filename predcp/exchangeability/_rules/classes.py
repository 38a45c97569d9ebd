"""Define a prediction among finitely many classes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from predcp.exchangeability._caller import UnusableAnswer


@dataclass(frozen=True, eq=False)
class ClassProbabilities:
    classes: np.ndarray
    """They are in increasing order."""
    mass: np.ndarray
    """Its axes are rows and classes."""

    def logpmf(self, y: Any) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.mass[np.arange(len(self.mass)), labels_of(self.classes, y)])

    def rvs(self, size: Any = None, random_state: Any = None) -> np.ndarray:
        uniform = np.random.default_rng(random_state).random(size or len(self.mass))
        return self.classes[(uniform[..., None] >= self.mass.cumsum(axis=1)[:, :-1]).sum(axis=-1)]


def labels_of(classes: np.ndarray, y: Any) -> np.ndarray:
    labels = np.minimum(np.searchsorted(classes, y), len(classes) - 1)
    if (unknown := np.asarray(y)[classes[labels] != y]).size:
        raise UnusableAnswer(f"met y = {unknown.min()}, which is not in classes. Pass classes=np.unique(y)")
    return labels


def by_succession(counts: np.ndarray) -> np.ndarray:
    """Return (count + 1)/(n + K), Laplace's rule, which stands in where a classifier has nothing to say."""
    return (counts + 1) / (counts + 1).sum()
