"""Use any positive PyMC distribution as a prior on κ."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.censored import CensoredRV
from pymc.distributions.distribution import support_point
from pymc.pytensorf import rvs_in_graph
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from predcp._backend import Array, xp
from predcp._backend.graphs import evaluate, freeze, interpreted, is_random_variable
from predcp._backend.jax_bridge import differentiable
from predcp._backend.roots import solve
from predcp._priors.kappa.kappa_prior import KappaPrior
from predcp._storage import Stored

_LOW, _HIGH, _CHORD = np.float64(-690), np.float64(340), 20.0
"""PyMC's formulas, which take κ itself and may square it, can be trusted in this range of log κ."""
_NO_DENSITY = np.float64(-1e140)
"""A log density below this counts as −∞, before its gradient can overflow."""
_FAR_TAIL = -18.0
_NODES, _WEIGHTS = np.polynomial.laguerre.laggauss(16)

_EXAMPLE = "such as predcp.R2(0.5, 0.5) or pm.Exponential.dist(2)"


class _Template(Stored):
    """This is a distribution with placeholders for the model variables that it reads."""

    def __init__(self, dist: TensorVariable, parents: list[TensorVariable]) -> None:
        self.placeholders = [parent.type() for parent in parents]
        self.dist = graph_replace(dist, dict(zip(parents, self.placeholders, strict=True)))
        self.name = dist.owner.op.name or type(dist.owner.op).__name__
        self._compiled: dict[Any, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_compiled": {}}

    def call(self, method: Callable[..., TensorVariable], x: Array, parents: tuple[Array, ...]) -> Array:
        """Apply one of pm.logp, pm.logcdf, pm.logccdf and pm.icdf."""
        if xp.is_symbolic(x, *parents):
            dist = graph_replace(self.dist, dict(zip(self.placeholders, parents, strict=True)))
            return self._apply(method, dist, pt.as_tensor(x))
        if method not in self._compiled:
            value = pt.dvector()
            self._compiled[method] = self._compile([value], self._apply(method, self.dist, value))
        return self._compiled[method](np.ravel(x), *parents)[0].reshape(np.shape(x))

    def in_jax(self, key: Any, graph: Callable[[Array], Array]) -> Callable[[Array], Array]:
        """Return an elementwise graph as a JAX function."""
        if ("jax", key) not in self._compiled:
            value = graph(x := pt.dvector())
            slope = pt.grad(value.sum(), x, disconnected_inputs="ignore")
            both = self._compile([x], value, slope)
            self._compiled["jax", key] = differentiable(lambda x: np.stack(both(x)))
        return self._compiled["jax", key]

    def has(self, method: Callable[..., TensorVariable]) -> bool:
        try:
            return method in self._compiled or method(self.dist, pt.dscalar(), warn_rvs=False) is not None
        except NotImplementedError:
            return False

    def draw(self, count: int, seed: np.random.Generator, parents: tuple[Array, ...]) -> np.ndarray:
        if "draw" not in self._compiled:
            size = pt.lscalar()
            draws = pm.distributions.shape_utils.change_dist_size(self.dist, (size,))
            self._compiled["draw"] = self._compile([size], draws)
        self._compiled["draw"].seed(seed.integers(2**63))
        return self._compiled["draw"](count, *parents)[0]

    def typical(self, parents: tuple[Array, ...]) -> np.ndarray:
        return self._compile([], support_point(self.dist))(*parents)[0]

    def _apply(self, method: Callable[..., TensorVariable], dist: TensorVariable, x: Array) -> TensorVariable:
        try:
            return method(dist, x, warn_rvs=False)
        except NotImplementedError as error:
            raise ValueError(
                f"kappa_prior: PyMC has no {method.__name__} for {self.name}, and truncation at a ceiling, "
                f"probabilities and quantiles need one. Use a prior that has it, {_EXAMPLE}."
            ) from error

    def _compile(self, inputs: list[TensorVariable], *outputs: TensorVariable) -> interpreted:
        return interpreted([*inputs, *self.placeholders], outputs)


@dataclass(frozen=True, eq=False)
class PyMCPrior(KappaPrior):
    template: _Template
    parents: tuple[Array, ...]

    @classmethod
    def of(cls, dist: Any) -> "PyMCPrior":
        if not is_random_variable(dist):
            raise TypeError(f"kappa_prior must be a prior on κ, {_EXAMPLE}, not {dist!r}.")
        if dist.name is not None:
            raise ValueError(
                f"kappa_prior is the model variable {dist.name!r}. Pass an unnamed distribution, made with "
                f".dist(), {_EXAMPLE}."
            )
        if dist.ndim != 0 or not dist.dtype.startswith("float"):
            raise ValueError(f"kappa_prior must be one continuous scalar distribution, {_EXAMPLE}.")
        dist = freeze(dist, stop=_is_model_variable)
        named = [variable for variable in ancestors([dist]) if _is_model_variable(variable)]
        parents = [variable for variable in ancestors([dist], blockers=named) if variable in named]
        prior = cls(_Template(dist, parents), tuple(parents))
        prior._bind(evaluate(support_point(parent)) for parent in parents)._check_support()
        return prior

    def __repr__(self) -> str:
        return self.template.name

    def _log_density(self, log_kappa: Array) -> Array:
        return self._log_probability(pm.logp, log_kappa)

    def _log_cdf(self, log_kappa: Array) -> Array:
        return xp.minimum(self._log_probability(pm.logcdf, log_kappa), 0.0)

    def _log_sf(self, log_kappa: Array) -> Array:
        # PyMC mostly takes the upper tail as 1 − CDF, which has no digits left far out.
        held = xp.stop_gradient(log_kappa)
        far = self._log_probability(pm.logccdf, held) < _FAR_TAIL
        near = self._log_probability(pm.logccdf, xp.where(far, held, log_kappa))
        return xp.where(far, self._integrated_tail(xp.where(far, log_kappa, held)), xp.minimum(near, 0.0))

    def _integrated_tail(self, log_kappa: Array) -> Array:
        """Return the log upper tail, by Gauss–Laguerre quadrature on the scale of the density's decay."""
        held, step = xp.stop_gradient(log_kappa), 1e-3
        rate = (self._log_density(held) - self._log_density(held + step)) / step
        rate = xp.trailing(xp.where((rate > 0.01) & (rate < np.inf), rate, 0.01))
        log_terms = self._log_density(xp.trailing(log_kappa) + _NODES / rate) - xp.log(rate)
        return xp.logsumexp(log_terms + _NODES + np.log(_WEIGHTS), axis=-1)

    def _log_upper_quantile(self, log_p: np.ndarray) -> np.ndarray:
        def log_total_hazard(log_kappa: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            log_sf = self._log_sf(log_kappa)
            return np.log(-log_sf), np.exp(self._log_density(log_kappa) - log_sf) / -log_sf

        log_kappa, far = super()._log_upper_quantile(np.maximum(log_p, -12)), log_p < -12
        log_kappa[far] = solve(log_total_hazard, np.log(-log_p[far]), start=log_kappa[far])
        return log_kappa

    def _log_quantile(self, log_p: np.ndarray) -> np.ndarray:
        def logit_cdf(log_kappa: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            log_cdf = self._log_cdf(log_kappa)
            log_sf = xp.log1mexp(log_cdf)
            return log_cdf - log_sf, np.exp(self._log_density(log_kappa) - log_cdf - log_sf)

        log_kappa = np.full_like(log_p, np.nan)
        if self.template.has(pm.icdf):
            log_kappa = np.log(self._call(pm.icdf, np.exp(log_p)))
            if not self.template.has(pm.logcdf):
                return log_kappa
        # PyMC's quantiles under- and overflow, and several lose digits far out in the lower tail.
        redo = ~((log_kappa > _LOW) & (log_kappa < _HIGH) & (log_p > -12))
        log_kappa[redo] = solve(logit_cdf, log_p[redo] - xp.log1mexp(log_p[redo]), start=log_kappa[redo])
        return log_kappa

    def _log_draws(self, uniform: np.ndarray) -> np.ndarray:
        if self.template.has(pm.logcdf):
            return super()._log_draws(uniform)
        seed = np.random.default_rng(uniform[:8].view(np.uint64))
        return np.log(self.template.draw(len(uniform), seed, self.parents))

    def _log_typical(self) -> np.ndarray:
        if self.template.has(pm.logcdf):
            return super()._log_typical()
        return np.log([self.template.typical(self.parents)])

    def _log_probability(self, method: Callable[..., TensorVariable], log_kappa: Array) -> Array:
        def of_log_kappa(t: Array) -> Array:
            value = self._call(method, xp.exp(t))
            return value + t if method is pm.logp else value

        if xp.is_jax(log_kappa):
            return self.template.in_jax(method, partial(_continued, of_log_kappa))(log_kappa)
        return _continued(of_log_kappa, log_kappa)

    def _call(self, method: Callable[..., TensorVariable], x: Array) -> Array:
        return self.template.call(method, x, self.parents)

    def _check_support(self) -> None:
        problem = self._support_problem()
        if problem:
            raise ValueError(f"kappa_prior ({self}) {problem}. Use a density on positive values, {_EXAMPLE}.")

    def _support_problem(self) -> str | None:
        if rvs_in_graph(pm.logp(self.template.dist, pt.dscalar(), warn_rvs=False)):
            return "has a random parameter that is not a named variable of the model"
        if isinstance(self.template.dist.owner.op, CensoredRV):
            return "has a point mass"
        try:
            draws = self.template.draw(64, np.random.default_rng(0), self.parents)
        except NotImplementedError:
            return "cannot be drawn from, so it may be improper"
        except ValueError as error:
            return f"has invalid parameters ({str(error).splitlines()[0]})"
        if (draws < 0).any() or (self._call(pm.logp, -np.logspace(-30, 30, 61)) > -np.inf).any():
            return "gives weight to negative values"
        if not (self._call(pm.logp, draws) > -np.inf).any():
            return "has invalid parameters"
        if self.template.has(pm.logcdf) and self._call(pm.logcdf, np.zeros(1))[0] > -30:
            return "has a point mass at zero"
        return None


def _is_model_variable(variable: Any) -> bool:
    return is_random_variable(variable) and variable.name is not None


def _continued(function: Callable[[Array], Array], log_kappa: Array) -> Array:
    """Evaluate a log probability, and past the trusted range continue it as a power of κ.

    That is exact for power tails. The others have no mass there that float64 can hold.
    """
    inside = xp.clip(log_kappa, _LOW, _HIGH)
    held = xp.stop_gradient(inside)
    usable = function(held) > _NO_DENSITY
    value = function(xp.where(usable, inside, held))
    edges = function(np.array([_LOW, _LOW + _CHORD, _HIGH, _HIGH - _CHORD]))
    outward = xp.where(edges[::2] > _NO_DENSITY, (edges[::2] - edges[1::2]) / _CHORD, 0.0)
    value = value + outward[0] * xp.excess(-log_kappa, -_LOW) + outward[1] * xp.excess(log_kappa, _HIGH)
    return xp.where(usable, value, -np.inf)
