"""Define what one scale does to predictions. Every front end builds this, and every prior reads it."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import and_
from typing import Any, Self

import numpy as np

from predcp._backend import Array, inputs, xp
from predcp._backend.ops import may_be_zero
from predcp._backend.row_mask import masked
from predcp._backend.row_means import fixed_and_shared
from predcp._backend.tree import SymbolicTree
from predcp._curves import Curve, Linear, Rescaled, RowSum
from predcp._families import Family
from predcp._families.normal import GaussianEvidence
from predcp._likelihood.family import NoCurve
from predcp._likelihood.links import LOG
from predcp._likelihood.row_kl import ScaledKL
from predcp._numerics.condense import few_points, interpolation
from predcp._reference.design import Design
from predcp._reference.spectrum import spectrum

DIVERGENCES = ("kl", "fisher", "evidence", "joint")
_FEW_ROWS = 64

log = logging.getLogger("pymc.predcp")  # Under PyMC's logger, so it is shown, and silenced, with PyMC's.


@dataclass(frozen=True, eq=False)
class Component(SymbolicTree):
    """A component is a zero-mean Gaussian effect of variance τ·v_n, added to the offset of row n."""

    family: Family
    design: Design
    offset: Array
    weights: Array
    """Each row has one, so that sums over rows have the right length whatever else is a scalar."""
    tabulate: bool = True
    """This is False for a curve that will be used only a few times."""

    @classmethod
    def of(cls, family: Family, design: Design, rows: int | None, offset: Any, weights: Any = None) -> Self:
        """Check the user's offset and weights against the rest. A log link takes the log of no exposure."""
        offset = inputs.vector(offset, "offset", log_of_zero=family.link is LOG)
        weights = inputs.vector(1.0 if weights is None else weights, "weights", "non-negative")
        family, own_weights = family.unweighted()
        weights = weights * own_weights
        per_row = {"offset": offset, "weights": weights, **family.parameters}
        for name, values in per_row.items():
            rows = rows or inputs.length(values)
            inputs.check_length(values, name, rows, "row")
        exposed = xp.is_symbolic(offset) or offset > -np.inf
        trials = family.per_trial()[1]
        _check_that_it_moves(design, {"weights": weights, "trials": trials, "exp(offset)": exposed})

        unknown = [x for x in (design.v(), *per_row.values()) if np.ndim(x) == 1] if rows is None else []
        weights = weights * (xp.ones_like(unknown[0]) if unknown else np.ones(rows or 1))
        return cls(
            family, design, offset, masked(weights, rows, family.rows_per_observation)
        )._guarded_against_no_effect()

    @property
    def is_random(self) -> bool:
        return bool(self._symbols())

    def curve(self, divergence: str) -> Curve:
        divergence = inputs.choice(divergence, "divergence", DIVERGENCES)
        if divergence not in self._curves:
            self._curves[divergence] = getattr(self, f"_{divergence}")()
        return self._curves[divergence]

    def known_ceiling(self, divergence: str) -> float:
        """Return the most that κ can be, whatever values the random parts take."""
        log_ceiling = self.curve(divergence).log_ceiling()
        if xp.is_symbolic(log_ceiling):
            row_kl = self.family.evidence if divergence.lower() == "evidence" else self.family.expected_kl
            log_ceiling = self._row_sum(row_kl(self.offset), self.design.fixed_pattern()).log_ceiling()
        return np.inf if log_ceiling is None or xp.is_symbolic(log_ceiling) else float(xp.exp(log_ceiling))

    @np.errstate(divide="ignore")
    def mean_information(self) -> Array:
        """Return the weighted mean of the rows' information, to 1e-7."""
        family, weights, offset = self.family, self._share, self.offset
        if parts := self._exposure():
            family, weights, fixed, shared = parts
            weights, few = few_points(weights, fixed * family.link.sharpness)
            offset = few / family.link.sharpness + shared
        top, relative = _largest_and_relative(family.log_information(offset))
        return xp.exp(top) * (xp.total(weights * relative) if np.ndim(relative) else 1)

    @cached_property
    def _curves(self) -> dict[str, Curve]:
        return {}

    @cached_property
    def _share(self) -> Array:
        return self.weights / xp.total(self.weights)

    def _exposure(self) -> tuple[Family, np.ndarray, np.ndarray, Array] | None:
        """Return a trial's family, the rows' shares times their trials, and the offset's two parts.

        None unless many rows differ only in that fixed part, and their information does not just factorise.
        """
        family, trials = self.family.per_trial() if self.family.separable else (self.family, 1.0)
        by_row = any(map(np.ndim, family.parameters.values())) or family.rows_per_observation > 1
        if by_row or xp.is_symbolic(trials, self._share) or not xp.is_symbolic(self.offset):
            return None
        parts = fixed_and_shared(self.offset)
        if not parts or np.size(parts[0]) <= _FEW_ROWS or not np.isfinite(parts[0]).all():
            return None
        factorises = fixed_and_shared(family.log_information(self.offset))
        return None if factorises else (family, self._share * trials, *parts)

    def _fisher(self) -> Linear:
        family, design, weights, offset = self.family, self.design, self._share, self.offset
        smooth = family.link.sharpness == 1 and not family.uses_information
        if smooth and not xp.is_symbolic(design.squares) and (parts := self._exposure()):
            family, weights, fixed, shared = parts
            nodes, shares = interpolation(fixed)
            design, weights, offset = design.mixed(shares * weights), 1.0, nodes + shared
        top, relative = _largest_and_relative(family.log_information(offset))
        return Linear(top + xp.log(design.total(weights * relative) / 2))

    def _kl(self) -> Curve:
        if (row_kl := self.family.expected_kl(self.offset)) is None:
            say_if_information_is_used(self.family)
            return self._fisher()
        if row_kl.log_stretch is not None:
            return self._stretched(row_kl)
        rows = self._row_sum(row_kl, self.design.v())
        if self.design.variances is not None:
            rows = replace(rows, unit=self.design.total(self._share), moves=self.design.moving_rows())
        return self._cheapest(rows)

    def _evidence(self) -> Curve:
        try:
            row_kl = self.family.evidence(self.offset)
            counts = (xp.is_symbolic(self.weights) or self.weights != 0) & (self.design.fixed_pattern() != 0)
            if not np.any(counts & (row_kl.log_size > -np.inf)):
                raise NoCurve(
                    "is zero at every scale, because the offset is 0 in all the rows that the coefficients "
                    "affect, and there they raise the prediction as often as they lower it"
                )
        except NoCurve as reason:
            remedy = "divergence='joint'" + (" with predcp.GLM(X, ...)" if self.design.scales is None else "")
            raise ValueError(f"divergence='evidence' {reason}. Use {remedy}, or the default, 'kl'.") from None
        return self._stretched(row_kl)

    def _joint(self) -> Curve:
        X, scales, count = self.design.X, self.design.scales, xp.total(self.weights)
        if X is None or scales is None:
            raise ValueError(
                "divergence='joint' needs X, and GLM.from_variance knows only each row's variance. "
                "Build the reference with predcp.GLM(X, ...), or use divergence='kl'."
            )
        log_factor, relative = _largest_and_relative(self.family.log_information(self.offset))
        if scales.ndim == 0:
            log_factor, scales = log_factor + 2 * xp.log(scales), 1.0
        rows = RowSum(
            GaussianEvidence(), 1 / count, 0.0, 0.0, spectrum(X, self.weights * relative, scales**2)
        )
        return Rescaled(self._cheapest(rows), log_factor, self._fisher())

    def _stretched(self, row_kl: ScaledKL) -> Rescaled:
        top, relative = (
            (0.0, 1.0) if row_kl.log_stretch is None else _largest_and_relative(row_kl.log_stretch)
        )
        return Rescaled(
            self._cheapest(self._row_sum(row_kl, relative * self.design.v())), top, self._fisher()
        )

    def _row_sum(self, row_kl: Any, v: Array) -> RowSum:
        return RowSum(row_kl.shape, self._share, row_kl.log_size, row_kl.location, v)

    def _cheapest(self, rows: RowSum) -> Curve:
        return rows.cheapest() if self.tabulate else rows

    def _guarded_against_no_effect(self) -> Self:
        """Leave out, while it does so, any random part that can stop all predictions from moving.

        An inclusion indicator is one. There is no κ then, and a density of zero would rule that state out.
        But the likelihood then ignores the scale, so any proper prior gives the same posterior for the rest.
        """
        if not any(map(may_be_zero, symbols := self._symbols())):
            return self
        v = self.design.v() if any(map(may_be_zero, self.design._symbols())) else self.design.fixed_pattern()
        counts = (
            xp.unequal(v, 0),
            xp.unequal(self.weights, 0),
            self.family.log_information(self.offset) > -np.inf,
        )
        # Scalars stay out of the pass over the rows, which then often has nothing random in it.
        by_row = reduce(and_, [x for x in counts if np.ndim(x)])
        moves = reduce(and_, [x for x in counts if not np.ndim(x)], xp.largest(by_row))
        return self._bind(xp.where(moves, x, np.float64(1)) if may_be_zero(x) else x for x in symbols)


def refuse_joint(divergence: Any, caller: str) -> None:
    """Refuse the joint divergence, for a caller that knows each row's variance but not the design."""
    if inputs.choice(divergence, "divergence", DIVERGENCES) == "joint":
        raise ValueError(
            f"divergence='joint' needs the design matrix, which {caller} does not recover. "
            "Use divergence='kl', or write the prior yourself in PyMC: "
            "predcp.PredCP(name, predcp.GLM(X, family, ...), on='sd', divergence='joint')."
        )


def say_if_information_is_used(family: Family) -> None:
    if family.uses_information:
        log.info("The %s family has no KL curve, so κ is its Fisher limit.", family.name)


def _largest_and_relative(logs: Array) -> tuple[Array, Array]:
    """Write values, given as logs, as the log of the largest and as shares of that."""
    if np.ndim(logs) and xp.is_symbolic(logs) and (parts := fixed_and_shared(logs)):
        top, relative = _largest_and_relative(parts[0])
        return top + parts[1], relative
    top = xp.largest(logs)
    return top, xp.exp(logs - top) if np.ndim(logs) else 1.0


def _check_that_it_moves(design: Design, factors: dict[str, Array]) -> None:
    label, pattern = "v" if design.scales is None else "X (times scales)", design.fixed_pattern()
    if not np.isfinite(pattern).all():
        raise ValueError(f"{label} is too large to square in float64. Rescale it.")
    moves = np.True_
    for name, values in {label: pattern, **factors}.items():
        moves = moves & (xp.is_symbolic(values) or values != 0)
        if not moves.any():
            where = "" if name == label else " in the rows that the coefficients affect"
            raise ValueError(
                f"{name} is all zero{where}, so predictions cannot move and no prior follows. "
                f"Give {name} a value other than zero."
            )
