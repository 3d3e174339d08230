"""The run record: what was called, on which files, with which software."""

import hashlib
import json
import platform
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from metabostat import __version__, r
from metabostat.core.errors import InputError, listed
from metabostat.core.paths import user_path
from metabostat.core.result import Result
from metabostat.core.study import Study
from metabostat.report.destination import RECORD, RECORD_FORMAT, checksum

FORMAT_VERSION = 2
FILE_SETTINGS = ("compounds", "reference_file")
_LIBRARIES = ("numpy", "scipy", "pandas", "scikit-learn", "statsmodels", "pingouin", "numba")
_FIELDS = {"call": str, "settings": dict, "study": dict, "inputs": list, "versions": dict, "outputs": dict}


def record_of(result: object, codings: pd.DataFrame | None = None) -> dict[str, Any]:
    """The record of a result, apart from the checksums of the files that are yet to be written.

    It reads `call` and `settings`, and `study`, `engines` and `cannot_repeat` where the result has them.
    """
    call = getattr(result, "call", "") if isinstance(result, Result) else ""
    if not call:
        result = None  # a table's columns would pass for attributes
    settings, objects = _as_json(getattr(result, "settings", {}))
    engines, study = dict(getattr(result, "engines", {})), getattr(result, "study", None)
    record: dict[str, Any] = {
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
    }
    if not isinstance(study, Study):
        reasons = record["cannot_repeat"] or ["What was saved does not say from which study it came. Keep your script."]
        return record | {"cannot_repeat": reasons}
    inputs = list(study.source.get("files", []))
    for name in FILE_SETTINGS:
        if settings.get(name) and (path := user_path(settings[name]).absolute()).is_file():
            settings[name] = str(path)
            inputs.append({"role": name, "path": str(path), "sha256": checksum(path)})
    described = {
        "format": study.source.get("format"),
        "read": study.source.get("arguments"),
        "simulator": study.source.get("simulator"),
        "shape": list(study.intensities.shape),
        "sha256": fingerprint(study),
    }
    reasons = [*record["cannot_repeat"], *_obstacles(described, settings, inputs, objects)]
    return record | {"study": described, "inputs": inputs, "cannot_repeat": reasons}


def _versions(*, uses_r: bool) -> dict[str, str]:
    """The software that the numbers depend on."""
    found = {"metabostat": __version__, "Python": platform.python_version()}
    found |= {name: metadata.version(name) for name in _LIBRARIES}
    return found | r.versions() if uses_r else found


def _as_json(settings: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The settings in JSON's types, and the objects that could only be described."""
    objects = []

    def plain(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        objects.append(type(value).__name__)
        return repr(value)

    return json.loads(json.dumps(settings, default=plain)), objects


def _obstacles(study: dict[str, Any], settings: dict[str, Any], inputs: list[dict], objects: list[str]) -> list[str]:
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


def read_record(path: Path) -> dict[str, Any]:
    """The record in this file or folder."""
    path = path / RECORD if path.is_dir() else path
    try:
        record = json.loads(path.read_bytes())
    except FileNotFoundError:
        raise InputError(f'There is no "{path}". Name a folder of results, or the {RECORD} in it.') from None
    except ValueError as error:
        raise InputError(f'"{path}" is not a run record, since it is not JSON: {error}.') from error
    if not isinstance(record, dict) or record.get("format") != RECORD_FORMAT:
        raise InputError(f'"{path}" is not a run record. Name the {RECORD} in a folder of results.')
    if (version := record.get("format_version")) not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f'"{path}" has format version {version}, and this metabostat reads versions up to {FORMAT_VERSION}. '
            "Install the version that the record names."
        )
    if damaged := [name for name, kind in _FIELDS.items() if not isinstance(record.get(name), kind)]:
        raise InputError(f'"{path}" is damaged: it lacks {listed(damaged)}. Use an unedited copy.')
    return record
