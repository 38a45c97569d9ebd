"""The bundle is what its sources build, and stanc has no complaint. Nothing here is compiled."""

import re
import shutil

import pytest

import predcp
from scripts import build_stan_library as build
from tests.stan import examples, parity
from tests.stan.shared_executable import stanc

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


@pytest.fixture
def sources(tmp_path):
    return shutil.copytree(build.SOURCES, tmp_path / "sources")


@pytest.mark.parametrize("folder", ["stan_models", "predcp/stan"])
def test_the_bundle_is_a_real_file_and_up_to_date(folder):
    path = build.ROOT / folder / "predcp.stanfunctions"
    assert not path.is_symlink()
    assert path.read_text(encoding="utf-8") == build.bundle(), "Run python scripts/build_stan_library.py."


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


def test_the_manuals_budget_is_valid_stan(tmp_path):
    manual = (build.ROOT / "docs/stan.md").read_text(encoding="utf-8")
    lines = re.search(r"^```stan\n(real total_sd.*?)^```", manual, re.S | re.M)[1]
    parameters = "vector<lower=0>[3] sds, mean_v, concentration; real eta0;"
    program = (
        f"functions {{\n#include predcp.stanfunctions\n}} parameters {{ {parameters} }} model {{ {lines} }}"
    )
    (tmp_path / "budget.stan").write_text(program)
    assert "predcp.stanfunctions" not in stanc("--warn-pedantic", tmp_path / "budget.stan")
