"""One model of the census, and the synthetic data that many of them start from."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from zlib import crc32

import numpy as np


@dataclass(frozen=True)
class Entry:
    write: Callable[[np.random.Generator], Any]
    group: str
    """A heading of the manual's table."""
    about: str
    scales: tuple[str, ...]
    """The hierarchical scales that a statistician would replace, as variables of the PyMC graph."""

    def build(self):
        """A fresh PyMC or Bambi model, on the same data every time."""
        return self.write(np.random.default_rng(crc32(self.write.__name__.encode())))


def entry(group, about, *scales):
    return lambda write: Entry(write, group, about, scales)


def labels(stem, count):
    return [f"{stem}_{i:02}" for i in range(count)]


def grouped(rng, groups=8, rows=80):
    """Each row's group, a covariate, and a predictor with a slope and varying intercepts."""
    index = np.sort(np.r_[np.arange(groups), rng.integers(groups, size=rows - groups)])
    x = rng.normal(size=rows)
    return index, x, 0.5 * x + rng.normal(0, 0.6, groups)[index]
