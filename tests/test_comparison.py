"""The comparison with rival priors, on generated data, and its catalogue of real sets."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats

import predcp
from case_studies import multilevel_sets
from case_studies.comparison import __main__ as study
from case_studies.comparison import budgets, fit, protocol, rivals, score, screen, tables
from case_studies.comparison.simulated import simulate
from case_studies.comparison.splits import divide, in_other_units, split
from case_studies.multilevel_catalogue import ENTRIES, Entry
from case_studies.multilevel_sets import MultilevelSet, Term
from tests.budget.tools import budget_density

CUTPOINTS, EXTRA = np.array([-1.0, 0.2, 0.9]), 1.7


def ordinal(eta):
    edges = np.array([-np.inf, *CUTPOINTS, np.inf])
    return lambda y: special.expit(edges[y + 1] - eta) - special.expit(edges[y] - eta)


LIKELIHOODS = {
    "normal": lambda eta: stats.norm(eta, EXTRA).pdf,
    "binomial": lambda eta: stats.binom(5, special.expit(eta)).pmf,
    "poisson": lambda eta: stats.poisson(np.exp(eta)).pmf,
    "negative_binomial": lambda eta: stats.nbinom(EXTRA, EXTRA / (EXTRA + np.exp(eta))).pmf,
    "gamma": lambda eta: stats.gamma(EXTRA, scale=np.exp(eta) / EXTRA).pdf,
    "beta": lambda eta: stats.beta(EXTRA * special.expit(eta), EXTRA * special.expit(-eta)).pdf,
    "ordinal": ordinal,
}
IN_PYMC = {
    "normal": lambda eta, extra: pm.Normal.dist(eta, extra),
    "binomial": lambda eta, extra: pm.Binomial.dist(5, logit_p=eta),
    "poisson": lambda eta, extra: pm.Poisson.dist(pm.math.exp(eta)),
    "negative_binomial": lambda eta, extra: pm.NegativeBinomial.dist(mu=pm.math.exp(eta), alpha=extra),
    "gamma": lambda eta, extra: pm.Gamma.dist(extra, extra / pm.math.exp(eta)),
    "beta": lambda eta, extra: pm.Beta.dist(mu=pm.math.sigmoid(eta), nu=extra),
    "ordinal": lambda eta, extra: pm.OrderedLogistic.dist(eta, CUTPOINTS),
}


def small(family):
    """Twelve rows, with a slope whose groups recur and an intercept for each row; and their two halves."""
    rng = np.random.default_rng(1)
    terms = [Term("slope", np.arange(12) % 2, rng.normal(0, 1.5, 12)), Term("row", np.arange(12), None)]
    trials = np.full(12, 5) if family == "binomial" else None
    exposure = rng.uniform(1, 3, 12) if family == "poisson" else None
    y = np.arange(12) % 4 + (family == "gamma") if family != "beta" else rng.uniform(size=12)
    whole = MultilevelSet("", family, "", y, rng.normal(3, 2, (12, 1)), terms, trials, exposure)
    return whole, split(whole, np.arange(6), np.arange(6, 12))


def test_a_formula_gives_its_columns_and_groups():
    table = pd.DataFrame({"y": [1, 0, 2, 5], "x": [1.0, 2, 3, 4], "f": list("abca"), "g": [7, 7, 3, 7]})
    formula = "y ~ x + x:f + offset(log(g)) + (1 | f:g) + (0 + x | g)"
    data = multilevel_sets._read(Entry("", "poisson", formula, ""), table)
    assert data.X.tolist() == [[1, 0, 0], [2, 2, 0], [3, 0, 3], [4, 0, 0]]
    assert data.exposure.tolist() == [7, 7, 3, 7]
    nested, slope = data.terms
    assert (nested.name, nested.group.tolist(), nested.multiplier) == ("f_g", [0, 1, 2, 0], None)
    assert (slope.name, slope.group.tolist()) == ("x_g", [1, 1, 0, 1])
    assert slope.multiplier.tolist() == [1, 2, 3, 4]
    assert multilevel_sets._read(Entry("", "ordinal", formula, ""), table).y.tolist() == [1, 0, 2, 3]
    with pytest.raises(ValueError, match=r"name: there is no set 'unknown'.*Dyestuff"):
        multilevel_sets.load("unknown")


def test_the_test_sets_are_apart_and_cover_every_family():
    used, held = ({ENTRIES[name].table for name in names} for names in (protocol.DEVELOPMENT, protocol.TEST))
    assert not used & held
    assert {protocol.family(name) for name in protocol.TEST} == set(fit.FAMILIES)
    assert sum(ENTRIES[name].formula.count("|") >= protocol.MANY for name in protocol.TEST) >= 8
    assert not {job["set"] for job in protocol.jobs("screen")} & set(protocol.TEST)


def test_real_sets_are_whole_and_have_their_documented_sizes():
    sets = {name: multilevel_sets.load(name) for name in protocol.DEVELOPMENT + protocol.TEST}
    for name, data in sets.items():
        assert np.isfinite(np.column_stack([data.y, data.X])).all(), name
        assert all((term.group >= 0).all() for term in data.terms), name
    for name, rows, groups in [("Pastes", 60, [10, 30]), ("grouseticks", 403, [63, 118, 403])]:
        assert (len(sets[name].y), [len(set(term.group)) for term in sets[name].terms]) == (rows, groups)


@given(st.integers(0, 10**6))
def test_a_split_holds_out_the_other_rows(seed):
    data = simulate("poisson 6", seed)[0]._replace(y=np.arange(160))
    parts = split(data, *divide(data, False, seed))
    assert len(parts.train.y) == 80
    assert sorted([*parts.train.y, *parts.test.y]) == list(range(160))
    for k, term in enumerate(data.terms):
        seen = np.isin(term.group[parts.test.y], term.group[parts.train.y])
        assert np.array_equal(parts.test.unseen[:, k] != 0, ~seen)
        columns = 2 + np.flatnonzero(parts.component == k)
        train, test = (rows.design.toarray()[:, columns] for rows in (parts.train, parts.test))
        same = term.group[parts.test.y, None] == term.group[parts.train.y]
        assert np.array_equal(test @ train.T != 0, same)


def test_the_folds_score_each_row_once():
    folds = [divide(simulate("normal 2", 0)[0], True, fold) for fold in range(protocol.FOLDS)]
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(160))
    assert all(sorted([*train, *test]) == list(range(160)) for train, test in folds)


@pytest.mark.parametrize("family", LIKELIHOODS)
def test_the_score_integrates_over_new_groups(family):
    _, data = small(family)
    z = np.linspace(-1, 1, len(data.component))
    point = {"beta": [0.4, -0.2], "sds": [0.3, 0.6], "z": z, "extra": [EXTRA], "cutpoints": CUTPOINTS}
    densities = score.log_densities(data, {name: np.tile(x, (2000, 1)) for name, x in point.items()}, 0)

    means = data.test.design[:, :4] @ [0.4, -0.2, *0.3 * z[:2]] + data.test.log_exposure
    effects = np.linspace(-5, 5, 401)[:, None]
    joint = LIKELIHOODS[family](means + effects)(data.test.y) * stats.norm.pdf(effects, 0, 0.6)
    expected = np.log(integrate.trapezoid(joint, effects, axis=0)).mean()
    assert score.score(densities) == pytest.approx(expected, abs=0.005)


def test_weights_choose_draws():
    densities = np.log([[0.1, 0.4], [0.3, 0.2]])
    assert score.score(densities, np.array([[1, 0], [0.25, 0.75]])) == pytest.approx(np.log([0.2, 0.25]))


def test_the_screen_reweights_to_each_candidate():
    rng = np.random.default_rng(0)
    variances, on_kappa = rng.uniform(size=(4, 3)), rng.uniform(size=4)
    shares, total = (variances / variances.sum(axis=1, keepdims=True)).T, variances.sum(axis=1) ** 0.5
    wanted = [(stats.t.pdf(total / (0.3 * width), nu), c) for nu, width, c in budgets.CANDIDATES]
    found = budgets.weights(variances, 0.3, np.log(on_kappa))
    for (of_total, c), weights in zip([*wanted, (on_kappa, 0.35)], found, strict=True):
        new, old = (stats.dirichlet.pdf(shares, [x] * 3) for x in (c, budgets.SCREEN_CONCENTRATION))
        expected = new / old * of_total * (1 + total**2)
        assert weights == pytest.approx(expected / expected.sum())


@pytest.mark.parametrize("family", LIKELIHOODS)
def test_the_screen_has_the_spread_of_auto_prior(family):
    _, data = small(family)
    spread = budgets.spread(family, data.train.y, data.train.log_exposure)
    new = predcp.auto_prior(in_pymc(data, lambda: pm.HalfNormal("extra")), reparameterize=False)
    prior = new["sd0"].owner.op.template.total.prior
    assert str(prior) == f"HalfStudentT(nu={budgets.DEFAULT.nu:g}, sigma={spread:.3g})"


def test_the_rivals_follow_the_units_as_their_packages_do():
    rng, rows = np.random.default_rng(0), np.arange(40)
    x, y = rng.normal(3, 2, 40), rng.normal(0, 30, 40)
    terms = [Term("g", rows % 4, None), Term("x_g", rows % 4, x)]
    data = MultilevelSet("", "normal", "", y, x[:, None], terms, None, None)
    slope = 2.5 * y.std() / x.std()
    expected = {
        "Bambi": [np.hypot(2.5 * y.std(), slope * x.mean()), slope],
        "brms": [round(1.4826 * np.median(abs(y - np.median(y))), 1)] * 2,
        "PC": [y.std()] * 2,
    }
    for prior, widths in expected.items():
        assert rivals.widths(prior, data, rows) == pytest.approx(widths)
        after = rivals.widths(prior, in_other_units(data, 1000), rows)
        assert after == pytest.approx(np.divide(widths, [1, 1000 if prior == "Bambi" else 1]))


def test_the_screen_gains_are_over_the_budget_on_kappa():
    scores = np.append(np.arange(len(budgets.CANDIDATES)), 3) / 1000
    fits = pd.DataFrame({"set": ["a", "a"], "scores": [scores, scores + 5]})
    assert screen.gains(fits)["a"].tolist() == pytest.approx(np.arange(len(budgets.CANDIDATES)) - 3)


def test_tables_pair_by_split():
    levels = {"auto_prior": (9, 0), "Bambi": (0, -4), "brms": (1, -1), "PC": (2, 5), "PredCP each": (3, -2)}
    fits = pd.DataFrame(
        {"set": name, "family": "normal", "components": count, "split": seed, "prior": prior, "draws": 500}
        | {
            "score": -seed + (gain + (2 * seed - 1) * (prior == "PC")) / 1000,
            "divergent": seed * (prior == "PC"),
        }
        for prior, gains in levels.items()
        for name, count, gain in zip("ab", (5, 1), gains, strict=True)
        for seed in range(2)
    )
    text = tables.summary(fits)
    assert "| auto_prior | 1.50 ± 0.50 | 5.0 (b) |  |  | 0.0 | 0% |" in text
    assert "| PC | 2.00 ± 1.00 | 7.0 (a) | +1.0 ± 6.0 | +7.0 | 1.0 | 50% |" in text
    assert "| a | normal | 5 | +9.0 ± 0.0 | +8.0 ± 0.0 | +7.0 ± 1.0 | +6.0 ± 0.0 |" in tables.by_set(fits)


def test_coverage_counts_each_sd():
    quantiles = [[0, 0.3, 0.5], [0.1, 0.5, 1], [0.2, 0.9, 1.5]]
    fits = pd.DataFrame(
        {"prior": prior, "truth": truth, "quantiles": quantiles}
        for prior in tables.PRIORS
        for truth in ([0.1, 0.2, 1], [0.1, 0.4, 1.4])
    )
    assert "| PC | 83.3 ± 16.7 | 100 | 50 | 100 | 0.60 |" in tables.coverage(fits)


def scale_prior(whole, data, prior, intercept, sds):
    """The program's log density of the sds, by its difference from that under the PC prior."""
    point = {
        "beta": [intercept, 0.1],
        "moves": sds * np.sqrt(data.mean_v),
        "z": np.zeros(len(data.component)),
    }
    point["extra"] = [] if data.family in ("binomial", "poisson", "ordinal") else [EXTRA]
    point["cutpoints"] = CUTPOINTS[: data.classes - 1]
    own, pc = (
        fit.program().log_prob(point, fit.stan_data(whole, data, x), sig_figs=18) for x in (prior, "PC")
    )
    return own.lp__[0] - pc.lp__[0] + stats.expon.logpdf(sds, scale=1 / np.log(100)).sum()


def in_pymc(data, extra=lambda: EXTRA):
    design = data.train.design.toarray()
    with pm.Model() as model:
        eta = data.train.log_exposure + design[:, :2] @ pm.Normal("beta", shape=2)
        for k in range(2):
            columns = design[:, 2:][:, data.component == k]
            eta += columns @ pm.Normal(f"u{k}", 0, pm.HalfNormal(f"sd{k}"), shape=columns.shape[1])
        model.register_rv(IN_PYMC[data.family](eta, extra()), "y", observed=data.train.y)
    return model


@pytest.mark.slow
@pytest.mark.parametrize("family", LIKELIHOODS)
def test_the_program_has_the_priors_of_auto_prior_and_of_the_rivals(family):
    whole, data = small(family)
    new = predcp.auto_prior(in_pymc(data), divergence="kl", reparameterize=False)

    for intercept, sds in [(0.4, np.array([0.3, 0.6])), (-2, np.array([1.5, 0.1]))]:
        expected = {"auto_prior": budget_density(new, {"beta": [intercept, 0.1], "budget": sds})}
        for prior, distribution in [("Bambi", stats.halfnorm()), ("brms", stats.t(3))]:
            widths = rivals.widths(prior, whole, data.fitted) / data.unit
            halves = 2 * np.log(2) * (prior == "Bambi")  # The program leaves this constant out.
            expected[prior] = np.sum(distribution.logpdf(sds / widths) - np.log(widths)) - halves
        expected["PredCP each"] = sum(
            predcp.Prior(reference(data, v, intercept), on="sd").logpdf(sd)
            for v, sd in zip(data.mean_v, sds, strict=True)
        )
        found = {prior: scale_prior(whole, data, prior, intercept, sds) for prior in expected}
        assert found == pytest.approx(expected, abs=1e-5)


def reference(data, v, intercept):
    if data.family == "ordinal":
        return predcp.GLM.from_variance(v, "cumulative_logit", cutpoints=CUTPOINTS)
    names = {"normal": "sigma", "negative_binomial": "alpha", "gamma": "alpha", "beta": "kappa"}
    parameters = {names[data.family]: EXTRA} if data.family in names else {}
    family = "bernoulli" if data.family == "binomial" else data.family
    return predcp.GLM.from_variance(v, family, offset=intercept + data.train.log_exposure, **parameters)


@pytest.mark.slow
def test_a_quick_run_resumes(tmp_path, capsys, monkeypatch):
    arguments = ["--quick", "--output", str(tmp_path)]
    study.main(arguments)
    printed = capsys.readouterr().out
    assert [line[3:] for line in printed.splitlines() if line.startswith("## ")] == list(protocol.PARTS)
    assert (tmp_path / "comparison.png").exists()
    monkeypatch.setattr(study, "fit", lambda job: pytest.fail("A saved fit was repeated."))
    study.main(arguments)
    assert capsys.readouterr().out == printed
