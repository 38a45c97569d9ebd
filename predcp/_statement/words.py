"""Put distributions into the words of a methods section."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from predcp._statement.formulas import Formulas, number

_MOST_NAMED, _LONGEST = 8, 60

FAMILIES = {
    "Normal": ("normal", "mean {mu} and standard deviation {sigma}"),
    "HalfNormal": ("half-normal", "scale {sigma}"),
    "StudentT": ("Student-t", "{nu} degrees of freedom, location {mu} and scale {sigma}"),
    "HalfStudentT": ("half-t", "{nu} degrees of freedom and scale {sigma}"),
    "Cauchy": ("Cauchy", "location {alpha} and scale {beta}"),
    "HalfCauchy": ("half-Cauchy", "scale {beta}"),
    "LogNormal": ("log-normal", "mean {mu} and standard deviation {sigma} on the log scale"),
    "Laplace": ("Laplace", "location {mu} and scale {b}"),
    "Logistic": ("logistic", "location {mu} and scale {s}"),
    "Exponential": ("exponential", "rate {lam}"),
    "Gamma": ("gamma", "shape {alpha} and rate {beta}"),
    "InverseGamma": ("inverse-gamma", "shape {alpha} and scale {beta}"),
    "Beta": ("beta", "shape parameters {alpha} and {beta}"),
    "Uniform": ("uniform", "limits {lower} and {upper}"),
    "TruncatedNormal": ("truncated normal", "location {mu}, scale {sigma}, and limits {lower} and {upper}"),
    "Flat": ("improper flat", ""),
    "HalfFlat": ("improper flat", "support on the positive numbers"),
    "Bernoulli": ("Bernoulli", "probability {p}"),
    "Dirichlet": ("Dirichlet", "concentration {a}"),
    "MvNormal": ("multivariate normal", "mean {mu} and covariance {cov}"),
    "ZeroSumNormal": ("zero-sum normal", "scale {sigma}"),
    "LKJCorr": ("LKJ", "shape {eta}"),
    "RandomWalk": (
        "random-walk",
        "a start that followed {init_dist} and steps that followed {innovation_dist}",
    ),
    "AR": (
        "autoregressive",
        "coefficients {rho}, innovation scale {sigma} and a start that followed {init_dist}",
    ),
    "CAR": ("conditional autoregressive", "mean {mu}, dependence {alpha} and precision {tau}"),
    "ICAR": ("intrinsic conditional autoregressive", "scale {sigma}"),
    "NormalisedICAR": ("intrinsic conditional autoregressive", "scale {sigma}"),
}
"""These are each family's adjective, and what follows "with"."""


def listed(names: Iterable[str], most: int = _MOST_NAMED) -> str:
    """Return "a, b and c"."""
    *first, last = list(names)
    if len(first) >= most:
        first, last = first[: most - 1], f"{len(first) + 2 - most} others"
    return f"{', '.join(first)} and {last}" if first else last


def article(word: str) -> str:
    return f"an {word}" if word.startswith((*"aeioAEIO", "LKJ")) else f"a {word}"


def value(x: Any, show: Formulas) -> str:
    """Return a parameter in few words: a number, a range, a short formula, or what it depends on."""
    if isinstance(x, dict) and "family" in x:
        return distribution([x], [""], show, "distribution")
    if (values := show.values(x)) is not None:
        texts = [rounded(y) for y in values.ravel()]
        if len(set(texts)) == 1:
            return texts[0]
        return (
            f"({', '.join(texts)})"
            if len(texts) <= 6
            else f"from {rounded(values.min())} to {rounded(values.max())}"
        )
    found = show.formula(x)
    is_short = len(found.text) <= _LONGEST and not found.steps and not re.search(r"array\d", found.text)
    return found.text if is_short else f"depending on {listed(found.reads or ['the data'])}"


def rounded(x: Any) -> str:
    return number(x if isinstance(x, str) or abs(x) < float("inf") else str(x), 3)


def distribution(
    each: Sequence[dict[str, Any]],
    names: Sequence[str],
    show: Formulas,
    noun: str = "prior",
    plural: bool = False,
) -> str:
    """Return "a normal prior with mean 0 and …", for one or more variables whose family is the same."""
    family, parameters = each[0]["family"], each[0].get("parameters", {})
    if family == "Truncated":
        ends = {"below": value(parameters["lower"], show), "above": value(parameters["upper"], show)}
        limits = " and ".join(f"{side} at {end}" for side, end in ends.items() if "∞" not in end)
        return f"{distribution([parameters['dist']], names, show, noun, plural)}, truncated {limits}"
    texts = {key: _by_name([_parameter(x, key, show) for x in each], names) for key in parameters}
    if family in FAMILIES:
        adjective, details = FAMILIES[family][0], FAMILIES[family][1].format(**texts)
    elif family == "Mixture":
        weights = texts.pop("w")
        adjective, details = (
            "mixture",
            f"weights {weights}, of components that followed {listed(texts.values())}",
        )
    elif "parameter 1" in texts:
        adjective, details = family, f"parameter{'s' * (len(texts) > 1)} {listed(texts.values())}"
    else:
        adjective, details = family, listed([f"{key} = {text}" for key, text in texts.items()] or [""])
    adjective = "user-defined" if family.startswith("CustomDist") else adjective
    return (f"{adjective} {noun}s" if plural else f"{article(adjective)} {noun}") + f" with {details}" * bool(
        details
    )


def _parameter(x: dict[str, Any], key: str, show: Formulas) -> str:
    mean, sd = x["parameters"][key], x["parameters"].get("sigma")
    is_rounding = key == "mu" and isinstance(mean, float) and isinstance(sd, float) and abs(mean) < 1e-9 * sd
    return "0" if is_rounding else value(mean, show)


def _by_name(texts: Sequence[str], names: Sequence[str]) -> str:
    """Return the one value that they share, or else "1 (for a and b) and 2 (for c)"."""
    by_text: dict[str, list[str]] = {}
    for text, name in zip(texts, names, strict=True):
        by_text.setdefault(text, []).append(name)
    if len(by_text) == 1:
        return texts[0]
    return listed([f"{text} (for {listed(own)})" for text, own in by_text.items()], len(texts))


def subject(noun: str, names: Sequence[str]) -> str:
    """Return "The intercept a", but not "The intercept Intercept"."""
    is_repeated = len(names) == 1 and names[0].lower() in (noun, noun.removesuffix("s"))
    return f"The {noun}" if is_repeated else f"The {noun} {listed(names)}"


def kappa_prior(x: dict[str, Any], show: Formulas, kappa: str = "κ") -> str:
    """Return a clause that says how κ is distributed."""
    texts = {key: value(y, show) for key, y in x.items() if key not in ("family", "prior")}
    if x["family"] == "Tempered":
        where = f"where λ = w(exp(κ/w) − 1) and w, the Fisher information, was {texts['information']}"
        return f"{kappa_prior(x['prior'], show, 'λ')}, {where}"
    return {
        "R2": "2{κ}/(1 + 2{κ}), the analogue of R², followed a Beta({a}, {b}) distribution",
        "HalfT": "√(2{κ}) followed a half-t distribution with {nu} degrees of freedom",
        "Tail": "√{κ} followed the exponential distribution under which P({κ} > {kappa}) = {prob}",
        "LogCauchy": "log {κ} followed a Cauchy distribution with location {loc} and scale {scale}",
        "LogNormalMixture": "log {κ} followed a normal mixture that was fitted to earlier posterior draws, "
        "with weights {weights}, means {means} and standard deviations {sds}",
        "PyMC": "{κ} followed {distribution}",
    }[x["family"]].format(κ=kappa, **texts)
