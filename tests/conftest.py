"""Settings for the whole process, most of them for speed. Libraries read them as they are imported."""

import gc
import os
from pathlib import Path

for name, value in {
    "MPLBACKEND": "Agg",
    "O": "1",  # CmdStan's optimisation level.
    "NUMBA_OPT": "1",  # `make test-all` runs at 3, as users do.
    "OPENBLAS_NUM_THREADS": "1",  # Each worker has one core.
}.items():
    os.environ.setdefault(name, value)

# Numba's cache ignores the optimisation level, so the tests keep their slower code out of the user's cache.
CACHE = Path(__file__).parents[1] / ".pytensor_cache" / os.environ["NUMBA_OPT"]
os.environ["PYTENSOR_FLAGS"] = ",".join(
    [
        f'base_compiledir="{CACHE}"',
        "traceback__limit=0",
        "blas__ldflags=",  # Only the C backend uses them, and looking for them takes seconds.
        os.environ.get("PYTENSOR_FLAGS", ""),
    ]
)

# Graphs and compiled functions leave millions of objects, which each full collection would walk.
gc.set_threshold(100_000, 20, 100)

import pytest  # noqa: E402
from hypothesis import settings  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture
def optimised(monkeypatch):
    """Make Numba optimise as it does for users, for a test of what that does to accuracy."""
    monkeypatch.setenv("NUMBA_OPT", "3")  # Numba reads it again whenever it compiles.


@pytest.fixture
def interpreted():
    """Make PyMC interpret every graph, for a test that is not about a backend."""
    from tests.helpers import interpreting

    with interpreting():
        yield


@pytest.fixture
def rough_table(monkeypatch):
    """Take few draws for the quantiles in `predcp_summary`, for a test that does not read them."""
    from predcp._pymc import budget_marginals

    for name, count in {"_DRAWS": 2, "_CURVES": 2, "_TOTALS": 8}.items():
        monkeypatch.setattr(budget_marginals, name, count)


@pytest.fixture
def buildable_hsgp():
    from tests.helpers import mended_hsgp

    with mended_hsgp():
        yield


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail the run if any test skips itself")


def pytest_sessionfinish(session):
    """Fail a run that has skipped a test, where all that the tests need is installed."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("no_skips") and reporter and reporter.stats.get("skipped"):
        reporter.write_line("\nNo test may skip itself here. Pass -rs to see which did.", red=True)
        session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED


def pytest_collection_modifyitems(items):
    """Start with the files that take longest, so that no worker is left alone at the end."""
    first = {"stan", "census", "kernel", "networks", "reparameterize"}
    first |= {
        f"test_{x}.py" for x in ("calibration", "harness", "inference", "manual", "package", "users_model")
    }
    items.sort(key=lambda item: first.isdisjoint(item.path.parts[-2:]))
    gc.freeze()  # All that was imported.
