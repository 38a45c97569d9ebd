"""Do the linear algebra of the pilot and its tables. A precision is an information plus the identity."""

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, cg

from predcp._backend.ops import Refusal

SMALL = 400
"""Up to this size a dense matrix is cheap to invert, and to multiply by in every gradient."""
_MOST_FACTORED, _FEW_COLUMNS = 4000, 12
_MOST_PRODUCTS, _MOST_ENTRIES = 2e9, 5e7


class StackedDesign:
    """This is X: all the designs side by side, times their bases. Many full columns are kept dense."""

    def __init__(self, designs: list[sparse.csr_array], bases: list[np.ndarray | None]) -> None:
        whole = sparse.hstack(designs, format="csc")
        self.entries, self.rows = whole.nnz, whole.shape[0]
        full = np.diff(whole.indptr) > self.rows / 4
        full &= full.sum() > _FEW_COLUMNS
        self.dense, self.sparse = whole[:, full].toarray(), whole[:, ~full].tocsr()
        products = np.sum(np.diff(self.sparse.indptr).astype(float) ** 2)
        if (
            products > _MOST_PRODUCTS
            or min(products, self.sparse.shape[1] ** 2) + full.sum() * len(full) > _MOST_ENTRIES
        ):
            raise Refusal("too many of its effects meet in the same rows")
        blocks = [
            sparse.eye_array(x.shape[1]) if b is None else sparse.coo_array(b)
            for x, b in zip(designs, bases, strict=True)
        ]
        self.basis = sparse.csr_array(sparse.block_diag(blocks, format="csr"))[
            np.argsort(~full, kind="stable")
        ]
        self.basis.eliminate_zeros()
        self.is_plain = not full.any() and all(basis is None for basis in bases)

    def times(self, effects: np.ndarray) -> np.ndarray:
        first, rest = np.split(self.basis @ effects, [self.dense.shape[1]])
        return self.dense @ first + self.sparse @ rest

    def variances(self, of_effects: np.ndarray) -> np.ndarray:
        """Return the variance of each row of X·e, for independent effects with these variances."""
        first, rest = np.split(self.basis.power(2) @ of_effects, [self.dense.shape[1]])
        return np.einsum("ij,ij,j->i", self.dense, self.dense, first) + self.sparse.power(2) @ rest

    def mean_squares(self, weights: np.ndarray) -> np.ndarray:
        """Return Σ_n w_n·X_nj² for each column j."""
        by_column = np.einsum("i,ij,ij->j", weights, self.dense, self.dense), weights @ self.sparse.power(2)
        return np.concatenate(by_column) @ self.basis.power(2)

    def all_alike(self, signs: np.ndarray) -> np.ndarray:
        """Say for each effect whether these signs, times its entries, are all positive or all negative."""
        most = np.concatenate([abs(self.dense).sum(axis=0), abs(self.sparse).sum(axis=0)]) @ abs(self.basis)
        return abs(self.transposed_times(signs)) > (1 - 1e-9) * most

    def transposed_times(self, by_row: np.ndarray) -> np.ndarray:
        return np.concatenate([by_row @ self.dense, by_row @ self.sparse]) @ self.basis

    def gram(self, weights: np.ndarray) -> sparse.csr_array:
        """Return XᵀWX."""
        weighted, across = self.dense * weights[:, None], self.sparse.T.tocsr()
        across.data *= weights[across.indices]
        if self.is_plain:
            return sparse.csr_array(across @ self.sparse)
        mixed = self.sparse.T @ weighted
        blocks = [[self.dense.T @ weighted, mixed.T], [mixed, across @ self.sparse]]
        whole = sparse.block_array([[*map(sparse.coo_array, row)] for row in blocks], format="csr")
        return sparse.csr_array(self.basis.T.tocsr() @ whole @ self.basis)


class Precision:
    """This solves with the precision of the effects from any one on. If `often`, a factor may pay."""

    def __init__(self, information: sparse.csr_array, often: bool = False) -> None:
        self.information, self.unit, self.factor = information, 1 / np.sqrt(information.diagonal() + 1), None
        size = len(self.unit)
        if size <= SMALL or (often and size <= _MOST_FACTORED and size**2 < 30 * information.nnz):
            # In reverse order, the factor of each trailing block is a leading block of the one factor.
            matrix = information.toarray() * self.unit * self.unit[:, None]
            np.fill_diagonal(matrix, 1.0)
            self.factor = linalg.cholesky(matrix[::-1, ::-1], lower=True)

    def solve(self, right: np.ndarray, tolerance: float = 1e-6) -> np.ndarray:
        """Solve for a vector, or a matrix's columns. Its length says how many of the last effects count."""
        size, before = len(right), len(self.unit) - len(right)
        unit = self.unit[before:, None]
        columns = right.reshape(size, -1) * unit
        if self.factor is None:
            block = self.information[before:, before:] if before else self.information
            by = unit[:, 0]
            operator = LinearOperator((size, size), lambda x: by * (block @ (by * x) + by * x), dtype=float)
            found = np.transpose([cg(operator, x, rtol=tolerance, maxiter=500)[0] for x in columns.T])
        else:
            options = {"lower": True, "check_finite": False}
            half = linalg.solve_triangular(
                self.factor, np.pad(columns[::-1], [(0, before), (0, 0)]), **options
            )
            half[size:] = 0
            found = linalg.solve_triangular(self.factor, half, trans="T", **options)[:size][::-1]
        return (found * unit).reshape(right.shape)


def scaled(matrix: sparse.csr_array, by: np.ndarray) -> sparse.csr_array:
    """Return diag(by) · matrix · diag(by)."""
    data = matrix.data * by[matrix.indices] * np.repeat(by, np.diff(matrix.indptr))
    return sparse.csr_array((data, matrix.indices, matrix.indptr), matrix.shape)
