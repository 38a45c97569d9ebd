"""Say what each free variable is to a statistician, from the model's description."""

import math
from typing import Literal, NamedTuple

import pymc as pm
from pytensor.graph.traversal import walk
from pytensor.tensor import TensorVariable

from predcp._backend import xp
from predcp._backend.graphs import parents
from predcp._description import Description
from predcp._pymc.budget_rv import BudgetRV
from predcp._pymc.covariances import prior_of, with_sds_apart
from predcp._pymc.distribution import PredCPRV
from predcp._pymc.read import read
from predcp._pymc.regression.noise import base_of, dispersion_of, noise_of
from predcp._pymc.regression.renewal import coefficient_scales
from predcp._pymc.regression.selection import bare_variable

type Kind = Literal[
    "intercept", "coefficient", "effects", "scale", "covariance", "noise", "cutpoints", "missing", "parameter"
]


class Role(NamedTuple):
    kind: Kind
    on: str = ""
    """A scale is an "sd", a "variance" and so on. Noise is the family's parameter of this name."""
    scales: tuple[str, ...] = ()
    """These variables set the size of effects, or of coefficients."""
    outcomes: tuple[str, ...] = ()
    """These observed variables depend on a scale."""


def roles(model: pm.Model) -> dict[str, Role]:
    """Return the role of each free variable of a `readable` model."""
    parted, sds = with_sds_apart(model, [x.name for x in model.free_RVs])
    ours = [x.name for x in parted.free_RVs if is_ours(x)]
    everything = [x.name for x in parted.free_RVs]
    description = read(parted, ours, search=True, ignored=coefficient_scales(parted), unsimulated=everything)
    packed = {sds[x.name]: x.name for x in model.free_RVs if x.name in sds}
    found = _terms(description, parted, packed)
    found |= {name: x for name, x in _families(description).items() if not _is_effects(name, found)}
    for x in description.unread:
        if x.kind == "scale" and (x.variables or x.name in ours):
            found[x.name] = Role("scale", outcomes=x.reaches)
    found |= {name: Role("scale", x.on, outcomes=x.reaches) for name, x in description.scales.items()}
    for sd, name in packed.items():
        found[name] = Role("covariance", outcomes=found[sd].outcomes if sd in found else ())
    found |= {x.name: Role("missing") for x in model.free_RVs if x.name.endswith("_unobserved")}
    return {x.name: found.get(x.name, Role("parameter")) for x in model.free_RVs}


def is_ours(x: TensorVariable) -> bool:
    """Say whether the variable has a PredCP prior, or is in a budget."""
    return isinstance(prior_of(x).owner.op, PredCPRV | BudgetRV)


def conditions(x: TensorVariable) -> list[str]:
    """Name the variables that its prior is conditional on, those in the steps of a walk included."""

    def within(y: TensorVariable) -> list[TensorVariable]:
        return parents(y.owner.inputs) if y is x or not y.name else []

    return list(dict.fromkeys(y.name for y in walk([x], within) if y is not x and y.name))


def horseshoes(model: pm.Model) -> list[str]:
    """Name the coefficients that `horseshoe` made."""
    stems = [x.name.removesuffix("_local") for x in model.free_RVs if x.name.endswith("_local")]
    return [x for x in stems if all(x + end in model.named_vars for end in ("", "_kappa", "_z", "_sd"))]


def _is_effects(name: str, found: dict[str, Role]) -> bool:
    return name in found and found[name].kind == "effects"


def _terms(description: Description, model: pm.Model, packed: dict[str, str]) -> dict[str, Role]:
    scales: dict[str, list[str]] = {}
    for scale in description.scales.values():
        for name in scale.variables - {scale.name}:
            scales.setdefault(name, []).append(packed.get(scale.name, scale.name))
    seem_scaled = {name for x in description.unread for name in x.variables}
    found = {}
    for x in model.free_RVs:
        term, own = description.terms.get(x.name), tuple(scales.get(x.name, ()))
        sds = model.named_vars.get(f"{x.name}_sd")
        was_given_sds = hasattr(getattr(sds, "tag", None), "believed") or hasattr(x.tag, "given_sds")
        if "cutpoints" in (parts := getattr(x.tag, "regression", {}).get("parts", ())):
            found[x.name] = Role("cutpoints")
        elif parts or was_given_sds:
            found[x.name] = Role("intercept" if parts == ["intercept"] else "coefficient", scales=own)
        elif own or x.name in seem_scaled:
            found[x.name] = Role("effects", scales=own)
        elif term and (term.role == "effects" or not _only_sets_noise(x.name, description)):
            found[x.name] = Role(term.role)
    return found


def _only_sets_noise(name: str, description: Description) -> bool:
    likelihoods = (description.likelihoods[label] for label in description.terms[name].maps)
    return all(x.family.predicts and len(parents([x.predictor])) == 1 for x in likelihoods)


def _families(description: Description) -> dict[str, Role]:
    found = {}
    for x in (x for x in description.likelihoods.values() if not x.family.predicts):
        if (dispersion := dispersion_of(x)) and (noise := noise_of(dispersion)):
            is_itself = not noise.is_log and math.isclose(noise.slope * dispersion.power, 1)
            found[noise.variable.name] = Role("noise", dispersion.name * is_itself)
        cutpoints = getattr(base_of(x.family), "cutpoints", None)
        if xp.is_symbolic(cutpoints) and (variable := bare_variable(cutpoints)) is not None:
            found[variable.name] = Role("cutpoints")
    return found
