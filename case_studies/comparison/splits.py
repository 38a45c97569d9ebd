"""A seeded split of a set into rows to fit and rows to score."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from case_studies.comparison.protocol import FOLDS, MOST_SCORED, ROWS
from case_studies.multilevel_sets import MultilevelSet


class Rows(NamedTuple):
    y: np.ndarray
    trials: np.ndarray
    log_exposure: np.ndarray
    design: sparse.csr_array
    """The intercept, the standardised fixed effects, and the groups that the fit sees."""
    unseen: np.ndarray
    """Rows by components: the multiplier of a group that the fit does not see, and otherwise 0."""


class Split(NamedTuple):
    family: str
    train: Rows
    test: Rows
    component: np.ndarray
    """That of each group in the design."""
    mean_v: np.ndarray
    """The mean square of each component's multiplier."""
    unit: float
    """What η was divided by: the sd of a normal y, and otherwise 1."""
    classes: int
    fitted: np.ndarray
    """The numbers of the training rows."""


def divide(data: MultilevelSet, full: bool, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows to fit and to score. At full size the seed is the fold that is left out.

    A subsample is drawn again until y and every fixed column vary in it, which Bambi's default needs.
    """
    size = len(data.y)
    if full:
        order, held = np.random.default_rng(0).permutation(size), np.arange(size) % FOLDS == seed
        return order[~held], order[held]
    rng, columns = np.random.default_rng(seed), np.column_stack([data.y, data.X])
    while True:
        train, test = np.split(rng.permutation(size), [min(ROWS, size // 2)])
        if np.ptp(columns[train], axis=0).all():
            return train, test[:MOST_SCORED]


def split(data: MultilevelSet, train: np.ndarray, test: np.ndarray) -> Split:
    """The fixed columns and a normal or gamma y are rescaled, so that one set of other priors suits all."""
    size, y = len(data.y), data.y
    unit = y[train].std() if data.family == "normal" else 1.0
    if data.family in ("normal", "gamma"):
        y = (y - y[train].mean()) / unit if data.family == "normal" else y / y[train].mean()
    X = (data.X - data.X[train].mean(axis=0)) / data.X[train].std(axis=0)
    trials = np.ones(size, int) if data.trials is None else data.trials
    log_exposure = np.zeros(size) if data.exposure is None else np.log(data.exposure)
    seen = [np.unique(term.group[train]) for term in data.terms]
    multipliers = [np.ones(size) if term.multiplier is None else term.multiplier for term in data.terms]

    def take(rows: np.ndarray) -> Rows:
        # An ordinal model has cutpoints in place of the intercept.
        blocks, unseen = [np.full((len(rows), 1), float(data.family != "ordinal")), X[rows]], []
        for term, groups, x in zip(data.terms, seen, multipliers, strict=True):
            member = term.group[rows, None] == groups
            blocks.append(member * x[rows, None])
            unseen.append(x[rows] * ~member.any(axis=1))
        design = sparse.csr_array(np.hstack(blocks))
        return Rows(y[rows], trials[rows], log_exposure[rows], design, np.column_stack(unseen))

    component = np.repeat(np.arange(len(seen)), [len(groups) for groups in seen])
    mean_v = np.array([np.average(x[train] ** 2, weights=trials[train]) for x in multipliers])
    classes = data.y.max() + 1 if data.family == "ordinal" else 1
    return Split(data.family, take(train), take(test), component, mean_v, unit, classes, train)


def in_other_units(data: MultilevelSet, factor: float) -> MultilevelSet:
    """Multiply every predictor that has varying slopes, and the fixed column that goes with it."""
    slopes = [term.multiplier for term in data.terms if term.multiplier is not None]
    same = [any(np.array_equal(column, x) for x in slopes) for column in data.X.T]
    terms = [x if x.multiplier is None else x._replace(multiplier=factor * x.multiplier) for x in data.terms]
    return data._replace(X=data.X * np.where(same, factor, 1), terms=terms)


def with_groups_shuffled(data: MultilevelSet, seed: int) -> MultilevelSet:
    """Give each row the groups of another, so that they explain nothing."""
    order = np.random.default_rng([seed, 1]).permutation(len(data.y))
    return data._replace(terms=[term._replace(group=term.group[order]) for term in data.terms])
