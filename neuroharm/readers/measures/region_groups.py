"""The user's own groups of regions."""

from dataclasses import replace
from pathlib import Path

from neuroharm.errors import DataError, count, listing
from neuroharm.readers.files.tables import read_tables
from neuroharm.regions.names import describe, key_of
from neuroharm.study import Study


def with_region_groups(study: Study, path: Path) -> Study:
    """A row may name a region, or a structure to mean both its sides. Unlisted regions keep their pairs."""
    table, groups = read_tables(path)[0], dict[str, str]()
    names, labels = table.find(("region", "name", "roi")), table.find(("group", "network", "lobe"))
    if len(table.names) > 1:
        rows: list[tuple] = [table.names[:2]] if names is None or labels is None else []
        rows += zip(table.text(names or 0), table.text(1 if labels is None else labels), strict=True)
        for name, group in filter(all, rows):
            if (earlier := groups.setdefault(key_of(describe(name).name), group)) != group:
                raise DataError(f"{path} puts {name} in two groups, {earlier} and {group}. A region has one.")
    spellings = {x: (x.name, x.name.removesuffix(f"_{x.measure}"), x.structure) for x in study.regions}
    found = {x: next(filter(None, map(groups.get, map(key_of, own))), None) for x, own in spellings.items()}
    unlisted = [region.name for region, group in found.items() if not group]
    if not any(found.values()):
        raise DataError(f"{path} needs the columns region and group, and names none of {listing(unlisted)}.")
    note = f"--region-groups leaves {count(len(unlisted), 'region')} in pairs: {listing(unlisted)}."
    regions = tuple(replace(region, group=group or region.group) for region, group in found.items())
    return replace(study, regions=regions).with_history(notes=[note] if unlisted else [])
