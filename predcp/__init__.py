"""Predictive complexity priors: say how far predictions may move, and get a prior on the scale."""

from importlib.metadata import version as _version

from predcp import stan
from predcp._bambi import set_bambi_priors
from predcp._glm import GLM
from predcp._kappa import R2, FromDraws, LogCauchy, Tail
from predcp._networks.prior import LayerwisePrior
from predcp._prior import Prior
from predcp._pymc.distribution import PredCP
from predcp._pymc.horseshoe import horseshoe
from predcp._pymc.resnet import resnet
from predcp._replace import replace_prior
from predcp._report import report
from predcp._simulated.black_box import BlackBox
from predcp._transfer import transfer

__version__ = _version("predcp")
__all__ = [
    "GLM",
    "R2",
    "BlackBox",
    "FromDraws",
    "LayerwisePrior",
    "LogCauchy",
    "PredCP",
    "Prior",
    "Tail",
    "horseshoe",
    "replace_prior",
    "report",
    "resnet",
    "set_bambi_priors",
    "stan",
    "transfer",
]
