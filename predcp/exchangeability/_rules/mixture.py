"""Define predictive distributions that average others with equal weights."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from predcp.exchangeability import _caller


@dataclass(eq=False, repr=False)
class Mixture(ABC):
    """`rows` is the number of rows to be predicted, or None without features."""

    rows: int | None
    diagnostics: Mapping[str, int]

    @abstractmethod
    def _log_densities(self, y: np.ndarray) -> np.ndarray:
        """Return log densities by component and value. With features there is one value for each row."""

    @abstractmethod
    def _draw(self, rng: np.random.Generator) -> np.ndarray:
        """Draw one value for each row, or just one without features. Each picks a component of its own."""

    def logpdf(self, y: Any) -> np.ndarray:
        """Return the log density, or for discrete outcomes the log mass."""
        y = np.asarray(y)
        if self.rows is not None:
            y = np.broadcast_to(y, np.broadcast_shapes(y.shape, (self.rows,)))
        vectors = y.reshape(-1, self.rows or y.size)
        return np.array([_log_mean_exp(self._log_densities(vector)) for vector in vectors]).reshape(y.shape)

    def rvs(self, size: Any = None, random_state: Any = None) -> np.ndarray:
        """As in SciPy, `size` is the shape of the result, so with features it ends in the number of rows."""
        rng, each = np.random.default_rng(random_state), () if self.rows is None else (self.rows,)
        shape = np.broadcast_shapes(each, () if size is None else size)
        draws = [self._draw(rng) for _ in range(int(np.prod(shape)) // (self.rows or 1))]
        return np.reshape(draws, shape)[()]


class Average(Mixture):
    def __init__(self, parts: list[Any], rows: int | None) -> None:
        diagnostics: Counter[str] = Counter()
        for part in parts:
            diagnostics.update(_caller.diagnostics(part))
        super().__init__(rows, diagnostics)
        self._parts = parts

    def _log_densities(self, y: np.ndarray) -> np.ndarray:
        return np.array([_caller.log_scores(part, y, by_row=self.rows is not None) for part in self._parts])

    def _draw(self, rng: np.random.Generator) -> np.ndarray:
        chosen = rng.integers(len(self._parts), size=self.rows or 1)
        draws = (np.broadcast_to(_caller.variates(self._parts[part], rng), chosen.shape) for part in chosen)
        return np.array([values[row] for row, values in enumerate(draws)])


def _log_mean_exp(values: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):  # The caller reports a NaN, with its place.
        return np.logaddexp.reduce(values, axis=0) - np.log(len(values))
