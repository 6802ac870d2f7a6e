"""Draws people: ageing, sex, head size, correlated hemispheres, sites, families and planted diseases."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from neuroharm.errors import UsageError, suggestion
from neuroharm.regions.names import describe_regions
from neuroharm.regions.region import Region
from neuroharm.simulate.anatomy import Anatomy, region_names
from neuroharm.simulate.follow_up import FollowUp
from neuroharm.study import Factor, FloatArray, Study

_TYPICAL_HEAD = 1.5e6
# Shares of a region's variance: common to the brain, to its left/right pair, and its own.
_BRAIN, _PAIR, _OWN = 0.1, 0.5, 0.4
_SHARED_BY_RELATIVES = 0.5


@dataclass(frozen=True)
class Disease:
    name: str
    effects: Mapping[str, float] = field(default_factory=dict)
    """Shifts in standard deviations, by structure (``Hippocampus``: both sides) or by region name."""
    share: float = 1.0
    """The share of patients who have these shifts and rates."""
    rates: Mapping[str, float] = field(default_factory=dict)
    """Change from the first visit on, beyond ageing, in percent a year. The keys are as in ``effects``."""


@dataclass(frozen=True)
class Cohort:
    """``n`` people of one site: controls, or patients with ``disease``."""

    site: str
    n: int
    disease: Disease | None = None
    ages: tuple[float, float] = (20.0, 75.0)
    male_share: float = 0.5
    follow_up: FollowUp | None = None
    """Without it, each person has one scan."""
    family_size: int = 1
    """Relatives share half of the variance of everything but their site, covariates and disease."""


def simulate_frame(
    cohorts: Sequence[Cohort],
    *,
    regions: Sequence[str] | int | None = None,
    site_shift: float = 0.5,
    site_scale: float = 0.1,
    seed: int = 0,
) -> pd.DataFrame:
    """A tidy table: ``participant_id``, ``site``, ``group``, ``age``, ``sex``, ``eTIV``, then regions.

    It also has ``session_id`` if a cohort has a follow-up, and ``family_id`` if one has relatives.
    ``regions`` gives names or a number of them; the default is aseg and Desikan-Killiany volumes.
    ``site_shift`` is the SD of site offsets, in within-site SDs, and ``site_scale`` the SD of the log of
    each site's noise. Site effects depend on the site's name alone, so another seed draws new people
    from the same sites.
    """
    described = describe_regions(_names(regions))
    anatomy, rng = Anatomy.of(described), np.random.default_rng(seed)
    frames, before = [], 0
    for cohort in cohorts:
        scans, z, log_change = _scans(cohort, described, rng)
        sites = Factor.of(scans["site"])
        effects = [_site_effects(site, len(described)) for site in sites.levels]
        shift, log_scale = np.reshape(effects, (-1, 2, len(described)))[sites.codes].swapaxes(0, 1)
        deviation = anatomy.spread * (z * np.exp(site_scale * log_scale) + site_shift * shift)
        values = np.exp(_expected_log(scans, anatomy) + deviation + log_change)
        person, family = before + scans.index + 1, before + scans.index // cohort.family_size + 1
        scans["participant_id"] = person.map("sub-{:04}".format).astype(str)
        scans["family_id"] = family.map("fam-{:04}".format).astype(str)
        scans = scans.reset_index(drop=True)[_leading_columns(cohorts)]
        frames.append(pd.concat([scans, pd.DataFrame(values, columns=[r.name for r in described])], axis=1))
        before += cohort.n
    return pd.concat(frames, ignore_index=True)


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


def _leading_columns(cohorts: Sequence[Cohort]) -> list[str]:
    session = ["session_id"] * any(cohort.follow_up for cohort in cohorts)
    family = ["family_id"] * any(cohort.family_size > 1 for cohort in cohorts)
    return ["participant_id", *session, "site", "group", "age", "sex", *family, "eTIV"]


def _site_effects(site: str, n_regions: int) -> FloatArray:
    return np.random.default_rng(zlib.crc32(site.encode())).standard_normal((2, n_regions))


def _scans(
    cohort: Cohort, regions: tuple[Region, ...], rng: np.random.Generator
) -> tuple[pd.DataFrame, FloatArray, FloatArray | float]:
    """The scans, indexed by person; their z; and the log of their change at steady rates."""

    def draw() -> FloatArray:
        own = _correlated_noise(cohort.n, regions, rng)
        if cohort.family_size == 1:
            return own
        shared = _correlated_noise(cohort.n, regions, rng)[np.arange(cohort.n) // cohort.family_size]
        return np.sqrt(_SHARED_BY_RELATIVES) * shared + np.sqrt(1 - _SHARED_BY_RELATIVES) * own

    people, z, disease = _people(cohort, rng), draw(), cohort.disease or Disease("control")
    affected = rng.random(cohort.n) < disease.share if cohort.disease else np.zeros(cohort.n)
    shifts, rates = (
        np.outer(affected, _planted(disease, x, regions)) for x in (disease.effects, disease.rates)
    )
    if (plan := cohort.follow_up) is None:
        return people.assign(session_id="ses-1"), z + shifts, 0.0
    visits = plan.schedule(cohort.n, cohort.site, rng)
    z = plan.deviations(visits, [region.name for region in regions], z, draw)[visits["attended"]]
    visits = visits[visits["attended"]].set_index("person")
    scans = people.loc[visits.index].assign(site=visits["site"], session_id=visits["session_id"])
    scans["age"] = (scans["age"] + visits["years"]).round(3)
    log_change = (rates + plan.rate_sd * draw())[visits.index] / 100 * visits[["years"]].to_numpy()
    return scans, z + shifts[visits.index], log_change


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


def _planted(disease: Disease, sizes: Mapping[str, float], regions: tuple[Region, ...]) -> FloatArray:
    planted = np.zeros(len(regions))
    for name, size in sizes.items():
        hit = [name in (region.name, region.structure) for region in regions]
        if not any(hit):
            known = {region.structure for region in regions}
            raise UsageError(f"{disease.name} cannot be planted in {name!r}. {suggestion(name, known)}")
        planted[hit] += size
    return planted
