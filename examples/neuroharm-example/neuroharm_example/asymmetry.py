from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from neuroharm.plugin import Analysis, DesignError, Inputs, Methods, Result, Results, Study, Table, needs
from neuroharm.plugin.linear import group_differences
from neuroharm.plugin.report import numbers, wording
from neuroharm.plugin.report.blocks import Finding, RegionMap, ReportTable, Section
from neuroharm.plugin.report.brains import Brains

COLUMNS = {
    "difference": "The group's mean asymmetry index less the controls', in percentage points",
    "ci_low": "Lower end of its 95% interval",
    "ci_high": "Upper end of that interval",
    "sd": "The residual SD of the index",
    "p_value": "Two-sided, with site and covariates in the model",
    "q_value": "The p-value adjusted over the group's pairs for the false discovery rate",
}


@dataclass(eq=False, repr=False)
class Asymmetry(Analysis):
    laterality: Annotated[
        Literal["signed", "absolute"], Field(description="Left less right, or the size of that difference")
    ] = "signed"

    title = "Asymmetry"
    question = "Do left and right differ more than usual?"
    tables = ("asymmetry",)
    needs = (needs.controls, needs.two_groups)

    def run(self, inputs: Inputs) -> Result:
        study, frames = self.indices(inputs.study), []
        for group in study.group[~study.is_control].present:
            members = study.group.is_in(group)
            tests = group_differences(study, study.first_scans(members | study.is_control), members)
            frames.append(pd.DataFrame({"group": group, "region": study.region_names}).join(tests))
        description = "Asymmetry in each pair of regions, which goes by the name of its left side."
        method = f"Asymmetry was the {self.laterality} index 200 (left - right) / (left + right)."
        table = Table(pd.concat(frames, ignore_index=True), description, COLUMNS)
        return Result({"asymmetry": table}, methods=(Methods(method),))

    def indices(self, study: Study) -> Study:
        """A study of each pair's index, in place of its left region."""
        pairs = [(region.structure, region.measure, region.atlas) for region in study.regions]
        right = {pairs[i]: i for i, region in enumerate(study.regions) if region.hemisphere == "right"}
        is_left = np.array(
            [r.hemisphere == "left" and pairs[i] in right for i, r in enumerate(study.regions)]
        )
        if not is_left.any():
            raise DesignError("No region has a partner on the other side.")
        left = study.keep_regions(is_left)
        partner = study.values[:, [right[pairs[i]] for i in np.flatnonzero(is_left)]]
        total = left.values + partner
        index = 200 * (left.values - partner) / np.where(total > 0, total, np.nan)
        return left.with_values(index if self.laterality == "signed" else np.abs(index))

    def maps(self, results: Results) -> Iterator[RegionMap]:
        for group, rows in results["asymmetry"].set_index("region").groupby("group"):
            yield RegionMap("asymmetry", group, "Asymmetry less the controls' (%)", rows["difference"])

    def section(self, results: Results, brains: Brains) -> Section:
        tests = results["asymmetry"].sort_values("p_value")
        leading = tests.head(8)
        columns = {
            "Group": numbers.each(leading["group"], wording.text),
            "Pair": numbers.each(leading["region"], wording.text),
            "Difference (%)": numbers.each(leading["difference"]),
            "95% CI": numbers.intervals(leading["ci_low"], leading["ci_high"]),
            "q": numbers.each(leading["q_value"], numbers.probability),
        }
        maps = brains.compared(brains.of_kind("asymmetry"), "Asymmetry", "Pairs are drawn on the left side.")
        findings = [
            Finding(f"In {group},", f"{wording.discoveries(rows['q_value'], 'pair')}.")
            for group, rows in tests.groupby("group")
        ]
        return Section([*maps, ReportTable("The clearest asymmetries", columns, text_columns=2)], findings)
