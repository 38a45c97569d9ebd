"""Give the scales of an existing model PredCP priors."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pymc as pm
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from predcp._backend.graphs import parents
from predcp._backend.ops import Refusal, shape_of
from predcp._priors.density import Density
from predcp._priors.elementwise import MOST_ELEMENTS, Elementwise
from predcp._priors.kappa import KappaPrior, as_kappa_prior
from predcp._pymc.covariances import rejoin, with_sds_apart
from predcp._pymc.distribution import PredCPRV
from predcp._pymc.editing import Free, moved, redefined, refuse_foreign
from predcp._pymc.implied import implied_sd
from predcp._pymc.names import free_variables, listed
from predcp._pymc.normalising import warn_of_normalised, with_icars_normalised
from predcp._pymc.reader.scale import Reading
from predcp._pymc.reparameterized import is_reparameterized, readable, set_coordinates
from predcp._reference.component import Component, log, refuse_joint
from predcp._reference.pooled import check_divergence, pooled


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
    to scale zero-mean effects that enter the predictor linearly is refused with a `ValueError`.

    Parameters
    ----------
    var_names : one name or several
        They are taken in the model's order, whatever the order here. Each element of a vector gets its own
        prior, and so does each sd of an `LKJCholeskyCov`.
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
    if not isinstance(model, pm.Model):
        raise TypeError(
            f"model must be a PyMC model, not a {type(model).__name__}. For Bambi, use set_bambi_priors."
        )
    kappa_prior, original, plain = as_kappa_prior(kappa_prior), model, readable(model)
    refuse_joint(divergence, "replace_prior")
    model, renamed = with_sds_apart(plain, names := listed(var_names))
    model = with_icars_normalised(model, names)
    scales = free_variables(model, [renamed.get(name, name) for name in names])
    if isinstance(offset, Mapping):
        offset = {renamed.get(name, name): value for name, value in offset.items()}
    offsets = {
        scale: moved(value, original, model) for scale, value in _offsets(offset, scales, model).items()
    }
    kappa_prior = moved(kappa_prior, original, model)
    readings, priors = {}, {}
    for scale in scales:
        with _explained(scale):
            readings[scale] = Reading.all_of(model, scale)
    for i, scale in enumerate(scales):
        with _explained(scale):
            priors[scale] = _prior(
                readings[scale], scales[i + 1 :], offsets.get(scale), kappa_prior, divergence
            )
    refuse_foreign([x for prior in priors.values() for x in prior.owner.inputs], model)
    result = redefined(model, {scale: Free(prior) for scale, prior in priors.items()})
    rejoin(result, plain, renamed)
    warn_of_normalised(original, result)
    if is_reparameterized(original):
        set_coordinates(result)
    return result


def _prior(
    readings: list[Reading],
    later: list[TensorVariable],
    offset: Any,
    kappa_prior: KappaPrior,
    divergence: str,
) -> TensorVariable:
    scale, on, shape = readings[0].scale, readings[0].on, shape_of(readings[0].scale)
    if np.prod(shape) > MOST_ELEMENTS:
        raise Refusal(f"it has more than {MOST_ELEMENTS} elements, each of which would need its own curve")
    readings = [x.apart_from(later) for x in readings]
    offsets, used = zip(*(_offset(x, later, offset) for x in readings), strict=True)
    try:
        components = _components(readings, offsets, divergence)
        densities = tuple(Density.of(x, on, kappa_prior, divergence) for x in components)
    except ValueError as error:
        raise ValueError(f"Cannot give {scale.name!r} a PredCP prior: {error}") from error
    prior = PredCPRV.rv_op(Elementwise(densities) if len(densities) > 1 else densities[0], size=shape)
    if any(x.reads_own_block(prior) for x in readings):
        raise Refusal("the offset or kappa_prior that was given depends on it or on its coefficients")
    for other in set(later) & set(ancestors([prior])):
        raise Refusal(f"its prior would be conditional on {other.name!r}, which is replaced after it")
    if log.isEnabledFor(logging.INFO):
        families = " and ".join(dict.fromkeys(x.likelihood.family.name for x in readings))
        y = np.concatenate([x.observed() for x in readings])
        for i, component in enumerate(components):
            sd = implied_sd(component, kappa_prior, divergence, y)
            label = f"{scale.name}[{i}]" if len(components) > 1 else scale.name
            found = (
                f"{label}: PredCP on the {on}, {families} family, with {' and '.join(dict.fromkeys(used))}"
            )
            log.info("%s", f"{found}; the sd has {sd}" if sd else found)
    return prior


def _offset(reading: Reading, later: list[TensorVariable], given: Any) -> tuple[Any, str]:
    """Return the offset of the reference, and words that say where it came from."""
    if not reading.likelihood.family.needs_offset:
        return 0.0, "no offset needed"
    if given is not None:
        return reading.likelihood.given_offset(given), "the offset given"
    offset = reading.offset(later)
    names = ", ".join(map(str, parents([offset]))) if isinstance(offset, Variable) else ""
    return offset, f"the offset from {names}" if names else "a fixed offset from the model"


def _components(readings: list[Reading], offsets: Sequence[Any], divergence: str) -> list[Component]:
    """Return a component for each element of the scale, over the rows of all the likelihoods it reaches."""
    each = [
        [x.component(design, at) for design in x.designs()] for x, at in zip(readings, offsets, strict=True)
    ]
    if len(each) == 1:
        return each[0]
    check_divergence([x[0] for x in each], divergence)
    rows = np.array([x.likelihood.observations for x in readings])
    return [pooled(components, rows / rows.sum()) for components in zip(*each, strict=True)]


@contextmanager
def _explained(scale: TensorVariable) -> Iterator[None]:
    try:
        yield
    except Refusal as reason:
        raise ValueError(
            f"Cannot replace the prior of {scale.name!r}, because {reason}. If it does scale a Gaussian "
            "component, state the reference yourself, with v the variance of that component in each row:\n"
            f"    ref = predcp.GLM.from_variance(v, family, offset=offset)\n"
            f'    predcp.PredCP({scale.name!r}, ref, on="sd")\n'
            "predcp.auto_prior takes more: vectors of any length, and what can only be simulated."
        ) from None


def _offsets(offset: Any, scales: list[TensorVariable], model: pm.Model) -> dict[TensorVariable, Any]:
    if not isinstance(offset, Mapping):
        return dict.fromkeys(scales, offset)
    for name in offset:
        if name not in model or model[name] not in scales:
            raise ValueError(f"offset has the key {name!r}, which is not in var_names. Remove or correct it.")
    return {model[name]: value for name, value in offset.items()}
