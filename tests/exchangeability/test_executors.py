import multiprocessing
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import predcp
from predcp import exchangeability as ex
from predcp.exchangeability._fingerprint import fingerprint
from tests.exchangeability import rules

Y = np.random.default_rng(0).normal(size=5)


@contextmanager
def started(method):
    distributed, dask = pytest.importorskip("distributed"), pytest.importorskip("dask")
    with ProcessPoolExecutor(2, multiprocessing.get_context(method)) as processes:
        processes.submit(int).result()
        with (
            dask.config.set({"distributed.worker.multiprocessing-method": method}),
            distributed.LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None) as cluster,
            distributed.Client(cluster) as client,
            ThreadPoolExecutor(2) as threads,
        ):
            yield {
                "dask": client.get_executor(),
                "client": client,
                "processes": processes,
                "threads": threads,
            }


@pytest.fixture(scope="module")
def executors():
    """The workers fork from a fresh server, to import once."""
    multiprocessing.set_forkserver_preload(
        ["predcp.exchangeability", "distributed", "pytest", "sklearn.base", "pytensor.link.numba.dispatch"]
    )
    with started("forkserver") as running:
        yield running


@pytest.fixture(params=["dask", "client", "processes", "threads"])
def executor(request, executors):
    return executors[request.param]


def every_check(**options):
    rule = rules.jittered(rules.plug_in, 0.1)  # A closure, which plain pickle refuses.
    return (
        rules.figures(ex.check(rule, Y, permutations=4, replicates=2, exact=True, **options)),
        vars(ex.check_cid(rule, Y[:1], paths=30, horizon=1, **options)),
        vars(ex.check_spreadable(rule, paths=20, **options)),
        ex.dutch_book(rules.markov_coin, [0, 1], 3, **options).table["bet"].tolist(),
    )


def test_every_check_gives_the_serial_result(executor):
    assert every_check(seed=5, executor=executor) == every_check(seed=5)


def test_martingale_posterior_gives_the_serial_result(executors):
    options = {"statistic": lambda y: y.mean(), "draws": 4, "horizon": 60, "seed": 0}
    serial = ex.martingale_posterior(rules.normal_mean, Y[:2], **options)
    parallel = ex.martingale_posterior(rules.normal_mean, Y[:2], executor=executors["processes"], **options)
    np.testing.assert_array_equal(parallel, serial)


COINS = [True, False, False]


def coin(method, draws):
    with pm.Model() as model:
        pm.Bernoulli("y", pm.Beta("p", 2, 3), observed=COINS)
    return ex.from_pymc(model, method=method, draws=draws)


def check_coin(rule, executor=None):
    return ex.check(rule, COINS, permutations=2, replicates=2, seed=0, executor=executor)


@pytest.mark.slow
def test_nuts_on_a_past_of_one_class_and_in_threads():
    rule = coin("nuts", 4000)
    found = rule(None, np.ones(7, dtype=int), None, 1)
    np.testing.assert_allclose(np.exp(found.logpdf([0, 1])), [3 / 12, 9 / 12], atol=0.015)
    with ThreadPoolExecutor(2) as threads:
        assert rules.figures(check_coin(rule, threads)) == rules.figures(check_coin(rule))


@pytest.fixture(scope="module")
def advi():
    """It compiles several times faster than NUTS, and every worker compiles."""
    return coin("advi", 200)


def test_a_discrete_likelihood_takes_a_past_of_one_class_and_no_fraction(advi):
    """At the best normal the gradient of the log posterior has mean zero, so the mean of p is exact."""
    found = ex.ensemble([advi] * 20)(None, np.ones(7, dtype=int), None, 1)
    np.testing.assert_allclose(np.exp(found.logpdf([0, 1])), [3 / 12, 9 / 12], atol=0.015)
    with pytest.raises(ex.RuleError, match=r"discrete likelihood, but met y = 0\.5"):
        ex.check(advi, [0.5, 0.5])


def test_a_stale_cache_is_noticed_by_the_workers(executor, tmp_path):
    def run(rule, **options):
        return ex.check(rules.Counted(rule, key="same"), Y, permutations=3, seed=0, **options)

    run(rules.normal_mean, cache=tmp_path, executor=executor)
    with pytest.warns(UserWarning, match="no longer gives"):
        found = run(rules.recency, cache=tmp_path, executor=executor)
    assert rules.figures(found) == rules.figures(run(rules.recency))


@pytest.fixture(scope="module")
def serial(advi):
    return check_coin(advi)


@pytest.mark.parametrize(
    "executor",
    ["processes", "threads", *(pytest.param(name, marks=pytest.mark.slow) for name in ("dask", "client"))],
    indirect=True,
)
def test_a_pymc_rule_gives_the_serial_result(executor, advi, serial):
    assert serial.noise_floor > 0
    assert rules.figures(check_coin(advi, executor)) == rules.figures(serial)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["dask", "processes"])
def test_workers_share_a_compile_cache_that_starts_empty(name, advi, serial, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTENSOR_FLAGS", f"base_compiledir={tmp_path}")
    with started("spawn") as running:
        assert rules.figures(check_coin(advi, running[name])) == rules.figures(serial)


def test_a_failure_in_a_worker_names_its_place(executor):
    with pytest.raises(ex.RuleError, match=r"ordering \d, step 3 .*ZeroDivisionError"):
        ex.check(lambda X, y, *_: rules.Normal(1 / (2 - len(y)), 1), Y, permutations=2, executor=executor)


def test_a_rule_that_cannot_travel_is_refused(executors):
    lock = threading.Lock()
    with pytest.raises(TypeError, match="Use a ThreadPoolExecutor"):
        ex.check(lambda *_: lock, Y, executor=executors["processes"])


def fingerprint_of_a_new_rule():
    from sklearn.linear_model import BayesianRidge

    X, names = np.array([[-1.0], [0.0], [2.0]]), set("abcdefgh")

    def model():
        with pm.Model() as built:
            sd = predcp.PredCP("sd", predcp.GLM(X, "bernoulli"), on="sd")
            pm.Bernoulli("y", logit_p=X[:, 0] * pm.Normal("slope", 0, sd), observed=[0, 1, 1])
        return built

    members = [rules.sampled_mean, lambda: names, ex.from_sklearn(BayesianRidge(), fallback=stats.norm())]
    return fingerprint(ex.ensemble([*members, ex.from_pymc(model, X, prior="rebuilt")]))


def test_a_cache_recognises_its_rule_in_another_process(executors):
    assert executors["processes"].submit(fingerprint_of_a_new_rule).result() == fingerprint_of_a_new_rule()
