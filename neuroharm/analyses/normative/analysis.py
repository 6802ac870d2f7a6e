"""The normative analysis, from a study to its tables."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from itertools import compress

import numpy as np
import pandas as pd

from neuroharm.analyses.normative import report, whole_brain
from neuroharm.analyses.normative.calibration import calibration_table, fit_frame, fit_table
from neuroharm.analyses.normative.curves import curve_tables
from neuroharm.analyses.normative.differences import regions_table
from neuroharm.analyses.normative.norms import Norms, own_norms, saved_norms, shortage_of_controls
from neuroharm.analyses.normative.options import Options
from neuroharm.analyses.normative.people import groups_table, summary_table
from neuroharm.analyses.normative.pretrained import stand_in
from neuroharm.plugin import (
    Caution,
    Context,
    DesignError,
    Exclusion,
    NeuroharmWarning,
    Result,
    Study,
    Table,
    listing,
)
from neuroharm.plugin.analysis import Analysis, Inputs
from neuroharm.plugin.arrays import BoolArray, FloatArray, IntArray
from neuroharm.plugin.base import Methods, figures_of, methods_of
from neuroharm.plugin.linear import DIFFERENCE_METHODS
from neuroharm.plugin.normative import NormativeModel
from neuroharm.plugin.registry import name_of
from neuroharm.plugin.report.wording import count


class Deviations(Options, Analysis):
    title, question, order = "Deviations", "Where do people deviate from normal?", 40
    tables = (
        *("zscores", "normative_fit", "normative_calibration", "centiles", "centile_points"),
        *("deviation_summary", "deviation_groups", "deviation_regions"),
        *("abnormality", "abnormality_groups", "conditional_zscores"),
    )
    asked_by, model_name = ("model",), "normative_model"
    section, maps = staticmethod(report.section), staticmethod(report.maps)

    def run(self, inputs: Inputs) -> Result:
        return normative(inputs.as_read or inputs.study, inputs.normative_model, self, inputs.context)


def normative(study: Study, model: NormativeModel, options: Options, context: Context) -> Result:
    """Score everyone out of sample. A fitted ``model`` is adapted to new sites; any other is fitted here."""
    norms = _norms(study, model, options, context)
    scores, study = norms.scores, replace(study, is_control=norms.study.is_control)
    study = study.with_columns(group=norms.study.group)
    has_z = np.count_nonzero(~np.isnan(scores.z), axis=1) > 0
    controls = norms.held_out & has_z
    sound_z = np.where(norms.gross, np.nan, scores.z) if norms.gross.any() else scores.z
    fit = fit_frame(norms.study, sound_z, scores.losses, controls)
    tables = curve_tables(
        norms.model, norms.study, sound_z, fit["explained_variance"].to_numpy(), has_z, context
    )

    columns = pd.Index(norms.study.region_names).get_indexer(pd.Index(study.region_names))
    z = _in_columns(scores.z, columns)
    fit = fit.set_index("region").reindex(study.region_names).fillna({"n": 0}).astype({"n": int})
    frame = pd.concat([study.scan_table(), pd.DataFrame(z, columns=study.region_names, copy=False)], axis=1)
    sample = norms.saved and norms.saved.reference_sample_
    about = {"Norms": sample.name, "ReferenceSample": sample.description} if sample else {}
    tables["zscores"] = Table(frame, f"Each scan's z in each region. {norms.method}", metadata=about)
    tables["normative_fit"] = fit_table(fit.reset_index(), name_of(model), norms.n_folds)
    if controls.any():
        tables["normative_calibration"] = calibration_table(study, sound_z, controls)
    # It may be a copy as large as the study.
    del sound_z

    poor = _poorly_explained(fit, options.least_explained) & (columns >= 0)
    z = np.where(poor, np.nan, z) if poor.any() else z
    unseen = scores.flags["unseen_site"].to_numpy()
    counted = study.first_scans(scores.scored & ~unseen & (study.group.codes >= 0) & ~np.isnan(z).all(axis=1))
    tables["deviation_summary"] = summary = summary_table(study, z, scores.flags, counted, options)
    methods = [*methods_of(norms.model), Methods(norms.method)]
    if counted.any():
        tables["deviation_groups"] = groups_table(study, summary, counted)
        as_z = replace(study, values=z, columns=norms.study.columns, covariates=norms.study.covariates)
        tables["deviation_regions"] = regions_table(as_z, counted, options.threshold)
        if tables["deviation_regions"].frame["p_value"].notna().any():
            methods.append(DIFFERENCE_METHODS)

    exclusions = [
        *study.exclusions_of(~scores.scored, "No z: a covariate is missing, or has a level that is unknown"),
        *study.exclusions_of(unseen, "In no normative group statistic: too few controls at its site"),
    ]
    notes = [*norms.notes, *_scan_notes(norms), *_untested_notes(tables.get("deviation_regions"))]
    try:
        model, brain_tables = whole_brain.whole_brain_tables(norms, counted)
        tables, methods = tables | brain_tables, [*methods, whole_brain.METHODS]
    except DesignError as error:
        model = norms.model
        notes.append(f"There are no whole-brain scores. {error}")
    for name in scores.beyond.columns[scores.beyond.any()]:
        rows, why = scores.beyond[name].to_numpy(), norms.model.why_no_z(name)
        low, high = norms.model.limits()[name]
        # A lone control at the edge widens the limits of every fold but the one that is without them.
        alone = rows & (low <= norms.study.numbers(name)) & (norms.study.numbers(name) <= high)
        for chosen, reason in (
            (rows & ~alone, why),
            (alone, f"{name} is too far from the other folds' controls'"),
        ):
            exclusions += study.exclusions_of(chosen, f"No z: {reason}")
            notes += [Caution(f"No z for {count(chosen.sum(), 'scan')}: {reason}.")] if chosen.any() else []
    if norms.gross.any():
        exclusions += _gross_exclusions(norms)
        where = listing(compress(norms.study.region_names, norms.gross.sum(axis=0)))
        notes.append(
            Caution(
                f"The fit statistics leave out {count(norms.gross.sum(), 'value')} in {where}, too "
                "far from the other controls' to be anatomy. Look for an error: exclusions.tsv says whose."
            )
        )
    unexplained = (
        f"In no normative summary or test: explained variance is not above {options.least_explained}"
    )
    for why, lacking in ((f"No z: {norms.why_left_out}", columns < 0), (unexplained, poor)):
        if names := list(compress(study.region_names, lacking)):
            exclusions += [Exclusion(why, region=name) for name in names]
            notes.append(f"{why} ({count(len(names), 'region')}: {listing(names)}).")
    return Result(tables, tuple(methods), tuple(notes), tuple(exclusions), figures_of(norms.model), model)


def _norms(study: Study, model: NormativeModel, options: Options, context: Context) -> Norms:
    if hasattr(model, "schema_"):
        return saved_norms(study, model, options.folds, context)
    if not (shortage := shortage_of_controls(study)):
        return own_norms(study, model, options.folds, context)
    model, note = stand_in(study, model, shortage)
    with warnings.catch_warnings():
        # The analysis has its own note of the regions that get no z.
        warnings.simplefilter("ignore", NeuroharmWarning)
        norms = saved_norms(study, model, options.folds, context)
    return norms._replace(notes=(note, *norms.notes))


def _gross_exclusions(norms: Norms) -> Iterator[Exclusion]:
    reason = "In no normative fit statistic: too far from the other controls' values to be anatomy"
    for region in np.flatnonzero(norms.gross.any(axis=0)):
        for entry in norms.study.exclusions_of(norms.gross[:, region], reason):
            yield replace(entry, region=norms.study.region_names[region])


def _in_columns(z: FloatArray, columns: IntArray) -> FloatArray:
    """Column -1 is empty."""
    if np.array_equal(columns, np.arange(z.shape[1])):
        return z
    chosen = z.take(columns, axis=1)
    chosen[:, columns < 0] = np.nan
    return chosen


def _poorly_explained(fit: pd.DataFrame, least: float | None) -> BoolArray:
    if least is None:
        return np.zeros(len(fit), dtype=bool)
    poor = ~(fit["explained_variance"].to_numpy() > least)
    if poor.all():
        raise DesignError(
            f"No region is known to have over {least:.0%} of its held-out controls' variance explained. "
            "Lower normative.least_explained, or leave it out."
        )
    return poor


def _scan_notes(norms: Norms) -> Iterator[str]:
    study, flags = norms.study, norms.scores.flags
    if unscored := int(np.sum(~norms.scores.scored)):
        yield Caution(
            f"No z for {count(unscored, 'scan')}: a covariate is missing, or has a level that no "
            "control behind the model had. Merge rare levels with --recode, or name others with --covariates."
        )
    if (unseen := flags["unseen_site"].to_numpy()).any():
        yield Caution(
            f"Site {listing(study.site[unseen].present)} ({count(unseen.sum(), 'scan')}) was scored as an "
            "unseen site, for want of controls there. Its z include the scanner's effect, so they have no "
            "p-value, and are flagged in deviation_summary.tsv and left out of the group statistics."
        )
    if unsized := int(np.sum(norms.scores.without_head_size & norms.scores.scored)):
        yield (
            f"In {count(unsized, 'scan')}, volumes and areas were scored without allowing for head size: "
            "eTIV is missing or implausible in the scan, or in over a quarter of its site's controls."
        )
    for name, beyond in norms.scores.beyond.items():
        if n := (flags[f"{name}_out_of_range"] & ~beyond).sum():
            yield (
                f"In {count(n, 'scan')}, {name} lies outside the range that the model was fitted to, but "
                "near it. The norms are extrapolated there, and deviation_summary.tsv flags those scans."
            )


def _untested_notes(regions: Table | None) -> Iterator[str]:
    if regions is not None:
        tested = regions.frame[~regions.frame["is_control"]].groupby("group")["p_value"].count()
        if (tested == 0).any():
            yield (
                f"Group {listing(tested.index[tested == 0])} was not tested region by region: that needs "
                "controls at the same sites, and covariates that overlap with theirs."
            )
