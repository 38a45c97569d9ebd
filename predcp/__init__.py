"""Predictive complexity priors: say how far predictions may move, and get a prior on the scale."""

from importlib import import_module as _import_module
from importlib.metadata import version as _version
from types import ModuleType as _ModuleType

from predcp import _migration, exchangeability, stan  # noqa: F401  _migration lets older pickles open.
from predcp._audit import audit
from predcp._bambi.priors import set_bambi_priors
from predcp._priors.kappa import R2, FromDraws, LogCauchy, Tail
from predcp._priors.layerwise.joint import LayerwisePrior
from predcp._priors.prior import Prior
from predcp._priors.transfer import transfer
from predcp._pymc.budget import budget
from predcp._pymc.distribution import PredCP
from predcp._pymc.horseshoe import horseshoe
from predcp._pymc.replace import replace_prior
from predcp._pymc.resnet import resnet
from predcp._reference.black_box import BlackBox
from predcp._reference.glm import GLM
from predcp._report import report
from predcp._statement import describe
from predcp._whole_model import auto_prior, reparameterize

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
    "audit",
    "auto_prior",
    "budget",
    "describe",
    "horseshoe",
    "reparameterize",
    "replace_prior",
    "report",
    "resnet",
    "set_bambi_priors",
    "stan",
    "transfer",
]


def __getattr__(name: str) -> _ModuleType:
    """Import `nn` on first use, since it needs JAX."""
    if name == "nn":
        return _import_module("predcp.nn")
    raise AttributeError(f"module 'predcp' has no attribute {name!r}")
