"""Splits regions into blocks, so that voxels and biobanks need only small temporary arrays."""

_CELLS = 50_000
# With fewer regions than this, a product with the scans' features spends its time fetching them.
_FEWEST_REGIONS = 16


def region_blocks(n_regions: int, n_scans: int) -> list[slice]:
    size = max(_CELLS // max(n_scans, 50), _FEWEST_REGIONS)
    return [slice(start, start + size) for start in range(0, n_regions, size)]
