"""Give the intercept, the coefficients and the cutpoints of one linear predictor their priors."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from predcp._backend import Array, xp
from predcp._backend.graphs import evaluate, parents, substitute
from predcp._backend.ops import Refusal, at_centre, broadcast, dist_params, shape_of
from predcp._backend.row_means import fixed_and_random, weighted_sum
from predcp._description import Likelihood, Term
from predcp._description.spread import spread_in
from predcp._families import Family
from predcp._families.weibull import Weibull
from predcp._likelihood.links import IDENTITY
from predcp._likelihood.wrapper import Wrapper
from predcp._priors.regression.joint import Columns, Conditional, JointPrior
from predcp._priors.regression.standardising import INTERCEPT, KEPT, NU
from predcp._pymc.editing import Free
from predcp._pymc.regression.distributions import CoefficientsRV, CutpointsRV, Standardised
from predcp._pymc.regression.noise import Dispersion, base_of, dispersion_of
from predcp._pymc.reparameterized.probing import at_two_points

_INTERCEPT_SD = 1.5
"""At the means of the columns, the intercept has an sd of this many spreads."""
_T_SCALE = ((NU - 2) / NU) ** 0.5
"""This gives a Student-t a variance of 1."""
_OF_LOG_SD = 0.4
"""The predictor of log σ has this spread. It sets the tails of y, which a wider one would make absurd."""


@dataclass(frozen=True, eq=False)
class Predictor:
    """Its graphs are in the description's variables."""

    likelihood: Likelihood
    columns: dict[Term, Columns]
    effects: Collection[Term]
    """These are the hierarchical effects in it."""
    cutpoints: TensorVariable | None
    dispersion: Dispersion | None
    """If the predictor is that of a second parameter, this is the main family's dispersion."""

    @cached_property
    def joint(self) -> JointPrior:
        family = self.likelihood.family
        weights = self.likelihood.trials[:: family.rows_per_observation]
        has_cutpoints = xp.is_symbolic(getattr(base_of(family), "cutpoints", None))
        sd = _INTERCEPT_SD * self.spread
        return JointPrior([*self.columns.values()], weights, family.rows_per_observation, sd, has_cutpoints)

    @property
    def variables(self) -> list[TensorVariable]:
        return [x.variable for x in self.columns]

    @property
    def has_slopes(self) -> bool:
        return any((x.term >= 0).any() for x in self.joint.conditionals)

    @property
    def names(self) -> list[str]:
        """Name the variables whose priors are set."""
        found = [*(self.variables[x.variable] for x in self.joint.conditionals), self.cutpoints]
        return [x.name for x in found if x is not None]

    @cached_property
    def spread(self) -> float:
        if self.dispersion and self.dispersion.link is IDENTITY and self.likelihood.family.centred:
            return _OF_LOG_SD
        return float(_at_centre(spread_in(self.likelihood)))

    @cached_property
    @np.errstate(all="ignore")
    def known(self) -> np.ndarray:
        return np.broadcast_to(fixed_and_random(self.likelihood.predictor)[0], self.likelihood.shape).ravel()

    @cached_property
    @np.errstate(all="ignore")
    def offset(self) -> np.ndarray | None:
        """Return the predictor of the model with only an intercept, by row, or None if it is not known."""
        family, y = self.likelihood.family_by_row, self.likelihood.y
        if self.dispersion and self.dispersion.name == family.predicts:
            return self.known + self.dispersion.typical_log - self._row_means(self.known)
        with suppress(NotImplementedError):
            if not (used := np.isfinite(y)).all():  # A hurdle's zero has no log.
                return self.known + np.mean((y - self.known)[used])
            return self._family_without_effects.matching_offset(y, self.known)
        return None

    @cached_property
    @np.errstate(all="ignore")
    def level(self) -> np.ndarray:
        """Return the mean that all but the known offset should have, for each row of an observation."""
        if self.offset is None or self.joint.has_cutpoints:
            return np.zeros(self.joint.width)
        return self._row_means(self.offset - self.known)

    @property
    def distance(self) -> float:
        """Return how far the terms must carry the predictor from their means, if it has no intercept."""
        rest = _at_centre(self._rest({x.variable for x, y in self.columns.items() if y.kind != "given"}))
        return float(np.nan_to_num(abs(self.level - rest).max(), posinf=0))

    def priors(self, scale: TensorVariable | None) -> Iterator[tuple[str, Free]]:
        """Yield each variable's name with its new prior, given the scale of the coefficients."""
        rest = self._rest({x.variable for x, y in self.columns.items() if y.is_linear})
        for x in self.joint.conditionals:
            mean = self._times(x.slopes)
            if x.of_level.any():
                mean = mean + (x.of_level * (self.level - rest)).sum(axis=-1)
            with pytensor.config.change_flags(floatX=self.variables[x.variable].dtype):
                prior = self._prior(x, mean, scale)
            if self.joint.variables[x.variable].kind == "free":
                is_plain = isinstance(prior.variable.owner.op, pm.StudentT)
                prior.variable.tag.likely_sds = self._likely_sds[x.at] / (_T_SCALE if is_plain else 1)
            yield self.variables[x.variable].name, prior
        if (c := self.cutpoints) is not None:
            location = self._times(self.joint.linear_means) + rest + self._row_means(self.known)
            location = pt.broadcast_to(location, shape_of(c))
            if self._is_ordered:
                yield (
                    c.name,
                    Free(CutpointsRV.rv_op(location, self.spread), pm.distributions.transforms.ordered),
                )
            else:
                yield c.name, Free(pm.Logistic.dist(location, self.spread, shape=shape_of(c)))

    def draws(self, scales: np.ndarray) -> Iterator[tuple[str, list[str], np.ndarray]]:
        """Yield each variable's name, and its elements' roles and draws. What is kept is at its centre."""
        pairs = zip(self.variables, self.columns.values(), strict=True)
        given = [
            np.ravel(_at_centre(x)) if y.kind == "given" or y.kept.any() else 0.0 * y.kept for x, y in pairs
        ]
        rest = _at_centre(self._rest({*self.variables}))
        theta = self.joint.draws(np.concatenate([[], *given]), scales, self.level - rest, seed=0)
        is_constant = self.joint.moments.covariance.diagonal() == 0
        for x in self.joint.conditionals:
            roles = np.where(is_constant[x.at] & (INTERCEPT in x.term), "intercept", "coefficient")
            yield self.variables[x.variable].name, [*np.where(x.term == KEPT, "", roles)], theta[:, x.at]
        if (c := self.cutpoints) is not None:
            e = np.random.default_rng(0).logistic(0, self.spread, (len(theta), *shape_of(c)))
            location = theta @ self.joint.moments.means.T + rest + self._row_means(self.known)
            yield c.name, ["cutpoint"] * e.shape[1], location + (np.sort(e) if self._is_ordered else e)

    def facts(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """Yield each variable's name, with what it holds and what its prior read, for `describe`."""
        joint = self.joint
        shared = {
            "predictor": self.likelihood.label,
            "spread": self.spread,
            "level": self.level.tolist(),
            "level_is_from_y": self.offset is not None and not self.dispersion,
            "intercept_sd": joint.intercept_sd,
            "terms": joint.terms,
            "confounded": [self.variables[v].name for v in joint.confounded],
            "is_centred": bool(joint.has_intercept),
        }
        for x in joint.conditionals:
            parts = ["intercept"] * (INTERCEPT in x.term) + [joint.variables[x.variable].kind] * any(
                x.term >= 0
            )
            yield self.variables[x.variable].name, shared | {"parts": parts + ["kept"] * (KEPT in x.term)}
        if self.cutpoints is not None:
            yield self.cutpoints.name, shared | {"parts": ["cutpoints"]}

    def _prior(self, x: Conditional, mean: Array, scale: Array) -> Free:
        """Return one of PyMC's own distributions wherever the elements are independent."""
        term, columns = [*self.columns.items()][x.variable]
        shape, is_scaled = shape_of(term.variable), x.term >= 0
        s: Array = (
            scale if is_scaled.all() else scale * is_scaled + 1.0 * ~is_scaled if is_scaled.any() else 1.0
        )
        if (is_kept := x.term == KEPT).any():
            old_mean, old_sd = (broadcast(y, shape).ravel() for y in dist_params(term.variable))
            mean, s = mean + pt.dot(x.M, old_mean * is_kept), s * ~is_kept + old_sd * is_kept
        mean = pt.as_tensor(mean).reshape(shape)
        if (
            (np.diag(x.M.diagonal()) != x.M).any()
            or is_kept.any()
            or (columns.kind == "free" and _shares_a_tail(x))
        ):
            return Free(CoefficientsRV.of(Standardised.of(x.M, x.term, shape), mean, s))
        if columns.kind == "zero sum":
            return Free(pm.ZeroSumNormal.dist(x.M[0, 0] * s, n_zerosum_axes=term.block.axes, shape=shape))  # type: ignore[union-attr]
        sd = abs(x.M.diagonal()).reshape(shape) * (s.reshape(shape) if np.ndim(s) else s)
        if columns.kind == "free":
            return Free(pm.StudentT.dist(NU, mu=mean, sigma=_T_SCALE * sd, shape=shape))
        if columns.kind == "positive" and is_scaled.all():
            return Free(pm.HalfNormal.dist(sd, shape=shape))
        bound = {"lower" if columns.kind == "positive" else "upper": 0.0}
        return Free(pm.TruncatedNormal.dist(mean, sd, **bound, shape=shape))

    @cached_property
    def _likely_sds(self) -> np.ndarray:
        y, residuals = self.likelihood.y, np.zeros(self.likelihood.rows)
        with suppress(NotImplementedError, Refusal), np.errstate(all="ignore"):
            family = self._family_without_effects
            residuals = residuals if self.offset is None else family.residual(y, self.offset)
        return self.joint.likely_sds(residuals)

    @cached_property
    def _family_without_effects(self) -> Family:
        """A bounded or Weibull intercept depends on the noise, whose old prior must not count."""
        family, y = self.likelihood.family_by_row, self.likelihood.y
        reads_noise = isinstance(family, Wrapper | Weibull) and not family.predicts
        x = dispersion_of(self.likelihood) if reads_noise else None
        if x and xp.is_symbolic(x.parameter) and parents([x.parameter]):
            family = family.with_parameters({x.name: np.float64(x.without_effects)})
        return family.at_start(y)

    @property
    def _is_ordered(self) -> bool:
        return getattr(base_of(self.likelihood.family), "increasing", False)

    def _rest(self, without: Collection[TensorVariable]) -> Array:
        """Return the mean of the predictor without these variables, its known part and its effects."""
        likelihood, width = self.likelihood, self.joint.width
        means = {x.variable: x.prior.mean for x in self.effects if x.prior}

        def centre(x: TensorVariable) -> TensorVariable | None:
            mean = 0.0 if x in without else substitute(means[x], centre) if x in means else None
            return None if mean is None else pt.broadcast_to(mean, shape_of(x)).astype(x.dtype)

        with np.errstate(all="ignore"):
            rest = substitute(fixed_and_random(likelihood.predictor)[1], centre)
            first, second = map(
                self._row_means, at_two_points(rest := broadcast(rest, likelihood.shape).ravel())
            )
        if np.allclose(first, second, rtol=0, atol=1e-9 * self.spread):
            return first
        if any(x in without for y in parents([rest]) for x in parents(y.owner.inputs)):
            return np.zeros(width)  # It comes after the intercept.
        return pt.atleast_1d(weighted_sum(rest, likelihood.trial_shares * width, width, width))

    def _row_means(self, values: np.ndarray) -> np.ndarray:
        """Return the mean over observations of each of their rows, leaving out those with no exposure."""
        weights = (self.likelihood.trial_shares * np.isfinite(values)).reshape(-1, self.joint.width)
        return np.average(np.nan_to_num(values, posinf=0, neginf=0).reshape(weights.shape), 0, weights)

    def _times(self, slopes: np.ndarray) -> Array:
        """Return slopes @ θ, as a graph that reads only the variables that it needs."""
        used = np.unique(self.joint.owner[slopes.any(axis=0)])
        parts = ((slopes[:, self.joint.owner == v], self.variables[v]) for v in used)
        products = [A[:, 0] * x.reshape(()) if A.shape[1] == 1 else pt.dot(A, x.ravel()) for A, x in parts]
        return pt.add(*products) if products else np.zeros(len(slopes))


def _shares_a_tail(x: Conditional) -> bool:
    return len(set(x.term)) < len(x.term)


def _at_centre(x: Array) -> np.ndarray:
    return evaluate(at_centre(pt.as_tensor(x)))
