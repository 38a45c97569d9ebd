"""Find the predictor where a positive mean is a power of it, as under the gamma's inverse link."""

from collections.abc import Iterator

import numpy as np
import pymc as pm
import pytensor.scalar as ps
from pytensor.tensor import TensorVariable

from predcp._backend import ops
from predcp._backend.graphs import evaluate, is_fixed, parents, substitute
from predcp._families import Family
from predcp._families.power_link import PowerLink
from predcp._likelihood.links import LOG, POWER_LINKS
from predcp._pymc.read.exponentials import Multiple, exp_of, summands
from predcp._pymc.read.frozen import FrozenModel
from predcp._pymc.supports import is_unbounded


def under_power_link(
    log_mean: TensorVariable, family: Family, name: str, model: FrozenModel
) -> tuple[TensorVariable, Family] | None:
    """Return η and its family, if the log link's predictor is a multiple of log η, plus one number."""
    if family.link is not LOG or family.predicts:
        return None
    own, logs = set(parents(family._symbols())), list[Multiple]()
    for x, k in _leaves(log_mean, 1.0, model):
        if ops.is_elemwise(x, ps.Log) and _has_real_terms(inside := _as_written(x, model), model):
            logs.append((inside, k))
        elif not own.issuperset(parents([x])) or (is_fixed(x) and np.ptp(evaluate(x))):
            return None
    if len(logs) != 1 or (power := 1 / logs[0][1]) not in POWER_LINKS:
        return None
    # The logs have lost the sign, and some write the canonical link as −1/η.
    if not (sign := _possible_rows(name, logs[0][0], 1, model) - _possible_rows(name, logs[0][0], -1, model)):
        return None
    eta = exp_of((log_mean, power), lambda x: bool(model.sources(x)))
    return eta if sign > 0 else -eta, PowerLink(family, power)


def _leaves(x: TensorVariable, k: float, model: FrozenModel) -> Iterator[Multiple]:
    """Yield the multiples that x adds up, looking no further than what undoing the link has built."""
    terms = [] if model.has(x) or not model.sources(x) else summands(x)
    if not terms and not model.has(x) and x.owner and ops.rearranged_inputs(x.owner) == range(1):
        terms = [(x.owner.inputs[0], 1.0)]
    yield from (leaf for y, factor in terms for leaf in _leaves(y, k * factor, model)) if terms else [(x, k)]


def _as_written(x: TensorVariable, model: FrozenModel) -> TensorVariable:
    """Return the argument of a log, without the absolute value that undoing the link has added."""
    x = x.owner.inputs[0]
    while not model.has(x) and ops.is_elemwise(x, ps.Abs, ps.Cast):
        x = x.owner.inputs[0]
    return x


def _has_real_terms(x: TensorVariable, model: FrozenModel) -> bool:
    free = model.linear_sources(x) & model.transforms.keys()
    return any(y.dtype.startswith("float") and is_unbounded(y, model.transforms[y]) for y in free)


def _possible_rows(name: str, eta: TensorVariable, value: float, model: FrozenModel) -> int:
    """Count the observations that have a density where η has this value."""

    def number(x: TensorVariable) -> TensorVariable | None:
        if x is not eta and x not in model.transforms:
            return None
        values = np.full(ops.shape_of(x), value if x is eta else evaluate(ops.at_centre(x)), x.dtype)
        return x.type.make_constant(values)

    y = substitute(model.observed[name], number, stop=lambda _: False)
    return int(np.isfinite(evaluate(pm.logp(y, model.data[name], warn_rvs=False))).sum())
