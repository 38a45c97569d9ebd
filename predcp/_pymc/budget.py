"""Add a budget's variables to a model, and find them in one."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph.basic import Apply
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from predcp._backend import inputs, xp
from predcp._backend.graphs import interpreted, parents
from predcp._backend.ops import shape_of
from predcp._kernel import Formula
from predcp._priors.budget import Budget, concentrations
from predcp._priors.density import POWERS
from predcp._pymc.budget_rv import BudgetLayout, BudgetOutput, BudgetRV
from predcp._pymc.covariances import prior_of, with_sds_apart
from predcp._pymc.editing import Free, copy_of, redefine, remove
from predcp._pymc.names import check_free, register
from predcp._pymc.refusing import RefuseValues
from predcp._reference.component import Component, refuse_joint
from predcp._reference.glm import GLM
from predcp._reference.spread import spread_of
from predcp._reference.typical import offset_of, per_trial, typical

SUMMARIES = "", "_kappa", "_r2", "_shares"
"""A budget adds these to its name for its deterministics."""
SUFFIXES = *SUMMARIES, "_component"
"""The last of these is for the dimension of its components."""


def budget(
    name: str,
    refs: Mapping[str, GLM],
    *,
    on: str,
    kappa_prior: Any = None,
    shares: Any = None,
    divergence: str | None = None,
) -> dict[str, TensorVariable]:
    """Add scales to the model that share one prior on their total κ, and return them by key.

    The model gains a free variable `{name}_{key}` for each scale, and the deterministics `{name}_kappa`,
    `{name}_r2`, `{name}_shares` and `name`, which is the vector of all the sds.

    Parameters
    ----------
    name : str
    refs : {key: GLM}
        One for each component. They have the same family, parameters, weights and offset, which is the
        predictor without any of these components.
    on : "sd", "variance" or "precision"
        What the returned variables are.
    kappa_prior, divergence
        As for `PredCP`, but not `"joint"`, and κ is per trial. With neither, the total sd has a half-t
        prior, whose scale depends on the link alone, or on the noise under the identity link.
    shares : a number, or a dict of numbers by key
        The concentrations of the Dirichlet prior on the shares, 0.35 by default.

    Examples
    --------
    >>> x = np.linspace(-1, 1, 40)
    >>> with pm.Model() as model:
    ...     sigma = pm.Exponential("sigma", 1)
    ...     site, slope = (GLM.from_variance(v, "normal", sigma=sigma) for v in (1.0, x**2))
    ...     sds = budget("sd", {"site": site, "slope": slope}, on="sd")
    >>> sds
    {'site': sd_site, 'slope': sd_slope}
    """
    model, on = pm.modelcontext(None), inputs.choice(on, "on", POWERS)
    if not isinstance(refs, Mapping) or not refs:
        raise TypeError("refs must map each component's name to a predcp.GLM, such as {'site': ref}.")
    for key, ref in refs.items():
        if not isinstance(key, str) or not isinstance(ref, GLM):
            raise TypeError(f"refs must map text to a predcp.GLM, not {key!r} to a {type(ref).__name__}.")
        if f"_{key}" in SUFFIXES:
            raise ValueError(f"refs has the key {key!r}, which the budget itself uses. Choose another.")
    if divergence is not None:
        refuse_joint(divergence, "budget")
    components = {key: ref._reference for key, ref in refs.items()}
    longest = _common_reference(components)
    sizes = xp.stack([x.design.total(per_trial(longest).weights) for x in components.values()])
    concentration = np.array(list(concentrations(shares, refs).values()))
    prior = Budget.of(typical(longest), sizes, concentration, refs, kappa_prior, divergence)
    if kappa_prior is None and divergence is None:
        prior = prior.against(spread_of(longest), sizes, "")
    check_free(model, name, [*SUFFIXES, *(f"_{key}" for key in refs)])
    if (dim := _dim(model, name)) in model.coords:
        raise ValueError(f"name: the model already has a dimension {dim!r}. Choose another name.")

    outputs = (BudgetOutput(model.name_for(f"{name}_{key}"), on, (), pytensor.config.floatX) for key in refs)
    layout = BudgetLayout(model.name_for(name), tuple(outputs))
    scales = BudgetRV.variables(replace(prior, measured=None), layout)
    for key, scale in zip(refs, scales, strict=True):
        register(model, scale, f"{name}_{key}")
    add_summaries(model, scales[0].owner, prior)
    return dict(zip(refs, scales, strict=True))


class Summaries(Formula):
    """This computes a budget's deterministics, from its variables and then the symbols of its `template`."""

    def __init__(self, op: BudgetRV, scales: list[TensorVariable], prior: Budget) -> None:
        self.template, scales = prior._template(), [x.type() for x in scales]
        super().__init__([*scales, *self.template._symbols()], op.summaries(scales, self.template))

    def prior(self, node: Apply) -> Budget:
        return self.template._bind(node.inputs[len(node.inputs) - len(self.template._symbols()) :])


def add_summaries(model: pm.Model, node: Apply, prior: Budget) -> None:
    """Add the deterministics of a budget. They read the model's scales, and so follow `pm.do`."""
    name = node.op.layout.name
    model.add_coord(dim := _dim(model, name), node.op.template.labels)
    values = Summaries(node.op, node.outputs[1:], prior)(*node.outputs[1:], *prior._symbols())
    values[0] = pt.identity(values[0])
    values[0].type = RefuseValues(name).on(values[0].type)
    for suffix, value in zip(SUMMARIES, values, strict=True):
        pm.Deterministic(name + suffix, value, dims=dim if value.ndim else None, model=model)


def remove_summaries(model: pm.Model, name: str) -> dict[str, TensorVariable]:
    """Remove the deterministics of a budget and their dimension, and return the variables by name."""
    names = [name + x for x in SUMMARIES if model.named_vars.get(name + x) in model.deterministics]
    for by_dim in model.coords, model.dim_lengths:
        by_dim.pop(_dim(model, name), None)
    return {name: remove(model, name) for name in names}


def budgets_in(model: pm.Model) -> dict[Apply, dict[BudgetOutput, TensorVariable]]:
    """Return the node of each budget in the model, with the free variable of each output that has one."""
    found: dict[Apply, dict[BudgetOutput, TensorVariable]] = {}
    for x in model.free_RVs:
        if isinstance((node := prior_of(x).owner).op, BudgetRV):
            found.setdefault(node, {})[node.op.layout.outputs[prior_of(x).index - 1]] = x
    return found


def with_budgets_joined(model: pm.Model) -> pm.Model:
    """Return the same model with each budget as one free vector of sds, and its scales as deterministics.

    The audit and the report read a budget in that form, since they judge it as one prior. It is then
    given whatever the model's κ reads too.
    """
    if all(x.op.layout.is_joined for x in budgets_in(model)):
        return model
    model, _ = with_sds_apart(model, [x.name for outputs in budgets_in(model).values() for x in outputs])
    model, new = copy_of(model), dict[TensorVariable, Any]()
    for node in (x for x in budgets_in(model) if not x.op.layout.is_joined):
        layout, prior = node.op.layout, node.op.density(node.inputs)
        for x in (x for x in model.deterministics if x.name == f"{layout.name}_kappa"):
            nodes = (y.owner for y in ancestors([x]) if y.owner and isinstance(y.owner.op, Summaries))
            prior = next((y.op.prior(y) for y in nodes), prior)
        vector = BudgetOutput(layout.name, "sd", (len(prior.labels),), pytensor.config.floatX)
        (sds,) = BudgetRV.variables(prior, BudgetLayout(layout.name, (vector,)))
        if layout.name not in model.named_vars:  # It was pruned.
            pm.Deterministic(layout.name, sds, model=model)
        new[model[layout.name]] = Free(sds)
        pairs = zip(node.outputs[1:], layout.split(sds), strict=True)
        new |= {scale: value for scale, value in pairs if scale in model.free_RVs}
    redefine(model, new)
    return model


def _dim(model: pm.Model, name: str) -> str:
    return f"{model.name_for(name)}_component".replace("::", "_")


def _common_reference(components: dict[str, Component]) -> Component:
    """Check that they differ only in v, and return the one with the most rows."""
    rows = {key: shape_of(pt.as_tensor(x.weights))[0] for key, x in components.items()}
    longest = max(rows, key=rows.__getitem__)
    first = components[longest]
    for key, other in components.items():
        if type(other.family) is not type(first.family):
            differs = ["family"]
        elif rows[key] not in (1, rows[longest]):
            differs = ["number of rows"]
        else:
            differs = [what for what, x in _parts(first).items() if not _agree(x, _parts(other)[what])]
        if differs:
            raise ValueError(
                f"refs {longest!r} and {key!r} differ in their {' and '.join(differs)}. The components of a "
                "budget act on one predictor, so give them the same family, parameters, weights and offset, "
                "with none of them in that offset."
            )
    return first


def _parts(component: Component) -> dict[str, Any]:
    weights = component.weights / component.weights.mean()
    return {"offset": offset_of(component), "weights": weights, **component.family.parameters}


def _agree(a: Any, b: Any) -> bool:
    """Say whether two graphs read the same variables, and have the same value at an arbitrary point."""
    if xp.is_symbolic(a, b):
        a, b, rng = pt.as_tensor(a), pt.as_tensor(b), np.random.default_rng(0)
        if set(given := parents([a])) != set(parents([b])):
            return False
        point = [np.ceil(u) if "int" in x.dtype else u for x in given for u in [rng.random(shape_of(x))]]
        a, b = interpreted(given, [a, b])(*point)
    return np.allclose(a, b, rtol=1e-9, atol=1e-12, equal_nan=True)
