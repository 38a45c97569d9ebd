"""Coordinates for an `LKJCholeskyCov`. In PyMC's, each row is a funnel whose neck is at a small sd."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from pytensor.tensor import TensorVariable

from predcp._storage import Stored


class SdsAndCorrelations(Stored, Transform):
    """Log sds on the diagonal, and below it the artanh of partial correlations, which LKJ leaves independent.

    An entry of the factor is its row's sd, times its tanh, times the sech of each entry to its left.
    """

    name, ndim_supp = "unfunnelled", 1

    def __init__(self, entries: int) -> None:
        self.order = int(np.sqrt(2 * entries))
        self.row, self.column = np.tril_indices(self.order)
        self.is_diagonal = self.row == self.column
        self.to_the_left = 1.0 * (self.row[:, None] == self.row) * (self.column[:, None] > self.column)

    def forward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        squares = pt.sqr(value := pt.as_tensor(value))
        to_the_right = pt.sum(self.to_the_left.T * squares, axis=1)
        log_sd = pt.log(pt.sum(self.to_the_left * squares, axis=1) + squares) / 2
        partial = pt.arcsinh(value / pt.sqrt(to_the_right + self.is_diagonal))
        return pt.where(self.is_diagonal, log_sd, partial).astype(value.dtype)

    def backward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        log_sd = (value := pt.as_tensor(value))[np.flatnonzero(self.is_diagonal)[self.row]]
        size = pt.exp(log_sd + pt.sum(self.to_the_left * _log_sech(value), axis=1))
        return (size * pt.where(self.is_diagonal, 1, pt.tanh(value))).astype(value.dtype)

    def log_jac_det(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        terms = self.is_diagonal * (self.row + 1.0) * value + (self.row - self.column) * _log_sech(value)
        return terms.sum().astype(value.dtype)


def _log_sech(x: TensorVariable) -> TensorVariable:
    return np.log(2) + x - pt.softplus(2 * x)
