"""Choose settings on validation classes, then score each method on classes that played no part in that."""

import argparse
import hashlib
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain, product
from pathlib import Path

import pandas as pd

from case_studies import datasets, store
from case_studies.few_shot import ablation, experiment, images, protocol, tables, training
from case_studies.few_shot.images import WAYS, Split
from case_studies.few_shot.settings import METHODS, Settings

type Complete = Callable[[str, Iterable[tuple[int, Settings]], Sequence[int]], pd.DataFrame]
"""From "validation" or "test", pairs of shots and settings, and seeds, to their finished fits."""


def compare(complete: Complete, options: argparse.Namespace) -> None:
    tried = list(product(options.shots, chain(*map(protocol.candidates, options.methods))))
    fits = complete("validation", tried, options.seeds[:1])
    print("Validation accuracy (%), by inner and outer rate", tables.tuning(fits), sep="\n\n")
    if options.part == "test" and len(fits) == len(tried):
        best = protocol.choose(fits)
        fits = complete("test", zip(best.shots.tolist(), best.settings, strict=True), options.seeds)
        print("\nTest", tables.comparison(fits), sep="\n\n")


def ablate(complete: Complete, options: argparse.Namespace) -> None:
    names = {settings: name for name, settings in ablation.ARMS.items() if settings.method in options.methods}
    for shots, fits in complete("validation", product(options.shots, names), options.seeds).groupby("shots"):
        print(f"\nValidation, {shots}-shot", tables.ablation(fits, names), sep="\n\n")


def load(options: argparse.Namespace) -> Split:
    if options.train:
        folders = (options.train, options.test)
        split = images.hold_out(*(images.from_folder(x, options.size, options.colour) for x in folders))
    elif options.quick:
        split = images.hold_out(images.generated(8, seed=0), images.generated(8, seed=1))
    else:
        split = images.omniglot(options.data, options.size)
    needed = max(options.shots) + max(training.QUERIES, experiment.QUERIES)
    for name, classes, least in [("--train", split.train, 2 * WAYS), ("--test", split.test, WAYS)]:
        if (smallest := min(map(len, classes))) < needed or len(classes) < least:
            raise SystemExit(
                f"{name} needs at least {least} class folders of {needed} images each, but has "
                f"{len(classes)}, and the smallest holds {smallest}. Add images, or remove the small classes."
            )
    if {x.tobytes() for x in split.train} & {x.tobytes() for x in split.test}:
        raise SystemExit("--train and --test share a class. Remove it from one of them.")
    return split


def parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m case_studies.few_shot", description=__doc__)
    datasets.add_data_argument(parser)
    store.add_arguments(parser, Path("output/few_shot"))
    parser.add_argument(
        "--part",
        choices=["ablation", "tuning", "test"],
        default="test",
        help="the test runs the tuning first",
    )
    parser.add_argument("--train", type=Path, help="a folder of class folders, in place of Omniglot")
    parser.add_argument("--test", type=Path, help="another, with other classes")
    parser.add_argument("--size", type=int, default=protocol.SIZE, help="pixels a side, after resizing")
    parser.add_argument("--filters", type=int, default=protocol.FILTERS, help="in each convolution")
    parser.add_argument("--colour", action="store_true", help="keep three channels")
    parser.add_argument("--shots", type=int, nargs="+", default=[1, 5])
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--steps", type=int, help=f"meta-training steps (default {protocol.STEPS})")
    parser.add_argument(
        "--seeds", "--seed", type=int, nargs="+", default=protocol.SEEDS, help="the tuning uses the first"
    )
    options = parser.parse_args(arguments)
    if bool(options.train) != bool(options.test):
        parser.error("--train and --test go together")
    if options.steps is None:
        options.steps = 100 if options.quick else protocol.STEPS
    if min(*options.shots, options.size, options.filters, options.steps) < 1:
        parser.error("--shots, --size, --filters and --steps must be at least 1")
    if min(options.seeds) < 0 or len(set(options.seeds)) < len(options.seeds):
        parser.error("--seeds must differ from each other, and be at least 0")
    return options


def main(arguments: list[str] | None = None) -> None:
    options = parse(arguments)
    split = load(options)
    digest = hashlib.sha256(repr([[x.shape for x in classes] for classes in split]).encode())
    for pictures in (*split.train, *split.test):
        digest.update(pictures.tobytes())
    shared = {"images": digest.hexdigest(), "filters": options.filters, "steps": options.steps}

    def complete(on: str, runs: Iterable[tuple[int, Settings]], seeds: Sequence[int]) -> pd.DataFrame:
        episodes = experiment.EPISODES_AT_ONCE if options.quick else protocol.EPISODES[on]
        jobs = [
            shared | {"on": on, "episodes": episodes, "shots": shots, "settings": x._asdict(), "seed": seed}
            for (shots, x), seed in product(runs, seeds)
        ]
        fits = store.complete(partial(experiment.fit, split), jobs, options)
        return fits.assign(settings=[Settings(**x) for x in fits.settings])

    (ablate if options.part == "ablation" else compare)(complete, options)


if __name__ == "__main__":
    main()
