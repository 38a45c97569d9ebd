"""What may differ between two training runs."""

from typing import NamedTuple

METHODS = ("MAML", "uniform", "shrinkage", "PredCP")


class Settings(NamedTuple):
    method: str
    inner_rate: float = 0.4
    outer_rate: float = 3e-3
    mode_on: str = "sd"
    """Or "log sd", which adds the Jacobian."""
    once_per: str = "batch"
    """The prior counts once against the queries of a "batch", or the images of the "training set"."""
    kappa_prior: str = "default"
    curve: str = "simulated"
    """Or its "tangent" at zero, which is monotone and has no ceiling."""
