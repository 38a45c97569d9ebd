"""Give a regression all its priors: the intercept, the coefficients, the noise and the cutpoints.

`selection` finds the terms whose priors can be set, `predictor` makes those priors, and `noise` makes that of
the dispersion. A predictor's coefficients share one scale, which joins the hierarchical ones in its budget.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy import sparse

from predcp._backend import xp
from predcp._backend.graphs import known_shape, parents
from predcp._blocks.independent import Independent
from predcp._description import Description, HierarchicalScale, Likelihood, LinearMap, ScaledEffects
from predcp._likelihood.links import CLOGLOG, LOGIT, PROBIT
from predcp._priors.kappa.half_t import R2OfSpread
from predcp._priors.regression.standardising import INTERCEPT
from predcp._pymc.editing import Free, moved, redefine, redefined
from predcp._pymc.names import element_names, unused_name
from predcp._pymc.plans import Plan
from predcp._pymc.read import fit_without_effects
from predcp._pymc.regression.noise import Dispersion, Noise, base_of, dispersion_of, noise_of
from predcp._pymc.regression.predictor import Predictor
from predcp._pymc.regression.renewal import coefficient_scales, mark
from predcp._pymc.regression.selection import Selection, bare_variable
from predcp._pymc.supports import is_positive

_R2 = 1.0, 2.0
"""S/(S + u²) is Beta(1, 2), where S is the variance that all the terms add."""
_EVEN_ODDS = 2.0
"""A yes or no at even odds says as much of the log odds as a measurement with this sd."""
_DRAWS = 4000


@dataclass(frozen=True)
class Regression:
    """These are the new priors of a model, in the variables of its description."""

    selection: Selection
    predictors: dict[str, Predictor] = field(default_factory=dict)
    noises: dict[str, Noise] = field(default_factory=dict)
    """They go by the name of the observed variable."""
    scales: dict[str, str] = field(default_factory=dict)
    """These name the scale of each predictor's coefficients."""

    @classmethod
    def of(
        cls, model: pm.Model, description: Description, kept: Collection[str], terms_are_variables: bool
    ) -> "Regression":
        """Plan the priors, and add the scales of the coefficients to the model, with placeholders."""
        fit = cache(lambda: fit_without_effects(self._without_old_priors(), description, 0))
        self = cls(Selection(model, description, kept, terms_are_variables, fit))
        mains = (x for x in description.likelihoods.values() if not x.family.predicts)
        dispersions = {x.name: dispersion_of(x) for x in mains}
        for name, dispersion in dispersions.items():
            if dispersion and (noise := noise_of(dispersion)) and self._is_own(noise.variable):
                self.noises[name] = noise
        self._settle_noises()
        for x in description.likelihoods.values():
            self._add(x, dispersions.get(x.name) if x.family.predicts else None)
        with_slopes = [label for label, x in self.predictors.items() if x.has_slopes]
        for label in with_slopes:
            stem = "coefficients_sd" if len(with_slopes) == 1 else f"{model.name_of(label)}_coefficients_sd"
            if model.name_for(stem) not in coefficient_scales(model):
                model.register_rv(pm.HalfNormal.dist(), stem := unused_name(model, stem))
            self.scales[label] = model.name_for(stem)
        return self

    @property
    def names(self) -> list[str]:
        """Name the variables outside the budgets whose priors are set."""
        found = [name for x in self.predictors.values() for name in x.names]
        return [*found, *dict.fromkeys(x.variable.name for x in self.noises.values())]

    @property
    def unread(self) -> dict[str, str]:
        """Say why each other term keeps its prior."""
        return {name: x for name, x in self.selection.reasons.items() if name not in self.names}

    @property
    def left(self) -> dict[str, str]:
        """Say why each other variable does, unless it is hierarchical or was to be kept."""
        x = self.selection
        settled = {*self.names, *self.scales.values(), *x.hierarchical, *x.kept, *x.reasons}
        return {y.name: _why_left(y, x.description) for y in x.model.free_RVs if y.name not in settled}

    def with_scales(self, is_on_kappa: bool) -> Description:
        """Return the description with the coefficients' scales. Each adds its square to every row."""
        description = self.selection.description
        likelihoods, scales = dict(description.likelihoods), dict(description.scales)
        for label, x in likelihoods.items():
            has_cutpoints = hasattr(base := base_of(x.family), "cutpoints")
            # On κ, its parameters read coefficients, whose prior cannot read them in turn. And a fixed offset
            # needs fixed cutpoints, since free ones take up the means of the columns.
            is_fixed = label in self.predictors and not parents([pt.as_tensor(getattr(base, "sigma", 1.0))])
            if (has_cutpoints and (is_on_kappa or is_fixed)) or (is_on_kappa and x.family.predicts):
                likelihoods[label] = replace(x, family=x.family.at_start(x.y))
        for label, name in self.scales.items():
            ones = sparse.csr_array(np.ones(((x := likelihoods[label]).rows, 1)))
            one = LinearMap(pt.scalar(), Independent((1,)), ones, np.zeros((1, 1), int))
            effects = ScaledEffects(x, (one,), (np.zeros(1, int),), 1)
            scales[name] = HierarchicalScale(name, "sd", (), (x.name,), frozenset([name]), (effects,))
        return replace(description, likelihoods=likelihoods, scales=scales)

    def offset(self, likelihood: Likelihood) -> Any:
        """Return the offset of κ, as a user would give it. It is that of the model with only an intercept."""
        if (x := self.predictors.get(likelihood.label)) is None:
            return None
        offset, width = x.known if x.offset is None else x.offset, x.joint.width
        if classes := getattr(base_of(likelihood.family), "classes", 0):
            return np.pad(offset.reshape(-1, width)[:, : classes - 1], [(0, 0), (1, 0)])
        return offset if (offset != offset[0]).any() else offset[0]

    def default(self, plan: Plan) -> Plan:
        """Put the prior on the terms' variance, beside a fixed spread.

        Beside the noise, it would inflate that wherever the terms explain nearly everything.
        """
        if plan.label not in self.predictors or not (spread := plan.spread):
            return plan
        x, value, name = self.predictors[plan.label], spread.value, spread.name
        if plan.label not in self.scales:  # It has only hierarchical effects, and they keep their default.
            own = (y.block for y in x.effects if plan.label in y.maps)  # A walk's start is an intercept.
            if name or x.joint.has_intercept or not all(isinstance(y, Independent) for y in own):
                return plan
            value = (value**2 + x.distance**2) ** 0.5
            return plan._replace(spread=spread._replace(value=value, source="outcome"))
        family = x.likelihood.family
        if not name:  # It has one predictor.
            value = value if xp.is_symbolic(value) else x.spread
            if family.link in (LOGIT, PROBIT, CLOGLOG) and base_of(family).name != "beta":
                value = _EVEN_ODDS * value
            if not x.joint.has_intercept:  # The coefficients must reach y from zero.
                value, spread = (value**2 + x.distance**2) ** 0.5, spread._replace(source="outcome")
            name = "the noise" if xp.is_symbolic(value) else f"an sd of {value:.3g}"
        return plan._replace(spread=spread._replace(value=value, prior=R2OfSpread(*_R2, name)))

    def write(self) -> None:
        """Put the priors into the model, in place, once its budgets are there."""
        model, log = self.selection.model, pm.distributions.transforms.log
        found = {x.variable.name: Free(x.prior(), None if x.is_log else log) for x in self.noises.values()}
        for label, predictor in self.predictors.items():
            found |= predictor.priors(model[self.scales[label]] if label in self.scales else None)
        for x in found.values():
            x.variable.owner.inputs = [moved(y, model) for y in x.variable.owner.inputs]
        redefine(model, {model[name]: x for name, x in found.items()})
        mark([model[name] for name in found], [model[name] for name in self.scales.values()])
        for label, predictor in self.predictors.items():
            for name, facts in predictor.facts():
                model[name].tag.regression = facts | {"scale": self.scales.get(label)}
        for noise in self.noises.values():
            model[noise.variable.name].tag.noise = {"spread": noise.spread, "is_log": noise.is_log}

    def figures(
        self, scales: Mapping[str, np.ndarray], levels: np.ndarray
    ) -> Iterator[tuple[str, str, str, np.ndarray]]:
        """Yield each element's variable, label, role and quantiles, given values of the scales."""
        model = self.selection.model
        for label, x in self.predictors.items():
            values = scales[self.scales[label]] if label in self.scales else np.ones(1)
            for name, roles, draws in x.draws(np.quantile(values, (np.arange(_DRAWS) + 0.5) / _DRAWS)):
                rows = zip(element_names(model, name), roles, np.quantile(draws, levels, 0).T, strict=True)
                yield from ((name, *row) for row in rows if row[1])
        for noise in self.noises.values():
            for label in element_names(model, name := noise.variable.name):
                yield name, label, "noise", noise.quantiles(levels)

    def _add(self, likelihood: Likelihood, dispersion: Dispersion | None) -> None:
        selection, noises = self.selection, {x.variable for x in self.noises.values()}
        if likelihood.family.predicts and noises.issuperset(parents([likelihood.predictor])):
            return
        cutpoints = getattr(base_of(likelihood.family), "cutpoints", None)
        cutpoints = bare_variable(cutpoints) if xp.is_symbolic(cutpoints) else None
        cutpoints = cutpoints if cutpoints is not None and self._is_own(cutpoints) else None
        effects = [x for name, x in selection.description.terms.items() if name in selection.hierarchical]
        x = Predictor(likelihood, selection.columns(likelihood), effects, cutpoints, dispersion)
        if x.offset is None and any(INTERCEPT in y.term for y in x.joint.conditionals):
            reason = f"no typical value is known for {likelihood.family.predicts} in this family"
            selection.reasons.update(dict.fromkeys(x.names, reason))
        elif x.names or (not likelihood.family.predicts and self._has_more_to_set(likelihood)):
            self.predictors[likelihood.label] = x

    def _without_old_priors(self) -> pm.Model:
        """Return a copy in which what is to be set has Cauchy tails, so that a fit follows y in any units."""
        model, vague = self.selection.model, {}
        for name in [*self.selection.replaceable(), *(x.variable.name for x in self.noises.values())]:
            x = model[name]
            transform = (
                pm.distributions.transforms.log if is_positive(x, model.rvs_to_transforms[x]) else None
            )
            centre = 1.0 if transform else 0.0
            vague[x] = Free(pm.Cauchy.dist(centre, 1, shape=known_shape(x), dtype=x.dtype), transform)
        return redefined(model, vague)

    def _has_more_to_set(self, likelihood: Likelihood) -> bool:
        """Say whether a predictor whose terms all keep their priors has scales, or terms and a noise."""
        description = self.selection.description
        reached = (y.likelihood.label for x in description.scales.values() for y in x.effects)
        has_terms = any(likelihood.label in x.maps for x in description.terms.values())
        return likelihood.label in reached or (has_terms and likelihood.name in self.noises)

    def _settle_noises(self) -> None:
        """Drop each that is more than a noise. One that several outcomes share gets the widest prior."""
        model, reasons = self.selection.model, self.selection.reasons
        readers = {y.name: parents(y.owner.inputs) for y in model.observed_RVs}
        readers |= {y.name: parents([y]) for y in model.potentials}
        for variable in dict.fromkeys(x.variable for x in self.noises.values()):
            own, x = (
                {name: y for name, y in self.noises.items() if y.variable is variable},
                model[variable.name],
            )
            widest = max(own.values(), key=lambda y: y.quantiles(np.array([0.5]))[0] * np.sign(y.slope))
            if others := [name for name, found in readers.items() if x in found and name not in own]:
                reasons[x.name] = f"{others[0]!r} reads it too, and not as its noise"
            elif not widest.keeps_support(model.rvs_to_transforms[x]):
                reasons[x.name] = (
                    "its prior has bounds, or a transform, that a prior for noise would not keep"
                )
            for name, noise in own.items():
                if x.name in reasons:
                    del self.noises[name]
                elif len(own) > 1:  # Each still reads its own sd off the variable.
                    ratio = np.exp((widest.shift - noise.shift) / noise.slope)
                    self.noises[name] = noise._replace(
                        spread=ratio * widest.spread ** (widest.slope / noise.slope)
                    )

    def _is_own(self, x: TensorVariable) -> bool:
        """Say whether a family's parameter has a prior of its own, and is no term of a main predictor."""
        selection, description = self.selection, self.selection.description
        labels = description.terms[x.name].maps if x.name in description.terms else ()
        in_main = any(not description.likelihoods[label].family.predicts for label in labels)
        is_taken = x.name in selection.hierarchical or any(
            y.partition("[")[0] == x.name for y in selection.kept
        )
        return not (is_taken or in_main or parents(x.owner.inputs))


def _why_left(variable: TensorVariable, description: Description) -> str:
    name, likelihoods = variable.name, description.likelihoods.values()
    if name.endswith("_unobserved"):
        return "it stands for missing values"
    parameters = (y for x in likelihoods if not x.family.predicts for y in parents(x.family._symbols()))
    if any(x.name == name for x in parameters):
        if parents(variable.owner.inputs):
            return "its prior reads other variables"
        return "it is a parameter of the family, and not its noise alone"
    if reason := description.reasons("term").get(name):
        return reason
    if any(name in x.variables for x in likelihoods):
        return "it shapes other terms, and is not one itself"
    return "it is in no linear predictor that could be read"
