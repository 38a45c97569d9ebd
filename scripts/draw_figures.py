"""Redraw the manual's pictures of priors: python scripts/draw_figures.py."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

import predcp

IMAGES = Path(__file__).parents[1] / "docs" / "images"
PRIORS = {
    "R2(0.5, 0.5)": predcp.R2(0.5, 0.5),
    "R2(1, 4)": predcp.R2(1, 4),
    "Tail(0.25, 0.05)": predcp.Tail(0.25, 0.05),
    "LogCauchy(-2, 1)": predcp.LogCauchy(-2, 1),
}


def kappa_priors() -> Figure:
    normal, logistic = predcp.GLM([1], "normal", sigma=0.5**0.5), predcp.GLM([1], "bernoulli")
    panels = [
        (normal, "variance", np.logspace(-4, 3, 400), "The prior on κ", "κ (nats per row)"),  # Here κ = τ.
        (predcp.GLM([1], "normal", sigma=1), "sd", np.logspace(-2, 2, 400), "Linear", "sd, in residual sds"),
        (logistic, "sd", np.logspace(-2, 2, 400), "Logistic", "sd of the log odds"),
    ]
    figure, row = plt.subplots(1, 3, figsize=(11, 3.3), layout="constrained")
    for axes, (reference, on, x, title, label) in zip(row, panels, strict=True):
        for name, kappa_prior in PRIORS.items():
            density = predcp.Prior(reference, on=on, kappa_prior=kappa_prior).pdf(x)
            axes.semilogx(x, density * x * np.log(10), label=name)
        axes.set(title=title, xlabel=label, ylim=(0, None))
    row[0].set_ylabel("probability per decade")
    row[0].legend(frameon=False, loc="upper right", fontsize="small")
    return figure


def main() -> None:
    X = np.random.default_rng(0).normal(size=(200, 10))
    figures = {
        "kappa-priors": kappa_priors(),
        "prior": predcp.Prior(predcp.GLM(X, "bernoulli"), on="sd", kappa_prior=predcp.Tail(0.3, 0.1)).plot(),
        "layers": predcp.LayerwisePrior(X[:, :3], "normal", sigma=1, on="sd", width=50, depth=6).plot(),
    }
    for name, figure in figures.items():
        figure.savefig(IMAGES / f"{name}.png", dpi=100)


if __name__ == "__main__":
    main()
