"""State our own priors on scales: a curve κ(τ), a prior on κ, and for a budget the shares."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Apply
from pytensor.graph.replace import graph_replace
from pytensor.tensor import TensorVariable

from predcp._backend import xp
from predcp._curves import Curve, Linear, Rescaled, RowSum
from predcp._likelihood.binary_kl import BinaryKL
from predcp._priors.density import Density
from predcp._priors.elementwise import Elementwise
from predcp._priors.kappa import R2, FromDraws, KappaPrior, LogCauchy, Tail
from predcp._priors.kappa.half_t import HalfT, R2OfSpread
from predcp._priors.kappa.pymc_dist import PyMCPrior
from predcp._priors.kappa.tempered import Tempered
from predcp._priors.layerwise.network import Network
from predcp._priors.scale_kinds import is_log, power_of, to_sd
from predcp._pymc.budget_rv import BudgetOutput
from predcp._pymc.covariances import prior_of
from predcp._statement.expressions import Expressions, plain

_BERNOULLI = "E KL[Bernoulli({0}(η)) ‖ Bernoulli({0}(a))]"
_ROW_DIVERGENCES = {
    "LogisticKL": _BERNOULLI.format("expit"),
    "ProbitKL": _BERNOULLI.format("Φ"),
    "CloglogKL": _BERNOULLI.format("F") + ", where F(x) = 1 − exp(−exp(x))",
    "PoissonKL": "(s − 1)·exp(s/2) + 1",
    "GammaKL": "exp(s/2) − 1",
    "NegativeBinomialKL": "E (1 + exp(η))·KL[Bernoulli(expit(η)) ‖ Bernoulli(expit(a))]",
    "GaussianEvidence": "(s − log(1 + s))/2",
    "LogisticEvidence": "KL[Bernoulli(E expit(η)) ‖ Bernoulli(expit(a))]/a²",
}
"""Each is G(a, s), where η is normal with mean a and variance s. Any other is written out as a graph."""


def own_prior(prior: Density | Elementwise | Network, write: Expressions) -> dict[str, Any]:
    if isinstance(prior, Elementwise):
        options = [own_prior(x, write) for x in prior.densities]
        which = write(np.arange(len(options)))
        return {"family": "ByElement", "parameters": {"which": which}, "options": options}
    if isinstance(prior, Density):
        return {"family": "PredCP", **_kind(prior.on), **_density(prior, write)}
    found = {"family": "LayerwisePredCP", **_kind(prior.on), "width": prior.width, "depth": prior.depth}
    found |= {"residual": prior.residual, "size": write(xp.exp(prior.log_size))}
    return found | {"kappa_priors": [_kappa_prior(x, write) for x in prior.priors]}


def budget(node: Apply, free: Mapping[BudgetOutput, TensorVariable], write: Expressions) -> dict[str, Any]:
    """A component has no variable if `pm.do` or `pm.observe` has fixed it."""
    prior, layout = node.op.density(node.inputs), node.op.layout
    elements = [(x, i) for x in layout.outputs for i in range(x.size)]
    components = [
        {"label": label, "variable": free[x].name if x in free else None, "element": i, **_kind(x.on)}
        for label, (x, i) in zip(prior.labels, elements, strict=True)
    ]
    methods = {getattr(prior_of(x).tag, "method", None) for x in free.values()}
    return {
        "name": layout.name,
        "components": components,
        "sizes": write(prior.sizes),
        "sizes_are_simulated": "simulated" in methods,
        "concentrations": plain(prior.concentration),
        "from_auto_prior": layout.automatic,
        "total": _density(prior.total, write),
    }


def _kind(on: str) -> dict[str, Any]:
    """The variance τ is x to this power or, if x is a logarithm, exp(x) to this power."""
    return {"on": on, "power": power_of(on), "is_log": is_log(on)}


def _density(density: Density, write: Expressions) -> dict[str, Any]:
    found: dict[str, Any] = {"kappa_prior": _kappa_prior(density.prior, write)}
    found["curve"] = _curve(density.curve, write)
    if isinstance(density.prior, HalfT | R2OfSpread) and isinstance(density.curve, Linear):
        found["spread"] = write(xp.exp(-density.curve.log_slope / 2) / np.sqrt(2))
    found["is_truncated"], found["reference"] = density.curve.log_ceiling() is not None, density.reference
    if not density._symbols():
        with suppress(ValueError):  # The prior on κ may have no quantiles.
            sds = np.sort(to_sd(density.ppf(np.array([0.05, 0.5, 0.95])), density.on))
            found["implied_sd"] = dict(zip(["5%", "median", "95%"], plain(sds), strict=True))
    return found


def _kappa_prior(prior: KappaPrior, write: Expressions) -> dict[str, Any]:
    match prior:
        case R2():
            return {"family": "R2", "a": prior.a, "b": prior.b}
        case HalfT():
            return {"family": "HalfT", "nu": prior.nu}
        case Tail():
            return {"family": "Tail", "kappa": prior.kappa, "prob": prior.prob}
        case LogCauchy():
            return {"family": "LogCauchy", "loc": prior.loc, "scale": prior.scale}
        case FromDraws():
            parts = {"weights": prior._weights, "means": prior._means, "sds": prior._sds}
            return {"family": "LogNormalMixture"} | {name: plain(x) for name, x in parts.items()}
        case Tempered():
            found = {"information": write(xp.exp(prior.log_information))}
            return {"family": "Tempered", **found, "prior": _kappa_prior(prior.usual, write)}
    assert isinstance(prior, PyMCPrior)
    given = dict(zip(prior.template.placeholders, map(pt.as_tensor, prior.parents), strict=True))
    return {"family": "PyMC", "distribution": write(graph_replace(prior.template.dist, given))}


def _curve(curve: Curve, write: Expressions) -> dict[str, Any]:
    curve = getattr(curve, "source", None) or curve
    if isinstance(curve, Linear) and curve.log_floor is None:
        return {"kind": "linear", "slope": write(xp.exp(curve.log_slope))}
    if isinstance(curve, Rescaled):
        factor = write(xp.exp(curve.log_factor))
        return {"kind": "rescaled", "factor": factor, "curve": _curve(curve.shape, write)}
    if isinstance(curve, RowSum) and (name := type(shape := curve.shape).__name__) in _ROW_DIVERGENCES:
        location = shape.offset(curve.location) if isinstance(shape, BinaryKL) else curve.location
        by_row = {"size": xp.exp(curve.log_size), "a": location, "v": curve.v}
        found = {"kind": "sum over rows", "G": _ROW_DIVERGENCES[name], "weight": write(curve.weight)}
        return found | {key: write(x, True) for key, x in by_row.items()}
    log_tau, name = write.placeholder(pt.dscalar())
    found = {"kind": "formula", "log_tau": name, "log_kappa": write(curve.evaluate(log_tau)[0])}
    return found | {"log_ceiling": write(curve.log_ceiling())}
