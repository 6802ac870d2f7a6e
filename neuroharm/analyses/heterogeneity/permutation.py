"""The test of one patient group against the controls, at equal N."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np

from neuroharm.analyses.heterogeneity.options import FEWEST_PEOPLE
from neuroharm.analyses.heterogeneity.sampling import Families
from neuroharm.analyses.heterogeneity.scoring import standardized
from neuroharm.analyses.heterogeneity.shuffling import Shuffler
from neuroharm.plugin import Context, FloatArray, IntArray, Metric, Study
from neuroharm.plugin.blame import blamed_on, checked_finite
from neuroharm.plugin.metric import Measurer

# The noise of a shuffle's samples adds about 1% to the null's variance, or 5% with the fewest, which serve
# large studies and curves. The true labels get many times as many, so that p hardly moves with the seed.
_DRAWS_OF_A_SHUFFLE, _FEWEST_DRAWS, _TIMES_FOR_TRUTH = 24, 6, 32
_SHUFFLES_AT_EVERY_SIZE = 32
_SHUFFLES_PER_TASK = 50


class Test(NamedTuple):
    """One entry per variant of the metric."""

    difference: FloatArray
    null_mean: FloatArray
    null_sd: FloatArray
    p_value: FloatArray
    p_adjusted: FloatArray

    @property
    def effect(self) -> FloatArray:
        return self.difference - self.null_mean

    def confirmed_by(self, other: Self) -> Self:
        """With the p-values of the claim that both tests find a difference, and in the same direction."""
        agree = self.effect * other.effect > 0
        return self._replace(
            p_value=np.where(agree, np.maximum(self.p_value, other.p_value), 1.0),
            p_adjusted=np.where(agree, np.maximum(self.p_adjusted, other.p_adjusted), 1.0),
        )


class Bias(NamedTuple):
    """The mean difference between the groups when their labels are shuffled."""

    sizes: Sequence[int]
    means: FloatArray
    """Sizes x variants."""

    def at(self, n: int) -> FloatArray:
        return np.array([np.interp(np.log(n), np.log(self.sizes), means) for means in self.means.T])


@dataclass(frozen=True, eq=False)
class Comparison:
    """``z`` has the controls and the one patient group ``name``."""

    z: Study
    restandardize: bool
    variants: Sequence[Metric]
    name: str
    context: Context
    measure: Measurer | None = None
    """That of ``z`` as they are, if the caller has it."""

    @cached_property
    def shuffler(self) -> Shuffler:
        return Shuffler.of(self.z)

    @property
    def n(self) -> int:
        return int(min(np.sum(self.z.is_control), np.sum(~self.z.is_control)))

    def test(self) -> Test:
        return _tested(self._differences(self.context.resamples, [self.n])[:, 0])

    def test_and_bias(self, reported_n: int) -> tuple[Test | None, Bias]:
        """The same shuffles serve both. The first few also show the bias along the accumulation curve."""
        sizes = sorted({self.n, reported_n, FEWEST_PEOPLE, round(np.sqrt(FEWEST_PEOPLE * self.n))})
        resamples = self.context.resamples
        differences = self._differences(max(resamples, _SHUFFLES_AT_EVERY_SIZE), [self.n, reported_n], sizes)
        test = _tested(differences[: resamples + 1, -1]) if resamples else None
        return test, Bias(sizes, np.nanmean(differences[1:], axis=0))

    def _differences(self, shuffles: int, always: Sequence[int], sizes: Sequence[int] = ()) -> FloatArray:
        """Labellings x sizes x variants of patients' value less controls'. The true labels come first."""
        work = partial(self._batch, always, sizes or always)
        tasks = np.array_split(np.arange(shuffles + 1), 1 + shuffles // _SHUFFLES_PER_TASK)
        # Fixed z are large, and each shuffle of them is quick, so they are not sent to other processes.
        batches = (
            self.context.map(work, tasks, "Shuffling labels") if self.restandardize else map(work, tasks)
        )
        return np.vstack(list(batches))

    def _batch(self, always: Sequence[int], sizes: Sequence[int], labellings: IntArray) -> FloatArray:
        z = self.z
        differences = np.full((len(labellings), len(sizes), len(self.variants)), np.nan)
        for difference, labelling in zip(differences, labellings, strict=True):
            rng = self.context.rng(f"heterogeneity test {self.name}", labelling)
            controls, patients = self.shuffler.groups(rng if labelling else None)
            if self.restandardize:
                measure = checked_measurer(standardized(z.values, z.values[controls]), self.variants)
            else:
                measure = self._fixed_measure
            groups = Families.of(controls, z.family), Families.of(patients, z.family)
            for index, n in enumerate(sizes):
                if draws := self._draws(labelling, n in always):
                    samples = [
                        g.rows[None] if len(g.rows) == n else g.subsamples(n, draws, rng) for g in groups
                    ]
                    of_controls, of_patients = np.split(measure(np.vstack(samples)), [len(samples[0])])
                    difference[index] = of_patients.mean(axis=0) - of_controls.mean(axis=0)
        return differences

    def _draws(self, labelling: int, is_main_size: bool) -> int:
        if not is_main_size:
            return _FEWEST_DRAWS if 0 < labelling <= _SHUFFLES_AT_EVERY_SIZE else 0
        draws = _DRAWS_OF_A_SHUFFLE if self.restandardize else _FEWEST_DRAWS
        return draws if labelling else draws * _TIMES_FOR_TRUTH

    @cached_property
    def _fixed_measure(self) -> Measurer:
        return self.measure or checked_measurer(self.z.values, self.variants)


def _tested(differences: FloatArray) -> Test:
    # Centred and scaled over all labellings, the true one included, so that they stay exchangeable.
    # A spread at the level of rounding means that every labelling gave the same.
    spread = differences.std(axis=0)
    spread[spread <= 1e-10 * np.abs(differences).max(axis=0).clip(min=1)] = np.inf
    distances = np.abs(differences - differences.mean(axis=0)) / spread
    observed = distances[0] - 1e-9
    return Test(
        difference=differences[0],
        null_mean=differences[1:].mean(axis=0),
        null_sd=differences[1:].std(axis=0),
        p_value=np.mean(distances >= observed, axis=0),
        p_adjusted=np.mean(distances.max(axis=1, keepdims=True) >= observed, axis=0),
    )


def checked_measurer(z: FloatArray, variants: Sequence[Metric]) -> Measurer:
    """A NaN must be an error here: it never exceeds the observed value, and would give the smallest p."""
    metric = variants[0]
    with blamed_on(metric):
        measure = metric.measurer(z, variants)

    def checked(subsets: IntArray) -> FloatArray:
        with blamed_on(metric):
            return checked_finite(metric, measure(subsets), (len(subsets), len(variants)))

    return checked
