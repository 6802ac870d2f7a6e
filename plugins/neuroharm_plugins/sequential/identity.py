"""``none``: the baseline that harmonizes nothing."""

from neuroharm.plugin import FloatArray, Harmonizer, Methods, Study


class NoHarmonization(Harmonizer):
    """Leaves the measures as they are."""

    needs_site_controls = False
    only_shifts_sites = True

    def learn(self, study: Study) -> None:
        """There is nothing to learn."""

    def learn_sites(self, study: Study) -> None:
        """Every site is left alone, new or not."""

    def harmonize(self, study: Study) -> FloatArray:
        return study.values.copy()

    def methods(self) -> Methods:
        return Methods("Measures were not harmonized between sites.")
