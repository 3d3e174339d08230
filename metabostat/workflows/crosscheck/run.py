"""Does R get the same numbers?"""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd

from metabostat import r
from metabostat.core.errors import InputError
from metabostat.core.factors import Names, Ordinals
from metabostat.core.paths import user_path
from metabostat.core.result import Result
from metabostat.core.study import Study
from metabostat.featurewise.formula.exposure import has_exposure
from metabostat.preprocess import Recipe
from metabostat.workflows.crosscheck.checks import SAME_DATA, check_file, check_live
from metabostat.workflows.crosscheck.reference import FORMAT, Reference, Settings, select, write_inputs
from metabostat.workflows.crosscheck.steps.results import reproduction_of
from metabostat.workflows.crosscheck.steps.step import Reproduction, Row, check_folder, check_result, saved_steps
from metabostat.workflows.features.run import fit_features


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
        return _check_result(study)
    given = {"recipe": recipe and recipe.to_dict(), "reference_file": reference_file and str(reference_file)}
    if formula is not None and has_exposure(formula):
        if reference_file is not None:
            raise InputError("A formula with an outcome on its left is checked by live R, and has no reference file.")
        asked: dict = {"formula": formula, "reference": reference, "case": case, "subject": subject}
        return replace(_check_result(fit_features(study, **asked, recipe=recipe)), study=study, settings=asked | given)
    settings = Settings(group, reference, case, subject, categorical, ordinal, scaling, n_components, outcome, formula)
    if reference_file is None:
        inputs, source = select(study, settings, recipe), "R"
        rows, version = check_live(inputs)
    else:
        content, source = FORMAT.read(user_path(reference_file), Reference), f'"{Path(reference_file).name}"'
        inputs = select(study, settings.completed_from(content.settings, study), recipe)
        rows = [row for part in inputs.parts for row in check_file(inputs, part, content)]
        version = content.versions.get("R", "")
    n_samples, n_features = inputs.table.shape
    source += f" ({version})" if version else ""
    check = _verdict(rows, version, f"{source}, on {n_samples} samples × {n_features} features")
    asked = {name: value for name, value in vars(settings).items() if name not in ("intensity_scale", "factor")}
    return replace(check, engines={} if reference_file else check.engines, study=study, settings=asked | given)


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


def _check_result(result: object) -> Crosscheck:
    """A result, or its saved folder. It passes only if every step ran."""
    if isinstance(result, str | os.PathLike):
        folder = user_path(result)
        steps, name = saved_steps(folder), f'the tables in "{folder}"'
        rows = check_folder(folder.absolute(), steps)
    elif (reproduction := reproduction_of(result)) is not None:
        steps, name = list(reproduction.steps), f"a result of {getattr(type(result), 'call', 'univariate_tests')}"
        rows = check_result(reproduction)
    else:
        raise InputError(
            "crosscheck takes a Study, or a result of univariate_tests, fit_features, compare_methods, analyse_design, "
            "build_panel, evaluate, enrich, meta_analyse or correlate; "
            f"this {type(result).__name__} holds no such analysis."
        )
    version = r.versions().get("R", "")
    check = _verdict([row for own in rows.values() for row in own], version, f"R ({version or 'not found'}), on {name}")
    verdict, against = check.headline
    failed, not_run = (check.table[check.table["verdict"] == each] for each in ("failed", "not run"))
    if check.passed and len(not_run):
        verdict = f"The check is incomplete: R did not recompute {not_run['analysis'].iloc[0]}. The rest agrees."
    first = [f"The first step that differs is {row.analysis}: {row.note}" for row in failed.head(1).itertuples()]
    ran = [step for step in steps if all(row.verdict != "not run" for row in rows[step.script])]
    headline = (verdict, *first, against, *Reproduction(ran, {}).account)
    return replace(check, passed=check.passed and not_run.empty, headline=headline)


def _verdict(rows: list[Row], r_version: str, against: str) -> Crosscheck:
    table = pd.DataFrame(rows, columns=Row._fields)
    table.insert(table.columns.get_loc("package"), "verdict", [row.verdict for row in rows])
    table.insert(table.columns.get_loc("note"), "r_version", r_version)
    counts = table["verdict"].value_counts()
    compared = (table["verdict"] == "passed") & (table["analysis"] != SAME_DATA)
    passed = bool(compared.any()) and "failed" not in counts
    verdict = "R agrees" if passed else "The check FAILED" if "failed" in counts else "Nothing was checked"
    tally = ", ".join(f"{counts.get(each, 0)} {each}" for each in ("passed", "failed", "not run"))
    noted = table[table["note"] != ""].groupby(["verdict", "note"], sort=False)["analysis"]
    notes = tuple(f"{each.capitalize()} ({', '.join(names.unique())}): {note}" for (each, note), names in noted)
    headline = f"{verdict}: {tally}.", f"metabostat against {against}."
    return Crosscheck(table, passed, headline, notes, {"reference": "r"} if r_version else {}, None, {})
