"""Turn a model that is written with `pymc.dims` into the same model of plain tensors."""

from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pymc.dims.distributions.censored import DimCensoredRV
from pymc.dims.distributions.transforms import DimTransform
from pymc.model.fgraph import (
    ModelDeterministic,
    ModelFreeRV,
    ModelObservedRV,
    ModelPotential,
    ModelValuedVar,
    ModelVar,
    fgraph_from_model,
    model_from_fgraph,
)
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.rewriting.db import RewriteDatabaseQuery
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.tensor import TensorVariable
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.random.op import RandomVariable
from pytensor.xtensor.basic import TensorFromXTensor, XTensorFromTensor, xtensor_from_tensor
from pytensor.xtensor.random.type import XRNGToRNG
from pytensor.xtensor.rewriting.utils import lower_aligned, lower_xtensor_db
from pytensor.xtensor.type import XTensorType

from predcp._backend import private_api
from predcp._backend.graphs import initial_values_aside, is_random_variable
from predcp._backend.ops import Refusal
from predcp._pymc.editing import moved
from predcp._pymc.handles import accept_handles


def lowered(model: pm.Model) -> pm.Model:
    """Return a copy with the same names, dims, data and coordinates. Refuse what has no plain form."""
    with initial_values_aside(model) as starts:
        fgraph, _ = fgraph_from_model(model)
    transforms = {x.name: x.owner.op.transform for x in fgraph.outputs if _is(x, ModelFreeRV)}
    for node in fgraph.toposort():
        if isinstance(node.op, ModelVar) and isinstance(node.outputs[0].type, XTensorType):
            _with_plain_axes(fgraph, node)
    lower_xtensor_db.query(RewriteDatabaseQuery(include=["minimum_compile"])).rewrite(fgraph)
    _plain_leaves(fgraph)
    for i in range(len(fgraph.outputs)):
        if _is(x := fgraph.outputs[i], ModelFreeRV, ModelObservedRV):
            fgraph.replace(x, _registered(x.owner, transforms.get(x.name)), import_missing=True)
    _keep_aliases_apart(fgraph)

    result = model_from_fgraph(fgraph, mutate_fgraph=True)
    position = {name: i for i, name in enumerate(model.named_vars)}
    for kind in "free_RVs", "observed_RVs", "deterministics", "potentials", "data_vars":
        getattr(result, kind).sort(key=lambda x: position[x.name])
    result.name, result.check_bounds = model.name, model.check_bounds
    for old, start in starts.items():
        result.set_initval(result[old.name], moved(start, result))
    accept_handles(result, model)
    return result


def _keep_aliases_apart(fgraph: FunctionGraph) -> None:
    """Stop PyMC's copy making one variable of two that are equal, such as a deterministic of another."""
    named = {x for x in fgraph.outputs if not isinstance(x.owner.op, ModelValuedVar | ModelPotential)}
    for node in [x.owner for x in fgraph.outputs if isinstance(x.owner.op, ModelDeterministic)]:
        if isinstance(x := node.inputs[0], TensorVariable) and x in named:
            fgraph.change_node_input(node, 0, pt.identity(x))
        named.add(x)


def _is(x: Variable, *kinds: type) -> bool:
    return x.owner is not None and isinstance(x.owner.op, kinds)


def _with_plain_axes(fgraph: FunctionGraph, node: Apply) -> None:
    """A data container keeps its type, and so does not change for `pm.set_data`."""
    # The class that marks data is not the same in PyMC 6.5.0 and 6.5.1.
    if not isinstance(node.op, ModelValuedVar | ModelPotential | ModelDeterministic):
        return
    old, new = node.outputs[0], node.op(*(x.values for x in node.inputs))
    fgraph.change_node_input(fgraph.get_output_client(fgraph.outputs.index(old))[0], 0, new, check=False)
    if old in fgraph.variables:
        fgraph.replace(old, xtensor_from_tensor(new, old.type.dims))


def _plain_leaves(fgraph: FunctionGraph) -> None:
    for node in fgraph.toposort():
        if isinstance(node.op, XRNGToRNG) and isinstance(node.inputs[0], SharedVariable):
            rng = pt.random.shared_rng(node.inputs[0].get_value())
            fgraph.replace(node.outputs[0], rng, import_missing=True)
        elif isinstance(node.op, TensorFromXTensor) and isinstance(node.inputs[0], Constant):
            fgraph.replace(node.outputs[0], pt.constant(node.inputs[0].data))


def _censored(x: TensorVariable) -> TensorVariable:
    if not _is(x, TensorFromXTensor) or not _is(inner := x.owner.inputs[0], DimCensoredRV):
        return x
    dist, *bounds, _ = inner.owner.inputs
    if dist.type.dims != inner.type.dims or not _is(dist, XTensorFromTensor):
        return x
    bounds = [rewrite_graph(lower_aligned(y, dist.type.dims), ["lower_xtensor"]) for y in bounds]
    return pm.Censored.dist(_untransposed(dist.owner.inputs[0]), *bounds)


def _registered(node: Apply, transform: Any) -> TensorVariable:
    name, variable, value = node.op.name, _untransposed(_censored(node.inputs[0])), node.inputs[1]
    if not is_random_variable(variable):
        raise Refusal(f"{name!r} is written with pymc.dims, and has no form that can be read")
    if isinstance(node.op, ModelObservedRV):
        return node.op(variable, value)
    if isinstance(transform, DimTransform):
        usual = private_api.transform_of(variable.owner.op, variable)
        if usual is None or usual.name != transform.name:
            raise Refusal(f"{name!r} is written with pymc.dims, and has a transform that cannot be read")
        transform = usual
    value = value.type(name=name if transform is None else f"{name}_{transform.name}__")
    return ModelFreeRV(name, node.op.dims, transform)(variable, value)


def _untransposed(x: TensorVariable) -> TensorVariable:
    """The transpose of independent draws is a draw with transposed parameters."""
    if not _is(x, DimShuffle) or not is_random_variable(draws := x.owner.inputs[0]):
        return x
    op, order = draws.owner.op, list(x.owner.op.new_order)
    if op.ndim_supp or any(op.ndims_params):
        return x
    params = (pt.atleast_Nd(y, n=x.ndim).dimshuffle(order) for y in op.dist_params(draws.owner))
    size = op.size_param(draws.owner)
    size = size[order] if isinstance(size, TensorVariable) else None
    if isinstance(op, RandomVariable):
        return op.make_node(op.rng_param(draws.owner), size, *params).outputs[1]
    return op.rebuild_rv(*params, size=size)
