from neuroharm.testing import parametrize_with_checks


@parametrize_with_checks("median", "lda", "single-case", "dissimilarity", "stata", "asymmetry")
def test_conformance(plugin, check):
    check(plugin)
