"""Design matrices, the linear model and its tests, as the built-in methods and analyses use them."""

from neuroharm.stats.arrays import constant_cells, missing_patterns, site_sums
from neuroharm.stats.design import CovariateCoder, Design, has_ages, indicators, site_slopes, visit_weights
from neuroharm.stats.differences import (
    DIFFERENCE_METHODS,
    difference_methods,
    group_differences,
    measure_families,
    regional_models,
    regional_slopes,
)
from neuroharm.stats.growth import Growth, GrowthDesign, linear_growth
from neuroharm.stats.inference import Estimate, inflation, last_slope, leverages, q_values
from neuroharm.stats.linear import LinearModel, NormalEquations, least_squares
from neuroharm.stats.margins import LOGISTIC, SQUARED_HINGE, Loss, descend, ridge_path
from neuroharm.stats.quality import with_quality
from neuroharm.stats.repeats import (
    aliased_with_time,
    design_effects,
    follow_up_years,
    has_travelled,
    within_people,
)
from neuroharm.stats.splines import SplineCoder
