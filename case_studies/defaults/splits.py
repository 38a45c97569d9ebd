"""A seeded split of a set into rows to fit and rows to score."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from case_studies import multilevel_sets
from case_studies.multilevel_sets import MultilevelSet, Term

MOST_SCORED = 400


class Rows(NamedTuple):
    y: np.ndarray
    trials: np.ndarray
    log_exposure: np.ndarray
    design: sparse.csr_array
    """The intercept, the fixed effects, and the groups that the fit sees."""
    unseen: np.ndarray
    """Rows by components: the multiplier of a group that the fit does not see, and otherwise 0."""


class Split(NamedTuple):
    family: str
    train: Rows
    test: Rows
    component: np.ndarray
    """That of each group in the design."""


@cache
def load(name: str, link: str) -> MultilevelSet:
    if name != "generated":
        return multilevel_sets.load(name)
    rng = np.random.default_rng(0)
    X, terms = rng.normal(size=(120, 1)), [Term(name, rng.integers(8, size=120), None) for name in "ab"]
    eta = X[:, 0] / 2 + sum(rng.normal(0, 0.7, 8)[term.group] for term in terms)
    family, y = {
        "identity": ("normal", rng.normal(eta)),
        "logit": ("bernoulli", rng.binomial(1, special.expit(eta))),
        "log": ("poisson", rng.poisson(np.exp(eta))),
    }[link]
    return MultilevelSet("y ~ x + (1 | a) + (1 | b)", family, "generated", y, X, terms, None, None)


def split(data: MultilevelSet, most: int, seed: int) -> Split:
    """Fit half of the rows, or `most`.

    Columns, multipliers and a normal y are put on a unit scale, which the rivals' priors assume.
    """
    size = len(data.y)
    train, test = np.split(np.random.default_rng(seed).permutation(size), [min(most, size // 2)])
    y = (data.y - data.y[train].mean()) / data.y[train].std() if data.family == "normal" else data.y
    X = (data.X - data.X[train].mean(axis=0)) / data.X.std(axis=0)
    trials = np.ones(size, int) if data.trials is None else data.trials
    log_exposure = np.zeros(size) if data.exposure is None else np.log(data.exposure)
    seen = [np.unique(term.group[train]) for term in data.terms]

    def take(rows: np.ndarray) -> Rows:
        blocks, unseen = [np.ones((len(rows), 1)), X[rows]], []
        for term, groups in zip(data.terms, seen, strict=True):
            x = np.ones(size) if term.multiplier is None else term.multiplier
            x = x[rows] / np.sqrt(np.mean(x[train] ** 2))
            member = term.group[rows, None] == groups
            blocks.append(member * x[:, None])
            unseen.append(x * ~member.any(axis=1))
        design = sparse.csr_array(np.hstack(blocks))
        return Rows(y[rows], trials[rows], log_exposure[rows], design, np.column_stack(unseen))

    component = np.repeat(np.arange(len(seen)), [len(groups) for groups in seen])
    return Split(data.family, take(train), take(test[:MOST_SCORED]), component)
