"""Find in the draws of a Stan or brms fit its budgets, and the quantities that a report is about."""

import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import xarray as xr

from predcp._report.draws import PRIOR_DRAWS, flat
from predcp._report.quantities import MOST_ELEMENTS
from predcp._report.shares import BudgetScale

_OF_PRIOR = "concentration", "total_lprior", "prior_total_sd"
_OF_BUDGET = *_OF_PRIOR, "total_sd", "shares", "kappa", "r2", "shares_lprior", "prior_kappa", "prior_shares"
_HIDDEN = re.compile(r"(z|r|L|Cor|s|zs|zgp|par|prior|share)(_.*)?|lprior|log_lik|eta|.*__")
"""These are effects and bookkeeping, as brms and our examples name them."""


def is_stan(idata: xr.DataTree) -> bool:
    posterior = idata["posterior"].to_dataset()
    return (
        "stan" in posterior.attrs.get("inference_library", "")
        or "lprior" in posterior
        or bool(_prefixes(posterior))
    )


def budgets(
    posterior: xr.Dataset, rng: np.random.Generator, warnings: list[str], only_whole: bool
) -> Iterator[BudgetScale]:
    """Yield each budget, from what the program generated. With `only_whole`, its prior must be there too."""
    labels = [str(x) for x in posterior if str(x).startswith("share_")]
    for prefix in _prefixes(posterior):
        name = prefix.removesuffix("_") or "budget"
        sds = next((x for x in (name, f"{prefix}sds") if x in posterior), None)
        if lacking := [prefix + x for x in _OF_PRIOR if prefix + x not in posterior]:
            if only_whole:
                continue
            warnings.append(
                f"The prior of {name} is not known, because the fit has no {', '.join(lacking)}. Generate "
                "them, as stan_models/binomial_budget.stan does."
            )
        shares = flat(posterior, f"{prefix}shares")
        own = [next((x for x in labels if np.allclose(flat(posterior, x), y)), "") for y in shares.T]
        own = [x.removeprefix("share_") or f"{sds or 'shares'}[{k + 1}]" for k, x in enumerate(own)]
        yield _budget(
            name, own, {x: posterior.get(prefix + x) for x in _OF_BUDGET} | {"sds": posterior.get(sds)}, rng
        )


def quantities(posterior: xr.Dataset) -> tuple[dict[str, xr.DataArray], set[str]]:
    """Return what varies and is neither effects nor bookkeeping, and the names of the budgets' sds."""
    prefixes, draws = _prefixes(posterior), posterior.sizes["chain"] * posterior.sizes["draw"]
    sds = {y for x in prefixes for y in (x.removesuffix("_"), f"{x}sds") if y in posterior}
    hidden = {x for x in map(str, posterior) if x in _OF_BUDGET or x.startswith((*filter(None, prefixes),))}
    hidden = hidden - sds if prefixes else set()
    found = {
        str(name): x
        for name, x in posterior.items()
        if name not in hidden and not _HIDDEN.fullmatch(str(name))
    }
    found = {name: x for name, x in found.items() if x.size <= MOST_ELEMENTS * draws and np.isfinite(x).all()}
    found = {name: x for name, x in found.items() if x.size and np.ptp(flat(posterior, name), axis=0).any()}
    # brms has each sd under a name of its own too.
    in_budget = np.hstack([np.empty((draws, 0)), *(flat(posterior, x) for x in sds)]).T
    own = {name for name in found if name not in sds and _among(flat(posterior, name), in_budget)}
    if sum(found[name].size for name in own) == in_budget.size:
        return {name: x for name, x in found.items() if name not in sds}, own
    return found, own | sds


def _among(draws: np.ndarray, others: np.ndarray) -> bool:
    return all(any(np.allclose(x, y) for y in others) for x in draws.reshape(len(draws), -1).T)


def _prefixes(posterior: xr.Dataset) -> list[str]:
    found = (str(x).removesuffix("shares") for x in posterior if str(x).endswith("shares"))
    return [
        x
        for x in found
        if f"{x}total_sd" in posterior and not x.endswith("prior_") and posterior[f"{x}shares"].ndim == 3
    ]


def _budget(
    name: str, labels: Sequence[str], parts: Mapping[str, xr.DataArray | None], rng: np.random.Generator
) -> BudgetScale:
    def draws(key: str, like: np.ndarray | None = None) -> np.ndarray:
        if (x := parts[key]) is None:
            return np.full(np.shape(like), np.nan)  # type: ignore[arg-type]
        return x.transpose("chain", "draw", ...).to_numpy().astype(float)

    total, shares = draws("total_sd"), draws("shares")
    sds, concentration = draws("sds", shares), draws("concentration", shares)[0, 0]
    log_prior, prior_total = draws("total_lprior", total), draws("prior_total_sd", total).ravel()
    unknown, is_known = np.full(total.shape, np.nan), np.isfinite(prior_total).all()
    prior_shares = np.full((len(prior_total), len(labels)), np.nan)
    if np.isfinite(concentration).all():
        prior_shares = rng.dirichlet(concentration, max(len(prior_total), PRIOR_DRAWS))
    # A component's mean variance at an sd of 1 is share · total² / sd².
    sizes = np.resize(shares * (total[..., None] / sds) ** 2, prior_shares.shape)
    return BudgetScale(
        name=name,
        on="sd",
        kappa_prior="as in the Stan program" * bool(is_known),
        given=(),
        value=total,
        log_kappa=np.log(draws("kappa", total)),
        log_ceiling=unknown,
        log_mass=unknown,
        log_prior=log_prior + np.log(total),
        log_prior_of_sd=log_prior,
        prior_cdf=np.searchsorted(np.sort(prior_total), total) / len(prior_total) if is_known else unknown,
        prior_value=prior_total,
        prior_log_kappa=np.log(draws("prior_kappa", total)).ravel(),
        labels=tuple(labels),
        concentration=concentration,
        log_shares=np.log(np.maximum(shares, np.finfo(float).tiny)),
        sds=sds,
        prior_shares=prior_shares,
        prior_sds=np.resize(prior_total, len(prior_shares))[:, None] * np.sqrt(prior_shares / sizes),
    )
