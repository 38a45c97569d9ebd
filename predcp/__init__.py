"""Predictive complexity priors: say how far predictions may move, and get a prior on the scale."""

from importlib.metadata import version as _version

from predcp._glm import GLM
from predcp._kappa import R2, LogCauchy, Tail
from predcp._prior import Prior
from predcp._pymc.distribution import PredCP
from predcp._pymc.horseshoe import horseshoe

__version__ = _version("predcp")
__all__ = ["GLM", "R2", "LogCauchy", "PredCP", "Prior", "Tail", "horseshoe"]
