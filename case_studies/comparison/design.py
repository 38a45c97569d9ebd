"""Turn some rows of a set into the design that is fitted, and others into rows to score."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from case_studies.comparison.sets import Data

NEW = -1
"""This stands for a group that the fit does not see."""


class Rows(NamedTuple):
    """`X` is centred at the fitted rows' means. `effects` numbers each row's effects among them all."""

    y: np.ndarray
    X: np.ndarray
    effects: np.ndarray
    multipliers: np.ndarray


class Design(NamedTuple):
    """`terms` has the fitted rows as they came. Each column has a `term`, and each effect a `grouping`."""

    family: str
    train: Rows
    test: Rows
    terms: pd.DataFrame
    term: np.ndarray
    grouping: np.ndarray

    @property
    def sizes(self) -> np.ndarray:
        """Return the root mean square of each grouping's multiplier."""
        return np.sqrt(np.mean(self.train.multipliers**2, axis=1))


def design(data: Data, train: np.ndarray, test: np.ndarray) -> Design:
    """Leave out the terms that do not vary in the fitted rows, and code each factor by dummies."""
    terms = data.terms.loc[:, data.terms.iloc[train].nunique() > 1]
    columns = [_columns(terms[name], train) for name in terms]
    X = np.hstack(columns)
    X -= X[train].mean(axis=0)
    effects, grouping = np.full(data.groups.shape, NEW), list[int]()
    for k, groups in enumerate(data.groups):
        seen = np.unique(groups[train])
        effects[k] = np.where(np.isin(groups, seen), len(grouping) + np.searchsorted(seen, groups), NEW)
        grouping += [k] * len(seen)
    fitted, scored = (
        Rows(data.y[at], X[at], effects[:, at], data.multipliers[:, at]) for at in (train, test)
    )
    term = np.repeat(np.arange(len(columns)), [x.shape[1] for x in columns])
    return Design(data.family, fitted, scored, terms.iloc[train], term, np.array(grouping, int))


def _columns(term: pd.Series, train: np.ndarray) -> np.ndarray:
    """Return a term's columns. A level that the fit does not see counts as the commonest that it does."""
    if term.dtype == float:
        return term.to_numpy()[:, None]
    levels, counts = np.unique((values := term.to_numpy(str))[train], return_counts=True)
    return 1.0 * (np.where(np.isin(values, levels), values, levels[counts.argmax()])[:, None] == levels[1:])
