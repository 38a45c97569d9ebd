"""The reference for the weights of any predictor."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from predcp._backend import arrays as xp
from predcp._backend import inputs
from predcp._backend.arrays import Array
from predcp._curves import Curve, Linear
from predcp._reference.estimate import Estimate
from predcp._reference.likelihood import Likelihood
from predcp._reference.predictor import as_predictor
from predcp._reference.sampler import Sampler, likelihood_of, pair_count

_NOISY = 0.25


class BlackBox:
    """The reference η = predict(φ), for the model η = predict(θ) with θ ~ N(φ, τ·scales²).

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
    sigma, trials, alpha : number or one per row
        As in `GLM`. A single `sigma`, or a single `alpha` of the gamma family, may be random.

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
        sigma: Any = None,
        trials: Any = None,
        alpha: Any = None,
    ) -> None:
        if not callable(predict):
            raise TypeError(f"predict must be a function of the weights, not a {type(predict).__name__}.")
        pairs, given = pair_count(draws), list(_leaves(phi, scales))
        if not any(sds.any() for _, _, sds in given):
            raise ValueError("scales is all zero or phi is empty, so predictions cannot move. Free a weight.")
        native, values, sds = zip(*given, strict=True)
        predictor = as_predictor(lambda parts: predict(_rebuild(phi, iter(parts))), native)
        likelihood = likelihood_of(predictor(values), family, sigma=sigma, trials=trials, alpha=alpha)
        likelihood, self._log_factor = _split_off_random(likelihood)
        self._is_random = xp.is_symbolic(self._log_factor)

        sampler = Sampler(predictor, values, sds, likelihood, pairs, np.random.default_rng(seed))
        self._estimate = Estimate.of(sampler, "The curve of predict")
        self._log_link = not likelihood.bounded and likelihood.name != "normal"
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
        """`sd`, the estimate `kappa`, and its standard error `kappa_se`. A random sigma or alpha is 1.

        Under a log link, a large κ comes from draws too rare to be seen. The error is then infinite.
        """
        estimate, error = self._estimate, self._estimate.error
        if self._log_link and not estimate.bounded:
            error[np.logical_or.accumulate(error > _NOISY * estimate.mean) & (estimate.mean > 1)] = np.inf
        sd = np.exp((estimate.start + np.arange(len(estimate.mean))) / 2)
        return pd.DataFrame({"sd": sd, "kappa": estimate.mean, "kappa_se": error})

    def _relative_error(self) -> float:
        """The largest, up to κ = 1."""
        estimate = self._estimate
        count = np.searchsorted(estimate.mean[: estimate.rising], 1.0)
        return (estimate.error / estimate.mean)[: max(count, 1)].max()

    def _curve(self, divergence: str) -> Curve:
        if isinstance(divergence, str) and divergence.lower() in ("joint", "evidence"):
            raise ValueError(
                f"divergence={divergence!r} needs a predcp.GLM. With a BlackBox use 'kl' or 'fisher'."
            )
        if inputs.choice(divergence, "divergence", ("kl", "fisher")) == "fisher":
            return self._fisher_limit()
        if defect := self._estimate.defect():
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
        return self._spline()

    def _known_ceiling(self, divergence: str) -> float:
        if divergence.lower() == "fisher" or self._is_random or not self._estimate.bounded:
            return np.inf
        return float(xp.exp(self._spline().log_ceiling()))

    def _spline(self) -> Curve:
        return self._estimate.spline(self._log_factor)

    def _fisher_limit(self) -> Linear:
        first, second = np.log(self._estimate.mean[:2])
        if abs(second - first - 1) > 0.1:
            raise ValueError(
                "divergence='fisher' needs κ to start in proportion to τ, but it starts like "
                f"τ^{second - first:.1f}, as a network's does when its weights are all zero. "
                "Use 'kl', or another phi."
            )
        return Linear(first - self._estimate.start + self._log_factor)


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


def _split_off_random(likelihood: Likelihood) -> tuple[Likelihood, Array]:
    """A random nuisance parameter can stay random only if it is a factor on the whole curve."""
    family, nuisance = likelihood.family, likelihood.nuisance
    if family is None or not xp.is_symbolic(nuisance):
        return likelihood, 0.0
    if nuisance.ndim or family.name == "negative_binomial":
        raise ValueError(
            f"{family.nuisance} is random and changes the shape of the curve, which is estimated once. "
            "Fix it at a typical value."
        )
    return replace(likelihood, nuisance=np.float64(1)), family.standardise(0.0, nuisance)[0]
