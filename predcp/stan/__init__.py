"""Give the Stan function library's folder and text, and compile programs that include it."""

import hashlib as _hashlib
import os as _os
import subprocess as _subprocess
from pathlib import Path as _Path
from typing import Any as _Any

__all__ = ["compile", "include_path", "source"]

_GET_CMDSTAN = (
    "Compiling needs CmdStanPy and CmdStan. Get both with `conda install -c conda-forge cmdstanpy`, or with "
    "`pip install cmdstanpy` and then `install_cmdstan`. If you have CmdStan, set CMDSTAN to its folder."
)


def include_path() -> str:
    """Return the folder that holds `predcp.stanfunctions`, for stanc's `--include-paths`, and `predcp.R`."""
    here = _Path(__file__).parent  # A wheel has the library here, and a checkout has it in stan_models.
    return str(here if (here / "predcp.stanfunctions").exists() else here.parents[1] / "stan_models")


def source() -> str:
    """Return the text of the library, to paste into a `functions` block or a brms `stanvar`.

    Examples
    --------
    >>> "real predcp_poisson_log_lpdf(" in source()
    True
    """
    return _Path(include_path(), "predcp.stanfunctions").read_text(encoding="utf-8")


def compile(stan_file: str | _os.PathLike[str]) -> _Any:
    """Compile a program that may `#include predcp.stanfunctions`, and return its `CmdStanModel`.

    The program, with its includes written out, is built in the folder `.predcp` beside it. It is rebuilt
    when it, the library or any other included file has changed.
    """
    program = _Path(stan_file).resolve()
    if not program.is_file():
        raise FileNotFoundError(f"stan_file: there is no file {program}. Pass the path of a .stan program.")
    try:
        import cmdstanpy

        stanc = _Path(cmdstanpy.cmdstan_path(), "bin", "stanc")
    except (ImportError, ValueError) as error:
        raise RuntimeError(_GET_CMDSTAN) from error

    # CmdStan's makefile cannot take an include path with a space in it, and does not watch included files.
    options = ["--auto-format", "--canonicalize=includes", f"--include-paths={include_path()},."]
    expanded = _subprocess.run(
        [stanc, *options, f"./{program.name}"], cwd=program.parent, capture_output=True, encoding="utf-8"
    )
    if expanded.returncode:
        raise ValueError(f"stan_file {program} is not a valid Stan program:\n{expanded.stderr}")
    text = f"// predcp library {_hashlib.sha256(source().encode()).hexdigest()}\n{expanded.stdout}"

    copy = program.parent / ".predcp" / f"{program.stem}.stan"
    if not copy.exists() or copy.read_text(encoding="utf-8") != text:
        copy.parent.mkdir(exist_ok=True)
        copy.write_text(text, encoding="utf-8")
    return cmdstanpy.CmdStanModel(stan_file=copy)
