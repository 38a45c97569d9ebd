"""Define the reference for the weights of any predictor."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from predcp._backend import Array, inputs, xp
from predcp._curves import Curve, Linear
from predcp._families import Family
from predcp._likelihood.links import LOG
from predcp._reference.component import say_if_information_is_used
from predcp._reference.estimate import Estimate
from predcp._reference.sampler import Sampler, as_predictor, family_of, pair_count
from predcp._storage import Stored

_NOISY = 0.25


class BlackBox(Stored):
    """This is the reference η = predict(φ), for the model η = predict(θ) with θ ~ N(φ, τ·scales²).

    κ(τ) is estimated here, once, from fixed antithetic draws, and a smooth increasing curve is laid through
    the estimates. The density is proper whatever their error; `curve` gives that error.

    Parameters
    ----------
    predict : a PyTensor, JAX or NumPy function
        From weights shaped like `phi` to the linear predictor: one value per row, or for the categorical
        family logits of shape (rows, classes). It is first called on `phi` itself, so pass `phi` as JAX
        arrays or tensors if it needs their methods. It cannot read random variables.
    phi : array, or a dict of arrays, which may be nested
    family : str
        Any family of `GLM`, or "categorical".
    scales : a number, or numbers shaped like `phi`
        The sd of each weight at τ = 1. A scale of 0 holds a weight at `phi`.
    draws : even int
        Each is one call of `predict` at each of about 40 values of τ.
    seed
        Pass one to get the same prior every time.
    **parameters
        As in `GLM`. One that is a single number may be random if it only multiplies κ, as `sigma` does.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(30, 4))
    >>> BlackBox(lambda w: np.tanh(X @ w), np.zeros(4), "normal", sigma=0.5, seed=0)
    <BlackBox: normal, 30 rows, Monte Carlo error up to 7%>
    """

    def __init__(
        self,
        predict: Callable[[Any], Any],
        phi: Any,
        family: str,
        *,
        scales: Any = 1.0,
        draws: int = 256,
        seed: Any = None,
        **parameters: Any,
    ) -> None:
        if not callable(predict):
            raise TypeError(f"predict must be a function of the weights, not a {type(predict).__name__}.")
        pairs, given = pair_count(draws), list(_leaves(phi, scales))
        if not any(sds.any() for _, _, sds in given):
            raise ValueError("scales is all zero or phi is empty, so predictions cannot move. Free a weight.")
        native, values, sds = zip(*given, strict=True)
        predictor = as_predictor(lambda parts: predict(_rebuild(phi, iter(parts))), native)
        likelihood, log_factor = _split_off_random(family_of(predictor(values), family, parameters))
        say_if_information_is_used(likelihood)

        sampler = Sampler(predictor, values, sds, likelihood, pairs, np.random.default_rng(seed))
        self._reference = Simulation(Estimate.of(sampler, "The curve of predict"), log_factor)
        self._log_link = likelihood.link is LOG
        self._label = f"{likelihood.name}, {len(sampler.reference)} rows"
        if self._relative_error() > _NOISY:
            warnings.warn(
                f"The Monte Carlo error of κ is up to {self._relative_error():.0%}. Pass more draws.",
                stacklevel=2,
            )

    def __repr__(self) -> str:
        return f"<BlackBox: {self._label}, Monte Carlo error up to {self._relative_error():.0%}>"

    @property
    def curve(self) -> pd.DataFrame:
        """Return `sd`, the estimate `kappa`, and its standard error `kappa_se`. A random parameter is 1.

        Under a log link, a large κ comes from draws too rare to be seen. The error is then infinite.
        """
        estimate = self._reference.estimate
        error = estimate.error
        if self._log_link and not estimate.bounded:
            error[np.logical_or.accumulate(error > _NOISY * estimate.mean) & (estimate.mean > 1)] = np.inf
        sd = np.exp((estimate.start + np.arange(len(estimate.mean))) / 2)
        return pd.DataFrame({"sd": sd, "kappa": estimate.mean, "kappa_se": error})

    def _relative_error(self) -> float:
        """Return the largest relative standard error, up to κ = 1."""
        estimate = self._reference.estimate
        count = np.searchsorted(estimate.mean[: estimate.rising], 1.0)
        return (estimate.error / estimate.mean)[: max(count, 1)].max()


@dataclass(frozen=True, eq=False)
class Simulation(Stored):
    """A prior reads of a `BlackBox` only this, which has the same three methods as a `Component`."""

    estimate: Estimate
    log_factor: Array
    """This multiplies the whole curve, and comes from the family's random parameters."""

    @property
    def is_random(self) -> bool:
        return xp.is_symbolic(self.log_factor)

    def curve(self, divergence: str) -> Curve:
        if isinstance(divergence, str) and divergence.lower() in ("joint", "evidence"):
            raise ValueError(
                f"divergence={divergence!r} needs a predcp.GLM. With a BlackBox use 'kl' or 'fisher'."
            )
        if inputs.choice(divergence, "divergence", ("kl", "fisher")) == "fisher":
            return self._fisher_limit()
        if defect := self.estimate.defect():
            clause, real = defect
            if real:
                raise ValueError(
                    f"The curve of predict {clause}. One κ then has several scales, so there is no density. "
                    "Use divergence='fisher', which reads only the start of the curve."
                )
            warnings.warn(
                f"The curve of predict {clause}. That is within its Monte Carlo error, so the first κ is "
                "taken as its ceiling. More draws would show whether that is right.",
                stacklevel=4,
            )
        return self.estimate.spline(self.log_factor)

    def known_ceiling(self, divergence: str) -> float:
        if divergence.lower() == "fisher" or self.is_random or not self.estimate.bounded:
            return np.inf
        return float(xp.exp(self.estimate.spline(self.log_factor).log_ceiling()))

    def _fisher_limit(self) -> Linear:
        first, second = np.log(self.estimate.mean[:2])
        if abs(second - first - 1) > 0.1:
            raise ValueError(
                "divergence='fisher' needs κ to start in proportion to τ, but it starts like "
                f"τ^{second - first:.1f}, as a network's does when its weights are all zero. "
                "Use 'kl', or another phi."
            )
        return Linear(first - self.estimate.start + self.log_factor)


def _leaves(phi: Any, scales: Any, path: str = "") -> Iterator[tuple[Array, np.ndarray, np.ndarray]]:
    """Yield each array of phi in its own library, its numbers, and its scales."""
    if isinstance(scales, Mapping) and not (isinstance(phi, Mapping) and scales.keys() == phi.keys()):
        raise ValueError(f"scales{path} must be a number, or have the same keys as phi{path}.")
    if isinstance(phi, Mapping):
        for key, part in phi.items():
            yield from _leaves(
                part, scales[key] if isinstance(scales, Mapping) else scales, f"{path}[{key!r}]"
            )
        return
    values, sds = inputs.array(phi, f"phi{path}"), inputs.array(scales, f"scales{path}")
    if xp.is_symbolic(values, sds) or xp.is_traced(values, sds):
        raise ValueError(
            f"phi{path} and scales{path} must be fixed numbers, since the curve is estimated once."
        )
    lengths = zip(sds.shape[::-1], values.shape[::-1], strict=False)
    if (sds < 0).any() or sds.ndim > values.ndim or any(n not in (1, m) for n, m in lengths):
        raise ValueError(
            f"scales{path} must be non-negative and broadcast to the shape of phi{path}, {values.shape}."
        )
    yield phi if xp.is_jax(phi) or xp.is_symbolic(phi) else values, values, sds


def _rebuild(like: Any, parts: Iterator[Array]) -> Any:
    return (
        {key: _rebuild(part, parts) for key, part in like.items()}
        if isinstance(like, Mapping)
        else next(parts)
    )


def _split_off_random(family: Family) -> tuple[Family, Array]:
    """A random parameter can stay random only if it is a factor on the whole curve."""
    random = [name for name, value in family.parameters.items() if xp.is_symbolic(value)]
    if not random:
        return family, 0.0
    fixed = family.with_parameters(dict.fromkeys(random, np.float64(1)))
    log_factor = family.log_information(0.0) - fixed.log_information(0.0)
    if log_factor.ndim or not family.separable:
        raise ValueError(
            f"{random[0]} is random and changes the shape of the curve, which is estimated once. "
            "Fix it at a typical value."
        )
    return fixed, log_factor
