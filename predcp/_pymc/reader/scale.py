"""All that the graph proves about one scale, and the component that follows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from predcp._backend import xp
from predcp._backend.graphs import evaluate, is_fixed, substitute
from predcp._backend.ops import Refusal, broadcast, shape_of
from predcp._backend.sparse_maps import positions
from predcp._blocks.base import ONE, effects_of
from predcp._pymc.reader.conditions import family_without, without
from predcp._pymc.reader.elements import mean_variances, stand_in
from predcp._pymc.reader.likelihood import Likelihood, NoScale, refuse_dims
from predcp._pymc.reader.linear import linear_terms, share_effects
from predcp._pymc.reader.split import split
from predcp._pymc.reader.terms import Term, as_design
from predcp._reference.component import Component
from predcp._reference.design import Design

_ON = {1.0: "sd", 0.5: "variance", -0.5: "precision"}


@dataclass(frozen=True)
class Reading:
    """The predictor is rest + (the sd that the scale stands for) · (the sum of the terms)."""

    scale: TensorVariable
    on: str
    likelihood: Likelihood
    rest: TensorVariable | None
    unit: TensorVariable
    given: list[TensorVariable]
    """What the terms are conditional on."""
    terms: list[Term]
    pattern: TensorVariable
    """What stands for a vector of scales in the terms' factors."""

    @classmethod
    def all_of(cls, model: pm.Model, scale: TensorVariable) -> list["Reading"]:
        """One for each observed variable that the scale reaches."""
        refuse_dims(scale)
        if not scale.dtype.startswith("float"):
            raise NoScale("it is not continuous")
        readings = [cls._of(model, scale, likelihood) for likelihood in Likelihood.reached_by(scale, model)]
        if len(kinds := sorted({x.on for x in readings})) > 1:
            raise NoScale(f"it is the {' of some effects, and the '.join(kinds)} of others")
        return readings

    @classmethod
    def _of(cls, model: pm.Model, scale: TensorVariable, likelihood: Likelihood) -> "Reading":
        for name, value in likelihood.family.parameters.items():
            if scale in ancestors([value]):
                raise Refusal(f"the likelihood's {name} depends on it")
        if scale in ancestors(symbols := likelihood.family._symbols()):
            raise Refusal("a parameter of the likelihood depends on it")
        parts = split(likelihood.predictor, scale, pattern := stand_in(scale))
        if parts.power not in _ON:
            raise Refusal(
                f"the predictor grows as its power {parts.power:g}, so it is no sd, variance or precision"
            )
        given = [x for x in (*symbols, parts.rest) if x is not None]
        terms = linear_terms(parts.unit, likelihood.shape, given)
        reading = cls(scale, _ON[parts.power], likelihood, parts.rest, parts.unit, given, terms, pattern)
        reading._check_nothing_else_shapes_it(model)
        return reading

    def reads_own_block(self, x: TensorVariable) -> bool:
        return self.scale in ancestors([x]) or any(
            share_effects(term.origin, self.unit, [x]) for term in self.terms
        )

    def offset(self, later: list[TensorVariable]) -> Any:
        """The rest of the predictor, less the components of the later scales."""
        rest = without(self.rest, later)
        if rest is not None and is_fixed(rest) and not np.all(evaluate(rest) < np.inf):
            raise Refusal("the rest of the predictor is missing or infinite in some row")
        return 0.0 if rest is None else self._by_row(rest)

    def apart_from(self, scales: list[TensorVariable], *, typical: bool = False) -> "Reading":
        """With the family's parameters as they are without the components of these scales."""
        family = family_without(self.likelihood.family, scales, typical=typical)
        return replace(self, likelihood=replace(self.likelihood, family=family))

    def designs(self) -> list[Design]:
        """One for each element of the scale."""
        if self.pattern is ONE:
            return [self._design(self.terms)]
        self.mean_variances(np.ones(np.prod(self.likelihood.shape)))  # Each has coefficients of its own.
        off, shape = np.inf if self.on == "precision" else 0.0, shape_of(self.pattern)
        alone = (np.where(positions(shape) == i, 1.0, off) for i in range(np.prod(shape)))
        units = (substitute(self.unit, {self.pattern: pt.constant(x)}.get) for x in alone)
        return [self._design(linear_terms(x, self.likelihood.shape, self.given)) for x in units]

    @staticmethod
    def _design(terms: list[Term]) -> Design:
        design = as_design(terms)
        if not np.isfinite(pattern := design.fixed_pattern()).all():
            raise Refusal("its coefficients are multiplied by missing or infinite values")
        if not pattern.any():
            raise Refusal("its coefficients are multiplied by zero in every row, so it has no effect")
        return design

    def mean_variances(self, weights: np.ndarray) -> Any:
        """For each element of the scale, the weighted mean of v over the rows."""
        return mean_variances(self.terms, self.pattern, weights)

    def component(self, design: Design, offset: Any) -> Component:
        family, rows = self.likelihood.family, int(np.prod(self.likelihood.shape))
        family = family.mapped(self._by_row).checked()
        if design.variances is None and not xp.is_symbolic(v := design.v()) and (v == v[0]).all():
            # If nothing else differs between the rows either, one of them stands for all.
            return Component.of(family, Design(v[0]), rows if np.ndim(offset) else None, offset)
        return Component.of(family, design, rows, offset)

    def observed(self) -> np.ndarray:
        return np.ravel(evaluate(self.likelihood.observed)).astype(float)

    def _by_row(self, x: TensorVariable) -> TensorVariable:
        return x.reshape(()) if np.prod(shape_of(x)) == 1 else broadcast(x, self.likelihood.shape).ravel()

    def _check_nothing_else_shapes_it(self, model: pm.Model) -> None:
        for potential in model.potentials:
            if self.reads_own_block(potential):
                raise NoScale(f"the Potential {potential.name!r} reads it or its coefficients")
        in_predictor = set(ancestors([self.likelihood.predictor]))
        for x in model.basic_RVs:
            if x in in_predictor and x is not self.scale and self.reads_own_block(x):
                if x in model.observed_RVs:
                    raise NoScale(f"its coefficients {x.name!r} are observed")
                transform, effects = model.rvs_to_transforms[x], effects_of(x.owner.op, x)
                if not isinstance(transform, effects.transform if effects else type(None)):
                    raise NoScale(f"{x.name!r} has a transform that changes its distribution")
