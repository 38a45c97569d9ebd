"""Part the joint prior of a predictor's coefficients into one for each variable, given the earlier ones."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from scipy import sparse

from predcp._priors.regression.confounding import Confounders, centres
from predcp._priors.regression.moments import Moments
from predcp._priors.regression.sizes import relative_sds
from predcp._priors.regression.standardising import (
    INTERCEPT,
    KEPT,
    NU,
    Standardisation,
    intercepts,
    standardisation,
)
from predcp._priors.regression.terms import ColumnTerm, terms_of

_NEGLIGIBLE = 1e-9
_MOST_GUESSED = 400

type Kind = Literal["free", "positive", "negative", "zero sum", "given"]


class Columns(NamedTuple):
    """These are the columns that one variable multiplies. If it is "given", it keeps its prior."""

    design: sparse.csr_array
    kind: Kind
    is_linear: bool
    """If it is not, the columns depend on other variables, and these are their values at a fit."""
    is_term: bool
    """It says whether the columns are known to be one term."""
    kept: np.ndarray
    """This marks the elements that were to keep their priors, and that the others may confound."""
    variance: float = 1.0
    """A zero-sum variable adds this to the mean row when its sd is 1."""


class Conditional(NamedTuple):
    """A variable is slopes @ θ + of_level @ level + M @ (s·e), where θ is all the coefficients.

    The level is the mean that the predictor is to have. s is the coefficients' scale in the elements of a
    term, and 1 in those of the intercept. A kept element has its old prior in place of s·e.
    """

    variable: int
    at: np.ndarray
    """These are its positions in θ."""
    M: np.ndarray
    term: np.ndarray
    slopes: np.ndarray
    of_level: np.ndarray


@dataclass(frozen=True, eq=False)
class JointPrior:
    """An observation has `width` rows, and the weights are the trials of each observation."""

    variables: list[Columns]
    weights: np.ndarray
    width: int
    intercept_sd: float
    has_cutpoints: bool

    @cached_property
    def owner(self) -> np.ndarray:
        """Return the number of each column's variable."""
        sizes = [x.design.shape[1] for x in self.variables]
        return np.repeat(np.arange(len(sizes)), sizes).astype(int)

    @cached_property
    def moments(self) -> Moments:
        return Moments.of(self._design, self.weights / self.weights.sum(), self.width)

    @cached_property
    def linear_means(self) -> np.ndarray:
        """Return the means of the columns, with 0 for those that depend on other variables."""
        return self.moments.means * [self.variables[v].is_linear for v in self.owner]

    @cached_property
    def has_intercept(self) -> bool:
        """Say whether something can set the predictor's level, whether or not its prior is ours."""
        if self.has_cutpoints or self._signed_intercept is not None or any(x.size for x in self._intercepts):
            return True
        given = (self._at(v)[x.kept | (x.kind == "given")] for v, x in enumerate(self.variables))
        return any(self._spans_a_constant(at) for at in given if len(at))

    @property
    def confounded(self) -> list[int]:
        """Number the variables whose kept elements move the centres of the others."""
        return np.unique(self.owner[self._pruned(self._centres, self._free).any(axis=0)]).tolist()

    @property
    def terms(self) -> int:
        """Return how many terms share the coefficients' variance."""
        return int(self._standardisation.terms)

    @cached_property
    def conditionals(self) -> list[Conditional]:
        """Return one for each variable that is set. Each reads only earlier ones, and those that are kept."""
        found = [*map(self._constrained, self._constrained_variables), *self._unconstrained()]
        if (v := self._signed_intercept) is not None:
            of_level = 1 / self.linear_means[:, at := self._at(v)]
            slopes, sd = -of_level @ self.linear_means * (self.owner != v), self.intercept_sd * abs(of_level)
            found.append(Conditional(v, at, sd, np.array([INTERCEPT]), self._pruned(slopes, at), of_level))
        return found

    def draws(self, given: np.ndarray, scales: np.ndarray, level: np.ndarray, seed: int) -> np.ndarray:
        """Return draws of θ, two for each scale. What keeps its prior is held at its value in `given`."""
        rng, theta, scales = (
            np.random.default_rng(seed),
            np.tile(given, (2 * len(scales), 1)),
            np.tile(scales, 2),
        )
        for x in self.conditionals:
            e, kind = rng.normal(size=(len(scales) // 2, len(x.at))), self.variables[x.variable].kind
            if kind == "free":
                e *= np.sqrt((NU - 2) / rng.chisquare(NU, e.shape))[
                    :, np.unique(x.term, return_inverse=True)[1]
                ]
            elif kind == "zero sum":
                e *= self.variables[x.variable].variance ** 0.5
            e = np.vstack([e, -e]) * np.where(x.term == INTERCEPT, 1.0, scales[:, None])
            found = np.where(x.term == KEPT, given[x.at], e) @ x.M.T + theta @ x.slopes.T + x.of_level @ level
            if self.variables[x.variable].is_linear:
                found -= theta @ (x.of_level @ (self.moments.means - self.linear_means)).T
            theta[:, x.at] = {"positive": abs(found), "negative": -abs(found)}.get(kind, found)
        return theta

    def likely_sds(self, residuals: np.ndarray) -> np.ndarray:
        """Guess the sd of each element of e, from the working residuals of a model with only an intercept."""
        (M, term, _, _), found = self._standardisation, np.ones(len(self.owner))
        M, weights = M[:, term >= 0], self.weights / self.weights.sum()
        y = np.nan_to_num(residuals, posinf=0, neginf=0).reshape(-1, self.width)
        weighted = ((y := y - weights @ y) * weights[:, None]).ravel() / self.width
        if (total := weighted @ y.ravel()) > 0 and 0 < M.shape[1] <= _MOST_GUESSED:
            gram, products = (
                M.T @ self.moments.of_columns(self._free).covariance @ M,
                weighted @ self._free_design @ M,
            )
            found[self._free[term >= 0]] = relative_sds(gram, products, total, len(y), term[term >= 0])
        return found

    def _unconstrained(self) -> Iterator[Conditional]:
        """With θ = M·e and r the variables' own parts of that, r = A·θ. So each mean is (I − A)·θ."""
        (M, term, to_intercept, _), free = self._standardisation, self._free
        owner, sizes = self.owner[free], self.moments.sizes[free]
        M = M * np.where(term == INTERCEPT, self.intercept_sd, 1.0)
        # An interaction comes before its main effects, and the intercept last. Else what is kept is first.
        moved = {v: np.any(M[owner != v][:, owner == v], axis=1).sum() for v in np.unique(owner)}
        has = {v: term[owner == v] for v in moved}
        order = sorted(moved, key=lambda v: (INTERCEPT in has[v], -moved[v], KEPT not in has[v]))
        rank = np.array([order.index(v) for v in owner])
        shift = self._centres.copy()
        shift[:, free] *= rank[:, None] >= rank
        shift -= to_intercept @ (self.moments.means[:, free] @ shift)
        M = (M + shift[:, free]) * (rank[:, None] >= rank)
        whole, own = (sizes[:, None] * x for x in (M, M * (owner[:, None] == owner)))
        A = np.linalg.solve(whole.T, own.T).T / sizes[:, None] * sizes
        of_level = A @ to_intercept * np.isin(owner, owner[term == INTERCEPT])[:, None]
        slopes = A @ shift - of_level @ self.linear_means
        slopes[:, free] = -A * (rank[:, None] > rank)
        for v in order:
            at, mine = self._at(v), owner == v
            yield Conditional(
                v, at, M[mine][:, mine], term[mine], self._pruned(slopes[mine], at), of_level[mine]
            )

    def _constrained(self, v: int) -> Conditional:
        """Each element has the second moment that a free one would. A zero-sum variable is one term."""
        x, at = self.variables[v], self._at(v)
        squares = (
            self.moments.sizes[at] ** 2 if self.has_intercept else self.moments.about_zero.diagonal()[at]
        )
        squares = np.full(len(at), x.variance) if x.kind == "zero sum" else squares
        squares = np.where(squares > 0, squares, np.median(squares[squares > 0]))
        M = np.diag((self._standardisation.terms * squares) ** -0.5)
        nothing = np.zeros((len(at), len(self.owner) + self.width))
        return Conditional(v, at, M, np.zeros(len(at), int), *np.hsplit(nothing, [len(self.owner)]))

    def _pruned(self, slopes: np.ndarray, at: np.ndarray) -> np.ndarray:
        """Drop what is only rounding, as where the columns were centred already."""
        sizes = self.moments.sizes
        return slopes * (abs(slopes) * sizes[at, None] > _NEGLIGIBLE * sizes)

    def _at(self, v: int) -> np.ndarray:
        return np.flatnonzero(self.owner == v)

    def _spans_a_constant(self, at: np.ndarray) -> bool:
        X, term = sparse.csc_array(self._design[:, at]), ColumnTerm(np.arange(len(at)), at[:0])
        return bool(intercepts(X, self.moments.of_columns(at), [term])[0].size)

    @cached_property
    def _centres(self) -> np.ndarray:
        """Return the matrix that takes θ to the centres of the free coefficients."""
        free, size = self._free, len(self.owner)
        M, term = np.zeros((size, size)), np.full(size, KEPT)
        M[np.ix_(free, free)], term[free] = self._standardisation[:2]
        gram = self.moments.covariance if self.has_intercept else self.moments.about_zero
        is_kept = np.concatenate([[], *(x.kept & x.is_linear for x in self.variables)]) > 0
        return centres(Confounders(self._design, gram, M, term, is_kept), self.weights.sum(), self.width)[
            free
        ]

    @cached_property
    def _design(self) -> sparse.csr_array:
        none = sparse.csr_array((len(self.weights) * self.width, 0))
        return sparse.hstack([none, *(x.design for x in self.variables)], "csr")

    @cached_property
    def _free(self) -> np.ndarray:
        return np.flatnonzero([self.variables[v].kind == "free" for v in self.owner])

    @cached_property
    def _free_design(self) -> sparse.csc_array:
        (X := sparse.csc_array(self._design[:, self._free])).eliminate_zeros()
        return X

    @cached_property
    def _constrained_variables(self) -> list[int]:
        kinds = enumerate(x.kind for x in self.variables)
        return [v for v, kind in kinds if kind not in ("free", "given") and v != self._signed_intercept]

    @cached_property
    def _signed_intercept(self) -> int | None:
        for v, x in enumerate(self.variables):
            is_one = x.kind in ("positive", "negative") and x.design.shape[1] == self.width == 1
            if is_one and x.is_linear and self._spans_a_constant(self._at(v)):
                return v
        return None

    @cached_property
    def _terms(self) -> list[ColumnTerm]:
        kept = np.concatenate([[], *(x.kept for x in self.variables)])[self._free]
        owner = self.owner[self._free][at := np.flatnonzero(kept == 0)]
        is_term = np.array([self.variables[v].is_term for v in owner], bool)
        found = terms_of(self._free_design[:, at], owner, is_term, self.width)
        return [ColumnTerm(at[x.columns], at[x.lower]) for x in found]

    @cached_property
    def _intercepts(self) -> list[np.ndarray]:
        found = intercepts(self._free_design, self.moments.of_columns(self._free), self._terms)
        has_one = self.has_cutpoints or self._signed_intercept is not None
        return [x[:, :0] for x in found] if has_one else found

    @cached_property
    def _standardisation(self) -> Standardisation:
        others = (self.variables[v] for v in self._constrained_variables)
        count = sum(1 if x.kind == "zero sum" else x.design.shape[1] for x in others)
        moments = self.moments.of_columns(self._free)
        return standardisation(
            self._free_design, moments, self._terms, self._intercepts, count, self.has_intercept
        )
