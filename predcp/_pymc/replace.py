"""Give the scales of an existing model PredCP priors."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import pymc as pm
from pymc.model.fgraph import fgraph_from_model, model_free_rv, model_from_fgraph
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from predcp._backend.graphs import initial_values_aside, is_random_variable, parents, substitute
from predcp._backend.ops import Refusal, shape_of
from predcp._families.links import IDENTITY
from predcp._priors.kappa import KappaPrior, as_kappa_prior
from predcp._pymc.distribution import PredCP
from predcp._pymc.implied import implied_sd
from predcp._pymc.reader.scale import Reading
from predcp._reference.component import log, refuse_joint


def replace_prior(
    model: pm.Model,
    var_names: str | Iterable[str],
    *,
    kappa_prior: Any = None,
    divergence: str = "kl",
    offset: Any = None,
) -> pm.Model:
    """Return a copy of the model in which the named scales have PredCP priors.

    The family, its parameters, v, the offset, and whether each variable is an sd, a variance or a precision
    are read from the graph, and logged with the sd that the prior implies. A variable that cannot be proved
    to scale a Gaussian block that enters the predictor linearly is refused with a `ValueError`.

    Parameters
    ----------
    var_names : one name or several
        They are taken in the model's order, whatever the order here.
    kappa_prior, divergence
        As for `PredCP`, but not `"joint"`.
    offset : a number, one per row, or a dict of those by name
        By default each offset is the rest of the predictor, less the replaced components that come later.

    Examples
    --------
    >>> with pm.Model() as model:
    ...     effect = pm.Normal("effect", 0, pm.HalfNormal("sd"), shape=3)
    ...     y = pm.Poisson("y", pm.math.exp(pm.Normal("intercept") + effect), observed=[4, 0, 2])
    >>> print(replace_prior(model, "sd")["sd"].owner.op.name)
    PredCP
    """
    scales = _scales(model, var_names)
    refuse_joint(divergence, "replace_prior")
    offsets = _offsets(offset, scales, model)
    kappa_prior, readings, priors = as_kappa_prior(kappa_prior), [], {}
    for scale in scales:
        with _explained(scale):
            readings.append(Reading.of(model, scale))
    for i, (scale, reading) in enumerate(zip(scales, readings, strict=True)):
        with _explained(scale):
            priors[scale] = _prior(reading, scales[i + 1 :], offsets.get(scale), kappa_prior, divergence)
    return _with_priors(model, priors)


def _prior(
    reading: Reading, later: list[TensorVariable], offset: Any, kappa_prior: KappaPrior, divergence: str
) -> TensorVariable:
    scale, family, used = reading.scale, reading.likelihood.family, "the offset given"
    if family.link is IDENTITY:
        offset, used = 0.0, "no offset needed"
    elif offset is None:
        offset = reading.offset(later)
        names = ", ".join(map(str, parents([offset]))) if isinstance(offset, Variable) else ""
        used = f"the offset from {names}" if names else "a fixed offset from the model"
    try:
        component = reading.component(reading.design(), offset)
        arguments: dict[str, Any] = {"on": reading.on, "kappa_prior": kappa_prior, "divergence": divergence}
        prior = PredCP.dist(component, shape=shape_of(scale), **arguments)
    except ValueError as error:
        raise ValueError(f"Cannot give {scale.name!r} a PredCP prior: {error}") from error
    if reading.reads_own_block(prior):
        raise Refusal("the offset or kappa_prior that was given depends on it or on its coefficients")
    for other in set(later) & set(ancestors([prior])):
        raise Refusal(f"its prior would be conditional on {other.name!r}, which is replaced after it")
    if log.isEnabledFor(logging.INFO):
        sd = implied_sd(component, kappa_prior, divergence, reading.observed())
        found = f"{scale.name}: PredCP on the {reading.on}, {family.name} family, with {used}"
        log.info("%s", f"{found}; the sd has {sd}" if sd else found)
    return prior


@contextmanager
def _explained(scale: TensorVariable) -> Iterator[None]:
    try:
        yield
    except Refusal as reason:
        raise ValueError(
            f"Cannot replace the prior of {scale.name!r}, because {reason}. If it does scale a Gaussian "
            "component, state the reference yourself, with v the variance of that component in each row:\n"
            f"    ref = predcp.GLM.from_variance(v, family, offset=offset)\n"
            f'    predcp.PredCP({scale.name!r}, ref, on="sd")'
        ) from None


def _scales(model: pm.Model, var_names: str | Iterable[str]) -> list[TensorVariable]:
    if not isinstance(model, pm.Model):
        raise TypeError(
            f"model must be a PyMC model, not a {type(model).__name__}. For Bambi, use set_bambi_priors."
        )
    names = [var_names] if isinstance(var_names, str | Variable) else list(var_names)
    if not names or not all(isinstance(name, str) for name in names):
        raise TypeError(f"var_names must be the name of a scale, or a list of names, not {var_names!r}.")
    for name in names:
        if name not in model or model[name] not in model.free_RVs:
            raise ValueError(
                f"var_names: {name!r} is not a free random variable of the model, so it has no prior to "
                f"replace. Choose from {', '.join(repr(x.name) for x in model.free_RVs)}."
            )
    chosen = {model[name] for name in names}
    return [x for x in model.free_RVs if x in chosen]


def _offsets(offset: Any, scales: list[TensorVariable], model: pm.Model) -> dict[TensorVariable, Any]:
    if not isinstance(offset, Mapping):
        return dict.fromkeys(scales, offset)
    for name in offset:
        if name not in model or model[name] not in scales:
            raise ValueError(f"offset has the key {name!r}, which is not in var_names. Remove or correct it.")
    return {model[name]: value for name, value in offset.items()}


def _with_priors(model: pm.Model, priors: dict[TensorVariable, TensorVariable]) -> pm.Model:
    with initial_values_aside(model) as starts:
        fgraph, memo = fgraph_from_model(model)

    # A later prior may read an earlier scale, so it goes in first, and the next replacement reaches it.
    for scale, prior in reversed(priors.items()):
        if foreign := [x for x in parents(prior.owner.inputs) if x not in memo]:
            raise ValueError(
                f"offset or kappa_prior reads {foreign[0]}, which is not a variable of this model."
            )
        inputs = [
            substitute(x, lambda y: memo[y] if is_random_variable(y) else None) for x in prior.owner.inputs
        ]
        new, old = prior.owner.op(*inputs), memo[scale]
        value = new.type(name=f"{scale.name}_log__")
        transform = pm.distributions.transforms.log
        fgraph.replace(
            old, model_free_rv(new, value, transform, scale.name, *old.owner.op.dims), import_missing=True
        )

    result = model_from_fgraph(fgraph, mutate_fgraph=True)
    result.free_RVs.sort(key=_parents_first([result[x.name] for x in model.free_RVs]).index)
    result.name, result.check_bounds = model.name, model.check_bounds
    for old, start in starts.items():
        if isinstance(start, Variable):
            start = substitute(start, lambda x: result[x.name] if x in model.free_RVs else None)
        result.set_initval(result[old.name], start)
    return result


def _parents_first(variables: list[TensorVariable]) -> list[TensorVariable]:
    """Keep the order, except that a variable follows those that it is conditional on."""
    ordered: dict[TensorVariable, None] = {}

    def add(variable: TensorVariable) -> None:
        if variable not in ordered:
            for parent in parents(variable.owner.inputs):
                add(parent)
            ordered[variable] = None

    for variable in variables:
        add(variable)
    return list(ordered)
