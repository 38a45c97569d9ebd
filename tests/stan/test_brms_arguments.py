"""What `predcp_prior` takes and what it refuses. One R session and one executable serve them all."""

import re

import pytest

from tests.helpers import ROOT
from tests.stan.brms_cases import DATA
from tests.stan.r_session import LOAD, NEEDS_R, run
from tests.stan.shared_executable import build, sample, stanc

pytestmark = NEEDS_R

ALL = 'which = "all"'
R2 = "kappa_prior = predcp_kappa_r2(1, 2)"
# Each has the arguments of bf and of predcp_prior, and a pattern for what is printed.
TAKEN = [
    ("y ~ 1", ALL, r"Intercept +intercept.*sigma +noise"),
    ("y ~ 0 + (1 | g)", ALL, r"sigma=5\d\d"),
    ("y ~ 0 + Intercept + x", ALL, r"b_Intercept +intercept +\(flat\) +540"),
    ("y ~ x, center = FALSE", ALL, r"b_Intercept +intercept"),
    ("y ~ poly(x, 3) + (1 | g / h)", ALL, r"b_polyx33.*sd_g:h__Intercept"),
    ("y ~ f * g * d", ALL, r"b_fc:gu:d +coefficient +\(flat\) +0 +-\d"),
    (
        "y ~ x + one + (1 + one | g)",
        ALL,
        "Warning: 'b_one' keeps its prior, because its column has no variance",
    ),
    ("y ~ (0 + I(u + 50) | g)", "", "far from centred"),
    ("y ~ x + f", f'{ALL}, keep = c("Intercept", "fb", "sigma")', r"'b_fb' keeps.*\nb_fc +coefficient"),
    ("y ~ x + (1 | g), sigma = 80", ALL, "sd_g__Intercept"),
    ("y ~ x + (1 |p| g), sigma ~ s(u) + (1 |p| g)", ALL, r"budget_sigma: .* of 3 scales"),
    ("y ~ s(x) + t2(u, w)", 'beliefs = list("s(x)" = c(5, 9), "t2(u, w)" = c(10, 40))', "sds_t2uw_3 +sd"),
    ("y ~ gp(u) + mo(n) + (1 | g)", f'{ALL}, keep = c("gp(u)", "mo(n)")', r"'gp\(u\)' keeps its prior"),
    ('y ~ (1 | gr(g, dist = "student")) + (1 | h)', 'keep = "1 | g"', "of 1 scale"),
    (
        "y | se(t, sigma = TRUE) ~ (1 | g), family = student()",
        f"{ALL}, {R2}",
        r"\(information\).*'sigma' keeps",
    ),
    ("y | trunc(lb = 0) ~ x", ALL, r"Intercept +intercept.* 540"),
    ("count | rate(t) ~ x + (1 | g), family = poisson()", f"{ALL}, {R2}", r"Intercept +intercept.* 1\.5 "),
    ("count | trunc(lb = 0, ub = 99) ~ x, family = poisson()", ALL, r"Intercept +intercept.* 2\.4 "),
    ("count ~ x + (1 | g), family = geometric()", f"{ALL}, {R2}", r"\(kl\)"),
    ("count ~ x, shape ~ u, family = negbinomial()", ALL, "Intercept_shape +intercept"),
    ("zeros ~ x, zi ~ u + (1 | g), family = zero_inflated_poisson()", ALL, "'Intercept_zi' keeps"),
    ("zeros ~ x + (1 | g), family = zero_inflated_poisson()", R2, r"\(information\)"),
    ("amount ~ x, hu ~ u, family = hurdle_gamma()", ALL, "Intercept_hu +intercept"),
    ("pos | cens(status) ~ x + (1 | g), family = weibull()", ALL, "shape +noise"),
    ("pos ~ x + (1 | g), family = weibull()", R2, r"\(kl\)"),
    ("pos ~ (1 | g), family = exponential()", R2, r"\(kl\)"),
    ("p ~ (1 | g), family = Beta()", R2, r"\(information\)"),
    ("k | trials(n) ~ x + (1 | g), family = beta_binomial()", ALL, "phi +noise"),
    ("k | trials(n) ~ x + (1 | g), family = zero_inflated_binomial()", ALL, "an sd of 2 "),
    ('yes | weights(w) ~ offset(u) + (1 | g), family = bernoulli("cloglog")', R2, r"\(information\)"),
    ("rank ~ 1, family = cumulative()", ALL, r"Intercept\[3\] +cutpoint"),
    ("rank | thres(4) ~ s(x), family = cumulative()", f"{ALL}, {R2}", r"Intercept\[4\] +cutpoint"),
    ("kind ~ x + u + (1 | g), family = categorical()", f'{ALL}, {R2}, keep = "u"', "'b_muC_u' keeps"),
    ("cbind(k, n, yes) | trials(k + n + yes) ~ x, family = multinomial()", ALL, "b_muyes_x +coefficient"),
]
REFUSED = [
    ("y ~ gp(u) + (1 | g)", "", r'cannot set the prior of "gp\(u\)".* add "gp\(u\)" to keep'),
    ("y ~ mo(n) + (1 | g)", ALL, r'cannot set the prior of "mo\(n\)"'),
    ("y ~ ar(p = 1) + (1 | g)", "", r'cannot set the prior of "ar\(p=1\)"'),
    ("y ~ (1 | gr(g, by = I(g > 'r')))", "", r'"1\|g", because its sd differs'),
    ('y ~ (1 | gr(g, dist = "student"))', "", r'"1\|g", because its effects are not normal'),
    ("y ~ a * x, a ~ 1 + (1 | g), nl = TRUE", "", "the non-linear formula for mu"),
    ("mvbind(y, pos) ~ (1 | g)) + set_rescor(FALSE", "", r"several responses \(y, pos\)"),
    ("y | mi() ~ (1 | g)", "", r"cannot take mi\(\)"),
    ("rank | thres(gr = h) ~ (1 | g), family = cumulative()", "", r"cannot take thres\(\)"),
    ('y ~ x + u, decomp = "QR"', ALL, "decomp"),
    ("y ~ (1 | g), nu ~ x, family = student()", "", "a formula for nu"),
    ("y ~ (1 | g), family = skew_normal()", "", r"cannot take skew_normal\(\)"),
    ("y ~ (1 | g), family = mixture(gaussian, gaussian)", "", r"cannot take mixture\(\)"),
    ("pos ~ (1 | g), family = Gamma()", "", 'inverse link. Pass link = "log"'),
    ("kind ~ x + (1 | g), muB ~ u + (1 | g), family = categorical()", ALL, "the same terms for each class"),
    ("kind ~ x + u, family = categorical()", f'{ALL}, keep = "b_muB_x"', "for all the classes"),
    ("count ~ offset(log(d)) + (1 | g), family = poisson()", "", "an offset is not finite"),
    ("one ~ (1 | g)", "", "the response does not vary"),
    ("y ~ (1 | g)", 'which = "every"', "which must be"),
    ("y ~ (1 | g)", "kapa_prior = 1", "unused argument"),
    ("y ~ (1 | g)", 'kappa_prior = "R2(1, 2)"', "kappa_prior must come from"),
    ("y ~ (1 | g)", "kappa_prior = predcp_kappa_tail(1, 2)", "prob must be one number between 0 and 1"),
    ("y ~ (1 | g), sigma ~ x", R2, "kappa_prior cannot be used, because there is a formula for sigma"),
    ("y ~ x + (1 | g)", 'keep = "z"', r'keep: "z" is not in the model. Choose from "Intercept", "x", "1\|g"'),
    ("y ~ x + (1 | g)", "shares = c(x = 1)", 'shares: "x" is not in the budget'),
    ("y ~ (1 | g) + (1 | h)", "shares = c(1, 2)", "shares must be one positive number"),
    ("y ~ (1 | g)", 'beliefs = list("1|g" = c(5, 2))', "0 < low < high"),
    ("y ~ (1 | g)", "beliefs = list(c(2, 5))", "a list with names"),
    ("y ~ (1 | g)", "beliefs = list(sigma = c(2, 5))", "neither a coefficient nor an sd"),
    ("y ~ (1 | g)", 'keep = "1|g", beliefs = list(sd_g__Intercept = c(2, 5))', "keep and beliefs both name"),
    ("yes ~ (1 | g), family = bernoulli()", 'beliefs = list("1|g" = c(0.1, 0.9))', "the limit is 0.5"),
]
SAMPLE = (
    "count ~ d + x * f + s(u, by = h, k = 4) + offset(log(t)) + (1 + u | g) + (1 | h), family = negbinomial()"
)
SCRIPT = """
data <- cbind(read.csv("data.csv"), one = 3)
attempt <- function(name, call, ...) {
  message("## ", name)
  try({
    budget <- eval(call)
    fit <- brm(eval(call$formula), data, prior = budget$prior, stanvars = budget$stanvars, empty = TRUE, ...)
    cat(stancode(fit), file = paste0("case_", name, ".stan"))
    cmdstanr::write_stan_json(unclass(standata(fit)), paste0("case_", name, ".json"))
  })
}
"""


def attempt(name, formula, arguments, options=""):
    call = f"predcp_prior(formula = bf({formula}), data{', ' * bool(arguments)}{arguments})"
    return f'attempt("{name}", quote({call}){", " * bool(options)}{options})'


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("arguments")


@pytest.fixture(scope="module")
def printed(folder):
    DATA.to_csv(folder / "data.csv", index=False)
    calls = [attempt(i, *x[:2]) for i, x in enumerate([*TAKEN, *REFUSED])]
    wishes = f'{ALL}, keep = "d", beliefs = list("1|h" = c(1, 5), x = c(1, 2))'
    calls += [attempt("sample", SAMPLE, wishes, 'sample_prior = "yes"')]
    calls += [attempt("nothing", "y ~ x", "")]
    calls += [attempt("threads", SAMPLE, ALL, 'threads = threading(2), backend = "cmdstanr"')]
    parts = re.split(r"^## (\w+)\n", run(folder, LOAD, SCRIPT, *calls), flags=re.M)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


@pytest.fixture(scope="module")
def program(folder, printed):
    (folder / "main.stan").write_text("model {}")
    return build(folder / "main.stan", [folder / f"case_{i}.stan" for i in [*range(len(TAKEN)), "sample"]])


def short_run(program, folder, name):
    options = {"chains": 1, "iter_warmup": 20, "iter_sampling": 5, "max_treedepth": 2, "show_progress": False}
    return sample(program, f"case_{name}", str(folder / f"case_{name}.json"), seed=1, **options).draws_pd()


@pytest.mark.parametrize("i", range(len(TAKEN)), ids=[x[0] for x in TAKEN])
def test_a_formula_gives_a_program_that_runs(folder, printed, program, i):
    assert re.search(TAKEN[i][2], text := printed[str(i)], re.S), text
    assert not re.search(r"\b(Error|NA|NaN|Inf)\b", text), text
    assert short_run(program, folder, i).notna().all(axis=None)


def test_brms_draws_from_the_priors_that_stand_alone_and_from_no_others(folder, program):
    drawn = short_run(program, folder, "sample").filter(regex="^prior_")
    assert set(drawn) == {"prior_shape", "prior_cor_1", "prior_sd_2__1"}
    assert drawn.notna().all(axis=None)


@pytest.mark.parametrize("i", range(len(REFUSED)), ids=[" ".join(x[:2]) for x in REFUSED])
def test_a_refusal_names_its_cause(printed, i):
    assert re.search(rf"Error.*{REFUSED[i][2]}", text := printed[str(len(TAKEN) + i)], re.S), text


def test_a_model_without_sds_is_left_as_it_was(folder, printed):
    assert re.search('Warning.*no sd to set.*pass which = "all"', printed["nothing"])
    assert "predcp" not in (folder / "case_nothing.stan").read_text()


def test_threads_give_a_valid_program(folder, printed):
    assert stanc(folder / "case_threads.stan") == ""


def test_the_committed_program_is_what_they_write_now(folder, printed):
    """To renew it, copy `renewed.stan` from this test's folder."""
    library = (ROOT / "stan_models/predcp.stanfunctions").read_text(encoding="utf-8").strip()
    written = (folder / "case_sample.stan").read_text().replace(library, "#include predcp.stanfunctions")
    written = re.sub(r"\d+\.\d{7,}", lambda x: f"{float(x[0]):.6g}", written)
    (folder / "renewed.stan").write_text(written)
    assert written == (ROOT / "tests/stan/written_by_brms.stan").read_text()


def test_it_finds_the_library_from_elsewhere_and_leaves_the_session_as_it_was(tmp_path):
    script = """
    dir.create("elsewhere"); setwd("elsewhere"); source("../predcp.R"); setwd(tempdir())
    stopifnot(startsWith(ls(), "predcp_"))
    call <- function(seed) {
      set.seed(seed)
      list(predcp_prior(count ~ Age * Trt, brms::epilepsy, poisson, "all"), runif(1))
    }
    first <- call(1); second <- call(2); set.seed(2)
    stopifnot(identical(first[[1]], second[[1]]), second[[2]] == runif(1))
    """
    assert "b_Age:Trt1" in run(tmp_path, script)
