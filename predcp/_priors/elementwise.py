"""Define a vector of scales whose elements are independent, each with a curve of its own."""

import math
from dataclasses import dataclass
from functools import partialmethod

from predcp._backend import Array, xp
from predcp._backend.tree import SymbolicTree
from predcp._priors.density import Density
from predcp._priors.kappa import KappaPrior

MOST_ELEMENTS = 32
"""Each element adds its own graph to the log density."""


@dataclass(frozen=True, eq=False)
class Elementwise(SymbolicTree):
    """It has those methods of a `Density` that a PyMC variable needs. The elements are the last axes."""

    densities: tuple[Density, ...]

    @property
    def on(self) -> str:
        return self.densities[0].on

    @property
    def prior(self) -> KappaPrior:
        return self.densities[0].prior

    def _each(self, method: str, x: Array) -> Array:
        sizes, count = x.type.shape if xp.is_symbolic(x) else x.shape, len(self.densities)
        columns = x.reshape((-1 if None in sizes else math.prod(sizes) // count, count))
        values = [getattr(density, method)(columns[:, i]) for i, density in enumerate(self.densities)]
        return xp.stack(values).reshape(x.shape)

    log_kappa, logpdf = partialmethod(_each, "log_kappa"), partialmethod(_each, "logpdf")
    logcdf, logsf = partialmethod(_each, "logcdf"), partialmethod(_each, "logsf")
    ppf, draws = partialmethod(_each, "ppf"), partialmethod(_each, "draws")
    typical = partialmethod(_each, "typical")
