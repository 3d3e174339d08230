"""Each file in layouts/ holds one made-up study of 4 samples × 3 features, as some program would write it."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import metabostat as ms
from tests.io.tables import FILES, measurements

pytestmark = pytest.mark.filterwarnings("error::metabostat.core.errors.MetabostatWarning")

LAYOUTS = Path(__file__).parent / "layouts"
VALUES = np.array([[15200, 820400, 4310], [16450, 790150, 3980], [30100, 805300, 2120], [28750, 811900, 2260]])
IDS, NAMES, GROUPS = ["ka1", "ka2", "kb1", "kb2"], ["alphaine", "betaose", "gammol"], ["ctl", "ctl", "trt", "trt"]
MZ, MINUTES, SECONDS = [118.0863, 181.0707, 205.0972], [1.02, 2.4, 5.04], [61.2, 143.8, 302.5]
POSITIVE = ["positive"] * 3
MAF = "isa_numeric_assays/m_X_maf.tsv"
# Its format, and some columns of its sample and feature sheets.
EXPORTS = {
    "asari.tsv": ("asari", {}, {"mz": MZ, "rt": SECONDS}),
    "biocrates.xlsx": ("biocrates", {"Sample Volume": [10] * 4}, {"Class": ["Amines"] * 3}),
    "biocrates_status.txt": ("biocrates", {}, {"Class": ["amines"] * 3, "below_limit": [0] * 3}),
    "elmaven.csv": ("el-maven", {}, {"mz": MZ, "name": NAMES}),
    MAF: ("metabolights", {"Group": GROUPS, "Sample Name": IDS}, {"name": NAMES}),
    "masshunter_area.csv": (
        "masshunter",
        {"Acq. Date-Time": list(pd.date_range("2020-04-19 18:10", periods=4, freq="min"))},
        {},
    ),
    "masshunter_full.csv": ("masshunter", {}, {"rt": pytest.approx([1.035, 2.415, 5.055])}),
    "metabolon_cdt.xlsx": ("metabolon", {"GROUP_NAME": GROUPS}, {"name": NAMES}),
    "metabolon_cdt_wide_metadata.xlsx": ("metabolon", {}, {"name": NAMES}),
    "metabolon_old.xlsx": (
        "metabolon",
        {"Group": GROUPS},
        {"mz": MZ, "polarity": POSITIVE, "HMDB": ["HMDB00000", "HMDB00001", "HMDB00002"]},
    ),
    "metaboscape_bucket.xlsx": ("metaboscape", {}, {"mz": MZ, "rt": MINUTES, "polarity": POSITIVE}),
    "metaboscape_gnps.csv": ("metaboscape", {}, {"mz": MZ, "rt": SECONDS}),
    "msdial_axis_note.txt": ("msdial", {"Class": GROUPS}, {"mz": MZ, "name": NAMES}),
    "mwtab.json": ("mwtab", {"Diet": GROUPS}, {}),
    "mzmine_uv.csv": ("mzmine", {}, {"mz": MZ}),
    "nightingale_new.xlsx": (
        "nightingale",
        {"Low glucose": [1, 0, 1, 0]},
        {"class": ["Lipids", "Lipids", "Amino acids"]},
    ),
    "nightingale_old.xlsx": ("nightingale", {}, {"unit": ["mmol/l"] * 3, "success": [1, 1, 0.99]}),
    "notame.xlsx": ("notame", {"Group": GROUPS, "Injection_order": [3, 1, 4, 2]}, {"mz": MZ, "polarity": POSITIVE}),
    "openms_consensus.txt": ("openms", {}, {"mz": MZ, "rt": SECONDS}),
    "serrf.xlsx": ("serrf", {"role": ["qc", "sample", "sample", "qc"]}, {"name": NAMES}),
    "skyline_long.csv": ("skyline", {}, {"mz": MZ, "name": NAMES, "class": ["panel"] * 3, "polarity": POSITIVE}),
    "skyline_pivot.csv": ("skyline", {}, {"mz": MZ, "rt": pytest.approx([1.035, 2.415, 5.055])}),
    "table.rda": ("table", {}, {}),
    "xcms_camera_iin.txt": ("xcms", {}, {"mz": MZ, "correlation group ID": [1175, 115, 830]}),
}
OTHER_IDS = ("elmaven.csv", "notame.xlsx", MAF, "xcms_camera_iin.txt")


def edited(write, name, *changes):
    text = (LAYOUTS / name).read_text()
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    return write(text, Path(name).name)


def assert_same_values(study):
    np.testing.assert_array_equal(study.intensities, VALUES)


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_with_no_options(name):
    format, samples, features = EXPORTS[name]
    study = ms.read(LAYOUTS / name)
    assert study.source["format"] == format
    np.testing.assert_array_equal(study.intensities, VALUES / (1e5 if format in ("biocrates", "nightingale") else 1))
    assert name in OTHER_IDS or list(study.intensities.index) == IDS
    assert study.intensity_scale == "raw"
    assert {column: list(study.samples[column]) for column in samples} == samples
    assert {column: list(study.features[column]) for column in features} == features


@pytest.mark.parametrize(
    ("name", "facts"), [("weights_column.csv", ["Weights"]), ("clinical_columns.csv", ["HbA1c", "eGFR", "LDL"])]
)
def test_covariates_are_set_aside_aloud(name, facts):
    with pytest.warns(ms.MetabostatWarning, match=facts[-1]):
        study = ms.read(LAYOUTS / name)
    assert_same_values(study)
    assert list(study.samples) == ["group", *facts]


def test_an_isa_sheet_given_by_name_is_joined_through_the_assay_file_too():
    assert list(ms.read(LAYOUTS / MAF, (LAYOUTS / MAF).with_name("s_X.txt")).samples["Group"]) == GROUPS


def test_numbered_assays_are_never_joined_to_a_factor(tmp_path):
    for name in ("m_X_maf.tsv", "s_X.txt"):
        shutil.copy((LAYOUTS / MAF).with_name(name), tmp_path)
    with pytest.warns(ms.MetabostatWarning, match="shares no ID"):
        assert ms.read(tmp_path / "m_X_maf.tsv").samples.shape[1] == 0


def test_isa_rows_that_disagree_give_no_group(tmp_path):
    folder = shutil.copytree((LAYOUTS / MAF).parent, tmp_path / "isa")
    with (folder / "s_X.txt").open("a") as file:
        file.write("p0\tSample collection\tka1\ttrt\t1\n")
    with pytest.warns(ms.MetabostatWarning, match='"ka1", with different "Group"'):
        assert list(ms.read(folder / "m_X_maf.tsv").samples["Group"].isna()) == [True, False, False, False]


def test_a_sheet_may_use_the_laboratory_s_other_names_for_its_samples():
    sheet = pd.DataFrame({"tube": [72, 71, 70, 69], "diet": list("dcba")})
    assert list(ms.read(LAYOUTS / "metabolon_old.xlsx", sheet).samples["diet"]) == list("abcd")


def test_metabolon_s_logged_sheet_declares_its_scale():
    assert ms.read(LAYOUTS / "metabolon_cdt.xlsx", sheet="Log Transformed Data").intensity_scale == "ln"


def test_biocrates_without_statuses_flags_nothing():
    assert "below_limit" not in ms.read(LAYOUTS / "biocrates.xlsx").features


def test_biocrates_statuses_and_sample_types(write):
    path = edited(
        write,
        "biocrates_status.txt",
        ("0.152\tValid", "0.152\t< LOD"),
        ("Sample\tkb1", "QC Level 2\tkb1"),
        ("Sample\tkb2", "Standard L1\tkb2"),
    )
    study = ms.read(path)
    assert list(study.intensities["alphaine"].isna()) == [True, False, False, False]
    assert list(study.features["below_limit"]) == [0.25, 0, 0]
    assert list(study.roles) == ["sample", "sample", "qc", "standard"]
    assert study.samples.loc["kb1", "Sample Type"] == "QC Level 2"
    assert ms.read(path, below_limit="keep").intensities.iloc[0, 0] == 0.152


def test_a_biocrates_text_export_lists_its_samples_once_for_each_quantity(write):
    text = (LAYOUTS / "biocrates_status.txt").read_text()
    again = "".join(text.splitlines(keepends=True)[-4:]).replace("0.152", "999")
    path = write(f"{text}\n#MetIDQ-7 Analyte Peak Area [area]\n{again}", "export.txt")
    np.testing.assert_array_equal(ms.read(path).intensities, VALUES / 1e5)
    assert list(ms.read(path, measured="Analyte Peak Area").intensities["alphaine"])[:2] == [999, 0.1645]


def test_msdial_standards_are_no_study_samples(write):
    study = ms.read(edited(write, "msdial_axis_note.txt", ("File type\tSample", "File type\tStandard")))
    assert list(study.roles) == ["standard", "sample", "sample", "sample"]


def test_another_quantity_can_be_read():
    assert ms.read(LAYOUTS / "mzmine_uv.csv", measured="height").intensities.iloc[0, 0] == 2171
    for name in ("skyline_long.csv", "skyline_pivot.csv"):
        assert ms.read(LAYOUTS / name, measured="Background").intensities.iloc[1, 0] == 329
    with pytest.raises(ms.InputError, match=r'"RT", "Area", "MI".*measured='):
        ms.read(LAYOUTS / "masshunter_full.csv", measured="Height")


def test_skyline_transitions_are_separate_features(write):
    study = ms.read(edited(write, "skyline_long.csv", ("betaose", "alphaine")))
    assert_same_values(study)
    assert list(study.intensities) == ["alphaine 118.086>72.1", "alphaine 181.071>135.1", "gammol"]


def test_a_masshunter_message_that_breaks_its_line(write):
    changes = (",,Name", ",Quantitation Message,Name"), ("!,,ka2", "!,No peak found.\n,ka2")
    assert_same_values(ms.read(edited(write, "masshunter_full.csv", *changes)))


def test_masshunter_by_compound(write):
    rows = [
        f"{name},1 -> 2," + ",".join(f"1.5,{area}" for area in areas)
        for name, areas in zip(NAMES, VALUES.T, strict=True)
    ]
    study = ms.read(
        write("\n".join(["Compound Method,,ka1,,ka2,,kb1,,kb2,", "Name,Transition" + ",RT,Area" * 4, *rows]))
    )
    assert_same_values(study)
    assert (list(study.intensities.index), list(study.intensities)) == (IDS, NAMES)


def test_masshunter_by_compound_keeps_injections_of_one_name_and_no_qualifier(write):
    titles = "Compound Method," + "".join(f",{name},{name},Qualifier 1 Results" for name in ("QC", "a", "QC", "b"))
    rows = [
        f"{name},1 -> 2" + "".join(f",{id_}.d,{area},7" for id_, area in zip(IDS, areas, strict=True))
        for name, areas in zip(NAMES, VALUES.T, strict=True)
    ]
    study = ms.read(write("\n".join([titles, "Name,Transition" + ",Data File,Area,Area" * 4, *rows])))
    assert_same_values(study)
    assert list(study.intensities.index) == IDS


def test_masshunter_s_isomers_of_one_name_are_kept_and_its_repeated_standard_is_not(write):
    study = ms.read(
        write(
            "Sample,LPC Results,IS Results,LPC Results,IS Results\nName,Area,Area,Area,Area\n"
            "a,1520,900,310,900\nb,1610,950,295,950\n"
        )
    )
    assert study.intensities.loc["a"].to_dict() == {"LPC": 1520, "IS": 900, "LPC (2)": 310}


def test_a_row_typed_into_a_peak_picker_s_table_is_metadata(write):
    header, *rows = (FILES / "mzmine.csv").read_text().splitlines()
    path = write("\n".join([header, "Activity,,,,,,,68,1,4,19,", *rows]))
    with pytest.warns(ms.MetabostatWarning, match='"Activity" have no m/z'):
        study = ms.read(path)
    assert (study.samples["Activity"].tolist(), list(study.intensities)) == ([68, 1, 4, 19], ["11", "12", "13"])
    assert list(ms.read(path, metadata="Activity").samples) == ["Activity"]
    assert ms.read(path, measured="Activity").intensities.shape == (4, 4)


def test_a_score_after_progenesis_s_abundances_is_no_sample(write):
    rows = [
        f"{name},{mz},{','.join(map(str, areas))},41.5" for name, mz, areas in zip(NAMES, MZ, VALUES.T, strict=True)
    ]
    study = ms.read(write("\n".join([",,Raw abundance,,,,", f"Compound,m/z,{','.join(IDS)},Score", *rows])))
    assert_same_values(study)


def test_many_more_samples_than_features_is_doubted_on_names_alone(write):
    table = pd.DataFrame(np.random.default_rng(0).lognormal(8, 1, (6, 600)), list("abcdef")).add_prefix("P")
    with pytest.warns(ms.MetabostatWarning, match="give orientation="):
        ms.read(path := write(table.to_csv()))
    assert ms.read(path, orientation="samples_in_rows").intensities.shape == (6, 600)


def test_openms_maps_are_matched_by_their_number(write):
    study = ms.read(edited(write, "openms_consensus.txt", ("0\tka1", "3\tka1"), ("3\tkb2", "0\tkb2")))
    assert list(study.intensities.index) == ["kb2", "ka2", "kb1", "ka1"]


def test_nightingale_s_csv(write):
    study = ms.read(write("Sample id,Total_C,XXL_VLDL_P,Ala,EDTA_plasma\na1,4.1,1e-10,TAG,0\na2,5.2,2e-10,0.41,0\n"))
    assert (list(study.intensities), list(study.samples)) == (["Total_C", "XXL_VLDL_P", "Ala"], ["EDTA_plasma"])


def test_any_stepped_table(write):
    rows = [f"{name},{mz}," + ",".join(map(str, areas)) for name, mz, areas in zip(NAMES, MZ, VALUES.T, strict=True)]
    above = [",order,4,3,2,1", ",file id,ka1,ka2,kb1,kb2", "BinBase name,quant mz,ctl,ctl,trt,trt"]
    study = ms.read(write("\n".join([*above, *rows])))
    assert_same_values(study)
    assert (list(study.intensities.index), list(study.samples["order"])) == (IDS, [4, 3, 2, 1])


def test_any_table_with_several_quantities_for_each_sample(write):
    study = ms.read(
        edited(write, "skyline_pivot.csv", ("Peptide,Protein,Precursor Mz", "id,list,mz"), (" Background", "_height"))
    )
    assert_same_values(study)
    assert (study.source["format"], list(study.intensities.index)) == ("pivoted", IDS)


def long_table(sample="sample", feature="metabolite", value="value"):
    wide = pd.DataFrame(VALUES, pd.Index(IDS, name=sample), pd.Index(NAMES, name=feature))
    return wide.stack().rename(value).reset_index()


@pytest.mark.parametrize(
    "names", [("sample", "metabolite", "value"), ("File Name", "Compound", "Peak area"), ("who", "what", "y1")]
)
def test_a_long_table(write, names):
    study = ms.read(write(long_table(*names).drop(index=11).to_csv(index=False)))
    np.testing.assert_array_equal(study.intensities, np.where(VALUES == 2260, np.nan, VALUES))
    assert (list(study.intensities.index), list(study.intensities)) == (IDS, NAMES)


def test_the_other_columns_of_a_long_table_go_where_they_belong(write):
    table = long_table().assign(group=np.repeat(GROUPS, 3), mz=MZ * 4, rt=np.arange(12.0), noise=np.arange(12) / 7)
    study = ms.read(write(table.to_csv()))
    assert study.samples.to_dict("list") == {"group": GROUPS}
    assert study.features.to_dict("list") == {"mz": MZ, "rt": [4.5, 5.5, 6.5]}


def test_a_long_table_of_subjects_and_visits(write):
    table = long_table("subject").assign(subject=np.repeat(["a", "b"], 6), visit=np.repeat([1, 2, 1, 2], 3))
    study = ms.read(write(table.to_csv(index=False)))
    assert_same_values(study)
    assert study.samples.to_dict("list") == {"subject": ["a", "a", "b", "b"], "visit": [1, 2, 1, 2]}


def test_a_pair_that_a_long_table_repeats_is_refused(write):
    with pytest.raises(ms.InputError, match='line 14 gives "betaose" for "ka1" a second time'):
        ms.read(write(long_table().to_csv(index=False) + "ka1,betaose,5\n"))


def test_a_crossover_of_compounds_is_no_long_table(write):
    table = pd.DataFrame(VALUES, columns=NAMES).assign(id=IDS, subject=list("aabb"), compound=["drug", "placebo"] * 2)
    assert_same_values(ms.read(write(table.iloc[:, [3, 4, 5, 0, 1, 2]].to_csv(index=False))))


def test_metabolites_in_two_modes_are_no_long_table(write):
    table = pd.DataFrame(np.vstack([VALUES.T, 2 * VALUES.T]), columns=IDS)
    table.insert(0, "mode", np.repeat(["pos", "neg"], 3))
    study = ms.read(write(table.set_axis(pd.Index(NAMES * 2, name="metabolite")).to_csv()))
    assert list(study.features["polarity"]) == POSITIVE + ["negative"] * 3


def test_a_stepped_header_may_be_empty_above_the_samples(write):
    rows = [f"{name},Lipid,," + ",".join(map(str, areas)) for name, areas in zip(NAMES, VALUES.T, strict=True)]
    rows[0] = rows[0].replace("Lipid,,", "Lipid,HMDB1,")
    study = ms.read(write("\n".join([",,Sample_ID,ka1,ka2,kb1,kb2", "BIOCHEMICAL,SUPER_PATHWAY,,,,,", *rows])))
    assert_same_values(study)
    assert list(study.intensities.index) == IDS


def test_a_long_table_may_use_an_id_again_in_another_batch(write):
    rows = [f"{id_},{batch},C{n},{100 * n + batch}" for batch in (1, 2) for id_ in ("A", "B") for n in (1, 2, 3)]
    study = ms.read(write("\n".join(["Sample.Identification,Batch,Compound,Area", *rows]) + "\n"))
    assert study.intensities["C2"].to_dict() == {"A 1": 201, "B 1": 201, "A 2": 202, "B 2": 202}


def test_a_pool_is_known_by_its_id_and_a_repeated_heading_is_no_sample_column(write):
    study = ms.read(
        write(
            ",,Label,F1,F2,PoolQC1,Pool 2\n,,Sample #,1,2,Pool,Pool\n"
            "Identifier,m/z,RT,Peak Height,Peak Height,Peak Height,Peak Height\n"
            "a,431.39,2.56,64718,63586,51001,60005\nb,729.65,11.93,294396,260804,249148,239178\n"
            "c,552.54,6.26,1520,1610,980,1044\n"
        )
    )
    assert (list(study.samples), study.roles.tolist()) == (["Sample #"], ["sample", "sample", "qc", "sample"])
    assert any('"Pool 2" count as study samples' in note for note in study.notes)


def test_skyline_names_a_molecule_without_a_sequence_by_its_list(write):
    rows = [f"#N/A,{name},{run},{mz},{mz * 10}" for name, mz in (("PG", 747), ("PE", 716)) for run in ("r1", "r2")]
    study = ms.read(write("\n".join(["Peptide Sequence,Protein Name,Replicate Name,Precursor Mz,Area", *rows]) + "\n"))
    assert study.intensities.loc["r1"].to_dict() == {"PG": 7470, "PE": 7160}


def test_xcms_s_solvent_injections_are_samples(write):
    table = measurements().T.assign(**{"1_PBS": np.linspace(9.5, 1.5, 8), "2_PBS": np.linspace(8.5, 2.5, 8)})
    peaks = pd.DataFrame({"mzmed": np.linspace(100.5, 800.5, 8), "rtmed": 60.5, "npeaks": 14}, table.index).join(table)
    assert list(ms.read(write(peaks.to_csv())).intensities.index) == list(table)
