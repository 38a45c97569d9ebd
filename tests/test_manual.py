"""Every Python example in the README and the manual runs, and gives what its page says.

The tutorials are run by the build of the site.
"""

import logging
import re
import runpy
import sys
from functools import partial

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import predcp
from tests.helpers import ROOT, python_blocks

RUN_ELSEWHERE = {"stan.md", "exchangeability.md", "language-models.md", "budgets.md"}
EXAMPLE = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.S | re.M)


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*pages):
        scope = {}
        for page in pages:
            for block in python_blocks(page):
                exec(block, scope)
        return scope

    return run


@pytest.fixture
def output(capsys, caplog, monkeypatch):
    """Return a function that gives what was printed and logged since its last call."""

    def listen():
        caplog.set_level("INFO", "pymc.predcp")
        monkeypatch.setattr(logging.getLogger("pymc.predcp"), "handlers", [logging.StreamHandler(sys.stdout)])
        return capsys.readouterr().out

    return listen


@pytest.fixture
def run_as_shown(output, interpreted):
    """Return a function that runs a page, and holds each example to the output that is shown below it."""

    def run(page):
        scope, examples = {}, EXAMPLE.findall(read(page))
        assert len(examples) == len(python_blocks(page)) > 0
        output()
        for code, shown in examples:
            exec(code, scope)
            assert output() == shown
        return scope

    return run


def test_every_page_with_an_example_is_run_and_every_public_name_is_listed():
    tested = read("tests/test_manual.py")
    pages = {page.name for page in (ROOT / "docs").glob("*.md") if python_blocks(page)}
    assert {page for page in pages if f"docs/{page}" not in tested} == RUN_ELSEWHERE
    listed = re.findall(r"^\.\. auto\w+:: predcp\.(\w+)$", read("docs/api.md"), re.M)
    assert set(predcp.__all__) <= set(listed)


def assert_shows(shown, printed):
    """The words are the same. Figures that follow an optimiser may round apart on another processor."""
    number = r"-?\d+\.?\d*(?:e[-+]\d+)?"
    words, figures = (
        [f(x) for x in (shown, printed)] for f in (partial(re.sub, number, ""), partial(re.findall, number))
    )
    assert words[0].split() == words[1].split()
    np.testing.assert_allclose(*np.array(figures, float), rtol=0.1, atol=0.011)


def test_the_demo_prints_what_the_readme_shows(output):
    output()
    runpy.run_path(ROOT / "scripts/readme_example.py", run_name="__main__")
    shown = re.findall(r"^```text\n(.*?)^```", read("README.md"), re.S | re.M)
    assert_shows("".join(shown), output())


def test_the_readme_links_to_files_that_exist():
    targets = re.findall(r"\]\(([^):#]+)[)#]", read("README.md"))
    assert targets
    assert [target for target in targets if not (ROOT / target).exists()] == []


def test_getting_started_and_its_report(run):
    report = run("docs/index.md", "docs/report.md")["report"]
    assert report.warnings == []
    assert report.summary.loc["budget", "scale_median"] == pytest.approx(0.7, abs=0.25)


@pytest.mark.usefixtures("interpreted")
def test_all_the_priors_of_a_regression(run):
    names = {label.partition("[")[0] for label in run("docs/regression.md")["new_model"].predcp_summary.index}
    assert names == {"Intercept", "age", "lwt", "C(race)", "ht", "ui", "sigma", "coefficients_sd"}


@pytest.mark.usefixtures("interpreted")
def test_describing_a_prior(run):
    quoted = " ".join(re.findall(r"^> (.*)", read("docs/describe.md"), re.M)).removesuffix("…")
    assert len(quoted) > 500
    assert run("docs/describe.md")["prior"].methods.startswith(quoted)


def test_the_audit(run):
    result = run("docs/audit.md")["result"]
    assert len(result.warnings) == 2
    assert_shows(re.search(r"^```text\n(.*?)^```", read("docs/audit.md"), re.S | re.M)[1], str(result))


def test_faster_sampling(run, caplog):
    with caplog.at_level("INFO", "pymc.predcp"):
        scope = run("docs/reparameterize.md")
    assert caplog.messages[0] in read("docs/reparameterize.md")
    assert scope["idata"].posterior["sigma"].mean() == pytest.approx(0.5, rel=0.2)


@pytest.mark.usefixtures("interpreted")
def test_coverage(run):
    scope = run("docs/coverage.md")
    assert list(scope["correlated"].predcp_summary.index) == ["chol_stds[0]", "chol_stds[1]"]
    assert {"chol", "chol_corr", "chol_stds"} <= scope["correlated"].named_vars.keys()
    assert list(scope["simulated"].predcp_summary["method"]) == ["simulated"]


def test_families(run_as_shown):
    """The ordinal's information is (1 − Σp³)/3, and the default prior's median is at κ = ½."""
    p = np.diff(stats.logistic.cdf([-np.inf, -1, 0, 1.5, np.inf]))
    median = predcp.Prior(run_as_shown("docs/families.md")["ordinal"], on="sd").median()
    assert median == pytest.approx(np.sqrt(3 / (1 - np.sum(p**3))))


def test_choosing_a_prior(run_as_shown):
    assert run_as_shown("docs/choosing-a-prior.md")["prior"].kappa_max == pytest.approx(np.log(2))


def test_beliefs(run_as_shown):
    assert list(run_as_shown("docs/beliefs.md")["new_model"].coords["budget_component"]) == ["sd_slope"]


def test_pymc_and_bambi(run_as_shown):
    scope = run_as_shown("docs/pymc.md")
    assert scope["new_model"]["sd"].owner.op.name == "PredCP"
    assert "PredCP" in str(scope["bambi_model"])


def test_updating(run_as_shown):
    scope = run_as_shown("docs/updating.md")
    np.testing.assert_allclose(scope["moved"] / scope["sds"], 0.5, rtol=0.15)


@pytest.mark.slow
def test_networks_fit_what_no_linear_model_can_by_nuts_and_by_advi(run):
    scope = run("docs/networks.md")
    np.testing.assert_allclose(scope["new"].predictions["y"].mean(("chain", "draw")), [1, 0, 1], atol=0.2)
    assert scope["fitted"].posterior["sigma"].mean() == pytest.approx(0.2, rel=0.25)


@pytest.mark.usefixtures("interpreted")
@pytest.mark.slow
def test_networks_without_numba(run, monkeypatch):
    """Numba takes over a minute on this page. Here NUTS makes only a few steps, and ADVI runs in JAX."""
    short = partial(pm.sample, 5, tune=5, nuts={"max_treedepth": 3, "early_max_treedepth": 3})
    monkeypatch.setattr(pm, "sample", lambda draws, tune, **arguments: short(**arguments))
    monkeypatch.setattr(pm, "fit", partial(pm.fit, backend="jax", progressbar=False))
    scope = run("docs/networks.md")
    assert scope["new"].predictions["y"].shape == (1, 5, 3)
    assert scope["fitted"].posterior["sigma"].mean() == pytest.approx(0.2, rel=0.25)

    layers = predcp.LayerwisePrior(scope["X"], "normal", sigma=np.exp(-1), on="sd", width=50, depth=2)

    def log_prior(log_sds):
        """The default prior on κ, in log κ. Each κ is its own sd² times a function of the earlier ones."""
        kappa = layers.kappa(np.exp(log_sds))
        return np.sum(np.log(kappa) + stats.betaprime.logpdf(kappa, 0.5, 0.5, scale=0.5))

    slopes = [(log_prior(step) - log_prior(-step)) / 2e-5 for step in 1e-5 * np.eye(2)]
    np.testing.assert_allclose(scope["slopes"], slopes, rtol=1e-4)
