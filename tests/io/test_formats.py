"""Each file in files/ holds the same made-up study, laid out as one program would write it."""

import shutil
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import metabostat as ms
from metabostat.io import FORMATS
from tests.io.tables import FILES, GROUPS, MASS, MZ, NAMES, RT, VALUES, assert_same_study, edited

pytestmark = pytest.mark.filterwarnings("error::metabostat.core.errors.MetabostatWarning")

ANNOTATED = {"mz": MZ, "rt": RT, "name": NAMES}
MAF = "metabolights/m_MTBLS0_v2_maf.tsv"
EXPORTS = {
    "rows.csv": ("table", {"group": GROUPS, "batch": [1, 1, 2, 2]}, {}),
    "columns.csv": ("table", {}, ANNOTATED),
    "metaboanalyst.csv": ("table", {"Label": [1, 1, 0, 0]}, {}),
    "mzmine.csv": ("mzmine", {}, {"mz": MZ, "rt": RT}),
    "mzmine-full.csv": ("mzmine", {}, ANNOTATED),
    "discoverer.csv": ("compound-discoverer", {}, ANNOTATED | {"mass": MASS}),
    "msdial.txt": (
        "msdial",
        {"Class": GROUPS, "Injection order": [3, 1, 4, 2]},
        ANNOTATED | {"Stdev case": [12.5] * 3},
    ),
    "msdial-gc.txt": ("msdial", {"Class": GROUPS}, ANNOTATED),
    "progenesis.csv": ("progenesis", {"Condition": GROUPS}, ANNOTATED | {"Score": [41.5] * 3}),
    "xcms.csv": ("xcms", {}, {"mz": MZ, "rt": RT, "control": [2, 2, 1], "pcgroup": [1, 2, 3]}),
    "profiler.csv": ("mass-profiler", {}, {"mass": MASS, "rt": RT, "Frequency": [4, 4, 3]}),
    "w4m/dataMatrix.tsv": ("w4m", {"injectionOrder": [3, 1, 4, 2]}, {"mz": MZ, "rt": RT}),
    MAF: ("metabolights", {"group": GROUPS, "dose": [5, 5, 0, 0], "dose unit": ["mg"] * 4}, ANNOTATED),
    "mwtab.txt": ("mwtab", {"group": GROUPS, "time": ["08:30"] * 4, "batch": [1, 1, 2, 2]}, ANNOTATED),
    "summary.mztab": ("mztab-m", {"study_variable": GROUPS, "injection order": [3, 1, 4, 2]}, ANNOTATED),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_alone(name):
    format, samples, features = EXPORTS[name]
    study = ms.read(FILES / name)
    assert study.source["format"] == format
    assert_same_study(study)
    assert {column: list(study.samples[column]) for column in samples} == samples
    assert {column: list(study.features[column]) for column in features} == features


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_with_a_sheet(name, write):
    study = ms.read(FILES / name, write("file,arm\nS4.mzML,y\nS3.mzML,x\nS2.mzML,y\nS1.mzML,x\n"))
    assert_same_study(study)
    assert list(study.samples["arm"]) == ["x", "y", "x", "y"]


@pytest.mark.parametrize(
    "name", ["mzmine.csv", "msdial.txt", "progenesis.csv", "xcms.csv", "mwtab.txt", "summary.mztab"]
)
def test_an_export_cut_short_is_refused(name, write):
    text = (FILES / name).read_text()
    with pytest.raises(ms.InputError, match="cut short"):
        ms.read(write(text[: text.index("295.25")], name))


@pytest.mark.parametrize("format", sorted(set(FORMATS) - {"table", "metaboanalyst", "w4m"}))
def test_a_format_that_does_not_fit_is_refused(format):
    with pytest.raises(ms.InputError, match=r"rows\.csv"):
        ms.read(FILES / "rows.csv", format=format)


def test_format_overrides_recognition(write):
    path = write("Name,Muscle loss,urea,taurine\nS1,12.5,100,200\nS2,40.5,300,400\n")
    assert list(ms.read(path, format="metaboanalyst").samples["Muscle loss"]) == [12.5, 40.5]


def test_companions_are_recorded_and_lead_to_the_table():
    study = ms.read(FILES / "w4m/sampleMetadata.tsv")
    assert_same_study(study)
    assert [(file["role"], Path(file["path"]).stem) for file in study.source["files"]] == [
        ("table", "dataMatrix"),
        ("samples", "sampleMetadata"),
        ("features", "variableMetadata"),
    ]
    assert (list(study.roles), study.run_order) == (["sample", "sample", "sample", "qc"], "injectionOrder")


def test_two_w4m_studies_in_one_folder_keep_their_own_sheets(write):
    for mode in ("pos", "neg"):
        table = write((FILES / "w4m/dataMatrix.tsv").read_text(), f"{mode}_dataMatrix.tsv")
        write("id\tmode\n" + "".join(f"S{n}\t{mode}\n" for n in "1234"), f"{mode}_sampleMetadata.tsv")
    assert set(ms.read(table).samples["mode"]) == {"neg"}


def test_a_maf_headed_by_assay_names(write, tmp_path):
    table = edited(write, MAF, "S1\tS2\tS3\tS4", "run4\trun3\trun2\trun1")
    shutil.copy(FILES / "metabolights/s_MTBLS0.txt", tmp_path)
    rows = "".join(f"S{5 - n}\trun{n}\t{table.name}\n" for n in range(1, 5))
    write(f"Sample Name\tMS Assay Name\tMetabolite Assignment File\n{rows}", "a_MTBLS0.txt")
    assert ms.read(table).samples["group"].to_dict() == dict(zip(["run4", "run3", "run2", "run1"], GROUPS, strict=True))


def test_binned_nmr_in_mwtab(write):
    text = (FILES / "mwtab.txt").read_text().split("#METABOLITES")[0].replace("MS_METABOLITE", "NMR_BINNED")
    study = ms.read(write(text.replace("Samples\t", "Bin range(ppm)\t").replace("alanine", "0.50...0.54")))
    assert_same_study(study)
    assert study.intensities.columns[0] == "0.50...0.54"


def test_a_damaged_mztab_line_is_not_dropped(write):
    with pytest.raises(ms.InputError, match='"SM L"'):
        ms.read(edited(write, "summary.mztab", "SML\t2", "SM L\t2"))


def test_xcms_without_its_counts_keeps_every_sample(write):
    table = pd.read_csv(FILES / "xcms.csv").drop(columns=["case", "control"])
    assert_same_study(ms.read(write(table.to_csv(index=False))))


def test_xcms_without_npeaks_takes_no_range_for_a_sample(write):
    annotations = ["mz", "mzmin", "mzmax", "rt", "rtmin", "rtmax"]
    table = pd.read_csv(FILES / "xcms.csv")[[*annotations, "S1", "S2", "S3", "S4"]]
    study = ms.read(write(table.to_csv(index=False)))
    assert_same_study(study)
    pd.testing.assert_frame_equal(study.features[annotations].reset_index(drop=True), table[annotations])


def test_mzmine_heights_are_read_if_there_are_no_areas(write):
    table = pd.read_csv(FILES / "mzmine.csv").filter(regex="row|height")
    np.testing.assert_array_equal(2 * ms.read(write(table.to_csv(index=False))).observed, VALUES)


def test_retention_times_with_units(write):
    assert list(ms.read(edited(write, "columns.csv", "0.85", "0.85 min")).features["rt"]) == RT


def test_a_data_peak_workbook(tmp_path):
    data = pd.DataFrame(VALUES, columns=["M1", "M2", "age"])
    data = data.assign(Idx=[1, 2, 3, 4], SampleID=["S1", "S2", "S3", "S4"], M9=[0.5, 1.5, 2.5, 3.5])
    with pd.ExcelWriter(tmp_path / "study.xlsx") as book:
        data.to_excel(book, sheet_name="Data", index=False)
        peak = pd.DataFrame({"Idx": [1, 2, 3], "Name": ["M1", "M2", "age"], "Label": NAMES})
        peak.to_excel(book, sheet_name="Peak", index=False)
    study = ms.read(tmp_path / "study.xlsx")
    assert_same_study(study)
    assert (study.source["format"], list(study.samples)) == ("workbook", ["Idx", "M9"])
    assert list(study.features["name"]) == NAMES


def test_xcms_counts_are_no_samples_in_any_column_order(write):
    table = pd.read_csv(FILES / "xcms.csv", index_col=0).iloc[:, ::-1]
    assert list(ms.read(write(table.to_csv())).intensities.index) == ["S4", "S3", "S2", "S1"]


@pytest.mark.parametrize(
    ("name", "heading"),
    [
        *(("msdial.txt", heading) for heading in ("Alignment ID", "Average Rt(min)", "MS/MS spectrum")),
        *(("xcms.csv", heading) for heading in (",mz,", ",rt,")),
        ("../layouts/second/lipidsearch.txt", "Rej"),
        *(("../layouts/asari.tsv", heading) for heading in ("id_number", "mz")),
    ],
)
def test_an_export_is_known_without_one_of_its_headings(write, name, heading):
    with warnings.catch_warnings(action="ignore"):  # of the column that is no longer known
        study, whole = (
            ms.read(edited(write, name, heading, heading.replace(heading.strip(","), "changed"))),
            ms.read(FILES / name),
        )
    assert study.source["format"] == whole.source["format"]
    assert list(study.intensities.index) == list(whole.intensities.index)
    np.testing.assert_array_equal(study.intensities, whole.intensities)


@pytest.mark.parametrize(
    ("name", "heading", "message"),
    [
        ("../layouts/second/lipidsearch.txt", "LipidMolec", 'lacks the heading "LipidMolec"'),
        ("profiler.csv", "Compound,", 'lacks the heading "Compound"'),
        ("../layouts/skyline_long.csv", "Area", '"changed".*Name the one to read with measured='),
    ],
)
def test_a_heading_that_an_export_cannot_do_without_is_named(write, name, heading, message):
    with pytest.raises(ms.InputError, match=message):
        ms.read(edited(write, name, heading, heading.replace(heading.strip(","), "changed")))


def test_a_pivoted_table_is_known_without_one_sample_s_retention_time(write):
    text = "name,S1 Area,changed,S2 Area,S2 RT,S3 Area,S3 RT\nalanine,15,0.8,9,0.8,11,0.9\nurea,31,0.6,29,0.6,33,0.6\n"
    assert ms.read(write(text)).intensities["urea"].to_dict() == {"S1": 31, "S2": 29, "S3": 33}


def test_metaboanalyst_s_names_come_first(write):
    lines = [line.split(",") for line in (FILES / "metaboanalyst.csv").read_text().splitlines()]
    for rows in (lines, zip(*lines, strict=True)):
        with pytest.raises(ms.InputError, match="not in MetaboAnalyst's order, names first"):
            ms.read(write("\n".join(",".join(row[::-1]) for row in rows)), format="metaboanalyst")
