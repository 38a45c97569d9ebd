"""Write a model's whole prior as a dict that JSON can hold. docs/describe.md gives the format."""

import hashlib
import json
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from predcp._backend.graphs import known_shape
from predcp._pymc.budget import SUMMARIES, budgets_in
from predcp._pymc.covariances import prior_of
from predcp._pymc.distribution import PredCPRV
from predcp._pymc.regression.renewal import coefficient_scales
from predcp._pymc.roles import Role, conditions, horseshoes
from predcp._statement import distributions, scales
from predcp._statement.expressions import Expressions

FORMAT = 1


@np.errstate(all="ignore")
def record_of(
    model: pm.Model, roles: Mapping[str, Role], bambi: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """The model is `readable`. `bambi` holds what Bambi knows of the model that it built."""
    write: Expressions = Expressions(model, lambda x: distributions.stated(x, write))
    found: dict[str, Any] = {
        "variables": [_variable(x, model, roles[x.name], write) for x in model.free_RVs],
        "budgets": [scales.budget(node, free, write) for node, free in budgets_in(model).items()],
        "potentials": [{"name": x.name, "expression": write(x)} for x in model.potentials],
    }
    opaque = sorted({x["function"] for x in write.steps if "digest" in x})
    write.with_values = False  # The prior needs no other array, and those are the user's data.
    summaries = _summaries(model)
    for x in (x for x in model.deterministics if x.name not in summaries):
        write(x)
    found["deterministics"] = [{"name": name, "expression": x} for name, x in write.deterministics.items()]
    found["likelihoods"] = [
        {"name": x.name, "shape": known_shape(x), "distribution": distributions.stated(x, write, False)}
        for x in model.observed_RVs
    ]
    found |= {"horseshoes": horseshoes(model), "bambi": bambi, "not_written_out": opaque}
    text = json.dumps(found | {"steps": write.steps, "arrays": write.arrays}, allow_nan=False)
    software = {name: version(name) for name in ["predcp", "pymc", *["bambi"] * (bambi is not None)]}
    return {"format": FORMAT, "software": software, "fingerprint": _fingerprint(text), **json.loads(text)}


def _variable(x: TensorVariable, model: pm.Model, role: Role, write: Expressions) -> dict[str, Any]:
    dims = model.named_vars_to_dims.get(x.name, ())
    found = {
        "name": x.name,
        "shape": known_shape(x),
        "dims": list(dims),
        "role": "scale of the coefficients" if x.name in coefficient_scales(model) else role.kind,
        "on": role.on,
        "scaled_by": role.scales,
        "outcomes": role.outcomes,
        "given": conditions(x),
        "distribution": distributions.stated(x, write),
        "restrictions": distributions.restrictions(x, model.rvs_to_transforms[x], write),
    }
    if pairs := {key: y for key, y in getattr(x.tag, "wishes", {}).items() if isinstance(y, tuple)}:
        found["beliefs"] = pairs
    return found | {key: getattr(x.tag, key) for key in ("regression", "noise") if hasattr(x.tag, key)}


def _summaries(model: pm.Model) -> set[str]:
    """Name the deterministics that only report on our priors."""
    ours = [x.name for x in model.free_RVs if isinstance(prior_of(x).owner.op, PredCPRV)]
    found = {x.op.layout.name + end for x in budgets_in(model) for end in SUMMARIES}
    return found | {f"{x.removesuffix('_sd')}_kappa" for x in ours if x.endswith("_sd")}


def _fingerprint(text: str) -> str:
    rounded = json.loads(text, parse_float=lambda x: f"{float(x):.12g}")
    return hashlib.sha256(json.dumps(rounded).encode()).hexdigest()[:12]
