"""Define the bounds that the censored and truncated forms share."""

from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from predcp._backend import Array, inputs, xp
from predcp._backend.graphs import evaluate, freeze, is_fixed
from predcp._backend.ops import Refusal, freeze_with_shapes
from predcp._likelihood.counts import LARGEST_BOUND
from predcp._likelihood.family import Family, parameter, readings_of
from predcp._likelihood.links import IDENTITY_SCALE, LOG, ParameterLink
from predcp._likelihood.outcomes import is_absent, numbers_in
from predcp._likelihood.wrapper import Wrapper


def _bound(value: Any, name: str) -> Array:
    """Check a bound as `inputs.vector` does, except that it may be infinite."""
    if xp.is_symbolic(value) and is_fixed(value := freeze(value)):
        value = evaluate(value)
    if xp.is_symbolic(value) or xp.is_traced(value):
        return inputs.vector(value, name)
    try:
        infinite = np.isinf(numbers := np.asarray(value, float))
    except (TypeError, ValueError):
        return inputs.vector(value, name)
    if np.isnan(numbers).any():
        raise ValueError(f"{name} has missing or NaN values. Where a row has no bound, use ±np.inf.")
    checked = inputs.vector(np.where(infinite, 0.0, numbers) if infinite.any() else value, name)
    bound = np.where(infinite, numbers, checked)
    return np.ravel(bound)[0] if is_absent(bound) and not np.ptp(np.sign(bound)) else bound


class Bounded(Wrapper, named=False):
    needs_offset = True

    lower: Array = parameter("the least value", _bound, default=-np.inf)
    upper: Array = parameter("the greatest value", _bound, default=np.inf)

    def validate(self) -> None:
        outcomes, lower, upper = self.base.outcomes(np.float64(0)), *map(numbers_in, (self.lower, self.upper))
        if lower is None or upper is None:
            if outcomes.discrete:
                raise Refusal("the bounds of a count are random")
            return
        if not np.any(np.maximum(lower, outcomes.support[0]) < np.minimum(upper, outcomes.support[1])):
            raise Refusal(f"lower and upper leave the {self.base.name} family no range to vary in")
        bounds = np.concatenate([x[np.isfinite(x)] for x in (lower, upper)])
        if outcomes.discrete and (bounds != np.round(bounds)).any():
            raise Refusal("the bounds of a count are not whole numbers")
        if outcomes.discrete and (bounds > LARGEST_BOUND).any():
            raise Refusal(f"a bound of a count is above {LARGEST_BOUND}, and the sums would be too long")

    def condensed(self, weights: np.ndarray, offset: Array) -> tuple[Family, np.ndarray, Array]:
        """Offsets are condensed along with the bounds, since the scale on which they matter is not known."""
        if not np.ndim(offset):
            return super().condensed(weights, offset)
        fixed = not xp.is_symbolic(self.lower, self.upper)
        if fixed and np.isfinite(offset).all() and (shifted := self._without_offsets(offset)):
            return shifted.condensed(weights, 0.0)
        return Wrapper.condensed(replace(self, lower=self.lower + np.zeros(len(offset))), weights, offset)

    def _without_offsets(self, offset: np.ndarray) -> Self | None:
        """Return the rows with their offsets moved into their bounds, if η only shifts or stretches y."""
        base = self.base._without_offsets(offset) if isinstance(self.base, Bounded) else self.base
        if base is None or (base.needs_offset and not isinstance(base, Bounded)):
            return None
        ends = [x * np.exp(-offset) if self.link is LOG else x - offset for x in (self.lower, self.upper)]
        return replace(self, base=base, lower=ends[0], upper=ends[1])

    def _as_read(self, inner: TensorVariable) -> Self:
        """Put the bounds on the scale of the base's outcomes, such as a log-normal's log y."""
        lower, upper = (freeze_with_shapes(x).astype("float64") for x in (self.lower, self.upper))
        response = partial(self.base.response, self.op)
        if response(probe := pt.dscalar()) is not probe:
            if not response(np.float64(0.25)) < response(np.float64(0.75)):
                raise Refusal(f"the {self.base.name} family is that of a decreasing function of y")
            lower = pt.where(pt.isnan(response(lower)), -np.inf, response(lower))
            upper = pt.where(pt.isnan(response(upper)), np.inf, response(upper))
        if self.centred:
            mean = readings_of(inner)[0][0]
            lower, upper = (x if is_absent(x) else x - mean for x in (lower, upper))
        return replace(self, lower=lower, upper=upper)

    @property
    def parameter_links(self) -> dict[str, ParameterLink]:
        own = self.parameter_names() if self.centred else []
        return super().parameter_links | dict.fromkeys(own, IDENTITY_SCALE)

    def _with_own_checked(self) -> Self:
        new = super()._with_own_checked()
        if not xp.is_symbolic(new.lower, new.upper) and not xp.is_traced(new.lower, new.upper):
            inputs.check_length(new.upper, "upper", inputs.length(new.lower), "row")
            if np.any(new.lower > new.upper):
                raise ValueError("lower is above upper in some row. Swap them, or correct that row.")
        return new
