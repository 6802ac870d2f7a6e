"""People scanned at several sites show the sites' differences free of the differences between people."""

import numpy as np
from scipy.sparse import csr_array

from neuroharm_plugins.gp.arrays import Array, on_device_of, to_numpy
from neuroharm_plugins.gp.scans import SortedScans


def offset_corrections(scans: SortedScans, residuals: Array, weights: Array) -> Array:
    """Regions x sites to add to the offsets, from how each traveller's residuals differ between sites.

    The offsets so far are the prior, with the precision that each site's mean has by itself.
    """
    travelled = scans.visits > scans.shares
    if not travelled.any():
        return 0.0
    at_site = np.eye(scans.n_sites)[scans.sites[travelled]]
    person = np.unique(scans.person[travelled], return_inverse=True)[1]
    of_person = csr_array((np.ones(len(person)), (np.arange(len(person)), person)))
    all_weights = to_numpy(weights)
    corrections = np.zeros((len(all_weights), scans.n_sites))
    for region, residual in enumerate(to_numpy(residuals)[:, travelled]):
        weight = all_weights[region, travelled] / scans.shares[travelled]
        columns = np.column_stack([at_site, residual])
        totals = of_person.T @ weight
        columns -= of_person @ (of_person.T @ (weight[:, None] * columns) / totals.clip(min=1e-300)[:, None])
        products = columns.T @ (weight[:, None] * columns)
        gram, moments = products[:-1, :-1], products[:-1, -1]
        shifts, _, rank, _ = np.linalg.lstsq(gram, moments, rcond=1e-9)
        freedom = np.count_nonzero(weight) - np.count_nonzero(totals) - rank
        # Within people the variance is this share of the whole. One degree of freedom goes to "all of it".
        within = (max(products[-1, -1] - moments @ shifts, 0) + 1) / (max(freedom, 0) + 1)
        prior = np.bincount(scans.sites, all_weights[region]) + 1e-9
        corrections[region] = np.linalg.solve(gram + within * np.diag(prior), moments)
    return on_device_of(residuals, corrections)
