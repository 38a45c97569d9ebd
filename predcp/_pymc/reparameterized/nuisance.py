"""Fit a family's own parameters for the pilot, such as σ or the cutpoints, given η."""

from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy import optimize, special

from predcp._backend import Array
from predcp._backend.graphs import evaluate, interpreted, is_fixed
from predcp._backend.ops import at_centre, folded, known
from predcp._description import Likelihood
from predcp._families import Family
from predcp._likelihood.links import IDENTITY

NODES, WEIGHTS = np.sqrt(3) * np.array([-1, 0, 1]), np.array([1, 4, 1]) / 6
"""These make a three-point Gauss–Hermite rule."""
_FITTED = 1000
"""A search looks at this many rows at most."""
_SEARCHES = 6
"""The later steps of the pilot keep what the last search found."""


def sample_of_rows(counts: np.ndarray, most: int) -> np.ndarray:
    """Return the numbers of a fixed random sample of the rows that count."""
    rows = np.flatnonzero(counts)
    return rows if len(rows) <= most else np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


class Nuisance:
    """`family` has numbers for its fields, which start at the centre of their priors."""

    def __init__(self, likelihood: Likelihood, y: np.ndarray) -> None:
        def by_row(graph: TensorVariable) -> Array:
            x = np.where(np.isfinite(x := evaluate(at_centre(graph))) | is_fixed(graph), x, 1.0) * 1.0
            return np.ravel(x)[0] if x.size == 1 else np.broadcast_to(x, likelihood.shape).ravel()

        self.y, self.random = y, [name for name, x in likelihood.family.parameters.items() if not is_fixed(x)]
        family = likelihood.family.mapped(by_row)
        self._template = family._bind(map(known, family._symbols()))
        self.cutpoints = next(iter(self._template._symbols()), None)
        """This is their graph, if they are random. No other field is shared by the rows."""
        self.family = self._template.at_start(y)
        self.cuts = np.zeros(0) if self.cutpoints is None else self.family.cutpoints  # type: ignore[attr-defined]
        self.location = np.zeros(len(self.cuts))
        """The mean of the cutpoints with these weights acts as an intercept. The pilot keeps it at 0."""
        self._held: set[str] = set()
        if "psi" in self.random and self._density is None:  # It is a hurdle's, so the zeros give it.
            self.set({"psi": np.array((np.count_nonzero(y) + 0.5) / (len(y) + 1))})
        self._searches = 0

    def set(self, values: Mapping[str, np.ndarray]) -> None:
        """Hold these parameters at these values from now on."""
        if values:
            self.family = self.family.with_parameters(values)
            self._held.update(values)

    def start(self, eta: np.ndarray, counts: np.ndarray) -> None:
        """Fit at the null model. The data may be in any units, which a search would take long to find."""
        if (scales := [name for name in self.random if name != "psi"]) and self.family.link is IDENTITY:
            self._match(scales[-1], eta, counts, float(counts.sum()))
        if self.cutpoints is not None:
            self._search(self.random, eta, 0.0, counts)
            moved = [self._with(self.family.parameters, self.cuts + 1e-4 * x) for x in np.eye(len(self.cuts))]
            slopes = np.array(
                [(x.score(self.y, eta) - self.family.score(self.y, eta)) @ counts for x in moved]
            )
            self.location = slopes / slopes.sum()
            eta -= self.location @ self.cuts
            self._recentre()

    def fit(self, eta: np.ndarray, eta_sd: Array, counts: np.ndarray, freedom: float) -> None:
        names = [name for name in self.random if name not in self._held]
        if not names and self.cutpoints is None:
            return
        if (len(names) == 1 and type(self.family).score is Family.score) or self._density is None:
            self._match(names[-1], eta, counts, freedom)
        elif self._searches < _SEARCHES:
            self._search(names, eta, eta_sd, counts)
            self._recentre()

    def log_density(
        self, eta: np.ndarray, eta_sd: Array, changes: Mapping[str, Array], rows: Array = slice(None)
    ) -> np.ndarray:
        """Return each row's, averaged over a normal η, with some parameters or the "cuts" changed."""
        if self._density is None:
            raise NotImplementedError(f"the {self.family.name} family has no distribution")
        values = self.family.parameters | dict(changes)
        values["weights of rows"] = self.family.unweighted()[1]
        y, eta, eta_sd, *parameters, weights = (
            np.tile(np.broadcast_to(x, self.y.shape)[rows], len(NODES))
            for x in (self.y, eta, eta_sd, *(x for name, x in values.items() if name != "cuts"))
        )
        eta = eta + eta_sd * NODES.repeat(len(y) // len(NODES))
        (found,) = self._density(y, eta, values.get("cuts", self.cuts), *parameters)
        return WEIGHTS @ (weights * found).reshape(len(NODES), -1)

    @cached_property
    def _density(self) -> Callable[..., list[np.ndarray]] | None:
        y, eta, cuts = pt.dvector(), pt.dvector(), pt.tensor(shape=self.cuts.shape, dtype="float64")
        parameters = {name: pt.dvector() for name in self.family.parameters}
        # What is one fixed number stays so: a family may need to see that a bound is infinite.
        used = {
            name: x if name in self.random or np.ndim(value) else folded(pt.as_tensor(value))
            for (name, x), value in zip(parameters.items(), self.family.parameters.values(), strict=True)
        }
        try:
            distribution = self._with(used, cuts).distribution(eta)
        except NotImplementedError:
            return None
        logp = pm.logp(distribution, y.astype(distribution.dtype), warn_rvs=False)
        return interpreted([y, eta, cuts, *parameters.values()], [logp])

    def _with(self, parameters: Mapping[str, Array], cuts: Array) -> Family:
        return self._template._bind([cuts]).with_parameters(parameters)

    def _recentre(self) -> None:
        self.cuts = self.cuts - self.location @ self.cuts
        self.family = self._with(self.family.parameters, self.cuts)

    def _search(self, names: list[str], eta: np.ndarray, eta_sd: Array, counts: np.ndarray) -> None:
        """Maximise the likelihood, within a few factors of e. A probability moves on the scale of logits."""
        rows, now = sample_of_rows(counts, _FITTED), self.family.parameters
        self._searches += 1

        def total(changes: Mapping[str, Array]) -> float:
            return self.log_density(eta, eta_sd, changes, rows).sum()

        bounded = {name for name in names if np.max(now[name]) < 1 and not np.isfinite(total({name: 1.5}))}

        def moved(steps: np.ndarray) -> dict[str, Array]:
            return {"cuts": self.cuts + steps[len(names) :]} | {
                name: special.expit(special.logit(now[name]) + x)
                if name in bounded
                else now[name] * np.exp(x)
                for name, x in zip(names, steps, strict=False)
            }

        def loss(steps: np.ndarray) -> float:
            return np.nan_to_num((steps @ steps / 4 - total(moved(steps))) / len(rows), nan=1e10, posinf=1e10)

        start = np.zeros(len(names) + len(self.cuts))
        found = moved(optimize.minimize(loss, start, method="BFGS", options={"gtol": 2e-3, "maxiter": 20}).x)
        self.cuts = found.pop("cuts")
        self.family = self._with(now | found, self.cuts)

    def _match(self, name: str, eta: np.ndarray, counts: np.ndarray, freedom: float) -> None:
        """Scale a parameter so that Pearson's statistic, Σ score · residual, meets its expectation."""
        family = self.family

        def at(log_factor: float) -> Family:
            return family.with_parameters({name: family.parameters[name] * np.exp(log_factor)})

        def excess(log_factor: float) -> float:
            return np.log(at(log_factor).score(self.y, eta) @ residual / freedom + 1e-300)

        residual, widest = family.residual(self.y, eta) * counts, 40.0 if family.link is IDENTITY else 2.0
        if excess(-widest) * excess(widest) < 0:
            self.family = at(optimize.brentq(excess, -widest, widest, xtol=0.01))
        elif family.link is not IDENTITY:
            self.family = at(min(-widest, widest, key=lambda x: abs(excess(x))))
