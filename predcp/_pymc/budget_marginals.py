"""Compute the prior of each sd in a budget, averaged over whatever the budget is conditional on."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pymc as pm
from pymc.distributions.shape_utils import change_dist_size
from pytensor.graph.basic import Apply
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable
from scipy import special

from predcp._backend.graphs import interpreted, is_random_variable, parents
from predcp._backend.ops import at_centre, shape_of
from predcp._curves import Curve, RowSum
from predcp._numerics.condense import sample_rows
from predcp._priors.budget import Budget

_DRAWS, _CURVES = 1000, 25
"""What a budget is conditional on is drawn so many times, and so many of the curves stand for the rest."""
_MOST_VALUES, _MOST_AT_ONCE = 2e7, 1e6
"""These bound the numbers that are kept from all the draws, and those in one array of a batch of draws."""
_TOTALS = 320
"""Each curve gives so many totals. They are inverted through a table, whose cost does not grow with rows."""
_ROWS = 1000


def marginal_draws(node: Apply) -> tuple[np.ndarray, str]:
    """Return values that follow the prior of each sd, by row, and a remark to end a sentence with."""
    template, params = node.op.template, node.inputs[2:]
    given = [x for x in ancestors(params) if is_random_variable(x)]
    improper = {x for x in given if isinstance(x.owner.op, pm.Flat | pm.HalfFlat)}
    for drawn in [x for x in given if not improper or improper.isdisjoint(ancestors([x]))], []:
        try:
            with np.errstate(all="ignore"):
                figures = _lattice(template, _draws(params, drawn))
        except Exception as error:  # A variable may have no draws. That must not cost the user the model.
            failure = f", which cannot be described ({error})"
            continue
        held = ", ".join(x.name for x in given if x not in drawn and x.name)
        return figures, f", described with {held} held at the start of sampling" if held else ""
    return np.full((len(template.labels), 1), np.nan), failure


def _draws(params: list[TensorVariable], drawn: list[TensorVariable]) -> list[Sequence[np.ndarray]]:
    """Return draws of the parameters, with the variables that are not drawn held where sampling starts."""
    graphs = [at_centre(x, drawn) for x in params]
    values = sum(np.prod(shape_of(x)) for x in (*params, *drawn))
    count = int(np.clip(_MOST_VALUES / values, _CURVES, _DRAWS)) if drawn else 1
    if drawn and not any(parents(x.owner.inputs) for x in parents(graphs)):
        with suppress(Exception):  # Not every op takes a batch.
            return list(_in_batches(graphs, count))
    draw = interpreted([], graphs)
    return [draw() for _ in range(count)]


def _in_batches(graphs: list[TensorVariable], count: int) -> Iterator[Sequence[np.ndarray]]:
    """Yield about so many draws of graphs that read only independent variables, computing many at once."""
    sources = parents(graphs)
    largest = max(np.prod(shape_of(x)) for x in ancestors(graphs, sources) if isinstance(x, TensorVariable))
    size = int(np.clip(_MOST_AT_ONCE / largest, 1, count))
    batched = {x: change_dist_size(x, size, expand=True) for x in sources}
    draw, shapes = interpreted([], vectorize_graph(graphs, batched)), [(size, *shape_of(x)) for x in graphs]
    for _ in range(count // size):
        yield from zip(*map(np.broadcast_to, draw(), shapes), strict=True)


def _on_few_rows(curve: Curve) -> Curve:
    """Return the curve on a sample of its rows, if a parameter that differs by row has kept many of them."""
    if not isinstance(curve, RowSum) or np.size(curve.weight) <= _ROWS:
        return curve
    log_information = curve.log_size + np.minimum(curve.location, 0)  # Near enough to spread the sample.
    rows = sample_rows(curve.weight, _ROWS, np.broadcast_to(log_information, curve.weight.shape))
    parts = (x[rows] if np.ndim(x) else x for x in (curve.log_size, curve.location, curve.v))
    return RowSum(curve.shape, np.full(_ROWS, 1 / _ROWS), *parts)


def _lattice(template: Budget, draws: list[Sequence[np.ndarray]]) -> np.ndarray:
    """Return values of the sds, from a lattice of totals and shares over the draws of the parameters.

    The draws are sorted into strata, in each of which the curves are nearly the same and one stands for all.
    """
    a, curve = template.concentration, template.total.curve
    curves = [_on_few_rows(curve._bind(values)) for values in draws]
    units = np.array([x.log_unit() for x in curves])
    sizes = np.array([x[-1] if isinstance(template.sizes, TensorVariable) else template.sizes for x in draws])
    if len(curve._symbols()) == 1 == np.size(draws[0][0]):  # The curve is a function of one number.
        order = np.argsort([values[0] for values in draws], axis=None)
    else:
        order = np.argsort([x.evaluate(np.array(0.0))[0] for x in curves])

    strata, steps = np.array_split(order, min(_CURVES, len(order))), np.arange(_CURVES * _TOTALS) + 0.5
    totals, rows = [], []
    for i, (stratum, part) in enumerate(zip(strata, np.split(steps, len(strata)), strict=True)):
        middle, these = stratum[len(stratum) // 2], np.resize(stratum, len(part))
        uniform = (np.arange(len(part)) + (i * 2**0.5 + 0.5) % 1) / len(part)
        density = replace(template.total._bind(draws[middle]), curve=curves[middle])
        # Where the curve is a line, this makes the total exact for each draw.
        totals.append(density.draws(uniform) * np.exp(np.nan_to_num(units[middle] - units[these])))
        rows.append(these)
    total, row, uniform = np.concatenate(totals), np.concatenate(rows), steps * (5**0.5 - 1) / 2 % 1
    shares = {x: special.betaincinv(x, a.sum() - x, uniform) if len(a) > 1 else 1.0 for x in set(a)}
    variances = (total * shares[x] / sizes[row, k] for k, x in enumerate(a))
    return np.sqrt([*variances])
