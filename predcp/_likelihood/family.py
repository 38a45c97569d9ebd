"""Define what a family must supply, and what it may."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import MISSING, dataclass, field, fields, replace
from functools import partial
from typing import Any, ClassVar, Self, dataclass_transform

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from predcp._backend import Array, inputs
from predcp._backend.graphs import evaluate
from predcp._backend.ops import Refusal, at_centre, dist_params
from predcp._backend.tree import SymbolicTree
from predcp._likelihood.links import IDENTITY, LOG, LOG_SCALE, LOGIT, Link, ParameterLink, log_of, logit_of
from predcp._likelihood.outcomes import Outcomes
from predcp._likelihood.row_kl import Ceiling, ScaledKL

FAMILIES: dict[str, type["Family"]] = {}
"""These are the families that a user can name."""
READERS: list[type["Family"]] = []
"""These include the wrappers too, which have a name only once they have a base."""

positive = partial(inputs.vector, sign="positive")


def parameter(
    meaning: str,
    check: Callable[[Any, str], Array] = positive,
    *,
    default: Any = MISSING,
    shared: bool = False,
    link: ParameterLink | None = None,
) -> Any:
    """Declare a field of a family. Users pass it as a keyword, which goes through `check` with its name.

    A `shared` one, such as the cutpoints, is the same for all rows, whatever its shape. `link` gives the
    scale on which it may have a predictor of its own, which for a positive one is the log.
    """
    link = LOG_SCALE if check is positive else link
    return field(
        default=default, metadata={"meaning": meaning, "check": check, "shared": shared, "link": link}
    )


class NoCurve(Exception):
    """This says why a family has no curve of some kind, in words that follow "divergence='evidence' "."""


@dataclass_transform(eq_default=False, frozen_default=True, field_specifiers=(parameter, field))
@dataclass(frozen=True, eq=False)
class Family(SymbolicTree, ABC):
    """A family is the distribution of a row given its predictor η.

    Each subclass is made a frozen dataclass. Each field is a number or one per row, and may be random.
    """

    name: ClassVar[str]
    link: ClassVar[Link]
    pymc: ClassVar[tuple[Any, ...]] = ()
    """These are the PyMC distributions whose ops `read` takes."""
    bambi: ClassVar[str | None] = None
    """This is Bambi's name for the likelihood, whose parameters it must call as the fields are called."""
    stan: ClassVar[str | None] = None
    """This is the part of the Stan functions' names that follows `predcp_`."""
    quadratic: ClassVar[bool] = False
    """This says whether the KL divergence is exactly information · (η − η0)² / 2."""
    separable: ClassVar[bool] = False
    """This says whether the parameters only multiply the KL divergence by a factor."""
    by_class: ClassVar[bool] = False
    """This says whether η has a value for each class, along a last axis."""
    predicts: ClassVar[str | None] = None
    """This is the likelihood's parameter that η sets, if that is a second one, such as "sigma"."""
    centred: ClassVar[bool] = False
    """This says whether its `outcomes` are those of y less the main predictor, which it does not hold."""
    flat_score: ClassVar[bool] = False
    """This says whether the score is the same for all y on one side of η."""
    reads_any_link: ClassVar[bool] = False
    """This says whether `read` takes any graph, although another family may recognise the link in it."""

    def __init_subclass__(cls, named: bool = True, **options: Any) -> None:
        super().__init_subclass__(**options)
        dataclass(frozen=True, eq=False)(cls)
        if named and isinstance(cls.name, str):
            FAMILIES[cls.name] = cls
        READERS.append(cls)

    @abstractmethod
    def log_information(self, eta: Array) -> Array:
        """Return the log of a row's Fisher information about η."""

    def expected_kl(self, offset: Array) -> ScaledKL | None:
        """Return a row's expected KL divergence when η is N(offset, s). With None, the information serves."""
        return None

    def evidence(self, offset: Array) -> ScaledKL:
        """Return the KL divergence of a row's marginal distribution when η is N(offset, s)."""
        covered = sorted(name for name, family in FAMILIES.items() if "evidence" in vars(family))
        raise NoCurve(f"covers the {' and '.join(covered[::-1])} families, not the {self.name}")

    def kl(self, eta: np.ndarray, eta0: np.ndarray) -> np.ndarray:
        """Return KL[p(y | η) ‖ p(y | η0)], for numbers only. A family with an `expected_kl` overrides it."""
        return np.exp(self.log_information(eta0)) * (eta - eta0) ** 2 / 2

    @classmethod
    def read(cls, *params: Any) -> tuple[Array, Self] | None:
        """Return η and the family, from the parameters of one of the `pymc` ops.

        Return None if they are another family's. By default they are the mean, and then the fields.
        """
        mean, *others = params
        return {IDENTITY: pt.as_tensor, LOG: log_of, LOGIT: logit_of}[cls.link](mean), cls(*others)

    @classmethod
    def readings(cls, y: TensorVariable) -> Iterator[tuple[Array, "Family"]]:
        """Yield each η, with its family, that this class finds in a random variable."""
        if isinstance(y.owner.op, tuple(x.rv_type for x in cls.pymc)) and (
            found := cls.read(*dist_params(y))
        ):
            yield found

    def distribution(self, eta: Array) -> TensorVariable:
        """Return a row's PyMC distribution."""
        raise NotImplementedError

    def outcomes(self, eta: Array) -> Outcomes:
        """Return how y and its score are distributed, which is what censoring and truncation need."""
        raise Refusal(f"the {self.name} family's information is not known for a part of its range")

    def response(self, op: Any, y: Array) -> Array:
        """Return what has this family's distribution, when y has that of the op."""
        return y

    def score(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """Return the slope of a row's log-likelihood in η. This one holds for an exponential family."""
        return np.exp(self.log_information(eta)) * self.residual(y, eta)

    def residual(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """Return how far η would have to move, to first order, for the mean to be y."""
        return self.link.residual(y / np.maximum(self.per_trial()[1], 1), eta)

    def per_trial(self) -> tuple["Family", Array]:
        """Return the family of one trial, and how many of them a row holds."""
        return self, 1.0

    def unweighted(self) -> tuple["Family", Array]:
        """Return the family of a row of weight 1, and what a row's log-likelihood is multiplied by."""
        return self, 1.0

    def given_offset(self, offset: Any, rows: int) -> Any:
        """Return the offset of the rows, from the one that a user gave."""
        return offset

    def at_start(self, y: np.ndarray) -> Self:
        """Give what is still random the values from which a rough fit to y should start."""
        return self._bind(evaluate(at_centre(x)) for x in self._symbols())

    def matching_offset(self, y: np.ndarray, known: Array) -> Array:
        """Return `known` plus the intercept at which the mean of y is matched."""
        return known + self.link.intercept(y, np.broadcast_to(known, y.shape), np.ones(y.shape))

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> Self:
        """Check the parameters. A keyword that is None counts as left out."""
        given = {name: value for name, value in keywords.items() if value is not None}
        for name in given.keys() - cls.parameter_names():
            raise ValueError(f"The {cls.name} family has no {name}. Leave it out, or change the family.")
        cls._require(given, cls.name)
        return cls(**given)._with_own_checked()

    @classmethod
    def _require(cls, given: Mapping[str, Any], name: str) -> None:
        for x in fields(cls):
            if x.metadata and x.name not in given and x.default is MISSING:
                raise ValueError(
                    f"The {name} family needs {x.name}, {x.metadata['meaning']}. Pass {x.name}=…."
                )

    def _with_own_checked(self) -> Self:
        own = {x.name: x.metadata["check"](getattr(self, x.name), x.name) for x in fields(self) if x.metadata}
        return replace(self, **own)

    @classmethod
    def parameter_names(cls) -> list[str]:
        """Return the keywords of this class, which for a wrapper leave out its base's."""
        return [x.name for x in fields(cls) if x.metadata]

    @property
    def parameter_links(self) -> dict[str, ParameterLink]:
        """Return the link of each parameter that may have a predictor of its own."""
        return {x.name: x.metadata["link"] for x in fields(self) if x.metadata.get("link")}

    @property
    def parameters(self) -> dict[str, Array]:
        """Return the fields that are a number or one per row."""
        return {x.name: getattr(self, x.name) for x in fields(self) if not x.metadata["shared"]}

    def with_parameters(self, values: Mapping[str, Array]) -> Self:
        return replace(self, **values)

    def mapped(self, change: Callable[[Array], Array]) -> Self:
        """Apply a function, such as a choice of rows, to each of the `parameters`."""
        return self.with_parameters({name: change(value) for name, value in self.parameters.items()})

    def checked(self) -> Self:
        """Return it with its fields treated as a user's are: data frozen, and fixed graphs made numbers."""
        return self.of({name: getattr(self, name) for name in self.parameter_names()})

    @property
    def rows_per_observation(self) -> int:
        """Return how many predictors an observation has. Their rows follow each other."""
        return 1

    @property
    def needs_offset(self) -> bool:
        """Return False if η is a location, so that only its changes matter."""
        return self.link is not IDENTITY

    @property
    def overflows(self) -> bool:
        """Return whether a large η gives draws of y that float64 cannot hold."""
        return self.link is LOG

    @property
    def bounded(self) -> bool:
        """Return whether the KL divergence has a ceiling."""
        curve = self.expected_kl(0.0)
        return curve is not None and isinstance(curve.shape.asymptote, Ceiling)

    @property
    def uses_information(self) -> bool:
        """Return whether the Fisher limit stands in for a KL divergence that it does not equal."""
        return not self.quadratic and type(self).kl is Family.kl

    def check_rows(self, rows: int | None) -> None:
        for name, values in self.parameters.items():
            inputs.check_length(values, name, rows, "row")


def readings_of(y: TensorVariable) -> list[tuple[Array, Family]]:
    """Return each way to read a variable as η and a family, with the main predictor's best reading first."""
    found = [reading for family in READERS for reading in family.readings(y)]
    return sorted(found, key=lambda reading: (reading[1].predicts is not None, reading[1].reads_any_link))
