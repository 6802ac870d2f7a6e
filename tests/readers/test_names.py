import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from neuroharm import load
from neuroharm.errors import DataError, NoInputError, UsageError
from neuroharm.regions import vocabulary
from neuroharm.regions.names import describe_regions

AAL = [f"{name}_{side}" for name in ("Precentral", "Rectus", "Supp_Motor_Area", "Insula") for side in "LR"]
GLASSER = [f"{side}_{area}" for area in ("V1", "MST", "V6", "4", "3b", "FEF") for side in "LR"]
SCHAEFER = [f"7Networks_{side}_Vis_{number}" for number in (1, 2) for side in ("LH", "RH")]
STRAYS = ["IQ", "Unnamed: 0", "TotalGrayVol", "grip_L", "grip_R", "temporal_discounting", "item1", "item2"]


def frame_of(names):
    return pd.DataFrame({name: [100.0 + index, 200.0 + index] for index, name in enumerate(names)})


@pytest.mark.parametrize(
    ("spelling", "name"),
    [
        ("Left-Thalamus-Proper", "Left-Thalamus"),
        ("Left.Hippocampus", "Left-Hippocampus"),
        ("X3rd.Ventricle", "3rd-Ventricle"),
        ("third_ventricle", "3rd-Ventricle"),
        ("left ventral DC", "Left-VentralDC"),
        ("right inferior lateral ventricle", "Right-Inf-Lat-Vent"),
        ("Raccumb", "Right-Accumbens-area"),
        ("LLatVent", "Left-Lateral-Ventricle"),
        ("L_bankssts_thickavg", "lh_bankssts_thickness"),
        ("R_insula_surfavg", "rh_insula_area"),
        ("ctx-lh-insula", "lh_insula_volume"),
        ("LH_G&S_CINGUL-ANT_VOLUME", "lh_G_and_S_cingul-Ant_volume"),
        ("rh_S_oc_middle.Lunatus_thickness", "rh_S_oc_middle_and_Lunatus_thickness"),
        ("wm.rh.insula", "wm-rh-insula"),
        ("Insula_L", "Insula_L"),
    ],
)
def test_spellings_map_to_version_7(spelling, name):
    assert describe_regions([spelling])[0].name == name


def test_every_structure_has_its_own_name_and_a_pair():
    assert [len(v) for v in (vocabulary.DESIKAN, vocabulary.DKT, vocabulary.DESTRIEUX)] == [34, 31, 74]
    structures = (*vocabulary.DESIKAN, *vocabulary.DESTRIEUX)
    names = [f"{side}_{structure}_area" for structure in structures for side in ("lh", "rh")]
    regions = describe_regions(names)
    assert [region.name for region in regions] == names
    assert len({region.group for region in regions}) == len(structures)
    assert {region.atlas for region in regions} == {"desikan", "destrieux"}


@given(st.lists(st.text(max_size=12) | st.sampled_from(["Lthal", "Left-Thalamus", "L", "_L_"]), unique=True))
def test_any_distinct_names_give_distinct_regions(names):
    assert len({region.name for region in describe_regions(names)}) == len(names)


@pytest.mark.parametrize(
    ("regions", "pairs"),
    [
        ([*AAL, "Vermis_3"], 5),
        (GLASSER, 6),
        (SCHAEFER, 2),
        (["LateralVentricle_L_y48", "LateralVentricle_R_y48", "Pons_x127", "CorpusCallosum_AP_0"], 3),
        (["lh_L_V1_ROI_thickness", "rh_R_V1_ROI_thickness", "Left-Putamen"], 2),
        (["Left-Putamen", "Right-Putamen"], 1),
    ],
)
def test_atlases_are_regions_and_strays_are_not(regions, pairs):
    study = load(frame_of([*STRAYS, *regions]))
    assert list(study.region_names) == regions
    assert len(study.region_groups.levels) == pairs
    assert "IQ" in study.columns


@pytest.mark.parametrize("series", [["f0", "f1"], ["roi_1", "roi_2"], [0, 1]])
def test_a_numbered_series_is_the_regions_of_a_table_with_no_anatomy(series):
    assert load(frame_of(["IQ", "item1", "item2", *series])).region_names == tuple(map(str, series))


def test_unrecognised_names_must_be_asked_for():
    frame = frame_of(["age", "IQ", "alpha", "beta", "TotalGrayVol"]).assign(age=30)
    with pytest.raises(NoInputError, match="--regions"):
        load(frame)
    assert load(frame, regions=["alpha", "TotalGrayVol"]).region_names == ("alpha", "TotalGrayVol")
    assert load(frame, regions="*", covariates="IQ").region_names == ("alpha", "beta")
    with pytest.raises(UsageError, match="Did you mean 'alpha'"):
        load(frame, regions="alpah")


def test_dkt_is_told_from_desikan_and_never_merged_with_it():
    desikan = frame_of(f"lh_{name}_volume" for name in vocabulary.DESIKAN)
    dkt = frame_of(f"lh_{name}_volume" for name in vocabulary.DKT)
    assert {region.atlas for region in load(dkt).regions} == {"dkt"}
    assert {region.atlas for region in load(dkt, atlas="desikan").regions} == {"desikan"}
    with pytest.raises(DataError, match="not the same region"):
        load(desikan, add_input=[dkt])
    with pytest.raises(DataError, match="one of: desikan"):
        load(desikan, atlas="dkt")


def test_each_region_takes_one_measure():
    frame = frame_of(["Left-Putamen", "lh_insula_area", "lh_insula_thickness", "lh_cuneus_volume"])
    assert load(frame).region_names == ("Left-Putamen", "lh_insula_thickness", "lh_cuneus_volume")
    assert load(frame, measure="area").region_names == ("lh_insula_area",)
    assert load(frame, measure=["area", "volume"]).region_names[:2] == ("Left-Putamen", "lh_insula_area")
    assert {region.measure for region in load(frame_of(AAL), measure="volume").regions} == {"volume"}


@pytest.mark.parametrize("header", ["region\tgroup\n", ""])
def test_region_groups_replace_pairs(measures, write, header):
    file = write("groups.tsv", f"{header}Lhippo\tlimbic\ninsula\tlimbic\n")
    groups = load(measures, region_groups=file).region_groups.labels
    assert list(groups) == ["limbic", "Hippocampus", "3rd-Ventricle", "limbic", "limbic"]
    with pytest.raises(DataError, match="two groups"):
        load(measures, region_groups=write("twice.tsv", "insula\ta\ninsula\tb\n"))
