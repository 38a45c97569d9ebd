"""Find the scales of effects that are no variables of the model, or whose prior is written as a Potential."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pymc as pm
import pytensor.scalar as ps
from pytensor.graph.traversal import walk
from pytensor.tensor import TensorVariable

from predcp._backend.graphs import evaluate, is_fixed, is_random_variable, parents, substitute
from predcp._backend.ops import is_elemwise, shape_of
from predcp._pymc.read.frozen import FrozenModel
from predcp._pymc.supports import is_positive, is_unbounded

_CORRELATED = pm.MvNormal, pm.MvStudentT, pm.KroneckerNormal, pm.MatrixNormal
"""The inputs of each are a generator, a size, any ν and a mean, and then its matrices."""
_MOST_ROWS = 1000


def integrated_out(model: FrozenModel) -> dict[TensorVariable, str]:
    """Return each scale of effects that a likelihood has integrated out, with why it is not taken."""
    found: dict[TensorVariable, str] = {}
    for name, y in (model.observed | model.potentials).items():
        op, inputs = y.owner.op if y.owner else None, y.owner.inputs if y.owner else []
        if name in model.potentials or isinstance(op, _CORRELATED):
            # The graph shows most amplitudes at no cost. A small matrix is tried for the others.
            matrices = [] if name in model.potentials else inputs[3 + isinstance(op, pm.MvStudentT) :]
            small = (x for x in matrices if _is_square(x) and x.type.shape[-1] <= _MOST_ROWS)
            tried = (x for matrix in small for x, part in _parts(matrix) if np.triu(part, 1).any())
            reason = _reason(f"the covariance matrix in {name!r}", "as gp.Latent and gp.HSGP do")
            found |= dict.fromkeys([*parents(_amplitudes(matrices or [y], model)), *tried], reason)
        elif isinstance(op, pm.Normal | pm.StudentT) and _is_one_variable(sd := inputs[-1]):
            # A meta-analysis adds one variance to the known variance of each study.
            added = (x for x, part in _parts(sd**2) if np.allclose(part, part.flat[0], atol=0))
            reason = _reason(f"the variance of {name!r}", "one for each row")
            found |= dict.fromkeys(added if np.ptp(evaluate(_at(sd, {}))) else (), reason)
    return found


def _reason(whole: str, remedy: str) -> str:
    return (
        f"it scales a part of {whole}, and no variable of the model holds that part's effects (write them as "
        f"a variable, {remedy})"
    )


def _amplitudes(graphs: list[TensorVariable], model: FrozenModel) -> Iterator[TensorVariable]:
    """Yield the numbers that multiply a square matrix which is not diagonal, outside any kernel's formula."""

    def inputs(x: TensorVariable) -> list[TensorVariable]:
        is_formula = _is_square(x) and is_elemwise(x) and not is_elemwise(x, ps.Add, ps.Sub, ps.Mul)
        return x.owner.inputs if model.sources(x) and not is_random_variable(x) and not is_formula else []

    for x in walk(graphs, inputs):
        if is_elemwise(x, ps.Mul) and _is_square(x) and not any(map(_is_diagonal, x.owner.inputs)):
            yield from filter(_is_one_number, x.owner.inputs)


def _parts(graph: TensorVariable) -> Iterator[tuple[TensorVariable, np.ndarray]]:
    """Yield each variable x for which the graph is rest + f(x) · part, with that part."""
    given = parents([graph])
    has_correlations = any(x.owner.op.ndim_supp for x in given)  # They are then those of the residuals.
    with suppress(np.linalg.LinAlgError):  # A matrix need not have a factor at an arbitrary point.
        for x in () if has_correlations else given:
            low, middle, high = (evaluate(_at(graph, {x: factor})) for factor in (1.0, 1.3, 1.7))
            first, second = (step / (np.abs(step).max() or np.nan) for step in (middle - low, high - middle))
            if np.allclose(first, second, rtol=0, atol=1e-5):
                yield x, first


def _at(graph: TensorVariable, factors: dict[TensorVariable, float]) -> TensorVariable:
    """Return the graph at a fixed, arbitrary point, with some variables multiplied by a factor."""
    rng = np.random.default_rng(0)
    point = {x: rng.uniform(0.3, 0.55, shape_of(x)) * factors.get(x, 1.0) for x in parents([graph])}
    return substitute(graph, {x: x.type.make_constant(y.astype(x.dtype)) for x, y in point.items()}.get)


def in_penalties(model: FrozenModel) -> Iterator[TensorVariable]:
    """Yield the positive numbers that no likelihood reads, but that a Potential reads beside effects."""
    for potential in model.potentials.values():
        read = [x for x in parents([potential]) if x in model.transforms]
        if any(not _is_one_number(x) and is_unbounded(x, model.transforms[x]) for x in read):
            numbers = (x for x in read if _is_one_number(x) and not model.outcomes(x))
            yield from (x for x in numbers if is_positive(x, model.transforms[x]))


def _is_one_number(x: TensorVariable) -> bool:
    return all(x.broadcastable)


def _is_one_variable(x: TensorVariable) -> bool:
    """Return whether an array reads only one random number."""
    return not _is_one_number(x) and [*map(_is_one_number, parents([x]))] == [True]


def _is_square(x: TensorVariable) -> bool:
    shape: tuple[int | None, ...] = getattr(x.type, "shape", ())
    return len(shape) > 1 and shape[-1] == shape[-2] != 1


def _is_diagonal(x: TensorVariable) -> bool:
    if is_elemwise(x, ps.Mul):
        return any(map(_is_diagonal, x.owner.inputs))
    return _is_square(x) and is_fixed(x) and not (np.triu(value := evaluate(x), 1) + np.tril(value, -1)).any()
