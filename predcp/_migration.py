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
from predcp._pymc.coordinates import LogTotalSd
from predcp._reference.black_box import BlackBox, Simulation
from predcp._reference.component import Component
from predcp._reference.design import Design, matrix
from predcp._reference.glm import GLM

_MOVED = {
    "_math": "_backend.arrays",
    "_glm": "_reference.glm",
    "_design": "_reference.design",
    **{f"_simulated.{name}": f"_reference.{name}" for name in ("black_box", "estimate")},
    **{f"_{name}": f"_priors.{name}" for name in ("density", "prior", "transfer")},
    **{f"_networks.{name}": f"_priors.layerwise.{name}" for name in ("network", "prior")},
    **{f"_kappa.{x}": f"_priors.kappa.{x}" for x in ("from_draws", "log_cauchy", "pymc_dist", "r2", "tail")},
    "_replace.replace": "_pymc.replace",
    "_bambi": "_bambi.priors",
}
FIRST_HOMES = {f"predcp.{new}": f"predcp.{old}" for old, new in _MOVED.items()}
FIRST_HOMES["predcp.exchangeability._rules.row_matcher"] = _SLOTS = "predcp.exchangeability._rules.slots"
FIRST_NAMES = {("predcp.exchangeability._rules.row_matcher", "RowMatcher"): "Slots"}
"""The checker's cache knows a class or a function by the module and name of its first release."""


def _become(old: Any, attributes: dict[str, Any]) -> None:
    object.__setattr__(old, "__class__", type(old).__base__)
    vars(old).update(attributes)


def _at_unit_parameters(family: Family) -> Family:
    """A family held no parameters, so it opens without them."""
    return type(family)(*np.ones(len(family.parameter_names())))


class _Rows(RowSum):
    def __setstate__(self, state: dict[str, Any]) -> None:
        shape = state.pop("family")
        if isinstance(shape, Family):
            shape = _at_unit_parameters(shape).expected_kl(0.0).shape  # type: ignore[union-attr]
        _become(self, state | {"shape": shape})


class _FairCoin(RowSum):
    def __setstate__(self, state: dict[str, Any]) -> None:
        del state["family"]
        _become(self, state | {"shape": LogisticKL()})


def _fair_coin_derivatives(s: Array) -> list[Array]:
    """G and two derivatives, for the gradient of a stored graph."""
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
        _become(self, {"_reference": Component(family, design, offset, weights)})


class _BlackBox(BlackBox):
    def __setstate__(self, state: dict[str, Any]) -> None:
        del state["_is_random"]
        _become(self, {"_reference": Simulation(state.pop("_estimate"), state.pop("_log_factor")), **state})


class _Builder(SdBuilder):
    def __setstate__(self, state: dict[str, Any]) -> None:
        sources = {state["nuisance"]: state["source"].parameter} if state["nuisance"] else {}
        arguments = state["arguments"] | dict.fromkeys(sources, 1.0)
        components = [GLM.from_variance(column, **arguments)._reference for column in state["v"].T]
        options = {"kappa_prior": as_kappa_prior(state["kappa_prior"]), "divergence": state["divergence"]}
        _become(self, {"components": components, "sources": sources, **options})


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
}


def _put_back(module: str, names: dict[str, Any]) -> None:
    for path in (f"predcp.{module}".rpartition(".")[0], f"predcp.{module}"):
        sys.modules.setdefault(path, ModuleType(path))
    vars(sys.modules[path]).update({name: x for name, x in names.items() if not name.startswith("__")})


def _slots(name: str) -> Any:
    """The checker is imported only on first use."""
    if name != "Slots":
        raise AttributeError(name)
    return import_module("predcp.exchangeability._rules.row_matcher").RowMatcher


vars(sys.modules.setdefault(_SLOTS, ModuleType(_SLOTS)))["__getattr__"] = _slots
import_module("predcp._pymc.horseshoe")  # It still exists, and must not be shadowed.
for _old, _new in _MOVED.items():
    _put_back(_old, vars(import_module(f"predcp.{_new}")))
for _old, _names in _RENAMED.items():
    _put_back(_old, _names)
