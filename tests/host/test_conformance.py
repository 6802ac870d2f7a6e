"""Every built-in passes the conformance checks, and each check fails on a plugin made to break it."""

import numpy as np
import pytest

from neuroharm.plugin import Classifier, Harmonizer, Metric, PluginSpec
from neuroharm.plugin.registry import Registration, installed
from neuroharm.testing import checks, checks_for, parametrize_with_checks

BUILT_INS = [name for name, known in installed().plugins.items() if known.distribution == "neuroharm"]


@pytest.mark.filterwarnings("ignore::neuroharm.errors.NeuroharmWarning")
@parametrize_with_checks(*BUILT_INS)
def test_built_ins_conform(plugin, check):
    check(plugin)


class Sound(Harmonizer):
    def learn(self, study):
        self.mean_ = np.nanmean(study.values, axis=0)

    def harmonize(self, study):
        return study.values - self.mean_


class UntypedOption(Sound):
    def __init__(self, depth=1):
        self.depth = depth


class WorksInConstructor(Sound):
    def __init__(self, depth: int = 1):
        self.depth = depth + 1


class ReadsDiagnosis(Sound):
    def harmonize(self, study):
        return super().harmonize(study) + study.is_control[:, None]


class CentresTheTestSet(Sound):
    def harmonize(self, study):
        return study.values - np.nanmean(study.values, axis=0)


class WritesToInput(Sound):
    def harmonize(self, study):
        study.values[...] -= self.mean_
        return study.values


class LearnsWhileScoring(Sound):
    def harmonize(self, study):
        self.mean_ = self.mean_ + 1
        return super().harmonize(study)


class TrustsFirstRow(Sound):
    def learn(self, study):
        self.mean_ = np.nan_to_num(study.values[0])


class TrustsRegionOrder(Classifier):
    def learn(self, features, labels, groups):
        pass

    def scores(self, features):
        return features @ np.arange(features.shape[1])


class SortsInPlace(Metric):
    def measure(self, z):
        z.sort(axis=1)
        return float(np.nanmax(z))


class Unseeded(Sound):
    def learn(self, study):
        self.mean_ = np.random.default_rng().normal(size=len(study.regions))


class KeepsStateOutOfSight(Sound):
    mean = 0.0

    def learn(self, study):
        self.mean = np.nanmean(study.values, axis=0)

    def harmonize(self, study):
        return study.values - self.mean


class KeepsAnObject(Sound):
    def learn(self, study):
        super().learn(study)
        self.helper_ = object()


class ReportsPlainText(Sound):
    def methods(self):
        return "Means were removed."


class ReportsNoFigure(Sound):
    def figures(self):
        return {"Means": self.mean_}


class KeepsEachSitesOffset(Sound):
    """As ``sequential`` did in the first release."""

    def levels(self, study):
        return np.array([np.nanmean(study.values[study.site.is_in(s)], axis=0) for s in study.site.present])

    def learn(self, study):
        super().learn(study)
        self.offsets_ = self.levels(study) - self.mean_


class ShrinksAndFlattensOffsets(KeepsEachSitesOffset):
    def learn(self, study):
        super().learn(study)
        self.offsets_ = np.tanh(self.offsets_.T / 500).ravel().tolist()


class DropsTheOffsetButNotThePerson(KeepsEachSitesOffset):
    def learn(self, study):
        super().learn(study)
        self.offsets_[study.site.counts[study.site.counts > 0] == 1] = 0


class LeaksOnlyWhenAdapted(KeepsEachSitesOffset):
    def learn(self, study):
        Sound.learn(self, study)

    def learn_sites(self, study):
        self.new_ = dict(zip(study.region_names, self.levels(study)[0].tolist(), strict=True))


class KeepsTheOldestAge(Sound):
    def learn(self, study):
        super().learn(study)
        self.oldest_ = study.numbers("age").max()


class KeepsAMedian(Sound):
    def learn(self, study):
        self.mean_ = np.quantile(study.values, 0.5, axis=0, method="lower")


LEAKERS = (
    *(KeepsEachSitesOffset, ShrinksAndFlattensOffsets, DropsTheOffsetButNotThePerson, LeaksOnlyWhenAdapted),
    *(KeepsTheOldestAge, KeepsAMedian),
)
BREAKERS = {
    **dict.fromkeys(LEAKERS, checks.check_keeps_no_ones_values),
    UntypedOption: checks.check_options,
    WorksInConstructor: checks.check_options,
    ReadsDiagnosis: checks.check_ignores_held_out_diagnoses,
    CentresTheTestSet: checks.check_scores_each_scan_alone,
    WritesToInput: checks.check_no_mutation,
    LearnsWhileScoring: checks.check_no_mutation,
    SortsInPlace: checks.check_no_mutation,
    TrustsFirstRow: checks.check_order_invariance,
    TrustsRegionOrder: checks.check_order_invariance,
    Unseeded: checks.check_seeding,
    KeepsStateOutOfSight: checks.check_save_and_load,
    KeepsAnObject: checks.check_save_and_load,
    ReportsPlainText: checks.check_report,
    ReportsNoFigure: checks.check_report,
}


@pytest.fixture
def registered(monkeypatch):
    def register(kind):
        spec = PluginSpec(kind.__name__, "", f"{__name__}:{kind.__name__}")
        monkeypatch.setitem(installed().plugins, kind.__name__, Registration(spec, (), "tests"))
        return kind()

    return register


def test_the_breakers_base_passes_every_check(registered):
    plugin = registered(Sound)
    assert set(checks_for(plugin)) == set(BREAKERS.values())
    for check in checks_for(plugin):
        check(plugin)


def test_a_model_that_declares_its_participants_data_may_keep_it(registered):
    plugin = registered(KeepsEachSitesOffset)
    plugin.holds_participant_data = True
    checks.check_keeps_no_ones_values(plugin)


@pytest.mark.parametrize(("kind", "check"), BREAKERS.items())
def test_each_check_catches_its_fault(registered, kind, check):
    with pytest.raises(AssertionError):
        check(registered(kind))
