"""Word lists: the names of atlases, and words in headings that no dialect knows."""

import re

from neuroharm.regions.region import Atlas

ATLASES: dict[str, Atlas] = {
    "desikan": "desikan", "desikankilliany": "desikan", "dk": "desikan", "aparc": "desikan",
    "dkt": "dkt", "dktatlas": "dkt", "aparcdktatlas": "dkt", "dktatlas40": "dkt",
    "destrieux": "destrieux", "a2009s": "destrieux", "aparca2009s": "destrieux",
    "wmparc": "wmparc", "aseg": "aseg",
}  # fmt: skip
REGION_SETS = frozenset({"known", "cortex", "subcortical"})
NOT_A_REGION = frozenset({
    "total", "sum", "mean", "average", "avg", "global", "whole", "ratio", "asym", "asymmetry", "laterality",
    "index", "score", "iq", "qc", "quality", "rating", "flag", "outlier", "count", "id", "name", "date",
    "euler", "holes", "percent", "pct", "std", "sd", "meancurv", "gauscurv", "curv", "foldind", "curvind",
    "thicknessstd", "thickstd", "nvoxels", "voxels", "vox", "numvert", "normmean", "normstddev", "normmin",
    "normmax", "normrange", "grip", "hand", "handed", "finger", "toe", "ear", "eye", "foot", "arm", "leg",
    "knee", "kidney", "lung", "atrial", "carotid", "retinal", "pupil", "pegboard", "tapping", "tremor",
    "rigidity", "bradykinesia", "updrs", "hearing", "acuity", "epilepsy", "dementia", "lesion", "tumor",
    "tumour", "wmh", "test", "task", "accuracy",
})  # fmt: skip
ANATOMY = re.compile(
    r"front(?:al|o)|tempor[ao]|pariet|occipit|cingul|insula(?![tn])|cuneus|gyr(?:us|i)|sulc|cortex|lobe"
    r"|hippocamp|amygdal|thalam|caudate|putamen|pallid|accumbens|striat(?:um|al)|calcarine|rhinal|subicul"
    r"|opercul|(?:pre|post|para)central|supramarginal|heschl|rolandic|nucle(?:us|i)|fusiform|cerebel|vermis"
    r"|lobule|ventricle|callos|brainstem|midbrain|medulla(?!r)|^pons|fornix|pituitar|periaqueduct"
)
MIDLINE = re.compile(
    r"(?:cerebellar)?verm(?:is|allobules)[ivx\d]*|pons|midbrain|medulla|corpuscallosum|fornix|hypothalamus|cerebellum"
)
"""Whole names of structures that an atlas of pairs has once."""
VERSION = re.compile(
    r"(?i)[\W_](?:x|y|z|bl|baseline|fu\d*|followup|pre|post|(?:m|v|t|tp|visit|ses|wave)-?\d+|raw|norm|adj|resid)$"
)
"""Endings that tell visits or versions of one region apart."""
PARCEL_STEMS = frozenset({"roi", "parcel", "region", "ctx", "voxel", "vertex", "feature", "feat"})
"""Numbered columns with these stems are regions, whatever their numbers."""
NEUTRAL_STEMS = frozenset({"", "f", "x", "v", "var", "r", "y", "col", "label", "vol", "idp"})
"""With these, the numbers must count from 0 or 1. Otherwise they are codes, which may stand for anything."""
