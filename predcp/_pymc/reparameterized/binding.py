"""Say what the names of a `System` stand for in one model, and build that model's kernel."""

from collections.abc import Collection
from functools import cached_property
from operator import is_
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.type import RandomType

from predcp._backend.graphs import freeze, known_shape, parents, substitute
from predcp._kernel import fused
from predcp._kernel.formula import copied
from predcp._pymc.reparameterized.system import System, last_read


class Binding:
    """A name stands for a free variable, or for the value that `pm.do` or `pm.observe` has given one.

    The system `fits` unless a variable is gone, has another shape, or now depends on one that reads it.
    """

    def __init__(self, system: System, model: pm.Model, moved: Collection[str]) -> None:
        self.system, self.model, self.moved = system, model, list(moved)
        found = {name: model.named_vars.get(name) for name in system.stand_ins}
        self.variables = {
            name: model.rvs_to_values[x] if x in model.observed_RVs else x for name, x in found.items()
        }
        shared = (
            x
            for x in ancestors([x for x in self.variables.values() if x is not None])
            if isinstance(x, SharedVariable)
        )
        self._data = [x for x in shared if not isinstance(x.type, RandomType)]
        # PyMC derives densities in a graph without the Potentials, to which a transform may add no input.
        outside = set(self._data) - set(ancestors([*model.basic_RVs, *model.values_to_rvs]))
        for name, x in self.variables.items() if outside else ():
            self.variables[name] = x if x is None or outside.isdisjoint(ancestors([x])) else freeze(x)
        self._made_from = self._state()
        self._unused: dict[int, TensorVariable] = {}
        self._as_made: list[tuple[Apply, list[Variable]]] = []
        self.fits = (
            all(map(self._is_usable, self.variables)) and self._is_in_order() and self._can_be_constrained()
        )

    def is_current(self) -> bool:
        """Say whether the model still has the variables and the data that this was made from."""
        return len(now := self._state()) == len(self._made_from) and all(map(is_, now, self._made_from))

    def from_values(self, name: str, output: int) -> TensorVariable:
        """Return a variable (output 0) or its log Jacobian (output 1), as a graph in the value variables.

        PyMC asks for these one by one, and may then edit them in place. So one copy of the kernel serves each
        request once, and only while it is as it was made.
        """
        at = 2 * self.moved.index(name) + output
        if at not in self._unused or any(node.inputs != inputs for node, inputs in self._as_made):
            self._unused = dict(enumerate(copied(self._kernel, {})))
            self._as_made = [(node, list(node.inputs)) for node in toposort(self._unused.values())]
        return self._unused.pop(at)

    @cached_property
    def _kernel(self) -> list[TensorVariable]:
        model, new, values = self.model, dict[Variable, Variable](), dict[Variable, Variable]()
        coordinates, given, outputs = set(), [], []

        def value_of(x: Variable) -> Variable | None:
            if x in model.rvs_to_values and x not in values:
                value, transform = model.rvs_to_values[x], model.rvs_to_transforms.get(x)
                value = value if transform is None else transform.backward(value, *x.owner.inputs)
                values[x] = substitute(value, value_of)
            return values.get(x)

        for name, x in self.variables.items():
            stand_in = self.system.stand_ins[name]
            if name in self.moved:
                z = (formula := self.system.backward(name)).inputs[0]
                new[z] = z.type.filter_variable(model.rvs_to_values[x])
                values[x], log_jacobian = copied(formula.outputs, new)
                new[stand_in] = values[x]
                coordinates.add(new[z])
                outputs += [values[x], log_jacobian]
            else:
                new[stand_in] = pt.specify_shape(substitute(x, value_of), stand_in.type.shape).astype(
                    stand_in.dtype
                )
                given.append(new[stand_in])
        # A variable's own transform may read an effect. It is then worked out inside the kernel.
        inputs = coordinates | {x for x in given if coordinates.isdisjoint(ancestors([x]))}
        return fused(outputs, inputs, largest=np.inf)

    def _state(self) -> list[Any]:
        variables = [*map(self.model.named_vars.get, self.system.stand_ins)]
        data = (x.get_value(borrow=True, return_internal_type=True) for x in self._data)
        return [*variables, *map(self.model.rvs_to_transforms.get, variables), *data, *self.model.free_RVs]

    def _is_usable(self, name: str) -> bool:
        if not isinstance(x := self.variables[name], TensorVariable):
            return False
        is_known = x in self.model.rvs_to_values or not parents([x])
        return is_known and known_shape(x) == self.system.stand_ins[name].type.shape

    def _is_in_order(self) -> bool:
        """Say whether each variable depends only on moved variables that come before it."""
        last = last_read(self.variables.values(), [self.variables[name] for name in self.moved])
        position = -1
        for name, x in self.variables.items():
            position += name in self.moved
            if last[x] > position:
                return False
        return True

    def _can_be_constrained(self) -> bool:
        """Say whether PyMC's `constrain_values` meets each moved variable after those that its map reads.

        It goes through the transforms from the last. One of ours shows it all that comes before its variable.
        """
        model, moved, shown = self.model, [self.variables[name] for name in self.moved], -1
        for x in reversed(model.free_RVs):
            if x in moved:
                shown = max(shown, moved.index(x))
            elif shown < len(moved) - 1 and (transform := model.rvs_to_transforms[x]) is not None:
                graph = transform.backward(model.rvs_to_values[x].type(), *x.owner.inputs)
                if last_read([graph], moved)[graph] > shown:
                    return False
        return True
