"""State a model's whole prior, so that a reader could rebuild it.

`record` writes it as plain data, from `distributions`, `scales` and `expressions`. All that is shown is made
from that record alone: the paragraph by `methods`, and the tables by `listing`.
"""

from predcp._statement.statement import Statement, describe

__all__ = ["Statement", "describe"]
