"""The normative-model kind."""

from abc import abstractmethod

import pandas as pd

from neuroharm.plugin.model import StudyModel
from neuroharm.study import FloatArray, Study


class NormativeModel(StudyModel):
    """Says how far each measure lies from normal. Implement ``learn`` and :meth:`standardize`."""

    @abstractmethod
    def standardize(self, study: Study) -> FloatArray:
        """Scans x regions of z, standard normal for controls that the model has not seen."""

    def z(self, data: Study | pd.DataFrame) -> FloatArray:
        """:meth:`zscores` as an array."""
        return self.cells(self.standardize, data)

    def zscores(self, data: Study | pd.DataFrame) -> pd.DataFrame:
        """z-scores: rows in input order, one column per region."""
        return self.labelled(self.z(data), data)
