"""Find the scales of effects that are no variables of the model, or whose prior is written as a Potential."""

from collections.abc import Iterator

import numpy as np
import pymc as pm
import pytensor.scalar as ps
from pytensor.graph.traversal import walk
from pytensor.tensor import TensorVariable

from predcp._backend.graphs import evaluate, is_fixed, is_random_variable, parents
from predcp._backend.ops import is_elemwise
from predcp._pymc.read.frozen import FrozenModel
from predcp._pymc.supports import is_positive, is_unbounded


def integrated_out(model: FrozenModel) -> dict[TensorVariable, str]:
    """Return each scale of effects that a likelihood has integrated out, with why it is not taken."""
    found: dict[TensorVariable, str] = {}
    for name, y in (model.observed | model.potentials).items():
        graphs = y.owner.inputs if name in model.observed else [y]
        for part in _amplitudes(graphs, model) if name in model.potentials or y.owner.op.ndim_supp else ():
            remedy = "as gp.Latent and gp.HSGP do"
            found |= dict.fromkeys(parents([part]), _reason(f"the covariance matrix in {name!r}", remedy))
        for part in _between_studies(graphs) if isinstance(y.owner.op, pm.Normal | pm.StudentT) else ():
            found |= dict.fromkeys(parents([part]), _reason(f"the variance of {name!r}", "one for each row"))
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


def _between_studies(graphs: list[TensorVariable]) -> Iterator[TensorVariable]:
    """Yield the numbers that are added to known variances under a root, as τ² is in a meta-analysis."""
    for x in walk(graphs[-1:], lambda y: y.owner.inputs if y.owner and not is_random_variable(y) else []):
        if is_elemwise(x, ps.Sqrt, ps.Pow) and is_elemwise(total := x.owner.inputs[0], ps.Add):
            terms = total.owner.inputs
            if any(is_fixed(y) and np.ptp(evaluate(y)) for y in terms):
                yield from filter(_is_one_number, terms)


def in_penalties(model: FrozenModel) -> Iterator[TensorVariable]:
    """Yield the positive numbers that no likelihood reads, but that a Potential reads beside effects."""
    for potential in model.potentials.values():
        read = [x for x in parents([potential]) if x in model.transforms]
        if any(not _is_one_number(x) and is_unbounded(x, model.transforms[x]) for x in read):
            numbers = (x for x in read if _is_one_number(x) and not model.outcomes(x))
            yield from (x for x in numbers if is_positive(x, model.transforms[x]))


def _is_one_number(x: TensorVariable) -> bool:
    return all(x.broadcastable)


def _is_square(x: TensorVariable) -> bool:
    shape: tuple[int | None, ...] = getattr(x.type, "shape", ())
    return len(shape) > 1 and shape[-1] == shape[-2] != 1


def _is_diagonal(x: TensorVariable) -> bool:
    if is_elemwise(x, ps.Mul):
        return any(map(_is_diagonal, x.owner.inputs))
    return _is_square(x) and is_fixed(x) and not (np.triu(value := evaluate(x), 1) + np.tril(value, -1)).any()
