"""Sort a model's variables into effects and the rest, draw from their priors, and fit them roughly."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from predcp._audit.simulation.fit import RoughFit
from predcp._audit.simulation.moves import Part, Setting
from predcp._audit.simulation.predictions import Outcome
from predcp._audit.simulation.variables import Variable, draw_priors
from predcp._backend.ops import shape_of
from predcp._description import Description
from predcp._likelihood.links import IDENTITY
from predcp._pymc.budget import BudgetRV
from predcp._pymc.distribution import PredCPRV
from predcp._pymc.read.candidates import apparent_effects
from predcp._pymc.read.frozen import FrozenModel
from predcp._pymc.read.simulated.conditionals import Conditionals
from predcp._pymc.read.simulated.start import start
from predcp._pymc.regression.renewal import is_marked
from predcp._report.blanks import reason_of

_FEW, _FEW_COEFFICIENTS = 10, 100
"""An array of more elements than this has one row, and keeps its prior in the fit."""


class Simulation:
    """This is a model that is ready to be measured.

    `scales` are the variables that have rows as scales already, and `starts` are values for some of those
    that give their effects a likely size. `parts` has all the variables but the effects.
    """

    def __init__(
        self,
        model: pm.Model,
        description: Description,
        scales: Collection[str],
        starts: Mapping[str, np.ndarray],
        seed: int,
    ) -> None:
        self.model, self.description, self._scales = model, description, scales
        self._frozen = FrozenModel(model, weighted=True)
        self._frozen.starts |= {name: pt.as_tensor(x) for name, x in starts.items()}
        self._conditionals = given = Conditionals(self._frozen, everything=True)
        self.variables = {x: Variable(given, x, self._is_effects(x), self._is_whole(x)) for x in given.free}
        self.joint_draws = draw_priors(self.variables.values(), point := start(given, [seed]), [seed])
        self.latent = [name for name, x in self.variables.items() if self._is_latent(x)]
        self.fit, self.why_no_fit = None, ""
        try:
            self.fit = RoughFit(self.variables, self.latent, point, np.random.default_rng(seed))
        except Exception as error:  # A model may hold any code, with or without a density or a gradient.
            self.why_no_fit = reason_of(error)
        outcomes = [Outcome(given, y, self._is_additive(y)) for y in given.observed]
        if self.fit and any(y.is_separated(self.fit.point) for y in outcomes):
            self.fit = None  # Only the priors bound the variables, so those are measured about their centres.
        self.setting = Setting(self.variables, outcomes, self.fit.point if self.fit else point, [seed])
        with_effects = self._with_effects(starts)
        self.parts = {
            name: self._split(x, with_effects) for name, x in self.variables.items() if not x.is_effects
        }

    def outcomes(self, name: str) -> list[Outcome]:
        """Return those that depend on a variable."""
        return [y for y in self.setting.outcomes if y.name in self._frozen.outcomes(self._frozen.free[name])]

    def potentials(self, name: str) -> list[str]:
        """Name those that read a variable, and are no likelihood."""
        return [
            key for key, x in self._conditionals.potentials.items() if name in self._conditionals.read_by([x])
        ]

    def _is_effects(self, name: str) -> bool:
        x, scales, free = self.model[name], self.description.scales.values(), self._frozen.free
        is_scale = name in self._scales or name in self.description.scales
        if is_scale or is_marked(x) or isinstance(x.owner.op, BudgetRV | PredCPRV):
            return False
        if any(name in y.variables for y in scales):
            return True
        is_many = bool(np.prod(shape_of(x)) > 1 or name.endswith("_unobserved"))
        scaled = (apparent_effects(free[y.name], self._frozen) for y in scales if y.simulated)
        return is_many and bool(
            self._conditionals.parents[name] or any(free[name] in these for these in scaled)
        )

    def _is_whole(self, name: str) -> bool:
        term = self.description.terms.get(name)
        is_linear = name in self._scales or (term is not None and term.role != "effects")
        return bool(np.prod(shape_of(self.model[name])) > (_FEW_COEFFICIENTS if is_linear else _FEW))

    def _is_latent(self, x: Variable) -> bool:
        """Return whether it must keep its prior in the fit, since the data could not pin it down."""
        is_many = x.is_whole or x.size > max(_FEW, sum(y.size for y in self._conditionals.data.values()) / 3)
        is_read = self._frozen.outcomes(x.graph) or self.potentials(x.name)
        return x.is_effects or (not x.is_improper and (is_many or not is_read))

    def _is_additive(self, name: str) -> bool:
        likelihood, y = self.description.likelihoods.get(name), np.ravel(self._conditionals.data[name])
        return (
            likelihood is not None and likelihood.family.link is IDENTITY and np.array_equal(likelihood.y, y)
        )

    def _with_effects(self, starts: Mapping[str, np.ndarray]) -> Setting:
        """Raise the sds that were fitted near zero, or what shapes their effects would seem not to matter."""
        setting = self.setting
        for name, value in starts.items():
            if self._is_sd(name) and (draws := self.variables[name].draws) is not None:
                fitted, likely = setting.point[name], np.minimum(value, np.median(draws, axis=0))
                if np.any(fitted < likely / 2):
                    setting = replace(setting, point=setting.moved(name, np.maximum(fitted, likely)))
        return setting

    def _split(self, x: Variable, with_effects: Setting) -> list[Part]:
        setting = self.setting if x.name in self.description.scales or x.support == "real" else with_effects
        return [
            Part(setting, x, i, self._is_sd(x.name)) for i in (range(x.size) if x.is_by_element else [None])
        ]

    def _is_sd(self, name: str) -> bool:
        """Return whether it is a scale whose effects vanish when it is zero."""
        return name in self.description.scales and self.description.scales[name].on in ("sd", "variance")
