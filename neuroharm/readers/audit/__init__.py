"""What to know of a study before fitting: ``usable`` gives the usable part, ``audit`` its tables."""

from neuroharm.readers.audit.summary import audit
from neuroharm.study.usability import usable

__all__ = ["audit", "usable"]
