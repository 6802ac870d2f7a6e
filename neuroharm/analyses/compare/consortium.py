"""``--meta``: the site effects of several runs, as one meta-analysis."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import asdict

import numpy as np
import pandas as pd

from neuroharm.analyses.compare import tables
from neuroharm.analyses.compare.methods import META_METHODS
from neuroharm.analyses.compare.pooling import meta_columns
from neuroharm.plugin import Caution, DataError, Region, Result, Table, listing
from neuroharm.plugin.analysis import Pooled
from neuroharm.plugin.linear import measure_families
from neuroharm.plugin.report.wording import count, joined

_SAME_AS_META = ("d", "se", "ci_low", "ci_high", "p_value", "q_value")


def pooled(runs: Mapping[str, Table]) -> Pooled:
    """``runs`` has each run's ``differences_sites``."""
    for run, table in runs.items():
        _check_table(run, table)
    regions, sites = _regions(runs), _stacked(runs)
    names, frames = [region.name for region in regions], []
    pairs = {name: pair for table in runs.values() for name, pair in table.metadata["Pairs"].items()}
    for group, rows in sites.groupby("group", sort=False):
        rows = rows.dropna(subset="d")
        wide = rows.pivot(index="site", columns="region", values=["d", "se", "n", "n_controls"])
        d, se, n, n_controls = (
            wide[key].reindex(columns=names).to_numpy(float) for key in ("d", "se", "n", "n_controls")
        )
        meta = meta_columns(d, se, measure_families(regions))
        counts = {
            "n": np.nansum(n, axis=0).astype(int),
            "n_controls": np.nansum(n_controls, axis=0).astype(int),
        }
        same = {name: meta[f"meta_{name}"] for name in _SAME_AS_META}
        frames.append(tables.leading_columns(group, regions).assign(**counts, **same).join(meta))
    first = next(iter(runs.values())).metadata
    metadata = {
        **first,
        "Pairs": pairs,
        "Runs": len(runs),
        "Flagged": 0,
        "Regions": list(map(asdict, regions)),
    }
    written = tables.tables_of({"differences": frames, "differences_sites": [sites]}, metadata)
    sizes = written["differences"].frame.groupby("group", sort=False)[["n", "n_controls"]].max()
    people = joined(
        f"{row.n:,} {pairs[name][1]} against {row.n_controls:,} {pairs[name][0]}"
        for name, row in sizes.iterrows()
    )
    overview = (
        f"the site effects of {count(sites['site'].nunique(), 'site')} ({people}) in "
        f"{count(len(regions), 'region')}."
    )
    return Pooled(
        Result(written, (META_METHODS,), tuple(_notes(runs))), regions, f"A meta-analysis of {overview}"
    )


def _check_table(run: str, table: Table) -> None:
    frame, numbers = table.frame, ["n", "n_controls", "d", "se"]
    if not (
        {"group", "region", "site"} <= set(frame)
        and set(numbers) <= set(frame.select_dtypes("number"))
        and {"Pairs", "Covariates", "QualityDiffers", "Regions"} <= table.metadata.keys()
        and set(frame["group"]) <= table.metadata["Pairs"].keys()
        and (frame["se"] > 0).eq(np.isfinite(frame["d"])).all()
        and not frame.duplicated(["group", "region", "site"]).any()
    ):
        raise DataError(
            f"{run} is not a differences_sites table as neuroharm wrote it. Ask that site for the .tsv and "
            ".json files again, unedited."
        )
    if frame["d"].isna().all():
        raise DataError(f"{run} has no site with enough people in both groups. Leave it out.")


def _regions(runs: Mapping[str, Table]) -> tuple[Region, ...]:
    found: dict[str, tuple[Region, str]] = {}
    for run, table in runs.items():
        if not table.metadata.get("Regions"):
            raise DataError(f"{run} is a study of voxel maps, and --meta pools regions.")
        for region in (Region(**fields) for fields in table.metadata["Regions"]):
            known, owner = found.setdefault(region.name, (region, run))
            if known.atlas != region.atlas:
                raise DataError(
                    f"{region.name} is from the {known.atlas} atlas in {owner} and from {region.atlas} in "
                    f"{run}: the same name, but not the same region. Run every site with one --atlas."
                )
    return tuple(region for region, _ in found.values())


def _stacked(runs: Mapping[str, Table]) -> pd.DataFrame:
    """Every run's rows, under names that tell their sites apart."""
    _check_groups(runs)
    namesakes = Counter(site for table in runs.values() for site in table.frame["site"].unique())
    seen: dict[bytes, str] = {}
    frames = []
    for run, table in runs.items():
        for (group, site), rows in table.frame.dropna(subset="d").groupby(["group", "site"]):
            other = seen.setdefault(rows.sort_values("region")["d"].round(9).to_numpy().tobytes(), run)
            if other != run:
                raise DataError(
                    f"{other} and {run} have the same effects for {group} at {site}. Give each site once."
                )
        site = table.frame["site"]
        frames.append(table.frame.assign(site=site.where(site.map(namesakes) == 1, site + f" ({run})")))
    return pd.concat(frames, ignore_index=True)


def _check_groups(runs: Mapping[str, Table]) -> None:
    """Sites that call one disease by different names would each be pooled with nobody."""
    groups = {run: set(table.frame["group"]) for run, table in runs.items()}
    seen = Counter(group for own in groups.values() for group in own)
    for run, own in groups.items():
        if len(runs) > 1 and all(seen[group] == 1 for group in own):
            raise DataError(
                f"{run} has the group {listing(sorted(own))}, which no other run has "
                f"({listing(sorted(seen.keys() - own))}). Run that site again with --recode group OLD=NEW, "
                "or leave it out."
            )


def _notes(runs: Mapping[str, Table]) -> Iterator[str]:
    adjusted = Counter(joined(table.metadata["Covariates"]) or "nothing" for table in runs.values())
    if len(adjusted) > 1:
        ways = "; ".join(f"{count(n, 'run')} for {names}" for names, n in adjusted.items())
        yield Caution(f"The runs did not all adjust for the same covariates: {ways}.")
    if lacking := sum(table.metadata["QualityDiffers"] for table in runs.values()):
        yield Caution(
            f"In {count(lacking, 'run')} the groups differ in image quality, which the sites' d do not "
            "allow for. To allow for it, run every site with euler among --covariates."
        )
