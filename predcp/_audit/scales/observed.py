"""Learn the units of the observed y, and find values of the model's variables that agree with it."""

import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy import optimize, stats

from predcp._backend import Array, xp
from predcp._backend.graphs import evaluate, interpreted, parents
from predcp._backend.ops import Refusal, at_centre
from predcp._description import Likelihood, Term
from predcp._families import Family
from predcp._families.censored import Censored
from predcp._families.class_pairs import ClassPairs
from predcp._families.truncated import Truncated
from predcp._likelihood.links import CLOGLOG, IDENTITY, PROBIT
from predcp._likelihood.wrapper import Wrapper
from predcp._likelihood.zeros import WithZeros
from predcp._pymc.supports import is_positive
from predcp._reference.component import Component

_MOST_ELEMENTS, _MOST_ROWS = 100, 20_000
LOGISTIC_SD = np.pi / 3**0.5
"""It stands for the noise under a logit or a log link."""


@dataclass(frozen=True)
class Observed:
    """This is an observed variable, as one linear predictor sees it."""

    likelihood: Likelihood
    rows: Component
    """This holds the family and the predictor without the components, row by row."""
    typical: Component
    sizes: dict[str, TensorVariable]
    """This holds the mean of v for each scale that reaches it."""
    terms: Mapping[str, Term]

    @property
    def name(self) -> str:
        return self.likelihood.name

    @property
    def y(self) -> np.ndarray:
        """Return the response, which for a log-normal is in logs."""
        return self.likelihood.y

    @property
    def has_units(self) -> bool:
        return self.rows.family.link is IDENTITY

    @property
    def can_be_matched(self) -> bool:
        """Return whether the mean and the spread of y are enough to place the predictor and the noise."""
        family = self.rows.family
        shares_some = len(family._symbols()) > sum(map(xp.is_symbolic, family.parameters.values()))
        return not (shares_some or family.predicts or isinstance(family, Wrapper | ClassPairs))

    @cached_property
    def residual(self) -> str | None:
        """Return the name of the parameter that is in the units of y, such as σ."""
        if not self.has_units:
            return None
        base = self._layers[-1].mapped(lambda _: np.float64(1))
        doubled = {x: base.with_parameters({x: np.float64(2)}).log_information(0.0) for x in base.parameters}
        return next(
            x for x, after in doubled.items() if np.isclose(base.log_information(0.0) - after, np.log(4))
        )

    @cached_property
    def spread(self) -> float:
        """Return the most that there is to explain, on the predictor's scale, or NaN if y does not vary."""
        if power := self.rows.family.link.power:  # This change in η moves the mean as 1 does its log.
            return abs(power) * float(np.mean(self.rows.family.matching_offset(self.y, 0.0)))
        if self.residual is None:
            return 1.0
        offset, sigma = self.rows.offset, self._layers[-1].parameters[self.residual]
        if not len(y := self.y[self._exact]):
            return np.nan
        around = np.mean(y) if xp.is_symbolic(offset) else np.broadcast_to(offset, self.y.shape)[self._exact]
        known = 0.0 if xp.is_symbolic(sigma) else np.mean(np.square(sigma))
        return float(np.sqrt(max(np.mean((y - around) ** 2), known))) or np.nan

    @cached_property
    def unit(self) -> float:
        """Return the spread of y, or the sd of the link's noise over the logistic's, to judge effects by."""
        if self.has_units or self.rows.family.link.power:
            return self.spread
        if self.rows.family.link is PROBIT:
            sigma = self._layers[-1].parameters.get("sigma", 1.0)
            return np.nan if xp.is_symbolic(sigma) else float(np.mean(sigma)) / LOGISTIC_SD
        return 0.5**0.5 if self.rows.family.link is CLOGLOG else 1.0

    def why_no_verdict(self) -> str:
        if self.has_units and self._is_mostly_cut():
            return f"most of the distribution of {self.name!r} is cut off, so its spread is not known"
        if np.isnan(self.unit):
            return f"{self.name!r} " + (
                "does not vary" if self.has_units else "has a latent sd that is not fixed"
            )
        return ""

    def dwarfs(self, sd: np.ndarray) -> np.ndarray:
        """Return whether there is more than this to explain, by the most cautious measure."""
        below = sd < self.unit
        return below & (sd < (self._unexplained if self.has_units else self._noise)) if below.any() else below

    def gap_to_mean(self) -> float:
        """Return what must be added to the predictor at its start, to match the mean of y."""
        offset = np.broadcast_to(_at_start(self.rows.offset), self.y.shape)
        return float(np.nanmean(self.rows.family.matching_offset(self.y, offset) - offset))

    @cached_property
    def _layers(self) -> list[Family]:
        """Return the family, its base, and so on."""
        layers = [self.rows.family]
        while isinstance(last := layers[-1], Wrapper):
            layers.append(last.base)
        return layers

    @cached_property
    def _exact(self) -> np.ndarray:
        """Return the rows that are neither censored nor a zero that was added."""
        exact = np.ones(len(self.y), bool)
        for family in self._layers:
            if isinstance(family, WithZeros):
                exact &= self.y != 0
            elif isinstance(family, Censored):
                exact &= (self.y > _at_start(family.lower)) & (self.y < _at_start(family.upper))
        return exact

    def _is_mostly_cut(self) -> bool:
        """Half a normal has its mean 1.32 of its sds from the cut, and a far tail has it 1 sd away."""
        for family in self._layers:
            if isinstance(family, Censored | Truncated):
                gaps = self.y - _at_start(family.lower), _at_start(family.upper) - self.y
                if isinstance(family, Censored) and np.mean(np.minimum(*gaps) <= 0) > 0.6:
                    return True
                if isinstance(family, Truncated) and min(map(np.mean, gaps)) < 1.25 * np.std(self.y):
                    return True
        return False

    @cached_property
    def _noise(self) -> float:
        """Return the spread of y on the link's scale, to first order. Large counts show a small effect."""
        family = self.rows.family._bind(map(_at_start, self.rows.family._symbols()))
        with suppress(NotImplementedError, Refusal):
            eta = family.matching_offset(self.y, np.broadcast_to(_at_start(self.rows.offset), self.y.shape))
            return float(np.fmin(np.std(family.residual(self.y, eta)[np.isfinite(eta)]), np.inf))
        return np.inf

    @cached_property
    def _unexplained(self) -> float:
        """Return the spread of y about its regression on the other terms, which outliers do not inflate."""
        rows = np.random.default_rng(0).permutation(np.flatnonzero(self._exact))[:_MOST_ROWS]
        residuals = (self.y - _at_start(self.rows.offset))[rows]
        others = [
            self.terms[x.name] for x in parents([pt.as_tensor(self.rows.offset)]) if x.name in self.terms
        ]
        maps = [x for term in others for x in term.maps.get(self.likelihood.label, ())]
        if 0 < sum(x.block.size for x in maps) <= min(_MOST_ELEMENTS, len(rows) / 2):
            X = np.hstack([x.on_block()[rows].toarray() for x in maps])
            residuals = residuals - X @ np.linalg.lstsq(X, residuals)[0]
        return float(stats.median_abs_deviation(residuals, scale="normal") or np.std(residuals))

    def values_that_move(self, graph: TensorVariable, gap: Callable[[float], float]) -> dict | None:
        """Return values of a scalar graph's variables that move it from its start by gap(start), or None.

        Only one variable moves, and it is an intercept if there is one. A positive variable stays positive.
        """
        start = starting_values(graph)
        function = interpreted(list(start), [graph])
        target = (base := float(function(*start.values())[0])) + gap(base)

        def move(step: float, x: TensorVariable, direction: Array) -> dict[TensorVariable, np.ndarray]:
            step = step * direction
            return start | {x: start[x] * np.exp(step) if is_positive(x) else start[x] + step}

        def miss(*how: Array) -> float:
            return float(function(*move(*how).values())[0]) - target

        for way in self._directions(start) if np.isfinite(target) else ():
            with suppress(RuntimeError, ValueError), warnings.catch_warnings(action="ignore"):
                if abs(miss(step := optimize.newton(miss, 0.0, args=way, x1=0.1, tol=1e-5), *way)) < 1e-3 * (
                    1 + abs(target)
                ):
                    return move(step, *way)
        return None

    def _directions(self, variables: Collection[TensorVariable]) -> Iterator[tuple[TensorVariable, Array]]:
        """Yield the intercepts, then the coefficients of constant columns, then every variable as a whole."""
        label, terms = (
            self.likelihood.label,
            {x: self.terms[x.name] for x in variables if x.name in self.terms},
        )
        yield from ((x, 1.0) for x, term in terms.items() if term.role == "intercept")
        for x, term in terms.items():
            if term.role == "coefficient" and label in term.maps and (X := term.design(label)) is not None:
                constant = (X.max(axis=0) - X.min(axis=0)).toarray().reshape(term.variable.type.shape) == 0
                yield x, 1.0 * constant
        yield from ((x, 1.0) for x in variables if x.dtype.startswith("float"))


def _at_start(x: Array) -> np.ndarray:
    return evaluate(at_centre(pt.as_tensor(x)))


def starting_values(graph: TensorVariable) -> dict[TensorVariable, np.ndarray]:
    """Return where PyMC would start each variable that the graph reads."""
    given = parents([graph])
    return dict(zip(given, interpreted([], [*map(at_centre, given)])() if given else [], strict=True))
