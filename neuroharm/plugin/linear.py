"""Design matrices and the linear model, as the built-in methods and analyses use them."""

from neuroharm.stats.arrays import missing_patterns
from neuroharm.stats.design import CovariateCoder, Design, has_ages, indicators, visit_weights
from neuroharm.stats.differences import group_differences
from neuroharm.stats.inference import Estimate, last_slope, q_values
from neuroharm.stats.linear import LinearModel, NormalEquations, least_squares
