"""Whether a site of new scans is the one that a model from a file knows by the same name."""

import re
import shlex
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from neuroharm.errors import DataError, listing
from neuroharm.stats.arrays import column_means, row_blocks, site_sums
from neuroharm.stats.robust import median
from neuroharm.study import FloatArray, Study
from neuroharm.study.privacy import FEWEST_DESCRIBED

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+")
_ANYONES_WORDS = frozenset({
    "study", "site", "scanner", "centre", "center", "batch", "cohort", "sample", "dataset", "data", "set",
    "id", "no", "mri", "default", "unknown", "in", "input", "inputs", "mnt", "tmp", "bids", "derivatives",
    "subjects", "freesurfer", "fastsurfer", "aseg", "aparc", "stats", "table", "tables", "measures",
    "volumes", "thickness", "participants", "siemens", "philips", "ge", "prisma", "skyra", "trio",
})  # fmt: skip
# Few enough that a fit on voxels, or one of thousands in a resampling loop, hardly pays for the record.
_MOST_REGIONS = 64
_MOST_JUDGED = 200
# Exact means of all sites but one, taken from a model's grand mean, would give the last site's away.
_STEP_IN_SD = 0.5
_FALSE_ALARMS = 1e-4
# Sums of its square are finite.
_LARGEST = 1e140


class SiteRecord(NamedTuple):
    """What a model keeps of the controls of one site, if there were at least five."""

    people: int
    signature: float
    """One mean over all their cells, which no other set of scans matches by chance."""
    means: FloatArray
    """Of a few regions, in steps of half an SD."""
    sd: FloatArray


def is_generic(site: str) -> bool:
    """Whether any study might have a site of this name: ``2``, ``S01``, ``site-3``, ``study`` or ``3T``."""
    words = [word.casefold() for word in _WORD.findall(site)]
    is_numbered = any(word.isdigit() for word in words)
    return all(word.isdigit() or word in _ANYONES_WORDS or (is_numbered and len(word) == 1) for word in words)


def sampled_regions(cells: FloatArray) -> FloatArray:
    return cells[:, :: -(-cells.shape[1] // _MOST_REGIONS)]


def site_records(study: Study) -> dict[str, SiteRecord]:
    """Of the controls that a run would learn from, by site."""
    cells, n_sites = sampled_regions(study.values), len(study.site.levels)
    rows = study.is_control & study.has_covariates
    # Sums by site in blocks of rows, which stay in the cache: every fit pays for this.
    counts, sums, squares, sizes = np.zeros((4, n_sites, cells.shape[1]))
    for block in row_blocks(cells):
        part, site = cells[block].copy(), np.maximum(study.site.codes[block], 0)
        missing = np.isnan(part)
        if missing.any():
            rows[block] &= missing.mean(axis=1) <= 0.5
            part[missing] = 0.0
            counts -= site_sums(site, n_sites, rows[block].astype(np.float64), missing.astype(np.float64))
        weights = rows[block].astype(np.float64)
        counts += np.bincount(site, weights, n_sites)[:, None]
        sums += site_sums(site, n_sites, weights, part)
        sizes += site_sums(site, n_sites, weights, np.abs(part, out=part))
        squares += site_sums(
            site, n_sites, weights, np.square(part.clip(-_LARGEST, _LARGEST, out=part), out=part)
        )
    people = study.site[study.first_scans(rows, per_site=True)].counts
    with np.errstate(all="ignore"):
        means = sums / counts
        within = np.nansum(squares - sums * means, axis=0)
        sd = 2 ** (np.round(2 * np.log2(within / np.maximum(counts - 1, 0).sum(axis=0))) / 4)
        means = np.round(means / (_STEP_IN_SD * sd)) * _STEP_IN_SD * sd
        signatures = sizes.sum(axis=1) / counts.sum(axis=1)
    return {
        study.site.levels[code]: SiteRecord(int(people[code]), float(signatures[code]), means[code], sd)
        for code in np.flatnonzero(people >= FEWEST_DESCRIBED)
    }


def are_same_scans(then: SiteRecord, now: SiteRecord) -> bool:
    """To the precision that a table of text keeps."""
    return then.people == now.people and bool(np.isclose(then.signature, now.signature, rtol=1e-7, atol=0))


def plain_offset(z: FloatArray, people_learnt: int, least: float) -> float | None:
    """The root mean square over regions of these people's median z, if it is ``least`` beyond chance."""
    z = z[np.isfinite(z).any(axis=1)][:_MOST_JUDGED]
    z = z[:, np.isfinite(z).sum(axis=0) >= FEWEST_DESCRIBED]
    if not z.size:
        return None
    mean_square = float(np.mean(median(z) ** 2))
    # Regions vary together, so they count as fewer independent ones (Satterthwaite).
    centred = np.nan_to_num(np.clip(z - median(z), -3, 3))
    gram = centred @ centred.T
    freedom = max(np.trace(gram) ** 2 / max(np.sum(gram**2), 1e-12), 1.0)
    # A median has π/2 times a mean's variance, and the model's own estimate of the site has an error too.
    chance = (np.pi / 2 / len(z) + 1 / people_learnt) * max(float(np.mean(column_means(centred**2))), 1.0)
    limit = least**2 + chance * chdtri(freedom, _FALSE_ALARMS) / freedom
    return mean_square**0.5 if mean_square > limit else None


def refuse_doubts(
    generic: Sequence[str], misfits: dict[str, float], sex_codes: Sequence[str], questions: Sequence[str]
) -> None:
    """Ask about all that is in doubt at once, if anything is."""
    sentences, sites = [], [*generic, *misfits]
    if generic:
        sentences.append(
            f"The model knows a site {listing(generic)}, but any study might use such a name, and it does "
            "not recognise these scans as its own."
        )
    sentences += [
        f"The controls of site {site} lie {offset:.1f} SD from those that the model knows by that name."
        for site, offset in misfits.items()
    ]
    if sites:
        renamed = {site: f"my-{site}" for site in sites}
        sentences.append(
            "If this is another scanner, give it a name of its own, as in "
            f"`--recode site {shlex.join(f'{old}={new}' for old, new in renamed.items())}` (in Python, "
            f"neuroharm.load(data, recode={ {'site': renamed} })). If it is the same, say so with "
            f"`--same-site {shlex.join(sites)}` (in Python, load_model(path, same_sites={sites}))."
        )
    if sex_codes:
        swap = f"{sex_codes[0]}={sex_codes[-1]} {sex_codes[-1]}={sex_codes[0]}"
        sentences.append(
            f"The model knows sex only as the codes {' and '.join(sex_codes)}, which studies use both ways "
            "round. If they mean the same here, say so with `--same-sex-codes` (in Python, load_model(path, "
            f"same_sex_codes=True)). If they are reversed, also give `--recode sex {swap}`."
        )
    if sentences := [*sentences, *questions]:
        raise DataError(" ".join(sentences))
