"""The catalogue of real multilevel sets, and the reader of its formulas."""

import numpy as np
import pandas as pd
import pytest

from case_studies import multilevel_sets
from case_studies.multilevel_catalogue import ENTRIES, Entry


def test_a_formula_gives_its_columns_and_groups():
    table = pd.DataFrame({"y": [1, 0, 2, 5], "x": [1.0, 2, 3, 4], "f": list("abca"), "g": [7, 7, 3, 7]})
    formula = "y ~ x + x:f + offset(log(g)) + (1 | f:g) + (0 + x | g)"
    data = multilevel_sets._read(Entry("", "poisson", formula, ""), table)
    assert data.X.tolist() == [[1, 0, 0], [2, 2, 0], [3, 0, 3], [4, 0, 0]]
    assert data.exposure.tolist() == [7, 7, 3, 7]
    nested, slope = data.terms
    assert (nested.name, nested.group.tolist(), nested.multiplier) == ("f_g", [0, 1, 2, 0], None)
    assert (slope.name, slope.group.tolist()) == ("x_g", [1, 1, 0, 1])
    assert slope.multiplier.tolist() == [1, 2, 3, 4]
    assert multilevel_sets._read(Entry("", "ordinal", formula, ""), table).y.tolist() == [1, 0, 2, 3]
    with pytest.raises(ValueError, match=r"name: there is no set 'unknown'.*Dyestuff"):
        multilevel_sets.load("unknown")


def test_real_sets_are_whole_and_have_their_documented_sizes():
    sets = {name: multilevel_sets.load(name) for name in ENTRIES}
    for name, data in sets.items():
        assert np.isfinite(np.column_stack([data.y, data.X])).all(), name
        assert all((term.group >= 0).all() for term in data.terms), name
    for name, rows, groups in [("Pastes", 60, [10, 30]), ("grouseticks", 403, [63, 118, 403])]:
        assert (len(sets[name].y), [len(set(term.group)) for term in sets[name].terms]) == (rows, groups)
