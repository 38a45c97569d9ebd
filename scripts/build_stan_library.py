"""Build stan_models/predcp.stanfunctions from the sources in stan_library/.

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
mix of single values and rows. If the file also defines `predcp_internal_NAME_formula`, with the same
arguments, single values alone go to that, so that their program need not compile a sum over rows.

A file in `information/` defines the log information of one row, for any number of families. A `real` may
differ by row, and a `vector` may not. Each `@param` line ends with one of the `DOMAINS`:

    /**
     * For a gamma likelihood whose mean has the log link.
     *
     * @param alpha The shape: positive and finite
     */
    real predcp_internal_NAME_log_w(real alpha) {

From that comes `predcp_NAME_information`, which checks its arguments, with the same mixes.
"""

import itertools
import re
from collections.abc import Iterator
from graphlib import TopologicalSorter
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
SOURCES = ROOT / "stan_library"
BUNDLE = ROOT / "stan_models" / "predcp.stanfunctions"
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
    ("rng", "Draw an sd.", "{}, vector prior", "{function}_rng({values}, prior)"),
    ("kappa", "kappa at sd, in nats per row.", "real sd, {}", "exp({curve}[1])"),
]
DRAW = """
real {function}_rng({declared}, vector prior) {{
  real log_p = log(uniform_rng(0, 1));
  real log_sd = 0;
  for (i in 1 : 52) {{
    log_sd += predcp_internal_bisect(i, log_p, {function}(exp(log_sd), {names}), prior);
  }}
  return exp(log_sd);
}}
"""

# What an argument of an information must be, and the test of that. NaN fails each.
DOMAINS = {
    "a number": "!is_nan({0})",
    "finite": "abs({0}) < positive_infinity()",
    "positive": "{0} > 0",
    "positive and finite": "{0} > 0 && !is_inf({0})",
    "between 0 and 1": "{0} >= 0 && {0} <= 1",
    "below ub": "{0} < ub",
    "finite, in increasing order and not empty": "predcp_internal_is_ordered({0})",
}
CHECK = """  if (!({test})) {{
    reject("predcp_{family}_information: {name} must be {domain}, but is ", {name});
  }}
"""
ONE_ROW = """
real predcp_internal_{family}_w({declared}) {{
{checks}  return predcp_internal_w(predcp_internal_{family}_log_w({names}));
}}
"""
EACH_ROW = """
vector predcp_internal_{family}_rows({declared}) {{
  int {counts};
  int n = predcp_internal_common_size({{{sizes}}});
  vector[n] w = rep_vector(0, n);
  for (i in 1 : n) {{
    w[i] = predcp_internal_{family}_w({elements});
  }}
  return w;
}}
"""
DOC_COMMENT = r"^/\*\*\n((?: \*(?: .*)?\n)+) \*/\n"


class Argument(NamedTuple):
    type: str
    name: str
    meaning: str

    @property
    def domain(self) -> str:
        return self.meaning.rpartition(": ")[2]


class Family(NamedTuple):
    name: str
    purpose: list[str]
    arguments: list[Argument]


def read_comment(text: str) -> tuple[list[str], dict[str, str]]:
    """Its opening lines, and what it says of each argument."""
    purpose, *described = re.sub(r"^ \* ?", "", text, flags=re.M).split("@param ")
    return purpose.strip().splitlines(), {name: " ".join(words) for name, *words in map(str.split, described)}


def read_family(path: Path) -> Family:
    curve = f"predcp_internal_{path.stem}_curve"
    pattern = rf"{DOC_COMMENT}vector {curve}\((real sd,\s+vector v\b[^)]*)\)"
    found = re.search(pattern, path.read_text(encoding="utf-8"), re.M)
    if not found:
        raise ValueError(
            f"{path.name} must define `vector {curve}(real sd, vector v, ...)`, "
            "under a doc comment whose /** and */ have lines of their own."
        )
    purpose, meanings = read_comment(found[1])
    meanings = {"v": "The variance of the linear predictor at sd = 1"} | meanings
    arguments = []
    for declared in found[2].split(",")[1:]:
        kind, name = declared.strip().rsplit(maxsplit=1)
        if kind not in SINGLE or not meanings.get(name):
            raise ValueError(
                f"{path.name}: {name} must be a vector or an array[] int, with a line `@param {name} ...`."
            )
        arguments.append(Argument(kind, name, meanings[name]))
    return Family(path.stem, purpose, arguments)


def read_informations(path: Path) -> Iterator[Family]:
    pattern = rf"(?:{DOC_COMMENT})?^real predcp_internal_(\w+)_log_w\(([^)]*)\)"
    for comment, family, declared in re.findall(pattern, path.read_text(encoding="utf-8"), re.M):
        purpose, meanings = read_comment(comment)
        arguments = [
            Argument(*x, meanings.get(x[1], "")) for x in re.findall(r"(\S+) (\w+)(?:,|$)", declared)
        ]
        for x in arguments:
            if x.type not in ("real", "vector") or x.domain not in DOMAINS:
                raise ValueError(
                    f"{path.name}: {x.name} must be a real or a vector, with a line "
                    f"`@param {x.name} ...: DOMAIN`. The domains are {list(DOMAINS)}."
                )
        yield Family(family, purpose, arguments)


def doc_comment(text: str) -> str:
    if "\n" not in text:
        return f"/** {text} */"
    return "\n".join(["/**", *(f" * {line}".rstrip() for line in text.splitlines()), " */"])


def forms(argument: Argument) -> list[tuple[str, str]]:
    """How the argument is declared and passed on: as a single value, and as one per row."""
    kind, name, _ = argument
    single, wrap = SINGLE[kind]
    return [(f"{single} {name}", wrap.format(name)), (f"{kind} {name}", name)]


def public_functions(family: Family, source: str) -> str:
    density = ["The log density of the prior on an sd.", *family.purpose, ""]
    density += [f"@param {x.name} {x.meaning}: one value, or one per row" for x in family.arguments]
    density += ["@param prior From a predcp_kappa_ function"]
    of_rows, formula = (f"predcp_internal_{family.name}_{x}" for x in ("curve", "formula"))
    of_singles = formula if f"vector {formula}(" in source else of_rows
    declared = ", ".join(f"{x.type} {x.name}" for x in family.arguments)
    names = ", ".join(x.name for x in family.arguments)
    text = "".join(
        DRAW.format(function=x, declared=declared, names=names) for x in sorted({of_rows, of_singles})
    )
    for suffix, comment, parameters, body in FUNCTIONS:
        text += "\n" + doc_comment(comment.format(density="\n".join(density))) + "\n"
        for i, mix in enumerate(itertools.product(*map(forms, family.arguments))):
            declared, values = map(", ".join, zip(*mix, strict=True))
            function = of_rows if i else of_singles
            result = body.format(curve=f"{function}(sd, {values})", function=function, values=values)
            text += f"real predcp_{family.name}_{suffix}({parameters.format(declared)}) {{\n"
            text += f"  return {result};\n}}\n"
    return text


def information_functions(family: Family) -> str:
    name, arguments = family.name, family.arguments
    by_row = [x.name for x in arguments if x.type == "real"]
    scalars, names = ", ".join(f"{x.type} {x.name}" for x in arguments), ", ".join(x.name for x in arguments)
    checks = [  # From the last, since lb is tested against ub.
        CHECK.format(test=DOMAINS[x.domain].format(x.name), family=name, name=x.name, domain=x.domain)
        for x in reversed(arguments)
    ]
    text = ONE_ROW.format(family=name, declared=scalars, checks="".join(checks), names=names)
    if by_row:
        text += EACH_ROW.format(
            family=name,
            declared=", ".join(f"vector {x.name}" for x in arguments),
            counts=", ".join(f"n_{x} = rows({x})" for x in by_row),  # Clang refuses {rows(x)}, as narrowing.
            sizes=", ".join(f"n_{x}" for x in by_row),
            elements=", ".join(f"{x}[min(i, n_{x})]" if x in by_row else x for _, x, _ in arguments),
        )
    comment = [
        "The Fisher information, w: a real, or a vector if any argument is one per row.",
        *family.purpose,
    ]
    comment += [""] * bool(arguments) + [f"@param {x.name} {x.meaning}" for x in arguments]
    text += "\n" + doc_comment("\n".join(comment)) + "\n"
    text += f"real predcp_{name}_information({scalars}) {{\n  return predcp_internal_{name}_w({names});\n}}\n"
    choices = [forms(x._replace(type="vector"))[x.name not in by_row :] for x in arguments]
    for mix in list(itertools.product(*choices))[1:]:
        declared, values = map(", ".join, zip(*mix, strict=True))
        text += f"vector predcp_{name}_information({declared}) {{\n"
        text += f"  return predcp_internal_{name}_rows({values});\n}}\n"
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
        texts[path] += public_functions(read_family(path), texts[path])
    for path in sources.glob("information/*.stanfunctions"):
        texts[path] += "".join(map(information_functions, read_informations(path)))
    parts = [NOTICE, (sources / "header.stanfunctions").read_text(encoding="utf-8")]
    for path in in_calling_order(texts):
        parts += [f"// {'-' * 64} {path.parent.name}/{path.stem}\n", texts[path]]
    return "\n".join(parts)


if __name__ == "__main__":
    BUNDLE.write_text(bundle(), encoding="utf-8", newline="\n")
