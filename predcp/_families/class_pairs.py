"""Write a softmax likelihood as rows with one predictor each, one for every pair of an observation's classes.

If the logits move by δ, the KL divergence is at first Var_p(δ)/2, and Var_p(δ) = Σ p_c·p_d·(δ_d − δ_c)² over
c < d. So with η_d − η_c as a row's predictor, κ is right however the classes' effects are correlated.
An observation's rows are next to each other, and cannot be parted, since p depends on them all.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor.random.basic import MultinomialRV
from scipy import optimize, special

from predcp._backend import Array, inputs, xp
from predcp._backend.graphs import evaluate
from predcp._backend.ops import Refusal, shape_of
from predcp._backend.row_means import weighted_sum
from predcp._families.binomial import whole
from predcp._likelihood.family import Family, parameter
from predcp._likelihood.links import LOGIT

MOST_ROWS = 5_000_000

several = partial(inputs.count, least=2)

_broadcast = xp.either(np.broadcast_to, pt.broadcast_to)


class ClassPairs(Family, named=False):
    """Users ask for the `Categorical` or the `Multinomial`."""

    name, link = "categorical", LOGIT

    classes: int = parameter("their number", several, shared=True)
    trials: Array = parameter("the number of trials", whole)

    @property
    def pairs(self) -> int:
        return self.classes * (self.classes - 1) // 2

    @property
    def rows_per_observation(self) -> int:
        return self.pairs

    def log_information(self, eta: Array) -> Array:
        """Return log(trials·pairs·p_c·p_d), so that a mean over rows is one over observations."""
        logits = self._logits(eta)
        first, second = self.of_pairs(logits - xp.trailing(xp.logsumexp(logits, axis=-1)))
        by_row = (
            (first + second).ravel() if np.ndim(eta) else xp.logsumexp(first + second) - np.log(self.pairs)
        )
        return xp.log(self.trials * self.pairs) + by_row

    def of_pairs(self, by_class: Array) -> tuple[Array, Array]:
        """Return the values of each pair's two classes, along the last axis."""
        first, second = np.triu_indices(self.classes, 1)
        return by_class[..., first], by_class[..., second]

    def differences(self, by_class: Array) -> Array:
        first, second = self.of_pairs(by_class)
        return second - first

    def check_size(self, observations: int) -> None:
        if observations * self.pairs > MOST_ROWS:
            raise Refusal(
                f"each of {observations:,} observations has {self.pairs:,} pairs of classes, and at most "
                f"{MOST_ROWS:,} can be held in all"
            )

    def table(self, values: Any, name: str) -> Array:
        """Check a number, one value for each class, or a table of those. Return a table."""
        values = inputs.array(values, name)
        shape = shape_of(values)
        if len(shape) > 2 or 0 in shape or shape[-1:] not in [(), (self.classes,)]:
            raise ValueError(
                f"{name} has shape {shape}, but there are {self.classes} classes. Pass a number, one value "
                "for each class, or a table of rows by classes."
            )
        return _broadcast(values, (shape[0] if len(shape) == 2 else 1, self.classes))

    def given_offset(self, offset: Any, rows: int) -> Array:
        logits, observations = self.table(offset, "offset"), rows // self.pairs
        if inputs.length(logits) != 1:
            inputs.check_length(logits, "offset", observations, "row")
        return _broadcast(self.differences(logits), (observations, self.pairs)).ravel()

    def typical_rows(self, weights: Array, fixed: Array, shift: Array) -> tuple[Array, Array]:
        """Return weights that sum to 1, and the offset when each class's shift gives way to its mean."""
        if np.ndim(shift):
            shift = weighted_sum(shift, weights * self.pairs, self.pairs, self.classes - 1)
            shift = pt.atleast_1d(shift)
        weights, fixed = weights[:: self.pairs], self._logits(fixed)
        if (fixed == fixed[0]).all():
            weights, fixed = np.array([1 / self.pairs]), fixed[:1]
        elif not xp.is_symbolic(weights):
            fixed, row = np.unique(fixed, axis=0, return_inverse=True)
            weights = np.bincount(row, weights)
        return weights.repeat(self.pairs), self.differences(fixed + self._from_first(shift)).ravel()

    def response(self, op: Any, y: Array) -> Array:
        """Return the differences of the classes' counts."""
        counts = y if isinstance(op, MultinomialRV) else pt.eq(y[..., None], np.arange(self.classes))
        self.check_size(int(np.prod(shape_of(counts)[:-1])))
        return self.differences(counts.astype("float64"))

    def score(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """Each pair has its share of the slopes in the logits, times the number of pairs."""
        expected = self.trials * self.differences(special.softmax(self._logits(eta), axis=-1)).ravel()
        return (y - expected) * self.pairs / self.classes

    def residual(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return self.score(y, eta) * xp.bounded_exp(-self.log_information(eta))

    def per_trial(self) -> tuple[Family, Array]:
        return replace(self, trials=np.float64(1)), self.trials

    def matching_offset(self, y: np.ndarray, known: Array) -> Array:
        """Give each class the intercept that matches its count. One that was never seen has half a count."""
        trials = np.broadcast_to(evaluate(pt.as_tensor(self.trials)), y.shape)[:: self.pairs]
        over_first, logits = self._logits(y).sum(axis=0), self._logits(np.broadcast_to(known, y.shape))
        seen = np.maximum(over_first + (trials.sum() - over_first.sum()) / self.classes, 0.5)
        share, weights = seen / seen.sum(), trials / trials.sum()

        def loss(a: np.ndarray) -> tuple[float, np.ndarray]:
            value = weights @ special.logsumexp(logits + a, axis=1) - share @ a
            return value, weights @ special.softmax(logits + a, axis=1) - share

        intercepts = optimize.minimize(loss, np.log(share) - weights @ logits, jac=True, tol=1e-9).x
        return self.differences(logits + intercepts).ravel()

    def _logits(self, eta: Array) -> Array:
        """Return the logits by observation and class. The first class has 0, and is in the first pairs."""
        table = eta.reshape((-1, self.pairs))[:, : self.classes - 1] if np.ndim(eta) else eta
        return self._from_first(table)

    def _from_first(self, others: Array) -> Array:
        """Put the first class's 0 before the others' values, or before a value that they share."""
        others = others if np.ndim(others) else others * np.ones((1, self.classes - 1))
        return others[..., np.arange(-1, self.classes - 1)] * (np.arange(self.classes) > 0)
