"""Coordinates in which a model's effects are nearly independent standard normals. The posterior stays.

`reading` linearises the predictors, `pilot` fits them, `tables` sums over their rows once, and `assembly`
makes of those a `transform` for each variable.
"""

from contextlib import suppress

import numpy as np
import pymc as pm
from pymc.distributions.transforms import CholeskyCovPacked
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable
from scipy import sparse
from scipy.sparse import csgraph

from predcp._backend.graphs import has_named_axes, parents
from predcp._backend.ops import Refusal, shape_of
from predcp._pymc.coordinates import StandardNormal, StandardNormalRV, Stretch
from predcp._pymc.editing import Free, moved, redefined
from predcp._pymc.lowering import lowered
from predcp._pymc.reader.likelihood import Likelihood, upstream
from predcp._pymc.reparameterized.assembly import definitions
from predcp._pymc.reparameterized.factor import SdsAndCorrelations
from predcp._pymc.reparameterized.reading import linearise
from predcp._pymc.reparameterized.transform import Carrier, GroupResiduals
from predcp._reference.component import log

_KEPT = "The effects on %r keep their coordinates, because %s."


def reparameterized(model: pm.Model) -> pm.Model:
    """Return a copy, and log what was done and what was left."""
    (model, stretched), new = _unstretched(readable(model)), dict[TensorVariable, Free]()
    for outcomes in _related(model):
        likelihoods = []
        for y in outcomes:
            try:
                likelihoods += _predictors(y, model)
            except Refusal as reason:
                log.info(_KEPT, y.name, reason)
        if likelihoods:
            _add(new, model, likelihoods)
    if not model.observed_RVs:
        log.info("The model keeps its coordinates, because it has no observed variable.")
    return _with_factors(redefined(model, {x: own for x, own in stretched.items() if x not in new} | new))


def _unstretched(model: pm.Model) -> tuple[pm.Model, dict[TensorVariable, Free]]:
    """The model with each horseshoe's z a plain normal; and what gives a z its own coordinates back."""
    found = [x for x in model.free_RVs if isinstance(x.owner.op, StandardNormalRV)]
    if not found:
        return model, {}
    copy = redefined(model, {x: Free(pm.Normal.dist(shape=shape_of(x)), None) for x in found})
    own = (StandardNormal.dist(moved(x.owner.inputs[-1], model, copy), shape=shape_of(x)) for x in found)
    return copy, {copy[x.name]: Free(z, Stretch()) for x, z in zip(found, own, strict=True)}


def _with_factors(model: pm.Model) -> pm.Model:
    """The covariance of correlated effects that have new coordinates gets them too."""
    carriers = [x.owner for x in model.free_RVs if isinstance(x.owner.op, Carrier)]
    grouped = [x for x in carriers if isinstance(x.op.transform.template, GroupResiduals)]
    new = {
        x: Free(x, SdsAndCorrelations(shape_of(x)[0]))
        for x in parents(y for node in grouped for y in node.inputs)
        if isinstance(model.rvs_to_transforms.get(x), CholeskyCovPacked) and x.ndim == 1
    }
    return redefined(model, new) if new else model


def _related(model: pm.Model) -> list[list[TensorVariable]]:
    """The observed variables, in sets that have no free variable in common."""
    if not model.observed_RVs:
        return []
    reads = [upstream(y, model) for y in model.observed_RVs]
    shared = sparse.csr_array([[float(x in found) for x in model.free_RVs] for found in reads])
    count, labels = csgraph.connected_components(shared @ shared.T)
    return [[model.observed_RVs[i] for i in np.flatnonzero(labels == k)] for k in range(count)]


def _predictors(y: TensorVariable, model: pm.Model) -> list[Likelihood]:
    """The main one, and those of second parameters that are more than one number."""
    main, *others = Likelihood.all_of(y, model)
    return [main, *(x for x in others if sum(np.prod(shape_of(z)) for z in parents([x.predictor])) > 1)]


def _add(new: dict[TensorVariable, Free], model: pm.Model, likelihoods: list[Likelihood]) -> None:
    """For the predictors together. Failing that, for the main ones, and then for each of those alone."""
    try:
        with np.errstate(all="ignore"):
            linearised = linearise(model, likelihoods)
            if not any(effect.moves for effect in linearised.effects):
                raise Refusal("its predictor has no unconstrained effects")
            found = dict(definitions(model, linearised))
        if not found.keys().isdisjoint(ancestors([x.variable for x in new.values()])):
            raise Refusal("the coordinates of another predictor read them")
    except (Refusal, ValueError, ArithmeticError, NotImplementedError) as error:
        reason = error if isinstance(error, Refusal) else f"the pilot fit failed ({error})"
        mains = [x for x in likelihoods if not x.family.predicts]
        if len(likelihoods) == 1 or not mains:
            log.info(_KEPT, likelihoods[0].label, reason)
        elif len(mains) == len(likelihoods):
            for likelihood in mains:
                _add(new, model, [likelihood])
        else:
            log.info(_KEPT, ", ".join(x.label for x in likelihoods if x.family.predicts), reason)
            _add(new, model, mains)
    else:
        kept = set(model.free_RVs) - found.keys()
        left = ", ".join(x.variable.name for x in linearised.effects if x.variable in kept)
        left = left and f" Not for {left}: constrained, or of a distribution that is not known."
        log.info("New coordinates for %s.%s", ", ".join(x.name for x in found), left)
        new |= found


def is_reparameterized(model: pm.Model) -> bool:
    return any(isinstance(x.owner.op, Carrier) for x in model.free_RVs)


def readable(model: pm.Model) -> pm.Model:
    """The `plain` model, without the named axes of `pymc.dims`."""
    if has_named_axes(model.basic_RVs):
        with suppress(Refusal):  # The reader then says so of each scale.
            model = lowered(model)
    return plain(model)


def plain(model: pm.Model) -> pm.Model:
    """The model in its author's coordinates, where ancestry in the graph is that of the priors."""
    bases = {}
    for x in model.free_RVs:
        if isinstance(op := x.owner.op, Carrier):
            bases[x] = Free(op.base_node(x.owner.inputs).outputs[x.index], op.before)
        elif isinstance(transform := model.rvs_to_transforms[x], SdsAndCorrelations):
            bases[x] = Free(x, CholeskyCovPacked(transform.order))
    return redefined(model, bases) if bases else model
