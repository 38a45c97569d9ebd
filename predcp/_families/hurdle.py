"""Define the hurdle: zero with probability 1 − ψ, and otherwise a base family given that it is not zero.

Only the second case says anything about η, so I = ψ · (the information of the base without its zero).
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np
from pytensor.tensor import TensorVariable

from predcp._backend import Array, xp
from predcp._backend.ops import Refusal, is_zero
from predcp._families.bernoulli import Bernoulli
from predcp._families.truncated import Truncated
from predcp._likelihood.family import Family
from predcp._likelihood.outcomes import is_absent
from predcp._likelihood.zeros import WithZeros, log_odds_of, zero_mixture


class Hurdle(WithZeros):
    prefix = "hurdle"

    @property
    def _nonzero(self) -> Family:
        return Truncated(self.base, np.float64(1)) if self.of_counts else self.base

    def validate(self) -> None:
        super().validate()
        if self.of_counts and self.base.outcomes(np.float64(0)).support[1] < 2:
            raise Refusal("a count that is not zero can only be 1")

    def log_information(self, eta: Array) -> Array:
        return xp.log(self.psi) + self._nonzero.log_information(eta)

    def score(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return np.where(y == 0, 0.0, self._nonzero.score(np.where(y == 0, y.max() or 0.5, y), eta))

    @classmethod
    def readings(cls, y: TensorVariable) -> Iterator[tuple[Array, Family]]:
        if (parts := zero_mixture(y)) and parts.never_zero:
            yield from cls.over(parts.inner, parts.psi)

    def _as_read(self, inner: TensorVariable) -> Self:
        """PyMC has truncated a count at 1 already."""
        base = self.base
        if (
            isinstance(base, Truncated)
            and self.of_counts
            and is_zero(base.lower - 1)
            and is_absent(base.upper)
        ):
            return replace(self, base=base.base, op=base.op)
        return super()._as_read(inner)


class HurdlePsi(Bernoulli, named=False):
    """η is logit ψ, about which a row says only whether it is zero."""

    name, predicts = "hurdle_psi", "psi"

    @classmethod
    def readings(cls, y: TensorVariable) -> Iterator[tuple[Array, Family]]:
        if (parts := zero_mixture(y)) and parts.never_zero:
            yield log_odds_of(parts.psi), cls()

    def response(self, op: Any, y: Array) -> Array:
        return 1.0 * xp.unequal(y, 0)
