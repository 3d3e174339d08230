import csv

import mwtab
import numpy as np
import pytest
import rdata

import metabostat as ms
from tests.studies import SHARED

pytestmark = [pytest.mark.realdata, pytest.mark.filterwarnings("ignore::UserWarning")]

STUDIES = (
    "caldana-light-time diaplasma mtbls1892-tomato mtbls79 nutrimouse pimqc-demo sacurine sacurine-raw st000017-rat uch"
)
# File, its sheet, samples × features, and a value as the file has it: sample, feature's position, value.
EXPORTS = [
    ("asari/*", None, (4, 1118), ("batch5_HILICpos_MT_20230411_007", 1, 4488216)),
    ("biocrates/*", None, (77, 862), ("1030420841", 1, 15.8)),
    ("el-maven/*", None, (10, 7), ("H-12C-C5-A-20uL", 1, 169776)),
    ("masshunter/*", None, (38, 31), ("002_EQC_TQC prerun 02", 1, 458361)),
    ("metabolights-fly/m_*", "s_MTBLS1693.txt", (6, 20), ("20180927 aging flying pos 02 MA-d3-c3 SR", 0, 54400000)),
    ("metabolights-wide/m_*", "s_MTBLS60.txt", (419, 75), ("2", 2, 16.72)),
    ("metabolon/*v1.2*", None, (100, 104), ("ind2", 1, 81266)),
    ("metabolon/*v2*", None, (10, 8), ("Sample2", 1, 0.6911780096673455)),
    ("mwtab/*.json", None, (16, 301), ("Control_2P", 0, 2521664.983)),
    ("mztab-m/*onlySMF*", None, (48, 2603), ("mtab_webber_cuba_lumos_062018_uplc_13", 0, 36043.9255636319)),
    ("mztab-m/example*", None, (6, 1), ("Female_1day", 0, 1.62)),
    ("nightingale/*", None, (50, 12), ("ind2", 2, 0.8043432865470761)),
    ("notame/*.xlsx", None, (201, 49), ("29709", 0, 28796)),
    ("skyline/*", None, (58, 102), ("S2A", 0, 15873)),
    ("compound-discoverer/*.xlsx", "metadata.csv", (72, 73), ("S2", 1, 592144091.659414)),
    ("mass-profiler/*MPP.csv", "pooled_blood_run_sequence_pos.csv", (51, 2631), ("47_T3", 1, 3535708)),
    ("metaboanalyst/ST*", None, (12, 142), ("B_684503", 0, 23277)),
    ("metaboanalyst/human*", None, (77, 63), ("PIF_087", 1, 340.36)),
    ("metabolights/m_*", "s_MTBLS1892.txt", (72, 115), ("TP_B02_1", 1, 839800643.5)),
    ("msdial/*", None, (5, 230), ("2a", 0, 1197)),
    ("mwtab/ST000017*", None, (42, 319), ("S00009479", 1, 212727)),
    ("mwtab/ST000122*", None, (42, 14), ("CER055_249947_ML_3", 0, 676.25)),
    ("mzmine/Feature*", "MetaData.txt", (13, 3726), ("DOM_Interlab-LCMS_Lab1_A5M_Pos_MS2_rep1", 1, 160484.12)),
    ("mztab-m/*263*", None, (6, 17), ("3samples_sampl3_POS", 0, 66320708.84)),
    ("progenesis/2*", "samplelist.csv", (30, 4956), ("200826_PTY087I2_0umce1_r1", 0, 302024.3977)),
    ("w4m/*dataMatrix*", "Galaxy2_sampleMetadata.tabular", (210, 113), ("HU_neg_017", 1, 202963)),
    ("workbook/*", None, (181, 181), ("130729dlvsa24_1", 3, 100462)),
    ("xcms/*", None, (111, 4), ("UnitTest1_LPOS_ToF02_B1SRD01", 0, 1.1)),
]


def export(pattern):
    (path,) = (SHARED / "formats").glob(pattern)
    return path


def tidy_copy(name):
    with (SHARED / "data" / name / "intensities.csv").open(encoding="utf-8") as file:
        _, *rows = csv.reader(file)
    return [row[0] for row in rows], [[float(cell or "nan") for cell in row[1:]] for row in rows]


@pytest.mark.parametrize("name", STUDIES.split())
@pytest.mark.parametrize("sheet", [True, False])
@pytest.mark.filterwarnings("error::metabostat.core.errors.MetabostatWarning")
def test_a_tidy_study_reads_exactly(name, sheet):
    folder = SHARED / "data" / name
    study = ms.read(folder / "intensities.csv", folder / "samples.csv" if sheet else None)
    ids, values = tidy_copy(name)
    assert list(study.intensities.index) == ids
    np.testing.assert_array_equal(study.intensities, values)


@pytest.mark.parametrize(("pattern", "sheet", "shape", "spot"), EXPORTS, ids=[case[0] for case in EXPORTS])
def test_an_export(pattern, sheet, shape, spot):
    study = ms.read(path := export(pattern))
    assert study.intensities.shape == shape
    assert study.intensities.loc[spot[0]].iloc[spot[1]] == spot[2]
    if sheet:
        joined = ms.read(path, path.with_name(sheet))
        assert joined.intensities.equals(study.intensities)
        assert joined.samples.notna().any(axis=1).all()


@pytest.mark.parametrize(
    ("pattern", "name"),
    [("w4m/*dataMatrix*", "sacurine-raw"), ("metabolights/m_*", "mtbls1892-tomato"), ("mwtab/*17_*", "st000017-rat")],
)
def test_an_export_equals_its_tidy_copy(pattern, name):
    ids, values = tidy_copy(name)
    np.testing.assert_array_equal(ms.read(export(pattern)).intensities.loc[ids], values)


@pytest.mark.parametrize("pattern", ["comp*/*.csv", "mass*/*sequence*", "mzmine/Meta*", "prog*/samplelist.csv"])
def test_a_sheet_alone_is_refused(pattern):
    with pytest.raises(ms.InputError, match="sample sheet goes in samples="):
        ms.read(export(pattern))


@pytest.mark.parametrize("pattern", ["mwtab/ST000017*", "mwtab/ST000122*"])
def test_mwtab_agrees_with_the_format_s_own_library(pattern):
    theirs, ours = next(mwtab.read_files(str(export(pattern)))), ms.read(export(pattern))
    rows = theirs["MS_METABOLITE_DATA"]["Data"]
    expected = [[float(row[sample] or "nan") for row in rows] for sample in ours.intensities.index]
    np.testing.assert_array_equal(ours.intensities, expected)
    for sample in theirs["SUBJECT_SAMPLE_FACTORS"]:
        assert set(sample["Factors"].items()) <= ours.samples.loc[sample["Sample ID"]].to_dict().items()


def test_a_summarized_experiment_agrees_with_the_library_s_own_conversion():
    study = ms.read(path := export("notame/*.rda"))
    theirs = rdata.read_rda(path)["toy_notame_set"]
    np.testing.assert_array_equal(study.intensities.T, theirs.assays.data.listData[0])
    assert list(study.intensities.columns) == list(theirs.NAMES)
    assert list(study.samples["Group"]) == list(theirs.colData.listData["Group"])
    assert (study.run_order, study.features["polarity"].iloc[0]) == ("Injection_order", "negative")


def test_mztab_variables_are_separate_factors_with_their_qcs():
    study = ms.read(export("mztab-m/*onlySMF*"))
    assert ((study.roles == "qc").sum(), study.samples["sample_name"].iloc[1]) == (8, "OR1 1")
    groups = ms.read(export("mztab-m/example*")).samples
    assert groups.to_dict("list") == {"sex": ["Female"] * 3 + ["Male"] * 3, "timepoint": [0, 1, 2] * 2}


def test_isa_sheets_keep_their_rows_and_column_names():
    fly = ms.read(export("metabolights-fly/m_*")).samples
    assert list(fly["Sample Name"]) == [f"fly_head_pos_{n}" for n in range(1, 7)]
    assert fly["Material"].notna().all()
    wide = ms.read(export("metabolights-wide/m_*")).samples
    assert wide.loc["2", ["Sample Name", "ID", "Male"]].tolist() == ["03000771A", "34", 395]  # line 1112 of the file


def test_names_with_semicolons_in_a_tsv():
    assert ms.read(SHARED / "data" / "he-infants" / "genera.tsv").intensities.shape == (277, 295)


def test_biocrates_marks_its_indicators_and_zero_samples():
    study = ms.read(export("biocrates/*"))
    assert (study.features["derived"].sum(), (study.roles == "blank").sum()) == (232, 3)
    assert "below_limit" not in study.features  # its statuses are only in the cells' colours
