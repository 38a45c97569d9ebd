"""Part an `LKJCholeskyCov` into its sds and its correlations, each with the prior that it had."""

from collections.abc import Iterable

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import transforms
from pymc.pytensorf import floatX
from pytensor.tensor import TensorVariable

from predcp._backend import private_api
from predcp._backend.graphs import evaluate, interpreted, parents
from predcp._backend.ops import shape_of, with_inputs
from predcp._pymc.editing import Free, copy_of, redefine
from predcp._pymc.names import unused_name
from predcp._pymc.reader.correlated import factor_of


def with_sds_apart(model: pm.Model, names: Iterable[str]) -> tuple[pm.Model, dict[str, str]]:
    """The same joint distribution, and by the name of each packed factor that was parted, that of its sds.

    A factor is parted if it or its sds are named. It becomes a deterministic of two free variables.
    """
    found = {x.name: _stds_name(x, model) for x in model.free_RVs if _can_be_parted(x, model)}
    chosen = {model.name_for(name) for name in names}
    found = {name: stds for name, stds in found.items() if chosen & {name, stds}}
    model = copy_of(model) if found else model
    for name, stds in found.items():
        _part(model, name, stds)
    return model, found | {model.name_of(name): stds for name, stds in found.items()}


def _part(model: pm.Model, name: str, stds: str) -> None:
    """Make the packed factor a deterministic of its sds and its partial correlations, in place."""
    start = model.rvs_to_initial_values[model[name]]
    _free_sds(model, name, stds)
    n, eta = shape_of(model[stds])[0], model[name].owner.inputs[2]
    # Lewandowski, Kurowicka and Joe 2009: under LKJ, a C-vine's partial correlations are independent.
    shape = eta + floatX((n - 2 - np.tril_indices(n, -1)[1]) / 2)
    with model:
        vine = pm.Beta(unused_name(model, f"{model.name_of(name)}_vine"), shape, shape)
    vine.tag.correlations = n
    if not isinstance(start, str | None):
        _carry_start(evaluate(pt.as_tensor(start)), model[stds], vine, model)
    chol = model[stds][:, None] * factor_of(vine)
    redefine(model, {model[name]: chol[np.tril_indices(n)].astype(model[name].dtype)})


def _can_be_parted(x: TensorVariable, model: pm.Model) -> bool:
    usual = isinstance(model.rvs_to_transforms[x], transforms.CholeskyCovPacked) and x.ndim == 1
    is_lkj = usual and isinstance(x.owner.op, private_api.LKJCholeskyCovRV)
    return is_lkj and not x.owner.inputs[3].owner.op.ndim_supp and shape_of(x)[0] > 1


def _stds_name(x: TensorVariable, model: pm.Model) -> str:
    """That of PyMC's own deterministic, unless the user has given it to something else."""
    stds = model.named_vars.get(f"{x.name}_stds")
    if stds in model.deterministics and parents([stds]) == [x]:
        packed = np.linspace(1, 2, shape_of(x)[0])
        (found,), expected = interpreted([x], [stds])(packed), np.linalg.norm(_triangle(packed), axis=1)
        if found.shape == expected.shape and np.allclose(found, expected):
            return stds.name
    return model.name_for(unused_name(model, f"{model.name_of(x.name)}_stds"))


def _free_sds(model: pm.Model, name: str, stds: str) -> None:
    if stds not in model.named_vars:
        pm.Deterministic(model.name_of(stds), model[name].owner.inputs[3].copy(), model=model)
    prior = model[name].owner.inputs[3]
    transform = private_api.transform_of(prior.owner.op, prior) or transforms.log
    redefine(model, {model[stds]: Free(with_inputs(prior, prior.owner.inputs), transform)})


def _triangle(packed: np.ndarray) -> np.ndarray:
    chol = np.zeros((int(np.sqrt(2 * len(packed))),) * 2)
    chol[np.tril_indices(len(chol))] = packed
    return chol


def _carry_start(packed: np.ndarray, sds: TensorVariable, vine: TensorVariable, model: pm.Model) -> None:
    chol = _triangle(packed)
    remaining = np.sqrt(np.cumsum(chol[:, ::-1] ** 2, axis=1))[:, ::-1]
    below = np.tril_indices(len(chol), -1)
    model.set_initval(sds, remaining[:, 0])
    model.set_initval(vine, (1 + chol[below] / remaining[below]) / 2)
