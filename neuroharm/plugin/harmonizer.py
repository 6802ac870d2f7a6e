"""The harmonizer kind."""

import warnings
from abc import abstractmethod
from collections.abc import Iterable
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from neuroharm.errors import DesignError, NeuroharmWarning, UsageError, listing
from neuroharm.plugin.estimator import TransformerMixin, check_is_fitted
from neuroharm.plugin.model import StudyModel, as_study
from neuroharm.plugin.registry import name_of
from neuroharm.readers.frames import REGIONS
from neuroharm.study import FloatArray, IntArray, Study

if TYPE_CHECKING:
    from sklearn.utils import Tags


class Harmonizer(TransformerMixin, StudyModel):
    """Removes site from measures. Implement ``learn`` and :meth:`harmonize`.

    It is also a scikit-learn transformer of DataFrames that hold site, group and covariates as columns.
    """

    needs_site_controls: bool = True
    """Whether a site is learnt from its own controls. Then a run leaves out the sites that have too few."""
    only_shifts_sites: bool = False
    """Whether it adds one constant to each site and region, and does nothing else. A classification removes
    such constants itself, so it need not fit this harmonizer again in every fold of every resample."""
    feeds_classifiers: bool = True
    """If false, it only makes the harmonized table, and a run classifies after plain site offsets."""
    keeps_change: bool = False
    """Whether it allows for time since a person's first scan, so that no scanner is blamed for change."""

    @abstractmethod
    def harmonize(self, study: Study) -> FloatArray:
        """Scans x regions in the input's units, with site removed and covariate effects kept."""

    def caveats(self, study: Study) -> Iterable[str]:
        """What to know before using these scans' harmonized values, in sentences that name no individual.

        :meth:`transform` gives them as warnings, and a run prints them in its report.
        """
        return ()

    def site_rows(self, study: Study) -> IntArray:
        """Each scan's position in ``sites_``. A site that the model does not know is an error."""
        rows = study.site.codes_in(self.sites_)
        if (rows < 0).any():
            unseen = study.site[rows < 0].present
            raise DesignError(
                self.why_unseen(unseen)
                or f"{name_of(self)} has seen no controls from site {listing(unseen)}, so "
                "it cannot tell that site's effect from a disease's. Add the site with adapt() on its "
                "controls, or leave its scans out."
            )
        return rows

    def fit(self, data: Study | pd.DataFrame, y: object = None) -> Self:
        """Fit on the controls. ``y`` is not learnt from: the ``group`` column says who they are."""
        if y is not None and self.uses_diagnosis:
            raise UsageError(
                f"With these options {name_of(self)} reads every scan's diagnosis, which would leak into a "
                "model that predicts from its output. In a pipeline, fit it on controls, as by default."
            )
        return super().fit(data, y)

    def harmonized(self, data: Study | pd.DataFrame) -> FloatArray:
        """:meth:`transform` as an array, without the caveats: for loops over folds."""
        return self.cells(self.harmonize, data)

    def transform(self, data: Study | pd.DataFrame) -> pd.DataFrame:
        """Harmonized values: rows in input order, one column per region."""
        study = self.aligned(data)
        cells = self.harmonized(study)
        for caveat in self.caveats_for(study):
            warnings.warn(caveat, NeuroharmWarning, stacklevel=3)
        frame = self.labelled(cells, data)
        frame.attrs[REGIONS] = "\t".join(frame.columns)
        return frame

    def caveats_for(self, data: Study | pd.DataFrame) -> tuple[str, ...]:
        """:meth:`caveats` of the scans that can be harmonized."""
        study = self.aligned(data).blinded()
        complete = study.has_covariates
        if not complete.any():
            return ()
        return tuple(self.caveats(study if complete.all() else study.take(complete)))

    def fit_transform(self, data: Study | pd.DataFrame, y: object = None) -> pd.DataFrame:
        study = as_study(data)
        frame = self.fit(study, y).transform(study)
        return frame.set_axis(data.index) if isinstance(data, pd.DataFrame) else frame

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        """The regions. Site, group and covariates are not passed on."""
        check_is_fitted(self)
        return np.array([region.name for region in self.schema_.regions], dtype=object)

    def __sklearn_tags__(self) -> "Tags":
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags
