"""Rewrite the end of the Stan library: one signature for each mix of real and vector arguments."""

import itertools
import textwrap
from pathlib import Path

LIBRARY = Path(__file__).parents[1] / "stan_models" / "predcp.stanfunctions"
MARK = "// From here on the file is written by scripts/stan_signatures.py.\n"

# The name, the arguments after v, and what it is the prior for.
FAMILIES = [
    ("normal", ["sigma"], "a normal likelihood"),
    (
        "fisher",
        ["w"],
        "any likelihood, in the limit of small coefficients: kappa = sd^2 * mean(w * v) / 2",
    ),
    ("bernoulli_logit", ["eta0"], "a Bernoulli likelihood with the logit link"),
    ("binomial_logit", ["eta0", "trials"], "a binomial likelihood with the logit link"),
    ("poisson_log", ["eta0"], "a Poisson likelihood with the log link"),
    ("gamma_log", ["eta0", "alpha"], "a gamma likelihood with the log link"),
    ("neg_binomial_2_log", ["eta0", "alpha"], "a negative binomial likelihood with the log link"),
]
MEANINGS = {
    "v": "The variance of the linear predictor at sd = 1",
    "eta0": "The rest of the linear predictor",
    "sigma": "The residual sd",
    "w": "The Fisher information about the linear predictor",
    "trials": "The number of trials",
    "alpha": "The shape",
}
# The suffix, its doc comment, its parameters and its body.
FUNCTIONS = [
    ("lpdf", None, "real sd, {}, vector prior", "predcp_internal_log_pdf(sd, {curve}, prior)"),
    ("lcdf", "The log CDF.", "real sd, {}, vector prior", "predcp_internal_log_below({curve}, prior)"),
    (
        "lccdf",
        "The log of the upper tail.",
        "real sd, {}, vector prior",
        "log1m_exp(predcp_internal_log_below({curve}, prior))",
    ),
    ("rng", "Draw an sd.", "{}, vector prior", "predcp_internal_{family}_rng({arguments}, prior)"),
    ("kappa", "kappa at sd, in nats per row.", "real sd, {}", "exp({curve}[1])"),
]
DRAW = """
real predcp_internal_{family}_rng(vector {declared}, vector prior) {{
  real log_p = log(uniform_rng(0, 1));
  real log_sd = 0;
  for (i in 1 : 52) {{
    log_sd += predcp_internal_bisect(i, log_p, predcp_internal_{family}_curve(exp(log_sd), {names}), prior);
  }}
  return exp(log_sd);
}}
"""


def density_comment(purpose: str, names: list[str]) -> str:
    lines = [*textwrap.wrap(f"The log density of the prior on an sd, for {purpose}.", 100), ""]
    lines += [f"@param {name} {MEANINGS[name]}: one value, or one per row" for name in names]
    lines += ["@param prior From a predcp_kappa_ function"]
    return "\n".join(["/**", *(f" * {line}".rstrip() for line in lines), " */"])


def signatures(family: str, extra: list[str], purpose: str) -> str:
    names = ["v", *extra]
    text = DRAW.format(family=family, names=", ".join(names), declared=", vector ".join(names))
    choices = [("int", "array[] int") if name == "trials" else ("real", "vector") for name in names]
    as_vector = {"int": "[{}]'", "real": "[{}]'", "array[] int": "to_vector({})", "vector": "{}"}
    for suffix, comment, parameters, body in FUNCTIONS:
        text += f"\n/** {comment} */\n" if comment else f"\n{density_comment(purpose, names)}\n"
        for types in itertools.product(*choices):
            typed = list(zip(types, names, strict=True))
            arguments = ", ".join(as_vector[kind].format(name) for kind, name in typed)
            curve = f"predcp_internal_{family}_curve(sd, {arguments})"
            result = body.format(curve=curve, family=family, arguments=arguments)
            declared = parameters.format(", ".join(map(" ".join, typed)))
            text += f"real predcp_{family}_{suffix}({declared}) {{\n  return {result};\n}}\n"
    return text


def library() -> str:
    by_hand = LIBRARY.read_text(encoding="utf-8").partition(MARK)[0]
    return by_hand + MARK + "".join(signatures(*family) for family in FAMILIES)


if __name__ == "__main__":
    LIBRARY.write_text(library(), encoding="utf-8")
