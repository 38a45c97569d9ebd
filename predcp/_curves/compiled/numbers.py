"""The compiled sum outside any graph, for finding roots over very many rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numba
import numpy as np

from predcp._backend import Array
from predcp._curves.base import Curve
from predcp._curves.compiled import library
from predcp._likelihood.row_kl import RowKL


@dataclass(frozen=True, eq=False)
class CompiledSum(Curve):
    """For numbers only, and never stored."""

    shape: RowKL
    rows: tuple[Array, ...]
    """The weight, with a value for each row; and the log size, location and v."""
    ceiling: Array | None

    def evaluate(self, log_tau: Array) -> tuple[Array, Array]:
        kernel = _kernel(type(self.shape))
        rows = [np.require(np.ravel(x), float, ["C", "W"]) for x in self.rows]
        found = np.array([kernel(np.array(x, float), *rows)[:2] for x in np.ravel(log_tau)])
        return found[:, 0].reshape(np.shape(log_tau)), found[:, 1].reshape(np.shape(log_tau))

    def log_ceiling(self) -> Array | None:
        return self.ceiling


@cache
def _kernel(shape: type[RowKL]) -> Callable[..., Any]:
    """PyTensor compiles its functions without a way in from Python."""
    return numba.njit(library.forward(shape).py_func)  # type: ignore[attr-defined]
