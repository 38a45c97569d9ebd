"""One pass over an ordering of 50 rows, beside a call for each prefix: `python -m benchmarks.one_pass`.

The peer is the same rule, hidden in a plain function, so that it too computes only the logits that it needs.
"""

import time
from collections import Counter
from functools import partial

import numpy as np
import pandas as pd
from river import linear_model

from case_studies.language_models import rules
from case_studies.language_models.tasks import TASKS
from case_studies.store import markdown
from predcp import exchangeability
from predcp.exchangeability._arguments import Data
from tests.exchangeability import language_models as by_definition
from tests.exchangeability.rules import step_scores

ROWS = 50
PROMPTS = {
    "coin": TASKS["coin"],
    "outcomes of two tokens": TASKS["urn"]._replace(outcomes=["dark red", "pale green", "sky blue"]),
    "table": TASKS["table"],
}


def timed(work):
    start = time.process_time()
    return work(), time.process_time() - start


def speeds(rule, y, X):
    """Seconds for an ordering, each way. A rule that may use its seed has one more run."""
    runs = 8 + rule.uses_seed
    _, ours = timed(partial(exchangeability.check, rule, y, X, permutations=8, replicates=1, seed=0))
    _, theirs = timed(partial(step_scores, rule, y, X, range(len(y))))
    return f"{ours / runs:.2g}", f"{theirs:.3g}", f"{theirs / ours * runs:.0f}"


def error(rule, name, task, y, X):
    """The largest gap in a log score, from a separate pass for each outcome, over five prefixes."""
    model, tokenizer = rules.load(name)

    def row(x):
        return (task.template if x is None else task.template(x)).split("{y}")

    plain = by_definition.PrefixByPrefix(model, tokenizer, rules.prefix(task, tokenizer), row, task.outcomes)
    (found,) = rule.along([Data(y, X)], [0], 0, Counter())
    gaps = []
    for step in (0, 1, 10, 30, ROWS - 1):
        past, following = (None, None) if X is None else (X[:step], X[step:])
        gaps.append(abs(found[step] - plain(past, y[:step], following, 0).logpmf(y[step])))
    return f"{max(gaps):.0e}"


if __name__ == "__main__":
    table = []
    for label, name in rules.MODELS.items():
        for prompt, task in PROMPTS.items():
            rule, (y, X) = rules.language_model(name, task), task.simulate(np.random.default_rng(0), ROWS)
            table.append((f"{label}, {prompt}", *speeds(rule, y, X), error(rule, name, task, y, X)))
    y, X = TASKS["table"].simulate(np.random.default_rng(0), ROWS)
    river = exchangeability.from_online(linear_model.LogisticRegression, classes=[0, 1])
    for label, rule in {"scikit-learn's SGD": rules.sgd(TASKS["table"], 0.1), "River's": river}.items():
        table.append((label, *speeds(rule, y, X.astype(float)), ""))
    print(markdown(pd.DataFrame(table, columns=["rule", "one pass, s", "by prefix, s", "ratio", "error"])))
