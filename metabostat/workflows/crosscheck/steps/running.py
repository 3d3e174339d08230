"""Have R recompute a result, or a folder of saved results, by the steps of its reproduce.R."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd
import rdata

from metabostat import __version__, r
from metabostat.core.arrays import Array
from metabostat.core.errors import InputError
from metabostat.workflows.crosscheck.steps.step import DATA_FILE, Reproduction, RStep, as_text


class Row(NamedTuple):
    """One quantity of one analysis."""

    analysis: str
    quantity: str = "all"
    difference: float = np.nan
    tolerance: float = np.nan
    measure: str = ""
    verdict: str = "not run"
    package: str = ""
    note: str = ""


def check_result(reproduction: Reproduction) -> dict[str, list[Row]]:
    """The rows of each step, by its script."""
    tables = {name: _columns(table) for name, table in reproduction.tables.items()}
    with TemporaryDirectory() as folder:
        reproduction.write_data(Path(folder))
        return check_folder(Path(folder), reproduction.steps, tables)


def _columns(table: pd.DataFrame) -> dict[str, Array]:
    """Its row labels and then its numbers, as in the saved file."""
    labels = {f"({level})": as_text(table.index.get_level_values(level)) for level in range(table.index.nlevels)}
    numbers = table.select_dtypes(["number", "bool"])
    return labels | {str(name): column.to_numpy(dtype=float, na_value=np.nan) for name, column in numbers.items()}


def saved_steps(folder: Path) -> list[RStep]:
    """The steps that `save` wrote in a folder, without their data."""
    if not (folder / DATA_FILE).is_file():
        raise InputError(f'"{folder}" has no {DATA_FILE}. Give a result, or the folder that `save` made of one.')
    try:
        saved = rdata.read_rds(folder / DATA_FILE, constructor_dict={})
        version, steps = str(saved["version"][0]), [RStep(**_fields(each)) for each in saved["steps"]]
    except (OSError, ValueError, KeyError, TypeError, NotImplementedError) as error:
        raise InputError(
            f'"{folder / DATA_FILE}" is damaged, or is not metabostat\'s. Save the result again.'
        ) from error
    if version != __version__:
        raise InputError(f'"{folder}" was saved by metabostat {version}. Run its own script: Rscript reproduce.R')
    return steps


def _fields(stored: Mapping[str, Array]) -> dict:
    return {
        name: list(map(str, texts)) if name in ("given", "packages") else str(texts[0])
        for name, texts in stored.items()
    }


def check_folder(
    folder: Path, steps: Sequence[RStep], tables: Mapping[str, object] | None = None
) -> dict[str, list[Row]]:
    """Run the steps on the folder's data. Without `tables`, they are compared with the files in it."""
    reasons = {step.script: step.not_run or _what_is_missing(step) for step in steps}
    scripts = as_text([script for script, reason in reasons.items() if not reason])
    found = r.run_script("crosscheck_result.R", "run_steps", str(folder), scripts, tables) if len(scripts) else {}
    return {step.script: list(_rows(step, found.get(step.script), reasons[step.script])) for step in steps}


def _what_is_missing(step: RStep) -> str:
    try:
        for package in (None, *step.packages):
            r.require(package)
    except r.RUnavailableError as error:
        return str(error)
    return ""


def _rows(step: RStep, found: Mapping[str, Array] | None, reason: str) -> Iterator[Row]:
    package = ", ".join(step.packages) or "stats"
    if found is not None:
        reason = f"R failed: {found['error'][0]}" if found["error"][0] else ""
        for check in pd.DataFrame({name: each for name, each in found.items() if name != "error"}).itertuples():
            agrees = check.difference <= check.tolerance
            measure = "of the logarithm" if check.is_p else "relative"
            verdict, note = ("passed", "") if agrees else ("failed", f'"{check.column}" differs most at "{check.at}".')
            quantity = f"{check.table}: {check.column}"
            yield Row(check.step, quantity, check.difference, check.tolerance, measure, verdict, package, note)
    if reason:
        yield Row(step.title or "the preparation", package=package, note=reason)
