"""The R package: installed by its command, checked by R, and used from a live R."""

import re
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest

import metabostat as ms
from metabostat import r
from metabostat.cli.main import main
from tests.rscript import rscript
from tests.studies import SHARED

PACKAGE = r.script_path("metabostat")
ROOT = Path(__file__).resolve().parents[2]
ONLY_FOR_PYTHON = {"InputError", "MetabostatWarning", "from_anndata", "to_anndata", "cluster"}


def test_every_public_call_has_an_r_function():
    code = "\n".join(path.read_text("utf-8") for path in (PACKAGE / "R").glob("*.R"))
    exported = re.findall(r"\w+", (PACKAGE / "NAMESPACE").read_text("utf-8").split(")")[0])
    definitions = re.findall(r"^(\w+) <- (.*?)(?=^\S+ <- |\Z)", code, re.MULTILINE | re.DOTALL)
    reached = {call for name, body in definitions if name in exported for call in re.findall(r'run\("(.*?)"', body)}
    public = {name for name in ms.__all__ if callable(getattr(ms, name))} - ONLY_FOR_PYTHON
    public |= {f"datasets.{name}" for name in ms.datasets.__all__}
    assert public - reached == set()


def test_the_package_has_the_version_of_the_library():
    assert f"\nVersion: {ms.__version__}\n" in (PACKAGE / "DESCRIPTION").read_text("utf-8")


@pytest.mark.r
def test_a_missing_library_folder_is_named(tmp_path, capsys):
    assert main(["rpackage", "--library", str(tmp_path / "absent")]) == 2
    assert "absent" in capsys.readouterr().err


@pytest.fixture(scope="module")
def in_r(tmp_path_factory):
    """Runs R code with the installed package, which must find this Python by itself."""
    library = tmp_path_factory.mktemp("library")
    assert main(["rpackage", "--library", str(library)]) == 0

    def run(folder, code, *arguments):
        (folder / "run.R").write_text(f"arguments <- commandArgs(TRUE)\nlibrary(metabostat)\n{code}")
        done = rscript("run.R", *arguments, cwd=folder, R_LIBS=str(library))
        assert done.returncode == 0, done.stdout + done.stderr

    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("RETICULATE_PYTHON", raising=False)
        yield run


@pytest.mark.r
def test_testthat_passes_and_the_examples_run(in_r, tmp_path):
    study = ms.datasets.simulate_cohort(60, n_features=12)
    study.intensities.to_csv(tmp_path / "intensities.csv")
    is_high = study.intensities.iloc[:, 0] > study.intensities.iloc[:, 0].median()
    study.samples[["age"]].assign(group=is_high.map({True: "high", False: "low"})).to_csv(tmp_path / "samples.csv")
    shutil.copytree(PACKAGE / "tests" / "testthat", tmp_path / "testthat")
    shutil.copy(ROOT / "examples" / "from_r.Rmd", tmp_path)
    (manual,) = re.findall(
        r"^```r\n(library.*?)^```", (ROOT / "docs/working-with-r.md").read_text("utf-8"), re.M | re.S
    )
    code = """
        testthat::test_dir("testthat", reporter = "check", package = "metabostat", load_package = "installed")
        rmarkdown::render("from_r.Rmd", output_options = list(theme = NULL, highlight = NULL, mathjax = NULL))
    """
    in_r(tmp_path, code + manual)
    page = (tmp_path / "from_r.html").read_text("utf-8")
    assert f">{study.intensities.columns[0]}</td>" in page
    assert page.count('src="data:image/png') == 1


@pytest.mark.r
def test_r_cmd_check_finds_nothing_but_the_lack_of_a_licence(tmp_path):
    """Its tests are run above. An empty local repository keeps the check from asking CRAN for its index."""
    (tmp_path / "src" / "contrib").mkdir(parents=True)
    (tmp_path / "src" / "contrib" / "PACKAGES").touch()
    repositories = ", ".join(f'{name} = "{tmp_path.as_uri()}"' for name in ("CRAN", "BioCsoft", "BioCann", "BioCexp"))
    (tmp_path / "profile.R").write_text(f"options(repos = c({repositories}))\n")
    program = Path(r.call("R.home", "bin"), "R")
    variables = r.session.environment() | {"R_PROFILE_USER": str(tmp_path / "profile.R")}
    for command in (["build", PACKAGE], ["check", "--no-manual", "--no-tests", f"metabostat_{ms.__version__}.tar.gz"]):
        done = subprocess.run([program, "CMD", *command], cwd=tmp_path, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
    assert re.findall(r"checking (.*) \.\.\. (?:NOTE|WARNING)", done.stdout) == ["DESCRIPTION meta-information"]
    assert "Non-standard license" in done.stdout
    assert "unable to access index" not in done.stdout + done.stderr


@pytest.mark.r
@pytest.mark.realdata
@pytest.mark.filterwarnings("ignore::metabostat.MetabostatWarning")
def test_a_real_study_with_na_gives_the_python_result_exactly(in_r, tmp_path):
    files = [SHARED / "data" / "mars-ibs" / name for name in ("intensities.csv", "samples.csv")]
    code = """
        tables <- lapply(arguments, read.csv, check.names = FALSE)
        stopifnot(anyNA(tables[[1]]), !any(is.nan(as.matrix(tables[[1]][-1]))))
        tests <- univariate_tests(study(tables[[1]], tables[[2]]), "Study.Group")
        saveRDS(tests[c("feature", "p", "q", "hit")], "tests.rds")
    """
    in_r(tmp_path, code, *files)
    expected = ms.univariate_tests(ms.read(*files), "Study.Group")[["p", "q", "hit"]]
    assert expected["hit"].any()
    pd.testing.assert_frame_equal(r.read_rds(tmp_path / "tests.rds").set_index("feature"), expected, check_exact=True)


@pytest.mark.r
@pytest.mark.summarized_experiment
def test_a_summarized_experiment_is_a_study(in_r, tmp_path):
    code = """
        s <- simulate_study(8, 8, 12, 2)
        made <- SummarizedExperiment::SummarizedExperiment(list(t(s$intensities)), colData = s$samples)
        stopifnot(identical(study(made)$intensities, s$intensities))
        stopifnot(identical(univariate_tests(made, "group")$p, univariate_tests(s, "group")$p))
    """
    in_r(tmp_path, code)
