"""Several Stan programs in one executable, since each compilation spends most of its time on Stan's own C++.

stanc puts each program in a namespace, and CmdStan asks a function `new_model` for the one to run. Ours
gives the program that the environment names. Each program has its own copy of the library, so we keep the
first copy and let the other programs call that.
"""

import os
import re
import shlex
import subprocess
from pathlib import Path
from unittest import mock

import cmdstanpy

import predcp

# Through CXXFLAGS_PROGRAM these come last, after conda's -O2, and do not reach CmdStan's own objects.
QUICK_TO_COMPILE = "-O0 -U_FORTIFY_SOURCE -fno-stack-protector -fno-function-sections"

PROGRAM = """
#define stan_model {name}
#include "{name}.hpp"
#undef stan_model
"""
CHOICE = 'if (name == "{name}") return *new {name}(data, seed, messages);'
HEADER = """
#define USING_R  // Leaves out each program's own new_model.
{programs}
#undef USING_R

stan::model::model_base& new_main_model(stan::io::var_context&, unsigned int, std::ostream*);

stan::model::model_base& new_model(stan::io::var_context& data, unsigned int seed, std::ostream* messages) {{
  const std::string name = std::getenv("STAN_PROGRAM") ? std::getenv("STAN_PROGRAM") : "{first}";
  {choices}
  return new_main_model(data, seed, messages);
}}
#define new_model new_main_model
"""


def stanc(*arguments):
    """Run stanc with the library in reach, and return its warnings."""
    command = [
        Path(cmdstanpy.cmdstan_path(), "bin", "stanc"),
        f"--include-paths={predcp.stan.include_path()}",
    ]
    done = subprocess.run([*command, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stderr


def calling_the_library_of(first, code):
    """Return a program's C++ with the library's functions left out, and those of `first` in their place."""
    start, end = code.index("\ntemplate ") + 1, code.index("\nclass ") + 1
    functions = re.findall(r".*?(?:;\n|\{\n.*?\n\}\n)", code[start:end], re.S)  # Declared, or defined.
    assert "".join(functions) == code[start:end]
    own = [x for x in functions if not re.search(r"\bpredcp_\w+\(", x.partition("{")[0])]
    return "".join([code[:start], f"using namespace {first}_model_namespace;\n", *own, code[end:]])


def build(main, others):
    """Compile `main` as a user would, with the others inside it. By default it runs the first of those."""
    first = others[0].stem
    for path in others:
        stanc(path, f"--o={(cpp := main.with_name(f'{path.stem}.hpp'))}")
        if path.stem != first:
            cpp.write_text(calling_the_library_of(first, cpp.read_text()))
    programs, choices = (
        "".join(text.format(name=path.stem) for path in others) for text in (PROGRAM, CHOICE)
    )
    header = main.with_name("others.hpp")
    header.write_text(HEADER.format(programs=programs, choices=choices, first=first))
    with mock.patch.dict(
        os.environ, CXXFLAGS_PROGRAM=f"{QUICK_TO_COMPILE} -include {shlex.quote(str(header))}"
    ):
        return predcp.stan.compile(main)


def sample(executable, name, data, **options):
    """Sample from the program of that name."""
    with mock.patch.dict(os.environ, STAN_PROGRAM=name):
        return executable.sample(data, **options)
