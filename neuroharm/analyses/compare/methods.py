"""The comparison's sentences for the methods paragraph."""

from neuroharm.plugin import Methods
from neuroharm.plugin.linear import difference_methods

META_METHODS = Methods(
    "At each site, each region was regressed on group and the covariates, and Cohen's d was derived from "
    "the group's t (Nakagawa and Cuthill 2007). The sites' d were pooled by random-effects meta-analysis, "
    "with τ² by restricted maximum likelihood, and their disagreement was given as I² (Higgins and "
    "Thompson 2002).",
    (
        "Nakagawa S, Cuthill IC (2007). Effect size, confidence interval and statistical significance: a "
        "practical guide for biologists. Biological Reviews 82:591-605.",
        "Higgins JPT, Thompson SG (2002). Quantifying heterogeneity in a meta-analysis. Statistics in "
        "Medicine 21:1539-1558.",
    ),
)
_SENTENCES = {
    "differences": "Cohen's d was the adjusted difference over that model's residual SD.",
    "associations": (
        "Clinical columns were related to each region by partial correlation in such a model, over "
        "everyone with group as a covariate, and within each group."
    ),
    "interactions": "Interactions were tested by adding the product of group and a covariate to that model.",
}
_QUALITY = (
    "Where the Euler number went with what was tested (p ≤ 0.2 within sites), a finding was claimed only "
    "if it also held with the Euler number as a covariate."
)


def methods(names: set[str], curved: bool, has_quality: bool, is_pooled: bool) -> tuple[Methods, ...]:
    """``names`` are the tables that were made."""
    sentences = [*(text for name, text in _SENTENCES.items() if name in names), *[_QUALITY] * has_quality]
    return difference_methods(curved), Methods(" ".join(sentences)), *[META_METHODS] * is_pooled
