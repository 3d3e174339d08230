"""Repeat a run from its record, and say how its tables differ from the original's."""

import inspect
import warnings
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd

import metabostat as ms
from metabostat.core.errors import InputError, MetabostatWarning, check_choice, listed
from metabostat.core.paths import Location, checksum, user_path
from metabostat.core.result import Result
from metabostat.core.study import Study
from metabostat.datasets.two_groups import SIMULATED
from metabostat.report.destination import check_destination
from metabostat.report.migration import upgraded
from metabostat.report.record import (
    FILE_SETTINGS,
    FORMAT_VERSION,
    InputFile,
    Record,
    StudySource,
    fingerprint,
    read_record,
)

Value = TypeVar("Value")
_ABSOLUTE = 1e-12
_RELATIVE = 1e-6
"""Another machine or version of a library moves a number by less than this."""
_GO_ON = "To run on them as they are now, give allow_changed=True (--allow-changed on the command line)."


@dataclass(frozen=True, repr=False)
class Repetition:
    """A repeated run, beside the original.

    Attributes:
        result: The new result.
        folder: Where it was saved.
        differing: The tables whose files are not byte for byte those of the original.
        changes: How the inputs, arguments, software and engines differ from the record.
        details: How each of those tables differs, if the original's file still lies beside its record.
    """

    result: Result
    folder: Path
    differing: tuple[str, ...]
    changes: tuple[str, ...]
    details: dict[str, str]

    @property
    def identical(self) -> bool:
        """Whether every table came out as recorded."""
        return not self.differing

    def __repr__(self) -> str:
        if self.identical:
            return "\n".join([*self.changes, "Every table is identical to the recorded run."])
        tables = (f"- {name}: {self.details[name]}" if name in self.details else f"- {name}" for name in self.differing)
        return "\n".join([*self.changes, "These tables differ from the recorded run:", *tables])


def repeat(
    record: Location,
    folder: Location,
    *,
    inputs: Location | None = None,
    allow_changed: bool = False,
    n_jobs: int | None = None,
) -> Repetition:
    """Run a saved analysis again, save it, and compare its tables with the original's.

    Args:
        record: A folder of results, or its run.json.
        folder: Where to save the new results.
        inputs: The folder that now holds the input files, if they have moved.
        allow_changed: Go on although the inputs differ from the record.
        n_jobs: Workers; left out, every core. It changes no result.

    Returns:
        The new result and its folder, with what differs from the original.

    Raises:
        InputError: If the inputs have changed or are gone, or the record cannot repeat its run. The message says why.

    Examples:
        >>> import metabostat as ms
        >>> ms.datasets.simulate_study(n_features=20).intensities.to_csv("peaks.csv")
        >>> first = ms.save(ms.inspect(ms.read("peaks.csv")), "first")
        >>> ms.repeat(first, "second").identical
        True
    """
    location = user_path(record)
    old = read_record(location)
    if reasons := old["cannot_repeat"]:
        raise InputError(f"This run cannot be repeated from its record. {' '.join(reasons)}")
    workflow = _workflow(old["call"])
    check_destination(folder)
    old, migrated = upgraded(old, workflow)
    places = {each["path"]: _find(each, inputs) for each in old["inputs"]}
    changes = _changed_files(old, places, allow_changed=allow_changed)
    codings = None
    if workflow is ms.meta_analyse:
        cohorts = {name: places[file] for name, file in old["settings"]["cohorts"].items()}
        settings: dict = old["settings"] | {"cohorts": cohorts}
        result: Result = ms.meta_analyse(**settings)
    else:
        study, changes = _checked_study(old, changes, inputs, allow_changed=allow_changed)
        settings = _arguments(old["settings"], places) | {"n_jobs": n_jobs}
        if "other" in old:
            second = old | {"study": old["other"]}
            settings["other"], changes = _checked_study(second, changes, inputs, allow_changed=allow_changed)
        result = call_with(workflow, study, settings)
        if old.get("codings"):
            codings = call_with(ms.compare_codings, study, settings | {"codings": old["codings"]})
    if changes:
        warnings.warn(changes[0], MetabostatWarning, stacklevel=2)

    before = _tables_beside(location if location.is_dir() else location.parent, old)  # saving may replace them
    saved = ms.save(result, folder, codings=codings)
    new = read_record(saved)
    after = _tables_beside(saved, new)
    tables = sorted(name for name in old["outputs"] | new["outputs"] if name.startswith("tables/"))
    differing = tuple(name for name in tables if old["outputs"].get(name) != new["outputs"].get(name))
    known = (name for name in differing if name in before or name not in old["outputs"] or name not in after)
    details = {name: describe_difference(before.get(name), after.get(name)) for name in known}
    return Repetition(result, saved, differing, (*migrated, *changes, *_software_changes(old, new)), details)


def _changed_files(record: Record, places: dict[str, Path], *, allow_changed: bool) -> list[str]:
    changed = [places[each["path"]] for each in record["inputs"] if checksum(places[each["path"]]) != each["sha256"]]
    changes = [f"These input files have changed since the run: {listed(dict.fromkeys(changed))}."] if changed else []
    if changes and not allow_changed:
        raise InputError(f"{changes[0]} {_GO_ON}")
    return changes


def _checked_study(
    record: Record, changes: list[str], inputs: Location | None, *, allow_changed: bool
) -> tuple[Study, list[str]]:
    """The study as it loads now; and those changes of its files, or else how it differs from what was analysed."""
    study = _study(record["study"], inputs)
    if not changes and record["format_version"] == 1:
        study = _on_recorded_scale(study, record["study"])
    if not changes and fingerprint(study) != record["study"].get("sha256"):
        changes.append(
            "The data are not those that were analysed, although no input file has changed: the study was altered "
            "in memory after loading, or this software loads it differently."
        )
        if not allow_changed and record["format_version"] == FORMAT_VERSION:  # older ones had other readers
            raise InputError(f"{changes[0]} {_GO_ON}")
    return study, changes


def _on_recorded_scale(study: Study, recorded: StudySource) -> Study:
    """Version 1 kept the scale that it had judged, "raw" or "unknown", only in the study's checksum."""
    for scale in ("raw", "unknown"):
        rescaled = copy(study)
        rescaled.intensity_scale = scale
        if scale != study.intensity_scale and fingerprint(rescaled) == recorded.get("sha256"):
            return rescaled
    return study


def _tables_beside(folder: Path, record: Record) -> dict[str, bytes]:
    """The record's CSV files that are in its folder, unchanged."""
    found = {f"tables/{path.name}": path for path in folder.glob("tables/*.csv")}
    return {name: path.read_bytes() for name, path in found.items() if record["outputs"].get(name) == checksum(path)}


def _workflow(call: str) -> Callable[..., Result]:
    """The public function of this name, if it is one that analyses a study or pools cohorts."""
    function = getattr(ms, call, None)
    if not inspect.isfunction(function) or list(inspect.signature(function).parameters)[:1] not in (
        ["study"],
        ["cohorts"],
    ):
        raise InputError(f'The record names the call "{call}", which is not an analysis of a study.')
    return function


def call_with(function: Callable[..., Value], study: Study, settings: dict) -> Value:
    """Call a workflow with those of the settings that it takes."""
    known = inspect.signature(function).parameters
    return function(study, **{name: value for name, value in settings.items() if name in known})


def simulated(simulator: str) -> Study:
    """A default study of `ms.datasets`, marked so that a record can make it again."""
    check_choice("simulator", simulator, ms.datasets.__all__)
    study: Study = getattr(ms.datasets, simulator)()
    study.source, study.notes = {"format": "simulated", "simulator": simulator}, (SIMULATED,)
    return study


def _moved(path: str, inputs: Location | None) -> Path:
    """Where a recorded file is now. The record may come from another operating system."""
    return Path(path) if inputs is None else user_path(inputs) / path.replace("\\", "/").rpartition("/")[2]


def _find(recorded: InputFile, inputs: Location | None) -> Path:
    path = _moved(recorded["path"], inputs)
    if inputs is not None and recorded["role"] == "cohort" and Path(recorded["path"]).parent.name == "tables":
        path = user_path(inputs).joinpath(*Path(recorded["path"]).parts[-3:])  # in its folder of results
    if not path.is_file():
        raise InputError(
            f'The input "{path}" ({recorded["role"]}) is not there. If the files have moved, name their folder with '
            "inputs= (--inputs on the command line)."
        )
    return path


def _study(recorded: StudySource, inputs: Location | None) -> Study:
    if simulator := recorded.get("simulator"):
        return simulated(simulator)
    arguments = dict(recorded.get("read") or {})
    for name in ("path", "samples", "features"):
        if arguments.get(name):
            arguments[name] = _moved(arguments[name], inputs)
    return ms.read(**arguments)


def _arguments(settings: dict, places: dict[str, Path]) -> dict:
    """The recorded settings, with the objects and files that they stand for."""
    builders = {"recipe": ms.Recipe, "other_recipe": ms.Recipe, "lasso": ms.LassoLogistic}
    built = {name: build(**settings[name]) for name, build in builders.items() if settings.get(name) is not None}
    if isinstance(settings.get("outcome"), dict):
        built["outcome"] = ms.Survival(**settings["outcome"])
    files = {name: places[settings[name]] for name in FILE_SETTINGS if settings.get(name)}
    return settings | built | files


def _software_changes(old: Record, new: Record) -> list[str]:
    compared = [("", old["versions"], new["versions"]), ("'s engine", old["engines"], new["engines"])]
    return [
        f"{name}{words} was {value}, and is now {after.get(name, 'not used')}."
        for words, before, after in compared
        for name, value in before.items()
        if after.get(name) != value
    ]


def describe_difference(before: bytes | None, after: bytes | None) -> str:
    """How two CSV files differ. Columns are matched by name, and rows by their label if it is unique."""
    if before is None or after is None:
        return "no longer written" if after is None else "new"
    old, new = (_table(content) for content in (before, after))
    if old.index.is_unique and set(old.index) == set(new.index) and len(old) == len(new):
        new = new.loc[old.index]
    if not old.index.equals(new.index):
        return f"other rows ({len(old)} before, and {len(new)} now)"
    shared = old.columns.intersection(new.columns, sort=False)
    changed = [name for name in shared if not _agree(old[name], new[name])]
    parts = [f"other values in {listed(changed)}" if changed else "the same values, to six digits"]
    for word, names in (("new", new.columns.difference(shared)), ("dropped", old.columns.difference(shared))):
        if len(names):
            parts.append(f"{word} columns {listed(names, 4)}")
    return "; ".join(parts)


def _table(content: bytes) -> pd.DataFrame:
    if not content.decode("utf-8-sig").strip():
        return pd.DataFrame()
    return pd.read_csv(BytesIO(content), index_col=0, dtype=str, keep_default_na=False)


def _agree(old: pd.Series, new: pd.Series) -> bool:
    before, after = (pd.to_numeric(column, errors="coerce").to_numpy(dtype=float) for column in (old, new))
    return bool(((old.to_numpy() == new.to_numpy()) | np.isclose(before, after, _RELATIVE, _ABSOLUTE)).all())
