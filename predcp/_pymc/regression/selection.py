"""Decide which of a model's terms are coefficients or intercepts whose priors can be set, and why not."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pymc as pm
from pymc.distributions import transforms
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.basic import NormalRV
from scipy import sparse

from predcp._backend import xp
from predcp._backend.graphs import evaluate, interpreted, parents
from predcp._backend.ops import Refusal, at_centre, shape_of
from predcp._backend.sparse_maps import selection
from predcp._blocks.independent import Independent
from predcp._blocks.zero_sum import ZeroSum
from predcp._description import Description, Likelihood, Term
from predcp._description.linear_map import MOST_SUMMED
from predcp._priors.regression.joint import Columns, Kind
from predcp._pymc.columns import CONSTANT, ZERO
from predcp._pymc.names import element_names
from predcp._pymc.regression.noise import base_of
from predcp._reference.design import ROUNDING

MOST_ELEMENTS = 2000
"""A predictor's coefficients are standardised by a dense matrix, which limits their number."""
_OF_A_GP = "_rotated_", "_hsgp_coeffs", "_hsgp_coeffs_"
"""PyMC gives these endings to the standard normals behind a Gaussian process."""


@dataclass(frozen=True)
class Selection:
    """`fit` gives values of the variables at which the model agrees with the data."""

    model: pm.Model
    description: Description
    kept: Collection[str]
    """These variables, or elements by their labels, are to keep their priors."""
    terms_are_variables: bool
    fit: Callable[[], Mapping[str, np.ndarray]]
    reasons: dict[str, str] = field(default_factory=dict)
    """This gains the reason why any other term does."""

    @cached_property
    def hierarchical(self) -> set[str]:
        """Name the scales and their effects, which are the budget's business."""
        found = {name for x in self.description.scales.values() for name in x.variables}
        unread = (x for x in self.description.unread if x.kind == "scale")
        # The sd of an ordinal model's latent noise divides its terms, and they are not its effects.
        plain = {
            name
            for name, x in self.description.terms.items()
            if x.role != "effects"
            and not parents(x.variable.owner.inputs)
            and not any(y.factors or y.mixing for maps in x.maps.values() for y in maps)
        }
        found |= {name for x in unread for name in (x.name, *({*x.variables} - plain))}
        scales, in_part = {*found, *self.kept}, {x.partition("[")[0] for x in self.kept if "[" in x}
        for name, x in self.description.terms.items():
            factors = [z for maps in x.maps.values() for y in maps for z in y.factors if x.role == "effects"]
            factors += [y.mixing[0] for maps in x.maps.values() for y in maps if y.mixing]
            sizes = [x.prior.sd, *x.prior.block.parameters] if x.prior else x.variable.owner.inputs
            if not (x.sign or name in in_part) and any(y.name in scales for y in parents([*sizes, *factors])):
                found.add(name)
        return found

    def columns(self, likelihood: Likelihood) -> dict[Term, Columns]:
        """Return the columns of the terms that are not hierarchical, in the model's order."""
        found, room = dict[Term, Columns](), MOST_ELEMENTS
        for name, term in self.description.terms.items():
            if likelihood.label not in term.maps or name in self.hierarchical:
                continue
            design, size = None, math.prod(shape_of(term.variable))
            try:
                if size > room:
                    raise Refusal(f"its predictor has more than {MOST_ELEMENTS:,} coefficients")
                design = term.design(likelihood.label)
                if name not in self.kept:
                    found[term] = self._settable(term, likelihood, design)
            except Refusal as reason:
                self.reasons[name] = str(reason)
            if term not in found and design is not None:
                found[term] = Columns(design, "given", True, True, np.full(size, self._is_an_effect(term)))
            room -= size * (term in found)
        return self._without_flat(found, likelihood)

    def replaceable(self) -> Iterator[str]:
        """Name the terms whose old priors say no more than that they are positive, or not even that."""
        taken = {*self.hierarchical, *(x.partition("[")[0] for x in self.kept)}
        for name, term in self.description.terms.items():
            if (
                name in taken
                or name in self.description.reasons("term")
                or parents(term.variable.owner.inputs)
            ):
                continue
            with suppress(Refusal):
                kind = _kind(term, self.model.rvs_to_transforms[self.model[name]])
                is_known = all(term.design(label) is not None for label in term.maps)
                if kind == "positive" or (
                    kind == "free" and (is_known or math.prod(shape_of(term.variable)) == 1)
                ):
                    yield name

    def _settable(self, term: Term, likelihood: Likelihood, design: sparse.csr_array | None) -> Columns:
        if reason := self.description.reasons("term").get(term.name):
            raise Refusal(reason)
        if term.variable in parents(likelihood.family._symbols()):
            raise Refusal("a parameter of the likelihood's family reads it too")
        if len(term.maps) > 1 or len(term.reaches) > 1:
            raise Refusal(f"it reaches {' and '.join(map(repr, sorted({*term.maps, *term.reaches})))}")
        labels = element_names(self.model, term.name)
        kept = np.array([x in self.kept for x in labels])
        if not {x.name for x in parents(term.variable.owner.inputs)} <= (
            {*self.kept} if kept.any() else set()
        ):
            raise Refusal("its prior reads other variables")
        kind, is_linear = _kind(term, self.model.rvs_to_transforms[self.model[term.name]]), design is not None
        if kept.any() and not _has_own_elements(term, kind):
            raise Refusal("some of its elements are to keep theirs, and only those of a normal can be parted")
        if term.name.endswith(_OF_A_GP) or (design is not None and _is_cholesky_factor(design)):
            raise Refusal("it is the standardised form of a Gaussian process or a walk, whose size is fixed")
        if design is not None and _is_by_row(design) and self._has_others(term, likelihood):
            raise Refusal("it has an element for each row, so its prior is a part of the model's noise")
        design = self._at_fit(term, likelihood, kind) if design is None else design
        variance = likelihood.trial_shares @ term.block.variances(design) if kind == "zero sum" else 1.0  # type: ignore[union-attr]
        is_term = self.terms_are_variables or term.role == "intercept"
        return Columns(design, kind, is_linear, is_term, kept, variance)

    def _is_an_effect(self, term: Term) -> bool:
        """Say whether it was to be kept, and the other coefficients' prior can read it."""
        return term.name in self.kept and not parents(term.variable.owner.inputs)

    def _has_others(self, term: Term, likelihood: Likelihood) -> bool:
        return any(x is not term and likelihood.label in x.maps for x in self.description.terms.values())

    def _without_flat(self, found: dict[Term, Columns], likelihood: Likelihood) -> dict[Term, Columns]:
        """Keep the priors of columns of zeros, and of all the constant ones but the intercept's."""
        ranges = {
            x: [getattr(y.design, end)(axis=0).toarray() for end in ("min", "max")] for x, y in found.items()
        }
        has_intercept = xp.is_symbolic(getattr(base_of(likelihood.family), "cutpoints", None))
        for term in sorted(found, key=lambda x: not any((ranges[x][0] == 1) & (ranges[x][1] == 1))):
            x, (low, high) = found[term], ranges[term]
            is_zero = np.maximum(-low, high) <= ROUNDING
            is_constant = ~is_zero & (high - low <= ROUNDING * abs(high))
            if is_constant.any() and not has_intercept:
                has_intercept, is_constant[np.argmax(is_constant)] = True, False
            design = sparse.csr_array(x.design * ~is_zero) if is_zero.any() else x.design
            found[term] = x = x._replace(design=design)
            is_flat = (is_zero | is_constant) & ~x.kept
            # Within a term, such a column is a level that has no rows.
            if x.kind == "given" or not is_flat.any() or (x.is_term and not is_flat.all()):
                continue
            flaws = [ZERO if zero else f"{CONSTANT}, and the predictor has an intercept" for zero in is_zero]
            if (is_flat | x.kept).all() or not _has_own_elements(term, x.kind):
                whose = "its column" if len(flaws) == 1 else "one of its columns"
                self.reasons[term.name] = f"{whose} {flaws[np.argmax(is_flat)]}"
                found[term] = x._replace(kind="given")
            else:
                labels = element_names(self.model, term.name)
                self.reasons.update({labels[j]: f"its column {flaws[j]}" for j in np.flatnonzero(is_flat)})
                found[term] = x._replace(kept=x.kept | is_flat)
        return {term: x for term, x in found.items() if x.is_linear or x.kind != "given"}

    def _at_fit(self, term: Term, likelihood: Likelihood, kind: Kind) -> sparse.csr_array:
        """Return the design of coefficients of a function that has parameters, such as a saturation curve.

        An unconstrained vector that other variables multiply is a latent one, whose prior sets its units.
        """
        maps = [x.on_origin(MOST_SUMMED) for x in term.maps[likelihood.label]]
        given = parents([y for x in maps for y in x.factors])
        if any(x.mixing for x in maps) or (kind in ("free", "zero sum") and maps[0].block.size > 1):
            raise Refusal(
                f"it is multiplied by {', '.join(repr(x.name) for x in given) or 'a random matrix'}"
            )
        point = [self.fit()[x.name] if x.name in self.fit() else evaluate(at_centre(x)) for x in given]
        design = sparse.csr_array((likelihood.rows, maps[0].block.size))
        for x in maps:
            factors = enumerate(interpreted(given, x.factors)(*point), 1)
            product = math.prod(
                (np.ravel(y)[x.columns[:, i]] for i, y in factors), start=np.ones(len(x.columns))
            )
            design += x.matrix @ selection(x.columns[:, 0], x.block.size, product[:, None])
        if not ROUNDING < abs(design).max() < np.inf:
            raise Refusal("what it multiplies is zero or infinite at a fit of the model")
        return design


def _is_by_row(design: sparse.csr_array) -> bool:
    """Say whether each row has one element to itself, as latent errors of a known size do."""
    used = design != 0
    return design.shape[0] > 1 and bool((used.sum(axis=1) == 1).all() and used.sum(axis=0).max() == 1)


def _is_cholesky_factor(design: sparse.csr_array) -> bool:
    """Say whether its distinct rows make a full triangle. A very small one may be a coded factor."""
    (rows, size), design = design.shape, design.copy()
    design.eliminate_zeros()
    if not 5 <= size <= rows or len(np.unique(np.diff(design.indptr))) < size:
        return False
    return np.count_nonzero(np.unique(design @ np.random.default_rng(0).random(size))) == size


def _has_own_elements(term: Term, kind: Kind) -> bool:
    return kind == "free" and isinstance(term.variable.owner.op, NormalRV)


def _kind(term: Term, transform: transforms.Transform | None) -> Kind:
    """The new prior must allow the values that the old one did, and must not undo a structure."""
    x, block = term.variable, term.block
    if isinstance(block, ZeroSum):
        return "zero sum"
    if isinstance(x.owner.op, pm.MvNormal | pm.MvStudentT):
        is_joint = np.triu(evaluate(x.owner.inputs[-1]), 1).any()
    else:
        is_joint = x.owner.op.ndim_supp > 0 if block is None else not isinstance(block, Independent)
    if is_joint:
        raise Refusal("its prior ties its elements together")
    if isinstance(x.owner.op, pm.DiracDelta | pm.Mixture):
        raise Refusal("its prior is a point or a mixture")
    if transform is None or isinstance(transform, transforms.LogTransform):
        return "positive" if transform or term.sign else "free"
    if isinstance(transform, transforms.IntervalTransform):
        pairs = zip(transform.args_fn(*x.owner.inputs), (-np.inf, np.inf), strict=True)
        ends = tuple(y for end, none in pairs for y in np.unique(none if end is None else evaluate(end)))
        kinds: dict[tuple, Kind] = {
            (0, np.inf): "positive",
            (-np.inf, 0): "negative",
            (-np.inf, np.inf): "free",
        }
        if ends in kinds:
            return kinds[ends]
    raise Refusal("its prior has bounds, or a transform, that say more than its sign")


def bare_variable(graph: TensorVariable) -> TensorVariable | None:
    """Return the vector that a graph only reshapes, if there is one."""
    if len(variables := parents([graph])) != 1 or variables[0].ndim != 1:
        return None
    probe = np.cumsum(np.random.default_rng(0).random(shape_of(variables[0])))
    found = interpreted(variables, [graph])(probe)[0]
    return variables[0] if found.shape == probe.shape and np.allclose(found, probe) else None
