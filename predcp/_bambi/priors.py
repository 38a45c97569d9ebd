"""Give each scale of a Bambi model a PredCP prior."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from predcp._backend import inputs
from predcp._backend.graphs import evaluate
from predcp._backend.ops import Refusal, at_centre, broadcast
from predcp._bambi import rebuilt
from predcp._bambi.builder import SdBuilder
from predcp._bambi.conditional import explained
from predcp._bambi.fit import is_model
from predcp._bambi.kept import slope_warnings, why_kept
from predcp._bambi.marks import OwnPrior
from predcp._bambi.scales import Scaled, scaled_terms
from predcp._description import HierarchicalScale, Likelihood
from predcp._priors.density import Density
from predcp._priors.kappa import as_kappa_prior
from predcp._pymc.implied import implied_sd
from predcp._pymc.read import read
from predcp._pymc.replace import components
from predcp._reference.component import Component, log, refuse_joint


def set_bambi_priors(
    model: Any,
    terms: str | Iterable[str] | None = None,
    *,
    kappa_prior: Any = None,
    divergence: str = "kl",
    offset: Any = None,
) -> None:
    """Give the sd of each group-level or `hsgp()` term a PredCP prior, in place, as `set_priors` does.

    All else that was said about a term stays. The prior is conditional on the likelihood's other parameters,
    such as `sigma`. A term with several columns has an sd, and a prior, for each. The sds implied are logged.

    Parameters
    ----------
    terms : one name or several, such as "1|county", or "sigma_1|county" in a formula for `sigma`
        The default is every such term, in all the formulas, but for those whose priors you have set.
    kappa_prior, divergence
        As for `PredCP`, but not `"joint"`.
    offset : a number or one per row; for a softmax, one per class or a table of rows by classes
        The predictor of the reference, for the terms of the main formula if any is chosen. The default is the
        formula's offset plus the intercept that matches the mean response. Where that would depend on another
        parameter, as it does on cutpoints, the default is the rest of the predictor.
    """
    if not is_model(model):
        raise TypeError(
            f"model must be a bambi.Model, not a {type(model).__name__}. For PyMC, use replace_prior."
        )
    refuse_joint(divergence, "set_bambi_priors")
    chosen, mark = _chosen(model, terms), OwnPrior(as_kappa_prior(kappa_prior), divergence)
    with_offset = [x for x in chosen if x.parameter.is_parent] or chosen
    kept = {x: reason for x in chosen if (reason := why_kept(model, x, "terms" if terms is None else None))}
    chosen, priors, made = [x for x in chosen if x not in kept], dict[Scaled, Any](), []
    for scaled, scale in zip(chosen, _read(model, chosen, mark) if chosen else [], strict=True):
        with explained(scaled.term.name, "the sd of "):
            own = replace(mark, offset=offset) if scaled in with_offset else mark
            made.append(sd := _sd(model, scaled, scale, own))
            sd.auto_scale = terms is None  # If it was named, it is the user's own from now on.
            priors[scaled] = scaled.with_scale(sd)
    if any(isinstance(sd.dist, OwnPrior) for sd in made):
        _set(trial := rebuilt.copy_of(model), priors)
        trial.build()  # A refusal must leave the model as it was.
        rebuilt.adopt(model)
    _set(model, priors)
    for scaled, reason in kept.items():
        inputs.warn(f"{scaled.name!r} keeps its prior, because {reason}.")
    for message in slope_warnings(chosen):
        inputs.warn(message)
    if terms is None:
        _warn_of_horseshoes(model)


def _set(model: Any, priors: dict[Scaled, Any]) -> None:
    """Do as `set_priors` does, but leave Bambi's record of which priors the user set."""
    for scaled, prior in priors.items():
        model.parameters[scaled.parameter.name].terms[scaled.key].prior, model.built = prior, False


def _chosen(model: Any, terms: str | Iterable[str] | None) -> list[Scaled]:
    available = list(scaled_terms(model))
    by_name = {name: x for x in available for name in (x.term.alias, x.term.name) if name}
    names = list(by_name) if terms is None else [terms] if isinstance(terms, str) else list(terms)
    if not names or not set(names) <= set(by_name):
        known = [x.term.name for x in available] or "none"
        raise ValueError(f"terms must name group-level or hsgp() terms, and the model has {known}.")
    return [x for x in available if x in map(by_name.get, names)]


def _sd(model: Any, scaled: Scaled, scale: HierarchicalScale, mark: OwnPrior) -> Any:
    """Return the `bambi.Prior` for the term's scale."""
    import bambi

    likelihood, shown = scale.effects[0].likelihood, {"kappa": str(mark.kappa_prior)}
    if not likelihood.family.needs_offset:
        mark = replace(mark, offset=None)
    else:
        mark = replace(mark, offset=_offset(likelihood, scaled, mark.offset))
        shown["offset"] = _in_words(mark.offset)
    each, y = components(scale, [], [mark.offset], mark.divergence), likelihood.y
    for component in each:
        Density.of(component, "sd", mark.kappa_prior, mark.divergence)
    if implied := "; ".join(implied_sd(x, mark.kappa_prior, mark.divergence, y) for x in each).strip("; "):
        shown["implies"] = implied
    found = f"{scaled.term.name}: PredCP on the {scale.on}, {likelihood.family.name} family"
    log.info("%s", f"{found}; the sd has {implied}" if implied else found)
    return bambi.Prior("PredCP", dist=_builder(model, scaled, scale, each, mark) or mark, **shown)


def _read(model: Any, chosen: list[Scaled], mark: OwnPrior) -> list[HierarchicalScale]:
    """Read one trial build, in which the scale of each chosen term has a plain prior."""
    import bambi

    trial, stand_ins = rebuilt.copy_of(model), [replace(mark) for _ in chosen]
    for scaled, stand_in in zip(chosen, stand_ins, strict=True):
        with explained(scaled.term.name, "the sd of "):
            prior = scaled.with_scale(bambi.Prior("StandIn", dist=stand_in))
        _set(trial, {scaled: prior})
    trial.potentials = None
    with explained(chosen[0].term.name, "the sd of "):
        try:
            built, marks = rebuilt.unedited(trial)
        except NotImplementedError as error:
            raise Refusal(f"Bambi cannot build it ({error})") from None
    names = {x: name for name, x in marks.items() if isinstance(x, OwnPrior)}
    description, scales = read(built, [names[x] for x in stand_ins], jointly=False, terms=False), []
    for scaled, stand_in in zip(chosen, stand_ins, strict=True):
        with explained(scaled.term.name, "the sd of "):
            scales.append(description.scale(names[stand_in]))
    return scales


def _offset(likelihood: Likelihood, scaled: Scaled, given: Any) -> Any:
    """Return the offset given, or that of the mean response unless the family's parameters move it."""
    if given is not None:
        return likelihood.offset([], given)
    known = sum(np.squeeze(term.data) for term in scaled.parameter.offset_terms.values())
    family = likelihood.family.mapped(lambda x: broadcast(x, likelihood.shape).ravel()).checked()
    centres = [evaluate(at_centre(x)) for x in family._symbols()]
    try:
        first, second = (
            family._bind(values).matching_offset(likelihood.y, known)
            for values in (centres, [0.7 * x + 0.1 for x in centres])
        )
    except NotImplementedError:  # The predictor does not move the mean.
        return None
    return first if np.allclose(first, second, rtol=0, atol=1e-6) else None


def _in_words(offset: Any) -> str:
    if offset is None:
        return "the rest of the predictor"
    return f"{float(offset):.4g}" if np.ndim(offset) == 0 else "by row"


def _builder(
    model: Any, scaled: Scaled, scale: HierarchicalScale, each: list[Component], mark: OwnPrior
) -> SdBuilder | None:
    """Return a builder if the prior reads only the likelihood's parameters, under the family's own names."""
    family, sources = scale.effects[0].likelihood.family, dict(model.marginal_parameters)
    same_names = family.bambi == model.family.likelihood.name and sources.keys() <= family.parameters.keys()
    usual = (
        len(model.conditional_parameters) == 1 and not scaled.is_hsgp and model.family.likelihood.dist is None
    )
    if not (same_names and usual and scale.on == "sd" and len(scale.shape) < 2):
        return None
    # The trial model's variables must not outlive it.
    each = [replace(x, family=x.family.with_parameters(dict.fromkeys(sources, np.float64(1)))) for x in each]
    if any(x.is_random for x in each) or (family.needs_offset and mark.offset is None):
        return None
    return SdBuilder(each, sources, mark.kappa_prior, mark.divergence)


def _warn_of_horseshoes(model: Any) -> None:
    for parameter in model.conditional_parameters.values():
        for term in parameter.common_terms.values():
            if term.prior.name == "Horseshoe":
                inputs.warn(f"The scales of {term.name!r} keep their priors, which Bambi's Horseshoe fixes.")
