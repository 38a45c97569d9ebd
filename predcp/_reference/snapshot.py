"""X as it was when a reference was built, for the one divergence that needs more than v."""

import zlib
from typing import Any

import numpy as np
from scipy import sparse

from predcp._backend import arrays as xp
from predcp._backend.arrays import Array
from predcp._reference.design import matrix

_SMALL = 2**20
"""Up to this many entries, a copy costs nothing worth saving."""


class Snapshot:
    """A small X is copied. A large one is left where it is, with a checksum to show if it changes."""

    def __init__(self, given: Any, X: Array) -> None:
        """X is `matrix(given)`."""
        self._checksum: int | None = None
        if xp.is_symbolic(X):
            self._source = X
        elif X.size <= _SMALL:
            self._source = X.copy()
        else:
            self._source, self._checksum = given, _checksum(X)

    def read(self) -> Array:
        if self._checksum is None:
            return self._source
        X = matrix(self._source)
        if _checksum(X) != self._checksum:
            raise ValueError(
                "X has changed since this reference was built, and it was too large to copy, but "
                "divergence='joint' needs it as it was. Build the reference again, or change a copy of X."
            )
        return X


def _checksum(X: Array) -> int:
    # A data frame is stored by columns, so its transpose needs no copy.
    parts = [X.data, X.indices, X.indptr] if sparse.issparse(X) else [X.T if np.isfortran(X) else X]
    value = zlib.crc32(repr((X.shape, [part.shape for part in parts])).encode())
    for part in parts:
        value = zlib.crc32(np.ascontiguousarray(part).data, value)
    return value
