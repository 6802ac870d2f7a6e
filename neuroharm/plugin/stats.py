"""Folds, robust scale and sums over arrays with missing cells, as the built-ins use them."""

from neuroharm.stats.arrays import constant_cells, region_blocks, row_blocks, site_sums
from neuroharm.stats.folds import deal_folds, shuffled_ranks, strata_of
from neuroharm.stats.robust import median, robust_sd
