"""Which rules are nearly Bayesian? Run `python -m case_studies.exchangeability`. It can resume."""

import argparse
import time
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from case_studies.exchangeability import gaussian_process, linear_model, networks, task
from predcp import exchangeability

QUICK = {"width": 32, "steps": 400, "datasets": 5, "orderings": 5, "pymc_orderings": 10}
PAPER = {"width": 512, "steps": 10_000, "datasets": 10, "orderings": 20, "pymc_orderings": 50}
"""The network is the paper's. It does not say how many data sets and orderings it used."""

CLAIMS = {
    "Prior networks approach the GP as they grow": ("prior networks × 10", "prior networks × 1000"),
    "Fitting the GP's hyperparameters": ("GP, exact", "GP, fitted"),
    "Ensembling MLPs helps": ("MLP", "MLP × 10"),
    "An ℓ2 schedule helps (α = 1)": ("MLP", "MLP, α = 1"),
    "An ℓ2 schedule helps (α = 2)": ("MLP", "MLP, α = 2"),
    "A schedule beats ten members (α = 1)": ("MLP × 10", "MLP, α = 1"),
    "A schedule beats ten members (α = 2)": ("MLP × 10", "MLP, α = 2"),
}


def paper_rules(size, rng):
    network = networks.tune(size["width"], size["steps"], rng)
    print(f"Tuned on validation data: {network}")
    rules = {"GP, exact": gaussian_process.exact, "GP, fitted": gaussian_process.fitted}
    for members in (1, 10, 100, 1000):
        rules[f"prior networks × {members}"] = partial(gaussian_process.prior_networks, members)
    for members in (1, 2, 5, 10):
        rules["MLP" if members == 1 else f"MLP × {members}"] = exchangeability.ensemble([network] * members)
    for alpha in (1, 2):
        rules[f"MLP, α = {alpha}"] = exchangeability.ensemble([network._replace(alpha=alpha)])
    return rules


def paper_study(size, rng, **options):
    """One replicate gives the paper's measure: within a data set, every ordering has the same seed."""
    datasets = [task.simulate(rng) for _ in range(size["datasets"])]
    run = partial(exchangeability.check_many, permutations=size["orderings"], replicates=1, **options)
    return {name: run(rule, datasets) for name, rule in paper_rules(size, rng).items()}


def our_study(size, rng, **options):
    y, X = linear_model.simulate(rng, task.ROWS)
    fit = partial(exchangeability.from_pymc, partial(linear_model.model, y, X), X, draws=600, tune=300)
    sampled = {"permutations": size["pymc_orderings"], "replicates": 2}
    fixed = {"permutations": 50, "replicates": 1}
    rules = {
        "once, quadrature": (partial(linear_model.by_quadrature, X), fixed),
        "rebuilt, quadrature": (partial(linear_model.by_quadrature, None), fixed),
        "once, NUTS": (fit(), sampled),
        "rebuilt, NUTS": (fit(prior="rebuilt"), sampled),
        "once, ADVI": (fit(method="advi", draws=3000), sampled),
        "once, MAP": (fit(method="map"), fixed),
    }
    return {
        name: exchangeability.check(rule, y, X, **design, **options) for name, (rule, design) in rules.items()
    }


def table(results, figures, plain=()):
    def row(result):
        cells = {
            name: f"{getattr(result, name):.4g} ± {getattr(result, name + '_se'):.2g}" for name in figures
        }
        return cells | {name: getattr(result, name) for name in plain}

    return pd.DataFrame({name: row(result) for name, result in results.items()}).T.to_string()


def comparisons(results):
    """Rules share their data sets and orderings, so they are compared within each data set."""
    rows = {}
    for claim, (before, after) in CLAIMS.items():
        change = results[after].datasets - results[before].datasets
        gain, lower = change["log_joint_mean"], change["fixed_seed_variance"] < 0
        rows[claim] = {
            "from": before,
            "to": after,
            "variance lower in": f"{lower.sum()} of {len(change)}",
            "log joint higher in": f"{(gain > 0).sum()} of {len(change)}",
            "gain": f"{gain.mean():.3g} ± {gain.sem():.2g}",
        }
    return pd.DataFrame(rows).T


def draw(results, path):
    figure, panels = plt.subplots(1, 3, figsize=(14, 4.6), layout="constrained")
    titles = {"Gaussian process and prior networks": ("GP", "prior"), "Multi-layer perceptrons": ("MLP",)}
    for ax, (title, names) in zip(panels, titles.items(), strict=False):
        shown = {name: result for name, result in results["paper"].items() if name.startswith(names)}
        exchangeability.plot(shown, baseline=task.BEST_LOG_JOINT, ax=ax).set_title(title)
    exchangeability.plot(results["ours"], ax=panels[2]).set_title("A linear model with a PredCP prior")
    for ax in panels:
        ax.legend(loc="lower right", fontsize="small")
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--paper", action="store_true", help="use the paper's network, which is far slower")
    parser.add_argument("--output", type=Path, default=Path("output/exchangeability"))
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    size, started = PAPER if arguments.paper else QUICK, time.monotonic()
    options = {"cache": arguments.output / "cache", "seed": arguments.seed}
    rngs = np.random.default_rng(arguments.seed).spawn(2)

    results = {"paper": paper_study(size, rngs[0], **options)}
    print(table(results["paper"], ["log_joint_mean", "fixed_seed_variance"]), end="\n\n")
    print(comparisons(results["paper"]).to_string(), end="\n\n", flush=True)
    results["ours"] = our_study(size, rngs[1], **options)
    figures = ["log_joint_mean", "order_variance", "noise_floor"]
    print(table(results["ours"], figures, ["p_value", "verdict", "diagnostics"]), end="\n\n")
    draw(results, arguments.output / "variance.png")
    print(f"Wrote {arguments.output / 'variance.png'} after {(time.monotonic() - started) / 60:.1f} minutes.")


if __name__ == "__main__":
    main()
