"""Define the curves of a ReLU network, layer by layer.

    h_0 = [x, 1]·W_in,                 W_in ~ N(0, 1/(D + 1))
    h_l = h_(l−1) + relu(h_(l−1)·W_l), W_l ~ N(0, τ_l); a plain network lacks the first term
    η   = h_L·w,                       w ~ N(0, 1/H)

Scaling a row's [x, 1] scales all its h alike, so the rows are summed once and the recursion is on scalars.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import numpy as np
from scipy import sparse

from predcp._backend import Array, inputs, xp
from predcp._backend.row_mask import masked
from predcp._backend.tree import SymbolicTree
from predcp._curves import Linear
from predcp._families import Family
from predcp._priors.density import POWERS
from predcp._priors.kappa import KappaPrior, as_kappa_prior
from predcp._priors.layerwise.layer import Layer, PlainLayer
from predcp._reference.design import shape

MOST_LAYERS = 200


@dataclass(frozen=True, eq=False)
class Network(SymbolicTree):
    """It has those methods of a `Density` that a PyMC variable needs. Layers run along the last axis."""

    width: int
    depth: int
    residual: bool
    priors: tuple[KappaPrior, ...]
    """There is one for all the layers, or one each."""
    on: str
    log_size: Array
    """This is the log of the κ between η = h_0·w and η = 0, in the Fisher limit."""

    @classmethod
    def of(
        cls,
        X: Array,
        family: Family,
        width: int,
        depth: int,
        residual: bool,
        kappa_prior: Any,
        on: str,
    ) -> "Network":
        """X comes from `matrix`."""
        width, depth = inputs.count(width, "width"), inputs.count(depth, "depth", most=MOST_LAYERS)
        if not isinstance(residual, bool | np.bool_):
            raise TypeError(f"residual must be True or False, not {residual!r}.")
        on, priors = inputs.choice(on, "on", POWERS), _priors(kappa_prior, depth)
        family.check_rows(shape(X)[0])
        with np.errstate(all="ignore"):
            squares = np.ravel(X.multiply(X).sum(axis=1)) if sparse.issparse(X) else xp.total(X**2, axis=1)
            variances = (squares + 1) / (X.shape[1] + 1)
            weights = masked(xp.ones_like(variances), shape(X)[0])
            terms = weights / xp.total(weights) * variances / 2
            log_information = family.log_information(np.float64(0))
            if np.ndim(log_information) == 0:  # A random sigma then stays out of the sum over the rows.
                log_size = xp.log(xp.total(terms)) + log_information
            else:
                log_size = xp.log(xp.total(terms * xp.exp(log_information)))
            network = cls(width, depth, bool(residual), priors, on, log_size)
            network._check()
        return network

    def logpdf(self, x: Array, log_gains: Array = None) -> Array:
        """Return each layer's log density given those before it. Their sum is the joint log density.

        `log_gains[l]` is the log of the mean square of the per-unit scales of W_l, if it has any.
        """
        inside = (x > 0) & (x < np.inf)
        terms = self._measure(lambda layer, x: layer.logpdf(x), xp.where(inside, x, 1.0), log_gains)
        return xp.where(inside, terms, -np.inf)

    def log_kappa(self, x: Array, log_gains: Array = None) -> Array:
        return self._measure(Layer.log_kappa, x, log_gains)

    # The next three are for numbers only.

    def draws(self, uniform: np.ndarray, log_gains: Array = None) -> np.ndarray:
        """Turn uniform draws, as many for each layer, into draws of x."""
        rows = uniform.reshape(-1, self.depth)
        layers = self.walk(lambda index, layer: layer.draws(rows[:, index]), log_gains)
        return xp.stack([x for _, x in layers]).reshape(uniform.shape)

    def typical(self, like: np.ndarray) -> np.ndarray:
        layers = self.walk(lambda _, layer: layer.typical(np.zeros(1)))
        return np.resize([x for _, x in layers], like.shape)

    def walk(
        self, choose: Callable[[int, Layer], np.ndarray], log_gains: Array = None
    ) -> Iterator[tuple[Layer, np.ndarray]]:
        """Yield each layer's prior and the value that `choose` takes under it, which the next is given."""
        state = self.log_size, 0.0
        for index, prior in zip(range(self.depth), cycle(self.priors)):
            log_gain = 0.0 if log_gains is None else log_gains[index]
            layer = self._layer(prior, state[0], log_gain)
            yield layer, (x := choose(index, layer))
            state = self._pass_through(POWERS[self.on] * np.log(x) + log_gain, *state)

    def _measure(self, measure: Callable[[Layer, Array], Array], x: Array, log_gains: Array) -> Array:
        log_gains = np.zeros(self.depth) if log_gains is None else log_gains
        log_tau = xp.moveaxis(POWERS[self.on] * xp.log(x) + log_gains, -1, 0)
        ones = xp.ones_like(log_tau[0])

        def step(log_tau: Array, _: Array, log_size: Array, alignment: Array) -> tuple[Array, ...]:
            return log_size, *self._pass_through(log_tau, log_size, alignment)

        start = ones, self.log_size * ones, 0 * ones
        log_sizes = xp.moveaxis(xp.states(step, start, log_tau, self.depth), 0, -1)
        if len(self.priors) == 1:
            return measure(self._layer(self.priors[0], log_sizes, log_gains), x)
        layers = (self._layer(prior, log_sizes[..., i], log_gains[i]) for i, prior in enumerate(self.priors))
        return xp.stack([measure(layer, x[..., i]) for i, layer in enumerate(layers)])

    def _layer(self, prior: KappaPrior, log_size: Array, log_gain: Array) -> Layer:
        log_slope = log_size + math.log(self.width / 2) + log_gain
        if self.residual:
            return Layer(Linear(log_slope), prior, self.on)
        return PlainLayer(Linear(log_slope, log_size), prior, self.on)

    def _pass_through(self, log_tau: Array, log_size: Array, alignment: Array) -> tuple[Array, Array]:
        """The size grows as E‖h‖² does. The alignment is the mean unit value over the root of E‖h‖²."""
        if not self.residual:
            return log_size + log_tau + math.log(self.width / 2), alignment
        # The factor is 1 + H·(τ/2 + 2·alignment·√(τ/2π)). Taking out (1 + √τ)² keeps it in range.
        rest, share = xp.sigmoid(-log_tau / 2), xp.sigmoid(log_tau / 2)
        shift = share / math.sqrt(2 * math.pi)
        growth = rest**2 + self.width * (share**2 / 2 + 2 * shift * rest * alignment)
        log_growth = xp.log(growth) + 2 * xp.softplus(log_tau / 2)
        return log_size + log_growth, (rest * alignment + shift) / xp.sqrt(growth)

    def _check(self) -> None:
        if xp.is_traced(self.log_size):
            return
        first, *_ = layers = [self._layer(prior, self.log_size, 0.0) for prior in self.priors]
        # This raises now, rather than when sampling, if truncation lacks a CDF.
        log_mass, *_ = (layer.log_mass() for layer in layers)
        if first._symbols():
            return
        if not np.isfinite(self.log_size):
            raise ValueError("X is too large to square, or every row has no trials. Standardise X.")
        if log_mass == -np.inf:
            raise ValueError(
                f"kappa_prior ({first.prior}) has no mass above the floor on the first layer's κ, "
                f"{np.exp(self.log_size):.6g} nats per row. Allow larger values, or use residual=True."
            )


def _priors(kappa_prior: Any, depth: int) -> tuple[KappaPrior, ...]:
    if not isinstance(kappa_prior, list | tuple):
        return (as_kappa_prior(kappa_prior),)
    if len(kappa_prior) != depth:
        raise ValueError(
            f"kappa_prior lists {len(kappa_prior)} priors for {depth} layers. Pass one, or one each."
        )
    return tuple(map(as_kappa_prior, kappa_prior))
