"""Let a prediction rule choose, after compiling, which rows the references of a model read."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from pytensor.tensor import TensorVariable

from predcp._backend import Array, inputs

ROW_MASK: ContextVar[TensorVariable | None] = ContextVar("row_mask", default=None)


@contextmanager
def row_mask(mask: TensorVariable) -> Iterator[None]:
    """Every reference with rows that is built in here multiplies its weights by `mask`, which stays live."""
    token = ROW_MASK.set(mask)
    try:
        yield
    finally:
        ROW_MASK.reset(token)


def masked(weights: Array, rows: int | None, repeats: int = 1) -> Array:
    """Return the weights times the present mask, each element of which covers `repeats` rows."""
    if (mask := ROW_MASK.get()) is None or rows is None:
        return weights
    inputs.check_length(mask, "The mask of the prediction rule", rows // repeats, "row")
    return weights * (mask.repeat(repeats) if repeats > 1 else mask)
