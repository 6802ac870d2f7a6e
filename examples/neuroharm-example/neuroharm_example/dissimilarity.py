import numpy as np

from neuroharm.plugin import FloatArray, Methods, Metric


class Dissimilarity(Metric):
    def measure(self, z: FloatArray) -> float:
        profiles = np.nan_to_num(z)
        profiles = profiles / np.linalg.norm(profiles, axis=1, keepdims=True)
        # The sum of the cosines of all pairs, without forming the pairs.
        cosines = np.sum(profiles.sum(axis=0) ** 2) - len(z)
        return float(1 - cosines / max(len(z) * (len(z) - 1), 1))

    def methods(self) -> Methods:
        return Methods("Heterogeneity was the mean cosine distance between two people's z-scores.")
