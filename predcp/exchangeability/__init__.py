"""Does a way of predicting the next observation behave as some Bayesian model would?

A rule is a function `rule(X_past, y_past, X_next, seed)` that returns a distribution. It is implicitly
Bayesian exactly when the joint probability that it gives to the data does not depend on their order.
The measure and the Dutch book are from "Implicitly Bayesian Prediction Rules in Deep Learning".
"""

from predcp.exchangeability._caller import RuleError
from predcp.exchangeability._check import check, check_many
from predcp.exchangeability._cid import check_cid
from predcp.exchangeability._dutch_book import DutchBook, dutch_book
from predcp.exchangeability._martingale import martingale_posterior
from predcp.exchangeability._plot import plot
from predcp.exchangeability._property import PropertyResult
from predcp.exchangeability._result import Result
from predcp.exchangeability._rules.ensemble import ensemble
from predcp.exchangeability._rules.language.rule import from_transformers
from predcp.exchangeability._rules.online import from_online
from predcp.exchangeability._rules.order_averaged import order_averaged
from predcp.exchangeability._rules.pymc_rule import from_pymc
from predcp.exchangeability._rules.sequence import from_sequence
from predcp.exchangeability._rules.sklearn_rule import from_sklearn
from predcp.exchangeability._rules.stan_rule import from_stan
from predcp.exchangeability._subsequences import check_spreadable, check_stationary

__all__ = [
    "DutchBook",
    "PropertyResult",
    "Result",
    "RuleError",
    "check",
    "check_cid",
    "check_many",
    "check_spreadable",
    "check_stationary",
    "dutch_book",
    "ensemble",
    "from_online",
    "from_pymc",
    "from_sequence",
    "from_sklearn",
    "from_stan",
    "from_transformers",
    "martingale_posterior",
    "order_averaged",
    "plot",
]
