"""Open the budgets of format 2, which were sampled as one vector of sds.

Such a budget opens as today's op with that vector as its one variable, so the model keeps its graph.
"""

from typing import Any

from pymc.logprob.transforms import LogTransform

from predcp._pymc.auto import Choices
from predcp._pymc.budget_rv import BudgetLayout, BudgetOutput, BudgetRV
from predcp._storage import become, opens

opens(2, "LogOfEach")(LogTransform)


@opens(2, "BudgetRV")
class _VectorBudgetRV(BudgetRV):
    def __setstate__(self, state: dict[str, Any]) -> None:
        vector = state["output_types"][1]
        layout = BudgetLayout("", (BudgetOutput("", "sd", vector.shape[-1:], vector.dtype),))
        become(self, state | {"layout": layout})


@opens(2, "Choices")
class _ChoicesOnKappa(Choices):
    """A Bambi model remakes its budget at each build. Its default was on κ, which a divergence asks for."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        become(self, state | {"divergence": state["divergence"] or "kl"})
