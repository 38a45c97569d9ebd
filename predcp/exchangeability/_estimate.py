"""Define figures with their standard errors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

_ROUNDING = 1e-9
AGREEMENT = 1e-6
"""Two computations of one fit may differ by this much, as an optimiser's do."""


class Statistic(NamedTuple):
    value: Any
    se: Any = 0.0


class Zero(NamedTuple):
    """This locates an observed value of probability zero. On the exact route no ordering has a number."""

    ordering: int | None
    step: int
    row: int


@dataclass(frozen=True)
class Figures:
    """These figures were found on one data set."""

    mean: Statistic
    variance: Statistic
    floor: Statistic
    order: Statistic
    fixed_seed: Statistic
    steps: Statistic
    """This holds each step's share of `order`."""
    zeros: Sequence[Zero] = ()


@dataclass(frozen=True)
class Analysis:
    datasets: Sequence[Figures]
    bound: float
    """This is the upper confidence bound on the variance due to order."""
    p_value: float
    design: str


def mean_of(terms: Any) -> Statistic:
    """Return the mean of independent terms, along the first axis."""
    terms = np.asarray(terms)
    return Statistic(terms.mean(axis=0), terms.std(axis=0, ddof=1) / np.sqrt(len(terms)))


def pooled(estimates: Sequence[Statistic]) -> Statistic:
    """Return the mean over these data sets, with Monte Carlo error alone."""
    values, errors = (np.array(part, dtype=float) for part in zip(*estimates, strict=True))
    return Statistic(values.mean(axis=0), np.sqrt((errors**2).sum(axis=0)) / len(estimates))


def unbounded(steps: int, floor: Statistic, zeros: Sequence[Zero]) -> Figures:
    """Return the figures when a log joint is −∞."""
    infinite, shares = Statistic(np.inf, np.inf), np.zeros(steps)
    shares[[zero.step - 1 for zero in zeros]] = np.inf
    return Figures(
        Statistic(-np.inf, np.inf), infinite, floor, infinite, infinite, Statistic(shares, shares), zeros
    )


def is_rounding(spread: float, size: float) -> bool:
    """Return whether log joints of this size could differ by this much through rounding alone."""
    return bool(spread <= _ROUNDING * (1 + abs(size)))
