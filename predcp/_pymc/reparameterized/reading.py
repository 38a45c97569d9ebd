"""Read a linear predictor as offset + Σ design · effects, over all of its variables, whatever their priors.

Unlike the reader of scales, this one may try values: a mistake here can cost only speed.
"""

import math
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable
from scipy import sparse

from predcp._backend import Array
from predcp._backend.graphs import is_random_variable, parents, substitute
from predcp._backend.ops import Refusal, broadcast, describe, shape_of
from predcp._backend.sparse_maps import selection
from predcp._blocks.base import ONE, ZERO, Block, definition_of
from predcp._coordinates.linear_algebra import SMALL
from predcp._pymc.reader.likelihood import Likelihood, upstream
from predcp._pymc.reader.linear import affine_terms
from predcp._pymc.reader.terms import Term
from predcp._pymc.reparameterized import correlated
from predcp._pymc.reparameterized.correlated import Mixing
from predcp._pymc.reparameterized.forms import Form, form_of
from predcp._pymc.reparameterized.probing import at_two_points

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
    mixing: Mixing | None = None
    """For correlated effects, which take the place of factor · sd · e. Each row of its groups is a part."""

    @classmethod
    def intercept(cls, value: TensorVariable, column: np.ndarray) -> "Effect":
        """A number that is computed from variables which keep their coordinates."""
        part = Part(np.arange(1), 1.0, np.ones(1))
        return cls(value, Form(ZERO, None, ()), sparse.csr_array(column[:, None]), None, ONE, [part], False)

    def values(self) -> TensorVariable:
        """factor · sd · e."""
        lowered = self.form.lowered(self.variable)
        if self.mixing:
            return correlated.product(self.mixing.after, lowered[self.mixing.groups]).ravel()
        return lowered if self.factor is ONE else self.factor * lowered

    def spreads(self) -> list[TensorVariable]:
        """The graphs that set the size of the effects."""
        graphs = self.factor, self.form.sd, self.mixing and self.mixing.loading
        return [x for x in graphs if x is not None]

    def turned(self, basis: np.ndarray) -> "Effect":
        """Correlated effects, as multiples of the columns of a lower triangular matrix."""
        assert self.mixing
        design = self.design @ sparse.kron(basis, sparse.eye_array(self.mixing.groups.shape[1]), format="csr")
        mixing = self.mixing.then(np.tril(np.linalg.inv(basis)))
        return replace(self, design=design, mixing=mixing, parts=_columns(mixing))


class Linearised(NamedTuple):
    likelihoods: list[Likelihood]
    """The rows of their predictors are stacked, in this order."""
    offsets: list[np.ndarray]
    effects: list[Effect]


class _Anything(Block):
    """A block that the tracing has no short cut for."""

    def variances(self, A: sparse.csr_array) -> Array:
        raise NotImplementedError


def linearise(model: pm.Model, likelihoods: list[Likelihood]) -> Linearised:
    by_row = [broadcast(x.predictor, x.shape).ravel() for x in likelihoods]
    predictor = pt.concatenate(by_row) if len(by_row) > 1 else by_row[0]
    reached = set(ancestors([predictor]))
    free = [x for x in model.free_RVs if x in reached and x.dtype.startswith("float")]
    forms = {x: form_of(x, model.rvs_to_transforms[x]) for x in free}
    mixings: dict[TensorVariable, Mixing | None] = {}
    for x in free:
        if model.rvs_to_transforms[x] is None and (centred := correlated.centred(x)):
            forms[x], mixings[x] = centred

    @cache
    def definition(x: TensorVariable) -> TensorVariable | None:
        if is_random_variable(x):
            return form.mean if (form := forms.get(x)) else None
        return definition_of(x.owner.op, x)

    def trace(y: TensorVariable, x: TensorVariable, without: TensorVariable | None = None) -> list[Term]:
        start = Term.of(x, _Anything(shape_of(x)))
        return affine_terms(y, shape_of(y), start, lambda z: ZERO if z is without else definition(z))

    def read(x: TensorVariable) -> Effect | None:
        form, mixing = forms[x], mixings.get(x)
        if form and not mixing:
            mixing = correlated.non_centred(x, form, predictor, trace)
            if mixing and trace(predictor, x, without=mixing.source):
                raise Refusal(f"{x.name!r} enters both through a Cholesky factor and in another way")
        if not (terms := trace(predictor, mixing.source if mixing else x)):
            return None
        return _correlated(x, form, mixing, terms) if form and mixing else _effect(x, form, terms)

    effects: list[Effect] = []
    spreads: set[TensorVariable] = set()
    reasons = []
    # Of two variables that multiply each other, the effects are the unconstrained, or else the larger.
    for x in sorted(free, key=lambda x: (forms[x] is None, -np.prod(shape_of(x)))):
        try:
            if x not in spreads and (effect := read(x)):
                effects.append(effect)
                spreads.update(parents(effect.spreads()))
        except Refusal as reason:  # It may yet cancel, as a negative binomial's α does.
            reasons.append(reason)
    for effect in effects:
        _check_alone(effect, {x.name for x in likelihoods}, model, spreads)
    if (found := _offset(predictor, effects)) is None:
        raise reasons[0] if reasons else Refusal("its predictor is not linear in all of its variables")
    ends = np.cumsum([np.prod(x.shape) for x in likelihoods], dtype=int)
    return Linearised(likelihoods, np.split(found[0], ends[:-1]), effects + found[1])


def _effect(x: TensorVariable, form: Form | None, terms: list[Term]) -> Effect:
    moves, form = form is not None, form or Form(ZERO, None, shape_of(x))
    design, factor = _design(x, terms)
    if (size := int(np.prod(form.shape))) > SMALL and (form.lift is not None or form.sd is None):
        raise Refusal(f"{describe(x)} has more than {SMALL} elements, and they are not independent effects")
    if factor.ndim and form.lift is not None:
        raise Refusal(f"the elements of {x.name!r} are multiplied by different random variables")
    if form.sd is None and factor is not ONE:
        raise Refusal(f"{describe(x)} is multiplied by a random variable")
    sd = ONE if form.sd is None else form.sd
    sd = sd.reshape(()) if np.prod(shape_of(sd)) == 1 else broadcast(sd, form.shape).ravel()
    parts = _parts(sd if factor is ONE else factor * sd, size)
    behind = sum(np.prod(shape_of(y)) for y in parents([factor, sd]))
    is_dense = design.nnz > np.count_nonzero(np.diff(design.indptr)) * size / 2
    if np.ndim(parts[0].spread) and behind < size and is_dense:
        # The pilot cannot fit those parameters, and with them wrong the new coordinates are slower.
        raise Refusal(f"the sds of {x.name!r} follow a spectrum, as in an HSGP")
    return Effect(x, form, design, form.basis(), factor, parts, moves)


def _correlated(x: TensorVariable, form: Form, mixing: Mixing, terms: list[Term]) -> Effect:
    design, factor = _design(x, terms)
    if factor is not ONE:  # As when the sds multiply what the correlations have mixed.
        column, used = mixing.places // mixing.groups.shape[1], abs(design).sum(axis=0) > 0
        first = [np.argmax((column == c) * (1 + used)) for c in range(len(mixing.groups))]
        factor = broadcast(factor, column.shape)
        values = at_two_points(factor)
        if not np.allclose(values[:, first][:, column][:, used], values[:, used]):
            raise Refusal(f"the groups of {x.name!r} are multiplied by different random variables")
        mixing = replace(mixing, after=factor[first][:, None] * mixing.after)
    design = design @ selection(mixing.places, mixing.groups.size)
    return Effect(x, form, design, None, ONE, _columns(mixing), True, mixing)


def _columns(mixing: Mixing) -> list[Part]:
    sds, elements = pt.sqrt(pt.sqr(mixing.loading).sum(axis=1)), np.arange(mixing.groups.size)
    return [Part(x, sds[c], np.ones(len(x))) for c, x in enumerate(elements.reshape(mixing.groups.shape))]


def _design(x: TensorVariable, terms: list[Term]) -> tuple[sparse.csr_array, TensorVariable]:
    """And the random factor that multiplies each element, or all of them."""
    several = Refusal(f"an element of {x.name!r} is multiplied by several different random variables")
    factor, taken = ONE, np.zeros(terms[0].block.size, dtype=bool)
    for term in terms:
        if len(np.unique(elements := term.columns[:, 0])) < len(elements):
            raise several
        picked = np.zeros((term.block.size, len(term.factors)), dtype=int)
        picked[elements] = term.columns[:, 1:]
        factors = [_elements(y, picked[:, i]) for i, y in enumerate(term.factors)]
        own = math.prod(factors[1:], start=factors[0]) if factors else ONE
        used = abs(term.on_block()).sum(axis=0) > 0
        if term is terms[0]:
            factor = own
        elif (differs := used & ~np.isclose(at_two_points(own / factor), 1).all(axis=0)).any():
            if (differs & taken).any():
                raise several
            factor = pt.where(differs, own, factor)
        taken |= used
    return sum((term.on_block() for term in terms[1:]), start=terms[0].on_block()), factor


def _elements(x: TensorVariable, index: np.ndarray) -> TensorVariable:
    if np.prod(shape := shape_of(x)) == 1:
        return x.reshape(())
    if not np.ptp(index):
        return x[np.unravel_index(index[0], shape)]
    return x.ravel() if np.array_equal(index, np.arange(np.prod(shape))) else x.ravel()[index]


def _parts(sd: TensorVariable, size: int) -> list[Part]:
    """Elements whose sds keep their ratio between two arbitrary points go together."""
    first, second = (np.broadcast_to(value, size) for value in at_two_points(sd))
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


def _check_alone(effect: Effect, names: set[str], model: pm.Model, spreads: set[TensorVariable]) -> None:
    """The data of the named variables must be all that informs it."""
    if (x := effect.variable) in spreads:
        raise Refusal(f"{x.name!r} is both an effect and a multiplier of effects")
    for other in (*model.observed_RVs, *model.potentials):
        if other.name not in names and x in upstream(other, model):
            raise Refusal(f"{other.name!r} depends on {x.name!r} too")


def _offset(predictor: TensorVariable, effects: list[Effect]) -> tuple[np.ndarray, list[Effect]] | None:
    """The predictor with every effect at its prior mean. None if more than an intercept is still random.

    Such an intercept, like the log Γ(1 + 1/α) of a Weibull that is given by its mean, is returned too.
    """
    forms = {effect.variable: effect.form for effect in effects}

    def at_mean(x: TensorVariable) -> Any:
        if x not in forms:
            return None
        return pt.broadcast_to(substitute(forms[x].mean, at_mean), shape_of(x)).astype(x.dtype)

    first, second = at_two_points(rest := substitute(predictor, at_mean)).astype(float)
    random = ~np.isclose(first, second, rtol=1e-6, atol=1e-12)
    if not random.any():
        return first, []
    changes, row = (first - second)[random], np.argmax(random)
    if not np.allclose(changes, changes[0], rtol=1e-4, atol=0):
        return None
    return first - first[row] * random, [Effect.intercept(rest[row], random.astype(float))]


def ordered(effects: list[Effect], likelihoods: list[Likelihood]) -> list[Effect]:
    """Coarse to fine, except that each follows those that its prior reads.

    The intercept is the last of the fixed effects, so that it is given the slopes. The effects on a second
    parameter come before all the main predictor's, whose noise they set.
    """
    sizes = [int(np.prod(x.shape)) for x in likelihoods]
    main, sizes = np.repeat([x.family.predicts is None for x in likelihoods], sizes), [*sizes, sum(sizes)]

    def coarseness(effect: Effect) -> tuple[bool, bool, bool, int, bool]:
        varies = any(isinstance(part.spread, TensorVariable) for part in effect.parts)
        columns = effect.design.shape[1]
        is_intercept = effect.design.nnz in sizes and not np.ptp(effect.design.data)
        columns //= len(effect.parts) if effect.mixing else 1
        return effect.moves, bool(effect.design[main].nnz), varies, columns if varies else 0, is_intercept

    waiting, found = sorted(effects, key=coarseness), []
    reads = {x: set(ancestors([*x.variable.owner.inputs, *x.spreads()])) for x in effects}
    while waiting:
        ready = [x for x in waiting if not any(other.variable in reads[x] for other in waiting)]
        if not ready:
            raise Refusal("the scales and the effects are conditional on each other")
        found.append(ready[0])
        waiting.remove(ready[0])
    return found
