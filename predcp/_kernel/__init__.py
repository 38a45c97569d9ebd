"""Evaluate a small formula, and its gradient, as one node of a graph.

The time that Numba takes to compile a model follows the number of its nodes. So `fused` records a formula on
a `tape` of vector instructions, and one `machine`, which is compiled once and cached, runs every tape.
"""

from predcp._kernel import backends  # noqa: F401  Importing it registers the rewrites.
from predcp._kernel.formula import Formula, times, updated
from predcp._kernel.fusing import fused

__all__ = ["Formula", "fused", "times", "updated"]
