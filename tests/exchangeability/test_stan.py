"""Rules from Stan. Compiling is slow, so each test also runs on a stand-in that draws from the posterior."""

import json
import os
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from predcp.exchangeability import RuleError, check, from_stan
from predcp.exchangeability._fingerprint import fingerprint
from tests.exchangeability import rules

cmdstanpy = pytest.importorskip("cmdstanpy")

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(7, 2)), RNG.normal(size=7)
PROGRAM = """
data { int N; matrix[N, 2] X; vector[N] y; }
parameters { vector[2] beta; }
model { target += -0.5 * (dot_self(beta) + dot_self(y - X[:, 1] * beta[1] - X[:, 2] * beta[2])); }
"""


class StandIn(cmdstanpy.CmdStanModel):
    exe_file = __file__

    def __init__(self, meanwhile=lambda: None):
        self.meanwhile = meanwhile

    def sample(self, data, *, seed, iter_sampling, adapt_delta, output_dir, **_):
        os.environ["STAN_NUM_THREADS"] = "1"
        with warnings.catch_warnings(action="ignore"):
            self.meanwhile()
        data = json.loads(Path(data).read_text())
        if data["N"] and len(data["X"][0]) != 2:
            Path(output_dir, "stdout.txt").write_text("mismatch in dimension; variable name=X")
            raise RuntimeError
        rows = np.reshape(data["X"], (-1, 2))
        covariance = np.linalg.inv(np.eye(2) + rows.T @ rows)
        beta = stats.multivariate_normal.rvs(covariance @ rows.T @ data["y"], covariance, iter_sampling, seed)
        return SimpleNamespace(
            stan_variables=lambda: {"beta": beta},
            method_variables=lambda: {"divergent__": np.full(iter_sampling, adapt_delta < 0.5)},
        )


def data(X_past, y_past, X_next):
    return {"N": len(y_past), "X": np.ones((len(y_past), 2)) if X_past is None else X_past, "y": y_past}


@pytest.fixture(scope="module", params=["stand-in", pytest.param("compiled", marks=pytest.mark.slow)])
def stan(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("stan") / "regression.stan"
    path.write_text(PROGRAM)
    model = StandIn() if request.param == "stand-in" else cmdstanpy.CmdStanModel(stan_file=path)
    return partial(from_stan, model, data)


def likelihood(draws, X_next):
    return stats.norm(draws["beta"] @ X_next.T)


@pytest.mark.parametrize("n", [0, 4])
def test_stan_matches_the_closed_form(stan, n):
    found, exact = (
        stan(likelihood, draws=8000)(X[:n], Y[:n], X[4:], 1),
        rules.regression(X[:n], Y[:n], X[4:], 1),
    )
    np.testing.assert_allclose(found.logpdf(Y[4:]), exact.logpdf(Y[4:]), atol=0.05)
    draws = found.rvs((200, 3), random_state=0)
    assert stats.kstest(((draws - exact.mean) / np.sqrt(exact.variance)).ravel(), "norm").pvalue > 0.01


def test_stan_without_features(stan):
    rule = stan(lambda draws, X_next: stats.norm(draws["beta"].sum(axis=1)))
    result = check(rule, Y[:3], permutations=2, replicates=2, seed=0)
    evidence = stats.multivariate_normal(cov=np.eye(3) + 2).logpdf(Y[:3])
    assert result.log_joint_mean == pytest.approx(evidence, abs=0.1)
    assert result.diagnostics == {"divergences": 0}


def test_stan_reports_divergences_and_bad_shapes(stan):
    reckless = stan(likelihood, draws=200, target_accept=0.1)
    assert reckless(X, Y, X, 1).diagnostics["divergences"] > 0
    assert fingerprint(reckless) != fingerprint(stan(likelihood)) == fingerprint(stan(likelihood))
    with pytest.raises(RuleError, match=r"(?s)step 2.*Stan.*variable name=X"):
        check(stan(lambda *_: stats.norm(np.zeros(1000))), Y, X[:, :1])
    with pytest.raises(RuleError, match="draws by rows"):
        check(stan(lambda draws, X_next: stats.norm(X_next @ draws["beta"].T)), Y, X)


def test_threads_give_the_serial_result_and_leave_the_process_as_it_was(stan, monkeypatch):
    monkeypatch.setenv("STAN_NUM_THREADS", "3")
    run = partial(check, stan(likelihood, draws=100), Y[:3], X[:3], permutations=2, replicates=2, seed=0)
    before, serial = rules.process_state(), run()
    with ThreadPoolExecutor(3) as threads:
        assert rules.figures(run(executor=threads)) == rules.figures(serial)
    assert rules.process_state() == before


def test_the_first_fit_to_start_may_be_the_first_to_end(monkeypatch):
    monkeypatch.delenv("STAN_NUM_THREADS", raising=False)
    first_began, second_began = threading.Event(), threading.Event()

    def fit(began, wait):
        from_stan(StandIn(lambda: (began.set(), wait(10))), data, likelihood)(X, Y, X, 1)

    before = rules.process_state()
    with ThreadPoolExecutor(1) as thread:
        first = thread.submit(fit, first_began, second_began.wait)
        assert first_began.wait(10)
        fit(second_began, first.result)
    assert rules.process_state() == before
