"""The normative-model kind."""

import copy
import warnings
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from neuroharm.errors import DataError, DesignError, NeuroharmWarning, NoInputError, UsageError, listing
from neuroharm.plugin.blame import checked_shape
from neuroharm.plugin.change import ChangeModel
from neuroharm.plugin.harmonizer import Harmonizer
from neuroharm.plugin.model import as_study
from neuroharm.plugin.namesakes import SiteRecord
from neuroharm.plugin.registry import name_of
from neuroharm.plugin.report.wording import count
from neuroharm.plugin.site_privacy import at_exposed_site
from neuroharm.plugin.whole_brain import WholeBrainModel
from neuroharm.stats.gross import gross_cells
from neuroharm.study import AGE, BoolArray, Factor, FloatArray, Study
from neuroharm.study.selection import people_at_site

CENTILES = (2.5, 25.0, 50.0, 75.0, 97.5)
_CURVE_POINTS = 25
_RANGE_STEP = 0.1
# No simple fraction of a step, so evenly spaced values never land on one, where rounding error would decide.
_RANGE_MARGIN = 0.013
_SLOPE_STEP = 1e-4
# Bisection runs over asinh(value in SDs), so these bounds lie 10,000 SDs from the mean.
_SEARCH_BOUND, _BISECTIONS = 10.0, 40
# Norms reach beyond the training ages by a quarter of their span, kept within these years, and by no more
# than a fifth of the age itself, since children change faster. Other numbers get half their span.
_AGE_REACH, _AGE_REACH_YEARS, _AGE_REACH_OF_AGE, _OTHER_REACH = 0.25, (5.0, 10.0), 0.2, 0.5
_PLAIN_Z_OFFSET = 0.5


class NormativeModel(WholeBrainModel, ChangeModel):
    """Says how far each measure lies from normal. Implement ``learn`` and :meth:`standardize`.

    Any fitted model gives :meth:`zscores`, :meth:`centiles` and :meth:`flags`. If a region's z rises with
    that region's value and depends on no other region, it also gives :meth:`values_at`,
    :meth:`centile_curves` and :meth:`log_density`, which are found numerically unless the model overrides
    :meth:`unstandardize` and :meth:`slope`. Otherwise those three raise ``DesignError``.
    """

    ranges_: dict[str, tuple[float, float]]
    """The training range of each numeric covariate, rounded outward so that it is no one's own value."""
    moments_: FloatArray
    """The training mean and SD of each region, as two rows, without gross errors."""

    _limits: dict[str, tuple[float, float]] | None = None

    @abstractmethod
    def standardize(self, study: Study) -> FloatArray:
        """Scans x regions of z, standard normal for controls that the model has not seen."""

    def unstandardize(self, study: Study, z: FloatArray) -> FloatArray:
        """The values that would give these scans x regions of z."""
        mean, sd = self.moments_
        self._require_separate_regions(study)
        place, step = np.zeros(z.shape), _SEARCH_BOUND
        for _ in range(_BISECTIONS):
            step /= 2
            # A model of logarithms, say, has no z for a value that is too low.
            with np.errstate(all="ignore"):
                too_high = self._z_at(study, mean + sd * np.sinh(place)) > z
            place += np.where(too_high, -step, step)
        return mean + sd * np.sinh(place)

    def slope(self, study: Study) -> FloatArray:
        """Scans x regions of dz/dy."""
        self._require_separate_regions(study)
        step = _SLOPE_STEP * self.moments_[1]
        return (self._z_at(study, study.values + step) - self._z_at(study, study.values)) / step

    def fit(self, data: Study | pd.DataFrame, y: object = None) -> Self:
        """Fit on the controls. ``y`` is ignored: the ``group`` column says who they are."""
        study = as_study(data)
        rows = study.is_control & study.has_covariates
        if rows.any():
            columns = {name: study.columns[name][rows] for name in study.covariates}
            weights = person_weights(study, rows)
            self.ranges_ = {
                name: _range_of(c, weights) for name, c in columns.items() if not isinstance(c, Factor)
            }
            # A small site's controls could be read from these moments, less a plugin's of the other sites.
            shared = rows & (people_at_site(study, rows) > 1) & ~at_exposed_site(study, rows)
            values = study.values[shared if shared.sum() > rows.sum() / 2 else rows]
            values[gross_cells(values)] = np.nan
            self.moments_, self._limits = _moments_of(values), None
        return super().fit(study, y)

    def z(self, data: Study | pd.DataFrame) -> FloatArray:
        """:meth:`zscores` as an array."""
        z = self._within_limits(self.standardize, data)
        return z.compress(self._offered(data), axis=1) if self.schema_.is_partial else z

    def adapt(self, data: Study | pd.DataFrame) -> Self:
        """A new model that also knows the new sites in ``data``, from their controls.

        Published norms keep only the regions that ``data`` has, since the others would stay unadapted.
        """
        study, model = self.aligned(data), self.for_regions_of(data)
        if model is not self:
            study = replace(study.keep_regions(self._offered(data)), regions=model.schema_.regions)
        return super(NormativeModel, model).adapt(study)

    def published(self, name: str, optional: Sequence[str] = ()) -> Self:
        """This model as norms for anyone's scans: it knows no site, and scores whichever regions they have.

        The plugin must have dropped its own record of the sites. It will also be shown the ``optional``
        columns, where scans have them.
        """
        model = copy.copy(self)
        model.schema_ = replace(self.schema_, roles={}, optional=tuple(optional), is_partial=True)
        model.sites_, model.site_records_, model.change_norms_ = (), {}, ()
        model.reference_sample_ = self.reference_sample_.published(name)
        return model

    def for_regions_of(self, data: Study | pd.DataFrame) -> Self:
        """Published norms with only the regions that ``data`` has. Any other model is itself."""
        if not self.schema_.is_partial or (keep := self._offered(data)).all():
            return self
        model = copy.copy(self)
        model.drop_regions(keep)
        model.schema_, model.moments_ = self.schema_.keep_regions(keep), self.moments_[:, keep]
        # They summarize other regions than these.
        model.site_records_ = {}
        with suppress(DesignError):
            model.brain_norms = self.brain_norms.keep_regions(keep)
        return model

    def drop_regions(self, keep: BoolArray) -> None:
        """Replace, without changing in place, what was learnt by region. Only published norms need this."""
        raise NotImplementedError("published norms must implement drop_regions")

    def limits(self) -> dict[str, tuple[float, float]]:
        """For each numeric covariate, the values beyond which the model gives no z."""
        return self._limits or {name: _reach(name, *span) for name, span in self.ranges_.items()}

    def as_fold_of(self, limits: Mapping[str, tuple[float, float]]) -> Self:
        """This model of some controls, with the ``limits`` of all the controls' as far as twice its reach.

        Leaving the oldest control out then seldom costs them, or a patient of their age, their z.
        """
        model = copy.copy(self)
        doubled = {name: _reach(name, *span, times=2) for name, span in self.ranges_.items()}
        model._limits = {
            n: (max(low, limits[n][0]), min(high, limits[n][1])) for n, (low, high) in doubled.items()
        }
        return model

    def beyond_limits(self, data: Study | pd.DataFrame) -> dict[str, BoolArray]:
        """By covariate, the scans that it leaves without a z. Head size spares the thicknesses."""
        study = self._scans_of(data)
        return {
            name: (study.numbers(name) < low) | (study.numbers(name) > high)
            for name, (low, high) in self.limits().items()
        }

    def why_no_z(self, name: str) -> str:
        """The reason for the scans that :meth:`beyond_limits` lists under this covariate."""
        form = ",.0f" if np.ptp(self.ranges_[name]) > 100 or self.ranges_[name][1] > 1000 else ".3g"
        learnt, reached = (f"{a:{form}} to {b:{form}}" for a, b in (self.ranges_[name], self.limits()[name]))
        spared = ", for volumes and areas" if name == self.schema_.size_covariate else ""
        return (
            f"{name} is too far from the controls' (about {learnt}); the norms reach from {reached}{spared}"
        )

    def _within_limits(
        self, compute: Callable[[Study], FloatArray], data: Study | pd.DataFrame
    ) -> FloatArray:
        study = self.aligned(data)
        cells = self.cells(compute, study)
        for name, rows in self.beyond_limits(study).items():
            if rows.any():
                cells = cells.copy()
                for block in study.blocks:
                    if name in block.covariates:
                        cells[np.ix_(rows, block.regions)] = np.nan
                message = f"No z for {count(rows.sum(), 'scan')}: {self.why_no_z(name)}."
                warnings.warn(message, NeuroharmWarning, stacklevel=4)
        return cells

    def _adaptable(self, controls: Study) -> Study:
        """The error of the norms beyond their limits must not pass for the site's effect."""
        beyond = {name: rows for name, rows in self.beyond_limits(controls).items() if rows.any()}
        if not beyond:
            return controls
        kept = ~np.any(list(beyond.values()), axis=0)
        if isinstance(self, Harmonizer):
            # It must still harmonize a site that lies wholly beyond, whose controls get no z in any case.
            kept |= ~controls.site.is_in(*controls.site[kept].present)
        why = "; ".join(map(self.why_no_z, beyond))
        if not kept.any():
            raise DesignError(f"No control here can adapt the model: {why}.")
        if not kept.all():
            warnings.warn(
                f"Not adapted on {count(np.sum(~kept), 'scan')}: {why}.", NeuroharmWarning, stacklevel=3
            )
        return controls.take(kept)

    def _misfit(self, controls: Study, record: SiteRecord | None) -> tuple[FloatArray, float]:
        # Beyond the training range, a misfit would speak of age and not of the site.
        inside = ~self.flags(controls).to_numpy().any(axis=1)
        return self.z(controls.take(inside)), _PLAIN_Z_OFFSET

    def zscores(self, data: Study | pd.DataFrame) -> pd.DataFrame:
        """z-scores: rows in input order, one column per region."""
        return self.labelled(self._z_for_users(data), data)

    def centiles(self, data: Study | pd.DataFrame) -> pd.DataFrame:
        """Centiles from 0 to 100, laid out as :meth:`zscores`."""
        return self.labelled(100 * ndtr(self._z_for_users(data)), data)

    def _z_for_users(self, data: Study | pd.DataFrame) -> FloatArray:
        study = self.aligned(data)
        if self.schema_.is_partial:
            self._warn_of_unseen_sites(study)
        return self.z(study)

    def values_at(self, data: Study | pd.DataFrame, z: ArrayLike | pd.DataFrame) -> pd.DataFrame:
        """The values that would give each scan this z, laid out as :meth:`zscores`.

        ``z`` is a number, an array that broadcasts to scans x the model's regions, a Series by region, or a
        DataFrame laid out as :meth:`zscores`. Labels are matched by name. The scans' own values play no
        part, so a DataFrame of site and covariates is enough.
        """
        study = self._scans_of(data)
        if isinstance(z, pd.DataFrame | pd.Series):
            z = _by_label(z, study.region_names, data.index if isinstance(data, pd.DataFrame) else None)
        try:
            wanted = np.broadcast_to(np.asarray(z, dtype=np.float64), study.values.shape)
        except ValueError:
            raise UsageError(
                f"z must be a number, or numbers for {count(len(study), 'scan')} x "
                f"{count(len(study.regions), 'region')}."
            ) from None
        if np.isinf(wanted).any():
            raise UsageError("No value has an infinite z, or a centile of exactly 0 or 100.")
        # The wanted z travel as the study's values, so that they stay with their rows.
        values = self._within_limits(
            lambda scans: self.unstandardize(scans, scans.values), study.with_values(wanted)
        )
        return self.labelled(values, data)

    def values_at_centile(
        self, data: Study | pd.DataFrame, centile: ArrayLike | pd.DataFrame
    ) -> pd.DataFrame:
        """:meth:`values_at` for centiles between 0 and 100. No volume, area or thickness is below zero."""
        shares = np.divide(centile, 100)
        if np.any((shares < 0) | (shares > 1)):
            raise UsageError("Centiles lie between 0 and 100.")
        values, (mean, sd) = self.values_at(data, ndtri(shares)), self.moments_
        # Residuals and z-scores may bear the names of sizes too.
        sizes = [
            r.name
            for r, is_positive in zip(self.schema_.regions, mean > sd / 2, strict=True)
            if r.measure and is_positive
        ]
        return values.mask((values < 0) & values.columns.isin(sizes), 0.0)

    def centile_curves(
        self,
        scan: Study | pd.DataFrame,
        centiles: Sequence[float] = CENTILES,
        ages: ArrayLike | None = None,
    ) -> pd.DataFrame:
        """Values by age for the site and other covariates of one scan.

        Rows are indexed by (``centile``, ``age``) and columns are regions. The default ages span the
        training range and, as far as :meth:`limits` allows, the scan's own age.
        """
        study = self._scans_of(scan)
        if len(study) != 1:
            raise UsageError(f"Centile curves are drawn for one scan at a time, not {len(study)}.")
        if not np.ptp(self.ranges_.get(AGE, 0)):
            raise DesignError("The model was not fitted to a range of ages, so it has no centile curves.")
        if ages is None:
            span = [*self.ranges_[AGE], np.clip(study.numbers(AGE)[0], *self.limits()[AGE])]
            ages = np.linspace(np.nanmin(span), np.nanmax(span), _CURVE_POINTS)
        index = pd.MultiIndex.from_product([centiles, np.atleast_1d(ages)], names=["centile", AGE])
        centile, age = index.to_frame().to_numpy(dtype=np.float64).T
        grid = study.take(np.zeros(len(index), dtype=np.intp))
        # Unlike with_columns, this spends no time on ordering these made-up scans.
        grid = replace(grid, columns={**grid.columns, AGE: age})
        curves = self.values_at_centile(grid, centile[:, None]).set_axis(index)
        return curves.loc[:, self._offered(scan)] if self.schema_.is_partial else curves

    def log_density(self, data: Study | pd.DataFrame) -> pd.DataFrame:
        """The log of φ(z) dz/dy at each value, laid out as :meth:`zscores`."""
        study = self.aligned(data)
        return self.labelled(self.log_density_given(study, self.z(study)), data)

    def log_density_given(self, study: Study, z: FloatArray) -> FloatArray:
        """:meth:`log_density` as an array, for a caller who already has these scans' z."""
        slope = np.maximum(self.cells(self.slope, study), np.finfo(np.float64).tiny)
        return np.log(slope) - (z**2 + np.log(2 * np.pi)) / 2

    def flags(self, data: Study | pd.DataFrame) -> pd.DataFrame:
        """Why to trust a scan's z less: ``unseen_site``, and ``<name>_out_of_range`` for each number."""
        study = self.aligned(data)
        flags = {"unseen_site": ~study.site.is_in(*self.sites_)}
        for name, (low, high) in self.ranges_.items():
            flags[f"{name}_out_of_range"] = (study.numbers(name) < low) | (study.numbers(name) > high)
        return pd.DataFrame(flags, index=data.index if isinstance(data, pd.DataFrame) else None)

    def was_fitted_to(self, data: Study | pd.DataFrame) -> bool:
        """Whether at some site these controls are just the ones that the model learnt from."""
        return bool(self._own_sites(self.aligned(data)))

    def _own_sites(self, study: Study) -> set[str]:
        """The moments serve where there are no site records, as in a file of format 1."""
        controls = study.is_control & study.has_covariates
        is_whole = any(
            np.allclose(_moments_of(study.values[rows]), self.moments_, rtol=1e-9, atol=0)
            for rows in (controls, controls & study.site.is_in(*self.sites_))
        )
        return super()._own_sites(study) | (set(study.site[controls].present) if is_whole else set())

    def _scans_of(self, data: Study | pd.DataFrame) -> Study:
        """:meth:`aligned`, for where measures are not needed."""
        if not (isinstance(data, pd.DataFrame) and hasattr(self, "schema_")):
            return self.aligned(data)
        try:
            study = as_study(data, self._read)
        except (NoInputError, DataError):
            study = as_study(data, partial(self._read, measured=False))
            regions, grid = self.schema_.regions, self.schema_.grid
            study = replace(
                study, values=np.full((len(study), len(regions)), np.nan), regions=regions, grid=grid
            )
        study = self.schema_.align(study)
        self._refuse_doubts(study, data)
        return study

    def _z_at(self, study: Study, values: FloatArray) -> FloatArray:
        return checked_shape(self, self.standardize(study.with_values(values)), values.shape)

    def _require_separate_regions(self, study: Study) -> None:
        """Raise each half of the regions in turn: their z must rise, and the others' stay."""
        mean, sd = self.moments_
        probe = study.take(slice(1))
        before = self._z_at(probe, mean[None])[0]
        for half in range(2):
            raised = np.arange(len(mean)) % 2 == half
            change = self._z_at(probe, (mean + sd * raised)[None])[0] - before
            if (change[raised] <= 0).any() or (np.abs(change[~raised]) > 1e-6).any():
                raise DesignError(
                    f"In {name_of(self)} a region's z is not a rising function of that region's value alone, "
                    "so z cannot be turned back into values. Choose another model for centile curves."
                )


def _by_label(z: pd.DataFrame | pd.Series, regions: Sequence[str], rows: pd.Index | None) -> pd.DataFrame:
    """``z`` in the order of these regions and rows. A region that it lacks is empty."""
    frame = z.to_frame().T if isinstance(z, pd.Series) else z
    if not frame.columns.isin(regions).any():
        raise UsageError(
            f"z is labelled {listing(map(str, frame.columns))}, not by the model's regions "
            f"({listing(regions)}). Label it by region, or give a plain array."
        )
    if isinstance(z, pd.DataFrame) and rows is not None and not z.index.equals(rows):
        if not (z.index.is_unique and rows.isin(z.index).all()):
            raise UsageError("z and the scans have different indexes. Give them the same, or a plain array.")
        frame = z.reindex(rows)
    return frame.reindex(columns=list(regions))


def require_values(controls: Study, fewest: int = 3) -> None:
    """Refuse regions that hardly any control has."""
    sparse = np.flatnonzero(len(controls) - np.isnan(controls.values).sum(axis=0) < fewest)
    if len(sparse):
        names = listing(controls.regions[index].name for index in sparse)
        raise DesignError(f"Fewer than {fewest} controls have a value in {names}. Leave those regions out.")


def person_weights(study: Study, rows: BoolArray | slice = slice(None)) -> FloatArray:
    """For the chosen scans, weights by which each person counts once."""
    person = study.person[rows]
    return 1 / np.bincount(person)[person]


def _range_of(numbers: FloatArray, weights: FloatArray) -> tuple[float, float]:
    """The range in steps of a tenth of an SD from the mean, so that it does not depend on units."""
    if not np.ptp(numbers):
        return float(numbers[0]), float(numbers[0])
    mean = np.average(numbers, weights=weights)
    step = _RANGE_STEP * np.sqrt(np.average((numbers - mean) ** 2, weights=weights))
    below, above = np.ceil(np.array([mean - numbers.min(), numbers.max() - mean]) / step + _RANGE_MARGIN)
    floor = 0.0 if numbers.min() >= 0 else -np.inf
    return float(max(mean - below * step, floor)), float(mean + above * step)


def _reach(name: str, low: float, high: float, times: int = 1) -> tuple[float, float]:
    if name != AGE:
        return low - times * _OTHER_REACH * (high - low), high + times * _OTHER_REACH * (high - low)
    years = float(np.clip(_AGE_REACH * (high - low), *_AGE_REACH_YEARS))
    below, above = (times * min(years, _AGE_REACH_OF_AGE * abs(age)) for age in (low, high))
    return low - below, high + above


def _moments_of(values: FloatArray) -> FloatArray:
    """Each region's mean and SD, which is 1 if it is constant or empty. ``values`` is overwritten."""
    missing = np.isnan(values)
    count = np.maximum(len(values) - missing.sum(axis=0), 1)
    values[missing] = 0.0
    mean = values.sum(axis=0) / count
    values -= mean
    values[missing] = 0.0
    sd = np.sqrt(np.einsum("ij,ij->j", values, values) / count)
    return np.stack([mean, np.where(sd > 1e-12 * np.abs(mean), sd, 1.0)])
