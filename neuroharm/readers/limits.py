"""Sizes far above real use, past which reading stops at once."""

from neuroharm.errors import DataError

MOST_TABLE_BYTES = 1 << 30
MOST_SMALL_FILE_BYTES = 8 << 20
"""For a stats file, a sidecar or one person's table."""
MOST_SCANS = 1_000_000
MOST_COLUMNS = 200_000
MOST_CELLS = 200_000_000


def check_bytes(label: object, size: int, most: int) -> None:
    if size > most:
        raise DataError(f"{label} holds {size:,} bytes, over the limit of {most:,}. Is it the right file?")


def check_shape(label: object, scans: int, columns: int) -> None:
    for count, most, what in (
        (scans, MOST_SCANS, "scans"),
        (columns, MOST_COLUMNS, "columns"),
        (scans * columns, MOST_CELLS, "values"),
    ):
        if count > most:
            raise DataError(f"{label} has {count:,} {what}, over the limit of {most:,}. Split it.")
