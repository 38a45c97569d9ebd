"""Report a budget's total as a scale is reported, and each component's share of that."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cache

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from scipy import stats

from predcp._backend.progress import track
from predcp._priors.budget import Budget
from predcp._priors.scale_kinds import to_sd
from predcp._pymc.budget import budgets_in, with_budgets_joined
from predcp._pymc.covariances import vine_of, with_sds_apart
from predcp._pymc.lkj import sds_and_vine
from predcp._pymc.roles import is_ours
from predcp._report.blanks import blank_on_failure
from predcp._report.draws import PRIOR_CONDITIONS, PRIOR_DRAWS, Scale, flat, quantiles, scales_of

FIGURES = [
    *(f"{x}_{part}" for x in ("prior_share", "share", "prior_sd", "sd") for part in ("median", "5%", "95%")),
    *("prior_below", "prior_sensitivity", "kappa_ratio", "kappa_ratio_se", "r_hat", "ess_bulk", "ess_tail"),
]


@dataclass(frozen=True)
class BudgetScale(Scale):
    """This holds a budget's draws. The value is the total sd, and the last axis below is by component."""

    labels: tuple[str, ...]
    concentration: np.ndarray
    log_shares: np.ndarray
    sds: np.ndarray
    prior_shares: np.ndarray
    prior_sds: np.ndarray

    @property
    def subject(self) -> str:
        return f"{self.name}'s total"


def parted(model: pm.Model, posterior: xr.Dataset, names: list[str]) -> tuple[pm.Model, xr.Dataset]:
    """Return the model with the named covariances as their sds and correlations, and the draws of those."""
    (model, sds), new = with_sds_apart(model, names), dict[str, np.ndarray]()
    for name in sds.keys() & set(names):
        new[sds[name]], new[vine_of(model[name]).name] = sds_and_vine(flat(posterior, name))
    return model, _with_vectors(posterior, new)


def as_vectors(model: pm.Model, posterior: xr.Dataset) -> tuple[pm.Model, xr.Dataset]:
    """Return the model with each of our priors on a free variable of its own, and the draws of those.

    A covariance is parted into its sds and its correlations, and a budget becomes one vector of sds.
    """
    model, posterior = parted(model, posterior, [x.name for x in model.free_RVs if is_ours(x)])
    new = {}
    for node, free in budgets_in(model).items():
        if (layout := node.op.layout).is_joined:
            continue
        for output in (x for x in layout.outputs if x not in free):
            raise ValueError(
                f"{output.name!r} is in the budget {layout.name!r} but was not sampled, so the fit has "
                "another prior than that. Fix the scale in the original model, and then call auto_prior."
            )
        sds = (to_sd(flat(posterior, x.name).reshape(-1, x.size), x.on) for x in layout.outputs)
        new[layout.name] = np.hstack([*sds])
    return with_budgets_joined(model), _with_vectors(posterior, new)


def _with_vectors(posterior: xr.Dataset, new: dict[str, np.ndarray]) -> xr.Dataset:
    shape = posterior.sizes["chain"], posterior.sizes["draw"], -1
    dims = {name: ("chain", "draw", f"{name} elements") for name in new}
    return posterior.assign({name: (dims[name], x.reshape(shape)) for name, x in new.items()})


def total_of(
    name: str,
    posterior: xr.Dataset,
    budget_at: Callable[[int], Budget],
    given: Sequence[str],
    rng: np.random.Generator,
    warnings: list[str],
) -> BudgetScale:
    """Return a budget's prior and posterior. `budget_at` gives the joint prior at one posterior draw."""
    sds, shape = flat(posterior, name).astype(float), (posterior.sizes["chain"], posterior.sizes["draw"])
    if not (sds > 0).all():
        raise ValueError(f"The draws of {name!r} are not all positive, so they are not a budget's sds.")
    budget_at, first = cache(budget_at), budget_at(0)
    steps = track(range(len(sds)), f"Reading {name}") if given else [0]
    by_draw = replace(first, sizes=np.array([budget_at(i).sizes for i in steps]))
    log_total, log_shares = by_draw.log_total_and_shares(np.log(sds))
    total = xr.Dataset({name: (("chain", "draw"), np.exp(log_total / 2).reshape(shape))})
    (scale,) = scales_of(name, total, lambda i: replace(budget_at(i).total, on="sd"), given, rng, warnings)

    shares = rng.dirichlet(first.concentration, PRIOR_DRAWS)
    prior_sds = np.full_like(shares, np.nan)
    with blank_on_failure(f"The prior of {name} could not be drawn from", warnings):
        priors = [budget_at(i) for i in rng.choice(len(sds), PRIOR_CONDITIONS)]
        blocks = zip(priors, np.split(shares, PRIOR_CONDITIONS), strict=True)
        drawn = [(prior, prior.sds(prior.total.draws(rng.random(len(x))), x)) for prior, x in blocks]
        prior_sds = np.vstack([x for _, x in drawn])
        if first.measured:
            log_kappas = [prior.log_kappa_and_shares(x)[0] for prior, x in drawn]
            scale = replace(scale, prior_log_kappa=np.hstack(log_kappas))
    if first.measured:
        log_kappa = [budget_at(i if given else 0).log_kappa_and_shares(x)[0] for i, x in enumerate(sds)]
        scale = replace(scale, log_kappa=np.reshape(log_kappa, shape))
    return BudgetScale(
        **{field.name: getattr(scale, field.name) for field in fields(Scale)},
        labels=first.labels,
        concentration=first.concentration,
        log_shares=log_shares.reshape(*shape, -1),
        sds=sds.reshape(*shape, -1),
        prior_shares=shares,
        prior_sds=prior_sds,
    )


def describe(budget: BudgetScale, k: int) -> dict[str, float]:
    """Return the prior and posterior of one component. Its share's prior is a beta."""
    share, a = np.exp(budget.log_shares[..., k]), budget.concentration
    return {
        **quantiles("prior_share", budget.prior_shares[:, k]),
        **quantiles("share", share),
        **quantiles("prior_sd", budget.prior_sds[:, k]),
        **quantiles("sd", budget.sds[..., k]),
        "prior_below": stats.beta.cdf(share, a[k], a.sum() - a[k]).mean(),
    }


def table(rows: dict[tuple[str, str], dict[str, float]]) -> pd.DataFrame:
    index = pd.MultiIndex.from_tuples(list(rows), names=["budget", "component"])
    return pd.DataFrame(rows.values(), index, FIGURES, dtype=float)


def in_polar_form(log_prior: np.ndarray, scales: Sequence[Scale]) -> np.ndarray:
    """Turn a density of each budget's K sds into one of their total and their direction.

    That is the form to scale. The density of the sds has a factor 1/total^(K − 1), which is no belief.
    """
    return log_prior + sum(
        (len(x.labels) - 1) * np.log(x.value) for x in scales if isinstance(x, BudgetScale)
    )
