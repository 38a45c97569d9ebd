"""Build the prior of one variable from the beliefs about it, or about some of its elements."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import transforms
from pymc.distributions.shape_utils import change_dist_size
from pymc.pytensorf import floatX
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.basic import NormalRV

from predcp._backend import Array, private_api, xp
from predcp._backend.graphs import evaluate, is_fixed
from predcp._backend.ops import Refusal, at_centre, shape_of
from predcp._curves import Linear
from predcp._description import Description, HierarchicalScale, Term
from predcp._description.spread import spread_in
from predcp._priors.density import Density
from predcp._priors.kappa.half_t import DEGREES, HalfT
from predcp._priors.scale_kinds import is_log, power_of
from predcp._pymc.beliefs import sizes
from predcp._pymc.beliefs.by_element import ByElementRV
from predcp._pymc.distribution import PredCPRV
from predcp._pymc.editing import Free, moved, redefine, rewire
from predcp._pymc.names import element_names, unused_name
from predcp._pymc.supports import has_transform, is_positive, is_proportion

type Pairs = Mapping[int | None, tuple[float, float]]
"""They go by the position of the element. None is the whole variable, as one term."""

_ORDERED = transforms.Ordered


class Part(NamedTuple):
    """The elements at some positions follow a distribution, which has the shape of the whole variable."""

    at: np.ndarray
    dist: TensorVariable
    on: str
    shown: TensorVariable
    """The table describes this: the distribution, or that of its sds, with other variables at the centre."""
    pair: tuple[float, float] | None = None
    method: str = "belief"


def stated(x: TensorVariable, element: int | None, dist: TensorVariable, on: str) -> Part:
    """Return the part for a distribution that the user gave."""
    shape, core = shape_of(x), dist.owner.op.ndim_supp
    if dist.dtype.startswith("float") != x.dtype.startswith("float"):
        raise Refusal("one of the variable and the distribution is discrete, and the other is not")
    given, wanted = shape_of(dist), shape if element is None else ()
    fits = all(a in (1, b) for a, b in zip(given[::-1], wanted[::-1], strict=False))
    if not fits or len(given) > len(wanted) or given[len(given) - core :] != wanted[len(wanted) - core :]:
        raise Refusal(f"it has the shape {wanted}, and the distribution has {given}")
    dist = change_dist_size(dist, shape[: len(shape) - core])
    return Part(_positions(x, element), dist, on, dist)


def of_scale(scale: HierarchicalScale, pairs: Pairs, model: pm.Model) -> list[Part]:
    """Return log-normal parts. Where v reads other variables, so do they, and the belief holds given each."""
    x, found = model[scale.name], sizes.of_scale(scale)
    return [_lognormal(x, key, pair, found, scale.on, model) for key, pair in pairs.items()]


def defaults(scale: HierarchicalScale, at: list[int], model: pm.Model) -> list[Part]:
    """Give each of some elements the default of a budget that holds it alone."""
    parts = []
    for i in at:
        spread = spread_in(scale.effects[0].likelihood)
        log_unit = xp.log(scale.effects[0].sizes[i] / (2 * spread**2))
        new, shown = (
            PredCPRV.rv_op(Density(Linear(x), HalfT(DEGREES, "the spread"), scale.on), size=scale.shape)
            for x in (moved(log_unit, model), _centre(log_unit))
        )
        parts.append(Part(np.array([i]), new, scale.on, shown, method="default"))
    return parts


class Sds(NamedTuple):
    """These are the sds of some coefficients. Until the other priors are set, their medians stand in.

    Coefficients with a fixed sd are no hierarchical effects, so the intercept's prior allows for them.
    """

    medians: TensorVariable
    dist: TensorVariable
    labels: list[str]

    def add_to(self, model: pm.Model, of: str) -> None:
        """Add them as `{of}_sd`, in place, and make the coefficients read them."""
        assert self.medians in ancestors([model[of]])
        dims = (unused_name(model, f"{of}_sd_dim".replace("::", "_")),) if self.dist.ndim else None
        if dims:
            model.add_coord(dims[0], self.labels)
        sds = model.register_rv(self.dist, f"{of}_sd", dims=dims)
        sds.tag.believed = True
        rewire(model, {self.medians: sds})
        redefine(model, {sds: Free(sds)})  # It puts them before their readers.


def of_coefficients(
    term: Term, pairs: Pairs, description: Description, model: pm.Model
) -> tuple[list[Part], Sds | None]:
    """Return normal parts, with log-normal sds. The columns of a term have equal shares of it.

    A coefficient that cannot be negative is log-normal itself.
    """
    x, found = model[term.name], sizes.of_coefficients(term, description)
    transform, varies = model.rvs_to_transforms[x], found.variances.any(axis=1)
    if not all(varies[_positions(x, key)].any() for key in pairs):
        raise Refusal("its column has no variance")
    if term.sign > 0 and not is_proportion(x, transform) and not has_transform(x, transform, _ORDERED):
        parts = [_lognormal(x, key, pair, found, "sd", model) for key, pair in pairs.items()]
        return [part._replace(on="value") for part in parts], None
    if term.sign or transform is not None or x.owner.op.ndim_supp:
        raise Refusal("it is bounded, ordered or correlated, and has no scale with a prior of its own")
    if f"{x.name}_sd" in model.named_vars:
        raise ValueError(f"The sds of {x.name!r} need the name {x.name + '_sd'!r}. Rename that variable.")

    shape, labels = shape_of(x), element_names(model, x.name)
    which, factors, logs, parts = np.zeros(shape, int), np.ones(shape), [], []
    for k, (key, pair) in enumerate(pairs.items()):
        at = _positions(x, key)[varies[_positions(x, key)]]
        means, sd = found.lognormal(at, pair, model, shared=True)
        which.flat[at], factors.flat[at] = k, np.exp(means - means.mean())
        logs.append((means.mean(), sd))
        parts.append(Part(at, x, "sd", pm.LogNormal.dist(means.mean() + np.log(factors), sd), pair))
    means, spreads = np.squeeze(np.transpose(logs))
    medians = pt.constant(floatX(np.exp(means)))
    sd = (medians[which] if medians.ndim else medians) * floatX(factors)
    old = term.prior.mean if term.prior else None
    mean = moved(old, model) if old is not None and (term.role == "intercept" or not is_fixed(old)) else 0.0
    new = pm.Normal.dist(mean, sd, shape=shape)
    sds = Sds(
        medians, pm.LogNormal.dist(means, spreads), [labels[i or 0][len(x.name) + 1 : -1] for i in pairs]
    )
    return [part._replace(dist=new) for part in parts], sds


def joined(x: TensorVariable, parts: list[Part], model: pm.Model, must_be_positive: bool) -> Free:
    """Return the variable's new prior. The elements that are in no part keep their own."""
    shape, transform = shape_of(x), model.rvs_to_transforms[x]
    if must_be_positive and not all(is_positive(y.dist) or is_proportion(y.dist, None) for y in parts):
        raise Refusal("it cannot be negative, and the distribution can (choose another, or truncate it at 0)")
    dists = [x.owner.clone().outputs[x.index], *dict.fromkeys(y.dist for y in parts)]
    dists[0].name, which = None, np.zeros(shape, int)
    for part in parts:
        which.flat[part.at] = dists.index(part.dist)
    used, which = np.unique(which, return_inverse=True)
    first, *others = dists = [dists[i] for i in used]
    if has_transform(x, transform, _ORDERED):
        if others or _support(first) != _support(x):
            raise Refusal("it is ordered, so it needs one distribution, with the same bounds as before")
        return Free(first, transform)
    if not others:
        return Free(first)
    if x.owner.op.ndim_supp:
        raise Refusal("its elements have a joint distribution")
    which = which.reshape(shape)
    if all(isinstance(y.owner.op, NormalRV) for y in dists) and not is_positive(x, transform):
        by_parameter = zip(*(y.owner.inputs[2:] for y in dists), strict=True)
        mean, sd = (sum(y * (which == i) for i, y in enumerate(each)) for each in by_parameter)
        return Free(pm.Normal.dist(mean, sd, shape=shape))
    if not all(map(is_positive, dists)) and (transform is not None or any(map(_support, dists))):
        raise Refusal("its elements would have different bounds")
    return Free(ByElementRV.rv_op(which, *dists))


def _support(x: TensorVariable) -> str | None:
    return getattr(private_api.transform_of(x.owner.op, x), "name", None)


def _positions(x: TensorVariable, element: int | None) -> np.ndarray:
    return np.arange(np.prod(shape_of(x), dtype=int)) if element is None else np.array([element])


def _lognormal(
    x: TensorVariable,
    key: int | None,
    pair: tuple[float, float],
    found: sizes.Sizes,
    on: str,
    model: pm.Model,
) -> Part:
    at, shape = _positions(x, key), shape_of(x)
    if not xp.is_symbolic(found.variances):
        at = at[found.variances[at].any(axis=1)]
    means, sd = found.lognormal(at, pair, model)
    place = np.zeros(shape, int)
    place.flat[at], power = np.arange(len(at)), 2 / power_of(on)
    kind = pm.Normal if is_log(on) else pm.LogNormal
    new, shown = (
        kind.dist(power * pt.as_tensor(y[place]), abs(power) * sd, shape=shape)
        for y in (moved(means, model), _centre(means))
    )
    return Part(at, new, on, shown, pair)


def _centre(x: Array) -> np.ndarray:
    return evaluate(at_centre(x)) if xp.is_symbolic(x) else x
