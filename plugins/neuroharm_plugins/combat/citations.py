"""The papers behind each variant."""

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
