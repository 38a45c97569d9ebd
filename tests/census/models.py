"""Hierarchical models as users write them, in the style of the galleries and of Statistical Rethinking.

They are the yardstick of coverage, so a model that is refused stays as it is written.
"""

from tests.census import correlated, effects, formulas, likelihoods, nonlinear, structured, textbook
from tests.census.entry import Entry

CENSUS: dict[str, Entry] = {
    name: value
    for theme in (textbook, likelihoods, correlated, structured, effects, nonlinear, formulas)
    for name, value in vars(theme).items()
    if isinstance(value, Entry)
}
