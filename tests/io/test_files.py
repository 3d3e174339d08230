"""The kinds of file that a table may come in."""

import csv
import gzip
import io
import shutil
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import metabostat as ms
from metabostat.io import files
from tests.io.tables import CLEAN, FILES, GROUPS, MZ, assert_clean, assert_same_study, edited, measurements

pytestmark = pytest.mark.filterwarnings("error::metabostat.core.errors.MetabostatWarning")


@pytest.mark.parametrize("ending", ["csv.gz", "csv.bz2", "csv.xz", "zip", "parquet"])
def test_compressed_files_and_parquet(tmp_path, ending):
    table, path = pd.read_csv(io.StringIO(CLEAN), index_col=0), tmp_path / f"table.{ending}"
    (table.to_parquet if ending == "parquet" else table.to_csv)(path)
    assert_clean(ms.read(path))
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(ms.InputError, match=path.name):
        ms.read(path)


def test_an_archive_of_several_files_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "study.zip", "w") as archive:
        for name in ("a.csv", "b.csv"):
            archive.writestr(name, CLEAN)
    with pytest.raises(ms.InputError, match=r'"a\.csv", "b\.csv"\. Unpack'):
        ms.read(tmp_path / "study.zip")


@pytest.mark.parametrize("delimiter", [" ", "~"])
def test_a_delimiter_can_be_named(write, delimiter):
    path = write(CLEAN.replace("30125.75,", "30125.75,NA").replace(",", delimiter))
    with pytest.raises(ms.InputError, match="delimiter="):
        ms.read(path)
    assert_clean(ms.read(path, delimiter=delimiter))


def test_a_wide_tsv_is_not_split_on_the_commas_of_its_inchis(write):
    table = measurements(400, 6).T.rename_axis("feature")
    table.insert(0, "inchi", "InChI=1S/C6H8O7/c7-3(8)1-6(13,5(11)12)2-4(9)10/h13H,1-2H2" + ",(H,7,8)" * 300)
    assert ms.read(write(table.to_csv(sep="\t"), "table.txt")).intensities.shape == (400, 6)


def test_the_limit_on_cells_is_exact(write, monkeypatch):
    path = write(CLEAN)
    monkeypatch.setattr(files, "MAX_CELLS", 30)
    assert_clean(ms.read(path))
    monkeypatch.setattr(files, "MAX_CELLS", 29)
    with pytest.raises(ms.InputError, match="limit is 29 cells"):
        ms.read(path)


def test_a_late_accent_settles_the_encoding(write):
    table = measurements(4, 300).T.rename_axis("feature").rename(index={"M399T299": "urée"})
    assert ms.read(write(table.to_csv(), encoding="cp1252"), measured="urée").intensities.columns[-1] == "urée"


ODD_CELLS = ["", "NA", "<LOD", "nan", " 12.5", "1e3", "+7", "007", "1,234.5", "12.500", "1 234", "0x10", "a\nb", '5"']


@given(
    st.lists(st.tuples(st.integers(1, 199), st.integers(0, 24), st.sampled_from(ODD_CELLS)), max_size=2),
    st.sampled_from(",\t"),
)
def test_the_fast_reader_of_regular_files_agrees_with_the_plain_one(tmp_path_factory, changes, delimiter):
    rows = list(csv.reader(io.StringIO(measurements(199, 24).round(2).to_csv())))
    for row, column, cell in changes:
        rows[row][column] = cell
    path = tmp_path_factory.mktemp("fast") / "table.csv"
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)

    def outcome():
        try:
            return ms.read(path).intensities.to_csv()
        except (ms.InputError, ms.MetabostatWarning) as error:
            return str(error)

    fast = outcome()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "_WIDEST_FOR_ARROW", 0)
        assert outcome() == fast


def test_ids_far_to_the_right_keep_their_zeros(write):
    table = measurements(199, 24).reset_index(drop=True).assign(code=[f"{n:04d}" for n in range(199)])
    assert list(ms.read(write(table.to_csv(index=False)), id_column="code").intensities.index) == list(table["code"])


@pytest.mark.parametrize("name", ["set", "frame", "parts$dataMatrix"])
def test_r_s_objects_keep_their_levels_gaps_and_dates(name):
    study = ms.read(FILES / "containers.rda", sheet=name, measured="exprs" if name == "set" else None)
    assert_same_study(study)
    assert list(study.samples["group"]) == GROUPS
    assert list(study.samples["group"].cat.categories) == ["control", "case"]
    assert list(study.samples["age"].isna()) == [False, True, False, False]
    assert list(study.samples["seen"]) == list(pd.date_range("2024-01-30", periods=4))
    assert name == "frame" or list(study.features["mz"]) == MZ


def test_a_matrix_and_a_lone_data_frame(tmp_path):
    shutil.copy(FILES / "frame.rds", tmp_path / "FRAME.RDS")
    assert_same_study(ms.read(tmp_path / "FRAME.RDS"))
    assert_same_study(ms.read(FILES / "containers.rda", sheet="values"))


def test_another_assay_is_named_and_can_be_read():
    with pytest.warns(ms.MetabostatWarning, match='"exprs" was read, not "doubled"'):
        assert_same_study(ms.read(FILES / "containers.rda"))
    assert ms.read(FILES / "containers.rda", measured="doubled").intensities.iloc[0, 0] == 3041


def test_a_study_that_the_first_release_stored_opens_whole():
    study, original = ms.read(FILES / "study-2d1f793.rds"), ms.read(FILES / "msdial.txt", tidy=False)
    assert_same_study(study)
    assert list(study.roles) == ["blank", "sample", "sample", "qc"]
    assert (study.intensity_scale, study.batch, study.run_order) == ("raw", None, "Injection order")
    assert study.samples.to_csv() == original.samples.to_csv()
    assert study.features.to_csv() == original.features.to_csv()


@pytest.mark.parametrize("contents", [b"", b"sample,urea\n", (FILES / "frame.rds").read_bytes()[:90]])
def test_a_damaged_r_file_is_refused(write, contents):
    with pytest.raises(ms.InputError, match="cannot be read as an R file"):
        ms.read(write(contents, "study.rds"))


@pytest.mark.parametrize(("name", "old"), [("mwtab.txt", "\nalanine"), ("summary.mztab", "\talanine")])
def test_the_archives_formats_have_no_quoting(write, name, old):
    study = ms.read(edited(write, name, old, old.replace("alanine", '"alanine')))
    assert_same_study(study)
    assert study.intensities.columns[0] == '"alanine'


def test_an_untargeted_mwtab_takes_its_results_file(write):
    head, _, rest = Path(FILES / "mwtab.txt").read_text().partition("MS_METABOLITE_DATA_START\n")
    path = write(head + "MS:MS_RESULTS_FILE\tST1_Results.txt\tUNITS:area\n", "mwtab.txt")
    with pytest.raises(ms.InputError, match=r"put ST1_Results\.txt beside it"):
        ms.read(path)
    write(rest.partition("MS_METABOLITE_DATA_END")[0], "ST1_Results.txt")
    assert_same_study(study := ms.read(path))
    assert list(study.samples["group"]) == GROUPS


@pytest.mark.parametrize(
    ("encoding", "line_end"), [("utf-8", "\n"), ("cp1252", "\r\n"), ("utf-16", "\n"), ("utf-8", "\r")]
)
def test_a_file_of_many_batches_keeps_its_values_and_line_numbers(write, monkeypatch, encoding, line_end):
    monkeypatch.setattr(files, "_LARGEST_BATCH", 20_000)
    table = measurements(400, 8).rename(index=lambda name: f"Zoë {name}")
    text = table.to_csv(lineterminator=line_end)
    study = ms.read(write(text, encoding=encoding), orientation="samples_in_rows")
    pd.testing.assert_frame_equal(study.intensities, table, check_exact=True)
    with pytest.raises(ms.InputError, match="line 382 has no sample ID"):
        ms.read(write(text.replace("Zoë S380,", ","), encoding=encoding))


@pytest.mark.parametrize("shift", range(-2, 2))
def test_a_character_at_the_end_of_the_lines_that_show_the_encoding(write, monkeypatch, shift):
    text = CLEAN.replace("S3,", "Zoë,")
    monkeypatch.setattr(files, "_LINES", text.index("ë") + shift)
    assert ms.read(write(text), orientation="samples_in_rows").intensities.index[2] == "Zoë"


@pytest.mark.parametrize(
    ("row", "limit"),
    [(b"x" * 9999 + b",1\n", "MAX_TEXT_BYTES"), (b"1,2\n" * 2500, "MAX_CELLS")],
    ids=["bytes", "cells"],
)
def test_a_compressed_file_far_past_a_limit_is_refused_from_its_start(write, monkeypatch, row, limit):
    """Only the start can be unpacked, and that is within the limit."""
    packed = gzip.compress(row * 1000)
    monkeypatch.setattr(files, limit, 50_000_000)
    with pytest.raises(ms.InputError, match="too large"):
        ms.read(write(packed * 4 + b"damaged" * 1_000_000, "table.csv.gz"))
