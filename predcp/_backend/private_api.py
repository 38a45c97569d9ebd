"""Import every private name of another library that we use. tests/test_private_api.py checks each."""

from typing import Any

import numpy as np
from pymc.distributions.distribution import _support_point as support_point_of
from pymc.distributions.mixture import _HurdleRV as HurdleRV
from pymc.distributions.multivariate import _LKJCholeskyCovRV as LKJCholeskyCovRV
from pymc.distributions.shape_utils import _change_dist_size as resized
from pymc.distributions.transforms import _default_transform as transform_of
from pymc.logprob.abstract import _icdf as icdf_of
from pymc.logprob.abstract import _logccdf as logccdf_of
from pymc.logprob.abstract import _logcdf as logcdf_of
from pymc.logprob.abstract import _logprob as logp_of
from pytensor.graph.replace import _vectorize_node as vectorize_node

__all__ = [
    "HurdleRV",
    "LKJCholeskyCovRV",
    "icdf_of",
    "logccdf_of",
    "logcdf_of",
    "logp_of",
    "resized",
    "support_point_of",
    "transform_of",
    "vectorize_node",
]

GLOBAL_RANDOM_STATE = np.random.mtrand._rand


def printed_name(op: Any) -> str:
    """Return what PyMC calls a distribution."""
    return str(print_names(op)[0])


def print_names(op: Any) -> tuple[str, str]:
    """Return a distribution's name in plain text and in LaTeX."""
    return getattr(op, "_print_name", (op, op))
