"""Compile a PyMC model once, as functions of its parameters and of weighted observations."""

import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from filelock import FileLock
from pymc.data import MinibatchOp
from pymc.pytensorf import compile as compile_graph
from pymc.pytensorf import find_rng_nodes, join_nonshared_inputs, reseed_rngs, rewrite_pregrad
from pymc.variational.minibatch_rv import MinibatchRandomVariable
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.replace import clone_replace, graph_replace
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor.random.type import RandomType

from predcp._backend.graphs import evaluate, freeze
from predcp.exchangeability._rules.process_state import one_thread_at_a_time


def observed_values(model: pm.Model) -> np.ndarray:
    """Refuse a model that cannot be refitted by giving weights to its rows."""
    if len(model.observed_RVs) != 1:
        raise ValueError(f"model must have one observed variable, but has {len(model.observed_RVs)}.")
    if not model.free_RVs:
        raise ValueError("model has no parameters to fit. Write its distribution as a rule directly.")
    if discrete := [value.name for value in model.discrete_value_vars]:
        raise ValueError(f"model has the discrete parameters {discrete}, with no gradient. Marginalise them.")
    (observed,) = model.observed_RVs
    batched = (MinibatchOp, MinibatchRandomVariable)
    graph = ancestors([observed, model.rvs_to_values[observed]])
    if any(x.owner and isinstance(x.owner.op, batched) for x in graph):
        raise ValueError("model uses pm.Minibatch or total_size. Build it on all of its rows instead.")
    if observed.ndim != 1 or pm.logp(observed, observed.type()).ndim != 1:
        raise ValueError(
            f"model: {observed.name!r} must be a vector of observations that are independent given the "
            "parameters. Write a multivariate likelihood with its latent variables."
        )
    return np.asarray(evaluate(freeze(model.rvs_to_values[observed])), dtype=observed.dtype)


@contextmanager
def compile_lock() -> Iterator[None]:
    """Workers share one compile cache. They take turns, so that one fills it and the others read it."""
    with one_thread_at_a_time(), FileLock(pytensor.config.base_compiledir / "predcp-rules.lock"):
        yield


def _compiled_once[T](build: Callable[["Graphs"], T]) -> functools.cached_property[T]:
    def in_turn(graphs: "Graphs") -> T:
        with compile_lock():
            built = vars(graphs)  # Another thread may have had its turn first.
            return built.get(build.__name__) or built.setdefault(build.__name__, build(graphs))

    return functools.cached_property(in_turn)


class Graphs:
    """Every function takes the unconstrained parameters as one vector, and the mask that references read.

    Observations and their weights are layers by rows. Any other data in the model become constants.
    """

    def __init__(self, model: pm.Model, mask: SharedVariable, *, jacobian: bool) -> None:
        (observed,) = model.observed_RVs
        rows = len(mask.get_value())
        self._y = pt.tensor("y", dtype=observed.dtype, shape=(None, rows))
        self._weights, self._mask = pt.dmatrix("weights", shape=(None, rows)), mask.type("mask")
        prior = model.logp(model.free_RVs + model.potentials, jacobian=jacobian)
        fresh = observed.owner.clone().outputs[observed.index]
        pointwise, draw = model.replace_rvs_by_values([pm.logp(observed, self._y), fresh])

        point = model.initial_point(random_seed=0)
        self.start = np.concatenate([np.ravel(point[value.name]) for value in model.value_vars], dtype=float)
        outputs = graph_replace([prior, pointwise, draw], {mask: self._mask}, strict=False)
        constants = {x: x.type.make_constant(x.get_value()) for x in ancestors(outputs) if _is_data(x)}
        outputs = graph_replace(outputs, constants, strict=False)
        outputs, joined = join_nonshared_inputs(point, outputs, model.value_vars)
        self._theta = pt.dvector("theta", shape=self.start.shape)
        prior, self._pointwise, self._draw = graph_replace(
            outputs, {joined: self._theta.astype(joined.dtype)}
        )
        self._posterior = prior + pt.where(self._weights > 0, self._weights * self._pointwise, 0).sum()
        self.reads_mask = self._mask in ancestors([self._posterior])
        self._ones = np.ones(rows), np.ones((1, rows), observed.dtype), np.ones((1, rows))
        self._drawing = threading.Lock()

    def structure(self) -> Any:
        """Return all that decides the numbers, without names and counters, which differ by process."""
        inputs = [self._theta, self._mask, self._y, self._weights]
        return self.start, _structure(inputs, [self._posterior, self._pointwise])

    @_compiled_once
    def log_posterior(self) -> Callable[..., tuple[np.ndarray, np.ndarray]]:
        """Return the function from (theta, mask, y, weights) to the value and its gradient."""
        stable = rewrite_pregrad(clone_replace(self._posterior))
        inputs = [self._theta, self._mask, self._y, self._weights]
        return self._compile(inputs, [stable, pt.grad(stable, self._theta)]).vm.jit_fn

    @_compiled_once
    def sampler(self) -> Any:
        """Return the posterior for nutpie, with the data `mask`, `y` and `weights`. It needs no Python."""
        import nutpie

        with pm.Model(model=None) as model:
            theta = pm.Flat("theta", shape=self.start.shape, initval=self.start)
            data = {
                x: pt.specify_shape(pytensor.shared(value, x.name), x.type.shape)
                for x, value in zip((self._mask, self._y, self._weights), self._ones, strict=True)
            }
            pm.Potential(
                "posterior", graph_replace(self._posterior, {self._theta: theta, **data}, strict=False)
            )
        sampler = nutpie.compile_pymc_model(model)
        sampler.initial_point_func(0)
        return sampler

    @_compiled_once
    def log_likelihood(self) -> Callable[..., tuple[np.ndarray]]:
        """Return the function from (theta, mask, y) to one value for each element of y."""
        return self._compile([self._theta, self._mask, self._y], [self._pointwise]).vm.jit_fn

    def draw(self, theta: np.ndarray, mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw one observation for each row."""
        function, generators = self._simulator
        with self._drawing:
            reseed_rngs(generators, int(rng.integers(2**63)))
            return function(theta, mask)[0]

    @_compiled_once
    def _simulator(self) -> tuple[Any, Any]:
        function = self._compile([self._theta, self._mask], [self._draw])
        return function, find_rng_nodes(function.get_shared())

    def _compile(self, inputs: list[Variable], outputs: list[Variable]) -> Any:
        function = compile_graph(inputs, outputs, mode="NUMBA", random_seed=0, on_unused_input="ignore")
        function(*[self.start, *self._ones][: len(inputs)])  # Numba compiles now.
        return function


def _is_data(variable: Variable) -> bool:
    return isinstance(variable, SharedVariable) and not isinstance(variable.type, RandomType)


def _structure(inputs: Sequence[Variable], outputs: Sequence[Variable]) -> Any:
    numbers: dict[Variable, Any] = {variable: index for index, variable in enumerate(inputs)}

    def name(variable: Variable) -> Any:
        return numbers.get(
            variable, (str(variable.type), variable.data if isinstance(variable, Constant) else None)
        )

    nodes = []
    for index, node in enumerate(toposort(outputs)):
        nodes.append((_operation(node.op), [name(variable) for variable in node.inputs]))
        numbers.update({variable: (index, position) for position, variable in enumerate(node.outputs)})
    return nodes, [name(variable) for variable in outputs]


def _operation(op: Any) -> Any:
    if hasattr(op, "inner_outputs"):
        return type(op), str(getattr(op, "info", "")), _structure(op.inner_inputs, op.inner_outputs)
    if (inner := getattr(op, "scalar_op", None) or getattr(op, "core_op", None)) is not None:
        return type(op), str(op), _operation(inner)
    if hasattr(op, "__props__"):
        return type(op), [getattr(op, name) for name in op.__props__]
    return op
