"""Copy a model's graph once, in the form that the rest of the reader works on."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from functools import cache, cached_property
from itertools import batched
from typing import Any

import numpy as np
import pymc as pm
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.data import MinibatchOp
from pymc.variational.minibatch_rv import MinibatchRandomVariable
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor import TensorType, TensorVariable
from pytensor.tensor.basic import Join, MakeVector
from pytensor.tensor.shape import Shape, Shape_i
from pytensor.xtensor.basic import TensorFromXTensor

from predcp._backend import ops
from predcp._backend.graphs import freeze, is_fixed, is_random_variable, known_shape
from predcp._backend.ops import is_elemwise
from predcp._blocks.base import Effects, definition_of, effects_of
from predcp._pymc.editing import placeholder
from predcp._pymc.read.potentials import as_data
from predcp._pymc.read.recursion import memoised

_LONG, _BRANCHES = 8, 4
"""A sum or a concatenation of more parts than the first becomes a tree, with this many branches at a node."""


class FrozenModel:
    """This is a model's graph with its present data, and with every shape known.

    - Its variables have the names of the model's, and nothing that is done to the model later changes them.
    - An observed variable counts as its data wherever it is read, and a minibatch as all of its data.
    - Long sums and concatenations are balanced trees, so that few nodes depend on any one term.
    - The variables named as `unconditional` have a stand-in for their prior, which reads nothing.
    - With `weighted`, a Potential that is a likelihood counts as an observed variable, and has `weights`.
    """

    def __init__(self, model: pm.Model, unconditional: Collection[str] = (), weighted: bool = False) -> None:
        frozen = _copier(model, unconditional)
        self.free = {x.name: frozen(x) for x in model.free_RVs}
        self.transforms = {frozen(x): model.rvs_to_transforms[x] for x in model.free_RVs}
        self.transforms |= {self.free[name]: pm.distributions.transforms.log for name in unconditional}
        starts = model.rvs_to_initial_values.items()
        self.starts = {x.name: frozen(pt.as_tensor(y)) for x, y in starts if not isinstance(y, str | None)}
        self.potentials = {x.name: frozen(x) for x in model.potentials}
        self.data = {y.name: frozen(y) for y in model.observed_RVs}
        self.observed: dict[str, TensorVariable] = {}
        for y in model.observed_RVs:
            whole = y.owner.inputs[0] if isinstance(y.owner.op, MinibatchRandomVariable) else y
            self.observed[y.name] = _with_inputs(whole.owner, [*map(frozen, whole.owner.inputs)])[whole.index]
            self.observed[y.name].name = y.name
        self.weights: dict[str, np.ndarray] = {}
        for name, found in [(x.name, as_data(x, frozen)) for x in model.potentials if weighted]:
            if found:
                self.observed[name], self.data[name], self.weights[name] = found
                self.observed[name].name = name
                del self.potentials[name]
        self.minibatched = {
            y.name for y in model.observed_RVs if isinstance(y.owner.op, MinibatchRandomVariable)
        }

        self.sources: Callable[[Variable], frozenset[Variable]] = memoised(self._sources)
        """It returns all the random variables that a graph depends on, itself included."""
        self.linear_sources: Callable[[Variable], frozenset[Variable]] = memoised(self._linear_sources)
        """It returns the random variables that reach a graph through sums and products alone."""
        self.effects: Callable[[Variable], Effects | None] = cache(lambda x: effects_of(x.owner.op, x))
        self.definition: Callable[[Variable], Variable | None] = cache(self._definition)
        self.once = cache(lambda function, *arguments: function(*arguments))
        """It remembers a costly result for as long as the model is being read."""
        self._written = set(ancestors([*self.free.values(), *self.observed.values()]))

    def sources_of(self, graphs: Iterable[Variable]) -> frozenset[Variable]:
        return frozenset().union(*map(self.sources, graphs))

    def dependants(self, x: Variable) -> list[str]:
        """Return the names of the free variables, observed variables and Potentials that depend on x."""
        return self._dependants.get(x, [])

    def outcomes(self, *variables: Variable) -> tuple[str, ...]:
        """Return the names of the observed variables that depend on any of these."""
        reached = {name for x in variables for name in self.dependants(x)}
        return tuple(name for name in self.observed if name in reached)

    def known_prior(self, x: TensorVariable) -> Effects | None:
        """Return a free variable as effects, unless its kind is unknown or a transform changes it."""
        try:
            effects = self.effects(x)
        except ops.Refusal:
            return None
        return effects if effects and isinstance(self.transforms[x], effects.transform) else None

    def has(self, x: Variable) -> bool:
        """Return whether the model computes x. What it does not was added to undo a family's link."""
        return x in self._written

    @cached_property
    def _dependants(self) -> dict[Variable, list[str]]:
        found: dict[Variable, list[str]] = {}
        for name, graph in (self.free | self.observed | self.potentials).items():
            for x in self.sources(graph):
                found.setdefault(x, []).append(name)
        return found

    def _sources(self, x: Variable) -> frozenset[Variable]:
        found = [these for y in (x.owner.inputs if x.owner else ()) if (these := self.sources(y))]
        found += [frozenset([x])] * is_random_variable(x)
        return found[0] if len(found) == 1 else frozenset().union(*found)

    def _linear_sources(self, x: Variable) -> frozenset[Variable]:
        if x.owner is None or is_random_variable(x):
            return frozenset([x] if x.owner else [])
        linear = ops.summed_inputs(x.owner) or ops.multiplied_inputs(x.owner)
        inputs = [x.owner.inputs[i] for i in linear] or x.owner.inputs * (self.definition(x) is not None)
        return frozenset().union(*map(self.linear_sources, inputs))

    def _definition(self, x: Variable) -> Variable | None:
        if (inner := definition_of(x.owner.op, x)) is not None and x in self._written:
            self._written.update(ancestors([inner], x.owner.inputs))
        return inner


def _copier(model: pm.Model, unconditional: Collection[str]) -> Callable[[Variable], Any]:
    """Return the function from a variable of the model's graph to its frozen copy."""
    data = {y: model.rvs_to_values[y] for y in model.observed_RVs}
    uses = Counter(x for node in toposort([*model.basic_RVs, *model.potentials]) for x in node.inputs)
    copies: dict[Apply, list[Variable]] = {}

    @memoised
    def frozen(x: Variable) -> Variable:
        if x in data:
            return frozen(data[x])
        node = x.owner
        if node is None or (
            isinstance(node.op, TensorFromXTensor) and isinstance(node.inputs[0], SharedVariable)
        ):
            return freeze(x)
        if isinstance(node.op, MinibatchOp):
            return frozen(node.inputs[x.index])
        if x.name in unconditional and is_random_variable(x):
            (stand_in := placeholder(x)).name = x.name
            return stand_in
        if len(summands := _summands(x, uses)) > _LONG:
            parts = [frozen(y).astype(x.dtype) for y, _ in summands]
            return _tree(
                pt.add, [y if sign > 0 else -y for y, (_, sign) in zip(parts, summands, strict=True)]
            )
        if node not in copies:
            copies[node] = _rebuilt(node, [*map(frozen, node.inputs)])
        return copies[node][x.index]

    return frozen


def _summands(x: Variable, uses: Counter[Variable]) -> list[tuple[Variable, int]]:
    """Return what a sum of floats adds up, with signs, looking inside the sums that nothing else reads."""
    found, waiting = [], [(x, 1)]
    while waiting:
        y, sign = waiting.pop()
        if is_elemwise(y, ps.Add, ps.Sub) and "float" in y.dtype == x.dtype and (y is x or uses[y] == 1):
            *first, last = y.owner.inputs
            waiting += [(last, -sign if is_elemwise(y, ps.Sub) else sign), *((z, sign) for z in first[::-1])]
        else:
            found.append((y, sign))
    return found


def _tree(combine: Callable[..., Variable], parts: list[Variable]) -> Variable:
    while len(parts) > 1:
        parts = [combine(*some) if len(some) > 1 else some[0] for some in batched(parts, _BRANCHES)]
    return parts[0]


def _rebuilt(node: Apply, inputs: list[Variable]) -> list[Variable]:
    """Return the outputs of a node's op on frozen inputs. To read a shape is not to depend on a variable."""
    op, x = node.op, node.outputs[0]
    if isinstance(op, Shape | Shape_i) and None not in inputs[0].type.shape:
        shape = np.array(inputs[0].type.shape, dtype="int64")
        return [pt.constant(shape if isinstance(op, Shape) else shape[op.i])]
    if is_elemwise(x, ps.Second) and None not in inputs[0].type.shape + inputs[1].type.shape:
        return [pt.broadcast_to(inputs[1], np.broadcast_shapes(*(y.type.shape for y in inputs)))]
    if isinstance(op, Join | MakeVector) and len(inputs) > _LONG and "float" in x.dtype:
        axis, parts = (op.axis, inputs) if isinstance(op, Join) else (0, [y[None] for y in inputs])
        return [_tree(lambda *some: pt.concatenate(some, axis), [y.astype(x.dtype) for y in parts])]
    if is_random_variable(x):
        outputs = _with_inputs(node, inputs)
    elif inputs == node.inputs and None not in getattr(x.type, "shape", ()):
        return node.outputs
    else:
        outputs = node.clone_with_new_inputs(inputs, strict=False).outputs
    for i, y in enumerate(outputs):
        y.name = node.outputs[i].name
        if isinstance(y.type, TensorType) and None in y.type.shape:
            # PyTensor infers a shape from all of a graph, so it is shown only this node.
            alone = _with_inputs(y.owner, [z if is_fixed(z) else z.type() for z in y.owner.inputs])
            y.type = y.type.clone(shape=known_shape(alone[i]))
    return outputs


def _with_inputs(node: Apply, inputs: list[Variable]) -> list[Variable]:
    """Return the outputs of a copy of the node, with their types and tags, without asking its op."""
    return Apply(node.op, inputs, [x.clone() for x in node.outputs]).outputs
