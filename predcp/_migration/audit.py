"""Open an audit of format 2, which had no prior predictive."""

from typing import Any

import pandas as pd
import xarray as xr

from predcp._audit.audit import Audit
from predcp._audit.predictive import COLUMNS
from predcp._storage import become, opens


@opens(2, "Audit")
class _AuditOfScales(Audit):
    def __setstate__(self, state: dict[str, Any]) -> None:
        become(self, state | {"predictive": pd.DataFrame(columns=COLUMNS), "prior_predictive": xr.DataTree()})
