"""Public data for the case studies and benchmarks. It is downloaded on first use and never committed."""

import argparse
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pooch
import scipy.io

SOURCES = pd.read_csv(Path(__file__).with_name("sources.tsv"), sep="\t", index_col="file")


def add_data_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data", type=Path, default=pooch.os_cache("predcp"), help="where the data is kept")


def fetch(file: str, folder: Path) -> Path:
    path = folder / file
    return Path(pooch.retrieve(SOURCES.url[file], SOURCES.sha256[file], fname=path.name, path=path.parent))


def classification(name: str, folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return the raw features and the labels of "allaml", "colon" or "breast"."""
    if name == "breast":
        table = pd.read_csv(fetch("classification/breast.csv", folder))
        return table.iloc[:, :-1].to_numpy(dtype=float), table.iloc[:, -1].to_numpy() == "Yes"
    data = scipy.io.loadmat(fetch(f"classification/{name}.mat", folder))
    return np.ascontiguousarray(data["X"], dtype=float), data["Y"].ravel() == 1


def microarray(name: str, folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return the standardised features and the labels of "colon" or "allaml"."""
    X, y = classification(name, folder)
    return (X - X.mean(axis=0)) / X.std(axis=0), y


def posteriordb(name: str, folder: Path) -> dict[str, np.ndarray]:
    """Return "radon_mn", "eight_schools" or "seeds_data", as posteriordb (Magnusson et al. 2025) has them."""
    with zipfile.ZipFile(fetch(f"multilevel/{name}.json.zip", folder)) as archive:
        return {key: np.array(value) for key, value in json.loads(archive.read(f"{name}.json")).items()}
