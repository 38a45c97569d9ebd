"""Give a model coordinates in which its effects are nearly independent normals. The posterior stays.

`reading` linearises the predictors, `pilot` fits them, and `assembly` makes of that fit a map for each
variable. The maps form a `system`, which each model reads through a `binding` and a `transform`.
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
from predcp._coordinates.maps import CholeskyMap, GroupMap, Map
from predcp._pymc.coordinates import StandardNormalRV
from predcp._pymc.editing import Free, redefined
from predcp._pymc.lowering import lowered
from predcp._pymc.reader.likelihood import Likelihood, upstream
from predcp._pymc.reparameterized.assembly import maps_of
from predcp._pymc.reparameterized.reading import linearise
from predcp._pymc.reparameterized.transform import attach, detach, has_map
from predcp._reference.component import log

_KEPT = "The effects on %r keep their coordinates, because %s."


def reparameterized(model: pm.Model) -> pm.Model:
    """Return a copy, and log what was done and what was left."""
    copy = readable(model)
    set_coordinates(copy := redefined(model, {}) if copy is model else copy)
    return copy


def set_coordinates(model: pm.Model) -> None:
    """Give a `readable` model new coordinates, in place, and log what was done and what was left."""
    horseshoes = [x for x in model.free_RVs if isinstance(x.owner.op, StandardNormalRV)]
    normals = {x: Free(pm.Normal.dist(shape=shape_of(x)), None) for x in horseshoes}
    read, maps = redefined(model, normals) if normals else model, dict[TensorVariable, Map]()
    for outcomes in _related(read):
        likelihoods = []
        for y in outcomes:
            try:
                likelihoods += _predictors(y, read)
            except Refusal as reason:
                log.info(_KEPT, y.name, reason)
        if likelihoods:
            _add(maps, read, likelihoods)
    if not model.observed_RVs:
        log.info("The model keeps its coordinates, because it has no observed variable.")
    # The covariance of correlated effects that have new coordinates gets them too.
    for x in parents(y for found in maps.values() if isinstance(found, GroupMap) for y in found._symbols()):
        if isinstance(read.rvs_to_transforms.get(x), CholeskyCovPacked) and x.ndim == 1:
            maps[x] = CholeskyMap(shape_of(x))
    if not attach(model, maps):
        detach(model)
        log.info("After all, the model keeps its coordinates, because a variable's bounds read an effect.")


def _related(model: pm.Model) -> list[list[TensorVariable]]:
    """Return the observed variables, in sets that have no free variable in common."""
    if not model.observed_RVs:
        return []
    reads = [upstream(y, model) for y in model.observed_RVs]
    shared = sparse.csr_array([[float(x in found) for x in model.free_RVs] for found in reads])
    count, labels = csgraph.connected_components(shared @ shared.T)
    return [[model.observed_RVs[i] for i in np.flatnonzero(labels == k)] for k in range(count)]


def _predictors(y: TensorVariable, model: pm.Model) -> list[Likelihood]:
    """Return the main predictor, and those of second parameters that are more than one number."""
    main, *others = Likelihood.all_of(y, model)
    return [main, *(x for x in others if sum(np.prod(shape_of(z)) for z in parents([x.predictor])) > 1)]


def _add(maps: dict[TensorVariable, Map], model: pm.Model, likelihoods: list[Likelihood]) -> None:
    """Add maps for the predictors together. Failing that, try the main ones, and then each of those alone."""
    try:
        with np.errstate(all="ignore"):
            linearised = linearise(model, likelihoods)
            if not any(effect.moves for effect in linearised.effects):
                raise Refusal("its predictor has no unconstrained effects")
            found = dict(maps_of(linearised))
        if not found.keys().isdisjoint(ancestors([*maps, *(x for y in maps.values() for x in y._symbols())])):
            raise Refusal("the coordinates of another predictor read them")
    except (Refusal, ValueError, ArithmeticError, NotImplementedError) as error:
        reason = error if isinstance(error, Refusal) else f"the pilot fit failed ({error})"
        mains = [x for x in likelihoods if not x.family.predicts]
        if len(likelihoods) == 1 or not mains:
            log.info(_KEPT, likelihoods[0].label, reason)
        elif len(mains) == len(likelihoods):
            for likelihood in mains:
                _add(maps, model, [likelihood])
        else:
            log.info(_KEPT, ", ".join(x.label for x in likelihoods if x.family.predicts), reason)
            _add(maps, model, mains)
    else:
        kept = set(model.free_RVs) - found.keys()
        left = ", ".join(x.variable.name for x in linearised.effects if x.variable in kept)
        left = left and f" Not for {left}: constrained, or of a distribution that is not known."
        log.info("New coordinates for %s.%s", ", ".join(x.name for x in found), left)
        maps |= found


def is_reparameterized(model: pm.Model) -> bool:
    return any(has_map(model, x) for x in model.free_RVs)


def readable(model: pm.Model) -> pm.Model:
    """Return the `plain` model, without the named axes of `pymc.dims`."""
    if has_named_axes(model.basic_RVs):
        with suppress(Refusal):  # The reader then says so of each scale.
            return lowered(plain(model))
    return plain(model)


def plain(model: pm.Model) -> pm.Model:
    """Return the model in its author's coordinates. It is a copy if it had others."""
    if is_reparameterized(model):
        detach(model := redefined(model, {}))
    return model
