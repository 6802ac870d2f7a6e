"""Simulated multi-site studies whose truth is known."""

from neuroharm.simulate.bids import write_bids
from neuroharm.simulate.cohorts import Cohort, Disease, simulate_frame, simulate_study
from neuroharm.simulate.follow_up import FollowUp
from neuroharm.simulate.images import Lesion, simulate_images, write_images

__all__ = [
    "Cohort",
    "Disease",
    "FollowUp",
    "Lesion",
    "simulate_frame",
    "simulate_images",
    "simulate_study",
    "write_bids",
    "write_images",
]
