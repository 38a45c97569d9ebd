import os
import shutil
import sys
from pathlib import Path

import cmdstanpy
import pytest

import predcp


def test_it_rebuilds_when_an_included_file_changes_and_not_otherwise(tmp_path, monkeypatch):
    library = tmp_path / "site packages"
    library.mkdir()
    shutil.copy(Path(predcp.stan.include_path(), "predcp.stanfunctions"), library)
    monkeypatch.setattr(predcp.stan, "include_path", lambda: str(library))
    (tmp_path / "own.stan").write_text("real own() { return 1; }")
    program = tmp_path / "my model.stan"
    program.write_text("functions {\n#include predcp.stanfunctions\n#include own.stan\n}")

    # CmdStanPy rebuilds a program that is newer than its executable, so watch the time on the program.
    monkeypatch.setattr(cmdstanpy, "CmdStanModel", lambda stan_file: stan_file)

    def would_rebuild():
        built = predcp.stan.compile(program)
        newer = built.stat().st_mtime > 0
        os.utime(built, (0, 0))
        return newer

    assert [would_rebuild(), would_rebuild()] == [True, False]
    (library / "predcp.stanfunctions").write_text(predcp.stan.source().replace("1e-100", "1e-99"))
    assert [would_rebuild(), would_rebuild()] == [True, False]
    (tmp_path / "own.stan").write_text("real own() { return 2; }")
    assert would_rebuild()


def test_errors_say_what_to_do(tmp_path, monkeypatch):
    program = tmp_path / "model.stan"
    with pytest.raises(FileNotFoundError, match="stan_file"):
        predcp.stan.compile(program)
    program.write_text("model {\n  x ~ normal(0, 1);\n}")
    with pytest.raises(ValueError, match=r"(?s)model.stan.*line 2"):
        predcp.stan.compile(program)
    monkeypatch.setenv("CMDSTAN", str(tmp_path / "missing"))
    with pytest.raises(RuntimeError, match="install_cmdstan"):
        predcp.stan.compile(program)
    monkeypatch.setitem(sys.modules, "cmdstanpy", None)
    with pytest.raises(RuntimeError, match="pip install cmdstanpy"):
        predcp.stan.compile(program)
