"""Compute how much a move of each row's predictor counts towards κ, at one draw."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from predcp._backend.ops import broadcast, shape_of
from predcp._backend.row_means import fixed_and_random
from predcp._backend.tree import SymbolicTree
from predcp._description import Likelihood
from predcp._families import Family
from predcp._families.class_pairs import ClassPairs
from predcp._reference.pooled import STANDARD, share_a_curve

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(6)


@dataclass(frozen=True, eq=False)
class ObservedRows(SymbolicTree):
    """This holds one observed variable's rows, flat. Its methods take the random part of the predictor."""

    family: Family
    fixed: np.ndarray
    """It is kept out of every difference, since the log of no exposure is infinite."""

    @classmethod
    def of(cls, likelihood: Likelihood, family: Family) -> tuple[Self, TensorVariable]:
        """Also return the random part of the predictor."""

        def by_row(x: TensorVariable) -> TensorVariable:
            return broadcast(pt.as_tensor(x), likelihood.shape).ravel()

        fixed, random = fixed_and_random(likelihood.predictor)
        family = family.mapped(lambda x: pt.reshape(x, ()) if _is_one_number(x) else by_row(x)).checked()
        return cls(family, np.broadcast_to(fixed, likelihood.shape).ravel()), by_row(random)

    @property
    def width(self) -> int:
        return self.family.rows_per_observation

    @property
    def observations(self) -> int:
        return len(self.fixed) // self.width

    @property
    def trials(self) -> np.ndarray:
        """Return each row's trials times its weight."""
        return np.broadcast_to(self.family.per_trial()[1], self.fixed.shape).astype(float)

    def information(self, eta: np.ndarray) -> np.ndarray:
        return np.exp(self.family.log_information(self.fixed + eta)) * np.ones(len(self.fixed))

    def typical(self, eta: np.ndarray) -> np.ndarray:
        mean = np.average(eta.reshape(-1, self.width), axis=0, weights=self.trials[:: self.width])
        return np.resize(mean, len(eta))

    def refitted(self, reference: np.ndarray, fitted: np.ndarray) -> np.ndarray:
        """Shift the reference by as much as its intercept would move if it were fitted without components.

        A prior that is not given the intercept assumes a fixed offset in its place. The fitted intercept is
        no match for that, since it trades off against the mean of the effects. Newton's method zeroes the sum
        over rows of the information's integral from the reference to the fit: under a canonical link, the
        score.
        """
        ways = np.ones((1, 1))
        if isinstance(pairs := self.family.unweighted()[0], ClassPairs):
            ways = pairs.differences(np.eye(pairs.classes)[1:])

        def totals(x: np.ndarray) -> np.ndarray:
            return x.reshape(-1, self.width).sum(axis=0)

        for _ in range(20 * self.family.needs_offset):
            gap = fitted - reference
            along = [self.information(reference + gap * (node + 1) / 2) for node in _NODES]
            score = ways @ totals(gap * (_WEIGHTS / 2 @ along))
            step = np.linalg.solve(ways * totals(self.information(reference)) @ ways.T, score)
            reference = reference + np.resize(np.clip(step, -1, 1) @ ways, len(reference))
            if abs(step).max() < 0.02:
                break
        return reference


def per_row(parts: Sequence[ObservedRows], references: Sequence[np.ndarray]) -> np.ndarray:
    """Return the weights w for which κ = Σ w·(the move of the predictor)² / 2."""
    sizes = (np.mean(x.family.unweighted()[1]) * x.width for x in parts)
    each = [x.information(at) / size for x, at, size in zip(parts, references, sizes, strict=True)]
    return np.concatenate(each) / sum(x.observations for x in parts)


def per_trial(parts: Sequence[ObservedRows], references: Sequence[np.ndarray]) -> np.ndarray:
    """Return those weights for a budget, where a trial has the mean information of those on its curve."""
    means = np.array(
        [x.information(at).sum() / x.trials.sum() for x, at in zip(parts, references, strict=True)]
    )
    counts = np.array([np.mean(x.family.unweighted()[0].per_trial()[1]) * x.observations for x in parts])
    shares = counts / counts.sum()
    if len(parts) > 1 and share_a_curve([replace(STANDARD, family=x.family.per_trial()[0]) for x in parts]):
        means[:] = shares @ means
    return np.concatenate([a * x.trials / x.trials.sum() for a, x in zip(shares * means, parts, strict=True)])


def _is_one_number(x: TensorVariable) -> bool:
    return np.prod(shape_of(pt.as_tensor(x))) == 1
