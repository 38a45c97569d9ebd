"""The categorical family, whose predictor has one logit for each class."""

import math
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from scipy import special

from predcp._backend import Array, inputs
from predcp._families.base import Family, parameter
from predcp._families.links import LOGIT
from predcp._families.series import mass_kl


@dataclass(frozen=True, eq=False)
class Categorical(Family):
    name, link = "categorical", LOGIT
    by_class = bounded = True

    classes: int = field(metadata=parameter("their number", partial(inputs.count, least=2)))

    def log_information(self, eta: Array) -> Array:
        """The trace of the information matrix where all logits are equal, which is all that networks ask."""
        return math.log1p(-1 / self.classes)

    def kl(self, eta: np.ndarray, eta0: np.ndarray) -> np.ndarray:
        return mass_kl(special.log_softmax(eta, axis=-1), special.log_softmax(eta0, axis=-1)).sum(axis=-1)
