"""A budget as a PyMC distribution: one random op, with an output for each variable that holds scales.

Each output is a free variable of the model. Together they have the joint density of `Budget`. Where only some
have values, as after `pm.do`, those have their marginal density, which is also what their draws follow.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions import transforms
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.logprob.rewriting import specialization_ir_rewrites_db
from pymc.logprob.utils import get_related_valued_nodes
from pymc.pytensorf import floatX, normalize_rng_param
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.rewriting.basic import node_rewriter
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.utils import normalize_size_param

from predcp._backend import private_api
from predcp._backend.graphs import freeze, is_fixed
from predcp._priors.budget import Budget
from predcp._priors.density import POWERS
from predcp._priors.kappa.r2 import r2_form
from predcp._pymc.distribution import INVALID_REFERENCE, core_signature
from predcp._pymc.inverse import Inverse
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
        limits, batch = np.finfo(self.dtype), (None,) * (sds.ndim - len(self.shape))
        value = pt.clip(from_sd(sds, self.on), limits.tiny, limits.max).astype(self.dtype)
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
    valued: tuple[int, ...] | None = None
    """These are the positions in the layout of the variables that have values, unless all have."""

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
        cores = (",".join(f"k{length}" for length in x.shape) for x in layout.outputs)
        op = cls(
            inputs=[first, size, *inner._symbols()],
            outputs=[third, *layout.split(inner.sds(total, shares))],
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

    def log_density(self, values: Sequence[TensorVariable], params: Sequence[Any]) -> TensorVariable:
        """Return the joint log density of the variables that have values, or NaN for an invalid reference."""
        outputs, prior = self.layout.outputs, self.template._bind(params)
        if self.valued is not None:
            kept = np.repeat(np.isin(range(len(outputs)), self.valued), [x.size for x in outputs])
            outputs, prior = tuple(outputs[i] for i in self.valued), prior.marginal(np.flatnonzero(kept))
        with np.errstate(all="ignore"):
            return prior.logpdf(_joined(outputs, values), _powers(outputs))

    def summaries(self, values: Sequence[TensorVariable], params: Sequence[Any]) -> list[TensorVariable]:
        """Return the vector of sds, the total κ, its R² form and the shares, given all the variables."""
        outputs = self.layout.outputs
        sds = pt.specify_shape(_joined(outputs, values), len(self.template.labels))
        if ((powers := _powers(outputs)) != POWERS["sd"]).any():
            sds = sds ** (powers / 2)
        with np.errstate(all="ignore"):
            log_kappa, shares = self.template._bind(params).log_kappa_and_shares(sds)
        return [floatX(x) for x in (sds, pt.exp(log_kappa), r2_form(log_kappa), shares)]


def from_sd(sd: Any, on: str) -> Any:
    """Return the sd as an sd, a variance or a precision."""
    return sd if on == "sd" else sd ** (2 // POWERS[on])


def _joined(outputs: Sequence[BudgetOutput], values: Sequence[TensorVariable]) -> TensorVariable:
    """Return the elements of all the values along one last axis."""
    if all(x.ndim == 0 for x in values):
        return pt.stack(values).astype("float64")
    return pt.concatenate([x.flat(value) for x, value in zip(outputs, values, strict=True)], axis=-1)


def _powers(outputs: Sequence[BudgetOutput]) -> np.ndarray:
    """Return, for each element, the power of it that is a variance."""
    return np.repeat([float(POWERS[x.on]) for x in outputs], [x.size for x in outputs])


@node_rewriter([BudgetRV])
def _mark_valued_outputs(fgraph: FunctionGraph, node: Apply) -> dict[Variable, Variable] | None:
    """Move the outputs that have values to an op that knows which they are, if some have none."""
    valued = tuple(x.inputs[0].index - 1 for x in get_related_valued_nodes(fgraph, node))
    if len(valued) in (0, len(node.outputs) - 1) or valued == node.op.valued:
        return None
    (op := copy.copy(node.op)).valued = valued
    marked = Apply(op, node.inputs, [x.clone() for x in node.outputs])
    return {node.outputs[i + 1]: marked.outputs[i + 1] for i in valued}


specialization_ir_rewrites_db.register("predcp_mark_valued_outputs", _mark_valued_outputs, "basic")


@private_api.logp_of.register(BudgetRV)
def _logp(op: BudgetRV, values: Sequence[TensorVariable], *inputs: Any, **kwargs: Any) -> Any:
    """Return a term for each value. The elements that are not observed have equal parts of the log density.

    So the free variables' terms sum to their log prior given the observed ones, up to a constant.
    """
    outputs = [op.layout.outputs[i] for i in op.valued or range(len(op.layout.outputs))]
    if len(values) != len(outputs):  # `pm.logp` then rewrites the graph, and asks again.
        raise NotImplementedError("The variables of a budget have a joint density.")
    joint = op.log_density(values, inputs[2:])
    joint = check_parameters(joint, ~pt.isnan(joint), msg=INVALID_REFERENCE)
    observed = [is_fixed(freeze(x)) for x in values]
    takes_part = [not x or all(observed) for x in observed]
    part = floatX(joint / np.float64(sum(x.size for x, y in zip(outputs, takes_part, strict=True) if y)))
    terms = [
        pt.second(value, pt.shape_padright(part, len(x.shape))) if takes else pt.zeros_like(value, part.dtype)
        for x, value, takes in zip(outputs, values, takes_part, strict=True)
    ]
    return terms if len(terms) > 1 else terms[0]


@private_api.transform_of.register(BudgetRV)
def _transform(op: BudgetRV, rv: TensorVariable) -> transforms.Transform:
    return transforms.log


@private_api.support_point_of.register(BudgetRV)
def _start(op: BudgetRV, rv: TensorVariable, rng: Any, size: Any, *params: Any) -> TensorVariable:
    """Return this variable's part of `Budget.typical`. All the variables share the node that computes it."""
    outputs = op.layout.outputs
    output, start = outputs[rv.index - 1], sum(x.size for x in outputs[: rv.index - 1])
    like = np.zeros(len(op.template.labels))
    like = pt.broadcast_to(like, (*size, len(like))) if rv.ndim > len(output.shape) else like
    return output.from_sds(Inverse(op.template, "typical")(like, *params)[..., start : start + output.size])


@private_api.resized.register(BudgetRV)
def _resized(op: BudgetRV, rv: TensorVariable, new_size: Any, expand: bool) -> TensorVariable:
    """Return the same output of a node that makes more draws."""
    resize = private_api.resized.dispatch(SymbolicRandomVariable)
    return resize(op, rv, new_size, expand).owner.outputs[rv.index]
