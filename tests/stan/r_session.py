"""Run a script in the R that `make test-all` installs, with the library and predcp.R in its folder."""

import os
import shutil
import subprocess

import pytest

from tests.helpers import ROOT

R = ROOT / ".pixi/r"
NEEDS_R = [
    pytest.mark.slow,
    pytest.mark.skipif(not (R / "installed").exists(), reason="`make test-all` installs R."),
]
LOAD = 'suppressMessages(library(brms)); source("predcp.R"); options(warn = 1)'


def run(folder, *parts):
    """Return what the script prints."""
    for name in "predcp.stanfunctions", "predcp.R":
        shutil.copy(ROOT / "stan_models" / name, folder)
    (folder / "recipe.R").write_text("\n".join(parts), encoding="utf-8")
    pixi = [os.environ.get("PIXI_EXE", "pixi"), "run", "--frozen", "--manifest-path", R / "pixi.toml"]
    done = subprocess.run([*pixi, "Rscript", "recipe.R"], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr
