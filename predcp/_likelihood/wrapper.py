"""Define a family that is made from another, its base, and has the same predictor."""

from collections.abc import Iterator, Mapping
from dataclasses import field, replace
from operator import attrgetter
from typing import Any, ClassVar, Self

import numpy as np
from pytensor.tensor import TensorVariable
from scipy import optimize

from predcp._backend import Array, xp
from predcp._backend.graphs import evaluate
from predcp._backend.ops import Refusal, at_centre, describe
from predcp._likelihood.condensing import Condensing
from predcp._likelihood.family import Family, readings_of
from predcp._likelihood.links import IDENTITY, ParameterLink

PREFIXES: dict[str, type["Wrapper"]] = {}
"""These are the wrappers that a user can name, as in "censored_normal"."""


def of_base(name: str) -> Any:
    """Return a property that is the attribute of this name of a wrapper's base."""
    return property(attrgetter(f"base.{name}"))


class Wrapper(Condensing, named=False):
    """Its `parameters` are its own fields and then its base's."""

    prefix: ClassVar[str]
    link, predicts, reads_any_link = of_base("link"), of_base("predicts"), of_base("reads_any_link")
    overflows, centred = of_base("overflows"), of_base("centred")

    base: Family
    op: Any = field(default=None, kw_only=True)
    """This is the base's op, if this was read from a graph. Only `response` needs it."""

    def __init_subclass__(cls, named: bool = True, **options: Any) -> None:
        super().__init_subclass__(named=False, **options)
        if named:
            PREFIXES[cls.prefix] = cls

    @property
    def name(self) -> str:  # type: ignore[override]
        return f"{self.prefix}_{self.base.name}"

    def at_start(self, y: np.ndarray) -> Self:
        return replace(super().at_start(y), base=self.base.at_start(y))

    def validate(self) -> None:
        """Raise a `Refusal` if the information does not follow from this base."""

    @classmethod
    def around(cls, base: Family, keywords: Mapping[str, Any]) -> Self:
        """Wrap a base, given a user's keywords. One that is None counts as left out."""
        given = {name: value for name, value in keywords.items() if value is not None}
        cls._require(given, f"{cls.prefix}_{base.name}")
        wrapper = cls(base, **given)._with_own_checked()
        try:
            wrapper.validate()
        except Refusal as reason:
            raise ValueError(
                f"There is no {wrapper.name} family, because {reason}. Change the family."
            ) from None
        return wrapper

    @classmethod
    def over(cls, inner: TensorVariable, *own: Array) -> Iterator[tuple[Array, Family]]:
        """Wrap each reading of the inner variable. Any but the best one may be left out."""
        if not (found := readings_of(inner)):
            raise Refusal(f"the likelihood is made from {describe(inner)}, whose family cannot be read")
        for i, (eta, base) in enumerate(found):
            try:
                (wrapper := cls(base, *own, op=inner.owner.op)._as_read(inner)).validate()
            except Refusal as reason:
                if i == 0:
                    raise Refusal(f"the likelihood is {cls.prefix.replace('_', '-')}, and {reason}") from None
            else:
                yield eta, wrapper

    def _as_read(self, inner: TensorVariable) -> Self:
        return self

    def response(self, op: Any, y: Array) -> Array:
        return self.base.response(self.op, y)

    def score(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def residual(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """Return the step of Fisher scoring."""
        return self.score(y, eta) * xp.bounded_exp(-self.log_information(eta))

    def matching_offset(self, y: np.ndarray, known: Array) -> Array:
        """Return `known` plus the intercept of most likelihood. If there is none, the base's match."""
        family = self._bind(evaluate(at_centre(x)) for x in self._symbols())
        start = family._first_match(y, known)
        unit = np.exp(-np.mean(family.base.log_information(start)) / 2) if self.link is IDENTITY else 1.0

        def total(shift: float) -> float:
            return np.sum(np.where(np.isfinite(start), family.score(y, start + shift * unit), 0.0))

        with np.errstate(all="ignore"):
            side = np.sign(total(0.0))
            for far in side * 2.0 ** np.arange(5):
                if total(far) * side < 0:
                    return start + unit * optimize.brentq(total, 0.0, far, xtol=1e-10)
        return start

    def _first_match(self, y: np.ndarray, known: Array) -> Array:
        return self.base.matching_offset(y, known)

    def per_trial(self) -> tuple[Family, Array]:
        single, trials = self.base.per_trial()
        return (self, 1.0) if single is self.base else (PerTrial(self), trials)

    @property
    def parameter_links(self) -> dict[str, ParameterLink]:
        return super().parameter_links | {
            self._outer_name(k): x for k, x in self.base.parameter_links.items()
        }

    @property
    def parameters(self) -> dict[str, Array]:
        own = {name: getattr(self, name) for name in self.parameter_names()}
        return own | {self._outer_name(name): x for name, x in self.base.parameters.items()}

    def with_parameters(self, values: Mapping[str, Array]) -> Self:
        own = {name: values[name] for name in self.parameter_names() if name in values}
        inner = {
            name: values[key] for name in self.base.parameters if (key := self._outer_name(name)) in values
        }
        return replace(self, base=self.base.with_parameters(inner), **own)

    def checked(self) -> Self:
        return replace(self, base=self.base.checked(), op=None)._with_own_checked()

    def _outer_name(self, name: str) -> str:
        return f"{getattr(self.base, 'prefix', 'base')}_{name}" if name in self.parameter_names() else name


class PerTrial(Wrapper, named=False):
    """This is one trial's share of a row whose trials are not independent."""

    name = of_base("name")

    def log_information(self, eta: Array) -> Array:
        return self.base.log_information(eta) - xp.log(xp.maximum(self.base.per_trial()[1], 1.0))

    def per_trial(self) -> tuple[Family, Array]:
        return self, 1.0
