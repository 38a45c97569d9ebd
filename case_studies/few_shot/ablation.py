"""Why modules close: each arm changes one thing in a naive use of PredCP, on validation classes."""

from case_studies.few_shot.settings import Settings

_NAIVE = Settings("PredCP", mode_on="sd", once_per="batch")

ARMS = {
    "naive PredCP": _NAIVE,
    "no prior (uniform)": _NAIVE._replace(method="uniform"),
    "mode on log sd": _NAIVE._replace(mode_on="log sd"),
    "once per training set": _NAIVE._replace(once_per="training set"),
    "both of those": _NAIVE._replace(mode_on="log sd", once_per="training set"),
    "tangent curves, never cut": _NAIVE._replace(curve="tangent"),
    "R2(2, 0.5) on κ": _NAIVE._replace(kappa_prior="R2(2, 0.5)"),
    "LogCauchy() on κ": _NAIVE._replace(kappa_prior="LogCauchy"),
    "half-Cauchy(0, 1) on the sd": _NAIVE._replace(method="shrinkage"),
}
"""Differences are taken from the first."""
