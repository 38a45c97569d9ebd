"""Curves κ(τ): how far predictions move from the reference at each variance."""

from predcp._curves.base import Curve
from predcp._curves.linear import Linear
from predcp._curves.rescaled import Rescaled
from predcp._curves.row_sum import RowSum

__all__ = ["Curve", "Linear", "Rescaled", "RowSum"]
