"""Tables that list an image for each scan, in place of regions."""

from pathlib import Path

from neuroharm.errors import DataError
from neuroharm.readers.dialects.region_columns import region_columns
from neuroharm.readers.files.table import RawTable
from neuroharm.readers.headers import HEADINGS
from neuroharm.readers.options import ReadOptions
from neuroharm.readers.people.fields import Link


def lists_images(table: RawTable, options: ReadOptions) -> bool:
    column = table.find(HEADINGS.image)
    if column is not None and any(path.endswith((".nii", ".nii.gz")) for path in table.text(column).levels):
        return bool(options.mask or options.image_pattern) or not region_columns(table, options)
    if options.mask or options.image_pattern:
        raise DataError(f"{table.label} has no 'image' column of NIfTI paths. Add one, or give their folder.")
    return False


def image_paths(link: Link, table_path: Path | None, faults: dict[int, str]) -> list[Path]:
    """Relative paths start at the table. A scan whose image is not there is added to ``faults``."""
    folder = table_path.parent if table_path else Path()
    column = link.table.find(HEADINGS.image) or 0
    paths = [folder / (x or "") for x in link.table.text(column, link.rows_for(column))]
    for scan, path in enumerate(paths):
        if not path.is_file() or not path.stat().st_size:
            faults.setdefault(scan, "its image is missing, empty or a dangling link")
    return paths
