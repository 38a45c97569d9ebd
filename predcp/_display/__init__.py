"""Show tables, plots and pages. The audit, the report and the statement of a prior share these parts."""
