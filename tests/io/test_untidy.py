"""Tables as people arrange them by hand, the arguments that settle any layout, and files past the limits."""

import gzip
import tracemalloc
import warnings
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import metabostat as ms
from metabostat.core.blocks import split_blocks
from metabostat.io import books, files, r_files
from metabostat.io.grid import column_letters, column_position
from tests.io.tables import CLEAN, FILES, GROUPS, assert_clean, assert_same_study, measurements

pytestmark = pytest.mark.filterwarnings("error::metabostat.core.errors.MetabostatWarning")

LAYOUTS = Path(__file__).parent / "layouts"
SECOND = LAYOUTS / "second"
# Samples × features, the first sample, feature and value, and a column of the sample sheet with its last cell.
UNTIDY = {
    "data_and_peak.xlsx": ((6, 40), ("u0", "M1", 19413.8), ("Class", "b")),
    "elmaven_set_names.csv": ((6, 8), ("liver_1", "cmpd0ate", 67728.2), ("set", 2)),
    "group_label_above_mz.csv": ((6, 12), ("run_1", "PC 34:1", 24053.4), ("Group", "obese")),
    "id_in_second_column.csv": ((8, 12), ("4107", "PC 34:1", 24053.4), ("visit", "V0")),
    "lipid_panel.csv": ((6, 12), ("K101", "PC 34:1", 24.0534), ("ANIMAL", 5)),
    "lipidsearch.txt": ((6, 60), ("c", "PC(32:0)", 35623.2), None),
    "long_one_capital.csv": ((6, 5), ("s0", "met0", 23098.6), ("group", "treated")),
    "msdial_two_quantities.csv": ((4, 12), ("wt_1", "0", 24053), ("Genotype", "ko")),
    "plural_pools.csv": ((11, 12), ("inj00", "PC 34:1", 24053.4), ("label", "kidney pools")),
    "protein_row.csv": ((6, 12), ("file_00", "PC 34:1", 2.4053400000000003e-05), ("µg of protein", 102.7)),
    "skyline_light_heavy.csv": ((6, 3), ("liver_1", "Alanine", 39518), ("Serine (heavy)", 83961)),
}


def workbook(path, rows, merged=(), corner=(1, 1)):
    book = openpyxl.Workbook()
    for row, cells in enumerate(rows, corner[0]):
        for column, cell in enumerate(cells, corner[1]):
            book.active.cell(row, column, cell)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(path)
    return path


@pytest.mark.parametrize("name", UNTIDY)
def test_an_untidy_file_needs_no_options(name):
    shape, first, fact = UNTIDY[name]
    table = (study := ms.read(SECOND / name)).intensities
    assert (table.shape, (table.index[0], table.columns[0], table.iloc[0, 0])) == (shape, first)
    assert fact is None or study.samples[fact[0]].iloc[-1] == fact[1]
    assert (study.roles == "qc").sum() == (3 if name == "plural_pools.csv" else 0)


def test_ids_in_any_column_are_joined():
    study = ms.read(SECOND / "id_in_second_column.csv", SECOND / "id_in_second_column_sheet.csv")
    assert "".join(study.samples["group"]) == "bbbaaaab"


def test_subtotals_are_no_features(write):
    with pytest.warns(ms.MetabostatWarning, match='"Total PC level", "Total PE level", "Total TG level" are sums'):
        assert ms.read(SECOND / "class_totals.csv").intensities.shape == (6, 12)
    table = measurements(8, 9)
    table.insert(2, "M7T7", table.iloc[:, 2:5].sum(axis=1))
    with pytest.warns(ms.MetabostatWarning, match='^"M7T7" are sums'):
        assert ms.read(path := write(table.to_csv())).intensities.shape == (8, 9)
    assert ms.read(path, measured="M7T7").intensities.shape == (8, 10)


def test_the_other_quantity_can_be_read():
    assert ms.read(SECOND / "msdial_two_quantities.csv", measured="pmol/mg").intensities.iloc[0, 0] == 30.066
    assert ms.read(SECOND / "lipidsearch.txt", measured="MainHeight").intensities.iloc[0, 0] == 5089


def long_with_groups(n_samples, n_features):
    table = measurements(n_samples, n_features).melt(var_name="metabolite", ignore_index=False).reset_index()
    groups = np.tile(["control", "case"], len(table) // 2)
    return table.assign(group=groups, pathway=np.repeat([f"way {j}" for j in range(n_features)], n_samples))


@pytest.mark.parametrize("n_samples", [4, 20])
@pytest.mark.parametrize("row", [0, 6])
@pytest.mark.parametrize(("column", "letter"), [("group", "D"), ("pathway", "E")])
def test_a_slip_in_a_long_table_is_placed_and_costs_no_column(write, n_samples, row, column, letter):
    table = long_with_groups(n_samples, 3)
    table.loc[row, column] += "."
    with pytest.warns(ms.MetabostatWarning, match=f'line {row + 2}, column {letter} holds "{table.loc[row, column]}"'):
        study = ms.read(write(table.to_csv(index=False)))
    assert list(study.samples["group"]) == ["control", "case"] * (n_samples // 2)
    assert list(study.features["pathway"]) == ["way 0", "way 1", "way 2"]


def test_a_sample_that_is_as_often_in_one_group_as_in_another_is_refused(write):
    table = long_with_groups(6, 4)
    table.loc[[0, 6], "group"] = "case"
    with pytest.raises(ms.InputError, match='"S0", and no value of "group" is in most'):
        ms.read(write(table.to_csv(index=False)))


def test_a_remark_on_one_peak_describes_no_sample(write):
    table = long_with_groups(6, 4).assign(remark=["check", *[""] * 23])
    assert list(ms.read(write(table.to_csv(index=False))).samples) == ["group"]


def test_several_signals_of_one_compound_in_a_long_table(write):
    table = measurements(5, 9).rename_axis("code").rename(columns={"M104T4": "M101T1"})
    long = table.melt(var_name="metabolite", ignore_index=False)
    study = ms.read(write(long.to_csv()))
    np.testing.assert_array_equal(study.intensities, table)
    assert study.intensities.columns[4] == "M101T1 (2)"


def test_a_first_column_of_classes_does_not_turn_the_table(write):
    table = measurements(5, 12).T.set_axis([f"KT-{n}D0" for n in range(5)], axis=1).rename_axis("feature").reset_index()
    table.insert(0, "family", ["DG", "PC"] * 6)
    assert ms.read(write(table.to_csv(index=False))).intensities.shape == (5, 12)


def test_samples_of_another_tissue_stay_samples(write):
    table = measurements(12, 40)
    table.iloc[8:] = table.iloc[8:, ::-1].to_numpy() / 1000
    table.index = [f"{'LI' if row < 8 else 'PL'}_{'abcdefghijkl'[row] * 2}_1f" for row in range(12)]
    assert ms.read(write(table.T.rename_axis("feature").to_csv())).intensities.shape == (12, 40)


@pytest.mark.parametrize(
    ("name", "header", "start"),
    [("lipid_panel.csv", 5, "D6"), ("lipid_panel.csv", None, "D6"), ("protein_row.csv", 6, "c7:h18")],
)
def test_a_declared_layout_equals_the_one_found(name, header, start):
    found = ms.read(SECOND / name)
    declared = ms.read(SECOND / name, header=header, start=start, orientation="samples_in_columns")
    assert declared.intensities.to_csv() == found.intensities.to_csv()
    assert declared.samples.to_csv() == found.samples.to_csv()
    assert declared.source["format"] == "table"


def test_samples_may_be_headed_by_their_groups_alone(write):
    path = write("name,wt,wt,ko,ko\nalanine,1.5,2,3,4\nurea,5,6,7,8\n")
    with pytest.raises(ms.InputError, match=r'repeats the sample IDs.*start="B2"'):
        ms.read(path)
    with pytest.warns(ms.MetabostatWarning, match="numbered"):
        study = ms.read(path, start="B2", orientation="samples_in_columns")
    assert study.samples["heading"].to_dict() == {"wt": "wt", "wt (2)": "wt", "ko": "ko", "ko (2)": "ko"}


def test_a_range_picks_its_block_from_any_export():
    study = ms.read(SECOND / "lipidsearch.txt", start="X4:AC63", orientation="samples_in_columns")
    np.testing.assert_array_equal(
        study.intensities, ms.read(SECOND / "lipidsearch.txt", measured="MainHeight").intensities
    )
    assert study.intensities.columns[0] == "PC(32:0)"


@given(st.integers(0, 3), st.integers(0, 3), st.integers(1, 3), st.booleans())
def test_a_declared_layout_is_never_second_guessed(tmp_path_factory, titles, facts, sides, in_rows):
    """Names and values that would otherwise be taken for metadata, and for intensities."""
    names, values = ["age", "mz", "batch", "7"], np.arange(12.0).reshape(3, 4) % 5
    margin = [""] * (sides - 1)
    rows = [["Notes"]] * titles + [[*margin, f"fact {n}", "1.5", "2.5", "3.5", "4.5"] for n in range(facts)]
    rows.append(["name", *["alanine", "urea"][: sides - 1], *names])
    rows += [[f"r{n}", *[f"{n}.25"] * (sides - 1), *map(str, row)] for n, row in enumerate(values)]
    path = tmp_path_factory.mktemp("declared") / "table.csv"
    path.write_text("\n".join(map(",".join, rows)))
    header, orientation = titles + facts + 1, "samples_in_rows" if in_rows else "samples_in_columns"
    study = ms.read(path, header=header, start=f"{'ABCD'[sides]}{header + 1}", orientation=orientation)
    table = study.intensities if in_rows else study.intensities.T
    assert table.to_dict() == pd.DataFrame(values, ["r0", "r1", "r2"], names).to_dict()
    assert f"fact {facts - 1}" in (study.features if in_rows else study.samples) or not facts


def test_a_message_offers_a_remedy_in_the_worksheet_s_own_cells(tmp_path):
    rows = [["", "aa", "bb", "cc"], ["xx", 1.5, 2, 3], ["yy", 4, 5, 6], ["zz", 7, 8, 9]]
    path = workbook(tmp_path / "table.xlsx", rows, corner=(4, 3))
    with pytest.raises(ms.InputError, match='header=4, start="D5", orientation='):
        ms.read(path)
    assert ms.read(path, header=4, start="D5", orientation="samples_in_rows").intensities.loc["zz", "bb"] == 8
    rows[2][2] = "oops"
    with pytest.raises(ms.InputError, match='row 6, column E holds "oops"'):
        ms.read(workbook(path, rows, corner=(4, 3)), orientation="samples_in_rows")


@given(st.integers(0, 18277))
def test_column_letters_are_a_spreadsheet_s(column):
    assert column_letters(column) == openpyxl.utils.get_column_letter(column + 1)
    assert column_position(column_letters(column)) == column


@pytest.mark.parametrize(
    ("name", "option"),
    [
        ("asari.tsv", {"orientation": "samples_in_rows"}),
        ("asari.tsv", {"measured": "Height"}),
        ("asari.tsv", {"metadata": "weight"}),
        ("asari.tsv", {"id_column": "code"}),
        ("asari.tsv", {"below_limit": "gap"}),
        ("asari.tsv", {"header": 1, "format": "asari"}),
        ("asari.tsv", {"start": "12"}),
        ("asari.tsv", {"start": "B900"}),
        ("asari.tsv", {"header": 900}),
        ("biocrates.xlsx", {"below_limit": "gap"}),
        ("mzmine_uv.csv", {"measured": "concentration"}),
        ("serrf.xlsx", {"delimiter": ";"}),
        ("serrf.xlsx", {"encoding": "latin-1"}),
    ],
)
def test_no_option_is_accepted_and_then_ignored(name, option):
    with pytest.raises(ms.InputError, match="|".join(map(str, [*option, *option.values()]))):
        ms.read(LAYOUTS / name, **option)


def test_any_export_can_be_named_by_another_column():
    study = ms.read(LAYOUTS / "metabolon_cdt.xlsx", id_column="CHEMICAL_NAME")
    assert list(study.intensities) == ["alphaine", "betaose", "gammol"]


def test_a_merged_cell_labels_all_its_samples(tmp_path):
    table = measurements(4, 5)
    across = [["Study of mice"], ["", "group", "case", "", "control", ""], ["name", "mz", *table.index]]
    across += [[name, 100.5 + n, *table[name]] for n, name in enumerate(table)]
    down = [["sample", "group", *table], *([name, GROUPS[n], *table.loc[name]] for n, name in enumerate(table.index))]
    for rows, merged in ((across, ["A1:F1", "C2:D2", "E2:F2"]), (down, ["B2:B3", "B4:B5"])):
        study = ms.read(workbook(tmp_path / "table.xlsx", rows, merged))
        assert study.samples.to_dict("list") == {"group": GROUPS}


def test_a_zipped_workbook_is_a_workbook(tmp_path):
    path = workbook(tmp_path / "table.xlsx", [line.split(",") for line in CLEAN.splitlines()])
    with zipfile.ZipFile(tmp_path / "sent.zip", "w") as archive:
        archive.write(path, "results/table.xlsx")
    assert_clean(ms.read(tmp_path / "sent.zip"))
    with pytest.raises(ms.InputError, match=r"name it \.xlsx"):
        ms.read(path.rename(tmp_path / "table.csv"))


def test_a_tsv_is_separated_by_tabs(write):
    table = measurements(5, 200).rename(columns=lambda name: f"d;p;c;o;{name}")
    assert list(ms.read(write(table.to_csv(sep="\t"), "genera.tsv")).intensities) == list(table)


def test_the_annotations_show_the_decimal_mark_of_the_intensities(write):
    text = "name\tmz\tS1\tS2\tS3\nalanine\t90,0550\t15.200\t16.450\t30.100\nurea\t61,0396\t4.310\t3.980\t2.120\n"
    assert list(ms.read(write(text, "table.tsv")).intensities["urea"]) == [4310, 3980, 2120]


def test_a_nul_character_is_dropped(write):
    assert_clean(ms.read(write(CLEAN.replace("S1,case", "S1,ca\0se"))))


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_r_s_other_kinds_of_column():
    study = ms.read(FILES / "columns.rda")
    assert_same_study(study)
    seen = ["2024-01-30 08:30:00", "NaT", "2024-02-01 09:00:00", "2024-02-02 10:15:30"]
    assert list(map(str, study.samples.pop("seen"))) == seen
    assert study.samples.to_dict("list") == {
        "group": GROUPS,
        "site": ["Oslo"] * 4,
        "pressure.high": [120, 130, 140, 150],
        "pressure.low": [70, 75, 80, 85],
        "flag": [0, 1, 2, 255],
    }
    assert list(map(str, ms.read(FILES / "columns.rda", sheet="frame").samples["seen"])) == seen


def metabolon(path, sheet="Peak Area Data", **batches):
    """200 features without a group difference, each shifted by the batches of its own platform."""
    rng = np.random.default_rng(0)
    platforms = np.repeat(["LC/MS Neg", "Pos Early"], 100)
    ids, group = pd.Index([f"X-{n}" for n in range(60)], name="PARENT_SAMPLE_NAME"), np.repeat([0, 1], 30)
    neg, early = (np.where(rng.random(60) < 0.8, group, 1 - group) for _ in range(2))
    shifts = np.where(platforms == "Pos Early", early[:, None], neg[:, None]) * rng.normal(size=200)
    areas = pd.DataFrame(np.exp(rng.normal(13, 1, 200) + shifts + 0.3 * rng.normal(size=(60, 200))), ids, range(200))
    with pd.ExcelWriter(path, engine="xlsxwriter") as book:
        chemicals = pd.DataFrame({"CHEM_ID": range(200), "PLATFORM": platforms})
        chemicals.to_excel(book, sheet_name="Chemical Annotation", index=False)
        runs = {batches["neg"]: neg + 1, batches["early"]: early + 1, "GROUP_NAME": np.array(["a", "b"])[group]}
        pd.DataFrame(runs, ids).to_excel(book, sheet_name="Sample Meta Data")
        areas.to_excel(book, sheet_name=sheet)
    return path, {"LC/MS Neg": list(neg + 1), "Pos Early": list(early + 1)}


@pytest.mark.parametrize("neg", ["NEG", "RUN_DAY"])
def test_each_of_metabolon_s_platforms_is_a_block_with_its_own_batches(tmp_path, neg):
    path, expected = metabolon(tmp_path / "areas.xlsx", neg=neg, early="POS EARLY")
    study = ms.read(path)
    assert {name: list(block.samples[block.batch]) for name, block in split_blocks(study).items()} == expected
    with warnings.catch_warnings(action="ignore"):  # of batches that follow the groups
        assert (ms.univariate_tests(study, "GROUP_NAME")["q"] < 0.05).sum() <= 1

    other = ms.Study(study.intensities.iloc[:, :3].add_prefix("nmr "))
    merged = split_blocks(ms.merge({"ms": study, "nmr": other}))
    assert list(merged["ms Pos Early"].samples[merged["ms Pos Early"].batch]) == expected["Pos Early"]
    assert merged["nmr"].batch is None
    assert not split_blocks(ms.read(path, batch=False))
    assert not split_blocks(ms.read(metabolon(path, "Batch-normalized Data", neg=neg, early="POS EARLY")[0]))


def test_modes_are_merged_whatever_their_ids_say():
    modes = {name: ms.read(SECOND / f"mode_{name}.csv") for name in ("pos", "neg")}
    modes["neg"] = modes["neg"].subset(modes["neg"].samples.index[::-1])
    merged = ms.merge(modes)
    assert merged.intensities.shape == (6, 24)
    assert merged.intensities.loc["P1", ["pos: PC 34:1", "neg: PC 34:1"]].tolist() == [37272.5, 4935.5]

    sheet = pd.DataFrame({"mouse": [5, 4, 3, 2, 1, 0], "sex": list("ffmmmm")}, modes["pos"].samples.index)
    by_mouse = ms.Study(modes["neg"].intensities.set_axis(list("012345")))
    studies = {"pos": ms.Study(modes["pos"].intensities, sheet), "neg": by_mouse}
    matched = ms.merge(studies, on={"pos": "mouse"})
    assert matched.intensities.loc["4"].tolist() == merged.intensities.loc["P1"].tolist()
    assert matched.samples.loc["4", "ID (pos)"] == "P1_pos.mzML"
    for on, message in ((None, "with on="), ({"pos": "sex"}, "several samples"), ("mouse", '"neg" table')):
        with pytest.raises(ms.InputError, match=message):
            ms.merge(studies, on=on)


def repeated(path, block, times):
    path.write_bytes(gzip.compress(block) * times)
    return path


def test_oversize_files_are_refused_before_they_fill_the_memory(tmp_path, write, monkeypatch):
    monkeypatch.setattr(books, "MAX_WORKBOOK_BYTES", 20_000_000)
    monkeypatch.setattr(r_files, "MAX_LOADED_BYTES", 20_000_000)
    monkeypatch.setattr(files, "MAX_CELLS", 1_000_000)
    pairs = "".join(f"S{n},M{(n + step) % 4000}T1,{n + step}.5\n" for n in range(4000) for step in (0, 1))
    pd.DataFrame(np.zeros((600_000, 2), dtype="int8"), columns=["a", "b"]).to_parquet(tmp_path / "table.parquet")
    oversize = [
        *(repeated(tmp_path / name, b"1," * 500_000, 500) for name in ("table.xlsx.gz", "table.csv.gz", "table.rds")),
        repeated(tmp_path / "lines.csv.gz", b"1,2\n" * 250_000, 500),
        write("sample,metabolite,intensity\n" + pairs, "long.csv"),
        write("sample,a,b\n" + "S,1,2\n" * 5000 + "1," * 5000, "ragged.csv"),
        tmp_path / "table.parquet",
        FILES / "sequence.rds",
    ]
    for path in oversize:
        tracemalloc.start()
        with pytest.raises(ms.InputError, match="too large: the limit is"):
            ms.read(path)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 100_000_000, path.name


@pytest.mark.parametrize("above", ["", "sep=,\n", "Peak area,,,,\n,,,,\n"])
def test_several_quantities_for_each_sample_may_lie_below_a_title(write, above):
    study = ms.read(
        write(above + "name,S1 Area,s1 RT,S2 Area,S2 RT\nalanine,1520.5,0.8,980,0.9\nurea,310,0.6,295,0.6\n")
    )
    assert study.intensities.T.to_dict("list") == {"S1": [1520.5, 310], "S2": [980, 295]}


def cells_of(name):
    return list(openpyxl.load_workbook(LAYOUTS / name).active.values)


@pytest.mark.parametrize("name", ["notame.xlsx", "metabolon_old.xlsx", "serrf.xlsx"])
def test_a_stepped_export_with_its_samples_on_the_left_is_refused(tmp_path, name):
    with pytest.raises(ms.InputError, match="start="):
        ms.read(workbook(tmp_path / name, [row[::-1] for row in cells_of(name)]))


def test_a_biocrates_export_may_have_a_margin(tmp_path):
    moved = ms.read(workbook(tmp_path / "moved.xlsx", cells_of("biocrates.xlsx"), corner=(3, 2)))
    pd.testing.assert_frame_equal(moved.intensities, ms.read(LAYOUTS / "biocrates.xlsx").intensities)


def test_a_transition_is_one_feature_however_its_mass_is_written(write):
    text = (LAYOUTS / "skyline_long.csv").read_text().replace("118.0863", "118.08630", 1)
    assert ms.read(write(text)).intensities.shape == (4, 3)
