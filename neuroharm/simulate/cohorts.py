"""Draws people: ageing, sex, head size, correlated hemispheres, site effects and planted diseases."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from neuroharm.errors import UsageError, suggestion
from neuroharm.regions.names import describe_regions
from neuroharm.regions.region import Region
from neuroharm.simulate.anatomy import Anatomy, region_names
from neuroharm.study import Factor, FloatArray, Study

_TYPICAL_HEAD = 1.5e6
# Shares of a region's variance: common to the brain, to its left/right pair, and its own.
_BRAIN, _PAIR, _OWN = 0.1, 0.5, 0.4


@dataclass(frozen=True)
class Disease:
    name: str
    effects: Mapping[str, float]
    """Shifts in standard deviations, by structure (``Hippocampus``: both sides) or by region name."""
    share: float = 1.0
    """The share of patients who have these shifts."""


@dataclass(frozen=True)
class Cohort:
    """``n`` people of one site: controls, or patients with ``disease``."""

    site: str
    n: int
    disease: Disease | None = None
    ages: tuple[float, float] = (20.0, 75.0)
    male_share: float = 0.5


def simulate_frame(
    cohorts: Sequence[Cohort],
    *,
    regions: Sequence[str] | int | None = None,
    site_shift: float = 0.5,
    site_scale: float = 0.1,
    seed: int = 0,
) -> pd.DataFrame:
    """A tidy table: ``participant_id``, ``site``, ``group``, ``age``, ``sex``, ``eTIV``, then regions.

    ``regions`` gives names or a number of them; the default is aseg and Desikan-Killiany volumes.
    ``site_shift`` is the SD of site offsets, in within-site SDs, and ``site_scale`` the SD of the log of
    each site's noise. Site effects depend on the site's name alone, so another seed draws new people
    from the same sites.
    """
    described = describe_regions(_names(regions))
    anatomy, rng = Anatomy.of(described), np.random.default_rng(seed)
    frames = []
    for cohort in cohorts:
        people = _people(cohort, rng)
        site_rng = np.random.default_rng(zlib.crc32(cohort.site.encode()))
        shift, log_scale = site_rng.standard_normal((2, len(described)))
        z = _correlated_noise(cohort.n, described, rng) + _planted(cohort, described, rng)
        deviation = anatomy.spread * (z * np.exp(site_scale * log_scale) + site_shift * shift)
        values = np.exp(_expected_log(people, anatomy) + deviation)
        frames.append(pd.concat([people, pd.DataFrame(values, columns=[r.name for r in described])], axis=1))
    frame = pd.concat(frames, ignore_index=True)
    ids = pd.Series([f"sub-{number:04}" for number in range(1, len(frame) + 1)], name="participant_id")
    return pd.concat([ids, frame], axis=1)


def simulate_study(cohorts: Sequence[Cohort], **options: Any) -> Study:
    """:func:`simulate_frame` as a ``Study``."""
    frame = simulate_frame(cohorts, **options)
    first_region = frame.columns.get_loc("eTIV") + 1
    measures = frame.iloc[:, first_region:]
    return Study.build(measures.to_numpy(), list(measures), frame.iloc[:, :first_region])


def _names(regions: Sequence[str] | int | None) -> Sequence[str]:
    if isinstance(regions, int):
        further = [f"{side}_parcel{index}_volume" for index in range(regions) for side in ("lh", "rh")]
        return [*region_names(), *further][:regions]
    return region_names() if regions is None else regions


def _people(cohort: Cohort, rng: np.random.Generator) -> pd.DataFrame:
    male = rng.random(cohort.n) < cohort.male_share
    head = _TYPICAL_HEAD * np.exp(np.where(male, 0.06, -0.06) + rng.normal(0, 0.075, cohort.n))
    return pd.DataFrame(
        {
            "site": cohort.site,
            "group": cohort.disease.name if cohort.disease else "control",
            "age": rng.uniform(*cohort.ages, cohort.n).round(1),
            "sex": np.where(male, "M", "F"),
            "eTIV": head.round(),
        }
    )


def _expected_log(people: pd.DataFrame, anatomy: Anatomy) -> FloatArray:
    decades = (people["age"].to_numpy() - 25) / 10
    ageing = 0.6 * decades + 0.08 * decades**2
    head = np.log(people["eTIV"].to_numpy() / _TYPICAL_HEAD)
    sex = np.where(people["sex"] == "M", 0.1, -0.1)
    return (
        anatomy.typical
        + np.outer(ageing, anatomy.change_per_decade)
        + np.outer(head, anatomy.head_exponent)
        + np.outer(sex, anatomy.spread)
    )


def _correlated_noise(n: int, regions: tuple[Region, ...], rng: np.random.Generator) -> FloatArray:
    pairs = Factor.of(region.group for region in regions)
    return (
        np.sqrt(_BRAIN) * rng.standard_normal((n, 1))
        + np.sqrt(_PAIR) * rng.standard_normal((n, len(pairs.levels)))[:, pairs.codes]
        + np.sqrt(_OWN) * rng.standard_normal((n, len(regions)))
    )


def _planted(cohort: Cohort, regions: tuple[Region, ...], rng: np.random.Generator) -> FloatArray:
    shifts = np.zeros(len(regions))
    if cohort.disease is None:
        return shifts
    for name, shift in cohort.disease.effects.items():
        hit = [name in (region.name, region.structure) for region in regions]
        if not any(hit):
            known = {region.structure for region in regions}
            raise UsageError(
                f"{cohort.disease.name} cannot be planted in {name!r}. {suggestion(name, known)}"
            )
        shifts[hit] += shift
    return np.outer(rng.random(cohort.n) < cohort.disease.share, shifts)
