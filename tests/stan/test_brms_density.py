"""What brms writes from `predcp_prior` has the log prior that `auto_prior` gives the same Bambi model."""

import re
import shutil

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from pymc.model.transform.conditioning import remove_value_transforms
from pytensor.graph.traversal import ancestors
from scipy import stats

import predcp
from predcp._pymc.names import element_names
from tests.helpers import function
from tests.stan import examples, r_session, shared_executable
from tests.stan.brms_cases import CASES, DATA

pytestmark = [*r_session.NEEDS_R, pytest.mark.usefixtures("interpreted")]

# The Stan library has no κ for the first two, and only the Fisher limit of the last.
KAPPA_DIFFERS = "distributional", "censored", "probit"

# What predcp_prior leaves alone is made flat, and the likelihood is switched off.
WRITE = """
data <- read.csv("data.csv")
write_case <- function(name, formula, ...) {
  budget <- predcp_prior(formula, data, ...)
  old <- default_prior(formula, data)
  old <- old[nzchar(old$prior) & !duplicated(rbind(budget$prior, old))[-seq_len(nrow(budget$prior))], ]
  flat <- if (nrow(old)) set_prior("", old$class, dpar = old$dpar)
  fit <- brm(formula, data, prior = budget$prior + flat, stanvars = budget$stanvars, empty = TRUE)
  saveRDS(fit, paste0(name, ".rds"))
  cat(stancode(fit), file = paste0(name, ".stan"))
  cmdstanr::write_stan_json(modifyList(unclass(standata(fit)), list(prior_only = 1)), paste0(name, ".json"))
  write.csv(attr(budget, "summary"), paste0(name, "-table.csv"))
}"""
RENAME = """
for (name in sub(".rds", "", dir(pattern = "[.]rds$"))) {
  fit <- readRDS(paste0(name, ".rds"))
  fit$fit <- read_csv_as_stanfit(paste0(name, "-raw.csv"))
  draws <- as.matrix(rename_pars(fit))
  write.csv(format(draws, digits = 17), paste0(name, "-draws.csv"), row.names = FALSE, quote = TRUE)
}"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Return a folder with each case's table, some points under brms's names, and the log prior at each."""
    folder = tmp_path_factory.mktemp("brms")
    DATA.to_csv(folder / "data.csv", index=False)
    calls = [f'write_case("{name}", bf({x.brms}){", " * bool(x.in_r)}{x.in_r})' for name, x in CASES.items()]
    assert "Warning" not in r_session.run(folder, r_session.LOAD, WRITE, *calls)
    (folder / "main.stan").write_text("model {}")
    program = shared_executable.build(folder / "main.stan", [folder / f"{name}.stan" for name in CASES])
    options = {"chains": 1, "iter_warmup": 0, "adapt_engaged": False, "step_size": 0.1, "max_treedepth": 3}
    options |= {"iter_sampling": 40, "seed": 1, "inits": 1.0, "sig_figs": 18, "show_progress": False}
    with pytest.MonkeyPatch.context() as patch:
        for name in CASES:
            patch.setenv("STAN_PROGRAM", name)
            data = str(folder / f"{name}.json")
            program.sample(data, output_dir=folder / name, **options)
            raw = shutil.copy(*(folder / name).glob("*.csv"), folder / f"{name}-raw.csv")
            found = program.log_prob(str(raw), data, jacobian=False, sig_figs=18)
            found["lp__"].to_csv(folder / f"{name}-target.csv", index=False)
    r_session.run(folder, r_session.LOAD, RENAME)
    return folder


def in_python(case):
    if callable(case.bambi):
        return predcp.auto_prior(case.bambi(), reparameterize=False, **case.in_python)
    data = DATA.assign(rank=pd.Categorical(DATA["rank"], ordered=True))
    formula = bmb.Formula(*np.atleast_1d(case.bambi).tolist())
    model = bmb.Model(formula, data, family=case.family, link=case.link)
    return predcp.auto_prior(model, reparameterize=False, **case.in_python)


def name_in_brms(label):
    """Translate a label of Python's table."""
    name, *levels = re.split(r"\[|, ", label.removesuffix("]"))
    dpar = f"mu{levels.pop()}" if levels and levels[-1].isupper() else ""
    if found := re.fullmatch(r"\w+?_(sigma_)?coefficients_sd", name):
        return "coefficients_sd" + "_sigma" * bool(found[1])
    if name.startswith("sigma_"):
        dpar, name = "sigma", name.removeprefix("sigma_")
    if name == "threshold":  # Bambi does not centre the columns of an ordinal model.
        return f"b_Intercept[{int(levels[0]) + 1}]"
    if name == "Intercept":
        return name + f"_{dpar}" * bool(dpar)
    if found := {"alpha": "shape", "kappa": "phi", "sigma": name, "nu": name, "coefficients_sd": name}.get(
        name
    ):
        return found
    coef, _, group = name.removesuffix("_sigma").partition("|")
    coef = f"{dpar}_" * bool(dpar) + {"1": "Intercept", "I(x ** 2)": "IxE2"}.get(coef, coef) + "".join(levels)
    return f"sd_{group}__{coef}" if group else f"b_{coef}"


def at_draws(model, graph, draws):
    """Evaluate a graph of the model's values at each of brms's draws."""
    draws = draws.assign(b_f_sd=draws.get("belief_2_sd"), b_psi=1 - draws.get("zi", draws.get("hu", 0)))
    used = [x for x in model.value_vars if x in ancestors([graph])]
    evaluate, shapes = function(used, graph), model.eval_rv_shapes()
    tables = [draws[[*map(name_in_brms, element_names(model, x.name))]].to_numpy() for x in used]
    tables = [y.reshape(-1, *shapes[x.name]) for x, y in zip(used, tables, strict=True)]
    return np.array([evaluate(*point) for point in zip(*tables, strict=True)])


def log_prior_in_brms(folder, name, labels):
    """Return the draws, and Stan's target as a density of the variables that brms and Bambi share."""
    draws = pd.read_csv(folder / f"{name}-draws.csv")
    raw = pd.read_csv(folder / f"{name}-raw.csv", comment="#")
    target = pd.read_csv(folder / f"{name}-target.csv")["lp__"]
    target -= stats.norm.logpdf(raw.filter(regex=r"^z_\d")).sum(axis=1)
    target -= raw.filter(regex=r"^belief_\d_log").sum(axis=1)
    z = raw.filter(regex=r"^budget\w*_z\.")
    target -= examples.log_jacobian_of_sds(raw[z.columns.str.replace("_z.", ".")], z)
    # The coefficients are linear in what Stan samples, so a regression over the draws gives the Jacobian.
    sampled = raw.filter(regex=r"^(budget\w*_(e|level)\.|belief_\d_b|par_b_)").to_numpy()
    theirs = draws.filter(regex=r"^(b_(?!(\w+_)?Intercept)|Intercept(?!\[))").to_numpy()
    if "coefficient" in set(labels):
        slopes = np.linalg.lstsq(sampled - sampled[0], theirs - theirs[0])[0]
        target -= np.linalg.slogdet(slopes)[1]
    return draws, target


@pytest.mark.parametrize("name", CASES)
def test_the_log_prior_and_the_table_are_pythons(folder, name):
    new = in_python(CASES[name])
    table = new.predcp_summary
    model = remove_value_transforms(new if isinstance(new, pm.Model) else new.backend.model)
    draws, found = log_prior_in_brms(folder, name, table["on"])
    is_set = {x.partition("[")[0] for x in table.index} | {"f_sd"}
    expected = at_draws(model, model.logp([x for x in model.free_RVs if x.name in is_set]), draws)
    assert np.ptp(expected) > 1
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-6)

    if name not in KAPPA_DIFFERS:
        (kappa,) = model.replace_rvs_by_values([model["budget_kappa"]])
        np.testing.assert_allclose(draws["budget_kappa"], at_draws(model, kappa, draws), rtol=1e-6)

    ours = pd.read_csv(folder / f"{name}-table.csv", index_col=0)
    table = table.rename(index=lambda x: name_in_brms(x).replace("b_Intercept[", "Intercept["))
    assert ours["on"].to_dict() == table["on"].to_dict()
    if (
        "kappa_prior" not in CASES[name].in_python
    ):  # Python averages over what such a prior is conditional on.
        # Bambi's cutpoints are not centred, and its Weibull intercept is described at another shape.
        table = table[table["on"] != ("intercept" if name == "weibull" else "cutpoint")]
        error = (ours.loc[table.index, ["median", "5%", "95%"]] - table[["median", "5%", "95%"]]).abs()
        # Python's figures for coefficients come from 4,000 draws.
        assert (error.max(axis=1) < 0.05 * (table["95%"] - table["5%"])).all()
