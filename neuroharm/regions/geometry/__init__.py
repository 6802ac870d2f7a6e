"""Where each region lies: on the cortical surface, in MNI space, or in a user's own atlas."""

from neuroharm.regions.geometry.placement import Layer, Placement, place
from neuroharm.regions.geometry.user_atlas import UserAtlas

__all__ = ["Layer", "Placement", "UserAtlas", "place"]
