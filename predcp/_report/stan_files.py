"""Read the CSV files of CmdStan, or one table of draws that R wrote.

CmdStanPy's own reader needs a JSON file beside each, which a fit from R does not have.
"""

import os
import re
from glob import glob
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

_SAMPLER = {"divergent__": "diverging", "accept_stat__": "acceptance_rate"}
_ELEMENT = re.compile(r"(.+)\[(\d+(?:,\d+)*)\]|(\w+)\.(\d+(?:\.\d+)*)")
_REMEDY = "Pass CmdStan's CSV files or their folder, or one file that R wrote from as_draws_df(fit)."


def is_files(fit: Any) -> bool:
    paths = fit if isinstance(fit, list | tuple) and fit else [fit]
    return all(isinstance(x, str | os.PathLike) for x in paths)


def from_files(given: Any) -> xr.DataTree:
    """Take a list of files, or one file, folder or pattern."""
    if isinstance(given, list | tuple):
        paths = [*map(Path, given)]
    elif Path(given).is_dir():
        paths = [x for x in sorted(Path(given).glob("*.csv")) if "method" in _settings(x)]
    else:
        paths = [Path(given)] if Path(given).exists() else [*map(Path, sorted(glob(os.fspath(given))))]
    if missing := [x for x in paths if not x.is_file()] or [given] * (not paths):
        raise ValueError(f"idata: there is no fit at {os.fspath(missing[0])!r}. {_REMEDY}")
    settings = [*map(_settings, paths)]
    if len({(x.get("model"), x.get("file")) for x in settings}) > 1:
        raise ValueError("idata: these files are of different models or data. List those of one fit.")
    return _gathered([x for path, own in zip(paths, settings, strict=True) for x in _chains(path, own)])


def _settings(path: Path) -> dict[str, str]:
    """Return the first value of each setting in the file's opening comments."""
    with open(path, encoding="utf-8", errors="replace") as file:
        lines = takewhile(lambda line: line.startswith("#"), file)
        found = [re.match(r"#\s*(\w+)\s*=\s*(.*?)(?: \(Default\))?$", x.rstrip()) for x in lines]
    return {x[1]: x[2] for x in reversed(found) if x}


def _chains(path: Path, settings: dict[str, str]) -> list[pd.DataFrame]:
    if settings.get("method") == "sample":
        warmup = -(-int(settings["num_warmup"]) // int(settings["thin"]))
        return [pd.read_csv(path, comment="#")[warmup * (settings["save_warmup"] in ("1", "true")) :]]
    if not settings and path.suffix == ".csv" and ".chain" in (table := pd.read_csv(path)):
        return [x for _, x in table.groupby(".chain")]
    raise ValueError(
        f"idata: {os.fspath(path)!r} holds neither CmdStan's MCMC draws nor a .chain column. {_REMEDY}"
    )


def _gathered(chains: list[pd.DataFrame]) -> xr.DataTree:
    """Gather columns such as b[1] and b[2], or b.1 and b.2, into arrays."""
    import arviz as az

    if len({(len(x), *x) for x in chains}) > 1 or chains[0].empty:
        raise ValueError(
            "idata: the chains differ in their draws or variables, or have none. Pass a whole fit."
        )
    columns = [x for x in chains[0].select_dtypes(["number", "bool"]) if not x.startswith((".", "Unnamed: "))]
    values, places = np.array([x[columns].to_numpy(float) for x in chains]), dict[str, dict[Any, int]]()
    for i, column in enumerate(columns):
        name, index = [*filter(None, x.groups())] if (x := _ELEMENT.fullmatch(column)) else (column, "")
        places.setdefault(name, {})[tuple(int(k) - 1 for k in re.findall(r"\d+", index))] = i
    found = {}
    for name, own in places.items():
        found[name] = np.full((*values.shape[:2], *(np.max(list(own), axis=0) + 1)), np.nan)
        for index, i in own.items():
            found[name][:, :, *index] = values[..., i]
    stats = {ours: found.pop(name) for name, ours in _SAMPLER.items() if name in found}
    idata = az.from_dict({"posterior": found} | ({"sample_stats": stats} if stats else {}))
    idata["posterior"].attrs["inference_library"] = "stan"
    return idata
