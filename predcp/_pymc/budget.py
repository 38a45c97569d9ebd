"""A budget as a PyMC distribution, and the variables that it adds to a model."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.logprob.transforms import Transform
from pymc.pytensorf import floatX, normalize_rng_param
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.utils import normalize_size_param

from predcp._backend import inputs, private_api, xp
from predcp._backend.graphs import interpreted, parents
from predcp._backend.ops import shape_of
from predcp._priors.budget import Budget, concentrations
from predcp._priors.density import POWERS
from predcp._priors.kappa.r2 import r2_form
from predcp._pymc.distribution import core_signature, log_probability, positive_float
from predcp._pymc.inverse import Inverse
from predcp._pymc.names import check_free, register
from predcp._reference.component import Component, refuse_joint
from predcp._reference.glm import GLM
from predcp._reference.typical import offset_of, per_trial, typical
from predcp._storage import Stored

SUFFIXES = "", "_kappa", "_r2", "_shares", "_component"
"""What a budget adds to its name, for its variables and for their dimension."""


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

    The model gains `{name}_{key}` for each scale; `{name}_kappa`, `{name}_r2` and `{name}_shares`; and
    `name`, the vector of sds that is sampled.

    Parameters
    ----------
    name : str
    refs : {key: GLM}
        One for each component. They have the same family, parameters, weights and offset, which is the
        predictor without any of these components.
    on : "sd", "variance" or "precision"
        What the returned variables are.
    kappa_prior, divergence
        As for `PredCP`, but not `"joint"`, and κ is per trial. The defaults depend on the link.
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
    check_free(model, name, [*SUFFIXES, *(f"_{key}" for key in refs)])

    sds = add_sds(model, name, prior)
    scales = {key: pm.Deterministic(f"{name}_{key}", from_sd(sds[i], on)) for i, key in enumerate(refs)}
    add_summaries(model, name, [to_sd(x, on) for x in scales.values()])
    return scales


class BudgetRV(Stored, SymbolicRandomVariable):
    """A vector of sds. Like `PredCPRV`, it has the random parts of its template as inputs."""

    name = "Budget"
    _print_name = ("Budget", "\\operatorname{Budget}")
    template: Budget

    @classmethod
    def rv_op(cls, prior: Budget, *, size: Any = None, rng: Any = None) -> TensorVariable:
        rng, size, params = normalize_rng_param(rng), normalize_size_param(size), prior._symbols()
        inner, first = prior._template(), rng.type()
        options = {"size": size, "dtype": "float64", "return_next_rng": True}
        second, uniform = pt.random.uniform(rng=first, **options)
        third, shares = pt.random.dirichlet(inner.concentration, rng=second, **options)
        op = cls(
            inputs=[first, size, *inner._symbols()],
            outputs=[third, _sds(inner, "draws", uniform, shares)],
            extended_signature=f"[rng],[size]{core_signature(params)}->[rng],(k)",
        )
        op.template = inner
        return op(rng, size, *params)

    def rebuild_rv(self, *params: TensorVariable, **kwargs: Any) -> TensorVariable:
        return self.rv_op(self.template._bind(params), **kwargs)

    def density(self, inputs: Any) -> Budget:
        return self.template._bind(inputs[2:])


class LogOfEach(Stored, Transform):
    """PyMC's log transform is for distributions of single numbers."""

    name = "log"
    ndim_supp = 1

    def forward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return pt.log(value)

    def backward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return pt.exp(value)

    def log_jac_det(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return value.sum(axis=-1)


def add_sds(model: pm.Model, name: str, prior: Budget) -> TensorVariable:
    if (dim := _dim(model, name)) in model.coords:
        raise ValueError(f"name: the model already has a dimension {dim!r}. Choose another name.")
    model.add_coord(dim, prior.labels)
    register(model, sds := BudgetRV.rv_op(prior), name, dims=(dim,))
    return sds


def add_summaries(model: pm.Model, name: str, sds: list[TensorVariable]) -> None:
    """They are computed from the variables that the model uses, so that they follow `pm.do`."""
    prior = model[name].owner.op.density(model[name].owner.inputs)
    joined = pt.concatenate([pt.atleast_1d(x).ravel() for x in sds]).astype("float64")
    with np.errstate(all="ignore"):
        log_kappa, shares = prior.log_kappa_and_shares(pt.specify_shape(joined, len(prior.labels)))
    pm.Deterministic(f"{name}_kappa", floatX(pt.exp(log_kappa)), model=model)
    pm.Deterministic(f"{name}_r2", floatX(r2_form(log_kappa)), model=model)
    pm.Deterministic(f"{name}_shares", floatX(shares), dims=_dim(model, name), model=model)


def from_sd(sd: Any, on: str) -> Any:
    return sd if on == "sd" else sd ** (2 // POWERS[on])


def to_sd(x: Any, on: str) -> Any:
    return x if on == "sd" else x ** (POWERS[on] / 2)


def _dim(model: pm.Model, name: str) -> str:
    return f"{model.name_for(name)}_component".replace("::", "_")


def _sds(prior: Budget, method: Any, like: TensorVariable, shares: Any) -> TensorVariable:
    total = Inverse(prior.total._template(), method)(like, *prior.total._symbols())
    return pt.specify_shape(positive_float(prior.sds(total, shares)), (*like.type.shape, len(prior.labels)))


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
    """Graphs agree if they read the same variables, and have the same value at an arbitrary point."""
    if xp.is_symbolic(a, b):
        a, b, rng = pt.as_tensor(a), pt.as_tensor(b), np.random.default_rng(0)
        if set(given := parents([a])) != set(parents([b])):
            return False
        point = [np.ceil(u) if "int" in x.dtype else u for x in given for u in [rng.random(shape_of(x))]]
        a, b = interpreted(given, [a, b])(*point)
    return np.allclose(a, b, rtol=1e-9, atol=1e-12, equal_nan=True)


@private_api.transform_of.register(BudgetRV)
def _transform(op: BudgetRV, rv: TensorVariable) -> Transform:
    return LogOfEach()


@private_api.logp_of.register(BudgetRV)
def _logp(op: BudgetRV, values: list[TensorVariable], *inputs: Any, **kwargs: Any) -> TensorVariable:
    return log_probability(op, "logpdf", values[0], inputs)


@private_api.support_point_of.register(BudgetRV)
def _start(op: BudgetRV, rv: TensorVariable, *inputs: Any) -> TensorVariable:
    prior, like = op.density(inputs), pt.zeros(inputs[1]) if rv.ndim > 1 else pt.constant(0.0)
    return _sds(prior, "typical", like, prior.concentration / prior.concentration.sum())
