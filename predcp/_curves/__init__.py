"""Curves κ(τ): how far predictions move from the reference at each variance."""

from predcp._curves.base import Curve
from predcp._curves.fair_coin import FairCoin
from predcp._curves.fixed import fix
from predcp._curves.linear import Linear
from predcp._curves.marginal import Marginal
from predcp._curves.rows import Rows

__all__ = ["Curve", "FairCoin", "Linear", "Marginal", "Rows", "fix"]
