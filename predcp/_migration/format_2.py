"""Open the classes of format 2 that have only been renamed, or replaced by their plain form."""

from pytensor.compile.builders import OpFromGraph

from predcp._families.hurdle import HurdlePsi
from predcp._families.zero_inflated import ZeroInflatedPsi
from predcp._storage import opens

opens(2, "_InverseRoot")(OpFromGraph)
opens(2, "Crossing")(HurdlePsi)
opens(2, "Inflation")(ZeroInflatedPsi)
