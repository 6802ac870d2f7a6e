"""Makes norms to be published: coefficients alone, for scans with or without a head size or a version."""

from dataclasses import replace

import numpy as np

from neuroharm.plugin import AGE, HEAD_SIZE, VERSION, FloatArray, Study
from neuroharm.plugin.abnormality import BrainNorms
from neuroharm.plugin.linear import site_sums
from neuroharm_plugins.gp.model import GaussianProcess
from neuroharm_plugins.gp.norms import Norms
from neuroharm_plugins.gp.posterior import Posterior
from neuroharm_plugins.gp.scans import measure_groups
from neuroharm_plugins.gp.versions import Versions, major_versions


def pretrained(controls: Study, name: str) -> GaussianProcess:
    """``controls`` has head sizes and FreeSurfer versions as columns, but not as covariates.

    Each of its data sets counts as one study, which used one version.
    """
    has_size = ~np.isnan(controls.numbers(HEAD_SIZE))
    sized = replace(controls.take(has_size), covariates=(*controls.covariates, HEAD_SIZE))
    plain_norms, plain_z = _by_measure(controls, np.ones(len(controls.regions), dtype=bool))
    scales = np.array([region.scales_with_head for region in controls.regions])
    sized_norms, sized_z = _by_measure(sized, scales)
    sized_z[:, ~scales] = plain_z[has_size][:, ~scales]

    # This fit serves only for what the base class records.
    model = GaussianProcess(sweeps=2).fit(controls).set_params(**GaussianProcess().get_params())
    model.norms_, model.columns_, model.lone_sites_ = [*plain_norms, *sized_norms], (), ()
    brain = BrainNorms.fit(sized, sized_z, sized.is_control)[0]
    model.brain_norms = brain.with_fallback(BrainNorms.fit(controls, plain_z, controls.is_control)[0])
    ages = controls.numbers(AGE)
    model.reference_sample_ = model.reference_sample_._replace(ages=(int(ages.min()), int(ages.max())))
    return model.published(name, optional=(HEAD_SIZE, VERSION))


def _by_measure(controls: Study, chosen: np.ndarray) -> tuple[list[Norms], FloatArray]:
    """Norms of the chosen regions, and the controls' z. Scanners affect each measure in their own way."""
    norms, z = [], np.full(controls.values.shape, np.nan)
    for regions in measure_groups(controls, np.arange(len(chosen)), chosen):
        part = controls.keep_regions(np.isin(np.arange(len(chosen)), regions))
        model = GaussianProcess().fit(part)
        z[:, regions] = model.held_out_z(part)
        fitted = model.norms_[0]
        bare = (
            Posterior.without_sites(p.coefficients, p.covariance, p.between[:, 0])
            for p in (fitted.mean, fitted.spread)
        )
        norms.append(
            replace(
                fitted,
                regions=regions,
                mean=next(bare),
                spread=next(bare),
                versions=_versions(fitted.mean, part),
            )
        )
    return norms, z


def _versions(mean: Posterior, controls: Study) -> Versions:
    """From each study's mean offset, since its sites share more than their version."""
    first = np.unique(controls.site.codes, return_index=True)[1]
    study, of_site = np.unique(
        controls.factor("dataset").codes[first], return_index=True, return_inverse=True
    )[1:]
    # The offsets as their own controls gave them, before they were shrunk towards zero.
    anchoring = mean.anchoring[:, :-1].clip(min=1e-9)
    offsets, precision = mean.offsets[:, :-1] / anchoring, anchoring / mean.offset_variances[:, :-1]
    totals, weights = (
        site_sums(of_site, len(study), np.ones(len(first)), x.T).T for x in (offsets * precision, precision)
    )
    return Versions.learnt(
        totals / weights, 1 / weights, mean.between, major_versions(controls)[first[study]]
    )
