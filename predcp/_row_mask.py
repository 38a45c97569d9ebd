"""Let a prediction rule choose, after compiling, which rows the references of a model read."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from pytensor.tensor import TensorVariable

from predcp import _inputs
from predcp import _math as xp
from predcp._math import Array

ROW_MASK: ContextVar[TensorVariable | None] = ContextVar("row_mask", default=None)


@contextmanager
def row_mask(mask: TensorVariable) -> Iterator[None]:
    """Every reference with rows that is built in here multiplies its weights by `mask`, which stays live."""
    token = ROW_MASK.set(mask)
    try:
        yield
    finally:
        ROW_MASK.reset(token)


def row_shares(like: Array) -> Array:
    """The share of each row in a mean: equal, among the rows that the mask keeps."""
    weights = xp.ones_like(like)
    if (mask := ROW_MASK.get()) is not None:
        _inputs.check_length(mask, "The mask of the prediction rule", _inputs.length(like), "row")
        weights = weights * mask
    return weights / xp.total(weights)
