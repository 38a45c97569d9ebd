"""Give the scales of an existing model PredCP priors."""

import logging
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from predcp._backend import inputs, xp
from predcp._backend.graphs import parents
from predcp._backend.ops import Refusal
from predcp._description import HierarchicalScale, Likelihood
from predcp._priors.density import Density
from predcp._priors.elementwise import MOST_ELEMENTS, Elementwise
from predcp._priors.kappa import KappaPrior, as_kappa_prior
from predcp._pymc.columns import flat_columns, uncentred_slopes, why_flat
from predcp._pymc.covariances import rejoin, with_sds_apart
from predcp._pymc.distribution import PredCPRV
from predcp._pymc.editing import Free, copy_of, moved, redefined, refuse_foreign
from predcp._pymc.implied import implied_sd
from predcp._pymc.names import free_variables, listed
from predcp._pymc.normalising import warn_of_normalised, with_icars_normalised
from predcp._pymc.orphans import orphan_warnings
from predcp._pymc.read import read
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
    to scale zero-mean effects that enter the predictor linearly is refused with a `ValueError`. One whose
    effects multiply a column with no variance keeps its prior, with a warning.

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
    kappa_prior, original, prior, given = as_kappa_prior(kappa_prior), model, kappa_prior, offset
    refuse_joint(divergence, "replace_prior")
    refuse_foreign(
        [*(offset.values() if isinstance(offset, Mapping) else [offset]), *kappa_prior._symbols()], model
    )
    model, renamed = with_sds_apart(plain := readable(model), names := listed(var_names))
    model = with_icars_normalised(model, names)
    variables = free_variables(model, [renamed.get(name, name) for name in names])
    if isinstance(offset, Mapping):
        offset = {renamed.get(name, name): value for name, value in offset.items()}
    offsets, kappa_prior = _offsets(offset, variables, model), moved(kappa_prior, model)
    description = read(model, [x.name for x in variables], jointly=False, terms=is_reparameterized(original))
    if flat := flat_columns(model, description):
        for name, flaws in flat.items():
            inputs.warn(f"{name!r} keeps its prior, because {why_flat(model, name, flaws)}.")
        names = [x for x in names if model[renamed.get(x, x)].name not in flat]
        if isinstance(given, Mapping):
            given = {key: x for key, x in given.items() if model[renamed.get(key, key)].name not in flat}
        options = {"kappa_prior": prior, "divergence": divergence, "offset": given}
        return replace_prior(original, names, **options) if names else copy_of(original)
    scales, priors = [], {}
    for x in variables:
        with _explained(x.name):
            scales.append(description.scale(x.name))
    for i, (x, scale) in enumerate(zip(variables, scales, strict=True)):
        with _explained(scale.name):
            priors[x] = Free(
                _prior(scale, scales[i + 1 :], moved(offsets.get(x), model), kappa_prior, divergence, model)
            )
    result = redefined(model, priors)
    rejoin(result, plain, renamed)
    warn_of_normalised(original, result)
    for message in [
        *orphan_warnings(plain, result),
        *(y for x in scales for y in uncentred_slopes(model, x)),
    ]:
        inputs.warn(message)
    if is_reparameterized(original):
        set_coordinates(result, description)
    return result


def components(
    scale: HierarchicalScale, later: list[HierarchicalScale], offsets: Sequence[Any], divergence: str
) -> list[Component]:
    """Return one for each element of the scale, over the rows of all the likelihoods that it reaches.

    There is an offset for each of those. None means the predictor less this and the later scales' effects.
    """
    if math.prod(scale.shape) > MOST_ELEMENTS:
        raise Refusal(f"it has more than {MOST_ELEMENTS} elements, each of which would need its own curve")
    each = []
    for effects, offset in zip(scale.effects, offsets, strict=True):
        likelihood = effects.likelihood.apart_from(later)
        if offset is None:
            offset = likelihood.offset([scale, *later]) if likelihood.family.needs_offset else 0.0
        each.append([likelihood.component(offset, design) for design in effects.designs()])
    if len(each) == 1:
        return each[0]
    check_divergence([x[0] for x in each], divergence)
    rows = np.array([x.likelihood.observations for x in scale.effects])
    return [pooled(these, rows / rows.sum()) for these in zip(*each, strict=True)]


def own_prior(
    scale: HierarchicalScale, each: list[Component], kappa_prior: KappaPrior, divergence: str, model: pm.Model
) -> TensorVariable:
    """Return the distribution under which each element of the scale has the PredCP prior of its component."""
    densities = tuple(moved(Density.of(x, scale.on, kappa_prior, divergence), model) for x in each)
    return PredCPRV.rv_op(Elementwise(densities) if len(densities) > 1 else densities[0], size=scale.shape)


def _prior(
    scale: HierarchicalScale,
    later: list[HierarchicalScale],
    offset: Any,
    kappa_prior: KappaPrior,
    divergence: str,
    model: pm.Model,
) -> TensorVariable:
    likelihoods = [x.likelihood for x in scale.effects]
    offsets = [
        None if offset is None or not x.family.needs_offset else x.offset([], offset) for x in likelihoods
    ]
    given = ancestors([*filter(xp.is_symbolic, offsets), *kappa_prior._symbols()])
    if not scale.variables.isdisjoint(x.name for x in given):
        raise Refusal("the offset or kappa_prior that was given depends on it or on its coefficients")
    try:
        each = components(scale, later, offsets, divergence)
        prior = own_prior(scale, each, kappa_prior, divergence, model)
    except ValueError as error:
        raise ValueError(f"Cannot give {scale.name!r} a PredCP prior: {error}") from error
    for other in {model[x.name] for x in later} & set(ancestors([prior], [model[x.name] for x in later])):
        raise Refusal(f"its prior would be conditional on {other.name!r}, which is replaced after it")
    if log.isEnabledFor(logging.INFO):
        families = " and ".join(dict.fromkeys(x.family.name for x in likelihoods))
        used = " and ".join(dict.fromkeys(_in_words(x, [scale, *later], offset) for x in likelihoods))
        y = np.concatenate([x.y for x in likelihoods])
        for i, component in enumerate(each):
            sd = implied_sd(component, kappa_prior, divergence, y)
            label = f"{scale.name}[{i}]" if len(each) > 1 else scale.name
            found = f"{label}: PredCP on the {scale.on}, {families} family, with {used}"
            log.info("%s", f"{found}; the sd has {sd}" if sd else found)
    return prior


def _in_words(likelihood: Likelihood, without: list[HierarchicalScale], given: Any) -> str:
    """Say which offset a prior has."""
    if not likelihood.family.needs_offset or given is not None:
        return "the offset given" if likelihood.family.needs_offset else "no offset needed"
    names = ", ".join(map(str, parents([pt.as_tensor(likelihood.offset(without))])))
    return f"the offset from {names}" if names else "a fixed offset from the model"


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except Refusal as reason:
        raise ValueError(
            f"Cannot replace the prior of {name!r}, because {reason}. If it does scale a Gaussian "
            "component, state the reference yourself, with v the variance of that component in each row:\n"
            f"    ref = predcp.GLM.from_variance(v, family, offset=offset)\n"
            f'    predcp.PredCP({name!r}, ref, on="sd")\n'
            "predcp.auto_prior takes more: vectors of any length, and what can only be simulated."
        ) from None


def _offsets(offset: Any, scales: list[TensorVariable], model: pm.Model) -> dict[TensorVariable, Any]:
    if not isinstance(offset, Mapping):
        return dict.fromkeys(scales, offset)
    for name in offset:
        if name not in model or model[name] not in scales:
            raise ValueError(f"offset has the key {name!r}, which is not in var_names. Remove or correct it.")
    return {model[name]: value for name, value in offset.items()}
