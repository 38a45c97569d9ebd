"""Say what a value for a budget's vector of sds means. The vector is computed from the scales."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.pytensorf import floatX
from pytensor.graph.basic import Apply, Variable
from pytensor.tensor import TensorVariable

from predcp._backend.graphs import evaluate, is_fixed
from predcp._backend.ops import shape_of
from predcp._pymc.budget import budgets_in
from predcp._pymc.budget_rv import BudgetOutput


def with_vectors_split(model: pm.Model, values: dict[Any, Any]) -> dict[Any, Any]:
    """Return the values for `pm.do` or `pm.observe`, with a budget's scales in place of its vector."""
    for node, free in _budgets(model).items():
        name, scales = node.op.layout.name, node.outputs[1:]
        keys = [key for key in values if (model[key] if isinstance(key, str) else key) is model[name]]
        if keys and set(free.values()) == set(scales):
            split = dict(zip(scales, _split(node, values[keys[0]]), strict=True))
            values = split | {key: x for key, x in values.items() if key is not keys[0]}
    return values


def starts_from_vectors(model: pm.Model, given: Mapping[Variable, Any]) -> dict[Variable, Any]:
    """Return a start for each variable of a budget whose vector has one. A covariance starts as diagonal."""
    starts = dict[Variable, Any]()
    for node, free in _budgets(model).items():
        if isinstance(sds := given.get(model[node.op.layout.name]), str):  # Such as "prior".
            starts |= dict.fromkeys(free.values(), sds)
        elif sds is not None:
            for output, value in zip(node.op.layout.outputs, _split(node, sds), strict=True):
                if (x := free.get(output)) is not None:
                    starts[x] = value if x.owner is node else pt.diag(value)[np.tril_indices(output.size)]
    return starts


def _budgets(model: pm.Model) -> dict[Apply, dict[BudgetOutput, TensorVariable]]:
    """Return the budgets whose vectors are deterministics of the model."""
    names = {x.name for x in model.deterministics}
    return {node: free for node, free in budgets_in(model).items() if node.op.layout.name in names}


def _split(node: Apply, sds: Any) -> list[TensorVariable]:
    layout, labels = node.op.layout, list(node.op.template.labels)
    if shape_of(sds := floatX(pt.as_tensor(sds))) != (len(labels),):
        raise ValueError(f"The value of {layout.name!r} must have an sd for each of {labels}.")
    return [x.type.make_constant(evaluate(x)) if is_fixed(x) else x for x in layout.split(sds)]
