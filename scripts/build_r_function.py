"""Build stan_models/predcp.R from the files in r_library/, so that one `source()` loads it."""

from pathlib import Path

ROOT = Path(__file__).parents[1]
BUNDLE = ROOT / "stan_models" / "predcp.R"
PARTS = [
    "shared",
    "families",
    "reading",
    "null_model",
    "standardising",
    "beliefs",
    "kappa",
    "writing",
    "call",
]
TEMPLATE = """\
# Generated from r_library/ by scripts/build_r_function.py. Edit those files, not this one.
#
# predcp: predictive complexity priors for brms. MIT licence. Keep predcp.stanfunctions beside this file.
#
#   source("predcp.R")
#   model <- bf(count ~ x + (1 + x | site), family = poisson())
#   budget <- predcp_prior(model, data, which = "all")
#   fit <- brm(model, data, prior = budget$prior, stanvars = budget$stanvars)
#
# It defines predcp_prior, which is at the end, and the predcp_kappa_ functions. The rest stays private.

local({{

{parts}
list2env(mget(ls(pattern = "^predcp_")), parent.env(environment()))
invisible()

}})
"""


def bundle() -> str:
    texts = {name: (ROOT / "r_library" / f"{name}.R").read_text(encoding="utf-8") for name in PARTS}
    return TEMPLATE.format(parts="\n".join(f"# {'-' * 64} {name}\n{text}" for name, text in texts.items()))


if __name__ == "__main__":
    BUNDLE.write_text(bundle(), encoding="utf-8", newline="\n")
