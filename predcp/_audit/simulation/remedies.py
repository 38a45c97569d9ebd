"""Name a prior that would do: one that moves the predictions by about a spread, and includes the fit."""

from collections.abc import Sequence

import numpy as np

from predcp._audit.rows import number
from predcp._audit.simulation.verdicts import Judged

_MOST_LISTED = 8


def remedy(judged: Sequence[Judged], first: int = 0, size: float = np.nan, whose: str = "it") -> str:
    """Name a prior for all the parts of a variable if they are few, and otherwise for the `first`.

    `size` is the scale for a positive variable, if the fit cannot tell it.
    """
    x = judged[0].part.variable
    if x.support == "bounded":
        return f"Give {whose} a prior that is nearly flat over the values that it can take"
    is_listed = len(judged) <= _MOST_LISTED and len(x.shape) <= 1
    whose = whose if is_listed or len(judged) == 1 else f"element {first} of {whose}"
    centres, sds = zip(*map(_centre_and_sd, judged if is_listed else [judged[first]]), strict=True)
    sds = (size,) if np.isfinite(size) else sds
    if not (np.isfinite([*centres, *sds]).all() and min(sds) > 0):
        return f"Give {whose} a proper prior"
    sd = _listed([number(y, 1) for y in sds])
    if x.support == "positive":
        return f"Give {whose} a prior such as HalfNormal({sd})"
    digits = (2 + int(np.log10(max(abs(y) / width, 1))) for y, width in zip(centres, sds, strict=True))
    return f"Give {whose} a prior such as Normal({_listed([*map(number, centres, digits)])}, {sd})"


def _centre_and_sd(judged: Judged) -> tuple[float, float]:
    part, unit = judged.part, judged.unit / max(1, judged.count / 4) ** 0.5
    largest = float(abs(part.fitted).max())
    if part.variable.support == "positive":
        # The unit of a shape, such as ν, is vast where the predictions no longer depend on it.
        is_guide = np.isfinite(unit) and (part.from_zero or unit < 10 * largest or largest < 1e-3 * unit)
        return 0.0, max(1.5 * largest, unit if is_guide else 0)
    unit = max(unit if np.isfinite(unit) else largest, float(part.fitted.std()))
    return (0.0, max(unit, largest)) if largest < 3 * unit else (float(part.fitted.mean()), unit)


def _listed(values: Sequence[str]) -> str:
    return values[0] if len(set(values)) == 1 else f"[{', '.join(values)}]"
