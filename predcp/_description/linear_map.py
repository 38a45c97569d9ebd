"""Hold a tensor that is linear in a variable as a sparse matrix, with a row for each of its elements."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pytensor.tensor import TensorVariable
from scipy import sparse

from predcp._backend.ops import Refusal, shape_of
from predcp._backend.sparse_maps import MOST_ENTRIES, check_size, positions, selection
from predcp._blocks.base import Block
from predcp._blocks.independent import Independent
from predcp._blocks.walk import SummedWalk, Walk

MOST_SUMMED = 1_000_000
"""The cumulative sums of a term may be written out as a table of at most this many entries."""


@dataclass(frozen=True, eq=False)
class LinearMap:
    """The tensor is matrix @ (an element of the block × an element of each random factor).

    Row j of `columns` says which elements column j stands for: that of the block, then those of the factors.
    """

    origin: TensorVariable
    """The block's randomness comes from this variable."""
    block: Block
    matrix: sparse.csr_array
    columns: np.ndarray
    factors: tuple[TensorVariable, ...] = ()
    steps: "LinearMap | None" = None
    """If the block is made of cumulative sums, this is the map to what they add up, in the block's order."""
    mixing: tuple[TensorVariable, np.ndarray] | None = None
    """This is (L, groups), if row g of the block is L @ origin[groups[g]]."""

    @classmethod
    def of(cls, origin: TensorVariable, block: Block) -> "LinearMap":
        return cls(
            origin, block, selection(np.arange(block.size), block.size), np.arange(block.size)[:, None]
        )

    @property
    def has_local_factors(self) -> bool:
        """Return whether the random factors differ between the columns."""
        return bool(self.columns[:, 1:].any())

    @property
    def distinct_columns(self) -> np.ndarray:
        """Return `columns`, or only the first if the factors are the same in all."""
        return self.columns if self.has_local_factors else self.columns[:1]

    def on_block(self, pattern: bool = False) -> sparse.csr_array:
        """Return the matrix with a column for each element of the block, or how many columns share each."""
        matrix = (self.matrix != 0).astype(int) if pattern else self.matrix
        in_order = np.array_equal(self.columns[:, 0], np.arange(self.block.size))
        return matrix if in_order else matrix @ selection(self.columns[:, 0], self.block.size)

    def on_origin(self, most_entries: int) -> "LinearMap":
        """Return the same map with its cumulative sums written out, unless the table would be too large."""
        if self.steps is None:
            return self
        steps, own = self.steps.on_origin(most_entries), len(self.steps.factors)
        if self.columns[:, 1:].any():
            raise Refusal("the elements of a cumulative sum are multiplied by different random variables")
        sums = _cumulative_sums(positions(self.block.shape), most_entries)
        found = steps.mapped(sums, most_entries).mapped(self.on_block(), most_entries)
        columns = np.pad(found.columns, [(0, 0), (0, len(self.factors) - own)])
        return replace(found, columns=columns, factors=self.factors)

    def mapped(self, by: sparse.sparray, most_entries: int = MOST_ENTRIES) -> "LinearMap":
        """Multiply on the left. If `by` is stored by column, only the columns that are needed are read."""
        lengths = np.diff(self.matrix.indptr)
        if by.format == "csc":
            check_size(min(np.diff(by.indptr) @ lengths.astype(int), by.shape[0] * len(self.columns)))
            return replace(self, matrix=(by @ self.matrix.tocsc()).tocsr())
        entries = np.diff(np.append(0, np.cumsum(lengths[by.indices]))[by.indptr])
        check_size(np.minimum(entries, len(self.columns)).sum(), most_entries)
        return replace(self, matrix=by @ self.matrix)

    def times(self, factor: TensorVariable, shape: tuple[int, ...]) -> "LinearMap":
        """Multiply elementwise by a random tensor that broadcasts to `shape`."""
        element = np.broadcast_to(positions(shape_of(factor)), shape).ravel()
        entries = self.matrix.tocoo()
        count = int(element.max()) + 1
        pairs, column = np.unique(entries.col.astype(int) * count + element[entries.row], return_inverse=True)
        matrix = sparse.csr_array((entries.data, (entries.row, column)), shape=(len(element), len(pairs)))
        columns = np.column_stack([self.columns[pairs // count], pairs % count])
        return replace(self, matrix=matrix, columns=columns, factors=(*self.factors, factor))

    def becomes(self, block: Block, matrix: sparse.csr_array, **how: Any) -> "LinearMap":
        """Return a map from another block, which has the same origin and the same scalar factors."""
        block = replace(block, remark="; ".join(filter(None, [self.block.remark, block.remark])))
        columns = np.pad(np.arange(block.size)[:, None], [(0, 0), (0, len(self.factors))])
        return LinearMap(self.origin, block, matrix, columns, self.factors, **how)

    def accumulated(self, shape: tuple[int, ...], axis: int, most_entries: int) -> "LinearMap":
        """Take cumulative sums. Those of independent steps, or of a walk, are a block, and need no table."""
        order = np.moveaxis(positions(shape), axis, -1).reshape(-1, shape[axis])
        plain = isinstance(self.block, Independent) and not self.has_local_factors
        independent = plain and (self.on_block(pattern=True).sum(axis=0) <= 1).all()
        if not (independent or self._walks_along(order)):
            return self.mapped(_cumulative_sums(order, most_entries), most_entries)
        variances = self.block.variances(self.on_block())[order]
        block = (
            Walk(order.shape, variances.cumsum(axis=1)) if independent else SummedWalk(order.shape, variances)
        )
        steps = replace(self, matrix=self.matrix[order.ravel()])
        return self.becomes(block, selection(np.argsort(order.ravel()), order.size), steps=steps)

    def _walks_along(self, order: np.ndarray) -> bool:
        """Check that each line of `order` is some zeros and then a multiple of its own walk, in order."""
        if not isinstance(self.block, Walk) or self.has_local_factors:
            return False
        entries = self.on_block()[order.ravel()].tocoo()
        line, place = np.divmod(entries.row, order.shape[1])
        walk = entries.col // self.block.spread.shape[1]
        same = np.diff(line) == 0
        follows = (np.diff(place) == 1) & (np.diff(walk) == 0) & (np.diff(entries.col) >= 0)
        last = np.diff(line, append=-1) != 0
        return bool(
            (follows & (np.diff(entries.data) == 0))[same].all()
            and (place[last] == order.shape[1] - 1).all()
            and len(np.unique(walk)) == last.sum()
        )


def merged(maps: Iterable[LinearMap]) -> list[LinearMap]:
    """Add up the maps that have the same block and factors."""
    groups: dict[Any, list[LinearMap]] = {}
    for x in maps:
        groups.setdefault((x.block, x.factors), []).append(x)
    result = []
    for first, *others in groups.values():
        if others:
            columns = np.vstack([x.columns for x in (first, *others)])
            columns, column = np.unique(columns, axis=0, return_inverse=True)
            matrix = sparse.hstack([x.matrix for x in (first, *others)], format="csr")
            first = replace(first, matrix=matrix @ selection(column, len(columns)), columns=columns)
        result.append(first)
    return result


def _cumulative_sums(order: np.ndarray, most_entries: int) -> sparse.csr_array:
    """Return the matrix that takes cumulative sums along each line of `order`."""
    if order.size * (length := order.shape[1]) // 2 > most_entries:
        raise Refusal(
            f"a cumulative sum of {length:,} steps would need a table of over {most_entries:,} entries"
        )
    later, earlier = np.tril_indices(length)
    entries = np.ones(len(order) * len(later)), (order[:, later].ravel(), order[:, earlier].ravel())
    return sparse.csr_array(entries, shape=(order.size, order.size))
