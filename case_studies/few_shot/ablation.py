"""Why modules close: each arm changes one thing in a naive use of PredCP, on validation classes."""

from case_studies.few_shot.network import CONVOLUTIONS, MODULES
from case_studies.few_shot.settings import Settings

_NAIVE = Settings("PredCP", mode_on="sd", once_per="batch")

ARMS = {
    "naive PredCP": _NAIVE,
    "no prior (uniform)": _NAIVE._replace(method="uniform"),
    "mode on log sd": _NAIVE._replace(mode_on="log sd"),
    "once per training set": _NAIVE._replace(once_per="training set"),
    "both of those": _NAIVE._replace(mode_on="log sd", once_per="training set"),
    "once per ten batches": _NAIVE._replace(once_per="ten batches"),
    "tangent curves, never cut": _NAIVE._replace(curve="tangent"),
    "no prior on conv4": _NAIVE._replace(modules=[x for x in MODULES if x != "conv4"]),
    "no prior on the head": _NAIVE._replace(modules=CONVOLUTIONS),
    "R2(2, 0.5) on κ": _NAIVE._replace(kappa_prior="R2(2, 0.5)"),
    "LogCauchy() on κ": _NAIVE._replace(kappa_prior="LogCauchy"),
    "κ around adapted weights": _NAIVE._replace(reference="adapted"),
    "no refresh": _NAIVE._replace(refresh=False),
    "sds start at 0.1": _NAIVE._replace(first_sd=0.1),
    "half-Cauchy(0, 1)": _NAIVE._replace(method="shrinkage"),
    "half-Cauchy(0, 0.03)": _NAIVE._replace(method="shrinkage", cauchy_scale=0.03),
    "MAML": _NAIVE._replace(method="MAML"),
}
"""Differences are taken from the first."""
