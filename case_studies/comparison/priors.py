"""The seven priors, each complete, and each worked out from the fitted rows alone.

The tests hold every one to its own package's density, and the PC prior to its definition.
"""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import bambi as bmb
import numpy as np
from scipy import sparse, stats

from case_studies.comparison.design import Design
from case_studies.comparison.posterior import Block, Law, Prior, half_normal, half_t, level
from predcp._families.poisson import Poisson
from predcp._likelihood.links import IDENTITY, LOG, LOGIT
from predcp._priors.budget import CONCENTRATION
from predcp._priors.kappa.half_t import DEGREES
from predcp._priors.regression.joint import Columns, JointPrior
from predcp._priors.regression.standardising import NU
from predcp._pymc import regression
from predcp._pymc.regression import noise, predictor
from predcp._reference.spread import LIMITS, spread_of_y

_SHAPES_IN_BRMS = {"negativebinomial": Law(0.3, -1, 0.4), "gamma": Law(100, 1, 0.01)}
"""They are inv_gamma(0.4, 0.3) and gamma(0.01, 0.01)."""


def bambi_model(design: Design) -> bmb.Model:
    table, terms = design.terms.assign(y=design.train.y), list(design.terms)
    for k, (effects, x) in enumerate(zip(design.train.effects, design.train.multipliers, strict=True)):
        table = table.assign(**{f"g{k}": effects, f"m{k}": x})
        terms.append(f"(1 | g{k})" if (x == 1).all() else f"(0 + m{k} | g{k})")
    link = "log" if design.family == "gamma" else None
    return bmb.Model(f"y ~ {' + '.join(terms)}", table, family=design.family, link=link)


@dataclass(frozen=True, eq=False)
class Priors:
    design: Design

    @cached_property
    def bambi(self) -> Prior:
        """Return Bambi's defaults, with the widths that Bambi itself chooses."""
        model = bambi_model(self.design)
        main = model.parameters[model.family.likelihood.parent]
        widths = np.hstack([x.prior.args["sigma"] for x in main.common_terms.values()])
        of_sds = (x.prior.args["sigma"].args["sigma"] for x in main.group_specific_terms.values())
        laws = {name: half_normal(float(x)) for name, x in zip(self._sds, of_sds, strict=True)}
        laws["noise"] = half_t(4, self._unit) if self._is_normal else half_t(1, 1)
        intercept = main.intercept_term.prior.args
        blocks = [Block(1, float(intercept["sigma"])), Block(len(widths), 1), *self._effects(1)]
        return Prior(float(intercept["mu"]), np.diag(widths), blocks, laws)

    def ours_on_sds(self) -> Prior:
        """Return the prior of `auto_prior(model)`, where the model has Bambi's defaults."""
        blocks = [*self.bambi.blocks[:2], *self._effects(1 / self.design.sizes)]
        laws = {"noise": self.bambi.laws["noise"], "total": half_t(DEGREES, self._spread)}
        return self.bambi._replace(blocks=blocks, laws=laws, shares=dict.fromkeys(self._sds, CONCENTRATION))

    def ours(self, keep: Collection[int] = ()) -> Prior:
        """Return the prior of `auto_prior(model, "all")`. The terms numbered in `keep` have Bambi's."""
        (y, X, *_), term, spread = self.design.train, self.design.term, self._spread
        is_set = ~np.isin(term, list(keep))
        parts = [(np.ones((len(y), 1)), False), *((X[:, term == t], t in keep) for t in np.unique(term))]
        columns = [
            Columns(sparse.csr_array(x), "given" if kept else "free", True, True, np.full(x.shape[1], kept))
            for x, kept in parts
        ]
        joint = JointPrior(columns, np.ones(len(y)), 1, 1, False)
        basis = self.bambi.basis.copy() if keep else np.eye(len(term))
        basis[np.ix_(is_set, is_set)] = joint._standardisation.M[1:, 1:]
        basis[np.ix_(is_set, ~is_set)] = (joint._centres[1:, 1:] @ basis)[:, ~is_set]
        blocks = [Block(1, predictor._T_SCALE * predictor._INTERCEPT_SD * spread, nu=NU)]
        for t, size in enumerate(np.bincount(term)):
            blocks.append(Block(size, 1) if t in keep else Block(size, predictor._T_SCALE, ("slopes",), NU))
        of_noise = half_t(noise.DEGREES, noise.WIDTH * spread)
        if not self._is_normal:  # The half-t is on 1/√α.
            of_noise = of_noise._replace(scale=of_noise.scale**-2, power=-1)
        u = spread * (regression._EVEN_ODDS if self.design.family == "bernoulli" else 1)
        return Prior(
            level(self.design.family, y),
            basis,
            blocks + self._effects(1 / self.design.sizes),
            {"noise": of_noise, "total": Law(u, 2, *regression._R2)},
            dict.fromkeys(["slopes", *self._sds], CONCENTRATION),
        )

    def brms(self, standardised: bool = False) -> Prior:
        """Return brms's defaults, for the data as they come or with y and every column standardised."""
        (y, X, *_), family = self.design.train, self.design.family
        origin, unit = (y.mean(), self._unit) if standardised and self._is_normal else (0, 1)
        location, width = 0.0, 2.5
        if family != "bernoulli":
            linked = (y - origin) / unit if self._is_normal else np.log(np.where(y == 0, 0.1, y))
            location = origin + unit * round(np.median(linked), 1)
            width = unit * max(2.5, round(stats.median_abs_deviation(linked, scale="normal"), 1))
        laws = dict.fromkeys(self._sds, half_t(3, width)) | {
            "noise": _SHAPES_IN_BRMS.get(family, half_t(3, width))
        }
        effects = self._effects(1 / self.design.sizes if standardised else 1)
        blocks = [Block(1, width, nu=3), Block(X.shape[1], np.inf), *effects]
        return Prior(location, np.diag(1 / X.std(axis=0)), blocks, laws)

    def r2d2(self) -> Prior:
        """Return brms's `R2D2()` over the coefficients and the sds: a uniform R², and concentrations of ½."""
        prior, slopes = self.brms(standardised=True), self._slopes
        blocks = [*(Block(1, 1, (name,)) for name in slopes), *prior.blocks[2:]]
        return prior._replace(
            blocks=[prior.blocks[0], *(x._replace(times=(*x.times, *self._sigma)) for x in blocks)],
            laws={"noise": prior.laws["noise"], "total": Law(1, 2, 1, 1)},
            shares=dict.fromkeys([*slopes, *self._sds], 0.5),
        )

    def horseshoe(self) -> Prior:
        """Return brms's `horseshoe()` on the coefficients. Its slab is a t with ν = 4 and a scale of 2."""
        prior = self.brms(standardised=True)
        slopes = [Block(1, 1, (name, "global", *self._sigma), has_slab=True) for name in self._slopes]
        laws = dict.fromkeys(["global", *self._slopes], half_t(1, 1)) | {
            "slab": Law(8**0.5 * self._unit, -2, 2)
        }
        return prior._replace(blocks=[prior.blocks[0], *slopes, *prior.blocks[2:]], laws=prior.laws | laws)

    def penalised_complexity(self) -> Prior:
        """Return an exponential prior on each sd, and on one that the standardised coefficients share.

        Each has a 1% chance of exceeding 1, or the sd of a normal y. The intercept and noise have Bambi's.
        """
        X, law = self.design.train.X, Law(self._unit / np.log(100), 1, 1)
        blocks = [
            self.bambi.blocks[0],
            Block(X.shape[1], 1, ("slopes",)),
            *self._effects(1 / self.design.sizes),
        ]
        laws = dict.fromkeys(["slopes", *self._sds], law) | {"noise": self.bambi.laws["noise"]}
        return Prior(self.bambi.location, np.diag(1 / X.std(axis=0)), blocks, laws)

    def _effects(self, scales: float | np.ndarray) -> list[Block]:
        counts = np.bincount(self.design.grouping)
        return [*map(Block, counts, np.broadcast_to(scales, counts.shape), ((x,) for x in self._sds))]

    @property
    def _sds(self) -> list[str]:
        return [f"sd{k}" for k in range(len(self.design.sizes))]

    @property
    def _slopes(self) -> list[str]:
        return [f"slope{j}" for j in range(len(self.design.term))]

    @property
    def _is_normal(self) -> bool:
        return self.design.family == "gaussian"

    @property
    def _sigma(self) -> tuple[str, ...]:
        return ("noise",) if self._is_normal else ()

    @property
    def _unit(self) -> float:
        return self.design.train.y.std() if self._is_normal else 1.0

    @property
    def _spread(self) -> float:
        if (family := self.design.family) == "bernoulli":
            return LIMITS[LOGIT]
        link = IDENTITY if self._is_normal else LOG
        return spread_of_y(link, self.design.train.y, family=Poisson() if family == "poisson" else None)
