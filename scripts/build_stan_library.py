"""Build both copies of predcp.stanfunctions from the sources in stan_library/.

A file `families/NAME.stanfunctions` defines one curve, under a doc comment that describes each argument
after `v`. Each is a `vector` or an `array[] int`:

    /**
     * For a gamma likelihood with the log link.
     *
     * @param eta0 The rest of the linear predictor
     * @param alpha The shape
     */
    vector predcp_internal_NAME_curve(real sd, vector v, vector eta0, vector alpha) {

From that come `predcp_NAME_lpdf`, `_lcdf`, `_lccdf`, `_rng` and `_kappa`, each with one signature for every
mix of single values and rows.
"""

import itertools
import re
from graphlib import TopologicalSorter
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
SOURCES = ROOT / "stan_library"
BUNDLES = [ROOT / folder / "predcp.stanfunctions" for folder in ("stan_models", "predcp/stan")]
NOTICE = "// Generated from stan_library/ by scripts/build_stan_library.py. Edit those files, not this one.\n"

# For each type that a curve takes: the type of a single value, and how the curve is passed that value.
SINGLE = {"vector": ("real", "predcp_internal_single({})"), "array[] int": ("int", "{{{}}}")}
# The suffix, its doc comment, its parameters and its body.
FUNCTIONS = [
    ("lpdf", "{density}", "real sd, {}, vector prior", "predcp_internal_log_pdf(sd, {curve}, prior)"),
    ("lcdf", "The log CDF.", "real sd, {}, vector prior", "predcp_internal_log_below({curve}, prior)"),
    (
        "lccdf",
        "The log of the upper tail.",
        "real sd, {}, vector prior",
        "log1m_exp(predcp_internal_log_below({curve}, prior))",
    ),
    ("rng", "Draw an sd.", "{}, vector prior", "predcp_internal_{family}_rng({values}, prior)"),
    ("kappa", "kappa at sd, in nats per row.", "real sd, {}", "exp({curve}[1])"),
]
DRAW = """
real predcp_internal_{family}_rng({declared}, vector prior) {{
  real log_p = log(uniform_rng(0, 1));
  real log_sd = 0;
  for (i in 1 : 52) {{
    log_sd += predcp_internal_bisect(i, log_p, predcp_internal_{family}_curve(exp(log_sd), {names}), prior);
  }}
  return exp(log_sd);
}}
"""


class Argument(NamedTuple):
    type: str
    name: str
    meaning: str


class Family(NamedTuple):
    name: str
    purpose: list[str]
    arguments: list[Argument]


def read_family(path: Path) -> Family:
    curve = f"predcp_internal_{path.stem}_curve"
    pattern = rf"^/\*\*\n((?: \*(?: .*)?\n)+) \*/\nvector {curve}\((real sd,\s+vector v\b[^)]*)\)"
    found = re.search(pattern, path.read_text(encoding="utf-8"), re.M)
    if not found:
        raise ValueError(
            f"{path.name} must define `vector {curve}(real sd, vector v, ...)`, "
            "under a doc comment whose /** and */ have lines of their own."
        )
    purpose, *described = re.sub(r"^ \* ?", "", found[1], flags=re.M).split("@param ")
    meanings = {"v": "The variance of the linear predictor at sd = 1"}
    meanings |= {name: " ".join(words) for name, *words in map(str.split, described)}
    arguments = []
    for declared in found[2].split(",")[1:]:
        kind, name = declared.strip().rsplit(maxsplit=1)
        if kind not in SINGLE or not meanings.get(name):
            raise ValueError(
                f"{path.name}: {name} must be a vector or an array[] int, with a line `@param {name} ...`."
            )
        arguments.append(Argument(kind, name, meanings[name]))
    return Family(path.stem, purpose.strip().splitlines(), arguments)


def doc_comment(text: str) -> str:
    if "\n" not in text:
        return f"/** {text} */"
    return "\n".join(["/**", *(f" * {line}".rstrip() for line in text.splitlines()), " */"])


def forms(argument: Argument) -> list[tuple[str, str]]:
    """How the argument is declared and passed on: as a single value, and as one per row."""
    kind, name, _ = argument
    single, wrap = SINGLE[kind]
    return [(f"{single} {name}", wrap.format(name)), (f"{kind} {name}", name)]


def public_functions(family: Family) -> str:
    density = ["The log density of the prior on an sd.", *family.purpose, ""]
    density += [f"@param {x.name} {x.meaning}: one value, or one per row" for x in family.arguments]
    density += ["@param prior From a predcp_kappa_ function"]
    text = DRAW.format(
        family=family.name,
        declared=", ".join(f"{x.type} {x.name}" for x in family.arguments),
        names=", ".join(x.name for x in family.arguments),
    )
    for suffix, comment, parameters, body in FUNCTIONS:
        text += "\n" + doc_comment(comment.format(density="\n".join(density))) + "\n"
        for mix in itertools.product(*map(forms, family.arguments)):
            declared, values = map(", ".join, zip(*mix, strict=True))
            curve = f"predcp_internal_{family.name}_curve(sd, {values})"
            result = body.format(curve=curve, family=family.name, values=values)
            text += f"real predcp_{family.name}_{suffix}({parameters.format(declared)}) {{\n"
            text += f"  return {result};\n}}\n"
    return text


def in_calling_order(texts: dict[Path, str]) -> list[Path]:
    """Each file after those whose functions it calls, as older versions of stanc require."""
    home = {
        name: path
        for path, text in texts.items()
        for name in re.findall(r"^\w.*? (predcp_\w+)\(", text, re.M)
    }
    needs = {
        path: [home[name] for name in re.findall(r"(predcp_\w+)\(", text) if home.get(name, path) != path]
        for path, text in texts.items()
    }
    return list(TopologicalSorter(needs).static_order())


def bundle(sources: Path = SOURCES) -> str:
    texts = {path: path.read_text(encoding="utf-8") for path in sorted(sources.glob("*/*.stanfunctions"))}
    for path in sources.glob("families/*.stanfunctions"):
        texts[path] += public_functions(read_family(path))
    parts = [NOTICE, (sources / "header.stanfunctions").read_text(encoding="utf-8")]
    for path in in_calling_order(texts):
        parts += [f"// {'-' * 64} {path.parent.name}/{path.stem}\n", texts[path]]
    return "\n".join(parts)


if __name__ == "__main__":
    for path in BUNDLES:
        path.write_text(bundle(), encoding="utf-8", newline="\n")
