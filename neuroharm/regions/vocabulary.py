"""The structures of each FreeSurfer atlas, spelt as FreeSurfer 7 spells them."""

DESIKAN = (
    "bankssts", "caudalanteriorcingulate", "caudalmiddlefrontal", "cuneus", "entorhinal", "fusiform",
    "inferiorparietal", "inferiortemporal", "isthmuscingulate", "lateraloccipital", "lateralorbitofrontal",
    "lingual", "medialorbitofrontal", "middletemporal", "parahippocampal", "paracentral", "parsopercularis",
    "parsorbitalis", "parstriangularis", "pericalcarine", "postcentral", "posteriorcingulate", "precentral",
    "precuneus", "rostralanteriorcingulate", "rostralmiddlefrontal", "superiorfrontal", "superiorparietal",
    "superiortemporal", "supramarginal", "frontalpole", "temporalpole", "transversetemporal", "insula",
)  # fmt: skip

ASEG_PAIRED = (
    "Lateral-Ventricle", "Inf-Lat-Vent", "Cerebellum-White-Matter", "Cerebellum-Cortex", "Thalamus",
    "Caudate", "Putamen", "Pallidum", "Hippocampus", "Amygdala", "Accumbens-area", "VentralDC",
)  # fmt: skip

ASEG_MIDLINE = (
    "3rd-Ventricle", "4th-Ventricle", "Brain-Stem",
    "CC_Posterior", "CC_Mid_Posterior", "CC_Central", "CC_Mid_Anterior", "CC_Anterior",
)  # fmt: skip

ASEG_MINOR_PAIRED = ("vessel", "choroid-plexus")
ASEG_MINOR_MIDLINE = ("CSF", "WM-hypointensities", "Optic-Chiasm")

ASEG_EMPTY = (
    "5th-Ventricle", "Left-WM-hypointensities", "Right-WM-hypointensities",
    "non-WM-hypointensities", "Left-non-WM-hypointensities", "Right-non-WM-hypointensities",
)  # fmt: skip
"""Rows of aseg.stats that are zero for nearly everyone."""

DESIKAN_ONLY = ("bankssts", "frontalpole", "temporalpole")
"""DKT shares these out among their neighbours (Klein and Tourville 2012)."""
DKT = tuple(structure for structure in DESIKAN if structure not in DESIKAN_ONLY)

DESTRIEUX = (
    "G_and_S_frontomargin", "G_and_S_occipital_inf", "G_and_S_paracentral", "G_and_S_subcentral",
    "G_and_S_transv_frontopol", "G_and_S_cingul-Ant", "G_and_S_cingul-Mid-Ant", "G_and_S_cingul-Mid-Post",
    "G_cingul-Post-dorsal", "G_cingul-Post-ventral", "G_cuneus", "G_front_inf-Opercular",
    "G_front_inf-Orbital", "G_front_inf-Triangul", "G_front_middle", "G_front_sup", "G_Ins_lg_and_S_cent_ins",
    "G_insular_short", "G_occipital_middle", "G_occipital_sup", "G_oc-temp_lat-fusifor",
    "G_oc-temp_med-Lingual", "G_oc-temp_med-Parahip", "G_orbital", "G_pariet_inf-Angular",
    "G_pariet_inf-Supramar", "G_parietal_sup", "G_postcentral", "G_precentral", "G_precuneus", "G_rectus",
    "G_subcallosal", "G_temp_sup-G_T_transv", "G_temp_sup-Lateral", "G_temp_sup-Plan_polar",
    "G_temp_sup-Plan_tempo", "G_temporal_inf", "G_temporal_middle", "Lat_Fis-ant-Horizont",
    "Lat_Fis-ant-Vertical", "Lat_Fis-post", "Pole_occipital", "Pole_temporal", "S_calcarine", "S_central",
    "S_cingul-Marginalis", "S_circular_insula_ant", "S_circular_insula_inf", "S_circular_insula_sup",
    "S_collat_transv_ant", "S_collat_transv_post", "S_front_inf", "S_front_middle", "S_front_sup",
    "S_interm_prim-Jensen", "S_intrapariet_and_P_trans", "S_oc_middle_and_Lunatus",
    "S_oc_sup_and_transversal", "S_occipital_ant", "S_oc-temp_lat", "S_oc-temp_med_and_Lingual",
    "S_orbital_lateral", "S_orbital_med-olfact", "S_orbital-H_Shaped", "S_parieto_occipital",
    "S_pericallosal", "S_postcentral", "S_precentral-inf-part", "S_precentral-sup-part", "S_suborbital",
    "S_subparietal", "S_temporal_inf", "S_temporal_sup", "S_temporal_transverse",
)  # fmt: skip

UNSEGMENTED_WHITE_MATTER = "UnsegmentedWhiteMatter"
"""Named ``Left-UnsegmentedWhiteMatter``, where the rest of wmparc is named as ``wm-lh-insula`` is."""

ASEG_ALIASES = {
    "Lateral-Ventricle": ("LatVent",),
    "Inf-Lat-Vent": ("inferior lateral ventricle", "inf lat ventricle"),
    "Thalamus": ("Thalamus-Proper", "thal"),
    "Caudate": ("caud",),
    "Putamen": ("put",),
    "Pallidum": ("pal",),
    "Hippocampus": ("hippo",),
    "Amygdala": ("amyg",),
    "Accumbens-area": ("accumbens", "accumb"),
    "3rd-Ventricle": ("third ventricle", "X3rd.Ventricle"),
    "4th-Ventricle": ("fourth ventricle", "X4th.Ventricle"),
    "5th-Ventricle": ("fifth ventricle", "X5th.Ventricle"),
}
"""What older FreeSurfer, ENIGMA, SynthSeg, freesurfer-post and R call the same structures."""

TOTALS = {
    "MeanThickness": "thickness", "WhiteSurfArea": "area", "CortexVol": "volume",
    "CerebralWhiteMatterVol": "volume", "SubCortGrayVol": "volume", "TotalGrayVol": "volume",
    "SupraTentorialVol": "volume", "BrainSegVol": "volume", "BrainSegVolNotVent": "volume",
}  # fmt: skip
"""The sums and means that ``--totals`` adds, and what each measures."""
SIDED_TOTALS = {
    "MeanThickness": "{}_MeanThickness_thickness",
    "WhiteSurfArea": "{}_WhiteSurfArea_area",
    "CortexVol": "{}CortexVol",
    "CerebralWhiteMatterVol": "{}CerebralWhiteMatterVol",
}
TOTAL_ALIASES = {
    "MeanThickness": ("Thickness",),
    "WhiteSurfArea": ("SurfArea",),
    "CortexVol": ("Cortex", "cerebral cortex"),
    "CerebralWhiteMatterVol": ("CorticalWhiteMatterVol", "CorticalWhiteMatter", "CerebralWhiteMatter"),
    "SubCortGrayVol": ("SubCortGray",),
    "TotalGrayVol": ("TotalGray",),
    "SupraTentorialVol": ("SupraTentorial",),
    "BrainSegVol": ("BrainSeg",),
    "BrainSegVolNotVent": ("BrainSegNotVent",),
}
"""What FreeSurfer 5, its stats files' headers, ENIGMA and SynthSeg call them."""

SUBCORTICAL = (
    "Thalamus", "Caudate", "Putamen", "Pallidum", "Hippocampus", "Amygdala", "Accumbens-area",
    "Lateral-Ventricle",
)  # fmt: skip
"""The structures of ENIGMA's subcortical protocol."""
