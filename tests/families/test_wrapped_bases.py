"""Each wrapper over each base that it can have, against sums and integrals of SciPy's densities."""

import numpy as np
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import predcp
from predcp._families import FAMILIES, named
from tests.families.test_continuous_formulas import CASES
from tests.families.wrapped import information
from tests.helpers import value_and_gradient

CUTS = np.array([-1.0, 0.2, 0.9, 2.0])
CDFS = {"logit": special.expit, "probit": special.ndtr, "cloglog": stats.gumbel_l.cdf}


def ordered(below):
    return {"cutpoints": CUTS}, lambda eta: stats.rv_discrete(
        values=(range(5), np.diff(below(CUTS - eta), prepend=0, append=1))
    )


BASES = {name: x for name, x in CASES.items() if not name.startswith("bernoulli") and name != "gamma_alpha"}
BASES |= {
    "normal_sigma": ({}, lambda eta: stats.norm(0, np.exp(eta))),
    "student_t_sigma": ({"nu": 3.0}, lambda eta: stats.t(3, 0, np.exp(eta))),
    "binomial_probit": ({"trials": 6}, lambda eta: stats.binom(6, CDFS["probit"](eta))),
    "binomial_cloglog": ({"trials": 6}, lambda eta: stats.binom(6, CDFS["cloglog"](eta))),
    **{f"cumulative_{link}": ordered(F) for link, F in CDFS.items()},
    **{
        f"stopping_ratio_{link}": ordered(lambda x, F=F: 1 - np.cumprod(1 - F(x))) for link, F in CDFS.items()
    },
}
COUNTS = [name for name, (_, make) in BASES.items() if hasattr(make(0.0), "pmf")]
BOUNDED = [("censored", x) for x in BASES] + [("truncated", x) for x in BASES if x != "laplace"]
NODES, WEIGHTS = special.roots_sh_legendre(200)


def test_only_these_have_no_outcomes():
    left = {name for name in FAMILIES.keys() - BASES.keys() if not name.startswith("bernoulli")}
    assert left == {"categorical", "multinomial", "gamma_alpha"}


def slope(f, eta):
    return (f(eta + 1e-5) - f(eta - 1e-5)) / 2e-5


def atoms(base, eta, lower, upper):
    """Values of y inside the bounds, each with its probability. A density may have a kink at its median."""
    at = BASES[base][1](eta)
    if base in COUNTS:
        y = np.arange(max(lower, 0), min(upper, at.support()[1], 400) + 1)
        return y[at.pmf(y) > 0], at.pmf(y)[at.pmf(y) > 0]
    ends = np.clip([0, 0.5, 1], at.cdf(lower), at.cdf(upper))
    widths, share = np.diff(ends)[:, None], NODES**2 * (3 - 2 * NODES)
    y, p = at.ppf(ends[:2, None] + widths * share), widths * WEIGHTS * 6 * NODES * (1 - NODES)
    inside = (y > at.support()[0]) & (y < at.support()[1]) & (p > 0)
    return y[inside], p[inside]


def by_definition(kind, base, eta, lower, upper):
    """Values of y, their probabilities and their scores."""
    make, count = BASES[base][1], base in COUNTS
    step = count and kind == "censored"
    y, p = atoms(base, eta, lower + step, upper - step)
    score = slope(lambda x: make(x).logpmf(y) if count else make(x).logpdf(y), eta)
    if kind == "truncated":
        return y, p / p.sum(), score - p @ score / p.sum()
    for bound, pile in (lower, lambda x: make(x).cdf(lower)), (upper, lambda x: make(x).sf(upper - count)):
        if np.isfinite(bound):
            y, p, score = np.r_[y, bound], np.r_[p, pile(eta)], np.r_[score, slope(pile, eta) / pile(eta)]
    return y, p, score


def assert_agrees(name, keywords, eta, y, p, score):
    assert information(name, eta, **keywords) == pytest.approx(p @ score**2, rel=1e-4)
    if not (family := named(name, keywords)).predicts:
        common = p > 1e-5
        found = family.score(y[common], np.full(common.sum(), eta))
        np.testing.assert_allclose(found, score[common], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("kind", "base"), BOUNDED)
def test_bounds(kind, base):
    for eta in -0.4, 1.1:
        lower, upper = (1, 3) if base in COUNTS else BASES[base][1](eta).ppf([0.15, 0.8])
        for ends in (lower, upper), (lower, np.inf), (-np.inf, upper):
            keywords = BASES[base][0] | dict(zip(("lower", "upper"), ends, strict=True))
            assert_agrees(f"{kind}_{base}", keywords, eta, *by_definition(kind, base, eta, *ends))


@pytest.mark.parametrize("kind", ["zero_inflated", "hurdle"])
@pytest.mark.parametrize("base", COUNTS)
def test_extra_zeros_among_counts(kind, base):
    y = atoms(base, 0.3, 0, np.inf)[0]

    def mass(eta):
        p = BASES[base][1](eta).pmf(y)
        return 0.4 * (y == 0) + 0.6 * (p if kind == "zero_inflated" else (y > 0) * p / (1 - p[0]))

    score = slope(lambda x: np.log(mass(x)), 0.3)
    assert_agrees(f"{kind}_{base}", BASES[base][0] | {"psi": 0.6}, 0.3, y, mass(0.3), score)


@pytest.mark.parametrize("base", sorted({*BASES, "gamma_alpha"} - set(COUNTS)))
def test_extra_zeros_only_thin_a_continuous_family(base):
    whole = information(base, 0.3, **CASES[base][0])
    for kind in "zero_inflated", "hurdle":
        assert information(f"{kind}_{base}", 0.3, psi=0.6, **CASES[base][0]) == pytest.approx(0.6 * whole)


@pytest.mark.parametrize("z", [-40, -14, 5, 13.99, 14.01, 30])
def test_the_tail_of_a_normal(z):
    t = NODES * (10 - min(z, 0) if z < 5 else 60 / z)
    weights = WEIGHTS * np.exp(-((z + t) ** 2) / 2 + max(z, 0) ** 2 / 2)
    variance = np.cov(t, aweights=weights, ddof=0)
    for bound in {"lower": z}, {"upper": -z}:
        assert information("truncated_normal", 0.0, sigma=1, **bound) == pytest.approx(variance, rel=1e-6)


@pytest.mark.parametrize(
    ("kind", "base"),
    [x if x[1] in ("normal", "beta") else pytest.param(*x, marks=pytest.mark.slow) for x in BOUNDED],
)
def test_gradients_are_right_and_stay_finite(kind, base):
    lower = 1 if base in COUNTS else BASES[base][1](0.0).median() - 0.05
    f = named(f"{kind}_{base}", BASES[base][0] | {"lower": lower}).log_information
    eta, x = np.array([-1e4, -300, -40, -12, -2, 0.1, 2, 12, 40, 300, 1e4]), pt.dvector()
    value, gradient = value_and_gradient([x], f(x))(eta)
    assert np.isfinite([value, gradient]).all()
    np.testing.assert_allclose(gradient[4:7], slope(f, eta[4:7]), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    ("family", "keywords", "reason"),
    [
        ("censored_cumulative_logit", {"cutpoints": CUTS, "trials": 3, "upper": 2}, "not known for a part"),
        ("truncated_laplace", {"b": 1, "lower": 0}, "no information wherever"),
        ("hurdle_binomial", {"psi": 0.5, "trials": 1}, "can only be 1"),
        ("truncated_binomial", {"trials": 4, "lower": 4}, "no range"),
        ("censored_categorical", {"classes": 3, "upper": 1}, "must be one of"),
    ],
)
def test_what_has_no_information_is_refused(family, keywords, reason):
    with pytest.raises(ValueError, match=reason):
        predcp.GLM([1.0], family, **keywords)
