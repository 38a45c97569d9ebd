"""Report what a PredCP prior did to a fit."""

from predcp._report.report import report

__all__ = ["report"]
