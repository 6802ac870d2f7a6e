"""Simulated multi-site studies whose truth is known."""

from neuroharm.simulate.bids import write_bids
from neuroharm.simulate.cohorts import Cohort, Disease, simulate_frame, simulate_study

__all__ = ["Cohort", "Disease", "simulate_frame", "simulate_study", "write_bids"]
