"""PredCP priors for the group-level terms of a Bambi model."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable
from scipy import optimize, special

from predcp._bambi.fit import is_model
from predcp._priors.density import Density
from predcp._priors.kappa import as_kappa_prior
from predcp._pymc.distribution import PredCP
from predcp._reference.glm import GLM, refuse_joint

# Bambi's likelihood and link, then our family and the parameter that is its nuisance.
_FAMILIES = {
    ("Normal", "identity"): ("normal", "sigma"),
    ("Bernoulli", "logit"): ("bernoulli", None),
    ("Binomial", "logit"): ("binomial", None),
    ("Poisson", "log"): ("poisson", None),
    ("Gamma", "log"): ("gamma", "alpha"),
    ("NegativeBinomial", "log"): ("negative_binomial", "alpha"),
}


def set_bambi_priors(
    model: Any,
    terms: str | Iterable[str] | None = None,
    *,
    kappa_prior: Any = None,
    divergence: str = "kl",
    offset: Any = None,
) -> None:
    """Give the sd of each group-level term of a Bambi model a PredCP prior, in place, as `set_priors` does.

    The prior is conditional on the model's `sigma` or `alpha`. A term with several columns has an sd, and
    a prior, for each.

    Parameters
    ----------
    terms : one name or several, such as "1|county"
        The default is every group-level term.
    kappa_prior, divergence
        As for `PredCP`, but not `"joint"`.
    offset : a number or one per row
        The predictor of the reference. The default is the formula's offset plus the intercept that matches
        the mean response. It is fixed, because Bambi shifts the intercept after sampling, and would then
        evaluate a prior that read it at the wrong value.
    """
    if not is_model(model):
        raise TypeError(
            f"model must be a bambi.Model, not a {type(model).__name__}. For PyMC, use replace_prior."
        )
    import bambi

    refuse_joint(divergence, "set_bambi_priors")
    family, nuisance = _family(model)
    component = model.parameters[model.family.likelihood.parent]
    available = component.group_specific_terms
    names = list(available) if terms is None else [terms] if isinstance(terms, str) else list(terms)
    if not names or not set(names) <= set(available):
        raise ValueError(f"terms must name group-level terms, and the model has {list(available) or 'none'}.")

    response = np.asarray(model.response_term.data, dtype=float)
    trials = {"trials": response[:, 1]} if family == "binomial" else {}
    shown = {"kappa": str(as_kappa_prior(kappa_prior))}
    if family == "normal":
        offset = 0.0
    else:
        offset = _matching_offset(family, response, component) if offset is None else offset
        shown["offset"] = f"{float(offset):.4g}" if np.ndim(offset) == 0 else "by row"

    priors = {}
    for name in names:
        term = available[name]
        v = np.asarray(term.predictor, dtype=float).reshape(len(response), -1) ** 2
        arguments = {"family": family, "offset": offset, **trials}
        builder = _Builder(
            v, arguments, nuisance, _Source(model.parameters.get(nuisance)), kappa_prior, divergence
        )
        for ref in builder.references(1.0):
            Density.of(ref, "sd", kappa_prior, divergence)
        sd = bambi.Prior("PredCP", dist=builder, **shown)
        priors[name] = bambi.Prior("Normal", mu=0, sigma=sd, noncentered=term.prior.noncentered)
    model.set_priors(priors)


class _Source:
    """A parameter of the Bambi model. Bambi copies priors deeply, but later changes to this must be seen."""

    def __init__(self, parameter: Any) -> None:
        self.parameter = parameter

    def value(self) -> Any:
        if isinstance(self.parameter.prior, int | float):
            return self.parameter.prior
        return pm.modelcontext(None)[self.parameter.alias or self.parameter.name]

    def __deepcopy__(self, memo: dict[int, Any]) -> "_Source":
        return self


@dataclass(frozen=True, eq=False)
class _Builder:
    """What Bambi calls, inside its PyMC model, at every `build()`."""

    v: np.ndarray
    arguments: dict[str, Any]
    nuisance: str | None
    source: _Source
    kappa_prior: Any
    divergence: str

    def references(self, nuisance: Any) -> list[GLM]:
        extra = {self.nuisance: nuisance} if self.nuisance else {}
        return [GLM.from_variance(column, **self.arguments, **extra) for column in self.v.T]

    def __call__(self, name: str, dims: Any = None, **shown: Any) -> TensorVariable:
        references = self.references(self.source.value() if self.nuisance else None)
        options = {"on": "sd", "kappa_prior": self.kappa_prior, "divergence": self.divergence}
        if len(references) == 1:
            return PredCP(name, references[0], dims=dims or None, **options)
        sds = [PredCP(f"{name}_{i}", ref, **options) for i, ref in enumerate(references)]
        return pm.Deterministic(name, pm.math.stack(sds), dims=dims)


def _family(model: Any) -> tuple[str, str | None]:
    likelihood, response = model.family.likelihood, model.response_term
    key = likelihood.name, model.family.link[likelihood.parent].name
    if key not in _FAMILIES or likelihood.dist is not None:
        known = ", ".join(f"{name} ({link})" for name, link in _FAMILIES)
        raise ValueError(f"model has a {key[0]} likelihood with the {key[1]} link. PredCP covers {known}.")
    if response.is_censored or response.is_truncated or response.is_constrained or response.is_weighted:
        raise ValueError(
            "model has a censored, truncated or weighted response, whose κ PredCP does not know."
        )
    family, nuisance = _FAMILIES[key]
    if nuisance in model.conditional_parameters:
        raise ValueError(
            f"model has a formula for {nuisance}. Build it, and use replace_prior on backend.model."
        )
    return family, nuisance


def _matching_offset(family: str, response: np.ndarray, component: Any) -> Any:
    """Half a count keeps the intercept finite when no event, or every event, was seen."""
    known = sum(np.squeeze(term.data) for term in component.offset_terms.values())
    rows = np.broadcast_to(known, len(response))
    if family not in ("bernoulli", "binomial"):
        return known + np.log(response.sum() or 0.5) - special.logsumexp(rows)
    successes, trials = response.T if family == "binomial" else (response, np.ones(len(response)))
    seen, reach = np.clip(successes.sum(), 0.5, trials.sum() - 0.5), 50 + np.abs(rows).max()
    return known + optimize.brentq(lambda a: trials @ special.expit(a + rows) - seen, -reach, reach)
