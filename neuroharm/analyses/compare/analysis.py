"""The comparison, from a study to its tables."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from neuroharm.analyses.compare import consortium, report, tables
from neuroharm.analyses.compare.associations import associations, interaction
from neuroharm.analyses.compare.contrasts import Pair, pairs_of
from neuroharm.analyses.compare.differences import differences
from neuroharm.analyses.compare.methods import methods
from neuroharm.analyses.compare.pooling import meta_columns
from neuroharm.analyses.compare.sites import site_effects
from neuroharm.analyses.compare.slips import without_slips
from neuroharm.analyses.compare.testing import Tester
from neuroharm.plugin import Caution, DesignError, Factor, Result, Study, Table, needs
from neuroharm.plugin.analysis import Analysis, Inputs, Pooled
from neuroharm.plugin.linear import measure_families
from neuroharm.plugin.report.wording import count
from neuroharm.plugin.stats import Selection, matching

_NO_LINK = (
    "No site has enough people of both groups, or of a group and its controls, so a difference between "
    "groups cannot be told from one between sites. Add controls (--add-input, --control-label), or merge "
    "sites that are one scanner with --recode."
)


@dataclass(eq=False, repr=False)
class Comparison(Analysis):
    associate: Annotated[tuple[str, ...], Field(description="Numeric columns to relate each region to")] = ()
    interactions: Annotated[
        tuple[str, ...],
        Field(description="Covariates, such as age and sex, to test for interaction with group"),
    ] = ()
    flag: Annotated[
        tuple[str, ...], Field(description="Rules for more scans without which the findings are checked")
    ] = ()
    age_trend: Annotated[
        Literal["curved", "linear"],
        Field(
            description=(
                "curved: a curve in age, and the larger sites' own slopes in age and head size. linear: "
                "one slope for each covariate"
            )
        ),
    ] = "curved"
    minor_regions: Annotated[
        bool, Field(description="Let vessels, choroid plexus, hypointensities and the like lead the report")
    ] = False

    title, question, order = "Differences", "Where do the groups differ?", 5
    tables, shared_tables, asked_by = tables.NAMES, ("differences_sites",), ("contrast",)
    section, maps = staticmethod(report.section), staticmethod(report.maps)

    def run(self, inputs: Inputs) -> Result:
        study, slips = without_slips(inputs.study)
        if self.interactions or not self.associate:
            needs.two_groups(study)
        pairs = list(pairs_of(study, inputs.contrast))
        linked = [pair for pair in pairs if pair.members.any() and pair.reference.any()]
        flagged = np.zeros(len(study), dtype=bool) if inputs.flagged is None else inputs.flagged
        # The audit's flags always count.
        rules = {rule: matching(study, rule, "--flag") for rule in self.flag if rule != "flagged"}
        flagged = np.any([flagged, *rules.values()], axis=0)
        tester = Tester(flagged, self.age_trend == "curved")

        frames: dict[str, list[pd.DataFrame]] = defaultdict(list)
        for pair in linked:
            _add_pair(frames, study, pair, tester)
            frames["interactions"] += [interaction(study, pair, name, tester) for name in self.interactions]
        if not any(frame["d"].notna().any() for frame in frames["differences"]) and (
            self.interactions or not self.associate
        ):
            raise DesignError(
                _NO_LINK
                if pairs
                else (
                    "There are no controls. Name them with --control-label, or two groups with --contrast "
                    "A B."
                )
            )
        can_lead = np.array([self.minor_regions or not region.is_minor for region in study.regions])
        for name in dict.fromkeys(self.associate):
            for rows, points in associations(study, name, tester, can_lead, inputs.context.rng("points")):
                frames["associations"].append(rows)
                frames["association_points"].append(points)

        has_quality = any("q_with_quality" in frame for parts in frames.values() for frame in parts)
        metadata = {
            "Pairs": {pair.name: list(pair.groups) for pair in pairs},
            "Covariates": list(study.covariates),
            "OneSex": isinstance(sex := study.columns.get("sex"), Factor) and len(sex.present) == 1,
            "Flagged": int(np.sum(flagged & study.is_first_scan)),
            "QualityDiffers": has_quality,
            "MinorRegions": self.minor_regions,
        }
        written = tables.tables_of(frames, metadata)
        if sites := written.get("differences_sites"):
            regions = None if study.grid else list(map(asdict, study.regions))
            written["differences_sites"] = replace(sites, metadata={**metadata, "Regions": regions})
        is_pooled = sites is not None and sites.frame["site"].nunique() > 1
        chosen = _left_out(study, pairs)
        described = methods(set(written), tester.curved, has_quality, is_pooled)
        idle = [Caution("A rule of --flag matches no scan.")] * (not all(map(np.any, rules.values())))
        notes = (*slips.notes, *chosen.notes, *idle, *_assumed_controls(study, linked))
        return Result(written, described, notes, (*slips.exclusions, *chosen.exclusions))

    def pool(self, runs: Mapping[str, Mapping[str, Table]]) -> Pooled:
        return consortium.pooled({name: own["differences_sites"] for name, own in runs.items()})


def _add_pair(frames: dict[str, list[pd.DataFrame]], study: Study, pair: Pair, tester: Tester) -> None:
    effects, spread = site_effects(study, pair)
    frame = tables.leading_columns(pair.name, study.regions).join(differences(study, pair, tester))
    meta = meta_columns(effects.d, effects.se, measure_families(study.regions))
    frames["differences"].append(frame.assign(sd_ratio=spread).join(meta))
    frames["differences_sites"].append(tables.site_rows(pair.name, study.regions, effects))


def _assumed_controls(study: Study, pairs: list[Pair]) -> Iterator[str]:
    if n := np.any([pair.rows & study.is_assumed_control for pair in pairs], axis=0).sum():
        yield Caution(
            f"The comparison counts {count(n, 'person', 'people')} as controls only because their input has "
            "no groups. Any patients among them hide differences. Say who the controls are with "
            "--group-column, or that everyone there is one with --all-controls."
        )


def _left_out(study: Study, pairs: list[Pair]) -> Selection:
    chosen = Selection(study, "The comparison of groups")
    if pairs:
        compared = np.any([pair.rows for pair in pairs], axis=0)
        chosen.leave_out(~study.is_first_scan & ~compared, "only each person's first scan counts")
        chosen.keep_sites(compared, "nobody to compare them with")
    return chosen
