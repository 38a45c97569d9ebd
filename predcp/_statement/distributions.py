"""State a distribution as its family and its parameters, under PyMC's names for them."""

import inspect
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
import pymc as pm
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.distributions import transforms
from pymc.logprob.transforms import Transform
from pymc.variational.minibatch_rv import MinibatchRandomVariable
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.type_other import NoneTypeT

from predcp._backend import private_api
from predcp._backend.graphs import evaluate, is_random_variable, substitute
from predcp._backend.ops import is_elemwise
from predcp._blocks.icar import NormalisedICARRV
from predcp._priors.regression.standardising import NU
from predcp._pymc.beliefs.by_element import ByElementRV
from predcp._pymc.budget_rv import BudgetRV
from predcp._pymc.coordinates import StandardNormalRV
from predcp._pymc.distribution import PredCPRV
from predcp._pymc.regression import noise
from predcp._pymc.regression.distributions import CoefficientsRV, CutpointsRV
from predcp._pymc.regression.renewal import is_marked
from predcp._pymc.roles import is_ours
from predcp._statement import scales
from predcp._statement.expressions import Expressions

STANDARD = {
    *("Normal", "HalfNormal", "StudentT", "HalfStudentT", "Cauchy", "HalfCauchy", "LogNormal", "Laplace"),
    *("Logistic", "Exponential", "Gamma", "InverseGamma", "Beta", "Uniform", "TruncatedNormal", "Flat"),
    *("HalfFlat", "Bernoulli", "Dirichlet", "MvNormal", "ZeroSumNormal"),
}
"""Any textbook has these densities. Every other family of PyMC's, or of the user's, comes with its own."""

_RATES = {"Exponential": ("mu", "lam"), "Gamma": ("scale", "beta")}
"""Their ops hold a scale, and users write a rate."""
_RESTRICTIONS = {
    "log": "positive",
    "log_exp_m1": "positive",
    "logodds": "between 0 and 1",
    "simplex": "positive, with a sum of 1",
    "sumto1": "with a sum of 1",
    "zerosum": "with a sum of 0",
    "circular": "between −π and π",
}


def stated(x: TensorVariable, write: Expressions, with_density: bool = True) -> dict[str, Any]:
    """Return the family and the parameters. A parameter that is a distribution is stated in the same way."""
    if isinstance(x.owner.op, MinibatchRandomVariable):
        x = x.owner.inputs[0]
    if ours := _ours(x, write):
        return ours
    family, parameters = _family_and_parameters(x)
    has_own_sds = isinstance(x.owner.op, private_api.LKJCholeskyCovRV) and is_ours(x)
    elementwise = getattr(x.owner.op, "ndim_supp", None) == 0 and family in STANDARD
    found: dict[str, Any] = {"family": family, "parameters": {}}
    for name, y in parameters.items():
        is_part = is_random_variable(y) and not y.name
        found["parameters"][name] = stated(y, write, with_density) if is_part else write(y, elementwise)
    if with_density and family not in STANDARD and not has_own_sds:
        value, name = write.placeholder(x, x.name)
        found["log_density"] = None
        with suppress(NotImplementedError):  # A simulator has none.
            found["log_density"] = {"of": name, "expression": write(_log_density(x, value, write))}
    return found


def _log_density(x: TensorVariable, value: TensorVariable, write: Expressions) -> TensorVariable:
    """Return PyMC's own, with the model's variables cut off, since its rewrites would copy them."""

    def cut_off(y: TensorVariable) -> TensorVariable | None:
        return write.placeholder(y, y.name)[0] if y is not x and y.name and is_random_variable(y) else None

    return pm.logp(substitute(x, cut_off, stop=lambda _: False), value, warn_rvs=False)


def restrictions(x: TensorVariable, transform: Transform | None, write: Expressions) -> list[Any]:
    """Return what a transform rules out that the distribution allows. PyMC does not renormalise for it."""
    usual, found = private_api.transform_of(x.owner.op, x), list[Any]()
    for part in getattr(transform, "transform_list", [transform] * (transform is not None)):
        if type(part).__module__.startswith("predcp.") or isinstance(x.owner.op, CutpointsRV):
            continue  # Ours change only the coordinates.
        if isinstance(part, transforms.IntervalTransform):
            ends = _ends(part, x, write)
            if not isinstance(usual, transforms.IntervalTransform) or ends != _ends(usual, x, write):
                found.append(ends)
        elif isinstance(part, transforms.Ordered):
            found += ["increasing" if part.ascending else "decreasing", *["positive"] * part.positive]
        elif type(part) is not type(usual) and not is_marked(x):
            found.append(_RESTRICTIONS.get(part.name, f"in the range of {type(part).__name__}"))
    return found


def _ends(transform: Any, x: TensorVariable, write: Expressions) -> dict[str, Any]:
    ends = zip(("lower", "upper"), transform.args_fn(*x.owner.inputs), strict=True)
    return {name: write(end, True) for name, end in ends if end is not None}


def _ours(x: TensorVariable, write: Expressions) -> dict[str, Any] | None:
    op, inputs = x.owner.op, x.owner.inputs
    if isinstance(op, BudgetRV):
        return {"family": "Budget", "budget": op.layout.name}
    if isinstance(op, PredCPRV):
        return scales.own_prior(op.density(inputs), write)
    parameters: dict[str, Any]
    if isinstance(op, StandardNormalRV):
        family, parameters = "Normal", {"mu": 0.0, "sigma": 1.0}
    elif isinstance(op, CutpointsRV):
        family, parameters = "SortedLogistic", {"mu": write(inputs[2], True), "s": write(inputs[3])}
    elif isinstance(op, CoefficientsRV):
        template = op.template
        terms = [int(row.argmax()) if row.any() else None for row in template.members]
        family, parameters = "StudentTByTerm", {"nu": NU, "mu": write(inputs[2], True)}
        parameters |= {"matrix": write(template.lift.M * template.unit), "sd": write(inputs[3], True)}
        return {"family": family, "parameters": parameters, "terms": terms}
    elif isinstance(op, ByElementRV):
        options = [stated(y, write) for y in inputs[1:]]
        return {"family": "ByElement", "parameters": {"which": write(inputs[0])}, "options": options}
    elif hasattr(x.tag, "noise") and not isinstance(op, pm.HalfStudentT):
        shift, slope = (float(np.ravel(evaluate(y))[0]) for y in op.dist_params(x.owner))
        family = "Log" * x.tag.noise["is_log"] + "PowerOfHalfStudentT"
        parameters = {"nu": noise.DEGREES, "sigma": float(np.exp(shift / slope)), "power": 1 / slope}
    else:
        return None
    return {"family": family, "parameters": parameters}


def _family_and_parameters(x: TensorVariable) -> tuple[str, dict[str, Any]]:
    op, inputs = x.owner.op, x.owner.inputs
    if isinstance(op, pm.Truncated.rv_type):
        base = op.base_rv_op.make_node(*inputs[:-2]).default_output()
        return "Truncated", {"dist": base, "lower": inputs[-2], "upper": inputs[-1]}
    if isinstance(op, private_api.LKJCholeskyCovRV):
        return "LKJCholeskyCov", dict(zip(["n", "eta", "sd_dist"], inputs[1:], strict=True))
    if isinstance(op, pm.ZeroSumNormal):
        return "ZeroSumNormal", {"sigma": op.dist_params(x.owner)[0], "n_zerosum_axes": op.ndim_supp}
    try:
        values = list(op.dist_params(x.owner))
    except (AttributeError, TypeError, ValueError):  # It has no signature.
        values = [y for y in inputs if not isinstance(y.type, RandomType | NoneTypeT)]
    family, names = _names().get(pm.ICAR.rv_type if isinstance(op, NormalisedICARRV) else type(op), ("", []))
    if isinstance(op, pm.AR):
        names, values = ["rho", "sigma", "init_dist", "steps", "constant"], [*values, op.constant_term]
    elif isinstance(op, pm.Mixture):
        names = ["w", *(f"component {i}" for i in range(1, len(values)))]
    if len(names) != len(values):
        names = [f"parameter {i + 1}" for i in range(len(values))]
    family, parameters = family or private_api.printed_name(op), dict(zip(names, values, strict=True))
    if family in _RATES:
        scale = parameters.pop(_RATES[family][0])
        parameters[_RATES[family][1]] = _reciprocal(scale)
    if family in ("HalfNormal", "HalfCauchy"):
        parameters.pop("loc", None)
    return "NormalisedICAR" if isinstance(op, NormalisedICARRV) else family, parameters


def _reciprocal(x: TensorVariable) -> TensorVariable:
    while x.owner and getattr(x.owner.op, "is_left_expand_dims", False):
        x = x.owner.inputs[0]
    return x.owner.inputs[0] if is_elemwise(x, ps.Reciprocal) else pt.reciprocal(x.astype("float64"))


@cache
def _names() -> dict[type, tuple[str, list[str]]]:
    """Return the names of each PyMC distribution and of its parameters, by the class of its op."""
    found: dict[type, tuple[str, list[str]]] = {}
    for cls in vars(pm.distributions).values():
        if isinstance(cls, type) and isinstance(getattr(cls, "rv_type", None), type):
            has_logp = hasattr(cls, "logp")
            arguments = inspect.signature(cls.logp if has_logp else cls.rv_op).parameters.values()  # type: ignore[attr-defined]
            names = [y.name for y in arguments if y.kind == y.POSITIONAL_OR_KEYWORD and y.name != "size"]
            found.setdefault(cls.rv_type, (cls.__name__, names[has_logp:]))  # type: ignore[attr-defined]
    return found
