"""Say what a distribution of effects must supply, for priors and for coordinates, and how it is found."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import singledispatch
from types import NoneType
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.abstract import MeasurableOp
from pymc.logprob.transforms import Transform
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.tensor import TensorVariable
from scipy import sparse

from predcp._backend import Array
from predcp._backend.graphs import is_random_variable
from predcp._backend.ops import freeze_with_shapes

ZERO, ONE = pt.constant(np.float64(0)), pt.constant(np.float64(1))


class Basis(NamedTuple):
    """Effects are lift(sd · e), where the elements of e are independent and of size 1."""

    sd: TensorVariable | None
    """It is None under a flat prior."""
    shape: tuple[int, ...]
    """This is the shape of e."""
    lift: Transform | None = None
    """Its `backward` is the lift, which is linear and keeps volumes."""
    covariance: TensorVariable | None = None
    """If it is given, each line of e along the last axis has this covariance, and not the identity."""


@dataclass(frozen=True, eq=False)
class Block(ABC):
    """A block is a zero-mean array with covariance Σ, which is never made dense."""

    shape: tuple[int, ...]
    remark: str = field(default="", kw_only=True)
    spreads: ClassVar[dict[str, float]] = {}
    """Each of these fields sets the size of one independent part, and this power of it is an sd."""

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))

    @property
    def parameters(self) -> list[TensorVariable]:
        """Return the graphs that Σ depends on, such as a correlation. A prior is conditional on them."""
        return [value for value in vars(self).values() if isinstance(value, TensorVariable)]

    def remarks(self) -> str:
        """Say, for the log, where v is a convention or leaves something out."""
        return self.remark

    @abstractmethod
    def variances(self, A: sparse.csr_array) -> Array:
        """Return diag(AΣAᵀ): numbers, or a graph in the `parameters`."""

    def basis(self, scale: TensorVariable) -> Basis | None:
        """Write effects of this scale in independent elements. Without that, they keep their coordinates."""
        return None


class Effects(NamedTuple):
    """A random variable is mean + sd · block."""

    mean: TensorVariable
    sd: TensorVariable
    block: Block
    transform: type = NoneType
    """This kind of transform leaves its distribution as it is."""
    normalised: bool = True
    """It is False if the density lacks the constant that depends on the sd."""
    scale: TensorVariable | None = None
    """This is the distribution's own scale parameter, if that is not its sd."""

    def basis(self) -> Basis | None:
        return self.block.basis(self.sd if self.scale is None else self.scale)


@singledispatch
def effects_of(op: Any, x: TensorVariable) -> Effects | None:
    """Read the variable that this op made, or return None if it is of no known kind."""
    return None


@singledispatch
def definition_of(op: Any, x: TensorVariable) -> TensorVariable | None:
    """Return the graph inside an op that only wraps one, such as an einsum."""
    return inner_graph(x) if isinstance(op, OpFromGraph) and not is_random_variable(x) else None


def inner_graph(x: TensorVariable) -> TensorVariable:
    return freeze_with_shapes(x.owner.op.fgraph.bind(x.owner.inputs)[x.index])


class Noise(MeasurableOp, Op):
    """This op is a fresh draw of a block, which stands in a proof and is never computed."""

    def __init__(self, block: Block) -> None:
        self.block = block

    def make_node(self) -> Apply:
        return Apply(self, [], [pt.tensor(shape=self.block.shape, dtype="float64")])

    def perform(self, node: Apply, inputs: Any, outputs: Any) -> None:
        raise NotImplementedError


@effects_of.register
def _noise(op: Noise, x: TensorVariable) -> Effects:
    return Effects(ZERO, ONE, op.block)
