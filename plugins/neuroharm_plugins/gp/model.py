"""The ``gp`` plugin."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import compress
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from pydantic import Field

from neuroharm.plugin import (
    HEAD_SIZE,
    BoolArray,
    DesignError,
    FloatArray,
    Harmonizer,
    IntArray,
    Methods,
    NeuroharmWarning,
    Study,
    count,
    listing,
)
from neuroharm.plugin.linear import Design, visit_weights
from neuroharm.plugin.normative import NormativeModel, require_values
from neuroharm.plugin.site_privacy import at_exposed_site
from neuroharm.plugin.stats import column_means
from neuroharm_plugins.gp.fitting import fit_norms
from neuroharm_plugins.gp.new_sites import with_new_site
from neuroharm_plugins.gp.norms import Norms, Prediction
from neuroharm_plugins.gp.scans import FEWEST_PEOPLE, SortedScans

_FEWEST_CONTROLS = 5
_LEAST_WITH_HEAD_SIZE = 0.75
_LARGE_SAMPLE, _LARGE_SITE = 1000, 20
_GROSS_Z, _LEAST_SD_IN_FIT = 6.0, 0.8


@dataclass(eq=False, repr=False)
class GaussianProcess(NormativeModel, Harmonizer):
    """A warped, heteroskedastic, reduced-rank Gaussian process with random site effects."""

    warp: Annotated[bool, Field(description="Whether to warp each region's values against skew")] = True
    sweeps: Annotated[int, Field(ge=2, description="Rounds of fitting mean, warp, spread and priors")] = 6
    device: Annotated[str, Field(description="cpu fits with NumPy; any other torch device, with torch")] = (
        "cpu"
    )

    def learn(self, study: Study) -> None:
        _require_enough(study)
        # The sums of a fit would give these few people away, so their sites are learnt as new ones are.
        exposed = at_exposed_site(study, study.is_control)
        scans = SortedScans.of(study.take(~exposed) if exposed.any() else study)
        require_values(scans.study)
        self.norms_ = [
            fit_norms(scans, block, self.ranges_, self.sweeps, self.warp, self.device)
            for block in study.blocks
        ]
        self.columns_: tuple[str, ...] = scans.study.site.present
        """The site of each column of offsets. Unlike ``sites_``, it includes the sites of one person."""
        self.lone_sites_ = _lone_sites(study)
        if exposed.any():
            self.learn_sites(study.take(exposed))
        self.sites_ = tuple(site for site in study.site.present if site not in self.lone_sites_)
        self.aliasing_ = _aliasing(study)

    def learn_sites(self, study: Study) -> None:
        for site in study.site.present:
            controls = study.take(study.site.is_in(site))
            self.norms_ = [with_new_site(norms, self._teachers(norms, controls)) for norms in self.norms_]
        # Of two columns of one name the later counts, so a site of one person can be learnt later.
        self.columns_ = (*self.columns_, *study.site.present)
        self.lone_sites_ = (
            *(s for s in self.lone_sites_ if s not in study.site.present),
            *_lone_sites(study),
        )

    def adapt(self, data: Study | pd.DataFrame) -> Self:
        """A new model that also knows the new sites in ``data``, from two or more controls of each."""
        adapted = super().adapt(data)
        if lone := [site for site in adapted.sites_ if site in adapted.lone_sites_]:
            message = f"Site {listing(lone)} has one control, too few to adapt to. It counts as unseen."
            warnings.warn(message, NeuroharmWarning, stacklevel=2)
            adapted.sites_ = tuple(site for site in adapted.sites_ if site not in lone)
        return adapted

    def _teachers(self, norms: Norms, controls: Study) -> Study:
        """Where many of a site's head sizes are missing or wrong, the rest are no guide either."""
        usable = self._with_head_size(norms, controls)
        return (
            controls if usable is None else controls.take(usable & (usable.mean() >= _LEAST_WITH_HEAD_SIZE))
        )

    def _with_head_size(self, norms: Norms, study: Study) -> BoolArray | None:
        """If these norms use a head size that scans may lack, the scans that have a plausible one."""
        curve = next((curve for curve in norms.basis.curves if curve.name == HEAD_SIZE), None)
        if curve is None or HEAD_SIZE in self.schema_.levels:
            return None
        if not isinstance(size := study.columns.get(HEAD_SIZE), np.ndarray):
            return np.zeros(len(study), dtype=bool)
        return (size >= curve.low) & (size <= curve.high)

    def _served(self, norms: Norms, study: Study, sites: IntArray) -> BoolArray | None:
        """The scans for which these norms replace those without head size, or ``None`` if they serve all."""
        usable = self._with_head_size(norms, study)
        if usable is None:
            return None
        return usable & np.append(norms.mean.anchoring[:, :-1].any(axis=0), True)[sites]

    def without_head_size(self, study: Study) -> BoolArray:
        served = (self._served(norms, study, self._sites_of(study)) for norms in self.norms_)
        return ~np.all(
            [np.ones(len(study), dtype=bool), *(rows for rows in served if rows is not None)], axis=0
        )

    def held_out_z(self, controls: Study) -> FloatArray:
        """In a large sample of large sites, z in the fit differ from held-out ones only in scale."""
        people = controls.is_first_scan.sum()
        if people < max(_LARGE_SAMPLE, _LARGE_SITE * len(controls.site.present)):
            return super().held_out_z(controls)
        z = self.z(controls)
        return z / np.sqrt(column_means(z.clip(-_GROSS_Z, _GROSS_Z) ** 2)).clip(_LEAST_SD_IN_FIT, 1)

    def drop_regions(self, keep: BoolArray) -> None:
        self.norms_ = [norms.keep_regions(keep) for norms in self.norms_ if keep[norms.regions].any()]

    def drop_sites(self, keep: BoolArray) -> None:
        columns = ~np.isin(self.columns_, np.compress(~keep, self.sites_))
        self.norms_ = [norms.keep_sites(columns) for norms in self.norms_]
        self.columns_, self.sites_ = (
            tuple(compress(self.columns_, columns)),
            tuple(compress(self.sites_, keep)),
        )

    def standardize(self, study: Study) -> FloatArray:
        return self._convert(Prediction.z, study, study.values)

    def unstandardize(self, study: Study, z: FloatArray) -> FloatArray:
        return self._convert(Prediction.values, study, z)

    def slope(self, study: Study) -> FloatArray:
        return self._convert(Prediction.slope, study, study.values)

    def harmonize(self, study: Study) -> FloatArray:
        if self.aliasing_:
            raise DesignError(self.aliasing_)
        # Called for its error: a site that was never seen cannot be harmonized.
        self.site_rows(study.take(~study.site.is_in(*self.columns_)))
        return self._convert(Prediction.harmonized, study, study.values)

    def caveats(self, study: Study) -> Iterator[str]:
        if lone := [site for site in study.site.present if site in self.lone_sites_]:
            yield f"Site {listing(lone)} has one control, too few to learn from: its values are unchanged."
        unlearnt = [
            f"{study.regions[region].name} at {site}"
            for site, column in {site: index for index, site in enumerate(self.columns_)}.items()
            if site in study.site.present and site not in lone
            for norms in self.norms_
            if self._with_head_size(norms, study) is None
            for region in norms.regions[norms.mean.anchoring[:, column] == 0]
        ]
        if unlearnt:
            yield f"Controls are missing or constant in {listing(unlearnt)}: those values are unchanged."
        for flag, outside in self.flags(study).drop(columns="unseen_site").sum().items():
            if outside:
                yield (
                    f"In {count(outside, 'scan')}, {flag.removesuffix('_out_of_range')} lies outside the "
                    "fitted range, so the curves that their harmonization rests on are extrapolated."
                )

    def _convert(
        self, convert: Callable[[Prediction, FloatArray], FloatArray], study: Study, cells: FloatArray
    ) -> FloatArray:
        sites, converted = self._sites_of(study), np.empty(cells.shape)
        for norms in self.norms_:
            served = self._served(norms, study, sites)
            rows = np.arange(len(study)) if served is None else np.flatnonzero(served)
            if len(rows):
                scans = study if served is None else study.take(rows)
                for (order, regions), prediction in norms.predictions(scans, sites[rows]):
                    index = rows[order], regions
                    converted[index] = convert(prediction, np.ascontiguousarray(cells[index].T)).T
        return converted

    def _sites_of(self, study: Study) -> IntArray:
        sites = study.site.codes_in(self.columns_)
        return np.where(sites < 0, len(self.columns_), sites)

    def methods(self) -> Methods:
        warp = "after a shifted-log warp, " if self.warp else ""
        return Methods(
            f"Each region of the controls was modelled, {warp}by one reduced-rank Gaussian process "
            "(Matérn 5/2) over the covariates for its mean and another for its log SD, both with random site "
            "effects. Prior variances were estimated by empirical Bayes (Wood and Fasiolo 2017) and shrunk "
            "across regions, outliers were down-weighted, and the tails were calibrated on leave-one-out "
            "residuals.",
            (
                "Wood SN, Fasiolo M (2017). A generalized Fellner-Schall method for smoothing parameter "
                "optimization with application to Tweedie location, scale and shape models. Biometrics "
                "73:1071-1081.",
            ),
        )

    def get_state(self) -> dict[str, Any]:
        return {**super().get_state(), "norms_": [norms.to_state() for norms in self.norms_]}

    def set_state(self, state: Mapping[str, Any]) -> None:
        super().set_state({**state, "norms_": [Norms.from_state(norms) for norms in state["norms_"]]})


def _require_enough(study: Study) -> None:
    if (people := int(study.is_first_scan.sum())) < _FEWEST_CONTROLS:
        raise DesignError(
            f"gp needs at least {_FEWEST_CONTROLS} controls to learn from, and has {people}. "
            "Add controls, or score these scans with a saved model (--model)."
        )


def _lone_sites(study: Study) -> tuple[str, ...]:
    people = np.bincount(study.site.codes_in(study.site.present), visit_weights(study)).round(6)
    return tuple(
        site for site, count in zip(study.site.present, people, strict=True) if count < FEWEST_PEOPLE
    )


def _aliasing(study: Study) -> str | None:
    """z do not suffer when a covariate cannot be told from site, but harmonized values do."""
    design = Design.of(study)
    try:
        design.refuse_aliased(design.fit(study.keep_regions(np.arange(len(study.regions)) == 0)))
    except DesignError as error:
        return str(error)
    return None
