"""Prove that a tensor is rest + scale^power · unit, with neither part reading the scale."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from predcp._backend import ops
from predcp._backend.graphs import is_random_variable, substitute
from predcp._backend.ops import Refusal, is_elemwise, shape_of, with_inputs
from predcp._blocks.base import ONE, ZERO, Block, Effects, Noise
from predcp._blocks.dense import Root
from predcp._blocks.independent import Independent
from predcp._pymc.distribution import PredCPRV
from predcp._pymc.read.correlated import uncorrelated
from predcp._pymc.read.elements import may_be_nonzero
from predcp._pymc.read.exponentials import exp_of, exponent_of
from predcp._pymc.read.frozen import FrozenModel
from predcp._pymc.read.jitter import left_out
from predcp._pymc.read.recursion import memoised


class OtherLink(Refusal):
    """The scale passes through an op that is not the model's, but came from undoing a family's link."""


class NoLogarithm(Refusal):
    """A variable that was tried as the log of a scale does more than stand in an exponent."""


class Parts(NamedTuple):
    """None stands for zero. The parts broadcast to the tensor's shape, and stay scalars while they can."""

    rest: TensorVariable | None
    unit: TensorVariable | None = None
    power: float = 0.0


def splitter(
    model: FrozenModel,
    scale: TensorVariable,
    pattern: TensorVariable = ONE,
    reads: Callable[[TensorVariable], bool] | None = None,
    in_logs: bool = False,
) -> Callable[[TensorVariable], Parts]:
    """Return the function that parts a graph. It visits only the nodes that `reads` says depend on the scale.

    A centred effect is read as its mean plus its sd times fresh noise. If the scale reaches only its mean,
    the noise is left out of `rest`: it comes after the scale, whose prior cannot be conditional on it.

    A vector of scales is read as one number times `pattern`, a stand-in of its shape. With `in_logs`, the
    power is that of the variable's exponential.
    """
    reads = reads or (lambda x: scale in model.sources(x))
    base = pt.exp(scale) if in_logs else scale

    def exp(x: TensorVariable) -> TensorVariable:
        if x is not scale or not in_logs:
            raise Refusal("it is not alone in an exponent")
        return base

    def mean_if_unscaled(x: TensorVariable) -> TensorVariable | None:
        """A walk's start and steps are no variables of the model, so nothing can be conditional on them."""
        if is_random_variable(x) and x.name is None and not reads(x):
            return pt.broadcast_to(_effects(x, model).mean, shape_of(x)).astype(x.dtype)
        return None

    @memoised
    def parts(x: TensorVariable) -> Parts:
        if x is base:
            return Parts(None, pattern, 1.0)
        if x is scale:
            raise NoLogarithm
        if not reads(x):
            return Parts(x)
        if exponent := exponent_of(x):
            with suppress(Refusal):
                return parts(exp_of(exponent, reads, exp))
        if (inner := model.once(uncorrelated, x)) is not None:
            return parts(inner)
        if (inner := model.definition(x)) is not None:
            return parts(substitute(inner, mean_if_unscaled) if is_random_variable(x) else inner)
        if is_random_variable(x):
            return centred(x, _effects(x, model))
        if ops.is_cholesky(x) and (matrix := parts(x.owner.inputs[0])).unit is not None:
            root = Root(left_out(matrix.rest, matrix.unit, scale))(ops.broadcast(matrix.unit, shape_of(x)))
            return Parts(None, root if ops.core_op(x).lower else root.mT, matrix.power / 2)
        return _through(x, [*map(parts, x.owner.inputs)], model)

    def centred(x: TensorVariable, effects: Effects) -> Parts:
        mean, sd, block = effects.mean, effects.sd, effects.block
        spreads = [getattr(block, name) for name in block.spreads]
        if any(reads(y) for y in block.parameters if y not in spreads):
            raise Refusal(f"it sets the correlations of {ops.describe(x)}, and not only its size")
        if not any(map(reads, [mean, sd, *spreads])):  # Only its transform reads the scale.
            return _add([Parts(mean), Parts(sd * Noise(block)())])
        centre, spread = parts(mean), _proportional(parts(sd), x, type(block) is Independent)
        if spread.unit is not None and not effects.normalised:
            raise Refusal(
                f"PyMC's density for {ops.describe(x)} lacks its factor 1/sigmaⁿ⁻¹, which multiplies any "
                "prior on sigma by sigmaⁿ⁻¹ (leave sigma at 1, and multiply the variable by the scale)"
            )
        block, power = _unit_block(block, parts, x, scale)
        if spread.unit is None and not power:
            return centre
        size = sd if spread.unit is None else spread.unit
        return _add([centre, Parts(None, size * Noise(block)(), spread.power + power)])

    return parts


def _proportional(sd: Parts, x: TensorVariable, by_element: bool = False) -> Parts:
    """Of independent effects, other scales may have other elements, as in a stack of sds."""
    mixed = sd.unit is not None and sd.rest is not None
    if mixed and (not by_element or (may_be_nonzero(sd.unit) & may_be_nonzero(sd.rest)).any()):
        raise Refusal(f"the sd of {ops.describe(x)} is not proportional to a power of it")
    return sd


def _unit_block(
    block: Block, parts: Callable[[TensorVariable], Parts], x: TensorVariable, scale: TensorVariable
) -> tuple[Block, float]:
    """Return the parts of a block whose size the scale sets, at scale 1, and its power in their sd."""
    fields, scaled, remarks = {}, [], [block.remark]
    for name, to_sd in block.spreads.items():
        found = parts(value := getattr(block, name))
        fields[name] = ZERO if found.unit is None else ops.broadcast(found.unit, shape_of(value))
        if to_sd == 1:
            _proportional(found, x)
        elif found.unit is not None:
            remarks.append(left_out(found.rest, found.unit, scale))
        scaled.append(found._replace(power=found.power * to_sd))
    if not (power := _common_power(scaled)):
        return block, 0.0
    return replace(block, **fields, remark="; ".join(filter(None, remarks))), power


def _effects(x: TensorVariable, model: FrozenModel) -> Effects:
    if effects := model.effects(x):
        return effects
    if isinstance(x.owner.op, PredCPRV):
        raise Refusal(f"the PredCP prior of {x.name!r} is conditional on it; replace both in one call")
    raise Refusal(f"it reaches the predictor through {ops.describe(x)}, which is not a known Gaussian")


def _through(x: TensorVariable, inputs: list[Parts], model: FrozenModel) -> Parts:
    node = x.owner
    scaled = {i for i, part in enumerate(inputs) if part.unit is not None}
    if not scaled:
        return Parts(_rebuild(x, {i: part.rest for i, part in enumerate(inputs)}))
    if is_elemwise(x, ps.Add):
        return _add(inputs)
    if is_elemwise(x, ps.Sub):
        minus_rest, minus_unit = (
            None if part is None else -part for part in (inputs[1].rest, inputs[1].unit)
        )
        return _add([inputs[0], Parts(minus_rest, minus_unit, inputs[1].power)])

    linear = set(ops.summed_inputs(node)) or (
        scaled & set(ops.multiplied_inputs(node)) if len(scaled) == 1 else set()
    )
    if scaled <= linear:
        fixed = {i: part.rest for i, part in enumerate(inputs) if i not in linear}
        rest, unit = ({i: getattr(inputs[i], name) for i in linear} for name in ("rest", "unit"))
        rest_part = None if all(ops.is_zero(part) for part in rest.values()) else _rebuild(x, fixed | rest)
        return Parts(rest_part, _rebuild(x, fixed | unit), _common_power(inputs))

    power = _power_of_product(x, inputs) if all(ops.is_zero(inputs[i].rest) for i in scaled) else None
    if power is None:
        raise (Refusal if model.has(x) else OtherLink)(
            f"it passes through {ops.describe(x)} on its way to the linear predictor, which is not known to "
            "be linear, and which the likelihood's link does not undo"
        )
    unit_part = _rebuild(x, {i: part.unit if i in scaled else part.rest for i, part in enumerate(inputs)})
    return Parts(None, unit_part, power) if power else Parts(unit_part)


def _power_of_product(x: TensorVariable, inputs: list[Parts]) -> float | None:
    """Return the power of the scale in x, if each input is a pure power of it."""
    exponents = ops.matrix_exponents(x)
    return (
        None if exponents is None else sum(k * part.power for k, part in zip(exponents, inputs, strict=True))
    )


def _add(terms: list[Parts]) -> Parts:
    def total(summands: list[TensorVariable | None]) -> TensorVariable | None:
        present = [x for x in summands if not ops.is_zero(x)]
        return pt.add(*present) if len(present) > 1 else present[0] if present else None

    return Parts(total([t.rest for t in terms]), total([t.unit for t in terms]), _common_power(terms))


def _common_power(terms: list[Parts]) -> float:
    powers = {term.power for term in terms if term.unit is not None}
    if len(powers) > 1:
        raise Refusal("it enters the predictor with two different powers")
    return powers.pop() if powers else 0.0


def _rebuild(x: TensorVariable, new: dict[int, TensorVariable | None]) -> TensorVariable:
    """Apply x's op to new inputs, of which None is zero."""
    node = x.owner
    inputs = [ZERO if new[i] is None else new[i] for i in range(len(node.inputs))]
    if ops.rearranged_inputs(node) == range(1) and math.prod(shape_of(inputs[0])) == 1:
        return pt.as_tensor(inputs[0]).reshape(())
    if is_elemwise(x):
        return with_inputs(x, inputs)
    return node.clone_with_new_inputs([*map(_like, inputs, node.inputs)], strict=False).outputs[x.index]


def _like(x: TensorVariable, old: TensorVariable) -> TensorVariable:
    if x is ZERO:
        return pt.constant(np.zeros(shape_of(old), old.dtype), dtype=old.dtype)
    return x if x is old else ops.broadcast(x, shape_of(old)).astype(old.dtype)
