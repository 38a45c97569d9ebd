"""Compile a model once for all splits, though its prior holds the data as constants.

Compiling takes longer than sampling the small data set. So the constants that hold data become containers,
and a sampler is reused whenever all the rest of the graph is the same.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import nutpie
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.initial_point import make_initial_point_fn
from pymc.pytensorf import join_nonshared_inputs
from pytensor.compile.mode import Mode
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors

_KEPT = ["beta", "beta_sd"]
_INTERPRETED = Mode(linker="py", optimizer="fast_compile")
_samplers: dict[Any, Any] = {}


def compiled(model: pm.Model) -> Any:
    # The log density goes to Numba whatever the mode. This spares compiling the starting point.
    with pytensor.config.change_flags(mode=_INTERPRETED):
        return nutpie.compile_pymc_model(model, var_names=_KEPT)


def shared_sampler(model: pm.Model, X: np.ndarray) -> Any:
    """A constant holds data if its values differ, and one of its axes is as long as one of X's."""
    point = _point(model, {})
    outputs = [model.logp(), *model.replace_rvs_by_values([model[name] for name in _KEPT])]
    outputs, joined = join_nonshared_inputs(point, outputs, model.value_vars)
    graph = list(ancestors(outputs))
    constants = [x for x in graph if isinstance(x, Constant) and set(np.shape(x.data)) & set(X.shape)]
    data = {x: _name(x.data, X) or f"data_{i}" for i, x in enumerate(constants) if np.ptp(1.0 * x.data)}
    start = position(model, {})

    if (key := _structure(graph, data)) not in _samplers:
        with pm.Model() as flat:
            design = _container(X, "X")
            of_design = {"X": design, "squares": pt.sqr(design)}
            stand_ins = {x: of_design.get(name, _container(x.data, name)) for x, name in data.items()}
            logp, *kept = graph_replace(outputs, stand_ins | {joined: pm.Flat("all", shape=len(start))})
            pm.Potential("logp", logp)
            for name, value in zip(_KEPT, kept, strict=True):
                pm.Deterministic(name, value)
        _samplers[key] = compiled(flat)

    def jittered(seed: int) -> np.ndarray:
        return start + np.random.default_rng(seed).uniform(-1, 1, len(start))  # As nutpie's own start is.

    used = {variable.name for variable in _samplers[key].shared_var_keys}
    sampler = _samplers[key].with_data(**{name: x.data for x, name in data.items() if name in used})
    return replace(sampler, initial_point_func=jittered)


def position(model: pm.Model, values: dict[str, Any]) -> np.ndarray:
    """The sampler's coordinates for these values of some variables, and the usual start for the others."""
    point = _point(model, values)
    return np.concatenate([np.ravel(point[x.name]) for x in model.value_vars])


def _point(model: pm.Model, values: dict[str, Any]) -> dict[str, np.ndarray]:
    with pytensor.config.change_flags(mode=_INTERPRETED):
        return make_initial_point_fn(model=model, overrides=values)(0)


def _name(values: np.ndarray, X: np.ndarray) -> str | None:
    """X and its square share a container, so that the compiler knows of them what it knows of constants."""
    return "X" if np.array_equal(values, X) else "squares" if np.array_equal(values, X**2) else None


def _container(values: np.ndarray, name: str) -> Variable:
    return pytensor.shared(values, name, shape=values.shape)


def _structure(graph: list[Variable], data: dict[Variable, str]) -> tuple[Any, ...]:
    index = {x: i for i, x in enumerate(graph)}

    def describe(x: Variable) -> Any:
        if x.owner:
            return str(x.owner.op), x.index, tuple(index[y] for y in x.owner.inputs)
        return data.get(x) or (repr(np.asarray(x.data).tolist()) if isinstance(x, Constant) else x.name)

    return tuple((str(x.type), describe(x)) for x in graph)
