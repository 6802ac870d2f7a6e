"""Deals scans to folds. The scans of one ``unit``, usually ``study.family``, always stay together."""

from collections.abc import Callable

import numpy as np

from neuroharm.study import IntArray


def strata_of(*codes: IntArray) -> IntArray:
    """One number per combination, sorted by the first of ``codes``, then the second, and so on."""
    return np.unique(np.column_stack(codes), axis=0, return_inverse=True)[1].ravel()


def shuffled_ranks(
    units: IntArray, strata: IntArray, rng: np.random.Generator | None
) -> tuple[IntArray, IntArray, IntArray]:
    """Shuffles the units within their strata, or without ``rng`` keeps their order.

    Returns each scan's stratum and rank in it, and the number of units in each stratum. A unit that spans
    several strata belongs to the lowest.
    """
    unit = np.unique(units, return_inverse=True)[1]
    stratum = np.full(unit.max(initial=-1) + 1, strata.max(initial=0))
    np.minimum.at(stratum, unit, strata)
    order = np.lexsort((np.zeros(len(stratum)) if rng is None else rng.random(len(stratum)), stratum))
    sizes, rank = np.bincount(stratum, minlength=strata.max(initial=0) + 1), np.empty_like(stratum)
    rank[order] = np.arange(len(order)) - _running_on(sizes)[stratum[order]]
    return stratum[unit], rank[unit], sizes


def _running_on(sizes: IntArray) -> IntArray:
    return np.cumsum(sizes) - sizes


def deal_folds(
    units: IntArray,
    strata: IntArray,
    n_folds: int,
    rng: np.random.Generator | None,
    starts: Callable[[IntArray], IntArray] = _running_on,
) -> IntArray:
    """Each scan's fold, from 0. The units of each stratum are shuffled and dealt in turn.

    ``starts`` turns the strata's sizes into the fold at which each begins. By default the deal runs on from
    one stratum to the next, so that folds are even both within and across strata.
    """
    stratum, rank, sizes = shuffled_ranks(units, strata, rng)
    return (starts(sizes)[stratum] + rank) % n_folds
