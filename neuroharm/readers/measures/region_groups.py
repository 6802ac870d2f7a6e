"""The user's own groups of regions."""

from dataclasses import replace
from pathlib import Path

from neuroharm.errors import DataError, count, listing
from neuroharm.readers.files.tables import read_tables
from neuroharm.regions.names import describe, key_of
from neuroharm.study import Study


def with_region_groups(study: Study, path: Path) -> Study:
    """A row may name a region, or a structure to mean both its sides. Unlisted regions keep their pairs."""
    table = read_tables(path)[0]
    if len(table.names) < 2:
        raise DataError(f"{path} needs two columns, region and group, but has only {listing(table.names)}.")
    region_column = table.find(("region", "name", "roi"))
    group_column = table.find(("group", "network", "lobe"))
    is_headed = region_column is not None and group_column is not None
    columns = (region_column or 0, 1 if group_column is None else group_column)
    rows = list(zip(*(table.text(column).labels for column in columns), strict=True))
    groups: dict[str, str] = {}
    for name, group in rows if is_headed else [(table.names[0], table.names[1]), *rows]:
        if name and group and groups.setdefault(key_of(describe(name).name), group) != group:
            earlier = groups[key_of(describe(name).name)]
            raise DataError(f"{path} puts {name} in two groups, {earlier} and {group}. A region has one.")

    regions, unlisted = [], []
    for region in study.regions:
        spellings = (region.name, region.name.removesuffix(f"_{region.measure}"), region.structure)
        group = next((groups[key] for key in map(key_of, spellings) if key in groups), None)
        regions.append(replace(region, group=group or region.group))
        unlisted += [] if group else [region.name]
    if len(unlisted) == len(regions):
        raise DataError(
            f"{path} names none of the regions ({listing(unlisted)}). It needs the columns region and group."
        )
    note = (
        f"--region-groups leaves {count(len(unlisted), 'region')} in left/right pairs: {listing(unlisted)}."
    )
    return replace(study, regions=tuple(regions)).with_history(notes=[note] if unlisted else [])
