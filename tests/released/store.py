"""Store what the installed release makes: `python -m tests.released.store <folder>`.

Run it once for each release, with that release's `predcp` first on the path, and never again.
"""

import json
import lzma
import sys
from pathlib import Path

import cloudpickle
import pymc as pm
import pytensor

import predcp
from tests.released import recipes, whole_models


def versions():
    return {"python": list(sys.version_info[:2]), "pymc": pm.__version__, "pytensor": pytensor.__version__}


def store(folder):
    folder.mkdir()
    model = recipes.RECIPES["replaced, normal"]()
    fit = pm.sample(100, tune=200, chains=2, random_seed=0, model=model, progressbar=False)
    fit.to_netcdf(folder / "fit.nc")
    things = {name: recipe() for name, recipe in recipes.RECIPES.items()}
    things["report"] = predcp.report(fit, model, seed=0)
    models = {name: recipe() for name, recipe in whole_models.MODELS.items()}
    fitted = models[whole_models.FITTED]
    fit = pm.sample(100, tune=200, chains=2, random_seed=0, model=fitted, progressbar=False)
    fit.to_netcdf(folder / "budget.nc")
    things["report of a budget"] = predcp.report(fit, fitted, seed=0)
    things["audit"] = predcp.audit(whole_models.crossed(), seed=0)
    pickled = [*recipes.PICKLED, "report", "report of a budget", "audit"]
    pickles = {name: cloudpickle.dumps(x) for name, x in ({x: things[x] for x in pickled} | models).items()}
    here = bytes(Path.cwd())  # Graphs remember the files that made them. The filler keeps every length.
    pickles = {name: data.replace(here, b"_" * len(here)) for name, data in pickles.items()}
    (folder / "pickles.xz").write_bytes(lzma.compress(cloudpickle.dumps(pickles)))
    for rule in (recipes.running_mean, recipes.rule_that_names_the_package):
        things[rule.__name__] = recipes.check(rule, cache=folder)
    figures = {name: recipes.figures(thing) for name, thing in things.items()}
    stored = {"versions": versions(), "stan": recipes.stan_signatures(), "figures": figures}
    stored["texts"] = {name: str(things[name]) for name in ("report of a budget", "audit")}
    stored["posteriors"] = {name: whole_models.figures(model) for name, model in models.items()}
    (folder / "figures.json").write_text(json.dumps(stored, ensure_ascii=False), encoding="utf-8")


if __name__ == "__main__":
    store(Path(sys.argv[1]))
