"""The curves of a ReLU network, layer by layer.

    h_0 = [x, 1]·W_in,                 W_in ~ N(0, 1/(D + 1))
    h_l = h_(l−1) + relu(h_(l−1)·W_l), W_l ~ N(0, τ_l); a plain network lacks the first term
    η   = h_L·w,                       w ~ N(0, 1/H)

Scaling a row's [x, 1] scales all its h alike, so the rows are summed once and the recursion is on scalars.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from predcp import _inputs
from predcp import _math as xp
from predcp._curves import Linear
from predcp._density import POWERS
from predcp._design import shape
from predcp._kappa import KappaPrior, as_kappa_prior
from predcp._likelihood import Likelihood
from predcp._math import Array
from predcp._networks.layer import Affine, Layer, PlainLayer
from predcp._row_mask import row_shares

MOST_LAYERS = 200


@dataclass(frozen=True, eq=False)
class Network:
    width: int
    residual: bool
    priors: tuple[KappaPrior, ...]
    """One for each layer."""
    on: str
    log_size: Array
    """The log of the κ between η = h_0·w and η = 0, in the Fisher limit."""

    @classmethod
    def of(
        cls,
        X: Array,
        likelihood: Likelihood,
        width: int,
        depth: int,
        residual: bool,
        kappa_prior: Any,
        on: str,
    ) -> "Network":
        """X comes from `matrix`."""
        width, depth = _inputs.count(width, "width"), _inputs.count(depth, "depth", most=MOST_LAYERS)
        if not isinstance(residual, bool | np.bool_):
            raise TypeError(f"residual must be True or False, not {residual!r}.")
        on, priors = _inputs.choice(on, "on", POWERS), _priors(kappa_prior, depth)
        likelihood.check_rows(shape(X)[0])
        with np.errstate(all="ignore"):
            squares = np.ravel(X.multiply(X).sum(axis=1)) if hasattr(X, "tocsr") else xp.total(X**2, axis=1)
            variances = (squares + 1) / (X.shape[1] + 1)
            terms, log_information = (
                row_shares(variances) * variances / 2,
                likelihood.log_information_at_zero(),
            )
            if np.ndim(log_information) == 0:  # A random sigma then stays out of the sum over the rows.
                log_size = xp.log(xp.total(terms)) + log_information
            else:
                log_size = xp.log(xp.total(terms * xp.exp(log_information)))
            network = cls(width, bool(residual), priors, on, log_size)
            network._check()
        return network

    @property
    def depth(self) -> int:
        return len(self.priors)

    def walk(
        self, choose: Callable[[int, Layer], Array], log_gains: Array = None
    ) -> Iterator[tuple[Layer, Array]]:
        """Yield each layer's prior and the value that `choose` takes under it, which the next is given.

        `log_gains[..., l]` is the log of the mean square of the per-unit scales of W_l, if it has any.
        """
        # The alignment is the mean unit value over the root of the expected squared length of h.
        log_size, alignment = self.log_size, 0.0
        for index, prior in enumerate(self.priors):
            log_gain = 0.0 if log_gains is None else log_gains[..., index]
            layer = self._layer(prior, log_size, log_gain)
            x = choose(index, layer)
            yield layer, x
            log_tau = POWERS[self.on] * xp.log(x) + log_gain
            log_growth, alignment = self._pass_through(log_tau, alignment)
            log_size = log_size + log_growth

    def _layer(self, prior: KappaPrior, log_size: Array, log_gain: Array) -> Layer:
        log_slope = log_size + math.log(self.width / 2) + log_gain
        if self.residual:
            return Layer(Linear(log_slope), prior, self.on)
        return PlainLayer(Affine(log_slope, log_size), prior, self.on)

    def _pass_through(self, log_tau: Array, alignment: Array) -> tuple[Array, Array]:
        """Return the log of the factor by which E‖h‖² grows, and the new alignment."""
        if not self.residual:
            return log_tau + math.log(self.width / 2), alignment
        # The factor is 1 + H·(τ/2 + 2·alignment·√(τ/2π)). Taking out (1 + √τ)² keeps it in range.
        rest, share = xp.sigmoid(-log_tau / 2), xp.sigmoid(log_tau / 2)
        shift = share / math.sqrt(2 * math.pi)
        growth = rest**2 + self.width * (share**2 / 2 + 2 * shift * rest * alignment)
        return xp.log(growth) + 2 * xp.softplus(log_tau / 2), (rest * alignment + shift) / xp.sqrt(growth)

    def _check(self) -> None:
        if xp.is_traced(self.log_size):
            return
        first, *_ = layers = [self._layer(prior, self.log_size, 0.0) for prior in dict.fromkeys(self.priors)]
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
        return (as_kappa_prior(kappa_prior),) * depth
    if len(kappa_prior) != depth:
        raise ValueError(
            f"kappa_prior lists {len(kappa_prior)} priors for {depth} layers. Pass one, or one each."
        )
    return tuple(map(as_kappa_prior, kappa_prior))
