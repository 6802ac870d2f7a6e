"""What keeps a few grossly wrong values from moving a fit."""

from neuroharm_plugins.gp.arrays import Array

_FULL_TRUST_SDS = 2.7


def trust(squared_z: Array) -> Array:
    """A value's weight. It falls as z⁻⁴, so a far value's pull on both mean and variance goes to zero."""
    ratio = _FULL_TRUST_SDS**2 / squared_z.clip(min=_FULL_TRUST_SDS**2)
    return ratio * ratio
