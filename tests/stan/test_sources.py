"""The bundle is what its sources build, and stanc has no complaint. Nothing here is compiled."""

import re
import shutil

import pytest

import predcp
from scripts import build_r_function
from scripts import build_stan_library as build
from tests.stan import examples, parity
from tests.stan.shared_executable import stanc

MANUAL = (build.ROOT / "docs/stan.md").read_text(encoding="utf-8")
NEW_FAMILY = """/**
 * For a Student-t likelihood.
 *
 * @param sigma The scale
 * @param nu The degrees
 *   of freedom
 */
vector predcp_internal_a_student_curve(real sd, vector v, vector sigma,
                                       vector nu) {
  return predcp_internal_normal_curve(sd, v, sigma .* sqrt((nu + 3) ./ (nu + 1)));
}
"""
NEW_INFORMATION = """/**
 * For a Laplace likelihood.
 *
 * @param b The scale: positive and finite
 */
real predcp_internal_laplace_log_w(real b) {
  return -2 * log(b);
}
"""


@pytest.fixture
def sources(tmp_path):
    return shutil.copytree(build.SOURCES, tmp_path / "sources")


def test_the_bundle_is_up_to_date():
    assert predcp.stan.source() == build.bundle(), "Run python scripts/build_stan_library.py."


def test_the_r_function_is_up_to_date():
    found = build_r_function.BUNDLE.read_text(encoding="utf-8")
    assert found == build_r_function.bundle(), "Run python scripts/build_r_function.py."


def test_every_name_is_prefixed_and_defined_before_it_is_called():
    code = re.sub(r"/\*.*?\*/|//[^\n]*|\"[^\"]*\"", "", predcp.stan.source(), flags=re.S)
    definitions = list(re.finditer(r"^\w[\w\[\] ]* (\w+)\(", code, re.M))
    assert len(definitions) > 200
    assert all(found[1].startswith("predcp_") for found in definitions)
    for name in {found[1] for found in definitions}:
        assert code.index(f"{name}(") in {found.start(1) for found in definitions}, name


def test_every_family_is_compared_with_python():
    files = {path.stem for path in build.SOURCES.glob("families/*")}
    assert files == {name for name, _, _ in parity.FAMILIES.values()}


def test_every_information_is_compared_with_python():
    found = set(re.findall(r"^\w+ predcp_(?!internal)(\w+)_information\(", predcp.stan.source(), re.M))
    assert found == {*parity.INFORMATIONS, "categorical_logit", "weighted"}


def test_a_new_information_is_one_new_file(sources, tmp_path):
    (sources / "information/laplace.stanfunctions").write_text(NEW_INFORMATION)
    model = "model { sd ~ predcp_fisher(1, predcp_laplace_information([1, 2]'), predcp_kappa_r2(1, 1)); }"
    program = f"functions {{ {build.bundle(sources)} }} parameters {{ real<lower=0> sd; }} {model}"
    (tmp_path / "new.stan").write_text(program)
    assert stanc(tmp_path / "new.stan") == ""


@pytest.mark.parametrize(("old", "new"), [(": positive and finite", ""), ("real b", "int b"), ("/**", "/*")])
def test_a_malformed_information_is_refused(sources, old, new):
    (sources / "information/laplace.stanfunctions").write_text(NEW_INFORMATION.replace(old, new))
    with pytest.raises(ValueError, match="b must be a real or a vector, with a line `@param b"):
        build.bundle(sources)


def test_a_new_family_is_one_new_file(sources, tmp_path):
    (sources / "families/a_student.stanfunctions").write_text(NEW_FAMILY)
    text = build.bundle(sources)
    assert " * @param nu The degrees of freedom: one value, or one per row\n" in text
    assert len(re.findall(r"^real predcp_a_student_", text, re.M)) == 5 * 2**3
    assert text.index("vector predcp_internal_normal_curve") < text.index("predcp_internal_a_student_curve")
    model = "model { sd ~ predcp_a_student([1, 2]', 0.5, 4, predcp_kappa_r2(1, 1)); }"
    (tmp_path / "new.stan").write_text(f"functions {{ {text} }} parameters {{ real<lower=0> sd; }} {model}")
    assert stanc(tmp_path / "new.stan") == ""


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("a_student_curve", "student_curve", "must define `vector predcp_internal_a_student_curve"),
        ("/**\n * For", "/** For", "under a doc comment"),
        (" * @param sigma The scale\n", "", "sigma must be .* `@param sigma"),
        ("vector nu", "real nu", "nu must be a vector or an array"),
    ],
)
def test_a_malformed_family_is_refused(sources, old, new, message):
    (sources / "families/a_student.stanfunctions").write_text(NEW_FAMILY.replace(old, new))
    with pytest.raises(ValueError, match=message):
        build.bundle(sources)


def test_pedantic_mode_has_nothing_to_say_about_the_library(tmp_path):
    (tmp_path / "parity.stan").write_text(parity.PROGRAM)
    options = ["--warn-pedantic", f"--o={tmp_path / 'out.hpp'}"]
    for path in [tmp_path / "parity.stan", *examples.FOLDER.glob("*.stan")]:
        assert "predcp.stanfunctions" not in stanc(*options, path)
    assert stanc(*options, "--standalone-functions", examples.FOLDER / "predcp.stanfunctions") == ""


def test_the_manual_lists_each_information_with_its_arguments():
    listed = re.findall(
        r"`(\w+)\(([\w, ]*)\)`", MANUAL.partition("predcp_NAME_information")[2].split("\n\n")[1]
    )
    found = re.findall(r"^\w+ predcp_(?!internal)(\w+)_information\((.*)\)", predcp.stan.source(), re.M)
    assert set(listed) == {(name, re.sub(r"\w+ (?=\w)", "", x)) for name, x in found}


def test_the_r_function_calls_only_public_functions_of_the_library():
    """Only `make test-all` installs R and runs it."""
    code = (examples.FOLDER / "predcp.R").read_text(encoding="utf-8")
    code = re.sub(r"predcp_kappa_r2_between|predcp_prior|predcp_kappa_prior|predcp_kappa_\b", "", code)
    defined = set(re.findall(r"^\w+ (predcp_(?!internal)\w+)\(", predcp.stan.source(), re.M))
    called = set(re.findall(r"\bpredcp_[\w%]+", code))
    assert len(called) > 20
    for name in called:
        assert any(re.fullmatch(name.replace("%s", r"\w+") + "(_lpdf)?", x) for x in defined), name


def test_a_program_that_brms_wrote_from_the_r_function_is_valid_stan(tmp_path):
    """A slow test holds this file to what they write now."""
    assert stanc(build.ROOT / "tests/stan/written_by_brms.stan", f"--o={tmp_path / 'out.hpp'}") == ""


@pytest.mark.parametrize("start", ["real total_sd", "sd_group ~"])
def test_the_manuals_statements_are_valid_stan(tmp_path, start):
    lines = re.search(rf"^```stan\n({start}.*?)^```", MANUAL, re.S | re.M)[1]
    parameters = "vector<lower=0>[3] sds, mean_v, concentration; real eta0, sd_group; ordered[2] cutpoints;"
    program = (
        f"functions {{\n#include predcp.stanfunctions\n}} parameters {{ {parameters} }} model {{ {lines} }}"
    )
    (tmp_path / "budget.stan").write_text(program)
    assert "predcp.stanfunctions" not in stanc("--warn-pedantic", tmp_path / "budget.stan")
