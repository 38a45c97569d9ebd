"""The likelihood of a predictor that is not linear: any family of a GLM, or the categorical."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from predcp._backend import inputs
from predcp._backend.arrays import Array
from predcp._families import FAMILIES, Family
from predcp._reference.glm import _nuisance


@dataclass(frozen=True, eq=False)
class Likelihood:
    family: Family | None
    """None for the categorical, whose predictor has one logit for each class."""
    nuisance: Array
    classes: int | None

    @classmethod
    def of(cls, family: str, classes: Any, **nuisances: Any) -> "Likelihood":
        name = inputs.choice(family, "family", [*FAMILIES, "categorical"])
        if name != "categorical":
            if classes is not None:
                raise ValueError(f"The {name} family has no classes. Leave it out, or use 'categorical'.")
            return cls(FAMILIES[name], _nuisance(FAMILIES[name], nuisances), None)
        for argument, value in nuisances.items():
            if value is not None:
                raise ValueError(f"The categorical family has no {argument}. Leave it out.")
        if classes is None:
            raise ValueError("The categorical family needs classes, their number. Pass classes=….")
        return cls(None, np.float64(1), inputs.count(classes, "classes", least=2))

    @property
    def name(self) -> str:
        return self.family.name if self.family else "categorical"

    @property
    def bounded(self) -> bool:
        return self.family is None or self.family.bounded

    def check_rows(self, rows: int | None) -> None:
        if self.family is not None:
            inputs.check_length(self.nuisance, str(self.family.nuisance), rows, "row")

    def log_information_at_zero(self) -> Array:
        """The log of the trace of a row's Fisher information about its predictor, where that is zero."""
        if self.family is None:
            return math.log1p(-1 / self.classes)  # type: ignore[operator]
        log_size, location = self.family.standardise(np.float64(0), self.nuisance)
        return log_size + self.family.log_information(location)
