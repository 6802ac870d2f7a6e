"""Sizes far above real use, past which reading stops at once."""

from neuroharm.errors import DataError

MOST_TABLE_BYTES = 1 << 30
MOST_SMALL_FILE_BYTES = 8 << 20
"""For a stats file, a sidecar or one person's table."""
MOST_SCANS, MOST_COLUMNS, MOST_CELLS = 1_000_000, 200_000, 200_000_000


def check(label: object, count: int, most: int, what: str = "bytes") -> None:
    if count > most:
        raise DataError(f"{label} has {count:,} {what}, over the limit of {most:,}. Check it, or split it.")


def check_shape(label: object, scans: int, columns: int = 1) -> None:
    check(label, scans, MOST_SCANS, "scans")
    check(label, columns, MOST_COLUMNS, "columns")
    check(label, scans * columns, MOST_CELLS, "values")
