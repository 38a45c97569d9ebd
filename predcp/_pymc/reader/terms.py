"""A tensor that is linear in Gaussian blocks, as sparse matrices with one row for each of its elements."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy import sparse

from predcp._backend import xp
from predcp._backend.ops import Refusal, shape_of
from predcp._backend.sparse_maps import check_size, positions, selection
from predcp._blocks.base import Block
from predcp._blocks.independent import Independent
from predcp._blocks.walk import SummedWalk, Walk
from predcp._reference.component import log
from predcp._reference.design import Design


@dataclass(frozen=True, eq=False)
class Term:
    """matrix @ (an element of the block × an element of each random factor).

    Row j of `columns` says which elements column j stands for: that of the block, then those of the factors.
    """

    origin: TensorVariable
    """The variable that the block's randomness comes from."""
    block: Block
    matrix: sparse.csr_array
    columns: np.ndarray
    factors: tuple[TensorVariable, ...] = ()

    @classmethod
    def of(cls, origin: TensorVariable, block: Block) -> "Term":
        return cls(origin, block, sparse.eye_array(block.size, format="csr"), np.arange(block.size)[:, None])

    @property
    def has_local_factors(self) -> bool:
        """Whether the random factors differ between the columns."""
        return bool(self.columns[:, 1:].any())

    @property
    def distinct_columns(self) -> np.ndarray:
        """`columns`, or only the first if the factors are the same in all."""
        return self.columns if self.has_local_factors else self.columns[:1]

    @property
    def is_independent(self) -> bool:
        """Whether the rows are, and all have the same random factors."""
        plain = isinstance(self.block, Independent) and not self.has_local_factors
        return plain and bool((self.on_block(pattern=True).sum(axis=0) <= 1).all())

    def becomes(self, block: Block, order: np.ndarray) -> "Term":
        """The same randomness and factors as another block, whose elements are these rows."""
        block = replace(block, remark="; ".join(filter(None, [self.block.remark, block.remark])))
        new = Term.of(self.origin, block).mapped(selection(np.argsort(order.ravel()), order.size))
        return replace(
            new, columns=np.pad(new.columns, [(0, 0), (0, len(self.factors))]), factors=self.factors
        )

    def mapped(self, by: sparse.csr_array) -> "Term":
        most = np.minimum(
            sparse.csr_array(by, dtype=bool) @ np.diff(self.matrix.indptr), self.matrix.shape[1]
        )
        check_size(most.sum())
        return replace(self, matrix=by @ self.matrix)

    def times(self, factor: TensorVariable, shape: tuple[int, ...]) -> "Term":
        """Multiply elementwise by a random tensor that broadcasts to `shape`."""
        element = np.broadcast_to(positions(shape_of(factor)), shape).ravel()
        entries = self.matrix.tocoo()
        count = int(element.max()) + 1
        pairs, column = np.unique(entries.col.astype(int) * count + element[entries.row], return_inverse=True)
        matrix = sparse.csr_array((entries.data, (entries.row, column)), shape=(len(element), len(pairs)))
        columns = np.column_stack([self.columns[pairs // count], pairs % count])
        return Term(self.origin, self.block, matrix, columns, (*self.factors, factor))

    def accumulated(self, shape: tuple[int, ...], axis: int) -> "Term":
        """The cumulative sum along an axis. That of independent steps, or of a walk, is kept as a walk."""
        order = np.moveaxis(positions(shape), axis, -1).reshape(-1, shape[axis])
        if self.is_independent:
            spread = np.cumsum(self.block.variances(self.on_block())[order], axis=1)
            return self.becomes(Walk((order.size,), spread), order)
        if self._walks_along(order):
            return self.becomes(SummedWalk(order.shape, self.block.variances(self.on_block())[order]), order)
        check_size(order.size * shape[axis] // 2)
        later, earlier = np.tril_indices(shape[axis])
        entries = np.ones(len(order) * len(later)), (order[:, later].ravel(), order[:, earlier].ravel())
        return self.mapped(sparse.csr_array(entries, shape=(order.size, order.size)))

    def _walks_along(self, order: np.ndarray) -> bool:
        """Whether each line of `order` is some zeros and then one multiple of a walk of its own, in order."""
        if not isinstance(self.block, Walk) or self.has_local_factors:
            return False
        entries = self.on_block()[order.ravel()].tocoo()
        (line, place), walk = (
            np.divmod(entries.row, order.shape[1]),
            entries.col // self.block.spread.shape[1],
        )
        same = np.diff(line) == 0
        follows = (np.diff(place) == 1) & (np.diff(walk) == 0) & (np.diff(entries.col) >= 0)
        last = np.diff(line, append=-1) != 0
        return bool(
            (follows & (np.diff(entries.data) == 0))[same].all()
            and (place[last] == order.shape[1] - 1).all()
            and len(np.unique(walk)) == last.sum()
        )

    def on_block(self, pattern: bool = False) -> sparse.csr_array:
        """The matrix with a column for each element of the block; or how many columns share each."""
        matrix = (self.matrix != 0).astype(int) if pattern else self.matrix
        in_order = np.array_equal(self.columns[:, 0], np.arange(self.block.size))
        return matrix if in_order else matrix @ selection(self.columns[:, 0], self.block.size)


def log_remarks(terms: list[Term]) -> None:
    for remark in dict.fromkeys(filter(None, (term.block.remarks() for term in terms))):
        log.info("Note: %s.", remark)


def merged(terms: list[Term]) -> list[Term]:
    """Add up the terms that have the same block and factors."""
    groups: dict[Any, list[Term]] = {}
    for term in terms:
        groups.setdefault((term.block, term.factors), []).append(term)
    result = []
    for first, *others in groups.values():
        if others:
            columns, column = np.unique(
                np.vstack([t.columns for t in (first, *others)]), axis=0, return_inverse=True
            )
            matrix = sparse.hstack([t.matrix for t in (first, *others)], format="csr")
            first = replace(first, matrix=matrix @ selection(column, len(columns)), columns=columns)
        result.append(first)
    return result


def as_design(terms: list[Term]) -> Design:
    """The variance of each element of the sum."""
    check_uncorrelated(terms)
    log_remarks(terms)
    v, matrices, scales = [], [], []
    for term in terms:
        columns = term.distinct_columns
        factors = (factor.ravel()[columns[:, i]] for i, factor in enumerate(term.factors, 1))
        scale = math.prod(factors, start=np.ones(len(columns)))
        variances = None if term.has_local_factors else term.block.variances(term.on_block())
        if xp.is_symbolic(variances) or not any(other.factors for other in terms):
            v.append(variances * scale[0] ** 2)
        else:  # As columns with random scales, a sum over the rows can be taken before sampling.
            matrices.append(term.matrix if variances is None else sparse.csr_array(variances[:, None] ** 0.5))
            scales.append(scale)
    if matrices:
        X = sparse.hstack(matrices, format="csr")
        design = Design.of(X.toarray() if 4 * X.nnz > np.prod(X.shape) else X, pt.concatenate(scales))
        if not v:
            return replace(design, scales=None)
        v.append(design.v())
    return Design(sum(v))


def check_uncorrelated(terms: list[Term]) -> None:
    if any(term.has_local_factors and not isinstance(term.block, Independent) for term in terms):
        raise Refusal("the elements of a correlated block are multiplied by different random variables")
    for origin in {term.origin for term in terms}:
        related = [term for term in terms if term.origin is origin]
        if len(related) > 1 and any(not isinstance(term.block, Independent) for term in related):
            raise Refusal("one correlated block enters the predictor along two routes")
        if len(related) == 1 and not related[0].has_local_factors:
            continue
        if sum(term.on_block(pattern=True) for term in related).max() > 1:  # type: ignore[union-attr]
            raise Refusal("one coefficient enters a row twice, with different random multipliers")
