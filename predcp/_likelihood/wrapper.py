"""A family that is made from another, its base, and has the same predictor."""

from collections.abc import Iterator, Mapping
from dataclasses import MISSING, dataclass, field, fields, replace
from typing import Any, ClassVar, Self

import numpy as np
from pytensor.tensor import TensorVariable
from scipy import optimize

from predcp._backend import Array, xp
from predcp._backend.graphs import evaluate
from predcp._backend.ops import Refusal, at_centre, describe
from predcp._likelihood.condensing import Condensing, Predictor, predictors_of
from predcp._likelihood.family import Family, readings_of
from predcp._likelihood.links import IDENTITY, Link

PREFIXES: dict[str, type["Wrapper"]] = {}
"""The wrappers that a user can name, as in "censored_normal"."""


@dataclass(frozen=True, eq=False)
class Wrapper(Condensing, Family):
    """Its `parameters` are its own fields and then its base's."""

    prefix: ClassVar[str]

    base: Family
    op: Any = field(default=None, kw_only=True)
    """The base's op, if this was read from a graph. Only `response` needs it."""

    def __init_subclass__(cls, named: bool = True, **options: Any) -> None:
        super().__init_subclass__(named=False, **options)
        if named:
            PREFIXES[cls.prefix] = cls

    @property
    def name(self) -> str:  # type: ignore[override]
        return f"{self.prefix}_{self.base.name}"

    @property
    def link(self) -> Link:  # type: ignore[override]
        return self.base.link

    @property
    def predicts(self) -> str | None:  # type: ignore[override]
        return self.base.predicts

    @property
    def last_resort(self) -> bool:  # type: ignore[override]
        return self.base.last_resort

    @property
    def overflows(self) -> bool:
        return self.base.overflows

    @property
    def centred(self) -> bool:  # type: ignore[override]
        return self.base.centred

    def at_start(self, y: np.ndarray) -> Self:
        return replace(super().at_start(y), base=self.base.at_start(y))

    def admit(self) -> None:
        """Raise a `Refusal` if the information does not follow from this base."""

    @classmethod
    def around(cls, base: Family, keywords: Mapping[str, Any]) -> Self:
        """From a user's keywords. One that is None counts as left out."""
        given = {name: value for name, value in keywords.items() if value is not None}
        for x in fields(cls):
            if x.metadata and x.name not in given and x.default is MISSING:
                raise ValueError(
                    f"The {cls.prefix}_{base.name} family needs {x.name}, {x.metadata['meaning']}. "
                    f"Pass {x.name}=…."
                )
        wrapper = cls(base, **given)._with_own_checked()
        try:
            wrapper.admit()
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
                (wrapper := cls(base, *own, op=inner.owner.op)._as_read(inner)).admit()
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
        """The step of Fisher scoring."""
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
    def _predictors(self) -> dict[str, Predictor]:
        return {self._outer_name(name): x for name, x in predictors_of(self.base).items()}

    @classmethod
    def parameter_names(cls) -> list[str]:
        """Its own."""
        return [x.name for x in fields(cls) if x.metadata]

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

    def _with_own_checked(self) -> Self:
        own = {x.name: x.metadata["check"](getattr(self, x.name), x.name) for x in fields(self) if x.metadata}
        return replace(self, **own)

    def _outer_name(self, name: str) -> str:
        return f"{getattr(self.base, 'prefix', 'base')}_{name}" if name in self.parameter_names() else name


@dataclass(frozen=True, eq=False)
class PerTrial(Wrapper, named=False):
    """One trial's share of a row whose trials are not independent."""

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.base.name

    def log_information(self, eta: Array) -> Array:
        return self.base.log_information(eta) - xp.log(xp.maximum(self.base.per_trial()[1], 1.0))

    def per_trial(self) -> tuple[Family, Array]:
        return self, 1.0
