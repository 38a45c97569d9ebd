"""List a record, line by line, under headings."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from predcp._statement.formulas import Formulas, number

_MOST_LINES = 20

type Line = tuple[str, str, str]
"""It has a name, a sign such as "~" or "=", and a formula."""


def sections(show: Formulas) -> dict[str, list[Line]]:
    record = show.record
    found = {
        "Priors": [_variable(x, show) for x in record["variables"]],
        **{f"The joint prior {x['name']!r}": list(_budget(x, show)) for x in record["budgets"]},
        "Added to the log density": [(x["name"], "=", show(x["expression"])) for x in record["potentials"]],
        "Derived": [(x["name"], "=", show(x["expression"])) for x in record["deterministics"]],
        "Likelihood": [(_with_shape(x), "~", show(x["distribution"])) for x in record["likelihoods"]],
    }
    arrays = [(name, ":", _array(x)) for name, x in record["arrays"].items()]
    found |= {"Steps": _first(list(_steps(show))), "Arrays": _first(arrays)}
    return {title: lines for title, lines in found.items() if lines}


def _steps(show: Formulas) -> Iterator[Line]:
    """Yield the steps that were called by number, each before those that it calls."""
    for i, formula in reversed(show.own_lines.items()):
        if i in show.called:
            show.called.update(formula.steps)
            yield f"step{i}", "=", formula.text


def _first(lines: list[Line]) -> list[Line]:
    rest = len(lines) - _MOST_LINES
    return lines if rest <= 1 else [*lines[:_MOST_LINES], ("…", ":", f"to_dict() has {rest} more")]


def _with_shape(x: dict[str, Any]) -> str:
    return f"{x['name']} ({' × '.join(map(str, x['shape']))})" if x["shape"] else x["name"]


def _variable(x: dict[str, Any], show: Formulas) -> Line:
    restricted = "".join(f", restricted to be {show.restriction(y)}" for y in x["restrictions"])
    return _with_shape(x), "~", show(x["distribution"]) + restricted


def _budget(x: dict[str, Any], show: Formulas) -> Iterator[Line]:
    variances = ", ".join(map(_variance, x["components"]))
    yield "variances", "=", f"[{variances}]"
    yield "sizes", "=", show(x["sizes"]) + " (simulated)" * x["sizes_are_simulated"]
    yield "V", "=", "Σ sizes · variances"
    yield "total", ":", show.density(x["total"], "V")
    if len(x["components"]) > 1:
        yield "shares", "=", f"sizes · variances / V ~ Dirichlet({show(x['concentrations'])})"


def _variance(x: dict[str, Any]) -> str:
    if x["is_log"]:
        return f"exp({number(x['power'])} · {x['label']})"
    return {2: "{}²", 1: "{}", -1: "1 / {}"}[x["power"]].format(x["label"])


def _array(x: dict[str, Any]) -> str:
    text = f"{' × '.join(map(str, x['shape']))} numbers"
    if np.size(values := np.array(x.get("values", []), float)) and np.isfinite(values).all():
        low, high = number(values.min()), number(values.max())
        text += f" that are all {low}" if low == high else f" from {low} to {high}"
    return f"{text}, with the hash {x['digest'][:8]}"
