import json
from hashlib import sha256

import numpy as np
import pandas as pd
import pytest

import metabostat as ms
from metabostat.io import read_sheet

pytestmark = pytest.mark.filterwarnings("error::metabostat.core.errors.MetabostatWarning")

TABLE = "sample,urea,taurine\nS1,101,5.5\nS2,102,6.5\nS3,103,7.5\nS4,104,8.5\n"


@pytest.fixture
def joined(write):
    return lambda sheet, table=TABLE, **options: ms.read(write(table), write(sheet, "sheet.csv"), **options).samples


@pytest.mark.parametrize(
    "sheet",
    [
        "id,group,dose\nS4,b,2.5\nS2,a,1.5\nS1,a,0.5\nS3,b,2\n",
        "Design\n\ngroup;dose;file\nb;2,5;S4.mzML\na;1,5;S2.mzML\n;;\na ;0,5;S1.mzML\nb;2;D:\\run\\S3.raw\n",
        "\ufeffgroup\tname\tdose\r\na\tS1 \t0.5\r\na\tS2\t1.5\r\nb\tS3\t2\r\nb\tS4\t2.5",
    ],
)
def test_a_sheet_joins_by_whichever_column_has_the_ids(joined, sheet):
    assert joined(sheet).to_dict("list") == {"group": ["a", "a", "b", "b"], "dose": [0.5, 1.5, 2, 2.5]}


@pytest.mark.parametrize("index", [None, "id", "unnamed", "filtered"])
def test_a_dataframe_as_the_sheet(write, index):
    sheet = pd.DataFrame({"group": ["NA", "None", "NA", "b"], "id": ["S4", "S3", "S2", "S1"]})
    if index == "filtered":
        sheet.index = [3, 5, 8, 9]
    elif index:
        sheet = sheet.set_index("id").rename_axis(None if index == "unnamed" else "id")
    before = sheet.copy()
    assert ms.read(write(TABLE), sheet).samples.to_dict("list") == {"group": ["b", "NA", "None", "NA"]}
    pd.testing.assert_frame_equal(sheet, before)


def test_007_and_7_are_two_samples(joined):
    assert list(joined("id,group\n7,b\n007,a\n", "sample,urea\n007,1\n7,2\n")["group"]) == ["a", "b"]


@pytest.mark.parametrize(("ours", "theirs"), [("007", "7"), ("X1.a", "1-a"), ("qc_1", "QC 1")])
def test_respelled_ids_join_aloud(joined, ours, theirs):
    with pytest.warns(ms.MetabostatWarning, match=f"{theirs} = {ours}"):
        assert joined(f"id,group\nS2,b\n{theirs},a\n", f"sample,urea\n{ours},1\nS2,2\n").loc[ours, "group"] == "a"


def test_a_spelling_that_fits_two_ids_joins_neither(joined):
    with pytest.warns(ms.MetabostatWarning):
        assert joined("id,group\n7,a\nS2,b\n", "sample,urea\n007,1\n07,3\nS2,2\n")["group"].isna().sum() == 2


def test_a_run_order_is_not_taken_for_numbered_ids(joined):
    with pytest.raises(ms.InputError, match="No ID in the sample sheet"):
        joined("id,order\nA,2\nB,1\n", "sample,urea\n1,5\n2,6\n")


def test_unmatched_ids_are_named(joined):
    with pytest.warns(ms.MetabostatWarning) as caught:
        joined("id,group\nS1,a\nS2,a\nS3,b\nS9,b\n")
    assert ['"S4"' in str(caught[0].message), '"S9"' in str(caught[1].message)] == [True, True]


def test_a_repeated_id_is_refused(joined):
    with pytest.raises(ms.InputError, match='repeats the sample IDs "S1"'):
        joined("id,group\nS1,a\nS1,b\nS2,a\nS3,b\nS4,b\n")


def test_a_sheet_cut_short_is_noticed(joined):
    with pytest.warns(ms.MetabostatWarning, match="line 5"):
        joined("id,group,age\nS1,case,30\nS2,case,40\nS3,control,50\nS4,con")


def test_none_null_and_nd_are_levels(joined):
    samples = joined("id,dose,genotype,diet\nS1,None,null,ND\nS2,None,null,ND\nS3,10,wt,HFD\nS4,20,wt,-\n")
    assert samples.loc["S1"].tolist() == ["None", "null", "ND"]
    assert samples.notna().all(axis=None)


def test_a_group_called_na_is_a_level(joined):
    sheet = "id,region,age\nS1,NA,30\nS2,NA,NA\nS3,EU,50\nS4,EU,60\n"
    with pytest.warns(ms.MetabostatWarning, match="as a level"):
        assert list(joined(sheet)["region"]) == ["NA", "NA", "EU", "EU"]
    assert list(joined(sheet, missing=[])["region"]) == ["NA", "NA", "EU", "EU"]
    assert joined(sheet, missing=["NA"])["region"].isna().sum() == 2
    np.testing.assert_array_equal(joined(sheet, missing=[])["age"], [30, np.nan, 50, 60])


@pytest.mark.parametrize(
    "sheet",
    [
        '"","group"\n"S1",NA\n"S2",NA\n"S3","a"\n"S4","b"\n',
        "id,type,group\nS1,QC,NA\nS2,blank,NA\nS3,sample,a\nS4,sample,b\n",
    ],
)
def test_na_from_r_or_for_controls_is_a_gap(joined, sheet):
    assert list(joined(sheet)["group"].isna()) == [True, True, False, False]


def column(name, *cells):
    return f"id;{name}\n" + "".join(f"S{row};{cell}\n" for row, cell in enumerate(cells, 1))


@pytest.mark.parametrize(
    ("name", "written", "levels"),
    [
        ("group", ["Control", "control ", "case", "CONTROL"], 2),
        ("group", ["High fat", "high  fat", "High Fat", "chow"], 2),
        ("sex", ["M", "m", "F", "f"], 2),
        ("genotype", ["WT", "wt", "KO", "ko"], 2),
        ("genotype", ["AA", "Aa", "aa", "AA"], 3),
        ("group", ["AA", "aa", "aa", "AA"], 2),
        ("group", ["AABB", "AaBb", "aabb", "Aabb"], 4),
        ("group", ["Ob/ob", "ob/ob", "A", "a"], 4),
    ],
)
def test_levels_that_differ_in_case_are_one_unless_case_has_a_meaning(joined, name, written, levels):
    assert joined(column(name, *written))[name].nunique() == levels
    assert joined(column(name, *written), tidy=False)[name].nunique() == len({" ".join(x.split()) for x in written})


@pytest.mark.parametrize(("name", "one", "other"), [("group", "PHYB", "phyB"), ("strain", "Lepr", "lepr")])
def test_levels_whose_case_may_have_a_meaning_stay_apart_aloud(joined, name, one, other):
    with pytest.warns(ms.MetabostatWarning, match=f'"{one}", "{other}"'):
        assert joined(column(name, one, other, one, other))[name].nunique() == 2


def test_the_commonest_spelling_names_the_level_in_a_dataframe_too(write):
    sheet = pd.DataFrame({"id": ["S1", "S2", "S3", "S4"], "group": ["control ", "Control", "Control", "case"]})
    assert list(ms.read(write(TABLE), sheet).samples["group"]) == ["Control", "Control", "Control", "case"]


@pytest.mark.parametrize("written", [["34 y", "51 y", "", "29.5 y"], ["34years", "51 yrs", "NA", "29,5"]])
def test_numbers_with_a_unit(joined, written):
    np.testing.assert_array_equal(joined(column("age", *written))["age"], [34, 51, np.nan, 29.5])


@pytest.mark.parametrize("written", [["0 h", "0 h", "24 h", "24 h"], ["1a", "2b", "3c", "4e"], ["2024-01-02"] * 4])
def test_recurring_doses_and_codes_stay_labels(joined, written):
    assert list(joined(column("x", *written))["x"]) == written


@pytest.mark.parametrize(
    "form", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y %H:%M", "%d.%m.%Y", "%d %b %Y", "%Y-%m-%dT%H:%M:%SZ"]
)
def test_dates(joined, form):
    dates = pd.to_datetime(["2024-01-02", "2024-02-01", "2024-03-30", "2023-12-11"])
    assert list(joined(column("seen", *dates.strftime(form)))["seen"]) == list(dates)


@pytest.mark.parametrize(
    "written", [["01/02/2024", "03/02/2024", "05/06/2024", "07/02/2024"], ["3 y", "4 y", "6 mo", "5 y"]]
)
def test_unclear_dates_and_mixed_units_stay_text_aloud(joined, written):
    with pytest.warns(ms.MetabostatWarning, match='"x" stays text'):
        assert list(joined(column("x", *written))["x"]) == written


def test_the_sheet_overrides_the_table_aloud(write):
    table = write("sample,Batch,group,urea\nS1,1,a,101\nS2,1,b,102\n")
    with pytest.warns(ms.MetabostatWarning, match='overrides the table\'s "Batch"'):
        study = ms.read(table, write("id,batch,group\nS2,8,b\nS1,7,a\n", "sheet.csv"))
    assert study.samples.to_dict("list") == {"batch": [7, 8], "group": ["a", "b"], "Batch (table)": [1, 1]}
    assert study.batch == "batch"


def test_repeated_feature_names_get_their_own_annotations(write):
    features = write("m/z,compound\n61.04,urea\n126.02,taurine\n83.02,urea\n", "features.csv")
    study = ms.read(write("sample,urea,urea,taurine\nS1,1,2,3\nS2,4,5,6\n"), features=features)
    assert study.features["mz"].to_dict() == {"urea": 61.04, "urea (2)": 83.02, "taurine": 126.02}


def test_qcs_that_only_their_ids_reveal_are_pointed_out(write):
    path = write(TABLE.replace("S4", "QC_1"))
    assert any('"QC_1"' in note and "qc=" in note for note in ms.read(path).notes)
    assert list(ms.read(path, qc="QC*").roles) == ["sample", "sample", "sample", "qc"]


def test_the_source_repeats_the_read(write, tmp_path, monkeypatch):
    write(TABLE)
    sheet = write("id,group\nS1,a\nS2,a\nS3,b\nS4,b\n", "sheet.csv")
    monkeypatch.chdir(tmp_path)
    study = ms.read("table.csv", "sheet.csv", qc=(name for name in ["S1"]), blanks={"group": np.array(["b"])})
    source = json.loads(json.dumps(study.source))
    monkeypatch.chdir("/")
    again = ms.read(**source["arguments"])
    assert list(again.roles) == list(study.roles) == ["qc", "sample", "blank", "blank"]
    assert again.source == source
    assert source["files"][1] == {
        "role": "samples",
        "path": str(sheet),
        "sha256": sha256(sheet.read_bytes()).hexdigest(),
    }


def test_read_sheet(write, tmp_path):
    sheet = read_sheet(write("Compounds\nname;code;mass\nurea;007;60,0324\nNone;010;\n"))
    expected = pd.DataFrame({"name": ["urea", "None"], "code": ["007", "010"], "mass": [60.0324, np.nan]})
    pd.testing.assert_frame_equal(sheet, expected)
    expected.to_excel(tmp_path / "list.xlsx", index=False)
    pd.testing.assert_frame_equal(read_sheet(tmp_path / "list.xlsx"), expected)
    assert read_sheet(write("name\nurea\ntaurine\n")).to_dict("list") == {"name": ["urea", "taurine"]}


NUMBERED = "name,1,2,3,4\nalanine,100.5,110.5,900.5,910.5\ncitrate,200.5,210.5,220.5,230.5\n"
TWO_NUMBERINGS = ",group\n1,3,case\n2,1,control\n3,4,case\n4,2,control\n"


@pytest.mark.parametrize("header", ["run order,tube", "Injection,Sample", "No,Lab ID", ",id"])
def test_numeric_ids_are_not_joined_to_another_running_number(joined, header):
    assert list(joined(header + TWO_NUMBERINGS, NUMBERED)["group"]) == ["control", "control", "case", "case"]


def test_two_columns_that_could_each_be_the_numeric_ids_are_refused(joined):
    with pytest.raises(ms.InputError, match=r'"No", "code" of the sample sheet each hold'):
        joined("No,code" + TWO_NUMBERINGS, NUMBERED)
    assert list(joined("code,run order" + TWO_NUMBERINGS, NUMBERED)["group"]) == ["case", "control", "case", "control"]


def test_a_feature_sheet_is_joined_by_its_feature_ids(write):
    table = write("feature,S1,S2,S3\n1,100.5,110.5,120.5\n2,200.5,210.5,220.5\n")
    study = ms.read(table, features=write("rank,feature id,label\n1,2,second\n2,1,first\n", "features.csv"))
    assert list(study.features["label"]) == ["first", "second"]
