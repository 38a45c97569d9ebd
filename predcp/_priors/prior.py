"""Define the prior as a frozen SciPy-like distribution."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from predcp._backend import Array
from predcp._priors.density import POWERS, Density, Reference, reference_of
from predcp._storage import Stored

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Prior(Stored):
    """This is p(τ) = π(κ(τ))·κ′(τ), with π truncated to the curve's range, for a fixed reference.

    The arguments are those of `PredCP`. Every x is on the scale that `on` names, and every κ is in nats
    per row. Methods take numbers or arrays of any shape.

    Examples
    --------
    >>> from predcp import GLM, Tail
    >>> reference = GLM.from_variance(1.0, "normal", sigma=1.0)
    >>> prior = Prior(reference, on="precision", kappa_prior=Tail(0.5, 0.01))
    >>> print(f"{prior.median():.4f} {prior.logpdf(1.0):.4f}")
    44.1408 -3.7711
    """

    def __init__(self, ref: Reference, *, on: str, kappa_prior: Any = None, divergence: str = "kl") -> None:
        self._density = Density.of(ref, on, kappa_prior, divergence)
        if (is_random := reference_of(ref).is_random) or self._density._symbols():
            name = "ref" if is_random else "kappa_prior"
            raise ValueError(
                f"{name} depends on a random variable, so there is no single prior to describe. "
                "Fix that variable at a number, or use predcp.PredCP inside the model."
            )

    @classmethod
    def _of(cls, density: Density) -> "Prior":
        prior = cls.__new__(cls)
        prior._density = density
        return prior

    def __repr__(self) -> str:
        text = f"Prior on the {self._density.on}: κ ~ {self._density.prior}, up to {self.kappa_max:.4g}"
        return f"<{text}; the sd has {sd}>" if (sd := self._density.implied_sd()) else f"<{text}>"

    @property
    def kappa_min(self) -> float:
        """Return κ at τ = 0."""
        return 0.0

    @property
    def kappa_max(self) -> float:
        """Return the limit of κ as τ grows."""
        log_ceiling = self._density.curve.log_ceiling()
        return np.inf if log_ceiling is None else float(np.exp(log_ceiling))

    def logpdf(self, x: ArrayLike) -> Array:
        """Return the log density."""
        return _elementwise(self._density.logpdf, x)

    def pdf(self, x: ArrayLike) -> Array:
        """Return the density."""
        return np.exp(self.logpdf(x))

    def cdf(self, x: ArrayLike) -> Array:
        """Return the probability of a value at or below x."""
        return np.exp(_elementwise(self._density.logcdf, x))

    def sf(self, x: ArrayLike) -> Array:
        """Return the probability of a value above x."""
        return np.exp(_elementwise(self._density.logsf, x))

    def ppf(self, q: ArrayLike) -> Array:
        """Return the inverse of `cdf`. As in SciPy, it is NaN outside [0, 1]."""
        return _elementwise(self._density.ppf, q)

    def rvs(self, size: int | tuple[int, ...] | None = None, random_state: Any = None) -> Array:
        """Draw values, all finite and positive. `random_state` is a seed or a NumPy generator."""
        return _elementwise(self._density.draws, np.random.default_rng(random_state).random(size))

    def median(self) -> float:
        """Return the value with half of the mass on each side."""
        return float(self.ppf(0.5))

    def interval(self, confidence: ArrayLike) -> tuple[Array, Array]:
        """Return the two ends of the interval that holds this much mass, with equal tails."""
        mass = np.asarray(confidence, dtype=float)
        if ((mass < 0) | (mass > 1)).any():
            raise ValueError(f"confidence must be between 0 and 1, such as 0.9, not {confidence!r}.")
        return self.ppf((1 - mass) / 2), self.ppf((1 + mass) / 2)

    def kappa(self, x: ArrayLike) -> Array:
        """Return how far predictions move from the reference at x."""

        def curve(x: np.ndarray) -> np.ndarray:
            if (x < 0).any():
                raise ValueError(f"x is a {self._density.on} and cannot be negative, but holds {x.min():g}.")
            tau = x ** np.sign(POWERS[self._density.on], dtype=float)
            inside = np.minimum(np.exp(self._density.log_kappa(x)), self.kappa_max)
            return np.select([tau == 0, tau == np.inf], [self.kappa_min, self.kappa_max], inside)

        return _elementwise(curve, x)

    def from_kappa(self, k: ArrayLike) -> Array:
        """Return the x at which κ is k: the inverse of `kappa`."""

        def inverse(k: np.ndarray) -> np.ndarray:
            if ((k < self.kappa_min) | (k > self.kappa_max)).any():
                raise ValueError(
                    f"k must lie between {self.kappa_min:g} and {self.kappa_max:.9g}, the range of κ here."
                )
            return self._density.from_log_kappa(np.where(k == self.kappa_max, np.inf, np.log(k)))

        return _elementwise(inverse, k)

    def plot(self) -> "Figure":
        """Draw π(κ), the curve and the density side by side, and return the Matplotlib figure."""
        from predcp._priors.plot import plot_prior  # Matplotlib is slow to import.

        with np.errstate(all="ignore"):
            return plot_prior(self._density)


def _elementwise(function: Callable[[np.ndarray], np.ndarray], values: ArrayLike) -> Array:
    values = np.asarray(values, dtype=float)
    result, present = np.full(values.shape, np.nan), ~np.isnan(values)
    if present.any():
        with np.errstate(all="ignore"):
            result[present] = function(values[present])
    return result[()]
