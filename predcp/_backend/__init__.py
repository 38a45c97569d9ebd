"""Work with arrays, graphs, inputs, roots and progress. Nothing here knows what a prior is."""

from predcp._backend import arrays as xp
from predcp._backend.arrays import Array

__all__ = ["Array", "xp"]
