"""The choice of scans, folds, robust scale and sums over missing cells, as the built-ins use them."""

from neuroharm.stats.arrays import by_region, column_means, ratio, region_blocks, row_blocks
from neuroharm.stats.folds import deal_folds, shuffled_ranks, strata_of
from neuroharm.stats.gross import gross_cells
from neuroharm.stats.robust import median, robust_sd, robust_z
from neuroharm.stats.whole_brain import WholeBrain
from neuroharm.study.rules import column_named, matching
from neuroharm.study.selection import Selection, has_unknown_level, levels_of, people_at_site, scans_only
