"""Part an `LKJCholeskyCov` into its sds and its correlations, so that it can be read, and join it again."""

from collections.abc import Iterable

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import transforms
from pymc.distributions.multivariate import LKJCorrRV
from pymc.pytensorf import floatX
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from predcp._backend import private_api
from predcp._backend.graphs import evaluate, interpreted, parents
from predcp._backend.ops import folded, shape_of, with_inputs
from predcp._pymc.budget_rv import BudgetRV
from predcp._pymc.editing import Free, copy_of, redefine, remove
from predcp._pymc.lkj import sds_and_vine, sds_of, vine_shapes
from predcp._pymc.names import unused_name


def is_correlation(x: Variable) -> bool:
    return hasattr(x.tag, "correlations") or (x.owner is not None and isinstance(x.owner.op, LKJCorrRV))


def factor_of(x: TensorVariable) -> TensorVariable:
    """Return the correlation matrix's Cholesky factor. A vine has (1 + r)/2 for each partial correlation."""
    if isinstance(x.owner.op, LKJCorrRV):
        return x
    below = np.tril_indices(n := x.tag.correlations, -1)
    log_left = pt.zeros((n, n))[below].set(pt.log(4 * x * (1 - x)) / 2)
    return pt.as_tensor(np.eye(n))[below].set(2 * x - 1) * pt.exp(log_left.cumsum(axis=1) - log_left)


def with_sds_apart(model: pm.Model, names: Iterable[str]) -> tuple[pm.Model, dict[str, str]]:
    """Return the same joint distribution, and by the name of each factor that was parted, that of its sds.

    A packed factor is parted if it or its sds are named. It becomes a deterministic of two free variables.
    """
    found = {x.name: _stds_name(x, model) for x in model.free_RVs if _can_be_parted(x, model)}
    chosen = {model.name_for(name) for name in names}
    found = {name: stds for name, stds in found.items() if chosen & {name, stds}}
    model = copy_of(model) if found else model
    for name, stds in found.items():
        _part(model, name, stds)
    return model, found | {model.name_of(name): stds for name, stds in found.items()}


def rejoin(model: pm.Model, original: pm.Model, parted: dict[str, str]) -> None:
    """Make each parted factor a free variable again, in place, with the prior that its sds have now."""
    for like in (x for x in original.free_RVs if x.name in parted):
        sds, vine = model[parted[like.name]], vine_of(packed := model[like.name])
        if vine in ancestors([sds]):  # The prior of the sds is conditional on the correlations.
            continue
        eta = folded(vine.owner.inputs[2][-1].astype(like.owner.inputs[2].dtype))
        n, given = like.owner.inputs[1], like.owner.inputs[3].type
        factor = with_inputs(like, [vine.owner.inputs[0], folded(n), eta, given()])
        new = {packed: Free(factor, original.rvs_to_transforms[like]), sds: sds_of(packed, shape_of(sds)[0])}
        redefine(model, new)
        remove(model, vine.name)
        sds.name, factor.owner.inputs[3] = None, sds
        model.set_initval(factor, original.rvs_to_initial_values[like])


def prior_of(x: TensorVariable) -> TensorVariable:
    """Return the random variable that holds the prior on the scales: for a packed factor, its `sd_dist`."""
    return x.owner.inputs[3] if isinstance(x.owner.op, private_api.LKJCholeskyCovRV) else x


def vine_of(packed: TensorVariable) -> TensorVariable:
    """Return the free variable that holds the partial correlations of a factor that was parted."""
    return next(filter(is_correlation, parents([packed])))


def _part(model: pm.Model, name: str, stds: str) -> None:
    """Make the packed factor a deterministic of its sds and its partial correlations, in place."""
    packed, start = model[name], model.rvs_to_initial_values[model[name]]
    if stds not in model.named_vars:
        pm.Deterministic(stds, prior_of(packed), model=model)
    n = shape_of(sds := prior_of(packed))[0]
    with model:
        shape = floatX(vine_shapes(packed.owner.inputs[2], n))
        vine = pm.Beta(unused_name(model, f"{model.name_of(name)}_vine"), shape, shape)
    vine.tag.correlations = n
    chol = (sds[:, None] * factor_of(vine))[np.tril_indices(n)].astype(packed.dtype)
    transform = private_api.transform_of(sds.owner.op, sds) or transforms.log
    redefine(model, {model[stds]: Free(sds, transform), packed: chol})
    model[name].tag.parted = True  # It will be a free variable again, so new graphs must read it as one.
    if not isinstance(start, str | None):
        for x, value in zip((sds, vine), sds_and_vine(evaluate(pt.as_tensor(start))), strict=True):
            model.set_initval(x, value)


def _can_be_parted(x: TensorVariable, model: pm.Model) -> bool:
    usual = isinstance(model.rvs_to_transforms[x], transforms.CholeskyCovPacked) and x.ndim == 1
    if not usual or (prior := prior_of(x)) is x:
        return False
    return (isinstance(prior.owner.op, BudgetRV) or not prior.owner.op.ndim_supp) and shape_of(x)[0] > 1


def _stds_name(x: TensorVariable, model: pm.Model) -> str:
    """Return the name of PyMC's own deterministic, unless the user has given it to something else."""
    if isinstance(op := prior_of(x).owner.op, BudgetRV):
        return op.layout.outputs[prior_of(x).index - 1].name
    stds = model.named_vars.get(f"{x.name}_stds")
    if stds in model.deterministics and parents([stds]) == [x]:
        packed = np.linspace(1, 2, shape_of(x)[0])
        (found,), (expected, _) = interpreted([x], [stds])(packed), sds_and_vine(packed)
        if found.shape == expected.shape and np.allclose(found, expected):
            return stds.name
    return model.name_for(unused_name(model, f"{model.name_of(x.name)}_stds"))
