"""The harmonizer kind."""

from abc import abstractmethod

import pandas as pd

from neuroharm.plugin.model import StudyModel
from neuroharm.study import FloatArray, Study


class Harmonizer(StudyModel):
    """Removes site from measures. Implement ``learn`` and :meth:`harmonize`."""

    @abstractmethod
    def harmonize(self, study: Study) -> FloatArray:
        """Scans x regions in the input's units, with site removed and covariate effects kept."""

    def harmonized(self, data: Study | pd.DataFrame) -> FloatArray:
        """:meth:`transform` as an array."""
        return self.cells(self.harmonize, data)

    def transform(self, data: Study | pd.DataFrame) -> pd.DataFrame:
        """Harmonized values: rows in input order, one column per region."""
        return self.labelled(self.harmonized(data), data)

    def fit_transform(self, data: Study | pd.DataFrame, y: object = None) -> pd.DataFrame:
        return self.fit(data, y).transform(data)
