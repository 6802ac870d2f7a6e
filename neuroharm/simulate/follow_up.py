"""Repeat visits: when people come back, and how their deviations from the norm move in between."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from neuroharm.errors import UsageError
from neuroharm.study import FloatArray

_NOISE_SPREAD = 0.5
"""The SD, over regions, of the log of the noise's share."""


@dataclass(frozen=True)
class FollowUp:
    """A cohort's visits. A person's deviation has a stable part, a part that drifts, and noise."""

    visits: int = 2
    interval: tuple[float, float] = (1.0, 2.0)
    """The least and most years between two visits. Their logarithm is uniform."""
    dropout: float = 0.0
    """The chance of leaving the study after each visit."""
    noise: float = 0.1
    """Noise as a share of the variance between people, in the median region."""
    drift: float = 0.2
    """The share of the rest that drifts."""
    drift_years: float = 10.0
    """The time in which the drifting part's correlation falls to 1/e."""
    rate_sd: float = 0.0
    """The SD of people's own steady rates of change, in percent a year."""
    moved_to: str | None = None
    """Another site, whose scanner takes the later visits of ``moved_share`` of the people."""
    moved_share: float = 1.0

    def __post_init__(self) -> None:
        if self.visits < 1 or not 0 < self.interval[0] <= self.interval[1] or self.drift_years <= 0:
            raise UsageError("FollowUp needs one visit or more, and times above zero with the least first.")
        if not all(0 <= share <= 1 for share in (self.dropout, self.noise, self.drift, self.moved_share)):
            raise UsageError("FollowUp's dropout, noise, drift and moved_share lie between 0 and 1.")

    def schedule(self, n: int, site: str, rng: np.random.Generator) -> pd.DataFrame:
        """A row for each of ``n`` people at each visit: ``person``, ``years``, ``site`` and ``attended``."""
        gaps = np.exp(rng.uniform(np.log(self.interval[0]), np.log(self.interval[1]), (n, self.visits)))
        left = rng.random((n, self.visits)) < self.dropout
        is_later = np.arange(self.visits) > 0
        moved = (rng.random((n, 1)) < self.moved_share) & is_later
        return pd.DataFrame(
            {
                "person": np.repeat(np.arange(n), self.visits),
                "session_id": [f"ses-{visit + 1}" for visit in range(self.visits)] * n,
                "years": np.cumsum(gaps * is_later, axis=1).round(3).ravel(),
                "site": np.where(moved, self.moved_to or site, site).ravel(),
                "attended": np.cumsum(left & is_later, axis=1).ravel() == 0,
            }
        )

    def deviations(
        self, schedule: pd.DataFrame, names: Sequence[str], stable: FloatArray, draw: Callable[[], FloatArray]
    ) -> FloatArray:
        """Scans x regions of variance 1. ``stable`` and each ``draw()`` are people x regions of the same."""
        noise = np.minimum(self.noise * np.exp(_NOISE_SPREAD * _by_name(names)), 1.0)
        years, site = (schedule[name].to_numpy().reshape(-1, self.visits) for name in ("years", "site"))
        # No two scanners see a person alike, and that is taken to be as large as the noise.
        drifting, at_home, elsewhere, scans = draw(), draw(), draw(), []
        for visit in range(self.visits):
            kept = np.exp((years[:, [max(visit - 1, 0)]] - years[:, [visit]]) / self.drift_years)
            drifting = kept * drifting + np.sqrt(1 - kept**2) * draw()
            lasting = np.sqrt(1 - self.drift) * stable + np.sqrt(self.drift) * drifting
            scanner = np.where(site[:, [visit]] == site[:, [0]], at_home, elsewhere)
            signal = np.sqrt(1 - noise) * lasting + np.sqrt(noise) * scanner
            scans.append(np.sqrt(1 - noise) * signal + np.sqrt(noise) * draw())
        return np.stack(scans, axis=1).reshape(-1, len(names))


def _by_name(names: Sequence[str]) -> FloatArray:
    """A standard normal number for each region, the same in every study."""
    return np.array([np.random.default_rng(zlib.crc32(name.encode())).standard_normal() for name in names])
