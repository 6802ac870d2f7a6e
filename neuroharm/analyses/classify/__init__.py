"""Which regions separate two groups once site is accounted for, and whether they do at all.

Tables, in which "second group" is ``Groups[1]``, the one that higher scores point to:

``classification``
    One row per method, the chosen one first: ``method``, ``role`` (``chosen``, ``comparison``, ``paper`` or
    ``baseline``), ``auc`` (site-proof), ``ci_low``, ``ci_high``, ``p_value``, ``null_mean_auc`` (these four
    for tested rows only), ``naive_auc``, ``disease_accuracy``, ``control_accuracy``,
    ``accuracy_difference``, ``control_auc``, ``disease_fisher_p``, ``control_fisher_p``. Control columns are
    filled only where each disease has its own sites; then the ``paper`` rows are SeqNoGroup, SeqGroup,
    JointNoGroup and JointGroup. Metadata: ``Design`` (``one-site``, ``multi-site`` or ``two-disease``),
    ``Groups``, ``GroupSizes``, ``Controls``, ``Sites``, ``Folds``, ``LeaveOneSiteOut``, ``Resamples``,
    ``Statistic`` (in words), ``UncomparedPeople``.
``classification_null``
    ``method``, ``resample``, ``auc``. Absent without resamples.
``predictions``
    Per scan: ``fold``, ``score``, ``predicted``; in the two-disease design also ``referenced_score``.
``pattern``
    Per region, strongest first: ``region``, ``weight``, ``selection_frequency`` (both empty if the classifier
    has no weights), ``effect_size``, ``effect_ci_low``, ``effect_ci_high``, ``effect_p_value``,
    ``effect_q_value``, ``larger_in``.
``pattern_joint``
    The same for JointGroup, in the two-disease design.
``pattern_folds``
    One row per method, fold and selected region: ``method``, ``fold``, ``setting``, ``region``, ``weight``.
"""

from neuroharm.analyses.classify.analysis import classify
from neuroharm.analyses.classify.options import Options

__all__ = ["Options", "classify"]
