"""One model of the census, what each call must make of it, and the data that many of them start from."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

CALLS = ["auto_prior", "audit", "replace_prior", "report", "reparameterize"]


class Expected(NamedTuple):
    verdict: str
    """It is "yes", "simulated", "partly" or "no", as in the manual's table."""
    left: frozenset[str] = frozenset()
    """These are the variables for which the call falls short."""


def no(*left):
    """Expect a call to take nothing, and so to leave these variables as they were."""
    return Expected("no", frozenset(left))


def partly(*left):
    """Expect a call to take everything but these variables."""
    return Expected("partly", frozenset(left))


YES, SIMULATED = Expected("yes"), Expected("simulated")


@dataclass(frozen=True)
class Entry:
    write: Callable[[np.random.Generator], Any]
    group: str
    """This is a heading of the manual's table."""
    about: str
    scales: tuple[str, ...]
    """These are the hierarchical scales that a statistician would replace, as variables of the PyMC graph."""
    expected: dict[str, Expected]
    """Each call must do this. It follows from the model and the manual, and is never copied from a run."""
    named: tuple[list[str], ...]
    """These are further arguments of a call. Bambi's terms must be named if the user set their priors."""

    def build(self):
        """Return a fresh PyMC or Bambi model, on the same data every time."""
        return self.write(np.random.default_rng(crc32(self.write.__name__.encode())))


def entry(group, about, *scales, named=None, **exceptions):
    """Enter a model in the census.

    Every call must take it in full, as befits effects that add to the linear predictor of a known family.
    A model of another kind names the calls that do otherwise, and its docstring says why.
    """
    assert exceptions.keys() <= set(CALLS), exceptions

    def enter(write):
        assert write.__doc__ or not exceptions, f"Say why {write.__name__} is an exception."
        return Entry(
            write, group, about, scales, dict.fromkeys(CALLS, YES) | exceptions, (named,) if named else ()
        )

    return enter


def labels(stem, count):
    return [f"{stem}_{i:02}" for i in range(count)]


def grouped(rng, groups=8, rows=80):
    """Each row's group, a covariate, and a predictor with a slope and varying intercepts."""
    index = np.sort(np.r_[np.arange(groups), rng.integers(groups, size=rows - groups)])
    x = rng.normal(size=rows)
    return index, x, 0.5 * x + rng.normal(0, 0.6, groups)[index]
