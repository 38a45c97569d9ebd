"""Classes of images, from folders, from Omniglot or generated, and the episodes drawn from them."""

import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps

from case_studies import datasets

WAYS = 5
_VALIDATION_ALPHABETS = {"Balinese", "Early_Aramaic"}
"""Greek and Latin share letters, so they stay together, with Korean."""

type Classes = list[np.ndarray]
"""For each class, bytes by image, row, column and channel."""


class Episodes(NamedTuple):
    """Both are by task, image, row, column and channel. Image i has the label i mod 5."""

    support: np.ndarray
    query: np.ndarray


class Split(NamedTuple):
    """Settings are chosen by training on `tuning` and scoring on `validation`, two parts of `train`."""

    train: Classes
    test: Classes
    tuning: Classes
    validation: Classes


def from_folder(folder: Path, size: int, colour: bool) -> Classes:
    """Each folder that holds images, at any depth, is a class. Hidden and other files are passed over."""
    paths = sorted(
        path for path in folder.rglob("*") if _is_image(path.relative_to(folder)) and path.is_file()
    )
    if not paths:
        raise SystemExit(
            f"{folder} holds no images. Name a folder with one subfolder of images for each class."
        )
    return _classes(paths, size, colour)


def omniglot(folder: Path, size: int) -> Split:
    """The five alphabets of the first small set, in four rotations, and the three others of the second."""
    first, second = (
        {
            x.name: x
            for x in zipfile.Path(datasets.fetch(f"omniglot/{name}.zip", folder), f"{name}/").iterdir()
        }
        for name in ("images_background_small1", "images_background_small2")
    )

    def read(alphabets: Iterable[str]) -> Classes:
        paths = (path for name in alphabets for path in (second | first)[name].glob("*/*.png"))
        return _classes(sorted(paths, key=str), size, False)

    tuning, validation = read(first.keys() - _VALIDATION_ALPHABETS), read(_VALIDATION_ALPHABETS)
    return Split(
        with_rotations(tuning + validation), read(second.keys() - first), with_rotations(tuning), validation
    )


def hold_out(train: Classes, test: Classes) -> Split:
    """The last third of the training classes, and at least five, are for validation."""
    held = max(WAYS, len(train) // 3)
    return Split(train, test, train[:-held], train[-held:])


def generated(size: int, seed: int) -> Classes:
    """Twenty random patterns of blocks, with noise."""
    rng = np.random.default_rng(seed)
    patterns = np.kron(rng.random((20, 1, 4, 4)) < 0.5, np.ones((size // 4, size // 4)))[..., None]
    return list((200 * patterns + rng.integers(50, size=(20, 12, size, size, 1))).astype(np.uint8))


def with_rotations(classes: Classes) -> Classes:
    return [np.rot90(images, turns, axes=(1, 2)) for images in classes for turns in range(4)]


def episodes(classes: Classes, tasks: int, shots: int, queries: int, rng: np.random.Generator) -> Episodes:
    def task() -> np.ndarray:
        chosen = (classes[index] for index in rng.choice(len(classes), WAYS, replace=False))
        images = np.stack([x[rng.permutation(len(x))[: shots + queries]] for x in chosen], axis=1)
        return images.reshape(-1, *images.shape[2:])

    return Episodes(*np.split(np.stack([task() for _ in range(tasks)]), [shots * WAYS], axis=1))


def _is_image(path: Path) -> bool:
    hidden = any(part.startswith(".") or part == "__MACOSX" for part in path.parts)
    return (
        not hidden and path.suffix.lower() in Image.registered_extensions() and path.suffix.lower() != ".pdf"
    )


def _classes(paths: Iterable[Any], size: int, colour: bool) -> Classes:
    classes: dict[str, list[np.ndarray]] = {}
    for path in paths:
        try:
            with path.open("rb") as file:
                image = ImageOps.exif_transpose(Image.open(file)).convert("RGB" if colour else "L")
        except OSError as error:
            raise SystemExit(f"{path} cannot be read as an image ({error}). Remove or replace it.") from error
        pixels = np.atleast_3d(image.resize((size, size), Image.Resampling.LANCZOS))
        classes.setdefault(str(path.parent), []).append(pixels)
    return [np.stack(images) for images in classes.values()]
