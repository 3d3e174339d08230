"""Plain tables. A warning fails a test unless the test expects it, so ordinary files read without one."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import metabostat as ms
from metabostat.io import read_sheet
from tests.io.tables import CLEAN, IDS, NAMES, VALUES, assert_clean, measurements, turned

pytestmark = pytest.mark.filterwarnings("error::metabostat.core.errors.MetabostatWarning")

RESAVED = {
    "as it is": lambda text: text,
    "tabs": lambda text: text.replace(",", "\t"),
    "semicolons": lambda text: text.replace(",", ";"),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "decimal commas in quotes": lambda text: (
        '"' + text.strip().replace(",", '","').replace("\n", '"\n"').replace(".", ",") + '"'
    ),
    "sep line": lambda text: "sep=;\n" + text.replace(",", ";"),
    "title": lambda text: "Urine study, exported 2024\n\n" + text,
    "comments": lambda text: "# a, b, c, d, e, f, g, h\n" + text,
    "rows of NA above": lambda text: ",".join(["NA"] * len(text.split()[0].split(","))) + "\n" + text,
    "empty rows": lambda text: text.replace("\n", "\n,,,,\n\n"),
    "empty columns": lambda text: "".join(f",{line},,\n" for line in text.splitlines()),
    "Windows line ends": lambda text: text.replace("\n", "\r\n"),
    "Mac line ends": lambda text: text.replace("\n", "\r"),
    "no last line end": str.strip,
    "BOM": lambda text: "\ufeff" + text,
    "spaces": lambda text: text.replace(",", " ,\xa0"),
    "thousands": lambda text: text.replace("20400", '"20,400"').replace("18750.5", '"18,750.5"'),
    "exponents": lambda text: text.replace("20400", "2.04E+04"),
}


@pytest.mark.parametrize("turn", [str, turned])
@pytest.mark.parametrize("change", RESAVED)
def test_a_resaved_table_reads_as_the_clean_one(write, change, turn):
    assert_clean(ms.read(write(RESAVED[change](turn(CLEAN)))))


@pytest.mark.parametrize("gap", ["NA", "N/F", "<LOD", "< LOQ", "n.d.", "NaN", "#N/A", "-", "<0.05"])
def test_words_for_a_gap(write, gap):
    study = ms.read(write(CLEAN.replace("30125.75,", f"30125.75,{gap}")))
    assert_clean(study)
    assert any(gap in note for note in study.notes)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["urée", "Harnsäure (µM)", "5’-AMP", "ß-alanine ±"])
def test_encodings(write, encoding, name):
    assert ms.read(write(CLEAN.replace("urea", name), encoding=encoding)).intensities.columns[-1] == name


def test_another_encoding_can_be_named(write):
    path = write(CLEAN.replace("urea", "尿素"), encoding="gbk")
    assert ms.read(path, encoding="gbk").intensities.columns[-1] == "尿素"
    assert any("encoding=" in note for note in ms.read(path).notes)


def test_a_table_from_r_has_no_corner(write):
    assert_clean(ms.read(write(CLEAN.replace("sample,", "").replace("30125.75,", "30125.75,NA"))))


def test_row_numbers_are_not_the_ids(write):
    lines = CLEAN.splitlines()
    assert_clean(ms.read(write("".join(f"{n or ''},{line}\n" for n, line in enumerate(lines)))))


@pytest.mark.parametrize("line", ["Total,,,5155.6,98266.25,1008.5", "Exported by the lab", CLEAN.split()[0]])
def test_rows_that_are_not_data_are_skipped_aloud(write, line):
    with pytest.warns(ms.MetabostatWarning, match="line 6"):
        assert_clean(ms.read(write(CLEAN + line)))


@pytest.mark.parametrize("units", [",,years,,,", ",,years,uM,mg/L,uM", "Unit,,years,uM,uM,uM"])
def test_a_row_of_units(write, units):
    with pytest.warns(ms.MetabostatWarning, match="line 2"):
        assert_clean(ms.read(write(CLEAN.replace("urea\n", f"urea\n{units}\n"))))


def test_labels_above_the_header(write):
    header, group, age, *rows = turned(CLEAN).splitlines()
    assert_clean(ms.read(write("\n".join([group, age, header, *rows]))))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN[:-12], "line 5 has 5 cells.*cut short"),
        (CLEAN.replace("1610.25", "16l0.25"), 'line 3, column D holds "16l0.25"'),
        (CLEAN.replace("1610.25", ">ULOQ"), '">ULOQ", which is not a number'),
        (CLEAN.replace("1610.25", "1610,25"), "line 3, column G.*beyond the header"),
        (CLEAN.replace("1610.25", '"1610,25"'), "decimal mark is unclear"),
        (CLEAN.replace("1610.25", '"1,610"'), "decimal mark is unclear"),
        (CLEAN.replace("S2,case", 'S2,"case'), "line 3: a quotation mark"),
        (CLEAN.replace("S2", "S1"), 'repeats the sample IDs "S1"'),
        (CLEAN.replace("S2", ""), "line 3 has no sample ID"),
        (CLEAN.replace("citrate", ""), "column E has numbers but no name"),
        ("S1,5.5,7.5\nS2,6.5,8.5\nS3,4.5,9.5\n", "header seems to be missing"),
        (CLEAN.split("\n", 1)[1], "header seems to be missing"),
        ("sample,group\nS1,a\nS2,b\n", "no columns of numbers"),
        ("name,A1,A2\nC12,1,2\nC13,3,4\nlysine,A1,A2\nC12,5,6\n", "second table"),
        (CLEAN.replace("S2,case", 'S2,"case').replace("S4,control", 'S4,control"'), "line 3: a quotation mark"),
        ('{"peaks": [1, 2]}', "is JSON"),
        ("sample,urea\nS1,1\nS2,2\nsample,lysine\nS3,1\nS4,2\n", "second table"),
        (CLEAN.replace(",urea", ""), "beyond the header"),
        ("", "nothing in it"),
        (b"PK\x03\x04\x00\x00\x08\x00", "not a text table"),
    ],
)
def test_damage_is_refused_with_its_place(write, text, message):
    with pytest.raises(ms.InputError, match=message):
        ms.read(write(text))


@pytest.mark.parametrize("given", ["-999", -999, ["-999.00"]])
@pytest.mark.parametrize("written", ["-999", "-999.0", "-9.99e2"])
def test_a_number_that_stands_for_a_gap(write, given, written):
    text = CLEAN.replace("30125.75,", f"30125.75,{written}")
    assert_clean(ms.read(write(text), missing=given))
    assert ms.read(write(text.replace(",34,", f",{written},")), missing=given).samples["age"].isna().sum() == 1


@pytest.mark.parametrize("small", ["459", "459.5"])
def test_a_comma_in_a_comma_separated_file_marks_a_thousand(write, small):
    study = ms.read(write(f'sample,urea\nS1,"8,311"\nS2,{small}\n'))
    assert list(study.intensities["urea"]) == [8311, float(small)]


@pytest.mark.parametrize(
    ("text", "point", "comma"),
    [
        ("sample;urea;taurine\nS1;1.234;512\nS2;2.345;7.125\n", 1.234, 1234),
        ("sample\turea\nS1\t1,234\nS2\t5\n", 1234, 1.234),
    ],
)
def test_an_open_decimal_mark_is_asked_for(write, text, point, comma):
    with pytest.raises(ms.InputError, match=r"line 2, column B.*decimal="):
        ms.read(write(text))
    assert ms.read(write(text), decimal=".").intensities.iloc[0, 0] == point
    assert ms.read(write(text), decimal=",").intensities.iloc[0, 0] == comma


@pytest.mark.parametrize("text", ["sample;urea\nS1;1.234\nS2;0.345\n", "sample;urea\nS1;1,234\nS2;2,345\n"])
def test_three_decimals_are_read_where_the_file_settles_them(write, text):
    assert ms.read(write(text)).intensities.iloc[0, 0] == 1.234


def test_a_declared_mark_that_the_file_contradicts_is_refused(write):
    with pytest.raises(ms.InputError, match=r'"1520\.5"'):
        ms.read(write(CLEAN), decimal=",")


@given(arrays(float, (4, 3), elements=st.floats(allow_infinity=False)), st.booleans(), st.booleans())
def test_numbers_come_back_to_the_last_bit(tmp_path_factory, values, turn, commas):
    values[0] = 1.5
    values[:, 0] = 2.5
    table = pd.DataFrame(values, IDS, NAMES)
    path = tmp_path_factory.mktemp("exact") / "table.csv"
    (table.T if turn else table).to_csv(path, **({"sep": ";", "decimal": ","} if commas else {}))
    np.testing.assert_array_equal(ms.read(path).intensities, values)


def test_ids_and_numeric_names_keep_their_spelling(write):
    study = ms.read(write("sample,70.030,70.03,70.03\n007,1,2,3\n7,4,5,6\n1e3,7,8,9\nNA,3,2,1\n"))
    assert list(study.intensities.index) == ["007", "7", "1e3", "NA"]
    assert list(study.intensities.columns) == ["70.030", "70.03", "70.03 (2)"]


@pytest.mark.parametrize("turn", [False, True])
@pytest.mark.parametrize("place", [0, 3, 8])
@pytest.mark.parametrize("name", ["Age (years)", "batch", "Run order", "BMI", "class", "weight_kg", "Time"])
def test_known_numeric_metadata_is_no_feature(tmp_path, name, place, turn):
    table = measurements()
    table.insert(place, name, np.linspace(20, 75, 12))
    (table.T if turn else table).to_csv(tmp_path / "table.csv")
    study = ms.read(tmp_path / "table.csv")
    assert list(study.intensities) == list(measurements())
    assert study.samples[name].iloc[-1] == 75


@pytest.mark.parametrize("names", [list(measurements()), [*NAMES, "taurine", "ATP", "glucose", "TMAO", "lactate"]])
@pytest.mark.parametrize(
    ("place", "values"), [(0, [0, 1] * 6), (4, [0, 1] * 6), (8, [1, 2, 3] * 4), (0, [5, 3, 1, 2, 4, *range(6, 13)])]
)
def test_codes_under_any_name_are_noticed(tmp_path, place, values, names):
    table = measurements().set_axis(names, axis=1)
    table.insert(place, "mystery", values)
    table.to_csv(path := tmp_path / "table.csv")
    with pytest.warns(ms.MetabostatWarning, match='"mystery"'):
        assert list(ms.read(path).intensities) == names
    assert list(ms.read(path, metadata="mystery").samples["mystery"]) == values
    assert "mystery" in ms.read(path, measured="mystery").intensities


@pytest.mark.parametrize(
    ("name", "values"), [("MotherAge", np.linspace(20.5, 41, 12)), ("Alter", [34, 51, 47, 29, 63, 70] * 2)]
)
def test_an_age_under_another_name_is_noticed(tmp_path, name, values):
    table = measurements().set_axis([*NAMES, "taurine", "ATP", "glucose", "TMAO", "lactate"], axis=1)
    table.assign(**{name: values}).to_csv(tmp_path / "table.csv")
    with pytest.warns(ms.MetabostatWarning, match=name):
        assert list(ms.read(tmp_path / "table.csv").samples) == [name]


def test_a_number_in_the_block_of_metadata_is_noticed(tmp_path):
    table = measurements().set_axis([*NAMES, "taurine", "ATP", "glucose", "TMAO", "lactate"], axis=1)
    table.insert(0, "group", ["a", "b"] * 6)
    table.insert(0, "CRP", np.linspace(0.5, 9.5, 12))
    table.to_csv(tmp_path / "table.csv")
    with pytest.warns(ms.MetabostatWarning, match='"CRP"'):
        assert list(ms.read(tmp_path / "table.csv").samples) == ["CRP", "group"]


def test_metabolites_with_short_names_stay_features(tmp_path):
    names = ["PA", "PE", "PG", "Na", "NAD", "His", "Pro", "Met"]
    measurements().set_axis(names, axis=1).assign(group=["a", "b"] * 6).to_csv(tmp_path / "table.csv")
    assert list(ms.read(tmp_path / "table.csv").intensities) == names


def test_annotation_columns_are_no_samples(tmp_path):
    table = measurements().T.rename_axis("feature")
    for name in ("Mean", "QC CV (%)", "m/z", "RT [min]", "Score"):
        table[name] = np.linspace(1.5, 8.5, 8)
    table.insert(0, "Kovats", np.linspace(1000, 2400, 8))
    table.to_csv(tmp_path / "table.csv")
    with pytest.warns(ms.MetabostatWarning, match='"Kovats"'):
        study = ms.read(tmp_path / "table.csv")
    assert list(study.intensities.index) == list(measurements().index)
    assert list(study.features.iloc[1][["mz", "rt", "Kovats"]]) == [2.5, 2.5, 1200]


def test_features_without_names_are_named_by_position(write):
    study = ms.read(write("mz,rt,A,B\n90.055,0.85,10,20\n61.0396,0.7,30,40\n"))
    assert study.intensities.to_dict("list") == {"90.0550@0.85": [10, 20], "61.0396@0.70": [30, 40]}


def test_nmr_bins_are_named_by_their_shift(write):
    assert list(ms.read(write("ppm,A,B\n9.50,10,20\n9.46,30,40\n")).intensities) == ["9.50", "9.46"]


def test_rows_without_ids_are_numbered_aloud(write):
    with pytest.warns(ms.MetabostatWarning, match="numbered"):
        study = ms.read(write("".join(line.split(",", 1)[1] + "\n" for line in CLEAN.splitlines())))
    np.testing.assert_array_equal(study.intensities, VALUES)


def test_an_open_orientation_is_asked_for(write):
    path = write(",aa,bb,cc\nxx,5,6,7\nyy,7,5,6\nzz,6,8,5\n")
    with pytest.raises(ms.InputError, match="orientation="):
        ms.read(path)
    assert ms.read(path, orientation="samples_in_rows").intensities.loc["zz", "bb"] == 8
    assert ms.read(path, write("id,group\naa,1\nbb,1\ncc,2\n", "sheet.csv")).intensities.loc["bb", "zz"] == 8


def test_features_differ_more_than_samples(tmp_path):
    table = measurements(5, 5).set_axis(list("abcde")).set_axis(["aa", "bb", "cc", "dd", "ee"], axis=1)
    for saved in (table, table.T):
        saved.to_csv(tmp_path / "table.csv")
        with pytest.warns(ms.MetabostatWarning, match="orientation="):
            np.testing.assert_array_equal(ms.read(tmp_path / "table.csv").intensities, table)


def test_numbered_samples_are_not_confused_with_numbered_features(write):
    table = write("feature,1,2,3\n1,10,20,30\n2,40,50,60\n3,70,80,90\n")
    assert ms.read(table, write("sample,group\n1,a\n2,a\n3,b\n", "sheet.csv")).intensities.loc["3", "1"] == 30


def test_a_workbook_with_its_sheets(tmp_path):
    table = pd.DataFrame(VALUES, pd.Index(IDS, name="sample"), NAMES)
    sheet = pd.DataFrame({"group": ["case", "case", "control", "control"], "age": [34, 51, 47, 29]}, table.index)
    with pd.ExcelWriter(path := tmp_path / "study.xlsx") as book:
        sheet.to_excel(book, sheet_name="Samples")
        table.to_excel(book, sheet_name="Data", startrow=2, startcol=1)
        (2 * table).to_excel(book, sheet_name="Doubled")
    assert_clean(ms.read(path))
    assert ms.read(path, sheet="Doubled").intensities.iloc[0, 0] == 3041
    assert ms.read(path, sheet=2).intensities.iloc[0, 0] == 3041
    assert list(read_sheet(path, sheet=0)) == ["sample", "group", "age"]
    with pytest.raises(ms.InputError, match=r'no sheet "x".*"Doubled"'):
        ms.read(path, sheet="x")


def test_a_huge_file_without_cells_is_refused(write):
    path = write("sample" + ",m" * 999 + "\n" + ("S" + ",1" * 999 + "\n") * 300)
    with path.open("ab") as file:
        file.truncate(500_000_000)
    with pytest.raises(ms.InputError, match="limit is 200,000,000"):
        ms.read(path)


@given(st.text("abc éüµ°±’–²αβΔ中", min_size=1, max_size=12))
def test_utf8_is_never_taken_for_a_windows_encoding(tmp_path_factory, name):
    path = tmp_path_factory.mktemp("text") / "table.csv"
    path.write_text(CLEAN.replace("urea", name := "x" + "_".join(name.split())), encoding="utf-8")
    assert ms.read(path, measured=name).intensities.columns[-1] == name


def test_mice_numbered_like_features_do_not_turn_the_table(tmp_path):
    table = (
        measurements().set_axis([f"m{n:02d}" for n in range(12)]).set_axis([f"C{14 + n}.0" for n in range(8)], axis=1)
    )
    for saved in (table, table.T):
        saved.to_csv(tmp_path / "table.csv")
        np.testing.assert_array_equal(ms.read(tmp_path / "table.csv").intensities, table)


def test_a_dose_named_after_its_compound_is_noticed(tmp_path):
    measurements(12, 20).assign(Citrate=[0, 2, 4] * 4).to_csv(tmp_path / "table.csv")
    with pytest.warns(ms.MetabostatWarning, match='"Citrate"'):
        assert list(ms.read(tmp_path / "table.csv").samples) == ["Citrate"]


def test_a_level_called_none_is_not_a_gap_in_a_feature(write):
    with pytest.warns(ms.MetabostatWarning, match='"arm"'):
        study = ms.read(write("sample,arm,urea,taurine\nS1,None,1.5,20\nS2,None,2.5,31\nS3,10,3.5,44\n"))
    assert list(study.samples["arm"]) == ["None", "None", "10"]


def test_numeric_ids_under_an_unusual_heading(write):
    with pytest.warns(ms.MetabostatWarning, match='"Probe" were read as IDs'):
        study = ms.read(write("Probe,urea,taurine\n007,1.5,20\n008,2.5,31\nQC,3.5,44\n009,4.5,12\n"))
    assert list(study.intensities.index) == ["007", "008", "QC", "009"]


def test_a_feature_lost_to_words_is_noticed(write):
    with pytest.warns(ms.MetabostatWarning, match='"lysine" holds "No Peak"'):
        ms.read(write("sample,urea,lysine\nS1,1.5,No Peak\nS2,2.5,No Peak\nS3,3.5,4\n"))


@pytest.mark.parametrize("names", [["$x^$", "alanine", "urea"], ["alanine", "Y", "urea"]])
def test_a_feature_named_like_a_letter_of_the_metadata_stays(write, names):
    study = ms.read(write(CLEAN.replace("alanine,citrate,urea", ",".join(names))))
    assert list(study.intensities.columns) == names


def test_a_sample_called_max_does_not_go_unnoticed(write):
    table = write("metabolite,Ann,Max,Bob,Eve\nalanine,101.5,102.5,103.5,104.5\ncitrate,2001,2002,2003,2004\n")
    with pytest.warns(ms.MetabostatWarning, match='"Max" look like feature annotations'):
        ms.read(table)
    assert list(ms.read(table, measured=["Max"]).intensities.index) == ["Ann", "Max", "Bob", "Eve"]


def test_a_name_that_starts_with_a_tilde_is_a_file(write, tmp_path, monkeypatch):
    write(CLEAN, "~$peaks.csv")
    monkeypatch.chdir(tmp_path)
    assert_clean(ms.read("~$peaks.csv"))
