"""Audit each sound model, and then a copy with each kind of slip, in a variable chosen at random.

Run `python -m case_studies.slips`. It carries on from the results that its folder already holds.
"""

import argparse
import time
from pathlib import Path
from zlib import crc32

import numpy as np

import predcp
from case_studies import store
from case_studies.slips.models import MODELS, build
from case_studies.slips.plant import SLIPS, candidates, planted


def trial(job: store.Record) -> store.Record:
    name, slip, seed = job["model"], job["slip"], job["seed"]
    model, variable = build(name), ""
    rng = np.random.default_rng([seed, crc32(f"{name} {slip}".encode())])
    if slip != "none":
        model = planted(model, variable := str(rng.choice(candidates(model))), slip, rng)
    start = time.process_time()
    audit = predcp.audit(model, seed=seed)
    flagged = {str(x).partition("[")[0] for x in audit.summary.index[audit.summary["verdict"] != ""]} - {
        "total"
    }
    return {
        "variable": variable,
        "warned": bool(audit.warnings),
        "named": variable in flagged
        and any(f"'{variable}{end}" in x for x in audit.warnings for end in "'["),
        "named another": bool(flagged - {variable}),
        "seconds": time.process_time() - start,
        "warnings": audit.warnings,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    store.add_arguments(parser, Path("output/slips"), "only the first model")
    parser.add_argument("--seed", type=int, default=0, help="chooses the variables, and seeds the audits")
    options = parser.parse_args()
    names = list(MODELS)[: 1 if options.quick else None]
    jobs = [{"model": x, "slip": y, "seed": options.seed} for x in names for y in ("none", *SLIPS)]
    table = store.complete(trial, jobs, options)
    counts = (
        table.groupby("slip", sort=False)[["warned", "named", "named another"]].sum().assign(of=len(names))
    )
    wrong = table[np.where(table["slip"] == "none", table["warned"], ~table["named"])]
    print(
        store.markdown(counts.reset_index()), store.markdown(wrong[["model", "slip", "variable"]]), sep="\n\n"
    )
    print("CPU seconds:", table.groupby(table["slip"] == "none")["seconds"].describe().round(1), sep="\n")


if __name__ == "__main__":
    main()
