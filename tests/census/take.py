"""Try each of the package's whole-model calls on the census.

    python -m tests.census.take [function ...] [-k substring]

prints a line for each model and function, with its CPU time, and then the counts. Nothing is compiled.
"""

import argparse
import logging
import re
import time
import warnings
from collections import Counter
from contextlib import contextmanager
from functools import wraps
from logging.handlers import BufferingHandler
from typing import NamedTuple

import arviz as az
import numpy as np
import pymc as pm
from pymc.backends.arviz import coords_and_dims_for_inferencedata
from pymc.logprob.basic import transformed_conditional_logp
from pymc.logprob.utils import replace_rvs_by_values
from pytensor.graph.traversal import ancestors
from scipy import optimize

import predcp
from predcp._pymc.reparameterized import plain
from tests.census.models import CENSUS
from tests.helpers import function, interpreting, mended_hsgp


class Outcome(NamedTuple):
    verdict: str
    """ "yes", "simulated", "partly", "no" (a refusal), "wrong" (a result that fails a check) or "crash"."""
    reason: str = ""
    left: frozenset[str] = frozenset()
    """These are the variables for which the call falls short."""

    @property
    def taken(self):
        return self.verdict in ("yes", "simulated")

    def __str__(self):
        return ": ".join(filter(None, [self.verdict, self.reason]))


class Wrong(Exception):
    """The call returned a model that is not the user's."""


def attempt(judge):
    """Make a function of an entry, which interprets every graph, shows nothing and never raises."""

    @wraps(judge)
    def tried(entry):
        with interpreting(), listening(), mended_hsgp():
            try:
                return judge(entry)
            except Wrong as error:
                return Outcome("wrong", str(error))
            except Exception as error:
                if is_refusal(error):
                    return Outcome("no", one_line(error))
                return Outcome("crash", f"{type(error).__name__}: {one_line(error)}")

    return tried


@attempt
def auto_prior(entry):
    model, old = entry.build(), graph(entry.build())
    with listening() as said:
        new = predcp.auto_prior(model, *entry.named)
    if shortfall := judge_priors(entry, old, new, said):
        return shortfall
    others = {x.name for x in old.free_RVs} - set(entry.scales)
    if named := [x for x in said.warnings if others & set(quoted(x))]:
        return naming_no_scale(named)
    return Outcome("simulated" if "simulated" in list(new.predcp_summary.get("method", [])) else "yes")


@attempt
def audit(entry):
    result = predcp.audit(entry.build(), seed=0)
    table = result.summary
    measured = table.index[(table["kappa_median"] > 0) & (table["on"] != "")]
    # A vector's rows are "name[label]", and PyMC calls the sds of an LKJCholeskyCov "name_stds".
    found = {re.sub(r"(_stds)?(\[.*)?$", "", label) for label in measured}
    unread = [f"{name!r} {x}" for name, x in table["note"].items() if "No total counts it" in x]
    # Every prior has figures or a reason, and the models are sound.
    assert ((table["move_median"] >= 0) | (table["note"] != "")).all(), table
    assert not any("far too" in x or "conflicts" in x or "not complete" in x for x in result.warnings), result
    if missed := [x for x in entry.scales if x not in found]:
        return falling_short(missed, entry.scales, unread)
    if unread:
        return naming_no_scale(unread)
    simulated = table.select_dtypes(exclude="number").map(lambda x: "simulated" in str(x)).any(axis=None)
    return Outcome("simulated" if simulated else "yes")


@attempt
def replace_prior(entry):
    """For a Bambi model, `set_bambi_priors`."""
    model = entry.build()
    with listening() as said:
        if isinstance(model, pm.Model):
            try:
                model = predcp.replace_prior(model, entry.scales)
            except ValueError as error:
                if is_refusal(error) and (left := [x for x in entry.scales if not can_replace(model, x)]):
                    return falling_short(left, entry.scales, [str(error)])
                raise
        else:
            predcp.set_bambi_priors(model, *entry.named)
    return judge_priors(entry, graph(entry.build()), model, said) or Outcome("yes")


@attempt
def reparameterize(entry):
    """Taken in full if every array of unconstrained effects has new coordinates. Speed is not measured."""
    model, old = entry.build(), graph(entry.build())
    with listening() as said:
        new = graph(predcp.reparameterize(model))
    check_same_model(old, new)
    before = {x.name: old.rvs_to_values[x].name for x in old.free_RVs}
    effects = [
        x.name
        for x in old.free_RVs
        if x.ndim and before[x.name] in (x.name, f"{x.name}_zerosum__") and not x.name.endswith("_unobserved")
    ]
    sampled = {x.name for x in new.value_vars}
    if left := [x for x in effects if before[x] in sampled]:
        return falling_short(left, effects, [x for x in said.log if "because" in x or "Not for" in x])
    return Outcome("yes")


@attempt
def report(entry):
    """On the model that `auto_prior` returns. The reason names what the report leaves out."""
    return judge_report(predcp.auto_prior(entry.build(), *entry.named))


@attempt
def report_replaced(entry):
    """The same after `replace_prior` or `set_bambi_priors`."""
    if isinstance(model := entry.build(), pm.Model):
        return judge_report(predcp.replace_prior(model, entry.scales))
    predcp.set_bambi_priors(model, *entry.named)
    return judge_report(model)


FUNCTIONS = {x.__name__: x for x in (auto_prior, audit, replace_prior, reparameterize, report)}
CALLS = FUNCTIONS | {"report_replaced": report_replaced}


def judge_report(model):
    result = predcp.report(fit := points_as_fit(graph(model)), model, seed=0)
    for name in result.shares.index.unique("budget"):
        if not np.allclose(result.kappa[name], fit["posterior"][f"{name}_kappa"], rtol=1e-6):
            raise Wrong(f"the κ of {name} is not the model's")
    if alarms := [x for x in result.warnings if re.search("its prior assumes|that was fitted", x)]:
        raise Wrong(alarms[0])
    blanks = [x for x in result.warnings if re.search("could not|no LOO|not checked", x)]
    missing = result.summary.drop(columns="divergences").isna().any()
    if missing.any() and not blanks:
        raise Wrong(f"{missing.idxmax()} is blank, with no reason")
    return Outcome("yes", one_line(" ".join(blanks)))


def points_as_fit(model, draws=15):
    """Two chains of points around the start of sampling, with the log density that a sampler would record."""
    dims = model.named_vars_to_dims  # Bambi's fits have nothing by row.
    stored = [*model.free_RVs, *(x for x in model.deterministics if "__obs__" not in dims.get(x.name, ()))]
    evaluate = function(model.value_vars, [model.logp(), *model.replace_rvs_by_values(stored)])
    start, rng = model.initial_point(0), np.random.default_rng(0)

    def loss(intercept):
        start["Intercept"] = intercept.reshape(start["Intercept"].shape)
        return -evaluate(*(start[x.name] for x in model.value_vars))[0]

    if "Intercept" in start:  # `set_bambi_priors` assumes one that fits the data.
        loss(optimize.minimize(loss, np.ravel(start["Intercept"]), method="Powell", tol=0.01).x)

    def point():
        for x in model.value_vars:
            yield start[x.name] + (0 if "int" in x.dtype else rng.uniform(-0.3, 0.3, start[x.name].shape))

    columns = zip(*(evaluate(*point()) for _ in range(2 * draws)), strict=True)
    logp, *values = (np.reshape(x, (2, draws, *x[0].shape)) for x in columns)
    groups = {
        "posterior": dict(zip((x.name for x in stored), values, strict=True)),
        "sample_stats": {"lp": logp},
    }
    coords, named = coords_and_dims_for_inferencedata(model)
    return az.from_dict(groups, coords=coords, dims=named)


def graph(model):
    if isinstance(model, pm.Model):
        return model
    if not model.built:
        model.build()
    return model.backend.model


def judge_priors(entry, old, model, said):
    """What falls short, or None if exactly the entry's scales have new priors."""
    check_same_model(old, new := graph(model))
    new = plain(new)
    if kept := [x for x in entry.scales if not is_replaced(new, x)]:
        return falling_short(kept, entry.scales, said.warnings)
    free = {x.name for x in new.free_RVs if not is_ours(x)}
    if extra := [x.name for x in old.free_RVs if x.name not in {*free, *entry.scales}]:
        return Outcome("partly", f"it also replaced {', '.join(extra)}", frozenset(extra))
    return None


def falling_short(missed, expected, reasons):
    verdict = "no" if len(missed) == len(expected) else "partly"
    return Outcome(verdict, one_line(" ".join([f"not {', '.join(missed)}.", *reasons])), frozenset(missed))


def quoted(text):
    return re.findall(r"'([^']+)'", text)


def naming_no_scale(said):
    """Return the outcome of warnings about other variables than the scales. Each names its subject first."""
    subjects = frozenset(name for text in said for name in quoted(text)[:1])
    return Outcome("partly", one_line(f"a warning names what is no scale: {' '.join(said)}"), subjects)


def is_ours(x):
    op = x.owner and x.owner.op
    return type(getattr(op, "core_op", op)).__module__.startswith("predcp._pymc")


def is_replaced(model, name):
    """No scale in the census has another as a parameter, so any ancestor of ours is its own new prior."""
    return any(map(is_ours, ancestors([model[name]])))


def can_replace(model, name):
    try:
        predcp.replace_prior(model, name)
    except ValueError as error:
        if not is_refusal(error):
            raise
        return False
    return True


def is_refusal(error):
    """A ValueError that the package raised itself, and not one that escaped from a library."""
    trace = error.__traceback__
    while trace.tb_next:
        trace = trace.tb_next
    return isinstance(error, ValueError) and trace.tb_frame.f_globals["__name__"].startswith("predcp")


def check_same_model(old, new):
    """The names survive, sampling can start, and the likelihoods agree at equal values of the variables."""
    if lost := sorted(old.named_vars.keys() - new.named_vars.keys()):
        raise Wrong(f"it lost {', '.join(lost)}")
    factors = [*new.basic_RVs, *new.potentials]
    terms = {x.name: term.sum() for x, term in zip(factors, new.logp(factors, sum=False), strict=True)}
    outputs = [
        sum(terms.values()),
        sum(terms[y.name] for y in (*old.observed_RVs, *old.potentials)),
        *new.replace_rvs_by_values([new[x.name] for x in old.free_RVs]),
    ]
    evaluate, point = function(new.value_vars, outputs), new.initial_point(0)
    start = [point[x.name] for x in new.value_vars]
    if not np.isfinite(logp := evaluate(*start)[0]):
        raise Wrong(f"the logp is {logp} at the initial point")
    # Effects start at zero, where their scales would make no difference.
    rng = np.random.default_rng(0)
    _, after, *values = evaluate(*(x + rng.uniform(-0.3, 0.3, x.shape) for x in start))
    before = likelihood(old, values)
    if not (np.isfinite(before) and np.isclose(after, before, rtol=1e-8)):
        raise Wrong(f"the log likelihood was {before}, and is {after}")


def likelihood(model, values):
    """At values of the free variables themselves, with no transforms."""
    inputs = {x: x.type() for x in model.free_RVs}
    given = {
        "rvs_to_values": model.rvs_to_values | inputs,
        "rvs_to_transforms": dict.fromkeys(model.basic_RVs),
    }
    terms = replace_rvs_by_values(model.potentials, **given)
    if model.observed_RVs:
        terms = [*terms, *transformed_conditional_logp(model.observed_RVs, **given)]
    return function(list(inputs.values()), sum(x.sum() for x in terms))(*values)


class Said(NamedTuple):
    warnings: list[str]
    log: list[str]


@contextmanager
def listening():
    """Keep what is warned and logged off the screen. The lists are filled as the block ends."""
    said, handler = Said([], []), BufferingHandler(10**6)
    loggers = {x: (x.handlers, x.propagate, x.level) for x in map(logging.getLogger, ("pymc", "bambi"))}
    for logger in loggers:
        logger.handlers, logger.propagate = [handler], False
        logger.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings(record=True, action="always") as caught:
            yield said
    finally:
        for logger, (handlers, propagate, level) in loggers.items():
            logger.handlers, logger.propagate = handlers, propagate
            logger.setLevel(level)
    said.warnings.extend(str(x.message) for x in caught if x.category is UserWarning)
    said.log.extend(x.getMessage() for x in handler.buffer)


def one_line(text):
    return " ".join(str(text).split())[:300]


def main():
    parser = argparse.ArgumentParser(description="Try the whole-model calls on the census.")
    parser.add_argument("functions", nargs="*", metavar="function", help=f"any of {', '.join(CALLS)}")
    parser.add_argument("-k", default="", metavar="substring", help="only the models with this in their name")
    arguments = parser.parse_args()
    if unknown := [x for x in arguments.functions if x not in CALLS]:
        parser.error(f"{unknown[0]!r} is not one of {', '.join(CALLS)}")
    if not (entries := {name: x for name, x in CENSUS.items() if arguments.k in name}):
        parser.error(f"no model has {arguments.k!r} in its name; the models are {', '.join(CENSUS)}")
    for call in arguments.functions or FUNCTIONS:
        counts, taken = Counter(), 0
        for name, entry in entries.items():
            start = time.process_time()
            outcome = CALLS[call](entry)
            print(f"{call:<16}{name:<23}{time.process_time() - start:5.1f} s  {outcome}", flush=True)
            counts[outcome.verdict] += 1
            taken += outcome.taken
        detail = ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common())
        print(f"{call} takes {taken} of {len(entries)} ({detail})\n", flush=True)


if __name__ == "__main__":
    main()
