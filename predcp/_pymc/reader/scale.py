"""The part of a model's linear predictor that one scale governs, and its reference."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.multivariate import ZeroSumNormalRV
from pymc.distributions.transforms import ZeroSumTransform
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from predcp._backend.ops import Refusal, shape_of
from predcp._families import FAMILIES
from predcp._pymc.coordinates import Stretch
from predcp._pymc.reader.likelihood import Likelihood
from predcp._pymc.reader.linear import linear_terms
from predcp._pymc.reader.split import split
from predcp._pymc.reader.terms import Term, as_design
from predcp._reference.glm import GLM

_ON = {1.0: "sd", 0.5: "variance", -0.5: "precision"}


@dataclass(frozen=True)
class Component:
    scale: TensorVariable
    on: str
    likelihood: Likelihood
    rest: TensorVariable | None
    terms: list[Term]

    @classmethod
    def find(cls, model: pm.Model, scale: TensorVariable) -> "Component":
        if np.prod(shape_of(scale)) != 1 or not scale.dtype.startswith("float"):
            raise Refusal("it is not one continuous number; give each scale a variable of its own")
        likelihood = Likelihood.reached_by(scale, model)
        given = [] if likelihood.nuisance is None else [likelihood.nuisance]
        if scale in ancestors(given):
            raise Refusal(f"the likelihood's {FAMILIES[likelihood.family].nuisance} depends on it")
        parts = split(likelihood.predictor, scale)
        if parts.power not in _ON:
            raise Refusal(
                f"the predictor grows as its power {parts.power:g}, so it is no sd, variance or precision"
            )
        terms = linear_terms(parts.unit, likelihood.shape, given + [parts.rest] * (parts.rest is not None))
        component = cls(scale, _ON[parts.power], likelihood, parts.rest, terms)
        component._check_nothing_else_shapes_it(model)
        return component

    def reads_own_block(self, x: TensorVariable) -> bool:
        return not {self.scale, *(term.block.origin for term in self.terms)}.isdisjoint(ancestors([x]))

    def offset(self, later: list[TensorVariable]) -> Any:
        """The rest of the predictor, less the components of the later scales."""
        rest = self.rest
        for scale in later:
            rest = None if rest is None else split(rest, scale).rest
        return 0.0 if rest is None else self._by_row(rest)

    def reference(self, offset: Any) -> GLM:
        name = FAMILIES[self.likelihood.family].nuisance
        nuisance = {name: self._by_row(self.likelihood.nuisance)} if name else {}
        X, scales = as_design(self.terms)
        if any(term.factors for term in self.terms):
            return GLM(X, self.likelihood.family, offset=offset, scales=scales, **nuisance)
        v = (X * X).sum(axis=1)
        v = v[0] if (v == v[0]).all() and np.ndim(offset) == 0 else v
        return GLM.from_variance(v, self.likelihood.family, offset=offset, **nuisance)

    def _by_row(self, x: TensorVariable) -> TensorVariable:
        return (
            x.reshape(()) if np.prod(shape_of(x)) == 1 else pt.broadcast_to(x, self.likelihood.shape).ravel()
        )

    def _check_nothing_else_shapes_it(self, model: pm.Model) -> None:
        for potential in model.potentials:
            if self.reads_own_block(potential):
                raise Refusal(f"the Potential {potential.name!r} reads it or its coefficients")
        in_predictor = set(ancestors([self.likelihood.predictor]))
        for variable in model.basic_RVs:
            if variable in in_predictor and variable is not self.scale and self.reads_own_block(variable):
                transform = model.rvs_to_transforms[variable]
                if variable in model.observed_RVs:
                    raise Refusal(f"its coefficients {variable.name!r} are observed")
                usual = ZeroSumTransform if isinstance(variable.owner.op, ZeroSumNormalRV) else type(None)
                if not isinstance(transform, usual | Stretch):
                    raise Refusal(f"{variable.name!r} has a transform that changes its distribution")
