"""On real controls: how often a namesake is noticed, and what the limits on age keep and cost."""

import harness  # isort: skip

import warnings
from itertools import permutations

import numpy as np

import neuroharm
from neuroharm.errors import DataError
from neuroharm.plugin import Factor
from neuroharm.readers.audit import usable
from neuroharm.stats.folds import deal_folds

_DRAWS, _FEWEST = 10, 10


def controls(name):
    return usable(neuroharm.load(harness.data_folder() / "tidy" / name)).controls()


def is_asked(model, scans):
    try:
        model.doubting().aligned(scans)
    except DataError:
        return True
    return False


def namesakes(name, study, plugin):
    """Half of each site trains. The other half comes under its own name, and under every other site's."""
    same, other, extremes = [], [], []
    for draw in range(_DRAWS):
        half = deal_folds(study.family, study.site.codes, 2, np.random.default_rng(draw)) == 0
        model, rest = neuroharm.create(plugin).fit(study.take(half)), study.take(~half)
        # As from a file, whose regions are its own.
        rest = rest.keep_regions(np.ones(len(rest.regions), dtype=bool))
        sites = {site: rest.take(rest.site.is_in(site)) for site in model.sites_}
        sites = {site: scans for site, scans in sites.items() if len(scans) >= _FEWEST}
        same += [is_asked(model, scans) for scans in sites.values()]
        for site, namesake in permutations(sites, 2) if draw == 0 else ():
            renamed = sites[site].with_columns(site=Factor.constant(namesake, len(sites[site])))
            other.append(is_asked(model, renamed))
            extremes.append(np.mean(np.abs(model.z(renamed)) > 1.96) if plugin == "gp" else np.nan)
    other, harmful = np.array(other), np.array(extremes) > 0.15
    print(
        f"{name}, {plugin}: asks about {sum(same)} of {len(same)} true sites and {other.sum()} of "
        f"{len(other)} namesakes; of those with over 15% of z extreme, {other[harmful].sum()} of "
        f"{harmful.sum()}"
    )


def beyond_the_ages(study, low=18, high=30):
    """Norms of young adults, and hippocampi shrunk by 40% at ages up to the limit."""
    age = study.numbers("age")
    model = neuroharm.create("gp").fit(study.take((age >= low) & (age <= high)))
    column = study.region_names.index("Left-Hippocampus")
    values = study.values.copy()
    values[:, column] *= 0.6
    for start, stop in ((low, high), (high, model.limits()["age"][1])):
        rows = (age > start) & (age <= stop) & study.site.is_in(*model.sites_)
        healthy, atrophied = model.z(study.take(rows)), model.z(study.with_values(values).take(rows))
        print(
            f"Ages {start:.0f} to {stop:.0f} ({rows.sum()} people): healthy z has mean "
            f"{np.nanmean(healthy):.2f} and SD {np.nanstd(healthy):.2f}; atrophy has z "
            f"{np.nanmean(atrophied[:, column]):.1f}"
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for table in ("abide1.tsv", "fcon1000.tsv"):
        for method in ("gp", "sequential"):
            namesakes(table, controls(table), method)
    beyond_the_ages(controls("fcon1000.tsv"))
