"""Make one prior of a model wrong: its scale by 1,000 times, or its centre by 10 of its sds."""

import numpy as np
import pymc as pm

from predcp._backend.graphs import evaluate, parents
from predcp._backend.ops import dist_params, shape_of
from predcp._pymc.editing import Free, redefined

SLIPS = "wide", "narrow", "shifted"
_REAL = pm.Normal, pm.StudentT, pm.Laplace, pm.Cauchy, pm.Logistic
_POSITIVE = (
    pm.HalfNormal,
    pm.HalfCauchy,
    pm.HalfStudentT,
    pm.Exponential,
    pm.Gamma,
    pm.InverseGamma,
    pm.LogNormal,
)


def candidates(model: pm.Model) -> list[str]:
    """Name the variables whose priors have a location and a scale, or a scale alone, that the user wrote.

    Standard normals that are named z are non-centred effects, and so have no prior of their own.
    """
    known = (
        x for x in model.free_RVs if isinstance(x.owner.op, _REAL + _POSITIVE) and not parents(dist_params(x))
    )
    return [
        x.name for x in known if not x.name.startswith("z") and not x.name.endswith(("_", "_hsgp_coeffs"))
    ]


def planted(model: pm.Model, name: str, slip: str, rng: np.random.Generator) -> pm.Model:
    """Return a copy with the slip. A positive variable is shifted upwards, and any other either way."""
    x, factor = model[name], {"wide": 1e3, "narrow": 1e-3, "shifted": 1.0}[slip]
    op, values, shape = x.owner.op, [evaluate(y) for y in dist_params(x)], shape_of(x)
    shift = 10.0 * (slip == "shifted")
    if isinstance(op, _REAL):
        *others, centre, scale = values
        values = [*others, centre + rng.choice([-1, 1]) * shift * scale, factor * scale]
    elif isinstance(op, pm.LogNormal):
        values = [values[0] + np.log(factor) + shift * values[1], values[1]]
    elif shift:
        low, median, high = np.quantile(pm.draw(x, 2000, random_seed=rng), [0.16, 0.5, 0.84], axis=0)
        new = pm.Gamma.dist(mu=median + shift * (high - low) / 2, sigma=(high - low) / 2, shape=shape)
        return redefined(model, {x: Free(new)})
    else:
        values = [*values[:-1], factor * values[-1]]
    kind = next(y for y in _REAL + _POSITIVE if isinstance(op, y))
    new = super(kind, kind).dist(values, shape=shape)
    return redefined(model, {x: Free(new, model.rvs_to_transforms[x])})
