"""Small results for the tests of the report and the command line, and readers of what was saved."""

import re
from functools import cache
from html import unescape

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.linear_model import Ridge

import metabostat as ms
from tests.studies import gaussian_study

QUICK = {"n_permutations": 19, "n_bootstraps": 10, "n_repeats": 2, "n_folds": 4, "engine": "native", "n_jobs": 1}
NAMES = ["<b>x</b>", "=A1", "$x^$", "β-alanine", "PC(16:0/18:1)", "_" + "very long name " * 8 + "end"]
REFERENCE, CASE = "=B2", "<i>$y^$"


@cache
def comparison():
    """Two groups with QCs and drift. The groups and the planted markers have names that programs misread."""
    study = ms.datasets.simulate_study(14, 14, 40, 10, shift=3.0, drift=0.15, missing=0.0)
    kept = ms.prepare(study).study.features
    names = dict(zip(kept.index[kept["planted"]][: len(NAMES)], NAMES, strict=True))
    sheet = study.samples.replace({"group": {"control": REFERENCE, "case": CASE}})
    features = study.features.rename(index=names).assign(note="</td><script>alert(1)</script>", msms="81.1:7 " * 50)
    return ms.compare_methods(
        ms.Study(study.intensities.rename(columns=names), sheet, features), "group", REFERENCE, **QUICK
    )


@cache
def noise():
    """No signal, and an unknown scale."""
    study = gaussian_study(10, 10, 60, seed=1)
    return ms.compare_methods(ms.Study(study.intensities, study.samples), "group", **QUICK)


@cache
def several():
    """Three groups coded as numbers, and features with compound names, two of them ions of one compound."""
    rng, dose = np.random.default_rng(0), np.repeat([0.0, 1.0, 2.0], 8)
    values = rng.normal(10, 1, (24, 12)) + np.outer(dose, [2, -2, 1.5, *[0] * 9])
    table = pd.DataFrame(values, [f"s{number:02}" for number in range(24)], [f"M{number}" for number in range(12)])
    sheet = pd.DataFrame({"dose": dose, "level": dose + rng.normal(0, 0.3, 24)}, table.index)
    features = pd.DataFrame({"compound": ["Citrate", "Alanine", "Alanine"]}, table.columns[:3])
    study = ms.Study(table, sheet, features, intensity_scale="log2")
    return ms.compare_methods(study, "dose", arms=["pls_uv", "lasso"], **QUICK)


@cache
def quantity():
    """One method of the user's own."""
    arms = {"mine": ms.Arm(Ridge(), title="My $ridge$", sentence="Ridge regression was fitted.")}
    return ms.compare_methods(several().study, outcome="level", arms=arms, **QUICK)


def _cohort():
    return ms.datasets.simulate_cohort(300, n_features=12, n_markers=3, hazard_ratio=2)


@cache
def hazards():
    return ms.fit_features(_cohort(), "Surv(time, event) ~ feature + age + bmi")


@cache
def survival():
    return ms.compare_methods(_cohort(), outcome=ms.Survival("time", "event"), arms=["lasso"], **QUICK)


@cache
def survival_panel():
    settings = {"max_features": 3, "n_folds": 3, "n_repeats": 1, "n_permutations": 0, "n_jobs": 1}
    return ms.build_panel(_cohort(), outcome=ms.Survival("time", "event"), horizon=5, **settings)


@cache
def plan():
    return ms.plan_study(ms.datasets.simulate_study(15, 15, 40, 10, shift=2.0), "group")


@cache
def pooled():
    other = ms.datasets.simulate_cohort(300, n_features=12, n_markers=3, hazard_ratio=2, random_state=1)
    return ms.meta_analyse({CASE: hazards(), REFERENCE: ms.fit_features(other, hazards().formula)})


@cache
def design():
    study = ms.datasets.simulate_design(
        {"<u>/$a^$": NAMES[:3], "time": [0, 1, 5]}, n_features=24, n_markers=3, n_replicates=3
    )
    table = study.intensities.rename(columns=dict(zip(study.intensities.columns, NAMES, strict=False)))
    return ms.analyse_design(
        ms.Study(table, study.samples), ["<u>/$a^$"], ["time"], n_splits=10, n_permutations=39, n_jobs=1
    )


@cache
def visits():
    return ms.fit_features(ms.datasets.simulate_visits(n_features=40), "group * time + (1 | subject)")


@cache
def tests_table():
    return ms.univariate_tests(comparison().study, "group", REFERENCE)


@cache
def panel():
    study = ms.datasets.simulate_study(n_features=20)
    return ms.build_panel(study, "group", max_features=3, n_folds=3, n_repeats=1, n_permutations=0, n_jobs=1)


@cache
def enrichment():
    return ms.enrich(ms.fit_features(ms.datasets.simulate_ions(), "group"), "pathway")


def draw(name, *arguments, **options):
    return getattr(ms.plot, name)(*arguments, ax=Figure().add_subplot(), **options)


def assert_shows(ax, x, y):
    drawn = np.vstack([collection.get_offsets() for collection in ax.collections])
    assert sorted(map(tuple, drawn)) == sorted(zip(x, y, strict=True))


def write_study(folder, study):
    """The paths of the study's table and sample sheet, as CSV files."""
    study.intensities.to_csv(folder / "peaks.csv", index_label="sample")
    study.samples.to_csv(folder / "samples.csv", index_label="sample")
    return str(folder / "peaks.csv"), str(folder / "samples.csv")


def files_in(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def saved_table(folder, name):
    """A CSV file, read as docs/reports.md says."""
    table = pd.read_csv(folder / "tables" / f"{name}.csv").replace("^'", "", regex=True)
    return table.set_index(table.columns[0])


def page_table(folder, sheet):
    """The table of the page that shows this sheet, as text."""
    html = re.search(
        rf'<table data-sheet="{sheet}"[^>]*>(.*?)</table>', (folder / "report.html").read_text("utf-8"), re.S
    )[1]
    header = re.findall(r"<button[^>]*>(.*?)</button>", html)
    cells = np.reshape([unescape(cell) for cell in re.findall(r"<td[^>]*>(.*?)</td>", html)], (-1, len(header)))
    return pd.DataFrame(cells, columns=map(unescape, header)).set_index(header[0])
