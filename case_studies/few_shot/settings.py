"""What may differ between two training runs."""

from collections.abc import Sequence
from typing import NamedTuple

from case_studies.few_shot.network import MODULES

METHODS = ("MAML", "uniform", "shrinkage", "PredCP")


class Settings(NamedTuple):
    method: str
    inner_rate: float = 0.4
    outer_rate: float = 3e-3
    first_sd: float = 1.0
    mode_on: str = "sd"
    """Or "log sd", which adds the Jacobian."""
    once_per: str = "batch"
    """The prior counts once against the queries of a "batch" or of "ten batches", or the "training set"."""
    modules: Sequence[str] = MODULES
    """Those that have a prior."""
    cauchy_scale: float = 1.0
    kappa_prior: str = "default"
    curve: str = "simulated"
    """Or its "tangent" at zero, which is monotone and has no ceiling."""
    reference: str = "shared"
    """The weights around which κ is measured. Or "adapted" to one task."""
    refresh: bool = True
