"""PredCP priors for the group-level terms of a Bambi model."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from predcp._backend.graphs import interpreted
from predcp._backend.ops import Refusal
from predcp._bambi.fit import is_model
from predcp._bambi.rebuilt import unedited
from predcp._families import FAMILIES
from predcp._priors.density import Density
from predcp._priors.kappa import KappaPrior, as_kappa_prior
from predcp._pymc.distribution import PredCP
from predcp._pymc.implied import implied_sd
from predcp._pymc.reader.scale import Reading
from predcp._reference.component import Component, log, refuse_joint
from predcp._reference.design import Design
from predcp._storage import Stored


def set_bambi_priors(
    model: Any,
    terms: str | Iterable[str] | None = None,
    *,
    kappa_prior: Any = None,
    divergence: str = "kl",
    offset: Any = None,
) -> None:
    """Give the sd of each group-level term of a Bambi model a PredCP prior, in place, as `set_priors` does.

    All else that was said about a term stays. The prior is conditional on the likelihood's other parameters,
    such as `sigma`. A term with several columns has an sd, and a prior, for each. The sds implied are logged.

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
    _check_likelihood(model)
    kappa_prior, parent = as_kappa_prior(kappa_prior), model.parameters[model.family.likelihood.parent]
    available = parent.group_specific_terms
    names = list(available) if terms is None else [terms] if isinstance(terms, str) else list(terms)
    if not names or not set(names) <= set(available):
        raise ValueError(f"terms must name group-level terms, and the model has {list(available) or 'none'}.")

    known, priors = sum(np.squeeze(term.data) for term in parent.offset_terms.values()), {}
    for name in names:
        try:
            reading, designs = _read(model, available[name])
        except Refusal as reason:
            raise ValueError(
                f"Cannot replace the prior on the sd of {name!r}, because {reason}. Leave it out of terms."
            ) from None
        y, family = reading.observed(), reading.component(designs[0], 0.0).family
        shown, used = {"kappa": str(kappa_prior)}, 0.0
        if family.needs_offset:
            used = family.matching_offset(y, known) if offset is None else offset
            shown["offset"] = f"{float(used):.4g}" if np.ndim(used) == 0 else "by row"

        components = [reading.component(design, used) for design in designs]
        for component in components:
            Density.of(component, "sd", kappa_prior, divergence)
        if implied := "; ".join(implied_sd(x, kappa_prior, divergence, y) for x in components).strip("; "):
            shown["implies"] = implied
            log.info("%s: PredCP on the sd, %s family; the sd has %s", name, family.name, implied)
        sources = {key: model.parameters[key] for key in family.parameters if key in model.parameters}
        # The trial model's variables must not outlive it.
        family = family.with_parameters(dict.fromkeys(sources, np.float64(1)))
        components = [replace(x, family=family) if sources else x for x in components]
        sd = bambi.Prior("PredCP", dist=SdBuilder(components, sources, kappa_prior, divergence), **shown)
        priors[name] = _with_sd(available[name].prior, sd)
    model.set_priors(priors)


@dataclass(frozen=True, eq=False)
class SdBuilder(Stored):
    """What Bambi calls, inside its PyMC model, at every `build()`."""

    components: list[Component]
    sources: dict[str, Any]
    """Bambi's own objects for the family's parameters, whose priors and aliases may yet change."""
    kappa_prior: KappaPrior
    divergence: str

    def __call__(self, name: str, dims: Any = None, **shown: Any) -> TensorVariable:
        model, components = pm.modelcontext(None), self.components
        if values := {
            key: x.prior if isinstance(x.prior, int | float) else model[x.alias or x.name]
            for key, x in self.sources.items()
        }:
            components = [replace(x, family=x.family.with_parameters(values).checked()) for x in components]
        options = {"on": "sd", "kappa_prior": self.kappa_prior, "divergence": self.divergence}
        if len(components) == 1:
            return PredCP(name, components[0], dims=dims or None, **options)
        sds = [PredCP(f"{name}_{i}", component, **options) for i, component in enumerate(components)]
        return pm.Deterministic(name, pm.math.stack(sds), dims=dims)

    def __deepcopy__(self, memo: dict[int, Any]) -> "SdBuilder":
        """Bambi copies priors deeply, which would cut `sources` off from the model."""
        return self


def _check_likelihood(model: Any) -> None:
    likelihood, response = model.family.likelihood, model.response_term
    known = {(family.bambi, family.link.name): family for family in FAMILIES.values() if family.bambi}
    key = likelihood.name, model.family.link[likelihood.parent].name
    if key not in known or likelihood.dist is not None:
        covered = ", ".join(f"{name} ({link})" for name, link in known)
        raise ValueError(f"model has a {key[0]} likelihood with the {key[1]} link. PredCP covers {covered}.")
    if response.is_censored or response.is_truncated or response.is_constrained or response.is_weighted:
        raise ValueError(
            "model has a censored, truncated or weighted response, whose κ PredCP does not know."
        )
    for name in model.conditional_parameters.keys() & known[key].parameter_names():
        raise ValueError(f"model has a formula for {name}. Build it, and use replace_prior on backend.model.")


def _with_sd(prior: Any, sd: Any) -> Any:
    if prior.name != "Normal" and "sigma" not in prior.args:
        raise Refusal(f"its {prior.name} prior has no sigma")
    new = copy.copy(prior)
    new.args = {key: value for key, value in prior.args.items() if key != "tau"} | {"sigma": sd}
    return new


def _read(model: Any, term: Any) -> tuple[Reading, list[Design]]:
    """Read a trial build, in which the term's sds are one scale times a factor for each column."""
    import bambi

    made: list[TensorVariable] = []

    def stand_in(name: str, dims: Any = None) -> TensorVariable:
        made.extend([pm.HalfNormal(name), pm.HalfNormal(f"{name}_by_column", dims=dims or None)])
        return made[0] * made[1]

    trial, prior = copy.copy(model), term.prior
    term.prior, trial.potentials = _with_sd(prior, bambi.Prior("StandIn", dist=stand_in)), None
    try:
        built = unedited(trial)
    except NotImplementedError as error:
        raise Refusal(f"Bambi cannot build it ({error})") from None
    finally:
        term.prior = prior
    reading = Reading.all_of(built, made[0])[0]
    v, shape = interpreted(made[1:], [reading.designs()[0].v()]), made[1].shape.eval(mode="FAST_COMPILE")
    columns = [v(unit.reshape(shape))[0] for unit in np.eye(np.prod(shape, dtype=int))]
    for i, column in enumerate(columns):
        if not column.any():
            raise ValueError(
                f"Column {term.term.expr.labels[i]!r} of {term.name!r} is zero in every row, so its sd has "
                "no effect. If it is a level that no row has, drop it with .cat.remove_unused_categories()."
            )
    return reading, list(map(Design, columns))
