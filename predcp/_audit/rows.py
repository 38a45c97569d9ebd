"""Define the columns of an audit's summary, and how its warnings write numbers."""

from typing import Any

import numpy as np

type Row = dict[str, Any]

_PARTS = ("median", "5%", "95%")
FIGURES = [
    *(f"{x}_{part}" for x in ("value", "move", "kappa", "r2", "sd", "effect") for part in _PARTS),
    "error",
]
COLUMNS = ["observed", "on", "prior", "divergence", "method", *FIGURES, "verdict", "note"]
TAIL = 10.0
"""A prior's 95% point is absurd at this many times the size at which its median would be."""


def quantiles(label: str, draws: np.ndarray) -> Row:
    found = np.quantile(draws, [0.5, 0.05, 0.95], method="nearest")
    return {f"{label}_{part}": x for part, x in zip(_PARTS, found, strict=True)}


def number(x: float, digits: int = 2) -> str:
    return "more than 1e+100" if x > 1e100 else f"{float(f'{x:.{digits}g}'):.12g}"
