"""Define the joint prior of a network's layers, outside a model."""

from typing import TYPE_CHECKING, Any

import numpy as np

from predcp._backend import Array, inputs, xp
from predcp._families import named
from predcp._priors.layerwise.layer import Layer, PlainLayer
from predcp._priors.layerwise.network import Network
from predcp._reference.design import matrix
from predcp._storage import Stored

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class LayerwisePrior(Stored):
    """This is p(τ_1, …, τ_L) = Π p(τ_l | τ_<l), for the network that `resnet` builds from the same arguments.

    Every x has one scale per layer along its last axis, on the scale that `on` names, and any axes before
    that. Every κ is in nats per row.

    `logpdf` and `kappa` also take JAX arrays, under `jit`, `grad` and `vmap`. To make the prior conditional
    on a learned `sigma` or `alpha`, or on learned scales of X's columns, build it inside the traced function.

    The methods' `scales` are per-unit (ARD) scales, of shape (depth, width): row j of W_l has the sd
    `scales[l, j]`·√τ_l.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(100, 3))
    >>> layers = LayerwisePrior(X, "bernoulli", on="sd", width=50, depth=3)
    >>> layers.from_kappa([0.5, 0.5, 0.5]).round(3)
    array([0.395, 0.178, 0.118])
    """

    def __init__(
        self,
        X: Any,
        family: str,
        *,
        on: str,
        width: int,
        depth: int,
        residual: bool = True,
        kappa_prior: Any = None,
        **parameters: Any,
    ) -> None:
        likelihood = named(family, parameters, by_class=True)
        self._network = Network.of(matrix(X), likelihood, width, depth, residual, kappa_prior, on)
        if self._network._symbols():
            raise ValueError(
                "X, kappa_prior or a parameter depends on a random variable, so there is no single prior to "
                "describe. Fix that variable at a number, or use predcp.resnet inside the model."
            )

    def __repr__(self) -> str:
        network = self._network
        kind = "residual" if network.residual else "plain"
        priors = ", ".join(map(str, network.priors))
        return f"<LayerwisePrior on the {network.on}: {network.depth} {kind} layers, κ ~ {priors}>"

    def logpdf(self, x: Any, *, scales: Any = None) -> Array:
        """Return the joint log density."""
        x = self._by_layer(x, "x")
        with np.errstate(all="ignore"):
            terms = self._network.logpdf(x, self._log_gains(scales))
        return xp.total(xp.where(xp.unequal(x, x), np.nan, terms), axis=-1)

    def kappa(self, x: Any, *, scales: Any = None) -> Array:
        """Return how far each layer moves the predictions of the network that ends just before it."""
        x = self._by_layer(x, "x")
        if not xp.is_traced(x) and (x < 0).any():
            raise ValueError(f"x holds {self._network.on}s and cannot be negative, but holds {x.min():g}.")
        with np.errstate(all="ignore"):
            return xp.exp(self._network.log_kappa(x, self._log_gains(scales)))

    def from_kappa(self, k: Any, *, scales: Any = None) -> np.ndarray:
        """Return the x at which the layers' κ are k: the inverse of `kappa`."""
        k = np.asarray(self._by_layer(k, "k"), dtype=float)
        if (k < 0).any():
            raise ValueError(f"k holds values of κ and cannot be negative, but holds {k.min():g}.")
        with np.errstate(divide="ignore"):
            return self._from_log_kappa(np.log(k), scales)

    def rvs(
        self, size: int | tuple[int, ...] | None = None, random_state: Any = None, *, scales: Any = None
    ) -> np.ndarray:
        """Draw an array of shape `(*size, depth)`. `random_state` is a seed or a NumPy generator."""
        shape = () if size is None else np.broadcast_shapes(size)
        uniform = np.random.default_rng(random_state).random((*shape, self._network.depth))
        with np.errstate(all="ignore"):
            return self._network.draws(uniform, self._log_gains(scales))

    def plot(self, seed: Any = 0) -> "Figure":
        """Draw the joint prior of the first two layers, and each layer's range, and return the figure.

        The network is shown both with and without its residual connections.
        """
        from predcp._priors.layerwise.contours import plot_layers  # Matplotlib is slow to import.

        with np.errstate(all="ignore"):
            return plot_layers(self._network, np.random.default_rng(seed))

    def _from_log_kappa(self, log_kappa: np.ndarray, scales: Any) -> np.ndarray:
        def invert(index: int, layer: Layer) -> np.ndarray:
            wanted = log_kappa[..., index]
            if isinstance(layer, PlainLayer) and (low := wanted < layer.curve.log_floor - 1e-12).any():
                floor = np.broadcast_to(layer.curve.log_floor, low.shape)[low][0]
                raise ValueError(
                    f"A κ of {np.exp(wanted[low][0]):.6g} is below the floor of layer {index + 1}, which is "
                    f"{np.exp(floor):.6g} given the layers before it. Use a larger κ, or a residual network."
                )
            return layer.from_log_kappa(wanted)

        with np.errstate(all="ignore"):
            return xp.stack([x for _, x in self._network.walk(invert, self._log_gains(scales))])

    def _by_layer(self, values: Any, name: str) -> Array:
        values = values if xp.is_jax(values) else np.asarray(values, dtype=float)
        if values.shape[-1:] != (self._network.depth,):
            raise ValueError(
                f"{name} has shape {values.shape}, but there are {self._network.depth} layers. "
                "Pass one value per layer along the last axis."
            )
        return values

    def _log_gains(self, scales: Any) -> Array:
        if scales is None:
            return None
        scales, expected = inputs.array(scales, "scales"), (self._network.depth, self._network.width)
        if scales.shape != expected:
            raise ValueError(f"scales must have the shape (depth, width), {expected}, not {scales.shape}.")
        if not xp.is_traced(scales) and ((scales < 0).any() or not scales.any(axis=1).all()):
            raise ValueError("scales must be non-negative, with a positive one in each layer.")
        return xp.log((scales**2).mean(axis=1))
