import functools
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pymc as pm
import pytensor
import pytest
from scipy import integrate, optimize, stats

import predcp
from predcp.exchangeability import RuleError, check, from_pymc
from predcp.exchangeability._fingerprint import fingerprint
from predcp.exchangeability._rules import inference, pymc_graphs
from tests.exchangeability import rules

# An intercept for each of two groups, and a slope. Rows 0 and 1 are alike.
X = np.array([[1, 0, 1.0], [1, 0, 1.0], [1, 0, 2.0], [0, 1, -1.0], [0, 1, 0.5], [1, 0, 1.5]])
Y = np.array([1.2, 2.5, 3.0, -1.0, 0.3, 1.9])
PASTS = {
    "empty": (X[:0], Y[:0]),
    "lacks a group": (X[:3], Y[:3]),
    "nearly all": (X[:0:-1], Y[:0:-1]),
    "simulated": (X[[0, 0, 0, 3, 3]], np.array([-2.0, -1.0, -3.0, 2.0, 4.0])),
}


def linear(prior_sd=1.0, y=Y):
    with pm.Model() as model:
        effects, slope = pm.Normal("effects", 0, prior_sd, shape=2), pm.Normal("slope", 0, prior_sd)
        mean = effects[X[:, 1].astype(int)] + slope * pm.Data("x", X[:, 2])
        pm.Normal("y", mean, 1.0, observed=pm.Data("observed", y))
    return model


@functools.cache
def rule(method):
    model = linear()
    made = from_pymc(model, X, method=method, draws=8000)
    pm.set_data({"x": np.zeros(6), "observed": np.zeros(6)}, model)  # This must not reach the rule.
    return made


@pytest.mark.parametrize("past", PASTS)
@pytest.mark.parametrize(("method", "error"), [("nuts", 0.05), ("advi", 0.04), ("map", 1e-6)])
def test_each_method_matches_its_closed_form(method, error, past):
    """The errors allowed are about four Monte Carlo standard errors."""
    X_past, y_past = PASTS[past]
    exact = rules.regression(X_past, y_past, X, 0)
    mean_field = 1 + X**2 @ (1 / (1 + (X_past**2).sum(axis=0)))
    variance = {"nuts": exact.variance, "advi": mean_field, "map": 1.0}[method]
    y = exact.mean + 0.5
    found = rule(method)(X_past, y_past, X, 1)
    np.testing.assert_allclose(found.logpdf(y), rules.Normal(exact.mean, variance).logpdf(y), atol=error)
    assert found.diagnostics == {"divergences" if method == "nuts" else "unconverged fits": 0}


def test_nuts_gives_the_serial_result_in_threads(monkeypatch):
    quick = from_pymc(linear(), X, draws=100, tune=100)
    monkeypatch.setattr(quick, "_graphs", rule("nuts").graphs)
    run = functools.partial(check, quick, Y[:3], X[:3], permutations=2, replicates=2, seed=0)
    with ThreadPoolExecutor(2) as threads:
        assert rules.figures(run(executor=threads)) == rules.figures(run())


def test_rules_built_on_threads_leave_the_process_as_it_was():
    def state():
        return rules.process_state(), pytensor.config.mode, pytensor.config.optimizer

    rule("map")(X, Y, X, 1).logpdf(Y)
    before = state()
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(lambda model: from_pymc(model, X).graphs, [linear() for _ in range(3)]))
    assert state() == before


def test_draws_follow_the_posterior_predictive():
    found, exact = rule("nuts")(X[:3], Y[:3], X[2:4], 1), rules.regression(X[:3], Y[:3], X[2:4], 1)
    draws = found.rvs((500, 2), random_state=0)
    assert (stats.kstest((draws - exact.mean) / np.sqrt(exact.variance), "norm").pvalue > 0.01).all()
    np.testing.assert_array_equal(found.rvs(random_state=0), draws[0])


def test_a_check_measures_the_inference_and_compiles_nothing(monkeypatch):
    rule("map")(X[:1], Y[:1], X, 0).logpdf(Y)
    monkeypatch.setattr(pymc_graphs, "compile_lock", None)
    found = check(rule("map"), Y, X, exact=True)
    expected = check(lambda *past: rules.Normal(rules.regression(*past).mean, 1.0), Y, X, exact=True)
    assert found.log_joint_variance == pytest.approx(expected.log_joint_variance, rel=1e-5)
    assert found.verdict == "not exchangeable"


@pytest.mark.slow
def test_the_mode_has_no_jacobian():
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 3, 1), observed=[4, 0, 1])
    found = from_pymc(model, method="map")(None, np.array([4, 1]), None, 0)
    assert found.logpdf(2) == pytest.approx(stats.poisson((3 + 5 - 1) / (1 + 2)).logpmf(2), abs=1e-6)


WIDE = np.array([[0.1], [-0.2], [0.15], [8.0]])
WIDE_Y = np.array([2.5, -2.0, 2.0, 5.0])


def with_predcp():
    with pm.Model() as model:
        sd = predcp.PredCP(
            "sd", predcp.GLM(WIDE, "normal", sigma=1.0), on="sd", kappa_prior=predcp.Tail(2, 0.1)
        )
        pm.Normal("y", WIDE[:, 0] * sd * pm.Normal("z"), 1.0, observed=WIDE_Y)
    return model


def prior_on_sd(read):
    """√κ = sd·√(mean x² / 2) is exponential."""
    return stats.expon(scale=np.sqrt(2) / -np.log(0.1) / np.sqrt((WIDE[read] ** 2).mean() / 2))


def by_quadrature(read, past, row):
    """Given the sd, the rows are jointly normal."""
    prior = prior_on_sd(read)

    def evidence(rows):
        def integrand(sd):
            covariance = np.eye(len(rows)) + sd**2 * WIDE[rows] @ WIDE[rows].T
            return prior.pdf(sd) * stats.multivariate_normal(cov=covariance).pdf(WIDE_Y[rows])

        return integrate.quad(integrand, 0, prior.isf(1e-9), epsrel=1e-5)[0] if rows else 1.0

    return np.log(evidence([*past, row]) / evidence(past))


@pytest.mark.slow
def test_a_rebuilt_prior_reads_only_the_past():
    made = from_pymc(with_predcp, WIDE, prior="rebuilt", draws=40_000, target_accept=0.95)
    for past, row in [([], 0), ([0, 1], 2), ([1], 0)]:
        once, rebuilt = (by_quadrature(read, past, row) for read in ([0, 1, 2, 3], past or [row]))
        assert abs(once - rebuilt) > 0.15
        found = made(WIDE[past], WIDE_Y[past], WIDE[[row]], 1).logpdf(WIDE_Y[row])
        assert found == pytest.approx(rebuilt, abs=0.05)


@pytest.mark.parametrize(("prior", "read"), [("once", [0, 1, 2, 3]), ("rebuilt", [0, 3])])
def test_the_mode_is_that_of_a_prior_built_on_every_row_or_on_the_past(prior, read):
    made, past = from_pymc(with_predcp, WIDE, method="map", prior=prior), [0, 3]

    def loss(point):
        sd, z = np.exp(point[0]), point[1]
        fit = stats.norm(WIDE[past, 0] * sd * z).logpdf(WIDE_Y[past]).sum()
        return -(prior_on_sd(read).logpdf(sd) + stats.norm.logpdf(z) + fit)

    log_sd, z = optimize.minimize(loss, [-1.0, 1.0], method="Nelder-Mead", tol=1e-12).x
    expected = stats.norm(WIDE[:, 0] * np.exp(log_sd) * z).logpdf(WIDE_Y)
    assert np.exp(log_sd) > 0.1
    np.testing.assert_allclose(made(WIDE[past], WIDE_Y[past], WIDE, 0).logpdf(WIDE_Y), expected, atol=1e-5)


def test_divergences_are_reported_and_cached(tmp_path, monkeypatch):
    reckless = from_pymc(linear(), X, draws=50, tune=50, target_accept=0.01)
    monkeypatch.setattr(reckless, "_graphs", rule("nuts").graphs)  # Saves compiling the same model again.
    counts, refit = [], mock.Mock(wraps=inference.nuts)
    for _ in range(2):
        with pytest.warns(UserWarning, match=r"reported \d+ divergences"):
            result = check(reckless, Y, X, permutations=2, replicates=1, seed=0, cache=tmp_path)
        counts.append(result.diagnostics["divergences"])
        monkeypatch.setattr(inference, "nuts", refit)
    assert counts[0] == counts[1] > 0
    assert refit.call_count == len(Y)
    assert f"{counts[0]} divergences" in result.summary()


def test_another_model_has_another_fingerprint():
    others = [linear(1.1), linear(y=Y + 1)]
    made = [
        *(from_pymc(model, X) for model in others),
        from_pymc(linear, X, method="advi"),
        from_pymc(linear, X),
    ]
    assert len({*map(fingerprint, made), fingerprint(from_pymc(linear(), X))}) == 4


def test_coordinates_that_have_seen_all_of_y_are_not_used():
    """Mean-field ADVI would otherwise depend on rows that it has not been given."""
    X_past, y_past = PASTS["lacks a group"]
    exact = rules.regression(X_past, y_past, X, 0)
    mean_field = rules.Normal(exact.mean, 1 + X**2 @ (1 / (1 + (X_past**2).sum(axis=0))))
    found = from_pymc(predcp.reparameterize(linear()), X, method="advi", draws=8000)(X_past, y_past, X, 1)
    np.testing.assert_allclose(found.logpdf(exact.mean + 0.5), mean_field.logpdf(exact.mean + 0.5), atol=0.04)


def test_the_optimiser_copes_with_bad_scaling_and_reports_failure():
    scales = np.array([1e-3, 1.0, 1e3])

    def badly_scaled(theta):
        return -(((theta - 500) / scales) ** 2).sum() / 2, -(theta - 500) / scales**2

    points, diagnostics = inference.advi(badly_scaled, np.zeros(3), 20_000, 0)
    np.testing.assert_allclose((points.mean(axis=0) - 500) / scales, 0, atol=0.03)
    np.testing.assert_allclose(points.std(axis=0) / scales, 1, atol=0.03)
    assert diagnostics == {"unconverged fits": 0}
    assert inference.mode(lambda theta: (theta[0], np.ones(1)), np.zeros(1))[1] == {"unconverged fits": 1}


def test_advi_finds_the_best_normal_for_a_skewed_posterior():
    def log_gamma(theta):
        return (5 * theta - np.exp(theta)).sum(), 5 - np.exp(theta)

    # The bound is 5m − exp(m + s²/2) + log s, which is highest at s² = 1/5 and m = log 5 − 1/10.
    points = np.concatenate([inference.advi(log_gamma, np.zeros(1), 2000, seed)[0] for seed in range(10)])
    assert (points.mean(), points.var()) == pytest.approx((np.log(5) - 0.1, 0.2), abs=0.012)


def model_with(add):
    with pm.Model() as model:
        add(pm.Normal("mu"))
    return model


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"model": "model"}, TypeError, "must be a pm.Model"),
        ({"method": "laplace"}, ValueError, "method must be one of"),
        ({"draws": 0}, ValueError, "draws must be at least 1"),
        ({"X": X[:2]}, ValueError, "X has 2 rows, but the model observes 6"),
        ({"prior": "rebuilt"}, ValueError, "would change nothing"),
        ({"model": linear(), "prior": "rebuilt"}, TypeError, "Pass a function"),
        (
            {"model": model_with(lambda mu: pm.Normal("y", mu, observed=Y, total_size=60))},
            ValueError,
            "Minibatch or total_size",
        ),
        ({"model": model_with(lambda mu: None)}, ValueError, "one observed variable, but has 0"),
        (
            {"model": model_with(lambda mu: pm.MvNormal("y", mu * np.ones(6), np.eye(6), observed=Y))},
            ValueError,
            "independent given the parameters",
        ),
        (
            {"model": model_with(lambda mu: pm.Normal("y", pm.Poisson("k", 1), observed=Y))},
            ValueError,
            r"discrete parameters \['k'\]",
        ),
    ],
)
def test_bad_models_are_refused(arguments, error, message):
    with pytest.raises(error, match=message):
        from_pymc(**{"model": linear} | arguments)


def test_features_must_match_the_model():
    with pytest.raises(RuleError, match="X does not tell rows 0 and 2 apart"):
        check(from_pymc(linear, method="map"), Y)
    with pytest.raises(RuleError, match="not a row of the X given"):
        check(rule("map"), Y, X + 1)
    with pytest.raises(RuleError, match="Pass X to both"):
        check(rule("map"), Y)
    with pytest.raises(TypeError, match="from_pymc"):
        check(linear(), Y)


def test_a_potential_gets_a_warning():
    with pytest.warns(UserWarning, match="Potentials count as prior"):
        from_pymc(model_with(lambda mu: [pm.Potential("p", mu), pm.Normal("y", mu, observed=Y)]))
