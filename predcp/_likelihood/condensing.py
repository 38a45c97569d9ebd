"""Choose a budget's few rows, for a family whose parameters differ by row and are dear to visit."""

import numpy as np
import pytensor.scalar as ps
from pytensor.tensor import TensorVariable

from predcp._backend import Array, xp
from predcp._backend.graphs import evaluate, is_fixed
from predcp._backend.ops import is_elemwise
from predcp._backend.row_means import finite_logs, fixed_and_random, weighted_sum
from predcp._likelihood.family import Family
from predcp._likelihood.links import LOG
from predcp._numerics.condense import few_rows


class Condensing(Family, named=False):
    """The information of such a family is costly, so a budget visits only a few of its rows."""

    def condensed(self, weights: np.ndarray, offset: Array) -> tuple[Family, np.ndarray, Array]:
        """Return a few of the rows, with weights that give nearly the same mean information at any shift.

        As with the offset, what is random in a second predictor first gives way to its mean over the rows.
        """
        by_row = {name: x for name, x in self.parameters.items() if np.ndim(x)}
        random, links = {name: x for name, x in by_row.items() if xp.is_symbolic(x)}, self.parameter_links
        if not by_row or xp.is_symbolic(weights) or not random.keys() <= links.keys():
            return self, weights, offset
        shifts = {}
        for name, x in random.items():
            predictor = links[name].forward(_unchecked(x)) + np.zeros(len(weights))
            by_row[name], shift = fixed_and_random(predictor)
            shifts[name] = weighted_sum(finite_logs(shift), weights)
        with np.errstate(divide="ignore"):
            columns = [
                np.log(x) if self.link is LOG and name not in random and (x >= 0).all() else x
                for name, x in by_row.items()
            ]
        rows, weights = few_rows(weights, [*columns, np.broadcast_to(offset, weights.shape)])
        few = {name: x[rows] for name, x in by_row.items()}
        few |= {name: links[name].inverse(few[name] + x) for name, x in shifts.items()}
        return self.with_parameters(few), weights, offset[rows] if np.ndim(offset) else offset


def _unchecked(x: TensorVariable) -> TensorVariable:
    """Return x without the switch by which `inputs.vector` turns a value of the wrong sign into NaN."""
    while (
        is_elemwise(x, ps.Switch) and is_fixed(other := x.owner.inputs[2]) and np.isnan(evaluate(other)).all()
    ):
        x = x.owner.inputs[1]
    return x
