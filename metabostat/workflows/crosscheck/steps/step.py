"""The steps by which R recomputes a result: how they are saved, and how they are run."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd
import rdata

from metabostat import __version__, r
from metabostat.core.arrays import Array
from metabostat.core.errors import InputError
from metabostat.r.session import script_path

DATA_FILE = "reproduce.rds"
MOST_VALUES = 5_000_000
"""A larger table is not saved for R."""


@dataclass(frozen=True)
class RStep:
    """One section of reproduce.R.

    Attributes:
        script: The name of its file in r_scripts/reproduce, and of its data in reproduce.rds.
        title: What R recomputes; "" if the step only hands on its data.
        data: Numbers, text, arrays, and lists and dicts of those. Positions count from 1.
        given: What R does not recompute.
        packages: The R packages that it calls.
        sources: The files of r_scripts that it reads.
        not_run: Why R is not asked, if it is not.
    """

    script: str
    title: str
    data: Mapping[str, object] = field(default_factory=dict)
    given: Sequence[str] = ()
    packages: Sequence[str] = ()
    sources: Sequence[str] = ()
    not_run: str = ""

    @property
    def outline(self) -> dict[str, str | Array]:
        """What a cross-check of a saved folder needs to know of it."""
        texts = {"script": self.script, "title": self.title, "not_run": self.not_run}
        return texts | {"given": as_text(self.given), "packages": as_text(self.packages)}


@dataclass(frozen=True)
class Reproduction:
    """The steps of a result, in order, and the tables that they are compared with, under their saved names."""

    steps: Sequence[RStep]
    tables: Mapping[str, pd.DataFrame]

    @property
    def runnable(self) -> list[RStep]:
        return [step for step in self.steps if not step.not_run]

    @property
    def account(self) -> list[str]:
        """What R recomputes, what it takes as given, and what it leaves."""
        parts = {
            "R recomputes": [step.title for step in self.runnable if step.title],
            "R takes as given": [each for step in self.runnable for each in step.given],
        }
        sentences = [f"{opening}: {'; '.join(dict.fromkeys(items))}." for opening, items in parts.items() if items]
        return [*sentences, *(f"Not run ({step.title}): {step.not_run}" for step in self.steps if step.not_run)]

    def write_data(self, folder: Path) -> None:
        """Every name that a user chose is in this file, and none is in a script."""
        about = {
            "version": __version__,
            "account": as_text(self.account),
            "steps": [each.outline for each in self.steps],
        }
        data = {step.script: dict(step.data) for step in self.runnable}
        rdata.write_rds(folder / DATA_FILE, about | data, compression=None)

    def write(self, folder: Path, sheets: Mapping[str, pd.DataFrame]) -> None:
        """Write reproduce.R, its data, and the scripts that it reads. `sheets` are the tables saved with it."""
        whole = replace(self, steps=[*self.steps, _unchanged({name: sheets[name] for name in self.tables})])
        whole.write_data(folder)
        names = ["opening", "comparing", *(step.script for step in whole.runnable), "closing"]
        sections = [script_path(f"reproduce/{name}.R").read_text("utf-8") for name in names]
        (folder / "reproduce.R").write_text("\n".join(sections), encoding="utf-8")
        for name in {name for step in self.runnable for name in step.sources}:
            (folder / name).write_bytes(script_path(name).read_bytes())


def _unchanged(tables: Mapping[str, pd.DataFrame]) -> RStep:
    """The sorted numbers of each column, by which an edit shows even where R has nothing to recompute."""
    stored = []
    for name, table in tables.items():
        numbers = table.select_dtypes("number")
        numbers = numbers.loc[:, ~numbers.columns.duplicated(keep=False) & ~numbers.columns.isin(table.index.names)]
        each = [np.sort(column.dropna().to_numpy(dtype=float)) for _, column in numbers.items()]
        stored.append({"name": name, "columns": as_text(numbers.columns), "sorted": each})
    return RStep("unchanged", "", {"tables": stored})


def as_text(labels: Sequence[object] | pd.Index | pd.Series | Array) -> Array:
    """What becomes a character vector in R."""
    return np.array([str(label) for label in labels], dtype=object)


def from_one(positions: Array | Sequence[int]) -> Array:
    """Positions as R counts them."""
    return np.asarray(positions, dtype=int) + 1


class Row(NamedTuple):
    """One quantity of one analysis, in the check of a study or of a result. It has no difference if it was not run."""

    analysis: str
    quantity: str = "all"
    difference: float = np.nan
    tolerance: float = np.nan
    measure: str = ""
    package: str = ""
    note: str = ""

    @property
    def verdict(self) -> str:
        if np.isnan(self.difference):
            return "not run"
        return "passed" if self.difference <= self.tolerance else "failed"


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
            measure, quantity = "of the logarithm" if check.is_p else "relative", f"{check.table}: {check.column}"
            row = Row(check.step, quantity, check.difference, check.tolerance, measure, package)
            where = f'"{check.column}" differs most at "{check.at}".'
            yield row if row.verdict == "passed" else row._replace(note=where)
    if reason:
        yield Row(step.title or "the preparation", package=package, note=reason)
