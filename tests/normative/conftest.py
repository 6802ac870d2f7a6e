import numpy as np
import pytest

from neuroharm.plugin import NormativeModel


class LogNormal(NormativeModel):
    """All that a stranger has to write."""

    def learn(self, study):
        self.mean_, self.sd_ = (
            np.nanmean(np.log(study.values), axis=0),
            np.nanstd(np.log(study.values), axis=0),
        )

    def standardize(self, study):
        return (np.log(study.values) - self.mean_) / self.sd_


class Relative(LogNormal):
    """A region's z depends on the other regions."""

    def standardize(self, study):
        z = super().standardize(study)
        return z - np.nanmean(z, axis=1, keepdims=True)


@pytest.fixture
def log_normal():
    return LogNormal()


@pytest.fixture
def relative():
    return Relative()
