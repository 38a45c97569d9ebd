"""Find the spread that y shows on the scale of one of a model's predictors."""

import numpy as np

from predcp._backend import Array
from predcp._backend.row_means import fixed_and_random
from predcp._description.likelihood import Likelihood
from predcp._reference.spread import spread_of


@np.errstate(all="ignore")
def spread_in(likelihood: Likelihood) -> Array:
    """What is fixed in the predictor, such as an exposure, counts as known."""
    known = np.broadcast_to(fixed_and_random(likelihood.predictor)[0], likelihood.shape).ravel()
    return spread_of(likelihood.component(0.0), likelihood.y, known)
