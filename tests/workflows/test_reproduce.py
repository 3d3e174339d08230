"""R recomputes a result: in `crosscheck`, and by the reproduce.R that is saved with it."""

import os
import re
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import metabostat as ms
from metabostat.cli.main import main
from metabostat.report.folder import document_of
from metabostat.report.spreadsheets import write_csv
from metabostat.workflows.crosscheck.steps import features
from metabostat.workflows.crosscheck.steps.results import reproduction_of
from tests import reports
from tests.studies import gaussian_study, real_study

pytestmark = [pytest.mark.r, pytest.mark.filterwarnings("ignore::metabostat.MetabostatWarning")]
RSCRIPT = shutil.which("Rscript", path=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]))
AGES = ms.Survival("age_at_exit", "event", entry="age")
QUICK = reports.QUICK | {"n_bootstraps": 0, "n_repeats": 1}


def diluted(gaps=0.1):
    """Like raw urine: the samples differ in dilution, and the lowest values are lost."""
    study = ms.datasets.simulate_study(15, 15, n_features=30)
    values = study.intensities.loc[study.roles == "sample"]
    values = values * 2 ** np.random.default_rng(0).normal(0, 1, (len(values), 1))
    return ms.Study(values.where(values >= values.quantile(gaps)), study.samples.loc[values.index, ["group"]])


@cache
def cohort():
    study = ms.datasets.simulate_cohort(260, n_features=10)
    return study.with_samples(clinic=pd.Series([f"c{row % 13}" for row in range(260)], study.samples.index))


def panel():
    study = ms.datasets.simulate_visits(n_features=12)
    return ms.build_panel(study, "group", clinical="age", n_repeats=1, n_permutations=0, n_jobs=1)


def evaluation(study, *group, **options):
    """A panel of every other sample, on the rest."""
    ids = study.samples.index
    built = ms.build_panel(study.subset(ids[::2]), *group, **options, n_repeats=1, n_permutations=0, n_jobs=1)
    return built.evaluate(study.subset(ids[1::2]))


def enrichment(result):
    """Its sets overlap. One is a pair, one has a twin, and one is too small to test."""
    names = list(cohort().features.index)
    sets = {"pair": names[:2], "=1+1": names[1:6], "twin": names[1:6], "NA": names[5:9], "single": names[:1]}
    return ms.enrich(result, sets, min_size=2, n_permutations=99)


def reproduce(folder):
    """Run from elsewhere and in the C locale, as on a bare server."""
    command = [RSCRIPT, str(folder / "reproduce.R")]
    return subprocess.run(command, capture_output=True, text=True, errors="replace", env=os.environ | {"LC_ALL": "C"})


def change_by_hand(path, column):
    table = pd.read_csv(path, dtype=str, keep_default_na=False)
    row = table.index[table[column] != ""][0]
    table.loc[row, column] = repr(float(table.loc[row, column]) * 0.99)
    table.to_csv(path, index=False)


def save_without_figures(result, folder):
    (folder / "tables").mkdir(parents=True)
    sheets = {sheet.name: sheet.table for sheet in document_of(result).sheets}
    for name, table in sheets.items():
        write_csv(table, folder / "tables" / f"{name}.csv")
    reproduction_of(result).write(folder, sheets)
    return folder


def assert_reproduced(result, folder, table, column):
    ran = reproduce(save_without_figures(result, folder))
    assert ran.returncode == 0, ran.stderr
    assert float(re.search(r"Largest difference: (\S+)", ran.stdout)[1]) < 1e-4
    change_by_hand(folder / "tables" / f"{table}.csv", column)
    check = ms.crosscheck(folder)
    assert not check.passed
    assert f'"{column}" differs' in check.headline[1]


SAVED = {
    "comparison": (reports.comparison, "summary", "q2"),
    "tests": (lambda: ms.univariate_tests(diluted(), "group"), "table", "log2_fold_change"),
    "visits": (reports.visits, "terms", "p"),
    "hazards": (reports.hazards, "coefficients", "ratio"),
    "design": (reports.design, "markers", "q"),
    "panel": (panel, "performance", "estimate"),
    "evaluation": (lambda: evaluation(cohort(), "event", clinical=["age", "sex"]), "performance", "estimate"),
    "survival evaluation": (lambda: evaluation(cohort(), outcome=AGES, clinical="bmi"), "predictions", "score"),
    "enrichment": (lambda: enrichment(ms.univariate_tests(cohort(), "event")), "sets", "score"),
    "enrichment of terms": (lambda: enrichment(ms.fit_features(cohort(), "sex * event + age + clinic")), "sets", "q"),
    "correlations": (lambda: ms.correlate(diluted(0.3), covariates="group"), "pairs", "r"),
    "pooled": (reports.pooled, "pooled", "se"),
}


@pytest.mark.parametrize("kind", SAVED)
def test_the_saved_script_agrees_until_a_number_is_changed(kind, tmp_path):
    make, table, column = SAVED[kind]
    assert_reproduced(make(), tmp_path / "my results", table, column)


@pytest.mark.usefixtures("no_figures")
def test_the_script_fails_on_a_changed_number_and_holds_no_name(tmp_path):
    folder = ms.save(reports.tests_table(), tmp_path)
    assert main(["crosscheck", str(folder)]) == 0
    change_by_hand(folder / "tables" / "table.csv", "p")
    ran = reproduce(folder)
    assert ran.returncode == 1
    assert 'The first step that differs is the default model: "p"' in ran.stderr
    assert main(["crosscheck", str(folder)]) == 1
    code = "".join(path.read_text("utf-8") for path in folder.glob("*.R"))
    assert not any(name in code for name in [*reports.NAMES, reports.CASE])


def test_every_row_is_compared_whatever_its_name(tmp_path):
    table = reports.tests_table()
    ran = reproduce(save_without_figures(table, tmp_path))
    assert int(re.search(r"the default model +table +(\d+) rows", ran.stdout)[1]) == table["p"].count()


def test_a_changed_number_that_r_does_not_recompute_is_noticed_too(tmp_path):
    folder = save_without_figures(reports.tests_table(), tmp_path)
    change_by_hand(folder / "tables" / "table.csv", "effect_size")
    assert 'is the saved numbers: "effect_size"' in ms.crosscheck(folder).headline[1]


def test_a_cross_check_runs_no_code_of_the_folder(tmp_path):
    folder = save_without_figures(reports.tests_table(), tmp_path)
    for script in folder.glob("*.R"):
        script.write_text('stop("edited")')
    assert ms.crosscheck(folder).passed


def with_recipe(**recipe):
    return ms.univariate_tests(diluted(), "group", recipe=ms.Recipe(**recipe))


def visits(**options):
    study = ms.datasets.simulate_visits(n_features=10)
    return ms.fit_features(study.subset(features=study.features.index[:3]), "group * time + (1 | subject)", **options)


OTHERS = {
    "dilution without gaps": lambda: ms.univariate_tests(diluted(0), "group"),
    "pqn and glog": lambda: with_recipe(normalisation="pqn", transform="glog"),
    "clr": lambda: with_recipe(transform="clr"),
    "batch correction": lambda: ms.univariate_tests(
        ms.datasets.simulate_study(n_features=20), "group", recipe=ms.Recipe(batch_correction="combat")
    ),
    "two blocks": lambda: ms.correlate(diluted(), diluted(0), "pearson", n_permutations=0),
    "total": lambda: with_recipe(normalisation="total"),
    "tree": lambda: ms.univariate_tests(diluted(0.4), "group", test="tree"),
    "lm": lambda: ms.fit_features(cohort(), "sex * age + site", moderate=False),
    "lmer": lambda: visits(moderate=False),
    "many levels": lambda: ms.fit_features(cohort(), "event ~ feature * sex + clinic"),
    "complete cases": lambda: ms.fit_features(diluted(), "group ~ feature", moderate=False),
    "filled gaps": lambda: ms.fit_features(diluted(), "group ~ feature"),
    "gaps in an interaction": lambda: ms.fit_features(
        diluted().with_samples(sex=np.resize(["f", "m"], len(diluted().samples))), "group ~ feature * sex"
    ),
    "several groups": reports.several,
    "own arm": reports.quantity,
    "survival": lambda: ms.compare_methods(cohort(), outcome=AGES, **QUICK),
    "survival panel": lambda: ms.build_panel(cohort(), outcome=AGES, clinical="bmi", n_repeats=1, n_permutations=0),
    "quantity": lambda: ms.compare_methods(cohort(), outcome="bmi", covariates="age", **QUICK),
}


@pytest.mark.parametrize("kind", OTHERS)
def test_r_agrees(kind):
    check = ms.crosscheck(OTHERS[kind]())
    assert check.passed, check


def test_it_says_what_was_recomputed_and_what_was_given():
    *_, recomputed, given = ms.crosscheck(ms.univariate_tests(diluted(), "group")).headline
    assert recomputed == "R recomputes: the normalisation and the logarithm; the default model; the FDR."
    assert given.startswith("R takes as given: ")
    assert "filters" in given


def test_a_failure_names_the_first_step_that_differs():
    table = ms.univariate_tests(diluted(), "group")
    first, second = table.index[:2]
    table.loc[first, "q"] /= 2
    assert ms.crosscheck(table).headline[1] == f'The first step that differs is the FDR: "q" differs most at "{first}".'
    table.loc[second, "se"] *= 1.001
    assert "is the default model:" in ms.crosscheck(table).headline[1]
    table.attrs["source"].comparison.analysis.values.iloc[0, :] += 0.01
    assert "is the preparation:" in ms.crosscheck(table).headline[1]


def test_r_recomputes_an_evaluation_and_an_enrichment():
    checked = evaluation(cohort(), outcome=ms.Survival("age_at_exit", "event"))
    assert ms.crosscheck(checked).passed
    checked.table.loc["c_index", "estimate"] += 0.001
    assert "is the performance:" in ms.crosscheck(checked).headline[1]
    checked.term_values.iloc[0, 0] += 0.01
    assert "is the scores:" in ms.crosscheck(checked).headline[1]

    sets = enrichment(ms.univariate_tests(cohort(), "event"))
    check = ms.crosscheck(sets)
    assert check.passed
    assert "the permutation p" in check.headline[-1]
    sets.loc["pair", "q"] /= 2
    assert "is the FDR:" in ms.crosscheck(sets).headline[1]
    sets.loc["pair", "score"] += 0.01
    assert "is the sets' scores:" in ms.crosscheck(sets).headline[1]


def test_too_many_samples_are_not_run_and_do_not_pass():
    study = gaussian_study(features.MOST_DENSE_SAMPLES, 10, 3)
    check = ms.crosscheck(ms.univariate_tests(study, "group"))
    assert not check.passed
    assert "incomplete" in check.headline[0]
    assert "at most 2,000 samples" in check.table.set_index("analysis").loc["the default model", "note"]


def test_what_is_no_result_is_refused(tmp_path):
    for given, words in ((pd.DataFrame({"p": [0.1]}), "holds no such analysis"), (tmp_path, "has no reproduce.rds")):
        with pytest.raises(ms.InputError, match=words):
            ms.crosscheck(given)
    (tmp_path / "reproduce.rds").write_text("not R's")
    with pytest.raises(ms.InputError, match="damaged"):
        ms.crosscheck(tmp_path)
    with pytest.raises(ms.InputError, match="its own settings"):
        ms.crosscheck(reports.tests_table(), "group")


@pytest.mark.realdata
@pytest.mark.parametrize(
    ("name", "analyse", "table"),
    [
        ("sacurine-raw", lambda study: ms.univariate_tests(study, "gender"), "table"),
        ("mars-ibs", lambda study: ms.univariate_tests(study, "Study.Group"), "table"),
        ("nutrimouse", lambda study: ms.fit_features(study, "genotype * diet"), "terms"),  # its gaps empty cells
        ("st000017-rat", lambda study: ms.fit_features(study, "running_capacity"), "terms"),
    ],
)
def test_real_studies(name, analyse, table, tmp_path):
    assert_reproduced(analyse(real_study(name)), tmp_path, table, "p")
