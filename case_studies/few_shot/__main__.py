"""Choose settings on validation classes, then score each method on classes that played no part in that."""

import argparse
import hashlib
from collections.abc import Callable, Iterable
from functools import partial
from itertools import product
from pathlib import Path

import pandas as pd

from case_studies import datasets, store
from case_studies.few_shot import ablation, experiment, images, protocol, tables, training
from case_studies.few_shot.images import WAYS, Split
from case_studies.few_shot.settings import METHODS, Settings

type Complete = Callable[[str, Iterable[tuple[int, Settings]]], pd.DataFrame]
"""From "validation" or "test", and pairs of shots and settings, to their finished fits."""


def compare(complete: Complete, options: argparse.Namespace) -> None:
    tried = [
        x for method in options.methods for x in protocol.candidates(method)[: 2 if options.quick else None]
    ]
    fits = complete("validation", product(options.shots, tried))
    print("Validation accuracy (%), by inner and outer rate", tables.tuning(fits), sep="\n\n")
    if options.part == "test" and len(fits) == len(options.shots) * len(tried):
        chosen = [(fit.shots, Settings(**fit.settings)) for fit in protocol.choose(fits).itertuples()]
        print("\nTest", tables.comparison(complete("test", chosen)), sep="\n\n")


def ablate(complete: Complete, options: argparse.Namespace) -> None:
    names = {x._replace(modules=tuple(x.modules)): name for name, x in ablation.ARMS.items()}
    for shots, fits in complete("validation", product(options.shots, names)).groupby("shots"):
        arms = [names[Settings(**x | {"modules": tuple(x["modules"])})] for x in fits.settings]
        print(f"\nValidation, {shots}-shot", tables.ablation(fits, arms), sep="\n\n")
        if fits.settings.iloc[0]["method"] == "PredCP":
            print(f"\n{arms[0]}", tables.curves(fits.iloc[0]), sep="\n\n")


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
    parser.add_argument("--size", type=int, default=28, help="images are resized to this many pixels a side")
    parser.add_argument("--colour", action="store_true", help="keep three channels")
    parser.add_argument("--shots", type=int, nargs="+", default=[1, 5])
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS, help="not for the ablation")
    parser.add_argument("--steps", type=int, help=f"meta-training steps (default {protocol.STEPS})")
    parser.add_argument("--seeds", type=int, default=protocol.SEEDS, help="training runs for each setting")
    options = parser.parse_args(arguments)
    if bool(options.train) != bool(options.test):
        parser.error("--train and --test go together")
    if options.steps is None:
        options.steps = 100 if options.quick else protocol.STEPS
    if min(*options.shots, options.size, options.steps, options.seeds) < 1:
        parser.error("--shots, --size, --steps and --seeds must be at least 1")
    return options


def main(arguments: list[str] | None = None) -> None:
    options = parse(arguments)
    split = load(options)
    digest = hashlib.sha256(repr([[x.shape for x in classes] for classes in split]).encode())
    for pictures in (*split.train, *split.test):
        digest.update(pictures.tobytes())
    shared = {"images": digest.hexdigest(), "steps": options.steps, "seeds": list(range(options.seeds))}
    shared["episodes"] = experiment.EPISODES_AT_ONCE if options.quick else protocol.EPISODES

    def complete(on: str, runs: Iterable[tuple[int, Settings]]) -> pd.DataFrame:
        jobs = [shared | {"on": on, "shots": shots, "settings": x._asdict()} for shots, x in runs]
        return store.complete(partial(experiment.fit, split), jobs, options)

    (ablate if options.part == "ablation" else compare)(complete, options)


if __name__ == "__main__":
    main()
