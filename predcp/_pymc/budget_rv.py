"""A budget as a PyMC distribution: one random op, with an output for each variable that holds scales.

Each output is a free variable of the model, or is the `sd_dist` of a free `LKJCholeskyCov`. Together they
have the joint density of `Budget`. Where only some have values, as after `pm.do`, those have their marginal
density, which is also what their draws follow.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions import transforms
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.logprob.abstract import MeasurableOp
from pymc.logprob.rewriting import specialization_ir_rewrites_db
from pymc.logprob.utils import get_related_valued_nodes
from pymc.pytensorf import floatX, normalize_rng_param
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.op import Op
from pytensor.graph.rewriting.basic import node_rewriter
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.utils import normalize_size_param

from predcp._backend import private_api
from predcp._backend.graphs import freeze, is_fixed
from predcp._kernel import fused
from predcp._priors.budget import Budget
from predcp._priors.kappa.r2 import r2_form
from predcp._priors.scale_kinds import from_sd, is_log, power_of, to_sd
from predcp._pymc.distribution import INVALID_REFERENCE, core_signature, representable
from predcp._pymc.inverse import Inverse
from predcp._pymc.lkj import log_density_given_sds, sds_of
from predcp._storage import Stored


@dataclass(frozen=True)
class BudgetOutput(Stored):
    """This describes one variable of a budget. Each of its elements is a component."""

    name: str
    on: str
    shape: tuple[int, ...]
    dtype: str

    @property
    def size(self) -> int:
        return prod(self.shape)

    def from_sds(self, sds: TensorVariable) -> TensorVariable:
        """Return the variable, given its components' sds along the last axis."""
        if len(self.shape) != 1:
            sds = sds.reshape((*sds.shape[:-1], *self.shape)) if self.shape else sds[..., 0]
        value, batch = from_sd(sds, self.on).astype(self.dtype), (None,) * (sds.ndim - len(self.shape))
        return pt.specify_shape(value, (*batch, *self.shape)) if self.shape else value

    def flat(self, value: TensorVariable) -> TensorVariable:
        """Return the variable's elements along one last axis, in double precision."""
        if len(self.shape) > 1:
            value = value.reshape((*value.shape[: value.ndim - len(self.shape)], self.size))
        return (value if self.shape else value[..., None]).astype("float64")


@dataclass(frozen=True)
class BudgetLayout(Stored):
    """This names a budget, and lists its variables in the order of its components."""

    name: str
    outputs: tuple[BudgetOutput, ...]
    automatic: bool = False
    """It is true if `auto_prior` made the budget, and so may renew it."""

    @property
    def is_joined(self) -> bool:
        """Say whether the budget's only variable is the vector of all its sds."""
        return self.outputs[0].name == self.name

    def split(self, sds: TensorVariable) -> list[TensorVariable]:
        """Return the variables, given the sds of all the components along the last axis."""
        ends = np.cumsum([x.size for x in self.outputs]).tolist()
        return [x.from_sds(sds[..., end - x.size : end]) for x, end in zip(self.outputs, ends, strict=True)]


class BudgetRV(Stored, SymbolicRandomVariable):
    """This op draws a budget's variables. Its inputs are a generator, a size and the template's symbols."""

    name = "Budget"
    _print_name = ("Budget", "\\operatorname{Budget}")
    template: Budget
    layout: BudgetLayout

    @classmethod
    def variables(
        cls, prior: Budget, layout: BudgetLayout, *, size: Any = None, rng: Any = None
    ) -> list[TensorVariable]:
        """Return one random variable for each output of the layout."""
        rng, size, params = normalize_rng_param(rng), normalize_size_param(size), prior._symbols()
        inner, first = prior._template(), rng.type()
        options = {"size": size, "dtype": "float64", "return_next_rng": True}
        second, uniform = pt.random.uniform(rng=first, **options)
        third, shares = pt.random.dirichlet(inner.concentration, rng=second, **options)
        total = Inverse(inner.total._template(), "draws")(uniform, *inner.total._symbols())
        drawn = layout.split(inner.sds(total, shares))
        cores = (",".join(f"k{length}" for length in x.shape) for x in layout.outputs)
        op = cls(
            inputs=[first, size, *inner._symbols()],
            outputs=[
                third,
                *(representable(x, y.on, y.dtype) for x, y in zip(drawn, layout.outputs, strict=True)),
            ],
            extended_signature=f"[rng],[size]{core_signature(params)}->[rng],({'),('.join(cores)})",
        )
        op.template, op.layout = inner, layout
        return op(rng, size, *params, return_list=True)[-len(layout.outputs) :]

    def rebuild_rv(self, *params: TensorVariable, **kwargs: Any) -> TensorVariable:
        """Return the first variable of a node with other inputs. PyMC then takes the whole node."""
        return self.variables(self.template._bind(params), self.layout, **kwargs)[0]

    def density(self, inputs: Sequence[Any]) -> Budget:
        """Return the joint prior of a node of this op, given the node's inputs."""
        return self.template._bind(inputs[2:])

    def log_density(self, values: Mapping[int, TensorVariable], params: Sequence[Any]) -> TensorVariable:
        """Return the log density of the variables at some positions, or NaN for an invalid reference."""
        outputs, prior = self.layout.outputs, self.template._bind(params)
        if len(values) < len(outputs):
            kept = np.repeat([i in values for i in range(len(outputs))], [x.size for x in outputs])
            outputs, prior = tuple(outputs[i] for i in values), prior.marginal(np.flatnonzero(kept))
        kinds = [x.on for x in outputs for _ in range(x.size)]
        powers, logs = np.array([power_of(x) for x in kinds], float), np.array([is_log(x) for x in kinds])
        with np.errstate(all="ignore"):
            return prior.logpdf(_joined(outputs, list(values.values())), powers, logs)

    def summaries(self, values: Sequence[TensorVariable], prior: Budget) -> list[TensorVariable]:
        """Return the vector of sds, the total κ, its R² form and the shares, given all the variables."""
        outputs = self.layout.outputs
        each = [to_sd(x.astype("float64"), y.on) for x, y in zip(values, outputs, strict=True)]
        sds = pt.specify_shape(_joined(outputs, each), len(self.template.labels))
        with np.errstate(all="ignore"):
            log_kappa, shares = prior.log_kappa_and_shares(sds)
        return [floatX(x) for x in (sds, pt.exp(log_kappa), r2_form(log_kappa), shares)]


def _joined(outputs: Sequence[BudgetOutput], values: Sequence[TensorVariable]) -> TensorVariable:
    """Return the elements of all the values along one last axis."""
    if all(x.ndim == 0 for x in values):
        return pt.stack(values).astype("float64")
    return pt.concatenate([x.flat(value) for x, value in zip(outputs, values, strict=True)], axis=-1)


class ValuedOutputs(MeasurableOp, Op):
    """This stands for a budget while PyMC derives a log density, unless each output has a value of its own.

    It has an output for each of `positions`. That is a packed Cholesky factor if the position is among
    `covariances`, and then the factor's η follows the budget's own inputs.
    """

    def __init__(self, budget: BudgetRV, positions: list[int], covariances: list[int]) -> None:
        self.budget, self.positions, self.covariances = budget, positions, covariances

    def perform(self, node: Apply, inputs: Sequence[Any], outputs: list[list[Any]]) -> None:
        raise NotImplementedError("The log density reads a scale of a budget that has no value.")

    def infer_shape(self, node: Apply, shapes: Sequence[Any]) -> list[tuple[int, ...]]:
        outputs = {i: self.budget.layout.outputs[i] for i in self.positions}
        return [
            (x.size * (x.size + 1) // 2,) if i in self.covariances else x.shape for i, x in outputs.items()
        ]


@node_rewriter([BudgetRV])
def _find_valued_outputs(fgraph: FunctionGraph, node: Apply) -> dict[Variable, Variable] | None:
    """Put the variables through which a budget's outputs have values on one node of `ValuedOutputs`."""
    valued = {x.inputs[0].index - 1: x.inputs[0] for x in get_related_valued_nodes(fgraph, node)}
    if len(valued) == len(node.outputs) - 1:
        return None
    covariances = {
        i: client
        for i, x in enumerate(node.outputs[1:])
        for client, position in fgraph.clients[x]
        if isinstance(client.op, private_api.LKJCholeskyCovRV) and position == 3 and i not in valued
        if get_related_valued_nodes(fgraph, client)
    }
    valued = dict(sorted((valued | {i: x.outputs[1] for i, x in covariances.items()}).items()))
    op, etas = (
        ValuedOutputs(node.op, list(valued), list(covariances)),
        [x.inputs[2] for x in covariances.values()],
    )
    new = Apply(op, [*node.inputs, *etas], [x.type() for x in valued.values()])
    return dict(zip(valued.values(), new.outputs, strict=True)) or None


specialization_ir_rewrites_db.register("predcp_find_valued_outputs", _find_valued_outputs, "basic")


@private_api.logp_of.register(BudgetRV)
def _logp(op: BudgetRV, values: Sequence[TensorVariable], *inputs: Any, **kwargs: Any) -> Any:
    if len(values) != len(op.layout.outputs):  # `pm.logp` then rewrites the graph, and asks again.
        raise NotImplementedError("The variables of a budget have a joint density.")
    return _terms(ValuedOutputs(op, list(range(len(values))), []), values, *inputs)


@private_api.logp_of.register(ValuedOutputs)
def _terms(op: ValuedOutputs, values: Sequence[TensorVariable], *inputs: Any, **kwargs: Any) -> Any:
    """Return a term for each value. The components that are not observed have equal parts of the joint.

    So the free variables' terms sum to their log prior given the observed ones, up to a constant.
    """
    outputs, given = op.budget.layout.outputs, dict(zip(op.positions, values, strict=True))
    last = len(inputs) - len(op.covariances)
    etas = dict(zip(op.covariances, inputs[last:], strict=True))
    scales = given | {i: sds_of(given[i], outputs[i].size) for i in etas}
    (joint,) = fused([op.budget.log_density(scales, inputs[2:last])], [*scales.values(), *inputs[2:last]])
    joint = check_parameters(joint, ~pt.isnan(joint), msg=INVALID_REFERENCE)
    sharing = [i for i, x in given.items() if not is_fixed(freeze(x))] or op.positions
    part = floatX(joint / np.float64(sum(outputs[i].size for i in sharing)))

    def term(i: int, own: TensorVariable) -> TensorVariable:
        if i in etas:
            return floatX(
                own * outputs[i].size + log_density_given_sds(given[i], scales[i], etas[i], outputs[i].size)
            )
        return pt.second(given[i], pt.shape_padright(own, len(outputs[i].shape)))

    terms = [term(i, part if i in sharing else pt.zeros((), part.dtype)) for i in given]
    return terms if len(terms) > 1 else terms[0]


@private_api.transform_of.register(BudgetRV)
def _transform(op: BudgetRV, rv: TensorVariable) -> transforms.Transform | None:
    return None if is_log(op.layout.outputs[rv.index - 1].on) else transforms.log


@private_api.support_point_of.register(BudgetRV)
def _start(op: BudgetRV, rv: TensorVariable, rng: Any, size: Any, *params: Any) -> TensorVariable:
    """Return this variable's part of `Budget.typical`. All the variables share the node that computes it."""
    outputs = op.layout.outputs
    output, start = outputs[rv.index - 1], sum(x.size for x in outputs[: rv.index - 1])
    like = np.zeros(len(op.template.labels))
    like = pt.broadcast_to(like, (*size, len(like))) if rv.ndim > len(output.shape) else like
    sds = Inverse(op.template, "typical")(like, *params)[..., start : start + output.size]
    return representable(output.from_sds(sds), output.on, output.dtype)


@private_api.resized.register(BudgetRV)
def _resized(op: BudgetRV, rv: TensorVariable, new_size: Any, expand: bool) -> TensorVariable:
    """Return the same output of a node that makes more draws."""
    resize = private_api.resized.dispatch(SymbolicRandomVariable)
    return resize(op, rv, new_size, expand).owner.outputs[rv.index]
