"""Read a linear predictor as offset + Σ design · effects, over all of its variables, whatever their priors.

Unlike the reader of scales, this one may try values: a mistake here can cost only speed.
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable
from scipy import sparse

from predcp._backend import Array
from predcp._backend.graphs import evaluate, is_random_variable, parents, substitute
from predcp._backend.ops import Refusal, broadcast, describe, shape_of
from predcp._blocks.base import ONE, ZERO, Block, definition_of
from predcp._pymc.coordinates import StandardNormalRV
from predcp._pymc.reader.likelihood import Likelihood
from predcp._pymc.reader.linear import affine_terms
from predcp._pymc.reader.terms import Term
from predcp._pymc.reparameterized.forms import Form, form_of
from predcp._pymc.reparameterized.matrices import SMALL

_MOST_PARTS = 12


class Part(NamedTuple):
    """Some elements of e whose effects have one random sd between them, or else each their own."""

    elements: np.ndarray
    spread: Array
    """Their sds are `pattern` times this: 1 if they are fixed, or else a scalar or a vector graph."""
    pattern: np.ndarray


@dataclass(frozen=True, eq=False)
class Effect:
    """A variable adds design @ basis @ (factor · sd · e) to the predictor."""

    variable: TensorVariable
    form: Form
    design: sparse.csr_array
    basis: np.ndarray | None
    factor: TensorVariable
    parts: list[Part]
    moves: bool
    """False for a constrained variable. The others are given it, and it keeps its coordinates."""

    def values(self) -> TensorVariable:
        """factor · sd · e."""
        lowered = self.form.lowered(self.variable)
        return lowered if self.factor is ONE else self.factor * lowered


class Linearised(NamedTuple):
    likelihood: Likelihood
    offset: np.ndarray
    effects: list[Effect]
    """Coarse to fine, except that each follows those that its prior reads."""


class _Anything(Block):
    """A block that the tracing has no short cut for."""

    def variances(self, A: sparse.csr_array) -> Array:
        raise NotImplementedError


def linearise(model: pm.Model, y: TensorVariable) -> Linearised:
    likelihood = Likelihood.of(y, model)
    predictor, upstream = likelihood.predictor, set(ancestors([likelihood.predictor]))
    free = [x for x in model.free_RVs if x in upstream and x.dtype.startswith("float")]
    if any(isinstance(x.owner.op, StandardNormalRV) for x in free):
        raise Refusal("its horseshoe has coordinates of its own")
    forms = {x: form_of(x, model.rvs_to_transforms[x]) for x in free}

    @cache
    def definition(x: TensorVariable) -> TensorVariable | None:
        if is_random_variable(x):
            return form.mean if (form := forms.get(x)) else None
        return definition_of(x.owner.op, x)

    effects: list[Effect] = []
    spreads: set[TensorVariable] = set()
    reasons = []
    # Of two variables that multiply each other, the effects are the unconstrained, or else the larger.
    for x in sorted(free, key=lambda x: (forms[x] is None, -np.prod(shape_of(x)))):
        try:
            start = Term.of(x, _Anything(shape_of(x)))
            if x not in spreads and (terms := affine_terms(predictor, likelihood.shape, start, definition)):
                effects.append(_effect(x, forms[x], terms))
                spreads.update(_spread_parents(effects[-1]))
        except Refusal as reason:  # It may yet cancel, as a negative binomial's α does.
            reasons.append(reason)
    for effect in effects:
        _check_alone(effect, y, model, spreads)
    offset = _offset(likelihood, effects)
    if offset is None:
        raise reasons[0] if reasons else Refusal("its predictor is not linear in all of its variables")
    return Linearised(likelihood, offset, _ordered(effects))


def _effect(x: TensorVariable, form: Form | None, terms: list[Term]) -> Effect:
    moves, form, term = form is not None, form or Form(ZERO, None, shape_of(x)), terms[0]
    if len(terms) > 1 or len(np.unique(term.columns[:, 0])) < len(term.columns):
        raise Refusal(f"an element of {x.name!r} is multiplied by several different random variables")
    if (size := int(np.prod(form.shape))) > SMALL and (form.lift is not None or form.sd is None):
        raise Refusal(f"{describe(x)} has more than {SMALL} elements, and they are not independent effects")
    if term.has_local_factors and form.lift is not None:
        raise Refusal(f"the elements of {x.name!r} are multiplied by different random variables")

    picked = np.zeros((term.block.size, len(term.factors)), dtype=int)
    picked[term.columns[:, 0]] = term.columns[:, 1:]
    factors = [_elements(y, picked[:, i]) for i, y in enumerate(term.factors)]
    factor = math.prod(factors[1:], start=factors[0]) if factors else ONE
    if form.sd is None and factors:
        raise Refusal(f"{describe(x)} is multiplied by a random variable")
    sd = ONE if form.sd is None else form.sd
    sd = sd.reshape(()) if np.prod(shape_of(sd)) == 1 else broadcast(sd, form.shape).ravel()
    parts = _parts(sd if factor is ONE else factor * sd, size)
    behind = sum(np.prod(shape_of(y)) for y in parents([factor, sd]))
    if np.ndim(parts[0].spread) and behind < size and term.matrix.nnz > term.matrix.shape[0] * size / 2:
        # The pilot cannot fit those parameters, and with them wrong the new coordinates are slower.
        raise Refusal(f"the sds of {x.name!r} follow a spectrum, as in an HSGP")
    return Effect(x, form, term.on_block(), form.basis(), factor, parts, moves)


def _elements(x: TensorVariable, index: np.ndarray) -> TensorVariable:
    if np.prod(shape := shape_of(x)) == 1:
        return x.reshape(())
    if not np.ptp(index):
        return x[np.unravel_index(index[0], shape)]
    return x.ravel() if np.array_equal(index, np.arange(np.prod(shape))) else x.ravel()[index]


def _parts(sd: TensorVariable, size: int) -> list[Part]:
    """Elements whose sds keep their ratio between two arbitrary points go together."""
    first, second = (np.broadcast_to(value, size) for value in _at_two_points(sd))
    if not (np.isfinite([first, second]).all() and first.all() and second.all()):
        raise Refusal("the sd of an effect is zero or infinite")
    changes, part = np.unique(np.round(np.log(abs(first / second)), 5), return_inverse=True)
    if len(changes) > _MOST_PARTS or (len(changes) > 2 and np.bincount(part).max() < 3):
        return [Part(np.arange(size), sd, np.ones(size))]
    parts = []
    for index in sorted((np.flatnonzero(part == i) for i in range(len(changes))), key=lambda x: x[0]):
        if changes[part[index[0]]] == 0:
            parts.append(Part(index, 1.0, first[index]))
        else:
            parts.append(Part(index, sd[index[0]] if sd.ndim else sd, first[index] / first[index[0]]))
    return parts


def _at_two_points(x: TensorVariable) -> list[np.ndarray]:
    rng = np.random.default_rng(0)

    def arbitrary(y: TensorVariable) -> TensorVariable:
        value = rng.uniform(0.2, 0.8, shape_of(y)) if y.dtype.startswith("float") else np.ones(shape_of(y))
        return y.type.make_constant(value.astype(y.dtype))

    return [evaluate(substitute(x, {y: arbitrary(y) for y in parents([x])}.get)) for _ in range(2)]


def _spread_parents(effect: Effect) -> list[TensorVariable]:
    return parents(x for x in (effect.factor, effect.form.sd) if x is not None)


def _check_alone(effect: Effect, y: TensorVariable, model: pm.Model, spreads: set[TensorVariable]) -> None:
    """The data of `y` must be all that informs it."""
    if (x := effect.variable) in spreads:
        raise Refusal(f"{x.name!r} is both an effect and a multiplier of effects")
    for other in (*model.observed_RVs, *model.potentials):
        if other is not y and x in ancestors([other], blockers=[y]):
            raise Refusal(f"{other.name!r} depends on {x.name!r} too")


def _offset(likelihood: Likelihood, effects: list[Effect]) -> np.ndarray | None:
    """The predictor with every effect at its prior mean. None if it still depends on something."""
    forms = {effect.variable: effect.form for effect in effects}

    def at_mean(x: TensorVariable) -> Any:
        if x not in forms:
            return None
        return pt.broadcast_to(substitute(forms[x].mean, at_mean), shape_of(x)).astype(x.dtype)

    first, second = _at_two_points(substitute(likelihood.predictor, at_mean))
    if not np.allclose(first, second, rtol=1e-6, atol=1e-12) or np.isnan(first).any():
        return None
    return np.broadcast_to(first, likelihood.shape).ravel().astype(float)


def _ordered(effects: list[Effect]) -> list[Effect]:
    """Fixed effects come first, and the intercept last of them, so that it is given the slopes."""

    def coarseness(effect: Effect) -> tuple[bool, bool, int, bool]:
        varies = any(isinstance(part.spread, TensorVariable) for part in effect.parts)
        rows, columns = effect.design.shape
        is_intercept = effect.design.nnz == rows and not np.ptp(effect.design.data)
        return effect.moves, varies, columns if varies else 0, is_intercept

    waiting, ordered = sorted(effects, key=coarseness), []
    reads = {x: set(ancestors([*x.variable.owner.inputs, x.factor])) for x in effects}
    while waiting:
        ready = [x for x in waiting if not any(other.variable in reads[x] for other in waiting)]
        if not ready:
            raise Refusal("the scales and the effects are conditional on each other")
        ordered.append(ready[0])
        waiting.remove(ready[0])
    return ordered
