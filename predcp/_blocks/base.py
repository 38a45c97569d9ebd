"""What a distribution of effects must supply, and how it is found."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import singledispatch
from types import NoneType
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.abstract import MeasurableOp
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.tensor import TensorVariable
from scipy import sparse

from predcp._backend import Array
from predcp._backend.graphs import is_random_variable
from predcp._backend.ops import freeze_with_shapes

ZERO, ONE = pt.constant(np.float64(0)), pt.constant(np.float64(1))


@dataclass(frozen=True, eq=False)
class Block(ABC):
    """A zero-mean array with covariance Σ, which is never made dense."""

    shape: tuple[int, ...]
    remark: str = field(default="", kw_only=True)
    spreads: ClassVar[dict[str, float]] = {}
    """The fields that each set the size of one independent part, and the power of each that is an sd."""

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))

    @property
    def parameters(self) -> list[TensorVariable]:
        """The graphs that Σ depends on, such as a correlation. The prior is conditional on them."""
        return [value for value in vars(self).values() if isinstance(value, TensorVariable)]

    def remarks(self) -> str:
        """For the log: where v is a convention, or leaves something out."""
        return self.remark

    @abstractmethod
    def variances(self, A: sparse.csr_array) -> Array:
        """Return diag(AΣAᵀ): numbers, or a graph in the `parameters`."""


class Effects(NamedTuple):
    """A random variable as mean + sd · block."""

    mean: TensorVariable
    sd: TensorVariable
    block: Block
    transform: type = NoneType
    """The kind of transform that, like having none, leaves its distribution as it is."""
    normalised: bool = True
    """False if its density lacks the constant that depends on the sd."""


@singledispatch
def effects_of(op: Any, x: TensorVariable) -> Effects | None:
    """Read the variable that this op made. None if it is of no known kind."""
    return None


@singledispatch
def definition_of(op: Any, x: TensorVariable) -> TensorVariable | None:
    """The graph inside an op that only wraps one, such as an einsum."""
    return inner_graph(x) if isinstance(op, OpFromGraph) and not is_random_variable(x) else None


def inner_graph(x: TensorVariable) -> TensorVariable:
    return freeze_with_shapes(x.owner.op.fgraph.bind(x.owner.inputs)[x.index])


class Noise(MeasurableOp, Op):
    """A fresh draw of a block, which stands in a proof and is never computed."""

    def __init__(self, block: Block) -> None:
        self.block = block

    def make_node(self) -> Apply:
        return Apply(self, [], [pt.tensor(shape=self.block.shape, dtype="float64")])

    def perform(self, node: Apply, inputs: Any, outputs: Any) -> None:
        raise NotImplementedError


@effects_of.register
def _noise(op: Noise, x: TensorVariable) -> Effects:
    return Effects(ZERO, ONE, op.block)
