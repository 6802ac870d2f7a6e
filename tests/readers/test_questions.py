"""Where the reader cannot know, it stops, and the options that it offers work when pasted."""

import shlex
import zipfile

import numpy as np
import pandas as pd
import pytest

from neuroharm import load
from neuroharm.cli.parser import parse
from neuroharm.errors import DataError, UsageError
from neuroharm.keywords import recodings
from neuroharm.loading import load_inputs
from neuroharm.pipeline.config import resolve
from neuroharm.readers.audit import usable
from neuroharm.simulate import Cohort, Disease, simulate_frame

N = 48


@pytest.fixture
def truth():
    ill, ages = Disease("autism", {}), (6, 12)
    cohorts = [Cohort("a", 16, ages=ages), Cohort("St Mary", 16, ages=ages), Cohort("a", 16, ill, ages=ages)]
    return simulate_frame(cohorts, regions=["Left-Putamen", "Right-Putamen"]).round(1)


def analysed(path, options=""):
    given = parse([str(path), "out", "group", *shlex.split(options)])
    return usable(load_inputs(resolve(given | {"recode": recodings(given.get("recode", []))}).inputs))


def answered(path, *offers):
    """The study under each of the options that the stop offers."""
    with pytest.raises(DataError) as stop:
        analysed(path)
    assert [offer for offer in offers if offer not in str(stop.value)] == []
    return [analysed(path, offer) for offer in offers]


def is_ill(truth):
    return (truth["group"] != "control").to_numpy()


@pytest.fixture
def numbered(truth, write):
    """Measures under numbers, and people in another order with a record number beside theirs."""
    people = truth.iloc[:, 1:5].assign(subject_id=np.arange(1, N + 1)).sample(frac=1, random_state=0)
    people.insert(0, "record_id", np.arange(1, N + 1))
    people.loc[0, "subject_id"] = 900
    write("participants.csv", people)
    return truth.iloc[:, 5:].assign(subject_id=np.arange(1, N + 1))


def test_the_join_is_on_the_shared_heading_though_another_matches_more(truth, numbered, write):
    study = analysed(write("volumes.csv", numbered).parent)
    np.testing.assert_array_equal(study.numbers("age"), truth["age"][1:])


@pytest.mark.parametrize("heading", ["ID", "Subject"])
def test_two_columns_that_could_be_the_join(truth, numbered, write, heading):
    folder = write("volumes.csv", numbered.rename(columns={"subject_id": heading})).parent
    right, _ = answered(folder, "--id-column subject_id", "--id-column record_id")
    np.testing.assert_array_equal(right.numbers("age"), truth["age"][1:])


def test_id_columns_that_disagree(truth, write):
    ids = truth["participant_id"][::-1].reset_index(drop=True)
    with pytest.raises(DataError, match=r"row 2: the id columns.*disagree"):
        load(write("t.csv", pd.concat([truth, ids], axis=1)))
    assert len(load(write("t.csv", pd.concat([truth, truth["participant_id"]], axis=1)))) == N
    answered(write("t.csv", truth.assign(**{"participant_id.1": ids})), "--id-column participant_id")
    sides = {"lh.aparc.area": ids, "lh_insula_area": 2000, "rh.aparc.area": truth["participant_id"]}
    with pytest.raises(DataError, match="disagree"):
        load(pd.DataFrame({**sides, "rh_insula_area": 2100}))


def test_a_table_of_people_that_cannot_be_joined(truth, write):
    write("clinic.csv", truth[["participant_id", "group"]].assign(participant_id=range(100, 100 + N)))
    answered(write("volumes.csv", truth.drop(columns="group")).parent, "--group-column none")


@pytest.mark.parametrize(
    ("name", "levels", "offer"),
    [
        ("asd", (0, 1), "--group-column asd --control-label 0"),
        ("Has ASD", ("No", "Yes"), "--group-column 'Has ASD' --control-label No"),
        ("arm", ("healthy", "ill"), "--group-column arm"),
    ],
)
@pytest.mark.parametrize("file", ["t.csv", "clinic.csv"])
def test_a_column_that_may_be_the_diagnosis(truth, write, name, levels, offer, file):
    table, column = truth.drop(columns="group"), {name: np.where(is_ill(truth), *levels[::-1])}
    folder = write("t.csv", table).parent
    write(file, (table if file == "t.csv" else table[["participant_id"]]).assign(**column))
    named, everyone = answered(folder, offer, "--group-column none")
    np.testing.assert_array_equal(named.is_control, ~is_ill(truth))
    assert everyone.is_control.all()
    assert not analysed(folder, "--all-controls").is_assumed_control.any()
    assert usable(load(folder), ask=False).is_assumed_control.all()


def test_columns_that_are_no_diagnosis_raise_no_question(truth, write):
    coin = np.arange(N) % 2
    table = truth.drop(columns="group").assign(
        right_handed=coin, qc_pass=coin, dose=coin, iq=range(80, 80 + N)
    )
    assert analysed(write("t.csv", table), "--covariates age dose").is_assumed_control.all()


def test_groups_in_ids_or_file_names(truth, write):
    table = truth.drop(columns="group")
    ids = np.where(is_ill(truth), "ASD", "CTL") + np.arange(N).astype(str)
    (study,) = answered(write("t.csv", table.assign(participant_id=ids)), "--group-from-id '[A-Za-z]+'")
    np.testing.assert_array_equal(study.is_control, ~is_ill(truth))
    write("two/controls.csv", table[:32])
    answered(write("two/autism.csv", table[32:]).parent, "--group-column none")


def test_assumed_controls_are_known_per_scan(truth):
    study = load(truth, add_input=truth.drop(columns="group"))
    assert study.take(np.array([0, N])).is_assumed_control.tolist() == [False, True]
    assert not load(truth, add_input=truth.drop(columns="group"), all_controls=True).is_assumed_control.any()
    with pytest.raises(UsageError, match="at odds with the groups autism"):
        load(truth, all_controls=True)


def test_a_word_for_controls_that_is_a_subtype(truth, write):
    path = write("t.csv", truth.assign(group=np.where(is_ill(truth), "PIGD", "TD")))
    patients, controls = answered(path, "--recode group TD=TD-patient", "--control-label TD")
    assert (patients.is_control.sum(), controls.is_control.sum()) == (0, 32)
    typical = load(truth.assign(group=np.where(is_ill(truth), "atypical", "typical")))
    assert any("typical is taken to be the controls" in note for note in typical.history.notes)


def test_a_trial_arm_beside_the_diagnosis(truth, write):
    table = truth.assign(diagnosis=is_ill(truth) * 1, group=["control", "intervention"] * (N // 2))
    path = write("t.csv", table)
    with pytest.raises(DataError, match="--group-column diagnosis or --group-column group"):
        load(path)
    with pytest.raises(DataError, match="--control-label 0"):
        analysed(path, "--group-column diagnosis")
    assert analysed(path, "--group-column diagnosis --control-label 0").is_control.sum() == 32
    subtypes = truth.assign(diagnosis=np.where(is_ill(truth), ["Asperger", "PDD"] * (N // 2), "none"))
    assert load(subtypes).group.present == ("autism", "control")


def test_a_second_column_of_scanners(truth, write):
    table = truth.assign(mri_centre=np.where(truth["site"] == "a", ["x", "y"] * (N // 2), "z"))
    finer, coarser = answered(write("t.csv", table), "--site-column mri_centre", "--site-column site")
    assert (len(finer.site.present), len(coarser.site.present)) == (3, 2)
    answered(write("t.csv", table.drop(columns="site")), "--site-column mri_centre", "--site-column none")
    assert len(analysed(write("t.csv", truth.assign(scanner="Prisma", scanner_date=range(N))))) == N


def test_an_age_of_99_among_children(truth):
    truth.loc[:2, "age"] = 99
    study = usable(load(truth))
    assert {entry.participant_id for entry in study.history.exclusions} == set(truth["participant_id"][:3])
    assert load(truth.assign(age=np.linspace(60, 99, N).round())).numbers("age").max() == 99


def test_one_site_in_months(truth, write):
    table = truth.assign(age=truth["age"] * np.where(truth["site"] == "a", 1, 12))
    (study,) = answered(write("t.csv", table), "--age-unit-at 'St Mary=months'")
    np.testing.assert_allclose(study.numbers("age"), truth["age"])
    with pytest.raises(UsageError, match="no site 'b'"):
        load(table, age_unit_at="b=months")


def test_two_ages(truth, write):
    years = truth["age"] // 1
    table = truth.drop(columns="age").assign(age_years=years, age_mo=np.round(12 * (truth["age"] - years)))
    (study,) = answered(write("t.csv", table), "--age-column age_years")
    np.testing.assert_array_equal(study.numbers("age"), years)
    assert len(load(truth.assign(age_months=12 * truth["age"]))) == N


def test_age_and_sex_under_other_headings(truth, write):
    path = write("t.csv", truth.rename(columns={"age": "age_bl"}))
    assert ["age" in x.covariates for x in answered(path, "--age-column age_bl", "--age-column none")] == [
        True,
        False,
    ]
    answered(write("t.csv", truth.rename(columns={"sex": "child_sex"})), "--sex-column child_sex")


@pytest.mark.parametrize(
    "time",
    [
        {"visit": ["bl", "m24"]},
        {"visit": ["1", "2"], "scan_date": ["2019-03-01", "2021-03-01"]},
        {"visit": ["1", "2"], "Years_bl": [0, 2]},
    ],
)
def test_an_age_that_never_changes(truth, write, time):
    table = pd.concat([truth, truth]).assign(**{name: np.repeat(both, N) for name, both in time.items()})
    added, kept = answered(write("t.csv", table), "--age-at baseline", "--age-at scan")
    np.testing.assert_allclose(added.numbers("age") - kept.numbers("age"), np.repeat([0, 2], N), atol=0.01)


@pytest.mark.parametrize(("name", "missing", "rest"), [("eTIV", 8, "age sex"), ("sex", 30, "age eTIV")])
def test_a_covariate_that_many_scans_lack(truth, write, name, missing, rest):
    truth.loc[: missing - 1, name] = None
    fewer, everyone = answered(write("t.csv", truth), "--covariates age sex eTIV", f"--covariates {rest}")
    assert (len(fewer), len(everyone)) == (N - missing, N)


def test_two_files_that_disagree_offer_the_winner(truth, write):
    people = write("in/participants.tsv", truth[["participant_id"]].assign(sex="M"))
    (study,) = answered(write("in/t.csv", truth).parent, f"--participants {people}")
    assert study.factor("sex").present == ("M",)


def test_a_baseline_without_a_session(truth, write):
    later = truth[:10].assign(
        participant_id=truth["participant_id"][:10] + "_ses-2", age=truth["age"][:10] + 1
    )
    table = pd.concat([truth, later])
    write("participants.tsv", table.iloc[:, :5])
    study = analysed(write("t.csv", table.drop(columns=table.columns[1:5])).parent)
    assert (len(study), study.is_first_scan[:N].all()) == (N + 10, True)
    np.testing.assert_array_equal(study.numbers("age"), table["age"])
    first = later.assign(participant_id=later["participant_id"].str.replace("ses-2", "ses-1"))
    templated = load(write("other/t.csv", pd.concat([table, first])))
    assert (len(templated), len(templated.history.exclusions)) == (N + 10, 10)


def test_repeats_that_only_their_ages_tell_apart(truth, write):
    later = truth[:10].assign(age=truth["age"][:10] + 1, **{"Left-Putamen": 5000.0 + np.arange(10)})
    study = analysed(write("t.csv", pd.concat([later, truth])))
    assert (study.visit.tolist(), study.covariates[0]) == ([1] * 10 + [0] * N, "age")
    moved = write("t.csv", pd.concat([later.assign(site="b"), truth]))
    repeats, strangers = answered(moved, "--session-column age", "--id-column none")
    assert (repeats.is_first_scan.sum(), strangers.is_first_scan.sum(), repeats.covariates[0]) == (
        N,
        N + 10,
        "age",
    )


@pytest.mark.parametrize(
    ("name", "patients", "controls", "offer"),
    [
        ("ptsd", ["pos"], "neg", "--group-column ptsd --control-label neg"),
        ("ms", [1, 2], 0, "--group-column ms --control-label 0"),
        ("CDR", [0.5, 1, 2, 3], 0, "--group-column CDR --control-label 0"),
        ("condition", ["autism"], "none", "--group-column condition --control-label none"),
        ("Gruppe", ["Patient"], "Kontrolle", "--group-column Gruppe"),
        ("arm", ["AD", "MCI"], "NL", "--group-column arm"),
    ],
)
def test_a_diagnosis_in_other_words(truth, write, name, patients, controls, offer):
    column = {name: np.where(is_ill(truth), np.resize(patients, N), controls)}
    (study,) = answered(write("t.csv", truth.drop(columns="group").assign(**column)), offer)
    np.testing.assert_array_equal(study.is_control, ~is_ill(truth))


@pytest.mark.parametrize("dropped", [[], ["group"]])
def test_everyday_clinical_columns_raise_no_question(truth, write, dropped):
    coins = dict.fromkeys(["married", "hispanic", "smoker", "APOE4", "employed"], np.arange(N) % 2)
    others = {"education": [1, 2] * (N // 2), "hospital_admissions": np.arange(N) % 5, "MMSE": 29}
    assert len(analysed(write("t.csv", truth.drop(columns=dropped).assign(**coins, **others)))) == N


@pytest.mark.parametrize(("name", "healthy"), [("DX_bl", "CN"), ("primary_diagnosis", "none")])
def test_a_trial_arm_beside_a_diagnosis_under_another_heading(truth, write, name, healthy):
    table = truth.assign(**{name: np.where(is_ill(truth), "AD", healthy)})
    assert len(analysed(write("t.csv", table))) == N
    with pytest.raises(DataError, match=f"--group-column {name}"):
        load(table.assign(group=["control", "CBT"] * (N // 2)))


def test_patients_who_are_called_controls(truth, write):
    path = write("t.csv", truth.assign(group=np.where(is_ill(truth), "AD control", "HC")))
    offers = "--recode group 'AD control=AD control-patient'", "--control-label 'AD control' HC"
    assert [study.is_control.sum() for study in answered(path, *offers)] == [32, N]


@pytest.mark.parametrize("name", ["group", "Dx"])
def test_patients_in_a_table_of_their_own(truth, write, name):
    write("a.csv", truth[:32])
    study = analysed(write("b.csv", truth[32:].rename(columns={"group": name})).parent)
    np.testing.assert_array_equal(study.is_control, ~is_ill(truth))


@pytest.mark.parametrize("files", [("CTRL.csv", "MDD.csv"), ("controls/t.csv", "cases/t.csv")])
def test_groups_in_the_tables_paths(truth, write, tmp_path, files):
    for file, rows in zip(files, (truth[:32], truth[32:]), strict=True):
        write(file, rows.drop(columns="group"))
    answered(tmp_path, "--group-column none")


@pytest.mark.parametrize(
    "name",
    ["location", "SITENUM", "scannertype", "field_strength", "study", "cohort", "redcap_data_access_group"],
)
def test_sites_under_other_headings(truth, write, name):
    (study,) = answered(write("t.csv", truth.rename(columns={"site": name})), f"--site-column {name}")
    assert study.site.present == ("St Mary", "a")


def test_sites_in_merged_cells(truth, write):
    path = write("t.csv", truth.assign(site=truth["site"].mask(truth["site"].duplicated())))
    with pytest.raises(DataError, match=r"46 of 48 scans have no site.*--site-column site"):
        analysed(path)


@pytest.mark.parametrize(
    ("role", "name"), [("age", "PTAGE"), ("age", "NACCAGE"), ("age", "Alter"), ("sex", "M/F")]
)
def test_age_and_sex_in_other_words(truth, write, role, name):
    (study,) = answered(write("t.csv", truth.rename(columns={role: name})), f"--{role}-column {name}")
    assert role in study.covariates


def test_ages_in_days_and_codes_among_children(truth, write):
    table = truth.assign(age=truth["age"] * np.where(truth["site"] == "a", 365.25, 1))
    (study,) = answered(write("t.csv", table), "--age-unit-at a=days")
    np.testing.assert_allclose(study.numbers("age"), truth["age"], rtol=1e-3)
    assert len(usable(load(truth.assign(age=truth["age"].mask(truth.index < 2, 88))))) == N - 2


@pytest.mark.parametrize(("counter", "ids"), [("record_id", "Proband"), ("participant_id", "fsid")])
def test_row_numbers_beside_the_ids(truth, write, counter, ids):
    numbers = np.arange(1, N + 1)
    people = truth.iloc[:, 1:5].assign(**{ids: numbers}).sample(frac=1, random_state=0)
    write("people.csv", people.assign(**{counter: numbers}))
    folder = write("volumes.csv", truth.iloc[:, 5:].assign(Subject=numbers)).parent
    (study,) = answered(folder, f"--id-column {ids}")
    np.testing.assert_array_equal(study.numbers("age"), truth["age"])


@pytest.mark.parametrize("name", ["SubjID", "Measure:volume"])
def test_tables_pasted_together_in_different_orders(truth, write, name):
    ids = truth["participant_id"].to_numpy()
    assert len(load(write("t.csv", truth.assign(**{name: ids})))) == N
    with pytest.raises(DataError, match=r"id columns.*disagree"):
        load(write("t.csv", truth.assign(**{name: ids[::-1]})))


@pytest.mark.parametrize("ending", ["_rescan", "_2yr", "_followup2"])
def test_further_words_for_a_visit(truth, ending):
    first = truth.assign(participant_id=truth["participant_id"].str.replace("sub-", "s"))
    later = first[:10].assign(participant_id=first["participant_id"][:10] + ending)
    assert load(pd.concat([first, later])).is_first_scan.sum() == N


@pytest.mark.parametrize("name", ["total_icv", "ICV_FS", "eTIV_lh", "TIV_cat12", "Intracranial volume (mm3)"])
def test_head_size_with_a_word_added(truth, name):
    study = load(truth.rename(columns={"eTIV": name}).assign(**{"Left-Putamen %": 0.3}))
    np.testing.assert_array_equal(study.numbers("eTIV"), truth["eTIV"])
    assert len(study.regions) == 2


def test_a_long_table_of_brain_regions(truth):
    long = truth.melt(list(truth.columns[:6]), var_name="brain_region", value_name="vol_mm3")
    np.testing.assert_array_equal(load(long).values, truth.iloc[:, 6:])


def test_a_bare_matrix_with_more_scans_than_regions(truth, write):
    matrix = truth.iloc[:, 6:].T.set_axis([f"X{n + 1}" for n in range(N)], axis=1)
    (study,) = answered(write("t.csv", matrix), "--transpose")
    np.testing.assert_array_equal(study.values, truth.iloc[:, 6:])


def test_the_head_among_numbered_regions(truth, write):
    names = {"eTIV": "ROI702", "Left-Putamen": "ROI58", "Right-Putamen": "ROI57"}
    (study,) = answered(write("t.csv", truth.rename(columns=names)), "--regions ROI58 ROI57")
    assert len(study.regions) == 2


def test_baseline_copies_of_only_some_regions(truth, write):
    names = ["Ventricles", "Hippocampus", "Entorhinal", "Fusiform", "MidTemp", "Hippocampus.bl"]
    table = truth.iloc[:, :6].assign(**dict.fromkeys(names, truth["Left-Putamen"]))
    (study,) = answered(write("t.csv", table), "--regions known")
    assert len(study.regions) == 5


def test_sides_that_the_files_names_do_not_show(truth, write):
    for file, side in (("L", "Left"), ("R", "Right")):
        path = write(f"{file}.csv", truth[["participant_id"]].assign(subiculum=truth[f"{side}-Putamen"] / 10))
    with pytest.raises(DataError, match="start the files' names with lh_ and rh_"):
        load(path.parent)
    for file in "LR":
        path.with_stem(file).rename(path.with_stem(f"{file.lower()}h_{file}"))
    assert [region.hemisphere for region in load(path.parent).regions] == ["left", "right"]


@pytest.mark.parametrize("name", ["{}.csv", "{}/volumes.tsv"])
def test_a_table_for_each_site(truth, write, tmp_path, name):
    for site, rows in truth.groupby("site"):
        write(name.format(site), rows.drop(columns="site"))
    apart, pooled = answered(tmp_path, "--site-per-file", "--site-column none")
    sites = truth.set_index("participant_id")["site"][apart.factor("participant_id").labels]
    assert list(apart.site.labels) == list(sites)
    assert (len(apart), len(pooled), len(pooled.site.present)) == (N, N, 1)


def test_tables_that_are_plainly_not_sites(truth, write, tmp_path):
    table = truth.drop(columns="site")
    write("groups/CTRL.csv", table[:32])
    write("groups/ASD.csv", table[32:])
    for row in range(8):
        write(f"people/p{row}.csv", table[row : row + 1])
    assert [len(analysed(tmp_path / folder)) for folder in ("groups", "people")] == [N, 8]


def test_scans_in_a_zip_file(truth, write, tmp_path):
    write("a.csv", truth[:32])
    with zipfile.ZipFile(tmp_path / "code.zip", "w") as archive:
        archive.writestr("README.txt", "Run the script.")
    assert len(analysed(tmp_path)) == 32
    with zipfile.ZipFile(tmp_path / "more.zip", "w") as archive:
        archive.writestr("b.csv", truth[32:].to_csv(index=False))
    with pytest.raises(DataError, match=r"more\.zip holds b\.csv.*Unpack it"):
        analysed(tmp_path)
    with zipfile.ZipFile(tmp_path / "more.zip") as archive:
        archive.extractall(tmp_path)
    assert len(analysed(tmp_path)) == N
    with zipfile.ZipFile(tmp_path / "s99.zip", "w") as archive:
        archive.writestr("s99/stats/aseg.stats", "")
    with pytest.raises(DataError, match=r"s99\.zip holds"):
        analysed(tmp_path)


def test_scans_in_text_that_cannot_be_decoded(truth, write, tmp_path):
    write("a.csv", truth[:32])
    (tmp_path / "notes.txt").write_bytes("Scanned on Tuesdays, mostly.\n".encode("utf-16-le"))
    assert len(analysed(tmp_path)) == 32
    truth[32:].to_csv(tmp_path / "b.txt", sep="\t", index=False, encoding="utf-16-le")
    with pytest.raises(DataError, match=r"b\.txt is not text.*save it as UTF-8"):
        analysed(tmp_path)


@pytest.mark.parametrize("name", ["headsize", "head_size"])
def test_head_size_under_that_heading(truth, write, name):
    study = analysed(write("t.csv", truth.rename(columns={"eTIV": name})))
    assert study.size_covariate == "eTIV"
    np.testing.assert_array_equal(study.numbers("eTIV"), truth["eTIV"])
    girths = write("t.csv", truth.drop(columns="eTIV").assign(**{name: np.linspace(50, 60, N)}))
    assert analysed(girths, f"--covariates {name}").covariates == (name,)


def test_a_site_of_young_children_in_months(truth, write):
    years = truth["age"] / 2
    table = truth.assign(age=years * np.where(truth["site"] == "a", 1, 12))
    months, kept = answered(
        write("t.csv", table), "--age-unit-at 'St Mary=months'", "--age-unit-at 'St Mary=years'"
    )
    np.testing.assert_allclose(months.numbers("age"), years)
    np.testing.assert_array_equal(kept.numbers("age"), table["age"])
    apart = [rows.drop(columns="site") for _, rows in table.groupby("site")]
    with pytest.raises(DataError, match="--age-unit-at study-1=months"):
        usable(load(apart[0], add_input=apart[1]))
    lifespan = table.assign(site=np.repeat(["a", "b", "c"], 16), age=table["age"] + 20 * is_ill(truth))
    assert len(usable(load(lifespan))) == N


@pytest.mark.parametrize(
    ("name", "levels", "offer"),
    [
        ("HAND", (0, 1), "--group-column HAND --control-label 0"),
        ("hand_dx", ("no", "yes"), "--group-column hand_dx --control-label no"),
        ("subtype", ("inattentive", "combined"), "--group-column subtype"),
        ("Subtype", (None, "combined"), "--group-column Subtype"),
        ("outcome", ("stable", "MCI"), "--group-column outcome"),
    ],
)
def test_a_diagnosis_under_an_unusual_heading(truth, write, name, levels, offer):
    table = truth.drop(columns="group").assign(**{name: np.where(is_ill(truth), *levels[::-1])})
    (study,) = answered(write("t.csv", table), offer)
    assert not study.is_control[study.group.labels == study.group.labels[-1]].any()


@pytest.mark.parametrize(("name", "levels"), [("HAND", ("L", "R")), ("Hand", (0, 1))])
def test_handedness_is_no_diagnosis(truth, write, name, levels):
    table = truth.drop(columns="group").assign(**{name: np.resize(levels, N)})
    assert analysed(write("t.csv", table)).is_assumed_control.all()


@pytest.mark.parametrize(
    ("name", "born"), [("DOB", "2011-03-04"), ("date_of_birth", "4/3/11"), ("birth year", 2011)]
)
def test_dates_of_birth_in_place_of_ages(truth, write, name, born):
    assert "age" in analysed(write("t.csv", truth.assign(**{name: born}))).covariates
    (study,) = answered(write("t.csv", truth.drop(columns="age").assign(**{name: born})), "--age-column none")
    assert study.covariates == ("sex", "eTIV")
