"""Build the component in which each class of a softmax has independent effects of its own."""

from typing import Any

import numpy as np
from scipy import sparse

from predcp._backend import Array, inputs, xp
from predcp._backend.ops import Refusal, shape_of
from predcp._families import named
from predcp._families.class_pairs import MOST_ROWS, ClassPairs
from predcp._reference.component import Component
from predcp._reference.design import Design


def component(name: str, keywords: dict[str, Any], design: Design, offset: Any, weights: Any) -> Component:
    """The design's v is a number, one per row, or a table of rows by classes."""
    v, offset = design.v(), inputs.array(offset, "offset")
    if keywords.get("classes") is None and (offset.ndim or v.ndim == 2):
        if (classes := shape_of(offset if offset.ndim else v)[-1]) < 2:
            raise ValueError(
                "offset and v have fewer than 2 classes. Give the offset one value for each class."
            )
        keywords = keywords | {"classes": classes}
    family: Any = named(name, keywords, by_class=True)
    pairs = ClassPairs(family.classes, np.float64(1))

    v = pairs.table(v if v.ndim == 2 else xp.trailing(v) * np.ones((1, pairs.classes)), "v")
    weights = inputs.vector(1.0 if weights is None else weights, "weights", "non-negative")
    per_row = {"v": v, "offset": pairs.table(offset, "offset"), "weights": weights, **family.parameters}
    lengths = {key: shape_of(x)[0] for key, x in per_row.items() if x.ndim and shape_of(x)[0] != 1}
    rows = next(iter(lengths.values()), 1)
    for key in lengths:
        inputs.check_length(per_row[key], key, rows, "row")
    try:
        pairs.check_size(rows)
    except Refusal as reason:
        raise ValueError(
            f"There are too many rows and classes: {reason}. Pass a sample of the rows."
        ) from None

    def by_pair(x: Array) -> Array:
        return (x * np.ones((rows, pairs.pairs))).ravel()

    v = inputs.vector(v.ravel(), "v", "non-negative").reshape(shape_of(v))
    pairs = pairs.with_parameters({key: by_pair(xp.trailing(x)) for key, x in family.parameters.items()})
    design = Design(inputs.vector(by_pair(sum(pairs.of_pairs(v))), "v"), None, *_columns(design, pairs))
    offset = pairs.given_offset(offset, rows * pairs.pairs)
    weights = by_pair(xp.trailing(weights) / pairs.pairs)
    return Component.of(pairs.checked(), design, rows * pairs.pairs, offset, weights)


def _columns(design: Design, pairs: ClassPairs) -> tuple[Array, Array]:
    """Return X and the scales for all classes' coefficients, if they are small enough to keep."""
    X, scales = design.X, design.scales
    if X is None or scales is None or xp.is_symbolic(X) or X.size * pairs.pairs > MOST_ROWS:
        return None, None
    differences = pairs.differences(sparse.eye_array(pairs.classes, format="csr")).T
    scales = scales.repeat(pairs.classes) if scales.ndim else scales
    return sparse.csr_matrix(sparse.kron(X, differences)), scales
