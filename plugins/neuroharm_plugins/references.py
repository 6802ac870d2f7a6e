"""The papers that the built-in methods cite."""

JOHNSON = (
    "Johnson WE, Li C, Rabinovic A (2007). Adjusting batch effects in microarray expression data using "
    "empirical Bayes methods. Biostatistics 8(1), 118-127."
)
FORTIN = (
    "Fortin JP, Cullen N, Sheline YI, et al. (2018). Harmonization of cortical thickness measurements across "
    "scanners and sites. NeuroImage 167, 104-120."
)
POMPONIO = (
    "Pomponio R, Erus G, Habes M, et al. (2020). Harmonization of large MRI datasets for the analysis of "
    "brain imaging patterns throughout the lifespan. NeuroImage 208, 116450."
)
CHEN = (
    "Chen AA, Beer JC, Tustison NJ, Cook PA, Shinohara RT, Shou H (2022). Mitigating site effects in "
    "covariance for machine learning in neuroimaging data. Human Brain Mapping 43(4), 1179-1195."
)
ZHANG = (
    "Zhang Y, Park SH, Pohl KM (2016). Joint data harmonization and group cardinality constrained "
    "classification. Medical Image Computing and Computer-Assisted Intervention (MICCAI), 282-290."
)
NUNES = (
    "Nunes A, Trappenberg T, Alda M (2020). Measuring heterogeneity in normative models as the effective "
    "number of deviation patterns. PLoS ONE 15(11): e0242320."
)
EFRON = (
    "Efron B, Morris C (1973). Stein's estimation rule and its competitors: an empirical Bayes approach. "
    "Journal of the American Statistical Association 68(341), 117-130."
)
