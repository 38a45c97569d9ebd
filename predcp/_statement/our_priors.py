"""Put our own priors into the words of a methods section."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from predcp._priors.regression.standardising import NU
from predcp._statement.formulas import Formulas
from predcp._statement.words import kappa_prior, listed, rounded, subject, value

_DIVERGENCES = {
    "kl": "the expected Kullback–Leibler divergence {}",
    "fisher": "the quadratic (Fisher) approximation to the expected Kullback–Leibler divergence {}",
    "evidence": "the Kullback–Leibler divergence {}, with the effects integrated out,",
    "joint": "the joint Kullback–Leibler divergence of all the observations, {}, with the effects integrated "
    "out,",
}
_FAMILIES = {"bernoulli": "Bernoulli", "poisson": "Poisson", "student_t": "Student-t", "weibull": "Weibull"}
_TOTAL = "That variance"


def regressions(variables: list[dict[str, Any]], show: Formulas) -> Iterator[str]:
    """Yield the sentences on what `auto_prior(model, "all")` gave to each linear predictor."""
    by_predictor: dict[str, list[dict[str, Any]]] = {}
    for x in (x for x in variables if "regression" in x):
        by_predictor.setdefault(x["regression"]["predictor"], []).append(x)
    for label, members in by_predictor.items():
        facts = members[0]["regression"]
        names = {part: [x["name"] for x in members if part in x["regression"]["parts"]] for part in _PARTS}
        predictor = f"the linear predictor of {label}"
        if own := names["intercept"]:
            is_alone = all(x["regression"]["parts"] == ["intercept"] for x in members if x["name"] in own)
            who = subject("intercept", own) if is_alone else f"The common level of {listed(own)}"
            source = " (the estimate from a model with only an intercept)" * facts["level_is_from_y"]
            yield (
                f"{who} had a Student-t prior with {NU:g} "
                f"degrees of freedom, mean {value(facts['level'], show)}{source} and standard deviation "
                f"{rounded(facts['intercept_sd'])}. That prior applied to the average of {predictor} over "
                "the observations, apart from any offset or varying effects."
            )
        for x in (x for x in members if x["name"] in names["cutpoints"]):
            kind = "sorted draws" if x["distribution"]["family"] == "SortedLogistic" else "independent draws"
            yield (
                f"The cutpoints ({x['name']}) were {kind} from a logistic distribution with scale "
                f"{rounded(facts['spread'])}, centred on the mean of {predictor}."
            )
        if any(names[x] for x in ("free", "positive", "negative", "zero sum")):
            yield from _coefficients(names, facts)
        if own := names["kept"]:
            yield f"Some elements of {listed(own)} were left out of this, and had normal priors of their own."


_PARTS = "intercept", "cutpoints", "free", "positive", "negative", "zero sum", "kept"


def _coefficients(names: dict[str, list[str]], facts: dict[str, Any]) -> Iterator[str]:
    terms, scale = facts["terms"], facts["scale"]
    kinds = {
        "free": f"Student-t with {NU:g} degrees of freedom and mean 0 (jointly, for the columns of one term)",
        "positive": "half-normal on the positive numbers",
        "negative": "half-normal on the negative numbers",
        "zero sum": "normal with a sum of zero",
    }
    clauses = (f"the coefficients of {listed(names[x])} were {text}" for x, text in kinds.items() if names[x])
    yield f"Given a common scale, {scale}, {'; '.join(clauses)}."
    spread = "spread" if facts["is_centred"] else "root mean square"
    who, share = (f"each of the {terms} terms", f"/{terms}") if terms > 1 else ("the term", "")
    yield (
        f"They were scaled to the {spread} of their predictors, so that {who} was expected to add a "
        f"variance of {scale}²{share} to the linear predictor."
    )
    if kept := facts["confounded"]:
        yield (
            f"So that this shrinkage would not bias {listed(kept)}, it applied to what the terms predict in "
            "all, directly and through the columns whose coefficients had priors of their own "
            "(Hahn et al. 2018)."
        )


def horseshoes(show: Formulas) -> Iterator[str]:
    priors = {x["name"]: x["distribution"] for x in show.record["variables"]}
    for name in show.record["horseshoes"]:
        kind, slab = "a horseshoe prior (Carvalho et al. 2010)", ""
        if prior := priors.get(f"{name}_slab_variance"):
            shape, scale = prior["parameters"]["alpha"], prior["parameters"]["beta"]
            kind = "a regularised horseshoe prior (Piironen and Vehtari 2017)"
            slab = (
                f", a Student-t slab with {rounded(2 * shape)} degrees of freedom and scale "
                f"{rounded((scale / shape) ** 0.5)},"
            )
        yield (
            f"The coefficients {name} had {kind}, with standard half-Cauchy local scales{slab} and the "
            f"global scale {name}_sd."
        )


def budget(x: dict[str, Any], show: Formulas) -> Iterator[str]:
    total, labels = x["total"], [y["label"] for y in x["components"]]
    variables = [y for y in show.record["variables"] if y["name"] in {z["variable"] for z in x["components"]}]
    outcomes = list(dict.fromkeys(name for y in variables for name in y["outcomes"]))
    where = f"the linear predictor{'s' * (len(outcomes) > 1)}" + f" of {listed(outcomes or [''])}" * bool(
        outcomes
    )
    is_sds, several = all(y["on"] == "sd" for y in x["components"]), len(labels) > 1
    noun = "standard deviation" if is_sds else "scale parameter"
    sd = "√V"
    if several:
        yield (
            f"The {noun}s {listed(labels)} had a joint prior, through the total variance V that their terms "
            f"add to {where}, averaged over the observations."
        )
    elif is_sds and x["sizes"] == [1] and total["kappa_prior"]["family"] == "HalfT":
        sd = labels[0]  # It is the total itself.
    else:
        yield (
            f"The {noun} {labels[0]} had its prior through the variance V that its term adds to {where}, "
            "averaged over the observations."
        )
    if "spread" in total:
        yield from _against_spread(x, listed(outcomes or ["the outcome"]), sd, show)
    else:
        given = list(dict.fromkeys(name for y in variables for name in y["given"]))
        yield from _predcp(_TOTAL, total, given, show, "per trial at a typical observation")
    if several:
        a = np.array(x["concentrations"])
        each = listed(f"{rounded(y)} (for {label})" for y, label in zip(a, labels, strict=True))
        prior = f"a symmetric Dirichlet prior with concentration {rounded(a[0])}"
        prior = f"a Dirichlet prior with concentrations {each}" if np.ptp(a) else prior
        yield f"The terms' shares of V had {prior}."
    if x["sizes_are_simulated"]:
        yield "The variance that each term adds was estimated by simulation, at a fit without these terms."
    if fixed := [y["label"] for y in x["components"] if y["variable"] is None]:
        yield f"With {listed(fixed)} fixed, the others had their marginal distribution under that prior."


def _against_spread(x: dict[str, Any], outcome: str, sd: str, show: Formulas) -> Iterator[str]:
    total = x["total"]
    prior, u = total["kappa_prior"], value(total["spread"], show)
    source = {
        "outcome": f" (computed from the spread of {outcome} in the data)",
        "each outcome": " (in units of each outcome's spread in the data)",
        "link": " (the default for this link function)",
    }.get((total["reference"] or {}).get("spread", ""), "")
    if prior["family"] == "HalfT":
        who = "The total standard deviation, √V," if sd == "√V" else subject("standard deviation", [sd])
        yield (
            f"{who} had a half-t prior with {rounded(prior['nu'])} degrees of freedom and scale {u}{source}."
        )
    else:
        beta = f"Beta({rounded(prior['a'])}, {rounded(prior['b'])})"
        yield f"The ratio V/(V + u²), an analogue of R², had a {beta} prior, with u = {u}{source}."
    yield from _implied(total, sd if sd == "√V" else "it")


def _implied(density: dict[str, Any], what: str) -> Iterator[str]:
    if sd := density.get("implied_sd"):
        low, median, high = (f"{float(f'{float(sd[key]):.2g}'):g}" for key in ("5%", "median", "95%"))
        yield f"That gave {what} a prior median of {median}, and a 90% interval from {low} to {high}."


def _predcp(
    who: str, x: dict[str, Any], given: list[str], show: Formulas, unit: str = "per observation"
) -> Iterator[str]:
    if "spread" in x:
        nu = rounded(x["kappa_prior"]["nu"])
        yield f"{who} had a half-t prior with {nu} degrees of freedom and scale {value(x['spread'], show)}."
        return
    reference, conditional = x["reference"] or {}, f", conditional on {listed(given or [''])}" * bool(given)
    divergence = _DIVERGENCES.get(reference.get("divergence", ""), "the divergence {}").format(unit)
    truncated = ", truncated at the largest attainable κ" * x["is_truncated"]
    yield (
        f"{who} had the predictive complexity prior (Nalisnick et al. 2021){conditional}{',' * bool(given)} "
        f"under which {kappa_prior(x['kappa_prior'], show)}{truncated}."
    )
    yield (
        f"Here κ is {divergence} between the model's predictions and those of a reference model "
        f"without the effects in question{_reference(reference, show)}."
    )
    yield from _implied(x, "√V" if who == _TOTAL else "the standard deviation")


def _reference(x: dict[str, Any], show: Formulas) -> str:
    if not (family := x.get("family")):
        return " (κ was estimated by simulation)" if x else ""
    parts = [f"{_FAMILIES.get(family, family.replace('_', ' '))} likelihood", f"{x['link']} link"]
    for name, (low, high) in x["fixed"].items():
        parts.append(
            f"{name} {rounded(low)}" if low == high else f"{name} from {rounded(low)} to {rounded(high)}"
        )
    return f" ({', '.join(parts)})"


def _layerwise(who: str, x: dict[str, Any], given: list[str], show: Formulas) -> Iterator[str]:
    conditional = f" and on {listed(given or [''])}" * bool(given)
    yield (
        f"{who}, one for each of the {x['depth']} layers of a {'residual' if x['residual'] else 'plain'} "
        f"ReLU network of width {x['width']}, had predictive complexity priors (Nalisnick et al. 2021), each "
        f"conditional on the layers before it{conditional}. Each prior was placed on κ, "
        f"{_DIVERGENCES['fisher'].format('per observation')} between the network that ends with that layer "
        "and the one that ends before it."
    )
    if len(clauses := [kappa_prior(y, show) for y in x["kappa_priors"]]) > 1:
        clauses = [f"in layer {i}, {text}" for i, text in enumerate(clauses, 1)]
    truncated = ", truncated to the attainable range" * (not x["residual"])
    yield f"Under them, {'; '.join(clauses)}{truncated}."


def _power(who: str, x: dict[str, Any], given: list[str], show: Formulas) -> Iterator[str]:
    nu, sigma, power = (rounded(x["parameters"][key]) for key in ("nu", "sigma", "power"))
    name = who.rpartition(" ")[2]
    what = f"exp({power} · {name})" if x["family"].startswith("Log") else f"{name}^({power})"
    what = (
        {"−0.5": f"1/√{name}", "−1": f"1/{name}", "0.5": f"√{name}"}.get(power, what) if "^" in what else what
    )
    yield (
        f"{who} had the prior under which {what} followed a half-t distribution with {nu} degrees of freedom "
        f"and scale {sigma}."
    )


SENTENCES = {
    "PredCP": _predcp,
    "LayerwisePredCP": _layerwise,
    "PowerOfHalfStudentT": _power,
    "LogPowerOfHalfStudentT": _power,
}
"""Each takes a who, a distribution, the variables that it is conditional on, and the formulas."""
