"""DataFrames as fitted models read them."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace

import pandas as pd

from neuroharm.errors import NeuroharmWarning, listing
from neuroharm.readers.assembly import assemble
from neuroharm.readers.dialects.headings import headings_of
from neuroharm.readers.dialects.region_columns import recognised
from neuroharm.readers.files.table import RawTable
from neuroharm.readers.headers import role_of
from neuroharm.readers.layouts.inputs import FRAME_NAME, open_input
from neuroharm.readers.ledger import Ledger
from neuroharm.readers.measures.choice import choose_regions
from neuroharm.readers.options import ReadOptions, for_regions
from neuroharm.regions.names import describe, key_of
from neuroharm.study import Study
from neuroharm.study.roles import Roles

REGIONS = "neuroharm_regions"
"""The entry of ``DataFrame.attrs`` that names the regions, split by tabs: pandas would copy a list often."""


def read_by_roles(
    frame: pd.DataFrame, roles: Roles, covariates: Iterable[str], measured: bool, regions: Iterable = ()
) -> Study:
    """``frame`` as a study, with a model's ``regions`` if ``measured``. ``roles`` are read as before."""
    options = for_regions(ReadOptions(covariates=list(covariates)), regions)
    # New scans need not have every group that the training scans had, so no option's demand is enforced.
    opened = open_input(frame, Ledger(ReadOptions(), demands={}))
    for column, reading in roles.items():
        if opened.tables[0].named(column) is not None:
            own = {name: value for name, value in reading.items() if value}
            own["recode"] = options.recode | ({column: own["recode"]} if "recode" in own else {})
            options = replace(options, **own)
    study = assemble(replace(opened, ledger=replace(opened.ledger, options=options)), FRAME_NAME, measured)
    assert study is not None
    return study


def feature_columns(frame: pd.DataFrame) -> list[str]:
    """The columns that are regions or, if no name says so, all numbers that do not describe the scans."""
    table = RawTable.of_frame(frame, "X")
    numeric = {str(name).strip() for name in frame.infer_objects().select_dtypes("number")}
    chosen = numbers = [name for name in table.names if name in numeric and not role_of(key_of(name))]
    if marked := set(frame.attrs.get(REGIONS, "").split("\t")).intersection(table.names) - {""}:
        chosen = [name for name in table.names if name in marked]
    elif recognised(table, headings_of(table), guess=False):
        chosen = [table.names[offer.column] for offer in choose_regions([table], Ledger(ReadOptions()))[0]]
    elif columns := recognised(table, headings_of(table), guess=True):
        chosen = [table.names[column] for column in columns]
    if others := sorted(set(numbers) - set(chosen)):
        said = f"These columns are not among the regions, so they are not features: {listing(others)}."
        remedy = "To use them, give an array, or a Study from neuroharm.load(X, regions=[...])."
        warnings.warn(f"{said} {remedy}", NeuroharmWarning, stacklevel=3)
    return chosen


def translated(frame: pd.DataFrame, names: Sequence[str]) -> tuple[list[str], list[float]]:
    """What reading ``frame`` would call these columns, and the factors that would convert their units."""
    table = RawTable.of_frame(frame[:0], "X")
    found = dict(zip(table.names, headings_of(table), strict=True))
    return [x if describe(x).atlas else found[x].region.name for x in names], [found[x].factor for x in names]
