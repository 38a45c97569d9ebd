"""The likelihood families, by name."""

from predcp._families.base import Family
from predcp._families.bernoulli import Bernoulli, Binomial
from predcp._families.gamma import Gamma
from predcp._families.negative_binomial import NegativeBinomial
from predcp._families.normal import Normal
from predcp._families.poisson import Poisson

FAMILIES: dict[str, Family] = {
    family.name: family
    for family in (Normal(), Bernoulli(), Binomial(), Poisson(), Gamma(), NegativeBinomial())
}

__all__ = ["FAMILIES", "Family"]
