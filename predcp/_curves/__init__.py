"""Define the curves κ(τ), which say how far predictions move from the reference at each variance."""

from predcp._curves.curve import Curve
from predcp._curves.linear import Linear
from predcp._curves.rescaled import Rescaled
from predcp._curves.row_sum import RowSum

__all__ = ["Curve", "Linear", "Rescaled", "RowSum"]
