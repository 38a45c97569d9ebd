"""These calls take a PyMC or a Bambi model, and return a new one of the same kind."""

from collections.abc import Iterable, Mapping
from typing import Any

import pymc as pm

from predcp._bambi import rebuilt
from predcp._bambi.auto import with_budget
from predcp._bambi.fit import is_model
from predcp._priors.kappa import as_kappa_prior
from predcp._pymc import hooks  # noqa: F401  They install themselves.
from predcp._pymc.auto import Choices, check_choices, earlier_choices
from predcp._pymc.beliefs.arguments import checked_beliefs, checked_keep
from predcp._pymc.old_priors import remember
from predcp._pymc.reparameterized import readable, reparameterized, set_coordinates
from predcp._pymc.wishes import Wishes, var_names_of, with_priors
from predcp._reference.component import refuse_joint


def auto_prior(
    model: Any,
    var_names: str | Iterable[str] | None = None,
    *,
    keep: str | Iterable[str] | None = None,
    beliefs: Mapping[str, Any] | None = None,
    kappa_prior: Any = None,
    shares: Any = None,
    divergence: str | None = None,
    offset: Any = None,
    reparameterize: bool = True,
) -> Any:
    """Return a copy of the model whose hierarchical scales share one prior, or with all its priors set.

    The scales stay free variables, with their names and dims. The trace gains `budget_kappa`, `budget_r2`,
    `budget_shares` and `budget`, the vector of their sds. A table of what changed is shown, and kept as the
    new model's `predcp_summary`. Where the graph cannot be read, κ is simulated at a fit to the data. A scale
    that can be neither read nor simulated keeps its prior, with a warning. So does a coefficient or a slope
    whose column has no variance, and a Bambi term whose prior you set, unless you name it. A second call
    renews the budgets of the first for the present data, with the first's arguments where it gives none.

    Parameters
    ----------
    model : a PyMC or Bambi model
    var_names : "all", or one name or several
        With `"all"`, the intercept, the coefficients, the noise and the cutpoints get priors too, and the
        coefficients have one share of the budget. Given names, exactly those go in the budget, or the call is
        refused. Coefficients with a fixed normal prior may be named too, and get one share each. For Bambi,
        the names of terms serve as well. A variable that is called "all" is named as `["all"]`.
    keep : one name or several
        These variables, elements such as "beta[age]", or Bambi terms keep their priors and hyperpriors.
    beliefs : a dict by name
        A pair (low, high) says that the term moves the expected outcome of a typical row by that much, in the
        units of y, with probability 0.9. A distribution from PyMC or PreliZ is the variable's prior itself.
        Either way, the term leaves the budget.
    kappa_prior, divergence
        As for `PredCP`, but not `"joint"`, and κ is per trial. With neither, and no offset, the total sd has
        a half-t prior whose scale is the spread of y, so the default reads y.
    shares : a number, or a dict of numbers by name
        The concentrations of the Dirichlet prior on the shares, 0.35 by default.
    offset : a number, one per row, or a dict of those by predictor, such as "y" or "y_sigma"
        The predictor of the reference. The default is that of a typical row: what is fixed in each row, such
        as an exposure, plus the mean over rows of the terms that are not in the budget.
    reparameterize : bool
        Whether to apply `reparameterize` to the result.

    Examples
    --------
    >>> with pm.Model() as model:
    ...     effect = pm.Normal("effect", 0, pm.HalfNormal("sd"), shape=3)
    ...     y = pm.Poisson("y", pm.math.exp(pm.Normal("intercept") + effect), observed=[4, 0, 2])
    >>> sorted(auto_prior(model).named_vars)
    ['budget', 'budget_kappa', 'budget_r2', 'budget_shares', 'effect', 'intercept', 'sd', 'y']
    """
    _check(model)
    if divergence is not None:
        refuse_joint(divergence, "auto_prior")
    choices = Choices(
        None if kappa_prior is None else as_kappa_prior(kappa_prior), shares, divergence, offset
    )
    wishes = Wishes(*var_names_of(var_names), checked_keep(keep), checked_beliefs(beliefs))
    if is_model(model):
        return with_budget(model, wishes, choices, reparameterize)
    check_choices(model, choices)
    copy = readable(model)
    result = with_priors(copy, wishes, choices.over(earlier_choices(model)).moved(copy), terms=reparameterize)
    new = result.outcome.model
    new.predcp_summary = result.say()
    remember(new, copy)
    if reparameterize:
        set_coordinates(new, result.outcome.new_description)
    return new


def reparameterize(model: Any) -> Any:
    """Return a copy of the model that has the same posterior, in coordinates that are faster to sample.

    Each effect is sampled as its residual from an approximation to its conditional posterior, which comes
    from a pilot fit to the data that the model holds now. Every variable keeps its name, its prior and its
    meaning. What was changed is logged, and so is what was left alone, with the reason.

    Parameters
    ----------
    model : a PyMC or Bambi model, with any priors

    Examples
    --------
    >>> with pm.Model() as model:
    ...     effect = pm.Normal("effect", 0, pm.HalfNormal("sd"), shape=3)
    ...     y = pm.Poisson("y", pm.math.exp(pm.Normal("intercept") + effect), observed=[4, 0, 2])
    >>> reparameterize(model).value_vars
    [sd_log__, effect_standardised__, intercept_standardised__]
    """
    _check(model)
    return rebuilt.with_coordinates(model) if is_model(model) else reparameterized(model)


def _check(model: Any) -> None:
    if not isinstance(model, pm.Model) and not is_model(model):
        raise TypeError(f"model must be a PyMC or a Bambi model, not a {type(model).__name__}.")
