"""Open the pickles of format 1, which name the private modules and attributes of commit 20a9c03.

Importing this puts each of those names back. Where attributes changed, the name is of a subclass that
converts them, and then makes itself an instance of today's class. A curve's symbolic fields keep their
order, since that is how a PyMC op matches them to its inputs.
"""

import sys
from importlib import import_module
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np
from pymc.distributions.continuous import HalfCauchyRV
from pytensor.gradient import grad

from predcp._backend import Array, xp
from predcp._bambi.builder import SdBuilder
from predcp._curves import Rescaled, RowSum
from predcp._families import FAMILIES, Family
from predcp._families.bernoulli import LogisticEvidence, LogisticKL
from predcp._families.normal import GaussianEvidence
from predcp._priors.kappa import as_kappa_prior
from predcp._pymc import horseshoe  # noqa: F401  It still exists, and `_put_back` must not shadow it.
from predcp._pymc.coordinates import LogTotalSd
from predcp._reference.black_box import BlackBox, Simulation
from predcp._reference.component import Component
from predcp._reference.design import Design, matrix
from predcp._reference.glm import GLM
from predcp._storage import FIRST_HOMES, become
from predcp.exchangeability._rules.row_matcher import RowMatcher


def _at_unit_parameters(family: Family) -> Family:
    """A family held no parameters, so it opens without them."""
    return type(family)(*np.ones(len(family.parameter_names())))


class _Rows(RowSum):
    def __setstate__(self, state: dict[str, Any]) -> None:
        shape = state.pop("family")
        if isinstance(shape, Family):
            shape = _at_unit_parameters(shape).expected_kl(0.0).shape  # type: ignore[union-attr]
        become(self, state | {"shape": shape})


class _FairCoin(RowSum):
    def __setstate__(self, state: dict[str, Any]) -> None:
        del state["family"]
        become(self, state | {"shape": LogisticKL()})


def _fair_coin_derivatives(s: Array) -> list[Array]:
    """Return G and two derivatives, for the gradient of a stored graph."""
    log_g, elasticity = LogisticKL().evaluate(0.0, xp.log(s))
    slope = xp.exp(log_g) * elasticity / s
    return [xp.exp(log_g), slope, grad(slope.sum(), s)]


class _GLM(GLM):
    def __setstate__(self, state: dict[str, Any]) -> None:
        """It held each row's size and location, from which the offset and the parameter follow."""
        kind, log_size, location = type(state["_family"]), state["_log_size"], state["_location"]
        parameter = xp.exp(-log_size / 2 if kind.name == "normal" else log_size)
        offset = location + (log_size if kind.name in ("poisson", "negative_binomial") else np.float64(0))
        design = state["_design"]
        if state.get("_columns"):
            snapshot, scales = state["_columns"]
            design = Design(design.squares, design.variances, matrix(snapshot._source), scales)
        family = kind(*[parameter] * len(kind.parameter_names()))
        weights = state["_share"] * state["_total_weight"]
        become(self, {"_reference": Component(family, design, offset, weights)})


class _BlackBox(BlackBox):
    def __setstate__(self, state: dict[str, Any]) -> None:
        del state["_is_random"]
        become(self, {"_reference": Simulation(state.pop("_estimate"), state.pop("_log_factor")), **state})


class _Builder(SdBuilder):
    def __setstate__(self, state: dict[str, Any]) -> None:
        sources = {state["nuisance"]: state["source"].parameter} if state["nuisance"] else {}
        arguments = state["arguments"] | dict.fromkeys(sources, 1.0)
        components = [GLM.from_variance(column, **arguments)._reference for column in state["v"].T]
        options = {"kappa_prior": as_kappa_prior(state["kappa_prior"]), "divergence": state["divergence"]}
        become(self, {"components": components, "sources": sources, **options})


_RENAMED: dict[str, dict[str, Any]] = {
    "_bambi": {"_Builder": _Builder, "_Source": SimpleNamespace},
    "_curves.fair_coin": {"FairCoin": _FairCoin, "_interpolated": _fair_coin_derivatives},
    "_curves.fixed": {"_FewRows": _Rows},
    "_curves.marginal": {"Marginal": Rescaled},
    "_curves.rows": {"Rows": _Rows},
    "_families.bernoulli": {"Binomial": FAMILIES["binomial"]},
    "_families.evidence": {"BernoulliEvidence": LogisticEvidence, "NormalEvidence": GaussianEvidence},
    "_glm": {"GLM": _GLM},
    "_pymc.half_cauchy": {"_StandardHalfCauchyRV": HalfCauchyRV},
    "_pymc.horseshoe": {"_LogTotalSd": LogTotalSd},
    "_simulated.black_box": {"BlackBox": _BlackBox},
    "_snapshot": {"Snapshot": SimpleNamespace},
    "exchangeability._rules.slots": {"Slots": RowMatcher},
}


def _put_back(module: str, names: dict[str, Any]) -> None:
    for path in (f"predcp.{module}".rpartition(".")[0], f"predcp.{module}"):
        sys.modules.setdefault(path, ModuleType(path))
    vars(sys.modules[path]).update({name: x for name, x in names.items() if not name.startswith("__")})


for _new, _old in FIRST_HOMES.items():
    _put_back(_old, vars(import_module(f"predcp.{_new}")))
for _old, _names in _RENAMED.items():
    _put_back(_old, _names)
