"""Simulated studies under each producer's headings read back as the same study."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neuroharm import load
from neuroharm.errors import DataError, UsageError
from neuroharm.readers.loading import read_study
from neuroharm.readers.options import ReadOptions, for_regions
from neuroharm.regions import vocabulary
from neuroharm.regions.geometry.placement import place
from neuroharm.regions.names import describe
from neuroharm.simulate import Cohort, simulate_frame, write_bids

PEOPLE = ["participant_id", "site", "group", "age", "sex"]
DEEP = ("Thalamus", "Caudate", "Putamen", "Pallidum", "Hippocampus", "Amygdala", "Accumbens-area")
VOLUMES = [f"{side}-{structure}" for structure in DEEP for side in ("Left", "Right")]
SOME = ("bankssts", "entorhinal", "precuneus", "supramarginal")
THICKNESS = [f"{side}_{structure}_thickness" for structure in SOME for side in ("lh", "rh")]
AREA = [name.replace("thickness", "area") for name in THICKNESS]
TRUTH = simulate_frame([Cohort("a", 12), Cohort("b", 12)], regions=[*VOLUMES, *THICKNESS, *AREA]).round(3)


def spelt(template, words, names=VOLUMES):
    """Each region's heading, from a word for each structure in turn."""
    regions = [describe(name) for name in names]
    word = dict(zip(dict.fromkeys(r.structure for r in regions), words.split(","), strict=True))
    return {
        r.name: template.format(
            x=word[r.structure], side=r.hemisphere, Side=r.hemisphere.title(), s=r.hemisphere[0],
            S=r.hemisphere[0].upper(),
        )
        for r in regions
    }  # fmt: skip


def exported(headings, divisor=1, **others):
    return pd.concat(
        [TRUTH[PEOPLE], (TRUTH[list(headings)] / divisor).rename(columns=headings)], axis=1
    ).assign(**others)


def like(names, regions=VOLUMES):
    """A table of other names, with the simulated values of ``regions`` in turn."""
    values = {name: TRUTH[regions[i % len(regions)]] + i / 1000 for i, name in enumerate(names)}
    return pd.concat([TRUTH[PEOPLE], pd.DataFrame(values)], axis=1)


def pasted(source, line, **options):
    """The study that is read with the option at the end of the stop's line that starts so."""
    with pytest.raises(DataError) as stop:
        load(source, **options)
    flag, *values = shlex.split(re.search(rf"(?m)^{line}.*give (--.*)$", str(stop.value))[1])
    return load(source, **options, **{flag[2:]: values or True})


PLAIN = "Thalamus,Caudate,Putamen,Pallidum,Hippocampus,Amygdala,Accumbens"
DIALECTS = {
    "ENIGMA": (spelt("{S}{x}", "thal,caud,put,pal,hipp,amyg,accumb"), "ICV", 1, ["Mthal", "Mhippo"]),
    "FIRST": (spelt("{S}_{x}", "Thal,Caud,Puta,Pall,Hipp,Amyg,Accu"), "ICV", 1, ["L_Hipp_vox"]),
    "SynthSeg": (spelt("{side} {x}", PLAIN.lower()), "total intracranial", 1, ["csf", "left cortex"]),
    "CentileBrain": (
        spelt("{S}{x}", "thal,caud,put,pal,hippo,amyg,accumb")
        | spelt("{S}_{x}_thickavg", "bankssts,entorhil,precuneus,supramargil", THICKNESS),
        "ICV", 1, ["LThickness"],
    ),
    "CAT12": (spelt("{s}{x}", "ThaPro,Cau,Put,Pal,Hip,Amy,Acc"), "TIV", 1000, []),
    "CAT12 by tissue": (
        spelt("{s}{x}_GM_Vol", "ThaPro,Cau,Put,Pal,Hip,Amy,Acc"), "TIV", 1000,
        ["lHip_CSF_Vol", "rHip_CSF_Vol"],
    ),
    "volBrain": (
        spelt("{x} {side} volume cm3", PLAIN), "Intracranial Cavity (IC) volume cm3", 1000,
        ["Hippocampus left volume %", "Hippocampus total volume cm3", "Hippocampus volume asymmetry",
         "Frontal lobe left volume cm3", "White Matter (WM) volume cm3", "Intracranial Cavity (IC) volume %"],
    ),
    "volBrain 1": (
        spelt("{x} {Side} cm3", "Thalamus,Caudate,Putamen,Globus Pallidus,Hipocampus,Amigdala,Accumbens"),
        "Tissue IC cm3", 1000, ["Caudate Left %", "Cerebrum L GM cm3", "Cerebrum Assymetry"],
    ),
    "units in headings": (spelt("{Side}-{x} (ml)", PLAIN), "ICV (cm³)", 1000, []),
    "HCP": (
        spelt("FS_{S}_{x}_Vol", "ThalamusProper,Caudate,Putamen,Pallidum,Hippo,Amygdala,AccumbensArea")
        | spelt("FS_{S}_{x}_Thck", "Bankssts,Entorhinal,Precuneus,Supramarginal", THICKNESS),
        "FS_InterCranial_Vol", 1,
        ["FS_L_WM_Vol", "FS_L_Precuneus_Area", "FS_Mask_Vol", "FS_L_Precuneus_ThckStd"],
    ),
    "ABCD 5": (
        spelt("smri_vol_scs_{x}{s}h", "tp,caudate,putamen,pallidum,hpus,amygdala", VOLUMES[:-2])
        | spelt("smri_vol_scs_{x}{s}", "aa", VOLUMES[-2:])
        | spelt("smri_thick_cdk_{x}{s}h", "bankssts,ehinal,pc,sm", THICKNESS),
        "smri_vol_scs_intracranialv", 1, ["smri_thick_cdk_mean", "smri_sulc_cdk_pclh", "smri_vol_scs_wholeb"],
    ),
    "ABCD 6": (
        spelt("mr_y_smri__vol__aseg__{x}__{s}h_sum", "th,cd,pt,pl,hc,ag,ab")
        | spelt("mr_y_smri__thk__dsk__{x}__{s}h_mean", "bstmps,er,prcn,sm", THICKNESS),
        "mr_y_smri__vol__aseg__icv_sum", 1, ["mr_y_smri__thk__dsk__lh_mean", "mr_y_smri__vol__aseg__whb_sum"],
    ),
    "UK Biobank": (
        spelt("Volume of {x} ({side}) | Instance 2", PLAIN.lower())
        | spelt("Mean thickness of {x} ({side} hemisphere) | Instance 2", ",".join(SOME), THICKNESS),
        "Volume of EstimatedTotalIntraCranial (whole brain) | Instance 2", 1,
        ["Volume of grey matter in Frontal Pole (left) | Instance 2",
         "Hand grip strength (left) | Instance 2",
         "Volume of CA1-body (left hemisphere) | Instance 2", "Area of BA44 (left hemisphere) | Instance 2"],
    ),
    "freesurfer-post": (
        spelt("{side}_{x}_volume_mm3", PLAIN.lower()), "estimatedtotalintracranialvol_etiv", 1,
        ["left_thalamus_nvoxels", "left_thalamus_normmean", "brainseg_brainsegvol_lh", "lh_euler"],
    ),
}  # fmt: skip
SAVED = {"as written": lambda name: name, "by R": lambda name: re.sub(r"[^\w.]", ".", name)}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_producers_table_is_paired_drawn_and_adjusted(dialect, saved):
    headings, head, divisor, others = DIALECTS[dialect]
    table = exported(headings | {"eTIV": head}, divisor, **dict.fromkeys(others, TRUTH[VOLUMES[0]] / divisor))
    study = load(table.rename(columns=SAVED[saved]))
    assert study.region_names == tuple(headings)
    np.testing.assert_allclose(study.values, TRUTH[list(headings)])
    np.testing.assert_allclose(study.numbers("eTIV"), TRUTH["eTIV"])
    assert set(study.region_groups.counts) == {2}
    assert not place(study.regions).undrawn
    assert study.size_covariate == "eTIV"
    # Our own table of it is not converted a second time.
    np.testing.assert_array_equal(load(study.to_frame()).values, study.values)


def test_cat12_reads_grey_matter_and_keeps_its_parcels_apart_from_freesurfers(write):
    names = ["Left Hippocampus", "Left Lateral Ventricle", "Left Cun cuneus", "Left Ent entorhinal area"]
    names += [name.replace("Left", "Right") for name in names]
    table = like(names).drop(columns=PEOPLE[1:]).set_index("participant_id").rename_axis("names") / 1000
    write("ROI_neuromorphometrics_Vwm.csv", (table / 3).reset_index())
    write("participants.tsv", TRUTH[PEOPLE].assign(TIV=TRUTH["eTIV"] / 1000))
    study = load(write("ROI_neuromorphometrics_Vgm.csv", table.reset_index()).parent)
    assert study.region_names[:4] == ("Left-Hippocampus", "Left Lateral Ventricle_GM", *names[2:4])
    np.testing.assert_allclose(study.values[:, :3], table.iloc[:, :3] * [1000, 1, 1])
    np.testing.assert_allclose(study.numbers("eTIV"), TRUTH["eTIV"])
    assert {region.measure for region in study.regions} == {"volume"}
    assert set(study.region_groups.counts) == {2}


def test_enigmas_tracts_keep_the_midline_and_drop_the_averages():
    tracts = [f"{tract}{side}" for tract in ("ACR", "ALIC", "FX_ST", "IC") for side in ("", "-L", "-R")]
    study = load(like(["AverageFA", "BCC", "GCC", "SCC", "FX", *tracts], THICKNESS).assign(ICV=TRUTH["eTIV"]))
    assert study.region_names == ("BCC", "GCC", "SCC", "FX", *(x for x in tracts[:9] if "-" in x))


def test_a_second_visit_or_version_in_uk_biobank_is_asked_about():
    first = spelt("Volume of {x} ({side} hemisphere) | Instance 2", PLAIN)
    others = spelt("Volume of {x} ({side}) | Instance 2", PLAIN.lower())
    later = {name.replace("2", "3"): 1234.5 for name in first.values()}
    table = pd.concat(
        [pd.DataFrame(later, TRUTH.index), exported(others, 2).iloc[:, 5:], exported(first)], axis=1
    )
    np.testing.assert_array_equal(pasted(table, "To go on").values, TRUTH[VOLUMES])


@pytest.mark.parametrize("form", ["X7Networks_{}H_Vis_{}{}", "{2}_{0}_V{1}", "V{1}_{2}_{0}", "{}_Vis{}_{}"])
def test_a_measure_anywhere_in_the_heading_is_one_measure_among_several(form):
    thick, area = ([form.format(s, n, m) for s in "LR" for n in (1, 2, 3)] for m in ("thick", "area"))
    table = like([*thick, *area], THICKNESS)
    assert load(table).region_names == tuple(thick)
    assert load(table, measure="area").region_names == tuple(area)
    assert len(load(table, measure="all").region_groups.levels) == 6


def test_cortex_outside_any_parcel_is_no_region():
    parts = [f"{side}_{name}_part1" for side in ("lh", "rh") for name in ("unknown", "cuneus", "insula")]
    study = load(like([*parts, "lh_Background+FreeSurfer_Defined_Medial_Wall_thickness"], THICKNESS))
    assert study.region_names == tuple(name for name in parts if "unknown" not in name)
    assert sum("no parcel" in account.reason for account in study.history.accounts) == 3


@pytest.mark.parametrize("corner", ["{}.aparc.thickness", "{}.BA_exvivo.thickness", "Measure:volume"])
def test_the_side_may_be_in_the_corner_or_the_files_name(write, corner):
    names = ["CA1-body", "subiculum-head", "fimbria"] if ":" in corner else SOME[:3]
    names = ["BA1_exvivo", "V1_exvivo", "MT_exvivo"] if "BA" in corner else names
    for number, side in enumerate(("lh", "rh")):
        table = like(names, THICKNESS[number::2]).drop(columns=PEOPLE[1:])
        file = f"{side}.hippo.tsv" if ":" in corner else f"{number}.tsv"
        path = write(file, table.rename(columns={"participant_id": corner.format(side)}))
    study = load(path.parent)
    assert [region.hemisphere for region in study.regions] == ["left"] * 3 + ["right"] * 3
    assert list(study.region_groups.counts) == [2] * 3
    np.testing.assert_allclose(study.values[:, [0, 3]], TRUTH[THICKNESS[:2]])


TRACTS = [f"{side}{name}" for name in ("antLimbIC", "SagStratum", "EC", "cing") for side in "RL"]
LEFT_OVER = {
    "midline tracts before the pairs": (["genu", "bodyCC", *TRACTS], THICKNESS),
    "a misspelt partner": ([*VOLUMES[:-1], "Right-Acumbens"], VOLUMES),
    "a misspelt partner with a glued side": (["Lthal", "Rthal", "Lcaud", "Rcuad"], VOLUMES),
    "a pair of the same pattern": ([*VOLUMES, "Left-Claustrum", "Right-Claustrum"], VOLUMES),
    "numbered parcels beside a structure": (["Hippocampus", "roi_1", "roi_2"], [VOLUMES[0], *THICKNESS]),
    "one among the others": ([*VOLUMES[:4], "PAG", *VOLUMES[4:]], VOLUMES),
    "a structure without a side": ([*THICKNESS, "Hippocampus"], VOLUMES),
}


@pytest.mark.parametrize("kind", LEFT_OVER)
def test_columns_like_the_regions_are_asked_about(kind):
    names, values = LEFT_OVER[kind]
    table = like(names, values).assign(iq=range(90, 114), bmi=np.linspace(19, 31, 24))
    assert len(pasted(table, "To analyse").regions) == len(names)
    assert 0 < len(pasted(table, "To go on").regions) < len(names)


def test_the_stop_covers_every_table(write):
    for side in ("lh", "rh"):
        names = [f"{side}_insula_thickness", f"{side}_claustrum", f"{side}_cuneus_thickness"]
        path = write(f"{side}.csv", like(names, THICKNESS))
    assert len(pasted(path.parent, "To analyse").regions) == 6


def test_unsided_names_of_another_atlas_are_offered_whole():
    names = ["Frontal Pole", "Planum Polare", "Insular Cortex", "Brain-Stem", "Planum Temporale", "PAG"]
    assert pasted(like(names).assign(iq=100), "If these").region_names == tuple(names)
    assert load(like(names[::2])).region_names == tuple(names[::2])


@pytest.mark.parametrize("copy", ["{}_norm", "z_{}", "{}_bl", "{}.1", "{} / eTIV"])
@pytest.mark.parametrize("names", [VOLUMES, ["Ventricles", "Hippocampus", "MidTemp"], TRACTS])
def test_copies_of_the_regions_are_named_and_can_be_left_out(names, copy):
    table = like([*names, *map(copy.format, names)])
    with pytest.raises(DataError, match=re.escape(copy.format(names[0])) + ".*copy"):
        load(table)
    assert pasted(table, "To go on").region_names == tuple(names)


def test_two_visits_side_by_side_are_not_twice_the_regions():
    first, second = ([f"{name}_{visit}" for name in VOLUMES] for visit in ("bl", "m12"))
    assert pasted(like([*first, *second]), "To go on").region_names == tuple(first)


@pytest.mark.parametrize("form", ["{}-2.0", "p{}_i2", "f.{}.2.0", "{}", "X{}", "DL_MUSE_Volume_{}"])
def test_coded_headings_are_never_guessed(write, form):
    codes = {name: form.format(25011 + i) for i, name in enumerate(["age", "eTIV", *VOLUMES])}
    path = write("in/t.csv", TRUTH[["participant_id", *codes]].rename(columns=codes))
    for source in (path, path.parent):
        with pytest.raises(DataError, match="--column-names"):
            load(source)
    renamed = write("names.tsv", pd.DataFrame({"old": codes.values(), "new": codes.keys()}))
    np.testing.assert_array_equal(load(path, column_names=renamed).values, TRUTH[VOLUMES])


@pytest.mark.parametrize("stem", ["V", ""])
def test_a_bare_matrix_may_have_its_regions_in_rows(write, stem):
    matrix = TRUTH[[*VOLUMES, *AREA]][:10].T
    path = write("matrix.csv", matrix.set_axis([f"{stem}{n}" for n in range(1, 11)], axis=1))
    assert pasted(path, "If each row is a scan").values.shape == (22, 10)
    np.testing.assert_array_equal(pasted(path, "If each row is a region").values, matrix.T)


def test_sizes_of_unknown_kind_do_not_miss_the_head_size():
    names = ["BrainStem", *(f"{name}_{side}" for name in ("Hippocampus", "AngularGyrus") for side in "RL")]
    table = like(["GM_L", "GM_R", *names]).assign(ICV=TRUTH["eTIV"])
    study = pasted(table, "If they are volumes")
    assert [(len(block.regions), block.covariates[-1]) for block in study.blocks] == [(5, "eTIV")]
    assert pasted(table, "To leave").covariates == ("age", "sex")
    assert load(like(names[1:], THICKNESS).assign(ICV=TRUTH["eTIV"])).covariates == ("age", "sex")


CLINICAL = {
    "iq": np.arange(90, 114), "bmi": np.linspace(19, 31, 24), "temporal_lobe_epilepsy": [0, 1] * 12,
    "grip_L": np.linspace(20, 50, 24), "grip_R": np.linspace(21, 51, 24), "left_handed": [0, 1, 0] * 8,
    "frontal_assessment_battery": [14, 18] * 12, "Left-Hippocampus_qc": [1, 2] * 12,
    "notes": ["ok", "moved"] * 12,
    "ADOS_total": [3, 9] * 12, "lesion_volume": np.linspace(300, 9000, 24),
    "mean_fd": np.linspace(0.1, 0.4, 24),
    **{f"bdi_{n}": [0, 1, 2, 3] * 6 for n in range(1, 6)},
}  # fmt: skip
ATLASES = {
    "FreeSurfer": (VOLUMES, VOLUMES),
    "thickness": (THICKNESS, THICKNESS),
    "AAL": (["Precentral_L", "Precentral_R", "Supp_Motor_Area_L", "Supp_Motor_Area_R", "Vermis_3"], VOLUMES),
    "pairs": (["L_V1", "R_V1", "L_MST", "R_MST"], THICKNESS),
    "a mixture": (["lh_L_V1_ROI_thickness", "Precentral_L", "7Networks_LH_Vis_1", "L_V1", "R_V1"], THICKNESS),
    "series with a measure": (["ROI_17_thickness", "ROI_53_thickness"], THICKNESS),
    "series": (["roi_1", "roi_2", "roi_3"], THICKNESS),
    "without sides": (["Hippocampus", "Amygdala", "Thalamus"], VOLUMES),
}


@pytest.mark.parametrize("atlas", ATLASES)
def test_clinical_columns_need_no_option_in_any_order(atlas):
    table = like(*ATLASES[atlas]).assign(**CLINICAL)
    for seed in range(3):
        study = load(table.sample(frac=1, axis=1, random_state=seed))
        assert set(study.region_names) == set(ATLASES[atlas][0])


@settings(max_examples=60)
@given(st.sampled_from(sorted(DIALECTS)), st.randoms(use_true_random=False), st.sets(st.integers(0, 3)))
def test_renamed_added_and_shuffled_columns_give_the_true_study_or_a_stop(dialect, random, changes):
    headings, head, divisor, _ = DIALECTS[dialect]
    table = exported(headings | {"eTIV": head}, divisor)
    some = random.sample(sorted(headings.values()), random.randint(1, 3))
    if 0 in changes:
        copy = random.choice(["{}_norm", "{}_resid", "log_{}", "{}_bl", "{}_2"])
        table = table.assign(**{copy.format(name): table[name] * 1.01 for name in some})
    if 1 in changes:
        table = table.assign(**{name: CLINICAL[name] for name in random.sample(sorted(CLINICAL), 5)})
    if 2 in changes:
        at = random.randrange(len(some[0]))
        table = table.rename(columns={some[0]: f"{some[0][:at]}q{some[0][at + 1 :]}"})
    if 3 in changes:
        table = table[random.sample(list(table), table.shape[1])]
    try:
        study = load(table)
    except DataError:
        assert changes & {0, 2}
        return
    # A misspelt region may stay under its own name, in its own unit.
    scale = [1 if region.atlas else divisor for region in study.regions]
    np.testing.assert_allclose(
        np.sort(study.values[0] * scale), np.sort(TRUTH.loc[0, list(headings)].to_numpy(float))
    )


def test_a_code_in_one_column_is_missing_throughout_its_table():
    table = exported({name: name for name in VOLUMES}).assign(**{"3rd-Ventricle": np.linspace(700, 1300, 24)})
    table.loc[[2, 3], "Left-Thalamus"] = table.loc[[5], "3rd-Ventricle"] = 999
    assert np.argwhere(np.isnan(load(table).values)).tolist() == [[2, 0], [3, 0], [5, 14]]
    assert not np.isnan(load(table[4:]).values).any()


def test_a_total_has_one_name_in_every_version():
    old, new = (TRUTH.assign(**{f"lh{x}WhiteMatterVol": TRUTH["eTIV"] / 7}) for x in ("Cortical", "Cerebral"))
    study = load(new, add_input=[old], covariates=["age", "lhCerebralWhiteMatterVol"])
    np.testing.assert_array_equal(study.numbers("lhCerebralWhiteMatterVol"), np.tile(TRUTH["eTIV"] / 7, 2))


WITH_TOTALS = TRUTH.assign(TotalGrayVol=TRUTH["eTIV"] / 2, LThickness=TRUTH[THICKNESS].mean(axis=1))


def test_all_measures_and_totals():
    assert load(WITH_TOTALS, measure="all").region_names == (*VOLUMES, *THICKNESS, *AREA)
    study = load(WITH_TOTALS, measure="all", totals=True)
    assert study.region_names[-2:] == ("TotalGrayVol", "lh_MeanThickness_thickness")
    assert [len(block.regions) for block in study.blocks] == [
        len(VOLUMES) + len(AREA) + 1,
        len(THICKNESS) + 1,
    ]
    thin = load(WITH_TOTALS, measure="thickness", totals=True)
    assert thin.region_names == (*THICKNESS, "lh_MeanThickness_thickness")
    assert "TotalGrayVol" not in load(WITH_TOTALS, totals=True, covariates="TotalGrayVol").region_names
    with pytest.raises(DataError, match="no totals"):
        load(TRUTH, totals=True)


def test_a_measure_that_would_go_unused_is_an_error():
    with pytest.raises(DataError, match=r"area would go unused.*--measure all"):
        load(TRUTH, measure=["thickness", "area"])
    with pytest.raises(DataError, match="has no area"):
        load(TRUTH.drop(columns=AREA), measure=["area", "volume"])


def test_sets_and_ranges_of_regions():
    table = TRUTH.assign(**{"Brain-Stem": 20000.5})
    assert load(table, regions="subcortical").region_names == tuple(VOLUMES)
    assert load(table, regions="cortex").region_names == tuple(THICKNESS)
    assert load(table, regions="cortex", measure="all").region_names == (*THICKNESS, *AREA)
    assert load(table, regions=f"sex..{VOLUMES[1]}").region_names == tuple(VOLUMES[:2])
    assert load(table.assign(subcortical=1.5), regions="subcortical").region_names == ("subcortical",)
    with pytest.raises(UsageError, match="--regions cortex"):
        load(table[VOLUMES], regions="cortex")


def test_a_models_regions_are_read_without_questions(tmp_path):
    wanted = load(WITH_TOTALS, measure="all", totals=True).regions
    table = WITH_TOTALS.drop(columns=VOLUMES[:2]).assign(**{"Left-Putamen_norm": 0.5, "Brain-Stem": 2e4})
    assert read_study([(table, for_regions(ReadOptions(), wanted))]).regions == wanted[2:]
    ungrouped = read_study([(table.drop(columns="group"), for_regions(ReadOptions(), wanted))])
    assert not any("reference" in note for note in ungrouped.history.notes)
    dkt = like([*VOLUMES, *(f"lh_{name}_area" for name in vocabulary.DKT)])
    assert read_study([(dkt, for_regions(ReadOptions(), wanted))]).region_names == tuple(VOLUMES)
    folder = write_bids(TRUTH, tmp_path)
    assert set(read_study([(folder, for_regions(ReadOptions(), wanted))]).regions) >= set(wanted[:-2])


def test_regions_have_names_in_words_and_units():
    names = [
        "Left-Hippocampus",
        "rh_parsorbitalis_thickness",
        "wm-lh-insula",
        "lh_WhiteSurfArea_area",
        "L_V1",
    ]
    assert [(describe(name).label, describe(name).unit) for name in names] == [
        ("Left hippocampus", "mm³"),
        ("Right pars orbitalis thickness", "mm"),
        ("Left insula white matter", "mm³"),
        ("Left total surface area", "mm²"),
        ("L_V1", ""),
    ]
