"""Rates of change by mixed models: the controls' own, and each group's against theirs."""

from dataclasses import replace

import numpy as np
import pandas as pd

from neuroharm.plugin import AGE, EULER, BoolArray, DesignError, FloatArray, IntArray, Study
from neuroharm.plugin.linear import (
    CovariateCoder,
    Design,
    Growth,
    GrowthDesign,
    has_ages,
    indicators,
    linear_growth,
    measure_families,
    q_values,
    with_quality,
)
from neuroharm.plugin.repeats import first_of_each, is_scanner_aliased, steps_of
from neuroharm.plugin.stats import column_means, ratio, scans_only

_FEWEST_IN_EFFECT = 2.0
"""Five people against five count as 2.5, once their mean is known."""
_NEAR_ZERO = 0.01


class Rates:
    """The scans that have a time, on the scale on which rates are given."""

    def __init__(self, study: Study, times: FloatArray, per: str) -> None:
        """``times`` is NaN for the scans to leave out. It counts years or visits, as ``per`` says."""
        self.study, self.times, self.per = study, times, per
        self.rows = ~np.isnan(times)
        self.values, is_percent = _in_percent(study, self.rows)
        self.units = np.where(is_percent, f"percent per {per}", f"units per {per}")
        self.first = first_of_each(study, self.rows)

    def alone(self, is_member: BoolArray) -> pd.DataFrame:
        """The members' own rates."""
        members = self.rows & is_member
        rate = self._fit(self.study, members, members).mean_rate
        ends = {"ci_low": rate.value - rate.margin, "ci_high": rate.value + rate.margin}
        return pd.DataFrame({"n": self._people(members), "unit": self.units, "rate": rate.value, **ends})

    def against_controls(self, is_member: BoolArray) -> tuple[pd.DataFrame, bool]:
        """The members' rates less the controls', and whether image quality had to be allowed for."""
        members, controls = self.rows & is_member, self.rows & self.study.is_control
        self._require_overlap(members, controls)
        growth, families = (
            self._fit(self.study, members | controls, members),
            measure_families(self.study.regions),
        )
        difference, q = growth.last, q_values(growth.last.p_value, families)
        if adjusted := self._with_quality(members | controls, members):
            q = np.maximum(
                q, q_values(self._fit(adjusted, members | controls, members).last.p_value, families)
            )
        columns = {
            "n": self._people(members),
            "n_controls": self._people(controls),
            "unit": self.units,
            "rate": growth.mean_rate.value,
            "control_rate": growth.mean_rate.value - difference.value,
            "difference": difference.value,
            "se": difference.se,
            "ci_low": difference.value - difference.margin,
            "ci_high": difference.value + difference.margin,
        }
        return pd.DataFrame({**columns, "p_value": difference.p_value, "q_value": q}), adjusted is not None

    def design(
        self, study: Study, rows: BoolArray, members: BoolArray
    ) -> tuple[IntArray, GrowthDesign, BoolArray]:
        """The rows in the model's order, their design, and which of its columns each region takes.

        Levels and rates both depend on the first scan's site and covariates, and on the group. Levels also
        have a step for each change of scanner or covariate, which only a person's own scans inform.
        """
        site = study.site.codes[self.first]
        family_site = pd.Series(np.where(rows, site, np.nan)).groupby(study.family).transform("min")
        order = np.lexsort((study.visit, study.person, study.family, family_site))
        order = order[rows[order]]
        first, times, everyone = self.first[order], self.times[order], scans_only(study)
        firsts, covariates = everyone.take(first), Design.curved(everyone.take(np.unique(first)))
        at_first = midway = covariates.matrix(firsts)
        if has_ages(study) and self.per == "year":
            # Ageing speeds up, so a longer interval has a steeper mean rate.
            older = {**firsts.columns, AGE: firsts.numbers(AGE) + times / 2}
            midway = covariates.matrix(replace(firsts, columns=older))
        changes = _covariate_changes(everyone.take(order), firsts)
        sites = indicators(firsts.site, firsts.site.present)
        group = members[order, None][:, : int(not members[order].all())]
        levels = np.hstack([at_first, sites, self._moves(order, first), changes, group])
        rates = np.hstack([midway, sites, group])
        applies = np.vstack([covariates.coder.applies(study, part.shape[1]) for part in (levels, rates)])
        averaged = (members & ~self._at_aliased_sites(rows))[order]
        design = GrowthDesign(study.person[order], study.family[order], times, levels, rates, averaged)
        return order, design, applies

    def _fit(self, study: Study, rows: BoolArray, members: BoolArray) -> Growth:
        order, design, applies = self.design(study, rows, members)
        return linear_growth(self.values[order], design, applies)

    def _moves(self, later: IntArray, earlier: IntArray) -> FloatArray:
        """A column for each site that someone joins (1) or leaves (-1) between these rows."""
        site = self.study.site
        moved = site.codes[later] != site.codes[earlier]
        sites = site[np.concatenate([later[moved], earlier[moved]])].present
        return indicators(site[later], sites) - indicators(site[earlier], sites)

    def _at_aliased_sites(self, rows: BoolArray) -> BoolArray:
        """Where everyone changed scanner, the groups' difference is known, but neither's own rate."""
        site = self.study.site.codes[self.first]
        left = np.unique(site[rows & (site != self.study.site.codes)])
        return np.isin(site, [code for code in left if is_scanner_aliased(self.study, rows & (site == code))])

    def _require_overlap(self, members: BoolArray, controls: BoolArray) -> None:
        later, earlier, _ = steps_of(self.study, members | controls)
        first_site, is_member = self.study.site[self.first[later]], members[later].astype(np.float64)
        sites = indicators(first_site, first_site.present)
        for columns, reason in (
            (sites, "too few of its people share a site with controls who have repeat scans"),
            (
                np.hstack([sites, self._moves(later, earlier)]),
                "its people changed scanner in a way that the controls did not, so scanner and visit cannot "
                "be told apart",
            ),
        ):
            if (
                np.sum((is_member - columns @ np.linalg.lstsq(columns, is_member)[0]) ** 2)
                < _FEWEST_IN_EFFECT
            ):
                raise DesignError(reason)

    def _with_quality(self, rows: BoolArray, members: BoolArray) -> Study | None:
        """The study with the Euler number as a covariate, if the groups differ in it or in its change."""
        study, firsts = self.study, self.study.first_scans(rows)
        if adjusted := with_quality(study, firsts, members):
            return adjusted
        if not isinstance(euler := study.columns.get(EULER), np.ndarray):
            return None
        changes = np.where(rows & ~firsts, euler - euler[self.first], np.nan)
        means = pd.Series(changes).groupby(study.person).transform("mean").to_numpy()
        if not (adjusted := with_quality(study.with_columns(**{EULER: means}), firsts, members)):
            return None
        at_first = np.nan_to_num(euler[self.first], nan=np.nanmedian(euler))
        return adjusted.with_columns(**{EULER: at_first + np.nan_to_num(changes)})

    def _people(self, rows: BoolArray) -> IntArray:
        """In each region, those who have it twice."""
        scans = pd.DataFrame(~np.isnan(self.values[rows])).groupby(self.study.person[rows]).sum()
        return (scans > 1).sum().to_numpy()


def _covariate_changes(scans: Study, firsts: Study) -> FloatArray:
    """Age is the time itself, and a rate at a fixed head size would hide a child's growth, so not those."""
    coder = CovariateCoder.of(scans, [x for x in scans.covariates if x not in (AGE, scans.size_covariate)])
    changes = coder.matrix(scans) - coder.matrix(firsts)
    return changes[:, changes.any(axis=0)]


def _in_percent(study: Study, rows: BoolArray) -> tuple[FloatArray, BoolArray]:
    """100 × the logarithm. Near zero it is percent of the mean, and a measure with negative values stays."""
    lowest, mean = np.fmin.reduce(study.values[rows]), column_means(study.values[rows])
    families = measure_families(study.regions)
    is_percent = ~np.isin(families, families[lowest < 0])
    values = study.values * np.where(is_percent, ratio(100, mean), 1.0)
    with np.errstate(all="ignore"):
        return np.where(is_percent & (lowest > _NEAR_ZERO * mean), 100 * np.log(values), values), is_percent
