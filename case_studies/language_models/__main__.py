"""Are language models implicitly Bayesian? Run `python -m case_studies.language_models`. It can resume."""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from case_studies.language_models import rules
from case_studies.language_models.tasks import TASKS
from case_studies.store import markdown, mean_and_error
from predcp import exchangeability

BAYES = "exact Bayes"
FULL = {"lengths": (6, 12, 25, 50), "datasets": 10, "orderings": 8, "flips": 9, "averaged": (2, 10, 100)}
QUICK = {"lengths": (4, 8), "datasets": 2, "orderings": 3, "flips": 6, "averaged": (2,)}


def draw_data(task, size, rng):
    return [task.simulate(rng, max(size["lengths"])) for _ in range(size["datasets"])]


def heads(datasets, rows):
    return [(y[:rows], None if X is None else X[:rows]) for y, X in datasets]


def gap(result, other):
    return result.datasets.log_joint_mean - other.datasets.log_joint_mean


def main_table(results, rows):
    def cells(task, name):
        result = results[task, name, rows]
        outside = "" if result.outside_mass is None else f"{result.outside_mass:.1%}"
        variance = f"{result.order_variance:.2f} ± {result.order_variance_se:.2f}"
        return task, name, mean_and_error(gap(result, results[task, BAYES, rows]), 1), variance, outside

    columns = ["task", "rule", "log joint, less Bayes's", "variance due to order", "outside"]
    return pd.DataFrame([cells(t, name) for t, name, n in results if n == rows], columns=columns)


def averaging_rows(label, rule, datasets, counts, run):
    """Paired by data set. The variance is that with the seed fixed, so it counts the wrapper's own noise."""
    plain = run(rule, datasets)
    for count in counts:
        averaged = run(exchangeability.order_averaged(rule, count), datasets)
        removed = 1 - averaged.fixed_seed_variance / plain.fixed_seed_variance
        variances = f"{plain.fixed_seed_variance:.2g} → {averaged.fixed_seed_variance:.2g}"
        yield label, count, variances, f"{removed:.0%}", mean_and_error(gap(averaged, plain))


def draw(results, lengths, path):
    figure, panels = plt.subplots(2, len(TASKS), figsize=(12, 7.5), layout="constrained", sharey="row")
    for task, (upper, lower) in zip(TASKS, panels.T, strict=True):
        longest = {name: x for (t, name, n), x in results.items() if (t, n) == (task, lengths[-1])}
        paired = {}
        for name, result in longest.items():
            gaps = gap(result, longest[BAYES])
            each = result.datasets.assign(log_joint_mean=gaps)
            paired[name] = replace(
                result, log_joint_mean=gaps.mean(), log_joint_mean_se=gaps.sem(), datasets=each
            )
        exchangeability.plot(paired, ax=upper)
        upper.set(title=f"{task}, {lengths[-1]} rows", xlabel="nats behind exact Bayes")
        for index, name in list(enumerate(longest))[1:]:
            found = [results[task, name, n] for n in lengths]
            values, errors = np.array(
                [(x.order_variance_per_row, x.order_variance_per_row_se) for x in found]
            ).T
            lower.errorbar(lengths, values, errors, fmt="o-", color=f"C{index}", label=name, elinewidth=1)
        lower.set(xscale="log", yscale="log", xlabel="rows", ylabel="variance due to order, per row (nats²)")
        lower.set_xticks(lengths, lengths)
        lower.set_xticks([], minor=True)
    for ax in panels[:, 1:].ravel():
        ax.set_ylabel("")
        ax.legend().remove()
    panels[0, 0].set_ylim(top=3 * max(x.datasets.fixed_seed_variance.max() for x in results.values()))
    figure.savefig(path, dpi=90)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("output/language-models"))
    parser.add_argument("--models", nargs="+", help="names or folders, in place of GPT-2 and SmolLM2")
    parser.add_argument("--quick", action="store_true", help="a few short data sets")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args(arguments)
    size = QUICK if given.quick else FULL
    models = {Path(name).name: name for name in given.models} if given.models else rules.MODELS
    options = {"cache": given.output / "cache", "seed": given.seed}
    run = partial(exchangeability.check_many, permutations=size["orderings"], replicates=1, **options)
    results, averaged, books = {}, [], {}
    for (name, task), rng in zip(TASKS.items(), np.random.default_rng(given.seed).spawn(3), strict=True):
        datasets, rate = (
            draw_data(task, size, rng),
            rules.best_rate(task, draw_data(task, size, rng), **options),
        )
        print(f"{name}: SGD's learning rate is {rate}", flush=True)
        compared = {BAYES: exchangeability.from_sequence(task.bayes), "SGD": rules.sgd(task, rate)}
        compared |= {label: rules.language_model(model, task) for label, model in models.items()}
        for label, rule in compared.items():
            results |= {(name, label, n): run(rule, heads(datasets, n)) for n in size["lengths"]}
        short = heads(datasets, size["flips"])
        if name == "coin":
            for label in list(compared)[1:]:
                book = partial(exchangeability.dutch_book, compared[label], [0, 1], **options)
                books[label], looked_up = book(3), rules.tabulated(book(size["flips"]))
                averaged += averaging_rows(f"coin, {label}", looked_up, short, size["averaged"], run)
        if name == "table":
            averaged += averaging_rows("table, SGD", compared["SGD"], short, size["averaged"][:2], run)

    print(markdown(main_table(results, size["lengths"][-1])), end="\n\n")
    per_row = pd.Series({key: x.order_variance_per_row for key, x in results.items() if key[1] != BAYES})
    print(per_row.unstack().map("{:.2g}".format), end="\n\n")
    columns = ["rule", "orderings", "variance", "removed", "gain in the log joint"]
    print(markdown(pd.DataFrame(averaged, columns=columns)), end="\n\n")
    for label in models:
        book, loss = books[label], books[label].loss_under([0.5, 0.5])
        print(f"{label}: {book}\n{book.table.round(4)}\nA fair coin costs it {loss:.3g}.", end="\n\n")
    draw(results, size["lengths"], given.output / "language-models.png")


if __name__ == "__main__":
    main()
