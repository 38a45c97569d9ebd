"""Give the scales of an existing model PredCP priors."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import pymc as pm
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from predcp._backend.graphs import parents
from predcp._backend.ops import Refusal, shape_of
from predcp._priors.kappa import KappaPrior, as_kappa_prior
from predcp._pymc.distribution import PredCP
from predcp._pymc.editing import Free, moved, redefined, refuse_foreign
from predcp._pymc.implied import implied_sd
from predcp._pymc.names import free_variables
from predcp._pymc.reader.scale import Reading
from predcp._pymc.reparameterized import plain, reparameterized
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
    if not isinstance(model, pm.Model):
        raise TypeError(
            f"model must be a PyMC model, not a {type(model).__name__}. For Bambi, use set_bambi_priors."
        )
    kappa_prior, original, model = as_kappa_prior(kappa_prior), model, plain(model)
    scales = free_variables(model, var_names)
    refuse_joint(divergence, "replace_prior")
    offsets = _offsets(offset, scales, model)
    offsets = {scale: moved(value, original, model) for scale, value in offsets.items()}
    kappa_prior = moved(kappa_prior, original, model)
    readings, priors = [], {}
    for scale in scales:
        with _explained(scale):
            readings.append(Reading.of(model, scale))
    for i, (scale, reading) in enumerate(zip(scales, readings, strict=True)):
        with _explained(scale):
            priors[scale] = _prior(reading, scales[i + 1 :], offsets.get(scale), kappa_prior, divergence)
    refuse_foreign([x for prior in priors.values() for x in prior.owner.inputs], model)
    result = redefined(model, {scale: Free(prior) for scale, prior in priors.items()})
    return result if model is original else reparameterized(result)


def _prior(
    reading: Reading, later: list[TensorVariable], offset: Any, kappa_prior: KappaPrior, divergence: str
) -> TensorVariable:
    scale, family, used = reading.scale, reading.likelihood.family, "the offset given"
    if not family.needs_offset:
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


def _offsets(offset: Any, scales: list[TensorVariable], model: pm.Model) -> dict[TensorVariable, Any]:
    if not isinstance(offset, Mapping):
        return dict.fromkeys(scales, offset)
    for name in offset:
        if name not in model or model[name] not in scales:
            raise ValueError(f"offset has the key {name!r}, which is not in var_names. Remove or correct it.")
    return {model[name]: value for name, value in offset.items()}
