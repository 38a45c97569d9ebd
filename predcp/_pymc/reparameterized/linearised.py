"""Write the terms of some linear predictors as offset + Σ design · effects, which is what the pilot fits.

Unlike the reader, this may try values: a mistake here can cost only speed.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable
from pytensor.tensor.elemwise import DimShuffle
from scipy import sparse

from predcp._backend import Array, ops
from predcp._backend.graphs import evaluate, is_fixed, parents, substitute
from predcp._backend.ops import Refusal, broadcast, describe, shape_of
from predcp._backend.sparse_maps import positions, selection
from predcp._blocks.base import ONE, ZERO, Basis
from predcp._blocks.dense import picked, times_its_transpose
from predcp._coordinates.linear_algebra import SMALL
from predcp._description import Description, Likelihood, LinearMap, Term
from predcp._description.linear_map import MOST_SUMMED, merged
from predcp._pymc.editing import moved
from predcp._pymc.reparameterized.probing import at_two_points, is_lower_triangular

_MOST_PARTS = 12


class Part(NamedTuple):
    """These elements of e have one random sd between them, or else each their own."""

    elements: np.ndarray
    spread: Array
    """Their sds are `pattern` times this: 1 if they are fixed, or else a scalar or a vector graph."""
    pattern: np.ndarray


class Mixing(NamedTuple):
    """Each column of (x − mean)[groups] is root @ e, and `after` times that is a group's effects."""

    groups: np.ndarray
    root: TensorVariable
    """It is lower triangular, or a number."""
    after: TensorVariable
    """It is lower triangular."""

    @property
    def loading(self) -> TensorVariable:
        """Return the matrix from e to the effects."""
        return _product(self.after, self.root) if self.root.ndim else self.after * self.root

    def parts(self) -> list[Part]:
        """Return a part for each row of `groups`."""
        sds = pt.sqrt(pt.sqr(self.loading).sum(axis=1))
        return [Part(x, sds[c], np.ones(len(x))) for c, x in enumerate(positions(self.groups.shape))]


@dataclass(frozen=True, eq=False)
class Effect:
    """A variable is mean + lift(sd · e), and adds design @ lift(factor · sd · e) to the predictor."""

    variable: TensorVariable
    mean: TensorVariable
    sd: TensorVariable | None
    """It is None for a flat prior."""
    shape: tuple[int, ...]
    """This is the shape of e."""
    lift: Transform | None
    design: sparse.csr_array
    factor: TensorVariable
    parts: list[Part]
    moves: bool
    """It is False for a variable that keeps its coordinates, so that the others are given it."""
    mixing: Mixing | None = None
    """For correlated effects, this takes the place of factor · sd · e."""
    follows: tuple[TensorVariable, ...] = ()
    """It is ordered as if it read these graphs, which keeps the Jacobian that stored fits recorded."""

    @classmethod
    def intercept(cls, value: TensorVariable, column: np.ndarray) -> "Effect":
        """Return a number that is computed from variables which keep their coordinates."""
        part = Part(np.arange(1), 1.0, np.ones(1))
        return cls(value, ZERO, None, (), None, sparse.csr_array(column[:, None]), ONE, [part], False)

    @cached_property
    def basis(self) -> np.ndarray | None:
        """Return the matrix of the lift."""
        if self.lift is None:
            return None
        units = np.eye(size := math.prod(self.shape)).reshape(size, *self.shape)
        return evaluate(self.lift.backward(pt.constant(units))).reshape(size, -1).T

    def values(self) -> TensorVariable:
        """Return factor · sd · e, as a vector."""
        x = self.variable.astype("float64") - self.mean
        x = (x if self.lift is None else self.lift.forward(x)).ravel()
        if self.mixing:
            return _product(self.mixing.after, x[self.mixing.groups]).ravel()
        return x if self.factor is ONE else self.factor * x

    def spreads(self) -> list[TensorVariable]:
        """Return the graphs that set the size of the effects."""
        return [x for x in (self.factor, self.sd, self.mixing and self.mixing.loading) if x is not None]

    def in_basis(self, basis: np.ndarray) -> "Effect":
        """Return correlated effects as multiples of the columns of a lower triangular matrix."""
        assert self.mixing
        design = self.design @ sparse.kron(basis, sparse.eye_array(self.mixing.groups.shape[1]), format="csr")
        after = _product(pt.as_tensor(np.tril(np.linalg.inv(basis))), self.mixing.after)
        return replace(
            self, design=design, mixing=(new := self.mixing._replace(after=after)), parts=new.parts()
        )


class Linearised(NamedTuple):
    """The rows of the likelihoods' predictors are stacked, in this order."""

    likelihoods: list[Likelihood]
    offsets: list[np.ndarray]
    effects: list[Effect]


def linearise(description: Description, likelihoods: list[Likelihood], model: pm.Model) -> Linearised:
    """Return the predictors in the variables of the model, whose priors may be newer than the description."""
    labels = [x.label for x in likelihoods]
    not_linear = description.reasons("term", labels)
    terms = [x for y in model.free_RVs if (x := description.terms.get(y.name)) and x.name not in not_linear]
    bases = {x: _basis(x) for x in terms if not x.maps.keys().isdisjoint(labels)}
    # What keeps its coordinates is given, and so are the terms in its mean.
    given = {y.name for x, basis in bases.items() if x.prior and not basis for y in parents([x.prior.mean])}
    effects, reasons = dict[Term, Effect](), dict[str, str]()
    # Of two variables that multiply each other, the effects are the unconstrained, or else the larger.
    for term in sorted(bases, key=lambda x: (bases[x] is None, -math.prod(shape_of(x.variable)))):
        try:
            if term.name not in given:
                maps = _stacked(term, likelihoods)
                effects[term] = _effect(term, bases[term], maps, model)
                given.update(x.name for x in parents(effects[term].spreads()))
        except Refusal as reason:  # It may yet cancel, as a negative binomial's α does.
            reasons[term.name] = str(reason)
    for term in effects:
        if term.name in given:
            raise Refusal(f"{term.name!r} is both an effect and a multiplier of effects")
        for other in sorted(term.reaches - {x.name for x in likelihoods}):
            raise Refusal(f"{other!r} depends on {term.name!r} too")

    likelihoods = [
        replace(x, predictor=moved(x.predictor, model), family=moved(x.family, model)) for x in likelihoods
    ]
    if (found := _offset(likelihoods, list(effects.values()))) is None:
        reasons |= {name: f"its predictor is not linear in {name!r}: {x}" for name, x in not_linear.items()}
        largest = max(reasons, key=lambda x: math.prod(shape_of(model[x])), default="")
        raise Refusal(reasons.get(largest, "its predictor is not linear in all of its variables"))
    ends = np.cumsum([x.rows for x in likelihoods])
    return Linearised(likelihoods, np.split(found[0], ends[:-1]), [*effects.values(), *found[1]])


def _basis(term: Term) -> Basis | None:
    basis = term.prior.basis() if term.prior else None
    if basis and basis.covariance is not None and _is_series(math.prod(basis.shape[:-1]), basis.shape[-1]):
        return None
    return basis


def _is_series(groups: int, k: int) -> bool:
    """Say whether the groups are too few to tell of the covariance of their k effects, as in a GP."""
    return k > max(4, 2 * groups)


def _stacked(term: Term, likelihoods: list[Likelihood]) -> list[LinearMap]:
    """Return the maps from the variable's elements, or its groups, to the rows of all the predictors."""
    maps, start, rows = [], 0, sum(x.rows for x in likelihoods)
    for likelihood in likelihoods:
        for x in term.maps.get(likelihood.label, ()):
            try:
                x = x.on_origin(MOST_SUMMED)
            except Refusal as reason:
                raise Refusal(f"{term.name!r} is summed, and {reason}") from None
            if rows > likelihood.rows:
                x = x.mapped(sparse.eye_array(rows, likelihood.rows, k=-start, format="csr"))
            maps.append(x)
        start += likelihood.rows
    if len({x.block for x in maps}) > 1:
        raise Refusal(f"{term.name!r} enters both through a Cholesky factor and in another way")
    return merged(maps)


def _effect(term: Term, basis: Basis | None, maps: list[LinearMap], model: pm.Model) -> Effect:
    in_model = partial(moved, model=model)
    x, mean = model[term.name], in_model(term.prior.mean) if term.prior and basis else ZERO
    sd, shape, lift, covariance = map(in_model, basis or Basis(None, shape_of(x)))
    if basis and (likely := getattr(x.tag, "likely_sds", None)) is not None:
        sd = sd * likely.reshape(
            shape
        )  # Under a heavy-tailed prior, each element is like a normal of this sd.
    design, factor = _design(x, [replace(y, factors=tuple(map(in_model, y.factors))) for y in maps])
    effect = Effect(x, mean, sd, shape, lift, design, factor, [], basis is not None)
    if maps[0].mixing:
        return _correlated(effect, _non_centred(effect, covariance, *map(in_model, maps[0].mixing)))
    if covariance is not None:
        return _correlated(effect, _centred(covariance, shape))
    if (size := math.prod(shape)) > SMALL and (lift is not None or sd is None):
        raise Refusal(
            f"{describe(x)} has more than {SMALL} elements, and only independent, unconstrained effects with "
            "a proper prior may have so many"
        )
    if factor.ndim and lift is not None:
        raise Refusal(f"the elements of {x.name!r} are multiplied by different random variables")
    if sd is None and factor is not ONE:
        raise Refusal(f"{describe(x)} is multiplied by a random variable")
    sd = ONE if sd is None else sd
    sd = sd.reshape(()) if math.prod(shape_of(sd)) == 1 else broadcast(sd, shape).ravel()
    parts = _parts(sd if factor is ONE else factor * sd, size)
    behind = sum(math.prod(shape_of(y)) for y in parents([factor, sd]))
    is_dense = design.nnz > np.count_nonzero(np.diff(design.indptr)) * size / 2
    if np.ndim(parts[0].spread) and behind < size and is_dense:
        # The pilot cannot fit those parameters, and with them wrong the new coordinates are slower.
        raise Refusal(f"the sds of {x.name!r} follow a spectrum, as in an HSGP")
    return replace(effect, parts=parts)


def _centred(covariance: TensorVariable, shape: tuple[int, ...]) -> Mixing:
    """Return the mixing of an `MvNormal`, by the user's own Cholesky factor if there is one."""
    root, k = times_its_transpose(covariance := _matrix(covariance)), shape[-1]
    if root is None or shape_of(root) != (k, k) or not is_lower_triangular(root):
        root = pt.linalg.cholesky(covariance)
    return Mixing(positions(shape).reshape(-1, k).T, root.astype("float64"), pt.constant(np.eye(k)))


def _non_centred(effect: Effect, covariance: Any, root: TensorVariable, groups: np.ndarray) -> Mixing:
    """Return the mixing of independent effects that a random matrix multiplies."""
    name, sd = effect.variable.name, effect.sd
    if effect.lift is not None or covariance is not None or sd is None or math.prod(shape_of(sd)) > 1:
        raise Refusal(f"a random matrix multiplies {name!r}, whose elements are not independent and alike")
    if not is_lower_triangular(root := _matrix(root)):
        raise Refusal(f"{name!r} is multiplied by a random matrix that is not a lower Cholesky factor")
    if groups.size < math.prod(effect.shape):
        raise Refusal(f"a random matrix multiplies only some of the elements of {name!r}")
    return Mixing(groups.T, sd.reshape(()).astype("float64"), root.astype("float64"))


def _correlated(effect: Effect, mixing: Mixing) -> Effect:
    """The design has a column for each group and effect. It gets one for each effect and group."""
    (k, count), design, name = mixing.groups.shape, effect.design, effect.variable.name
    if _is_series(count, k):
        raise Refusal(
            f"{name!r} holds series of {k} correlated elements, and not a few effects for each group"
        )
    if effect.factor is not ONE:  # As when the sds multiply what the correlations have mixed.
        column, used = np.arange(k * count) % k, abs(design).sum(axis=0) > 0
        first = [np.argmax((column == c) * (1 + used)) for c in range(k)]
        values = at_two_points(factor := broadcast(effect.factor, column.shape))
        if not np.allclose(values[:, first][:, column][:, used], values[:, used]):
            raise Refusal(f"the groups of {name!r} are multiplied by different random variables")
        mixing = mixing._replace(after=factor[first][:, None] * mixing.after)
    design = design @ selection(positions((k, count)).T.ravel(), k * count)
    return replace(effect, design=design, factor=ONE, parts=mixing.parts(), mixing=mixing)


def _product(left: TensorVariable, right: TensorVariable) -> TensorVariable:
    """Multiply small matrices, with no call to BLAS."""
    if is_fixed(left) and is_fixed(right):
        return ops.folded(left @ right)
    return pt.sum(left[:, :, None] * right, axis=1)


def _matrix(x: TensorVariable) -> TensorVariable:
    """Drop the axes of length 1 before a matrix."""
    while x.ndim > 2 and isinstance(op := ops.core_op(x), DimShuffle) and op.is_left_expand_dims:
        x = x.owner.inputs[0]
    return x[(0,) * (x.ndim - 2)] if x.ndim > 2 else x


def _design(x: TensorVariable, terms: list[LinearMap]) -> tuple[sparse.csr_array, TensorVariable]:
    """Return the design, and the random factor that multiplies each element, or all of them."""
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


def _offset(likelihoods: list[Likelihood], effects: list[Effect]) -> tuple[np.ndarray, list[Effect]] | None:
    """Return the predictors with every effect at its prior mean, or None if more than an intercept is left.

    Such an intercept, like the log Γ(1 + 1/α) of a Weibull that is given by its mean, is returned too.
    """
    means = {effect.variable: effect.mean for effect in effects}

    def at_mean(x: TensorVariable) -> Any:
        if x not in means:
            return None
        return pt.broadcast_to(substitute(means[x], at_mean), shape_of(x)).astype(x.dtype)

    rests = [broadcast(substitute(x.predictor, at_mean), x.shape) for x in likelihoods]
    first, second = at_two_points(pt.concatenate([x.ravel() for x in rests])).astype(float)
    random = ~np.isclose(first, second, rtol=1e-6, atol=1e-12)
    if not random.any():
        return first, []
    changes, row = (first - second)[random], np.argmax(random)
    if not np.allclose(changes, changes[0], rtol=1e-4, atol=0):
        return None
    starts = np.cumsum([0, *(x.rows for x in likelihoods)])
    which = np.searchsorted(starts, row, side="right") - 1
    at = np.unravel_index([row - starts[which]], likelihoods[which].shape or (1,))
    intercept = Effect.intercept(picked(rests[which], at).sum(), random.astype(float))
    return first - first[row] * random, [replace(intercept, follows=tuple(rests))]


def ordered(effects: list[Effect], likelihoods: list[Likelihood]) -> list[Effect]:
    """Sort the effects from coarse to fine, except that each follows those that its prior reads.

    The intercept is the last of the fixed effects, so that it is given the slopes. The effects on a second
    parameter come before all the main predictor's, whose noise they set.
    """
    sizes = [x.rows for x in likelihoods]
    main, sizes = np.repeat([x.family.predicts is None for x in likelihoods], sizes), [*sizes, sum(sizes)]

    def coarseness(effect: Effect) -> tuple[bool, bool, bool, int, bool]:
        varies = any(isinstance(part.spread, TensorVariable) for part in effect.parts)
        columns = effect.design.shape[1]
        is_intercept = effect.design.nnz in sizes and not np.ptp(effect.design.data)
        columns //= len(effect.parts) if effect.mixing else 1
        return effect.moves, bool(effect.design[main].nnz), varies, columns if varies else 0, is_intercept

    waiting, found = {x.variable: x for x in sorted(effects, key=coarseness)}, []
    reads = {
        x: waiting.keys() & ancestors([*x.variable.owner.inputs, *x.spreads(), *x.follows]) for x in effects
    }
    while waiting:
        if (
            ready := next((x for x in waiting.values() if waiting.keys().isdisjoint(reads[x])), None)
        ) is None:
            raise Refusal("the scales and the effects are conditional on each other")
        found.append(waiting.pop(ready.variable))
    return found
