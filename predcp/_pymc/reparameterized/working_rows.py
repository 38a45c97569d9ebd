"""Give the pilot the working score and weight of each row of a predictor, at any η."""

from collections.abc import Callable

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy import special

from predcp._backend import Array
from predcp._backend.graphs import evaluate
from predcp._backend.ops import Refusal
from predcp._blocks.dense import picked
from predcp._description import Likelihood
from predcp._likelihood.links import IDENTITY
from predcp._likelihood.second_parameter import SecondParameter
from predcp._likelihood.wrapper import Wrapper
from predcp._pymc.reparameterized.nuisance import NODES, WEIGHTS, Nuisance, sample_of_rows
from predcp._pymc.reparameterized.probing import are_equal

_IMAGINARY = 0.25
"""Imaginary data at the null model, with this much information in all, keep a separable fit finite."""
_LARGEST_EFFECT = 30.0
_TYPICAL = 16
"""This many rows stand for a parameter of the family that differs between them."""
_STEP = 0.02
"""This is the step of a finite difference, in a logit, a log or a row's sd."""
_INVERSES: list[tuple[Array, Array]] = [
    (pt.exp, np.exp),
    (pt.sigmoid, special.expit),
    (pt.as_tensor, np.array),
]


class WorkingRows:
    """This holds the state of the fit: `eta`, its posterior sd, and the `nuisance` parameters."""

    def __init__(self, likelihood: Likelihood, offset: np.ndarray) -> None:
        self.likelihood, self.y = likelihood, np.ravel(evaluate(likelihood.observed)).astype(float)
        self.nuisance = Nuisance(likelihood, self.y)
        family, self.linear = self.nuisance.family, likelihood.family.link is IDENTITY
        self.counts = np.isfinite(offset) & (np.broadcast_to(family.per_trial()[1], offset.shape) > 0)
        self.offset = np.where(self.counts, offset, 0.0)
        self.power = family.link.power
        self.unit = abs(self.power) * np.mean(family.matching_offset(self.y, 0.0)) if self.power else 1.0
        """Under a nonlinear link, this change in η is like one of 1 in a log or a logit."""
        self.imaginary_weights = (
            self.counts * (not self.linear) * _IMAGINARY / self.counts.sum() / self.unit**2
        )
        self.eta_sd: Array = 0.0
        self.given: dict[str, tuple[WorkingRows, Callable[[np.ndarray], np.ndarray]]] = {}
        """These are the parameters that another predictor sets."""

        gaps = (self.y - self.offset)[self.counts]
        self.largest_effect = (
            (np.sqrt(np.mean(gaps**2)) or 1.0) if self.linear else _LARGEST_EFFECT * self.unit
        )
        self.first_sd = (np.std(gaps) or 1.0) if self.linear else 0.5 * self.unit
        self.eta = self.null = self._null() * self.counts

    def _null(self) -> np.ndarray:
        known = np.where(self.counts | self.linear, self.offset, -1e3) * (not self.power)
        null = self.nuisance.family.matching_offset(self.y, known)
        if self.linear or self.nuisance.cutpoints is not None:
            self.nuisance.start(null * self.counts, self.counts)
        return null

    def share_of_step(self, step: np.ndarray) -> float:
        """Return how much of a step in η may be taken at once. Under a power link, η must stay positive."""
        longest = np.inf if self.nuisance.family.quadratic else 4 * self.first_sd
        longest = np.fmin(longest, self.eta / 2) if self.power else longest
        return 1 / max(1.0, np.abs(step / longest)[self.counts].max())

    def move(self, eta: np.ndarray, sd: np.ndarray) -> None:
        self.eta, self.eta_sd = eta, sd if self.linear else np.minimum(sd, eta / 4 if self.power else 2)

    def weights(self) -> np.ndarray:
        return self._averaged(self._information) + self.imaginary_weights

    def score(self) -> np.ndarray:
        return self._averaged(self._score) - self.imaginary_weights * (self.eta - self.null)

    def sides(self) -> np.ndarray:
        """Return 1 where a row would have η as high as can be, −1 where as low, and otherwise 0."""
        if self.power:  # No effect can run off without taking the mean to zero or to infinity.
            return np.zeros(len(self.y))
        ends = (
            self.nuisance.family.residual(self.y, np.full(len(self.y), x))
            for x in (-_LARGEST_EFFECT, _LARGEST_EFFECT)
        )
        return np.nan_to_num(sum(map(np.sign, ends))) / 2 * self.counts * (not self.linear)

    def refit(self, used: float) -> float:
        """Fit the nuisance, given the effects' degrees of freedom. Return the change in log information."""
        before, count = self.nuisance.family, self.counts.sum()
        self.nuisance.set({name: inverse(other.eta) for name, (other, inverse) in self.given.items()})
        self.nuisance.fit(self.eta, self.eta_sd, self.counts, max(count - used, count / 20))
        if self.nuisance.family is before:
            return 0.0
        change = self.nuisance.family.log_information(self.eta) - before.log_information(self.eta)
        return np.nanmean(abs(change) * self.counts)

    def noise_factor(self) -> Array:
        """Return the pilot's information over that at the family's parameters θ, as Π (θ / θ_pilot)^power."""
        family, rows, logs = self.nuisance.family, sample_of_rows(self.counts, _TYPICAL), []
        for name in self.nuisance.random:
            then, now = family.parameters[name], self.likelihood.family.parameters[name]
            lower = family.with_parameters({name: then * np.exp(-_STEP)})
            power = np.log(self._total(lower) / self._total(family)) / _STEP
            then = then[rows] if np.ndim(then) else then
            if abs(power) > 0.05 and np.all(then > 0):
                logs.append(power * (pt.mean(_log_size(self._picked(now, rows))) - np.mean(np.log(then))))
        return pt.exp(pt.add(*logs)) if logs else 1.0

    def _picked(self, x: TensorVariable, rows: np.ndarray) -> TensorVariable:
        return picked(x, np.unravel_index(rows, self.likelihood.shape or (1,))).astype(float)

    def _total(self, family: Array) -> float:
        return np.sum(np.exp(family.log_information(self.eta)) * self.counts)

    def _averaged(self, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Averaging over the posterior of η finds the posterior's mean, and not its mode."""
        if self.linear or not np.ndim(self.eta_sd):
            found = function(self.eta)
        else:
            found = WEIGHTS @ [function(self.eta + x * self.eta_sd) for x in NODES]
        # A softmax has a row for each pair of classes, with the information of a whole observation.
        return np.where(self.counts, found, 0.0) / self.nuisance.family.rows_per_observation

    def _score(self, eta: np.ndarray) -> np.ndarray:
        return self.nuisance.family.score(self.y, eta)

    def _information(self, eta: np.ndarray) -> np.ndarray:
        """A row that was censored, or may be a structural zero, says less than one is expected to."""
        expected = np.exp(self.nuisance.family.log_information(eta))
        if not isinstance(self.nuisance.family, Wrapper):
            return expected
        step = np.minimum(0.5 / np.sqrt(expected), eta / 10 if self.power else self.first_sd)
        return np.fmax((self._score(eta - step) - self._score(eta + step)) / (2 * step), expected / 10)


class SecondParameterRows(WorkingRows):
    """The score of a second parameter, such as log σ, is the slope of the main family's density."""

    def __init__(self, likelihood: Likelihood, offset: np.ndarray, main: WorkingRows) -> None:
        self.main, self.name = main, str(likelihood.family.predicts)
        super().__init__(likelihood, offset)
        self.nuisance.random = []

    def _null(self) -> np.ndarray:
        if (value := self.main.nuisance.family.parameters.get(self.name)) is None:
            raise Refusal(f"the predictor of its {self.name} cannot be read")
        return self.offset + np.mean((np.log(value) - self.offset)[self.counts])

    def sides(self) -> np.ndarray:
        return np.zeros(len(self.y))

    def _score(self, eta: np.ndarray) -> np.ndarray:
        return (self._density(eta + _STEP) - self._density(eta - _STEP)) / (2 * _STEP)

    def _information(self, eta: np.ndarray) -> np.ndarray:
        bend = 2 * self._density(eta) - self._density(eta + _STEP) - self._density(eta - _STEP)
        return np.maximum(bend, 0) / _STEP**2

    def _density(self, eta: np.ndarray) -> np.ndarray:
        return self.main.nuisance.log_density(self.main.eta, self.main.eta_sd, {self.name: np.exp(eta)})


def working_rows(likelihoods: list[Likelihood], offsets: list[np.ndarray]) -> list[WorkingRows]:
    """An observed variable's main predictor comes before its others."""
    found: list[WorkingRows] = []
    for likelihood, offset in zip(likelihoods, offsets, strict=True):
        siblings, base = [x for x in found if x.likelihood.name == likelihood.name], likelihood.family
        while isinstance(base, Wrapper):
            base = base.base
        is_second = isinstance(base, SecondParameter)
        found.append(
            SecondParameterRows(likelihood, offset, siblings[0])
            if is_second
            else WorkingRows(likelihood, offset)
        )
        for other in siblings:
            _connect(other, found[-1])
            _connect(found[-1], other)
        if is_second and likelihood.family.predicts not in siblings[0].given:
            raise Refusal(f"the predictor of its {likelihood.family.predicts} cannot be read")
    return found


def _connect(rows: WorkingRows, other: WorkingRows) -> None:
    """Find the parameters that are the other's η, or its inverse link."""
    for name in rows.nuisance.random:
        for of_graph, of_numbers in _INVERSES:
            if are_equal(rows.likelihood.family.parameters[name], of_graph(other.likelihood.predictor)):
                rows.given[name] = other, of_numbers
                rows.nuisance.set({name: of_numbers(other.eta)})


def _log_size(x: TensorVariable) -> TensorVariable:
    """Return log |x|, kept finite whatever the value, since the coordinates must be."""
    return pt.log(pt.sqr(x) + 1e-300) / 2
