"""The sets, splits, scores and tables of the comparison."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from case_studies.comparison import __main__ as study
from case_studies.comparison import confounding, protocol, sampling, score, sets, tables
from case_studies.comparison.design import NEW, design
from case_studies.comparison.posterior import Block, Draws, Posterior, Prior, half_t
from case_studies.multilevel_catalogue import ENTRIES
from tests.comparison.tools import LIKELIHOODS, log_likelihoods, small


def test_an_entry_gives_its_terms_and_groups_on_whole_rows():
    table = pd.DataFrame(
        {
            "y": [*"ynyyn"],
            "x.1": [1, 2, 4, 8, None],
            "f": [*"abcab"],
            "d": [0, 1, 0, 0, 1],
            "g": [7, 7, 3, 7, 3],
        }
    )
    data = sets.read(sets.Entry("bernoulli", "y=='y'", "x_1**2 f d", "f:g x_1|g"), table)
    assert data.y.tolist() == [1, 0, 1, 1]
    assert data.terms.T.to_numpy().tolist() == [[1, 4, 16, 64], [*"abca"], [*"0100"]]
    assert data.groups.tolist() == [[0, 2, 3, 0], [1, 1, 0, 1]]
    assert data.multipliers.tolist() == [[1, 1, 1, 1], [1, 2, 4, 8]]


def test_a_design_knows_only_the_fitted_rows():
    terms = pd.DataFrame({"x": [1.0, 2, 6, 10, 0], "same": [1.0, 1, 1, 2, 3], "f": [*"bccab"]})
    groups = np.array([[5, 2, 5, 2, 9], [0, 0, 1, 1, 0]])
    found = design(
        sets.Data("gaussian", np.arange(5), terms, groups, np.ones((2, 5))), np.arange(3), np.array([3, 4])
    )
    assert pytest.approx(np.array([[7, 1 / 3], [-3, -2 / 3]])) == found.test.X
    assert found.train.effects.tolist() == [[1, 0, 1], [2, 2, 3]]
    assert found.test.effects.tolist() == [[0, NEW], [3, 2]]
    assert found.grouping.tolist() == [0, 0, 1, 1]


def test_the_test_sets_are_new_and_cover_every_family_with_groups_and_without():
    assert not sets.SETS.keys() & {entry.table for entry in ENTRIES.values()}
    assert len({(entry.family, bool(entry.groupings)) for entry in sets.SETS.values()}) == 2 * len(
        LIKELIHOODS
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", sets.SETS)
def test_a_real_set_has_rows_to_spare_and_a_design_of_full_rank(name):
    data = sets.load(name)
    X = design(data, np.arange(len(data.y)), np.arange(0)).train.X
    assert len(X) > 400
    assert np.linalg.matrix_rank(X / X.std(axis=0)) == X.shape[1]


@given(st.integers(400, 2000), st.sampled_from([80, 300]), st.integers(0, 100))
def test_a_split_scores_only_other_rows(size, rows, split):
    train, test = protocol.divide(size, rows, split)
    assert (len(train), len(test)) == (rows, min(400, size - rows))
    assert len({*train, *test}) == len(train) + len(test)


def test_the_folds_score_each_row_once():
    folds = [protocol.divide(103, protocol.FULL, fold) for fold in range(protocol.FOLDS)]
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(103))
    assert all(sorted([*train, *test]) == list(range(103)) for train, test in folds)


@pytest.mark.parametrize("family", LIKELIHOODS)
def test_the_score_integrates_over_new_groups(family):
    split, slopes, effects = small(family), np.array([0.2, 0.1, -0.3, 0.4]), np.linspace(-0.1, 0.1, 7)
    slopes[0] = 5 if family == "gaussian" else 0.25
    point = split.train.y.mean() if family == "gaussian" else 0.8, slopes, effects, [0.6, 0.1], 1.7
    draws = Draws(*(np.broadcast_to(x, (2, 2000, *np.shape(x))) for x in point))

    y, X, at, multipliers = split.test
    means, new = point[0] + X @ slopes + effects[at[1]] * multipliers[1], np.linspace(-5, 5, 401)[:, None]
    joint = np.exp(log_likelihoods(family, y, means + new, 1.7)) * stats.norm.pdf(new, 0, 0.6)
    unit = split.train.y.std() if family in ("gaussian", "gamma") else 1
    expected = np.log(unit * integrate.trapezoid(joint, new, axis=0)).mean()
    assert score.score(score.log_densities(split, draws)) == pytest.approx(expected, abs=0.003)


def test_the_score_pools_the_chains_and_has_a_floor():
    assert score.score(np.array([[np.log(0.1), -np.inf], [np.log(0.3), -50]])) == pytest.approx(
        (np.log(0.2) - 20) / 2
    )


@pytest.mark.parametrize(
    ("shift", "divergent", "expected"), [(0, 0.04, False), (0, 0.06, True), (1, 0, True), (np.nan, 0, True)]
)
def test_a_fit_is_stuck_if_a_chain_diverges_or_stays_apart(shift, divergent, expected):
    x = np.random.default_rng(0).normal(size=(2, 700, 3))
    x[0, :, 2] += shift
    draws = Draws(x[..., 0], x[..., 1:2], x[..., 2:], None, None)
    assert sampling.Run(draws, np.array([0, divergent])).is_stuck is expected


def test_the_summary_is_over_the_means_of_sets():
    levels = dict.fromkeys(protocol.PRIORS, (0, -10)) | {protocol.OURS: (9, 0), "PC": (2, 5)}
    fits = pd.DataFrame(
        {
            "set": name,
            "split": seed,
            "prior": prior,
            "score": -seed + gain / 1000,
            "floored": 0,
            "stuck": False,
        }
        | {"divergent": 0.002 * seed * (prior == "PC"), "refitted": seed * (prior == "PC")}
        for prior, gains in levels.items()
        for name, gain in zip("ab", gains, strict=True)
        for seed in range(2)
    )
    assert "| PC | 1.5 ± 0.5 | 7 (a) | +1.0 | 1.0 ± 6.0 | −5.0 | 1 | 1.0 | 2 | 0 | 0 |" in tables.summary(
        fits
    )


def test_the_table_of_a_treatment_gives_bias_error_and_coverage():
    fits = pd.DataFrame(
        {"prior": "p", "study": "s", "mean": [0.6, -0.2], "low": [0.4, -1], "high": [0.8, 0.4]}
    )
    assert "| p | −0.30, 0.50, 50% |" in confounding.table(fits)


@pytest.mark.slow
def test_the_sampler_finds_a_known_posterior():
    """Under flat priors, and one that is flat in log σ, the slopes are Student-t about least squares."""
    split = small("gaussian", groupings=0)
    y, X = split.train[:2]
    prior = Prior(
        0, np.eye(4), [Block(1, np.inf), Block(4, np.inf)], {"noise": half_t(1, 1)._replace(a=0, b=0)}
    )
    slopes = sampling.runs(Posterior(split, prior), 0)[-1].draws.slopes.reshape(-1, 4)
    fitted, (squares,), *_ = np.linalg.lstsq(X, y - y.mean())
    sds = np.sqrt(squares / (40 - 5 - 2) * np.linalg.inv(X.T @ X).diagonal())
    assert (slopes.mean(axis=0) - fitted) / sds == pytest.approx(0, abs=0.12)
    assert slopes.std(axis=0) == pytest.approx(sds, rel=0.1)


@pytest.mark.slow
def test_a_quick_run_resumes(tmp_path, capsys, monkeypatch):
    arguments = ["--quick", "--output", str(tmp_path)]
    study.main(arguments)
    printed = capsys.readouterr().out
    assert all(f"| {name} |" in printed for name in protocol.PRIORS)
    assert (tmp_path / "comparison.png").exists()
    monkeypatch.setattr(study, "fit", lambda job: pytest.fail("A saved fit was repeated."))
    study.main(arguments)
    assert capsys.readouterr().out == printed
