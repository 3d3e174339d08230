"""Does R get the same numbers?"""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from metabostat import r
from metabostat.core.errors import InputError
from metabostat.core.factors import Names, Ordinals
from metabostat.core.paths import user_path
from metabostat.core.result import Result
from metabostat.core.study import Study
from metabostat.featurewise.formula.exposure import has_exposure
from metabostat.preprocess import Recipe
from metabostat.preprocess.analysis import Analysis
from metabostat.workflows.crosscheck.checks import CHECKS, Check, Native, difference
from metabostat.workflows.crosscheck.formulas import AS_THEY_STAND
from metabostat.workflows.crosscheck.inputs import Inputs, Settings, select
from metabostat.workflows.crosscheck.reference import Answer, Reference, mismatches, read_reference, run_r, write_inputs
from metabostat.workflows.crosscheck.results import Row, check_folder, check_result, saved_steps
from metabostat.workflows.crosscheck.steps.results import default_model_of, reproduction_of
from metabostat.workflows.crosscheck.steps.step import Reproduction
from metabostat.workflows.features.run import fit_features

SAME_DATA = "reference file"
_MOST_DEFAULT_FEATURES = 100


@dataclass(frozen=True, repr=False)
class Crosscheck(Result):
    """How far the native engine is from R.

    Attributes:
        table: One row per quantity: its `analysis`, the largest `difference`, the `tolerance`, how they are
            measured, the `verdict` ("passed", "failed" or "not run"), the `package` and `r_version` that gave
            R's figure, and a `note` that says why a check did not run or could not agree.
        passed: Whether at least one statistic was compared, and no check failed. A result needs every step run.
        engines: Has "reference" if R ran here.
        study: The study as it was given, or None if a result was.
    """

    call: ClassVar[str] = "crosscheck"

    table: pd.DataFrame
    passed: bool
    headline: tuple[str, ...]
    notes: tuple[str, ...]
    engines: dict[str, str]
    study: Study | None
    settings: dict[str, object]
    decisions: tuple[str, ...] = ()

    def leading_tables(self) -> dict[str, pd.DataFrame]:
        return {
            "The checks": self.table.set_index(["analysis", "quantity"]).drop(columns=["measure", "r_version", "note"])
        }


def _passed(table: pd.DataFrame) -> bool:
    compared = (table["verdict"] == "passed") & (table["analysis"] != SAME_DATA)
    return bool(compared.any() and not (table["verdict"] == "failed").any())


def _outcome(table: pd.DataFrame) -> str:
    counts = table["verdict"].value_counts()
    tally = ", ".join(f"{counts.get(verdict, 0)} {verdict}" for verdict in ("passed", "failed", "not run"))
    if _passed(table):
        return f"R agrees: {tally}."
    return f"The check FAILED: {tally}." if "failed" in counts else f"Nothing was checked: {tally}."


def _notes(table: pd.DataFrame) -> tuple[str, ...]:
    noted = table[table["note"] != ""].groupby(["verdict", "note"], sort=False)["analysis"]
    return tuple(f"{verdict.capitalize()} ({', '.join(names.unique())}): {note}" for (verdict, note), names in noted)


def crosscheck(
    study: Study | Result | pd.DataFrame | str | os.PathLike,
    group: str | None = None,
    reference: object = None,
    *,
    case: object = None,
    subject: str | None = None,
    outcome: str | None = None,
    formula: str | None = None,
    categorical: Names = None,
    ordinal: Ordinals = None,
    scaling: str | None = None,
    n_components: int | None = None,
    recipe: Recipe | None = None,
    reference_file: str | os.PathLike | None = None,
) -> Crosscheck:
    """Have R recompute a result, or run each method on a study, and compare every figure.

    A result is checked as it stands, under its own defaults. The headline says which steps R recomputed and which it
    took as given, and names the first that differs. The other arguments are for a study.

    In a study, two groups check the default model, the battery, PCA, PLS-DA, OPLS-DA and LASSO; several, PLS-DA and
    the multinomial LASSO; a quantity, OPLS and the linear LASSO; factors, structured PLS; and a formula,
    `fit_features`. For the multivariate models each engine drops rare features, fills gaps with half the minimum and
    logs raw intensities by itself.

    Args:
        study: A result of `univariate_tests`, `fit_features`, `compare_methods`, `analyse_design`, `build_panel`,
            a panel's `evaluate`, `enrich`, `meta_analyse` or `correlate`; the folder that `save` made of one; or a
            study.
        group: The sheet column that holds the groups.
        reference: The reference group.
        case: With `reference`, picks two groups out of several.
        subject: The column that names each injection's subject.
        outcome: The sheet column that holds a quantity.
        formula: As for `fit_features`. It is fitted as written, by `lm` or lmerTest, to up to 20 features.
        categorical: The unordered factors of a design.
        ordinal: Its ordered factors, as for `analyse_design`.
        scaling: "uv" (the default), "pareto" or "center", for PCA, PLS-DA and OPLS-DA.
        n_components: Components of each model; 3 by default, and fewer if the data do not determine so many.
        recipe: If given, `prepare` first applies its exclusions, QC filters and corrections, in Python.
        reference_file: A JSON file written by crosscheck.R, to use in place of R. It supplies the settings that
            are left out. If it was made from other data, the check fails.

    Returns:
        `.table` and `.passed`. Without R and without a file, every check is "not run" and `.passed` is False.

    Examples:
        >>> import metabostat as ms
        >>> tests = ms.univariate_tests(ms.datasets.simulate_study(n_features=20), "group")
        >>> check = ms.crosscheck(tests)
        >>> check.passed == ms.r.available()
        True
    """
    if not isinstance(study, Study):
        options = (group, reference, case, subject, outcome, formula, categorical, ordinal, scaling, n_components)
        if any(each is not None for each in (*options, recipe, reference_file)):
            raise InputError("A result is checked under its own settings. Leave the others out, or give a Study.")
        return (
            _check_saved(user_path(study)) if isinstance(study, str | os.PathLike) else _check_result(study, None, {})
        )
    if formula is not None and has_exposure(formula):
        if reference_file is not None:
            raise InputError("A formula with an outcome on its left is checked by live R, and has no reference file.")
        asked = {"formula": formula, "reference": reference, "case": case, "subject": subject}
        fit = fit_features(study, formula, reference=reference, case=case, subject=subject, recipe=recipe)
        return _check_result(fit, study, asked | {"recipe": recipe and recipe.to_dict()})
    settings = Settings(group, reference, case, subject, categorical, ordinal, scaling, n_components)
    settings = replace(settings, outcome=outcome, formula=formula)
    if reference_file is None:
        inputs, source = select(study, settings, recipe), "R"
        rows, version = _check_live(inputs)
    else:
        content, source = read_reference(reference_file), f'"{Path(reference_file).name}"'
        inputs = select(study, settings.completed_from(content.settings, study), recipe)
        rows = [row for part in inputs.parts for row in _check_file(inputs, part, content)]
        version = content.versions.get("R", "")
    table = pd.DataFrame(rows)
    table.insert(table.columns.get_loc("note"), "r_version", version)
    n_samples, n_features = inputs.table.shape
    source += f" ({version})" if version else ""
    title = f"metabostat against {source}, on {n_samples} samples × {n_features} features."
    given = {name: value for name, value in vars(settings).items() if name not in ("intensity_scale", "factor")}
    given["recipe"] = None if recipe is None else recipe.to_dict()
    given["reference_file"] = None if reference_file is None else str(reference_file)
    engines = {"reference": "r"} if reference_file is None and version else {}
    return Crosscheck(table, _passed(table), (_outcome(table), title), _notes(table), engines, study, given)


def export_crosscheck(
    study: Study,
    folder: str | os.PathLike,
    group: str | None = None,
    reference: object = None,
    *,
    recipe: Recipe | None = None,
    **options: Any,
) -> str:
    """Write a folder from which a colleague with only R can make a reference file. It needs no R here.

    It takes the arguments of `crosscheck`. The folder gets the two tables as CSV, the R scripts and a README.

    Returns:
        The command to run in the folder. Give the reference.json that it writes to `crosscheck`.

    Examples:
        >>> import tempfile
        >>> import metabostat as ms
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     ms.export_crosscheck(ms.datasets.simulate_study(n_features=20), folder, "group").split()[:2]
        ['Rscript', 'crosscheck.R']
    """
    inputs = select(study, Settings(group, reference, **options), recipe)
    return write_inputs(inputs, user_path(folder))


def _check_result(result: object, study: Study | None, settings: dict) -> Crosscheck:
    if (reproduction := reproduction_of(result)) is None:
        raise InputError(
            "crosscheck takes a Study, or a result of univariate_tests, fit_features, compare_methods, analyse_design, "
            "build_panel, evaluate, enrich, meta_analyse or correlate; "
            f"this {type(result).__name__} holds no such analysis."
        )
    name = result.call if isinstance(result, Result) else "univariate_tests"
    return _of_steps(check_result(reproduction), reproduction, f"a result of {name}", study, settings)


def _check_saved(folder: Path) -> Crosscheck:
    reproduction = saved_steps(folder)
    return _of_steps(check_folder(folder.absolute(), reproduction), reproduction, f'the tables in "{folder}"', None, {})


def _of_steps(
    rows: list[Row], reproduction: Reproduction, name: str, study: Study | None, settings: dict
) -> Crosscheck:
    """A result passes only if every step ran."""
    table, version = pd.DataFrame(rows, columns=Row._fields), r.versions().get("R", "")
    table.insert(table.columns.get_loc("note"), "r_version", version)
    failed, not_run = (table[table["verdict"] == verdict] for verdict in ("failed", "not run"))
    headline = [_outcome(table), f"metabostat against R ({version or 'not found'}), on {name}."]
    if len(failed):
        headline.insert(1, f"The first step that differs is {failed['analysis'].iloc[0]}: {failed['note'].iloc[0]}")
    elif len(not_run) and _passed(table):
        headline[0] = f"The check is incomplete: R did not recompute {not_run['analysis'].iloc[0]}. The rest agrees."
    ran = [step for step in reproduction.steps if step.title not in set(not_run["analysis"])] if version else []
    headline += replace(reproduction, steps=ran).account
    engines = {"reference": "r"} if version else {}
    return Crosscheck(table, _passed(table) and not_run.empty, tuple(headline), _notes(table), engines, study, settings)


def _default_model_rows(inputs: Inputs) -> list[Row]:
    """The default model of the groups or the quantity, in some features from all over the table."""
    settings, rows = inputs.settings, []
    values = inputs.table.iloc[:, :: 1 + inputs.table.shape[1] // _MOST_DEFAULT_FEATURES]
    for part in [each for each in inputs.parts if each in ("groups", "classes", "quantity")]:
        labels = inputs.parts[part]
        study = Study(
            values.loc[labels.index],
            labels,
            intensity_scale=settings.intensity_scale,
            zeros="measured",
            qc=[],
            blanks=[],
        )
        asked = (
            {"outcome": settings.outcome}
            if part == "quantity"
            else {"group": settings.group, "reference": settings.reference}
        )
        try:
            analysis = Analysis.of_outcome(study, **asked, subject=settings.subject or False, recipe=AS_THEY_STAND)
            rows += [row for row in check_result(default_model_of(analysis)) if row.analysis == "the default model"]
        except InputError as error:
            rows.append(Row("the default model", "all", np.nan, np.nan, "", "not run", "stats", str(error)))
    return rows


def _check_live(inputs: Inputs) -> tuple[list[Row], str]:
    """The rows, and R's version."""
    try:
        content = run_r(inputs)
    except r.RUnavailableError as error:
        reason = f"{error} Or give a reference_file."
        return [row for part in inputs.parts for row in _not_run(_analyses(inputs, part), reason)], ""
    rows = [row for part in inputs.parts for row in _check(inputs, part, content)]
    return [*rows, *_default_model_rows(inputs)], content.versions["R"]


def _check_file(inputs: Inputs, part: str, content: Reference) -> list[Row]:
    if part not in content.data:
        return _not_run(_analyses(inputs, part), f"The reference file was not made for the {part}.")
    problems = list(mismatches(inputs, part, content))
    same = Row(SAME_DATA, f"same data ({part})", float(len(problems)), 0.0, "count", "passed")
    if not problems:
        return [same, *_check(inputs, part, content)]
    other = same._replace(verdict="failed", note=f"The file is not about this analysis: {'; '.join(problems)}.")
    return [other, *_not_run(_analyses(inputs, part, content), "There is nothing to compare.")]


def _analyses(inputs: Inputs, part: str, content: Reference | None = None) -> list[Check]:
    other_battery = "battery" if inputs.paired else "paired_battery"
    suited = [analysis for analysis in CHECKS if analysis.part == part and analysis.key != other_battery]
    return [each for each in suited if content is None or not each.optional or each.key in content.results]


def _check(inputs: Inputs, part: str, content: Reference) -> list[Row]:
    native = Native(inputs, part, content.data[part])
    return [row for analysis in _analyses(inputs, part, content) for row in _compare(analysis, native, content)]


def _compare(analysis: Check, native: Native, content: Reference) -> list[Row]:
    theirs = content.results.get(analysis.key, Answer())
    if theirs.values is None:
        advice = [r.packages.install_advice(name) for name in analysis.packages if name not in content.versions]
        return _not_run([analysis], " ".join([f"{theirs.not_run.rstrip('.')}.", *advice]))
    package = ", ".join(f"{name} {content.versions.get(name, '')}" for name in analysis.packages)
    try:
        ours, failure = analysis.compute(native), ""
    except InputError as error:
        ours, failure = {}, f"The native engine failed where R did not: {error}"
    rows = []
    for quantity, (measure, tolerance) in analysis.quantities.items():
        if quantity in theirs.values:
            found = np.inf if failure else difference(ours[quantity], theirs.values[quantity], measure)
            verdict, note = "passed" if found <= tolerance else "failed", failure
        else:
            found, verdict, note = np.nan, "not run", "The reference file has no such value."
        rows.append(Row(analysis.name, quantity, found, tolerance, measure, verdict, package, note))
    return rows


def _not_run(analyses: list[Check], reason: str) -> list[Row]:
    return [
        Row(analysis.name, quantity, np.nan, tolerance, measure, "not run", ", ".join(analysis.packages), reason)
        for analysis in analyses
        for quantity, (measure, tolerance) in analysis.quantities.items()
    ]
