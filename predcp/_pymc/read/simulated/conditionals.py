"""Treat a model as the distribution of each variable, given numbers for its parents."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pymc as pm
from pymc.distributions.custom import CustomDistRV
from pymc.distributions.distribution import support_point
from pymc.distributions.shape_utils import change_dist_size
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph.basic import clone
from pytensor.graph.rewriting.basic import in2out
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable
from pytensor.tensor.rewriting.linalg.solvers import batched_vector_b_solve_to_matrix_b_solve

from predcp._backend.graphs import freeze, is_random_variable, substitute
from predcp._backend.interpreter import Program
from predcp._backend.ops import Refusal, describe
from predcp._pymc.read.frozen import FrozenModel
from predcp._pymc.redrawn import rightly_drawn

type Point = dict[str, np.ndarray]
"""A point holds a value for each variable, by name."""


class Conditionals:
    """Hold the observed variables and the Potentials, and the free variables that those depend on, or all."""

    def __init__(self, model: FrozenModel, everything: bool = False) -> None:
        self.model, self.variables = model, model.free | model.observed
        self.observed = list(model.observed)
        self.symbols = {name: x.type(name=name) for name, x in (model.free | model.data).items()}
        self._stand_ins = {x: self.symbols[name] for name, x in model.free.items()}
        self._programs: dict[Any, Program] = {}
        self._cut: dict[str, TensorVariable] = {}
        self.parents: dict[str, list[str]] = {}
        """Each variable comes after its own."""
        for name in self.observed:
            self._add(name)
        self.potentials = {name: self.cut(x) for name, x in model.potentials.items()}
        for name in model.free if everything else self.read_by(self.potentials.values()):
            self._add(name)
        self.free = [name for name in self.parents if name not in self.observed]
        self.data = {name: self.value(graph, {}) for name, graph in model.data.items()}

    def _add(self, name: str) -> None:
        if name not in self.parents:
            x = self.variables[name]
            node = x.owner.op.make_node(*map(self.cut, x.owner.inputs))
            self._cut[name] = node.outputs[x.index]
            if name in self.model.minibatched:
                size = self.symbols[name].type.shape[: x.ndim - node.op.ndim_supp]
                self._cut[name] = change_dist_size(self._cut[name], size)
            for parent in (parents := self.read_by(node.inputs)):
                self._add(parent)
            self.parents[name] = parents

    def cut(self, graph: Any) -> Any:
        """Return the graph with symbols for the free variables. A mixture's components stay in it."""
        return substitute(graph, self._stand_ins.get, stop=lambda _: False)

    def read_by(self, graphs: Iterable[Any]) -> list[str]:
        reached = set(ancestors(graphs))
        return [name for name, symbol in self.symbols.items() if symbol in reached]

    def below(self, names: Iterable[str]) -> list[str]:
        """Return the free variables that are conditional on some others, directly or through each other."""
        sources, found = set(names), list[str]()
        for name in self.free:
            if not sources.union(found).isdisjoint(self.parents[name]):
                found.append(name)
        return found

    def distribution(self, name: str) -> TensorVariable:
        return self._cut[name]

    def repeated(self, name: str, count: int) -> TensorVariable:
        """Return several draws of a variable's distribution, along a new first axis.

        PyMC 6.5 gives a resized `CustomDist` the parameters of the original model, so those are cut again.
        """

        def symbol(x: Any) -> TensorVariable | None:
            return self.symbols[x.name] if is_random_variable(x) and x.name else None

        many = substitute(change_dist_size(self._cut[name], count, expand=True), symbol, stop=lambda _: False)
        return freeze(many, stop=lambda _: False)

    def transform(self, name: str) -> Any:
        return self.model.transforms.get(self.variables[name])

    def density(self, name: str, value: TensorVariable) -> TensorVariable:
        return pm.logp(self._cut[name], value, warn_rvs=False)

    def centre(self, name: str) -> TensorVariable:
        return support_point(self._cut[name])

    def value(self, graph: TensorVariable, point: Point) -> np.ndarray:
        return np.asarray(Program([graph])(self._by_symbol(point))[0])

    def run(
        self, key: Any, build: Callable[[], Sequence[Any]], point: Point, seed: Sequence[int] = ()
    ) -> Any:
        """Evaluate some graphs in the symbols, which are built only once for each key."""
        if key not in self._programs:
            self._programs[key] = Program(build())
        return self._programs[key](self._by_symbol(point), seed)

    def draw(self, name: str, point: Point, seed: Sequence[int]) -> np.ndarray:
        """The same seed gives the same random numbers, whatever the point."""
        own_seed = *seed, list(self.parents).index(name)

        def build() -> list[TensorVariable]:
            return [rightly_drawn(self._cut[name])]

        try:
            return np.asarray(self.run(("draw", name), build, point, own_seed)[0])
        except NotImplementedError as error:
            is_custom = isinstance(self._cut[name].owner.op, CustomDistRV)
            raise Refusal(
                f"PyMC cannot draw from {describe(self.variables[name])}"
                + " (give it a `random=` function, or write it with `dist=`)" * is_custom
            ) from error

    def logp(self, name: str, point: Point, value: np.ndarray) -> np.ndarray:
        """Return it by row. It is NaN if a parameter is out of its range, and −∞ if the value is."""

        def build() -> list[TensorVariable]:
            density = self.density(name, self.symbols[name])
            return [stabilised(density) if name in self.observed else density]

        return np.asarray(self.run(("logp", name), build, point | {name: value})[0], float)

    def parameters(self, point: Point) -> list[np.ndarray]:
        """Return the numbers that all the likelihoods are given."""

        def of(x: TensorVariable) -> Iterable[TensorVariable]:
            for y in x.owner.inputs:
                if any(map(is_random_variable, ancestors([y]))):
                    yield from of(y)
                elif self.read_by([y]):
                    yield y

        found = self.run("parameters", lambda: [x for y in self.observed for x in of(self._cut[y])], point)
        return [np.asarray(x, float) for x in found]

    def _by_symbol(self, point: Point) -> dict[Any, np.ndarray]:
        return {self.symbols[name]: value for name, value in point.items()}


def stabilised(graph: TensorVariable) -> TensorVariable:
    """Apply PyMC's rewrites, such as that of log(sigmoid(x)), to a copy, since they work in place."""
    (copy,) = clone([], [graph], copy_inputs=False, copy_orphans=False)[1]
    at_once = in2out(batched_vector_b_solve_to_matrix_b_solve)  # Or a multivariate normal goes row by row.
    return rewrite_graph(rewrite_pregrad(copy), include=(), custom_rewrite=at_once)
