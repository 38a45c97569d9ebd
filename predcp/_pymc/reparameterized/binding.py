"""Say what the names of a `System` stand for in one model, and build that model's kernel."""

from collections.abc import Collection
from functools import cached_property
from operator import is_
from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.type import RandomType

from predcp._backend.graphs import known_shape, parents, substitute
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
        self._made_from = self._state()
        self.fits = all(map(self._is_usable, self.variables)) and self._is_in_order()

    def is_current(self) -> bool:
        """Say whether the model still has the variables and the data that this was made from."""
        return all(map(is_, self._state(), self._made_from))

    def from_values(self, name: str) -> list[TensorVariable]:
        """Return a variable and its log Jacobian as graphs in the value variables. One op makes them all."""
        at = 2 * self.moved.index(name)
        return copied(self._kernel[at : at + 2], {})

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
        return fused(outputs, inputs)

    def _state(self) -> list[Any]:
        variables = [*map(self.model.named_vars.get, self.system.stand_ins)]
        data = (x.get_value(borrow=True, return_internal_type=True) for x in self._data)
        return [*variables, *map(self.model.rvs_to_transforms.get, variables), *data]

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
