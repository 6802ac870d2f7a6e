"""statsmodels' mixed model, on the design that the change analysis uses."""

import warnings

import numpy as np
from statsmodels.regression.mixed_linear_model import MixedLM

from neuroharm.analyses.change.rates import Rates
from neuroharm.analyses.change.timing import years_followed
from neuroharm.plugin.repeats import repeated


def rates_of(study):
    return Rates(study, years_followed(study, repeated(study, np.ones(len(study), dtype=bool))), "year")


def mixed_model(rates, region, **fitting):
    """The patients' difference in rate and its standard error, with a random level and rate, by REML."""
    order, design, applies = rates.design(rates.study, rates.rows, ~rates.study.is_control)
    fixed = np.hstack([design.levels, design.years[:, None] * design.rates])[:, applies[:, region]]
    random = np.column_stack([np.ones(len(order)), design.years])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        fit = MixedLM(rates.values[order, region], fixed, design.person, random).fit(**fitting)
    return fit.fe_params[-1], fit.bse_fe[-1], fit.converged
