"""The run record: what was called, on which files, with which software."""

import hashlib
import json
import platform
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import NotRequired, TypedDict

import numpy as np
import pandas as pd

from metabostat import __version__, r
from metabostat.core.errors import listed
from metabostat.core.paths import checksum, user_path
from metabostat.core.result import Result
from metabostat.core.stored import StoredFormat
from metabostat.core.study import Study
from metabostat.report.destination import RECORD, RECORD_FORMAT

FORMAT_VERSION = 3
FILE_SETTINGS = ("compounds", "reference_file")
_LIBRARIES = ("numpy", "scipy", "pandas", "scikit-learn", "statsmodels", "numba")


class InputFile(TypedDict):
    role: str
    path: str
    sha256: str


class StudySource(TypedDict, total=False):
    """The arguments of `ms.read`, or a simulator's name. It is empty if the result has no study."""

    format: str | None
    read: dict | None
    simulator: str | None
    shape: list[int]
    sha256: str


class Record(TypedDict):
    """The contents of run.json, which docs/stored-files.md describes."""

    format: str
    format_version: int
    created: str
    call: str
    settings: dict
    codings: NotRequired[list[str] | None]
    study: StudySource
    other: NotRequired[StudySource]
    inputs: list[InputFile]
    engines: dict[str, str]
    versions: dict[str, str]
    cannot_repeat: list[str]
    outputs: dict[str, str]


def record_of(result: object, codings: pd.DataFrame | None = None) -> Record:
    """The record of a result, apart from the checksums of the files that are yet to be written.

    It reads `call` and `settings`, and `study`, `other`, `engines` and `cannot_repeat` where the result has them.
    """
    call = getattr(result, "call", "") if isinstance(result, Result) else ""
    if not call:
        result = None  # a table's columns would pass for attributes
    settings, objects = _as_json(getattr(result, "settings", {}))
    engines, study = dict(getattr(result, "engines", {})), getattr(result, "study", None)
    record: Record = {
        "format": RECORD_FORMAT,
        "format_version": FORMAT_VERSION,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "call": call,
        "settings": settings,
        "codings": None if codings is None else list(codings.columns),
        "study": {},
        "inputs": [],
        "engines": engines,
        "versions": _versions(uses_r="r" in engines.values()),
        "cannot_repeat": list(getattr(result, "cannot_repeat", ())),
        "outputs": {},
    }
    if "cohorts" in settings:
        files = [Path(file) for file in settings["cohorts"].values() if file and Path(file).is_file()]
        return record | {"inputs": [{"role": "cohort", "path": str(file), "sha256": checksum(file)} for file in files]}
    if not isinstance(study, Study):
        reasons = record["cannot_repeat"] or ["What was saved does not say from which study it came. Keep your script."]
        return record | {"cannot_repeat": reasons}
    inputs: list[InputFile] = list(study.source.get("files", []))
    for name in FILE_SETTINGS:
        if settings.get(name) and (path := user_path(settings[name]).absolute()).is_file():
            settings[name] = str(path)
            inputs.append({"role": name, "path": str(path), "sha256": checksum(path)})
    record["study"] = _source(study)
    reasons = [*record["cannot_repeat"], *_obstacles(record["study"], settings, inputs, objects)]
    if isinstance(other := getattr(result, "other", None), Study):
        record["other"] = _source(other)
        inputs += other.source.get("files", [])
        reasons += _obstacles(record["other"], settings, inputs, objects)
    return record | {"inputs": inputs, "cannot_repeat": list(dict.fromkeys(reasons))}


def _source(study: Study) -> StudySource:
    return {
        "format": study.source.get("format"),
        "read": study.source.get("arguments"),
        "simulator": study.source.get("simulator"),
        "shape": list(study.intensities.shape),
        "sha256": fingerprint(study),
    }


def _versions(*, uses_r: bool) -> dict[str, str]:
    """The software that the numbers depend on."""
    found = {"metabostat": __version__, "Python": platform.python_version()}
    found |= {name: metadata.version(name) for name in _LIBRARIES}
    return found | r.versions() if uses_r else found


def _as_json(settings: dict) -> tuple[dict, list[str]]:
    """The settings in JSON's types, and the objects that could only be described."""
    objects = []

    def plain(value: object) -> object:
        if isinstance(value, np.generic):
            return value.item()
        objects.append(type(value).__name__)
        return repr(value)

    return json.loads(json.dumps(settings, default=plain)), objects


def _obstacles(study: StudySource, settings: dict, inputs: list[InputFile], objects: list[str]) -> list[str]:
    """Why the run cannot be repeated from its record, if it cannot."""
    found = []
    if not study["read"] and not study["simulator"]:
        found.append("The study was built in memory. Write its tables to files and load them with ms.read.")
    elif "<DataFrame>" in (study["read"] or {}).values():
        found.append("A sheet was given to ms.read as a DataFrame. Give it as a file.")
    if objects:
        found.append(f"Some settings are Python objects ({listed(dict.fromkeys(objects))}). Keep your script.")
    roles = [each["role"] for each in inputs]
    found += [f"{name} was not given as a file." for name in FILE_SETTINGS if settings.get(name) and name not in roles]
    if settings.get("random_state", 0) is None:
        found.append("The run had no seed. Give random_state a number.")
    return found


def fingerprint(study: Study) -> str:
    """A checksum of the study as it was analysed, which shows changes made in memory after reading."""
    values = study.intensities.to_numpy()
    digest = hashlib.sha256(np.ascontiguousarray(np.where(np.isnan(values), np.nan, values)).data)
    for table in (study.samples, study.roles, study.features):
        digest.update(table.to_csv(lineterminator="\n").encode())
    orders = {
        name: str(list(column.cat.categories)) for name, column in study.samples.items() if column.dtype == "category"
    }
    digest.update(json.dumps([study.intensity_scale, study.zeros, study.batch, study.run_order, orders]).encode())
    return digest.hexdigest()


def read_record(path: Path) -> Record:
    """The record in this file or folder."""
    advice = f"Name a folder of results, or the {RECORD} in it."
    stored = StoredFormat(RECORD_FORMAT, FORMAT_VERSION, "a run record", advice, "format_version", json.loads)
    return stored.read(path / RECORD if path.is_dir() else path, Record)
