"""``--meta``: the site effects of several runs, as one meta-analysis."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from itertools import combinations

import numpy as np
import pandas as pd

from neuroharm.analyses.compare import tables
from neuroharm.analyses.compare.methods import META_METHODS
from neuroharm.analyses.compare.pooling import meta_columns
from neuroharm.plugin import FEWEST_DESCRIBED, Caution, DataError, Region, Result, Table, listing
from neuroharm.plugin.analysis import Pooled
from neuroharm.plugin.linear import measure_families
from neuroharm.plugin.report.wording import count, joined

_SAME_AS_META = ("d", "se", "ci_low", "ci_high", "p_value", "q_value")
# In standard errors, on average over the regions. Two different sites lie 1.1 or more apart.
_NEARLY_THE_SAME = 0.4


def pooled(runs: Mapping[str, Table]) -> Pooled:
    """``runs`` has each run's ``differences_sites``."""
    for run, table in runs.items():
        _check_table(run, table)
    runs = _one_way_round(runs)
    regions, sites = _regions(runs), _stacked(runs)
    names, frames = [region.name for region in regions], []
    pairs = {
        name: [" or ".join(_references(runs, name)), pair[1]]
        for table in runs.values()
        for name, pair in table.metadata["Pairs"].items()
    }
    for group, rows in sites.groupby("group", sort=False):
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
    sizes = sites.groupby(["group", "site"], sort=False)[["n", "n_controls"]].max()
    sizes = sizes.groupby("group", sort=False).sum()
    people = joined(
        f"{row.n:,} {pairs[name][1]} against {row.n_controls:,} {pairs[name][0]}"
        for name, row in sizes.iterrows()
        if row.min() >= FEWEST_DESCRIBED
    )
    overview = (
        f"the site effects of {count(sites['site'].nunique(), 'site')} ({people or 'with few people'}) in "
        f"{count(len(regions), 'region')}."
    )
    return Pooled(
        Result(written, (META_METHODS,), tuple(_notes(runs, len(regions)))),
        regions,
        f"A meta-analysis of {overview}",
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


def _one_way_round(runs: Mapping[str, Table]) -> dict[str, Table]:
    """The rows that have a d, with ``A vs B`` turned round where an earlier run has ``B vs A``."""
    turned, seen = {}, set[str]()
    for run, table in runs.items():
        frame, pairs = table.frame.dropna(subset="d").copy(), dict(table.metadata["Pairs"])
        for name, (reference, group) in list(pairs.items()):
            if name == f"{group} vs {reference}" and (reverse := f"{reference} vs {group}") in seen:
                own = frame["group"] == name
                frame.loc[own] = frame[own].assign(
                    group=reverse, d=-frame["d"], n=frame["n_controls"], n_controls=frame["n"]
                )
                pairs[reverse] = pairs.pop(name)[::-1]
        seen |= pairs.keys()
        turned[run] = replace(table, frame=frame, metadata={**table.metadata, "Pairs": pairs})
    return turned


def _references(runs: Mapping[str, Table], group: str) -> list[str]:
    """What the runs set ``group`` against."""
    pairs = (table.metadata["Pairs"] for table in runs.values())
    return list(dict.fromkeys(own[group][0] for own in pairs if group in own))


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
    _check_sites(runs)
    namesakes, frames = _namesakes(runs), []
    for run, table in runs.items():
        site = table.frame["site"]
        frames.append(table.frame.assign(site=site.mask(site.isin(namesakes), site + f" ({run})")))
    return pd.concat(frames, ignore_index=True)


def _namesakes(runs: Mapping[str, Table]) -> list[str]:
    seen = Counter(site for table in runs.values() for site in table.frame["site"].unique())
    return [site for site, n in seen.items() if n > 1]


def _check_sites(runs: Mapping[str, Table]) -> None:
    """One site in two runs has the same effects or, if it was run with other options, nearly the same."""
    stacked = pd.concat([table.frame.assign(run=run) for run, table in runs.items()])
    for group, rows in stacked.groupby("group"):
        wide = rows.pivot(index=["run", "site"], columns="region", values=["d", "se"])
        sizes = rows.groupby(["run", "site"])[["n", "n_controls"]].max().loc[wide.index].to_numpy()
        d, se = wide["d"].to_numpy(), wide["se"].to_numpy()
        for (a, (run, site)), (b, (other, namesake)) in combinations(enumerate(wide.index), 2):
            gaps = np.abs(d[a] - d[b]) / se[a]
            gaps = gaps[~np.isnan(gaps)]
            is_alike = site == namesake and (sizes[a] == sizes[b]).all()
            if run != other and len(gaps) and np.mean(gaps) < (_NEARLY_THE_SAME if is_alike else 1e-8):
                raise DataError(
                    f"{run} and {other} have the same effects for {group} at {site}. Give each site once. "
                    "If these are two sites, run one again with --recode site OLD=NEW."
                )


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
    # Where 1 is the patients in one run and the controls in another, the effects have opposite signs.
    references = {name for group in seen if " vs " not in group for name in _references(runs, group)}
    spellings = Counter(group.casefold() for group in seen)
    if unclear := [group for group in seen if group in references or spellings[group.casefold()] > 1]:
        raise DataError(
            f"The runs do not agree on the group {listing(unclear)}: it is spelt in two ways, or is the "
            "reference in only some. Give every site the same names with --recode group OLD=NEW."
        )


def _notes(runs: Mapping[str, Table], n_regions: int) -> Iterator[str]:
    if namesakes := _namesakes(runs):
        yield Caution(
            f"Several runs have a site named {joined(namesakes, most=4)}. Each counts as a site of its own, "
            "so check that no one is in two runs."
        )
    for group, n in Counter(
        name for table in runs.values() for name in table.frame["group"].unique()
    ).items():
        if len(references := _references(runs, group)) > 1:
            yield Caution(f"The runs set {group} against {joined(references)}, which are pooled as one.")
        if n < len(runs):
            yield f"Only {n} of the {len(runs)} runs can compare {group}."
    if partial := n_regions - len(set.intersection(*(set(table.frame["region"]) for table in runs.values()))):
        yield Caution(
            f"Some runs lack {count(partial, 'region')}. Each region is pooled over the sites that have it, "
            "which n_sites counts."
        )
    about = [table.metadata for table in runs.values()]
    # A site of one sex has nothing to adjust for.
    sex = {"sex"} if any("sex" in own["Covariates"] for own in about) else set()
    adjusted = Counter(
        joined(sorted({*own["Covariates"], *(sex if own.get("OneSex") else ())}, key=str.casefold))
        or "nothing"
        for own in about
    )
    if len(adjusted) > 1:
        ways = "; ".join(f"{count(n, 'run')} for {names}" for names, n in adjusted.items())
        yield Caution(f"The runs did not all adjust for the same covariates: {ways}.")
    if lacking := sum(table.metadata["QualityDiffers"] for table in runs.values()):
        yield Caution(
            f"In {count(lacking, 'run')} the groups differ in image quality, which the sites' d do not "
            "allow for. To allow for it, run every site with euler among --covariates."
        )
