"""PredCP against half-normal and half-Cauchy scales, and what a change of units does to each.

The data are Minnesota radon (Gelman and Hill 2007), eight schools (Rubin 1981) and seeds (Crowder 1978).
Only the priors on the group scales differ between rivals; every other prior follows the units.
"""

import argparse
import json
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
from rich.progress import track

import predcp
from case_studies.datasets import add_data_argument, posteriordb

type Scale = Callable[[str], object]
PRIORS = {"half-normal": pm.HalfNormal, "half-Cauchy": pm.HalfCauchy, "PredCP": pm.HalfNormal}


def radon(data: dict, scale: Scale, y_unit: float = 1, x_unit: float = 1) -> dict[str, float]:
    """Each model returns its scales, with the factor that takes each back to the original units."""
    county, floor, size = data["county_idx"] - 1, data["floor_measure"] * x_unit, int(data["J"])
    intercepts = pm.Normal("a", 0, 5) * y_unit + scale("sd_county") * pm.Normal("z_county", shape=size)
    slopes = pm.Normal("b", 0, 5) * y_unit / x_unit + scale("sd_floor") * pm.Normal("z_floor", shape=size)
    sigma = pm.Exponential("sigma", 1) * y_unit
    pm.Normal("y", intercepts[county] + slopes[county] * floor, sigma, observed=data["log_radon"] * y_unit)
    return {"sd_county": 1 / y_unit, "sd_floor": x_unit / y_unit}


def schools(data: dict, scale: Scale, y_unit: float = 1) -> dict[str, float]:
    effects = pm.Normal("a", 0, 20) * y_unit + scale("sd_school") * pm.Normal("z", shape=int(data["J"]))
    pm.Normal("y", effects, data["sigma"] * y_unit, observed=data["y"] * y_unit)
    return {"sd_school": 1 / y_unit}


def seeds(data: dict, scale: Scale) -> dict[str, float]:
    X = np.column_stack([np.ones(int(data["I"])), data["x1"], data["x2"], data["x1"] * data["x2"]])
    eta = X @ pm.Normal("b", 0, 2, shape=4) + scale("sd_plate") * pm.Normal("z", shape=len(X))
    pm.Binomial("y", data["N"], logit_p=eta, observed=data["n"])
    return {"sd_plate": 1}


# The data, the model, the width of the rivals in the original units, and the change of units.
STUDIES = {
    "radon": ("radon_mn", radon, 1, {}),
    "radon, floor × 1000": ("radon_mn", radon, 1, {"x_unit": 1000}),
    "radon, y × 1000": ("radon_mn", radon, 1, {"y_unit": 1000}),
    "schools": ("eight_schools", schools, 10, {}),
    "schools, y × 1000": ("eight_schools", schools, 10, {"y_unit": 1000}),
    "seeds": ("seeds_data", seeds, 1, {}),
}


def build(study: str, prior: str, data: dict) -> tuple[pm.Model, dict[str, float]]:
    _, describe, width, units = STUDIES[study]
    with pm.Model() as model:
        scales = describe(data, lambda name: PRIORS[prior](name, width), **units)
    return predcp.replace_prior(model, scales) if prior == "PredCP" else model, scales


def fit(study: str, prior: str, data: dict, draws: int) -> dict:
    model, scales = build(study, prior, data)
    sample = partial(pm.sample, model=model, progressbar=False, quiet=True)
    idata = sample(draws, tune=draws, chains=4, cores=2, target_accept=0.9, random_seed=0)
    pm.compute_log_likelihood(idata, model=model, progressbar=False)
    with warnings.catch_warnings(action="ignore"):  # The table has the Pareto k.
        loo = az.loo(idata, pointwise=True)
    medians = [f"{float(idata.posterior[name].median()) * factor:.3g}" for name, factor in scales.items()]
    jacobian = loo.n_data_points * np.log(STUDIES[study][3].get("y_unit", 1))
    return {
        "study": study,
        "prior": prior,
        "median sd": ", ".join(medians),
        "elpd": f"{loo.elpd + jacobian:.1f} ± {loo.se:.1f}",
        "k > 0.7": int((loo.pareto_k > 0.7).sum()),
        "divergences": int(idata.sample_stats["diverging"].sum()),
        "R-hat": round(max(float(az.rhat(idata)[name]) for name in scales), 3),
        "ESS": round(min(float(az.ess(idata)[name]) for name in scales)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument(
        "--output", type=Path, default=Path("output/multilevel"), help="finished fits are kept here"
    )
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)
    rows = []
    for study, prior in track([(study, prior) for study in STUDIES for prior in PRIORS], "Fitting"):
        saved = options.output / f"{study} {prior} {options.draws}.json"
        if not saved.exists():
            data = posteriordb(STUDIES[study][0], options.data)
            saved.write_text(json.dumps(fit(study, prior, data, options.draws)))
        rows.append(json.loads(saved.read_text()))
    print(pd.DataFrame(rows).to_string(index=False))


if __name__ == "__main__":
    main()
