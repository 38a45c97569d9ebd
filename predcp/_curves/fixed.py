"""The cheapest form of a curve with nothing random in it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from predcp._curves.base import Curve
from predcp._curves.condense import condense
from predcp._curves.rows import Rows
from predcp._curves.table import Table

_FEW_ROWS = 32
_FEW_VALUES = 256


def fix(rows: Rows) -> Curve:
    if rows.count <= _FEW_ROWS:
        return _FewRows(rows.family, rows.weight, rows.log_size, rows.location, rows.v)
    return Table.of(condense(rows))


@dataclass(frozen=True, eq=False)
class _FewRows(Rows):
    """Summed exactly, but inverted through a table when there are many values to invert."""

    def invert(self, log_kappa: np.ndarray) -> np.ndarray:
        if len(log_kappa) <= _FEW_VALUES:
            return super().invert(log_kappa)
        return self._table.invert(log_kappa)

    @cached_property
    def _table(self) -> Table:
        return Table.of(condense(self))
