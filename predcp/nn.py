"""Define a prior for few-shot learning in JAX."""

import copy
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from predcp._backend import Array, inputs
from predcp._curves.spline import Spline
from predcp._families import Family
from predcp._priors.density import POWERS, Density
from predcp._priors.kappa import KappaPrior, as_kappa_prior
from predcp._priors.prior import Prior
from predcp._reference.component import say_if_information_is_used
from predcp._reference.estimate import Estimate
from predcp._reference.sampler import PredictFunction, Sampler, as_predictor, family_of, pair_count

try:
    import jax
except ModuleNotFoundError as error:
    raise ModuleNotFoundError('predcp.nn needs JAX. Install it with: pip install "predcp[jax]"') from error

__all__ = ["TaskPrior"]

jax.tree_util.register_dataclass(Spline, ["start", "pieces", "coefficients", "log_factor"], ["bounded"])


@dataclass(frozen=True, eq=False)
class _Setting:
    """A refresh leaves all this as it is. JAX compares it by identity."""

    predictor: PredictFunction
    structure: Any
    family: Family
    prior: KappaPrior
    on: str
    pairs: int
    seed: int


@jax.tree_util.register_pytree_node_class
class TaskPrior:
    """Give task weights θ_t ~ N(φ, τ_m) one PredCP scale for each module m of a shared network φ.

    The reference is the shared network. Each module's curve is estimated as `BlackBox` does it, with the
    other modules held at φ. The curves carry no gradient to φ: call `refresh` now and then as it trains. The
    prior is a pytree: pass it to a jitted function as an argument, and a refreshed one needs no compiling.

    To learn the scales by gradient descent, take the mode on the log scale, and count the prior once for all
    the training data. So from a loss that is a mean over rows, subtract (`logpdf(x)` + Σ log x)/n, where n is
    the number of rows in the training set, not in a batch. Without Σ log x the default prior's mode is an sd
    of zero, and counted in every batch it closes modules that the data would keep open.

    `prior[module]` is that module's `Prior`, for draws, quantiles, κ and plots.

    Parameters
    ----------
    predict : a JAX function
        From weights shaped like `phi` to the linear predictor, or the logits, of some fixed training rows.
    phi : dict
        From each module's name to its weights: an array or any pytree.
    family, draws, seed, **parameters
        As in `BlackBox`. Every refresh uses the same draws.
    on, kappa_prior
        As in `PredCP`. The modules' κ are independent.

    Examples
    --------
    >>> X, rng = np.linspace(-1, 1, 20).reshape(10, 2), np.random.default_rng(0)
    >>> phi = {"body": rng.normal(size=(2, 8)), "head": rng.normal(size=(8, 3))}
    >>> predict = lambda w: jax.nn.relu(X @ w["body"]) @ w["head"]
    >>> prior = TaskPrior(predict, phi, "categorical", on="sd", seed=0)
    >>> def penalty(log_sds, n=1000):
    ...     return -(prior.logpdf(jax.tree.map(jax.numpy.exp, log_sds)) + sum(log_sds.values())) / n
    >>> slopes = jax.grad(penalty)({"body": 0.0, "head": 0.0})
    """

    def __init__(
        self,
        predict: Callable[[Any], Any],
        phi: Mapping[str, Any],
        family: str,
        *,
        on: str,
        kappa_prior: Any = None,
        draws: int = 32,
        seed: Any = None,
        **parameters: Any,
    ) -> None:
        if not callable(predict):
            raise TypeError(f"predict must be a function of the weights, not a {type(predict).__name__}.")
        if not isinstance(phi, Mapping) or not phi:
            raise TypeError("phi must be a dict from each module's name to its weights.")
        on, prior, pairs = inputs.choice(on, "on", POWERS), as_kappa_prior(kappa_prior), pair_count(draws)
        leaves, structure = jax.tree.flatten(dict(phi))
        leaves = [jax.numpy.asarray(inputs.array(leaf, "phi")) for leaf in leaves]
        predictor = as_predictor(lambda parts: predict(structure.unflatten(parts)), leaves)
        likelihood = family_of(predictor(leaves), family, parameters)
        say_if_information_is_used(likelihood)
        if prior._symbols() or likelihood._symbols():
            raise ValueError(
                "kappa_prior and the parameters cannot depend on a PyMC variable here. Fix them."
            )
        seed = int(np.random.default_rng(seed).integers(2**63))
        self._setting = _Setting(predictor, structure, likelihood, prior, on, pairs, seed)
        self._curves = self._estimate(phi)

    def __repr__(self) -> str:
        return f"<TaskPrior on the {self._setting.on} of {', '.join(map(str, self._curves))}>"

    def __getitem__(self, module: str) -> Prior:
        if module not in self._curves:
            raise KeyError(f"There is no module {module!r}. The modules are {list(self._curves)}.")
        return Prior._of(self._density(jax.tree.map(np.asarray, self._curves[module])))

    def refresh(self, phi: Mapping[str, Any]) -> Self:
        """Return the prior around new shared weights. Call it outside `jit`."""
        refreshed = copy.copy(self)
        refreshed._curves = self._estimate(phi)
        return refreshed

    def logpdf(self, x: Mapping[str, Any]) -> Array:
        """Return the joint log density of a dict with one scale for each module, not of their logs."""
        with np.errstate(all="ignore"):
            return sum(
                self._density(self._curves[name]).logpdf(scale) for name, scale in self._scales(x).items()
            )

    def task_logpdf(self, theta: Mapping[str, Any], phi: Mapping[str, Any], x: Mapping[str, Any]) -> Array:
        """Return the log density of one task's weights, given the shared weights and the scales."""
        total = 0.0
        for module, scale in self._scales(x).items():
            sd = scale ** (POWERS[self._setting.on] / 2)
            moves = jax.tree.leaves(jax.tree.map(jax.numpy.subtract, theta[module], phi[module]))
            total += sum(jax.scipy.stats.norm.logpdf(move, scale=sd).sum() for move in moves)
        return total

    def tree_flatten(self) -> tuple[list[Any], _Setting]:
        """Return the leaves and the rest, for JAX."""
        return [self._curves], self._setting

    @classmethod
    def tree_unflatten(cls, setting: _Setting, children: Any) -> Self:
        """Rebuild the prior from its leaves, for JAX."""
        prior = cls.__new__(cls)
        prior._setting, (prior._curves,) = setting, children
        return prior

    def _density(self, curve: Spline) -> Density:
        return Density(curve, self._setting.prior, self._setting.on)

    def _scales(self, x: Mapping[str, Any]) -> dict[str, Array]:
        if not isinstance(x, Mapping) or x.keys() != self._curves.keys():
            raise ValueError(f"x must be a dict with one scale for each of {list(self._curves)}.")
        return {module: jax.numpy.asarray(scale, dtype=float) for module, scale in x.items()}

    def _estimate(self, phi: Mapping[str, Any]) -> dict[str, Spline]:
        setting = self._setting
        leaves, structure = jax.tree.flatten_with_path(dict(phi))
        if structure != setting.structure:
            raise ValueError("phi must have the modules and arrays that the prior was built with.")
        values, curves = [inputs.array(leaf, "phi") for _, leaf in leaves], {}
        rng = np.random.default_rng(setting.seed)
        for module in sorted(phi):
            scales = [1.0 if path[0].key == module else None for path, _ in leaves]
            sampler = Sampler(setting.predictor, values, scales, setting.family, setting.pairs, rng)
            estimate = Estimate.of(sampler, subject := f"The curve of the module {module!r}")
            # BlackBox would refuse, but a long training run should not end over the far tail of a curve.
            if (defect := estimate.defect()) and defect[1]:
                warnings.warn(f"{subject} {defect[0]}. The first κ is taken as its ceiling.", stacklevel=3)
            curves[module] = estimate.spline()
        return curves
