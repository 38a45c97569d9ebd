"""Horseshoe logistic regression with a PredCP global scale, on scikit-learn's breast cancer data.

The data is the Wisconsin diagnostic set of Wolberg, Street and Mangasarian (1995).
"""

import argparse
from pathlib import Path

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
from scipy import special, stats
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split
from xarray import DataTree

import predcp


def load(seed: int) -> tuple[pd.DataFrame, pd.DataFrame, pd.Series, pd.Series]:
    """Hold out a quarter of the rows, and standardise on the rest. y is true for a malignant tumour."""
    X, benign = load_breast_cancer(return_X_y=True, as_frame=True)
    X, X_test, y, y_test = train_test_split(X, benign == 0, stratify=benign, random_state=seed)
    return (X - X.mean()) / X.std(), (X_test - X.mean()) / X.std(), y, y_test


def fit(X: pd.DataFrame, y: pd.Series, draws: int, seed: int) -> DataTree:
    with pm.Model():
        intercept = pm.Normal("intercept", 0, 2)
        beta = predcp.horseshoe("beta", X, "bernoulli", offset=intercept, slab_scale=2, dims="feature")
        pm.Bernoulli("malignant", logit_p=intercept + X.to_numpy() @ beta, observed=y)
        return pm.sample(draws, tune=300, chains=2, cores=2, target_accept=0.95, random_seed=seed)


def summarise(idata: DataTree, X_test: pd.DataFrame, y_test: pd.Series) -> pd.DataFrame:
    """Print the results, and return the largest coefficients."""
    posterior = az.extract(idata, var_names=["intercept", "beta"])
    eta = posterior["intercept"].to_numpy() + X_test.to_numpy() @ posterior["beta"].to_numpy()
    p_observed = special.expit(np.where(y_test, 1, -1)[:, None] * eta).mean(axis=1)
    log_p = np.log(p_observed)
    print(
        f"\nHeld-out log-likelihood: {log_p.mean():.3f} ± {stats.sem(log_p):.3f} per row ({len(log_p)} rows)"
    )
    print(f"Held-out accuracy: {(p_observed > 0.5).mean():.1%}")

    beta = posterior["beta"].to_pandas()
    table = pd.DataFrame(
        {"mean": beta.mean(axis=1), "5%": beta.quantile(0.05, 1), "95%": beta.quantile(0.95, 1)}
    )
    largest = table.sort_values("mean", key=abs, ascending=False).head(8)
    print(f"\nLargest coefficients (log odds of malignancy per sd):\n{largest.round(2).rename_axis(None)}")

    checks = az.summary(
        idata, var_names=["intercept", "beta", "beta_sd"], kind="diagnostics", round_to="none"
    )
    diverging = idata.sample_stats["diverging"]
    print(
        f"\nSampler: {int(diverging.sum())} divergences in {diverging.size} draws, "
        f"largest R-hat {checks['r_hat'].max():.3f}, smallest bulk ESS {checks['ess_bulk'].min():.0f}"
    )
    return largest


def plot(idata: DataTree, largest: pd.DataFrame, path: Path) -> None:
    figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
    left.hlines(largest.index, largest["5%"], largest["95%"])
    left.plot(largest["mean"], largest.index, "o")
    left.axvline(0, color="grey", linewidth=1)
    left.set(title="Largest coefficients: mean and 90% interval", xlabel="log odds of malignancy per sd")
    left.invert_yaxis()

    # The prior on κ depends on the intercept alone, through the ceiling.
    intercepts = np.quantile(idata.posterior["intercept"], np.linspace(0.01, 0.99, 25))
    priors = [predcp.Prior(predcp.GLM([1.0], "bernoulli", offset=a), on="sd") for a in intercepts]
    kappas = {
        "prior, given the fitted intercept": np.ravel(
            [p.kappa(p.rvs(2000, i)) for i, p in enumerate(priors)]
        ),
        "posterior": idata.posterior["beta_kappa"].to_numpy().ravel(),
    }
    for label, kappa in kappas.items():
        right.hist(
            kappa, np.linspace(0, max(map(max, kappas.values())), 50), density=True, alpha=0.6, label=label
        )
    right.set(
        title="How far predictions move from the intercept", xlabel="κ (nats per row)", ylabel="density"
    )
    right.legend(frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=120)
    plt.close(figure)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=600, help="draws per chain")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--plot", type=Path, default=Path("output/breast_cancer.png"))
    options = parser.parse_args(arguments)
    X, X_test, y, y_test = load(options.seed)
    print(f"Compiling a model of {len(X)} rows and {X.shape[1]} features, then sampling…", flush=True)
    idata = fit(X, y, options.draws, options.seed)
    plot(idata, summarise(idata, X_test, y_test), options.plot)
    print(f"Plot saved to {options.plot}")


if __name__ == "__main__":
    main()
