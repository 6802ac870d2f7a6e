"""Cross-validation folds. A person's scans stay together."""

import numpy as np

from neuroharm.study import IntArray, Study


def strata_of(*codes: IntArray) -> IntArray:
    """One number per combination, sorted by the first of ``codes``, then the second, and so on."""
    return np.unique(np.column_stack(codes), axis=0, return_inverse=True)[1].ravel()


def deal_folds(study: Study, strata: IntArray, n_folds: int, rng: np.random.Generator) -> IntArray:
    """Each scan's fold. People are shuffled within the stratum of their first scan and dealt in turn.

    The deal runs on from one stratum to the next, so folds are even both within and across strata.
    """
    first = study.is_first_scan
    person_stratum = np.empty(first.sum(), dtype=np.intp)
    person_stratum[study.person[first]] = strata[first]
    order = np.lexsort((rng.random(len(person_stratum)), person_stratum))
    person_fold = np.empty_like(person_stratum)
    person_fold[order] = np.arange(len(order)) % n_folds
    return person_fold[study.person]
