"""Read the family, the linear predictor and the nuisance parameter off an observed variable."""

from dataclasses import dataclass

import pymc as pm
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.variational.minibatch_rv import MinibatchRandomVariable
from pytensor.graph.basic import equal_computations
from pytensor.graph.traversal import ancestors
from pytensor.scalar.math import Sigmoid
from pytensor.tensor import TensorVariable
from pytensor.tensor.random import basic as rvs

from predcp._backend.ops import (
    Refusal,
    describe,
    freeze_with_shapes,
    is_elemwise,
    rearranged_inputs,
    shape_of,
    with_inputs,
)


@dataclass(frozen=True)
class Likelihood:
    family: str
    predictor: TensorVariable
    nuisance: TensorVariable | None
    shape: tuple[int, ...]

    @classmethod
    def reached_by(cls, scale: TensorVariable, model: pm.Model) -> "Likelihood":
        reached = [y for y in model.observed_RVs if scale in ancestors([y])]
        if not reached:
            raise Refusal("no observed variable depends on it")
        if len(reached) > 1:
            raise Refusal(f"several observed variables depend on it ({', '.join(y.name for y in reached)})")
        y = reached[0]
        if isinstance(y.owner.op, MinibatchRandomVariable):
            y = y.owner.inputs[0]
        return cls(*_read(y), shape_of(freeze_with_shapes(model.rvs_to_values[reached[0]])))


def _read(y: TensorVariable) -> tuple[str, TensorVariable, TensorVariable | None]:
    op = y.owner.op
    params = (
        [freeze_with_shapes(x) for x in op.dist_params(y.owner)] if isinstance(op, rvs.RandomVariable) else []
    )
    match op:
        case rvs.NormalRV() | rvs.LogNormalRV():  # A KL divergence is the same for y and for log y.
            return "normal", params[0], params[1]
        case rvs.BernoulliRV():
            return "bernoulli", _logit(params[0]), None
        case rvs.BinomialRV():
            return "binomial", _logit(params[1]), params[0]
        case rvs.PoissonRV():
            return "poisson", _log(params[0]), None
        case rvs.GammaRV():
            return "gamma", pt.log(params[0]) + _log(params[1]), params[0]
        case rvs.NegBinomialRV():
            return "negative_binomial", pt.log(params[0].astype("float64")) - _logit(params[1]), params[0]
    raise Refusal(
        f"the likelihood is {describe(y)}, and not a Normal, LogNormal, Bernoulli, Binomial, Poisson, Gamma "
        "or NegativeBinomial"
    )


def _log(x: TensorVariable) -> TensorVariable:
    """log x, with the log cancelled against an exp wherever products and indexing allow."""
    inputs = x.owner.inputs if x.owner else []
    if is_elemwise(x, ps.Exp):
        return inputs[0]
    if any(is_elemwise(part, ps.Exp) for part in ancestors([x])):
        if is_elemwise(x, ps.Mul):
            return pt.add(*map(_log, inputs))
        if is_elemwise(x, ps.TrueDiv):
            return _log(inputs[0]) - _log(inputs[1])
        if is_elemwise(x, ps.Reciprocal):
            return -_log(inputs[0])
        if rearranged_inputs(x.owner) == range(1):
            return with_inputs(x, [_log(inputs[0]), *inputs[1:]])
    return pt.log(x.astype("float64"))


def _logit(p: TensorVariable) -> TensorVariable:
    inputs = p.owner.inputs if p.owner else []
    if is_elemwise(p, Sigmoid):
        odds = inputs[0]
        if is_elemwise(odds, ps.Sub):  # PyMC's negative binomial has log(alpha) − log(mu) here.
            return pt.sub(
                *(_log(x.owner.inputs[0]) if is_elemwise(x, ps.Log) else x for x in odds.owner.inputs)
            )
        return odds
    if is_elemwise(p, ps.TrueDiv) and is_elemwise(inputs[1], ps.Add) and len(inputs[1].owner.inputs) == 2:
        for a, b in (inputs[1].owner.inputs, inputs[1].owner.inputs[::-1]):
            if equal_computations([a], [inputs[0]]):
                return _log(a) - _log(b)
    if p.owner and rearranged_inputs(p.owner) == range(1):
        return with_inputs(p, [_logit(inputs[0]), *inputs[1:]])
    return pm.math.logit(p)
