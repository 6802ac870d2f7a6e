"""The classifier kind, and the harmonizer that brings its own classifier."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit

from neuroharm.errors import DataError, DesignError, UsageError, listing
from neuroharm.options import checked_options, options_of
from neuroharm.plugin.base import Plugin
from neuroharm.plugin.blame import blamed_on, checked_finite
from neuroharm.plugin.contrast import contrast_of
from neuroharm.plugin.estimator import ClassifierMixin, available_if
from neuroharm.plugin.harmonizer import Harmonizer
from neuroharm.plugin.model import as_study
from neuroharm.plugin.registry import name_of
from neuroharm.plugin.stack import Stack, StackFit
from neuroharm.readers.frames import feature_columns, translated
from neuroharm.readers.headers import FAMILY_KEYS, ID_KEYS
from neuroharm.readers.loading import read_study
from neuroharm.readers.options import ReadOptions
from neuroharm.regions.names import describe, describe_regions, key_of
from neuroharm.stats.folds import deal_folds
from neuroharm.study import BoolArray, Factor, FloatArray, IntArray, Study

Setting: TypeAlias = Mapping[str, Any]
"""Values for some of a plugin's options."""
Measures: TypeAlias = Study | pd.DataFrame | FloatArray

_TUNING_FOLDS = 3


class GridFit(NamedTuple):
    scores: FloatArray
    """Settings x new scans."""
    weights: FloatArray | None
    """Settings x regions, if the model has one weight per region."""


class Classifier(ClassifierMixin, Plugin, ABC):
    """Separates two groups. Implement :meth:`learn` and :meth:`scores`; callers use :meth:`fit`."""

    scores_are_log_odds = False
    """If so, the classifier has ``predict_proba``."""

    @abstractmethod
    def learn(self, features: FloatArray, labels: BoolArray, groups: IntArray) -> None:
        """Learn from scans x regions, standardized and complete. ``labels`` is true for the second class.

        ``groups`` numbers each region's group, by default its left/right pair, from 0.
        """

    @abstractmethod
    def scores(self, features: FloatArray) -> FloatArray:
        """One number per scan: above zero for the second class, below for the first."""

    def weights(self) -> FloatArray | None:
        """One weight per region, zero where it is not used: the pattern that the report draws."""
        return None

    def settings(self) -> Sequence[Setting]:
        """Option values for inner cross-validation to choose from. Ties go to the earliest."""
        return [{}]

    def joint_form(self) -> "JointHarmonizer | None":
        """The method, if there is one, that learns this classifier together with the sites' offsets."""
        return None

    def fit_grid(
        self,
        settings: Sequence[Setting],
        features: FloatArray,
        labels: BoolArray,
        groups: IntArray,
        new: FloatArray,
    ) -> GridFit:
        """Learn under each setting and score ``new``, leaving ``self`` alone. Override it to share work."""
        scores, weights = [], []
        for setting in settings:
            model = self._under(setting)
            model.learn(features, labels, groups)
            scores.append(checked_finite(self, model.scores(new), (len(new),)))
            if (found := model.weights()) is not None:
                weights.append(checked_finite(self, found, groups.shape))
        return GridFit(np.array(scores), np.array(weights) if weights else None)

    def takes_stack(self, stack: Stack) -> bool:
        """Whether :meth:`fit_stack` replaces :meth:`fit_grid`. Of the features, read only their shape."""
        return False

    def fit_stack(self, settings: Sequence[Setting], stack: Stack) -> StackFit:
        """A linear classifier may tune and learn many resamples of a fold at once, to save time."""
        raise NotImplementedError

    def fit(self, X: Measures, y: ArrayLike | None = None, families: ArrayLike | None = None) -> Self:
        """Standardize the measures, choose among :meth:`settings` by the plain AUC, and learn.

        Without ``y`` the classes come from the ``group`` column. Site is not removed: put a harmonizer first.
        Rows with the same entry in ``families`` share a fold while settings are chosen. By default those are
        the relatives and repeated scans that ``X`` shows.
        """
        # A grid search sets options without the checks that create() makes.
        options, declared = self.get_params(deep=False), options_of(type(self))
        changed = {name: value for name, value in options.items() if value is not declared[name].default}
        checked_options(type(self), changed, name_of(self))
        columns = feature_columns(X) if isinstance(X, pd.DataFrame) else None
        if columns == []:
            raise DataError("X has no measures: who a scan is, and its age, sex and eTIV, are not features.")
        if y is None:
            study = as_study(
                X, lambda frame: read_study([(frame, ReadOptions(regions=columns, covariates=[]))])
            )
            contrast = contrast_of(study)
            X = study.take(contrast.labels >= 0)
            if families is not None:
                families = _families_of(study, families)[contrast.labels >= 0]
            self.classes_, codes = np.array(contrast.names), contrast.labels[contrast.labels >= 0]
        elif len(unlabelled := np.flatnonzero(pd.isna(np.ravel(y)))):
            raise DataError(f"y has no class in these rows: {listing(unlabelled + 1)}. Leave them out.")
        else:
            self.classes_, codes = np.unique(np.array(np.ravel(y).tolist()), return_inverse=True)
        if len(self.classes_) != 2:
            raise DesignError(f"A classifier separates two classes, but y has {listing(self.classes_)}.")
        _, names, region_groups = _columns_of(X, columns)
        self.regions_ = tuple(names)
        values = self._values(X)
        if len(values) != len(codes):
            raise UsageError(f"X has {len(values)} rows and y has {len(codes)}.")
        first, second = values[codes == 0], values[codes == 1]
        is_label = (
            (first == first[0]).all(axis=0) & (second == second[0]).all(axis=0) & (first[0] != second[0])
        )
        if is_label.any() and len(codes) > 2:
            raise DataError(
                f"Column {names[is_label.argmax()]!r} of X repeats y, so the classifier would read the "
                "answer there. Drop that column."
            )
        measured = np.ma.masked_invalid(values)
        self.mean_ = measured.mean(axis=0).filled(0.0)
        self.scale_ = np.where(np.ma.ptp(measured, axis=0).filled(0.0) > 0, measured.std(axis=0), np.inf)

        # The deal to tuning folds follows the data, so that the order of rows cannot change the model.
        features = self._features(values)
        order = np.lexsort((*features[:, np.argsort(names)[:8]].T, codes))
        features, labels, groups = features[order], codes[order] == 1, Factor.of(region_groups).codes
        units = pd.factorize(_families_of(X, families)[order])[0]
        with blamed_on(self):
            self.setting_ = dict(self._tuned(features, labels, groups, units))
            model = self._under(self.setting_)
            model.learn(features, labels, groups)
        self.__dict__.update({name: value for name, value in vars(model).items() if name not in options})
        return self

    def decision_function(self, X: Measures) -> FloatArray:
        """Above zero for ``classes_[1]``. Regions are matched by name; a missing cell counts as average."""
        if not hasattr(self, "setting_"):
            raise UsageError(f"{name_of(self)} is not fitted yet: call fit first.")
        features = self._features(self._values(X))
        with blamed_on(self):
            return checked_finite(self, self._under(self.setting_).scores(features), (len(features),))

    def predict(self, X: Measures) -> NDArray[Any]:
        is_second = self.decision_function(X) > 0
        return self.classes_[is_second.astype(np.intp)]

    @available_if(lambda self: self.scores_are_log_odds)
    def predict_proba(self, X: Measures) -> FloatArray:
        """Scans x ``classes_``."""
        return expit(np.outer(self.decision_function(X), [-1.0, 1.0]))

    def _under(self, setting: Setting) -> Self:
        model = copy.copy(self)
        model.__dict__.update(setting)
        return model

    def _values(self, data: Measures) -> FloatArray:
        values, names, _ = _columns_of(data)
        position = {name: index for index, name in enumerate(names)}
        if absent := [name for name in self.regions_ if name not in position]:
            raise DataError(f"These scans lack regions that the classifier learnt from: {listing(absent)}.")
        if not isinstance(data, Study | pd.DataFrame) and len(names) != len(self.regions_):
            raise DataError(
                f"X has {len(names)} columns, but the classifier learnt from {len(self.regions_)}."
            )
        return values[:, [position[name] for name in self.regions_]]

    def _features(self, values: FloatArray) -> FloatArray:
        return np.where(np.isfinite(values), values - self.mean_, 0.0) / self.scale_

    def _tuned(self, features: FloatArray, labels: BoolArray, groups: IntArray, units: IntArray) -> Setting:
        from sklearn.metrics import roc_auc_score

        settings = self.settings()
        n_folds = min(_TUNING_FOLDS, len(set(units[labels])), len(set(units[~labels])))
        if len(settings) == 1 or n_folds < 2:
            return settings[0]
        merit = np.zeros(len(settings))
        folds = deal_folds(units, labels.astype(np.intp), n_folds, None)
        for held in (folds == fold for fold in range(n_folds)):
            # Families that span both classes can leave one side of a fold with a single class.
            if len(set(labels[held])) == len(set(labels[~held])) == 2:
                fitted = self.fit_grid(settings, features[~held], labels[~held], groups, features[held])
                merit += [roc_auc_score(labels[held], scores) for scores in fitted.scores]
        return settings[int(merit.round(12).argmax())]


def _families_of(data: Measures, given: ArrayLike | None) -> IntArray:
    """A number for each row's family. A row without a family is its person's, or else stands alone."""
    if given is None and isinstance(data, Study):
        return data.family
    columns = [] if given is None else [np.ravel(given)]
    if given is None and isinstance(data, pd.DataFrame):
        keys = [key_of(str(name)) for name in data]
        columns = [
            data.iloc[:, keys.index(key)].to_numpy() for key in (*FAMILY_KEYS, *ID_KEYS) if key in keys
        ]
    units = np.arange(len(data))
    for place, column in enumerate(reversed(columns), 1):
        if len(column) != len(data):
            raise UsageError(f"X has {len(data)} rows and families has {len(column)}.")
        codes = pd.factorize(column)[0]
        units = np.where(codes >= 0, codes + place * len(data), units)
    return units


def _columns_of(
    data: Measures, only: Sequence[str] | None = None
) -> tuple[FloatArray, Sequence[str], Sequence[str]]:
    """The values, names and groups of a study's regions, or of a table's numeric columns among ``only``."""
    if isinstance(data, Study):
        values, regions = data.values, data.regions
    else:
        given = pd.DataFrame(data).infer_objects().rename(columns=lambda name: str(name).strip())
        frame = (given if only is None else given[list(only)]).select_dtypes("number")
        if text := [name for name in given if given[name].dtype.kind not in "fiu" and describe(name).atlas]:
            raise DataError(
                f"X has text in {listing(text)}. Convert it with pandas.to_numeric, or read "
                "the table with neuroharm.load."
            )
        names, values = list(frame.columns), frame.to_numpy(dtype=np.float64, na_value=np.nan)
        if isinstance(data, pd.DataFrame):
            names, factors = translated(given, names)
            values = values * factors
        regions = describe_regions(names)
    return values, [region.name for region in regions], [region.group for region in regions]


class Scans(NamedTuple):
    """Standardized, complete features with the site of each row, numbered from 0."""

    features: FloatArray
    site: IntArray


class JointHarmonizer(Harmonizer):
    """A harmonizer that learns together with a classifier of its own, so its output carries the label.

    In a classification it is given features from which covariates and first estimates of the site offsets
    are gone, and :meth:`fit_grid` takes the place of a classifier.
    """

    pairs_with: tuple[str, ...] = ()
    """The classifiers, by name, that it stands for. Asking for any other beside it is an error."""

    @property
    def uses_diagnosis(self) -> bool:
        return True

    def settings(self) -> Sequence[Setting]:
        """Option values for inner cross-validation to choose from. Ties go to the earliest."""
        return [{}]

    def sequential_form(self) -> Classifier | None:
        """The same classifier learnt after harmonization, to stand beside this method in the results."""
        return None

    def published_forms(self, sequential: Classifier) -> Mapping[str, "Classifier | JointHarmonizer"]:
        """By name, the methods to run under the protocol of Zhang et al. (2016). The last is drawn too."""
        return {}

    @abstractmethod
    def fit_grid(
        self,
        settings: Sequence[Setting],
        training: Scans,
        labels: IntArray,
        is_control: BoolArray,
        groups: IntArray,
        new: Scans,
    ) -> GridFit:
        """Learn under each setting and score ``new``. A label is 0 or 1, or -1 for neither class."""
