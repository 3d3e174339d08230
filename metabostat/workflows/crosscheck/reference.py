"""R's side of a cross-check: from a live R or from a colleague's file, and whether such a file is about these data."""

import shlex
import shutil
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from metabostat import r
from metabostat.core.arrays import Array
from metabostat.core.errors import InputError, listed
from metabostat.core.stored import StoredFormat
from metabostat.workflows.crosscheck.inputs import Inputs, as_read

FORMAT = StoredFormat("metabostat-reference", 1, "a metabostat reference file", 'Make one with "Rscript crosscheck.R".')
SCRIPTS = (
    *("crosscheck.R", "crosscheck_models.R", "crosscheck_outcomes.R", "crosscheck_formula.R"),
    *("battery.R", "penalized.R", "multinomial.R", "mixed.R", "ropls.R"),
)
CSV_ROUNDING = 1e-12
"""Fingerprints may differ by this share, since R and pandas can read the last digit of a number differently."""
_SETTINGS_OF = {
    "groups": ("n_components", "reference", "case", "scaling"),
    "classes": ("n_components", "scaling"),
    "quantity": ("n_components", "scaling"),
    "design": ("n_components",),
    "formula": ("formula", "factor"),
}

# R writes a list of one value as that value.
Texts = list[str] | str
Numbers = list[float] | float


class Sums(msgspec.Struct):
    """Weighted sums, which change with any value and with its place."""

    by_sample: Numbers
    by_feature: Numbers
    gaps: Numbers


class RecordedData(msgspec.Struct):
    """The data of one question, and what R chose for it. `fitted` names the features of a model per feature."""

    samples: Texts
    features: Texts
    labels: list[list[str | float]]
    fingerprint: Sums
    n_components: Annotated[float, msgspec.Meta(ge=1)]
    folds: list[int] | None = None
    fitted: Texts = []
    compared: Texts = []
    factors: Texts = []
    levels: list[Texts] = []

    def __post_init__(self) -> None:
        by_sample = [self.samples, self.fingerprint.by_sample, self.folds or self.samples, *self.labels]
        by_feature = [self.features, self.fingerprint.by_feature, self.fingerprint.gaps]
        if any(len(set(map(np.size, lists))) > 1 for lists in (by_sample, by_feature)):
            raise ValueError("Lists that go together differ in length")


class Answer(msgspec.Struct):
    """The quantities of one analysis, or the reason why R has none."""

    values: dict[str, object] | None = None
    not_run: str = "the file has none"


class Reference(msgspec.Struct):
    """What crosscheck.R gives. docs/stored-files.md describes the file."""

    versions: dict[str, str]
    data: dict[str, RecordedData]
    results: dict[str, Answer]
    settings: dict[str, Texts | int] = {}

    def __post_init__(self) -> None:
        if any(self.data[part].folds is None for part in self.data.keys() & {"groups", "classes", "quantity"}):
            raise ValueError("The folds are missing")


def run_r(inputs: Inputs) -> Reference:
    """R's results for these inputs, as its file would hold them."""

    def as_jsonlite(values: Array) -> object:
        return values.item() if values.shape == (1,) else values.tolist()

    found = r.run_script("crosscheck.R", "reference", inputs.table, inputs.sheet, asdict(inputs.settings))
    return msgspec.convert(msgspec.to_builtins(found, enc_hook=as_jsonlite), Reference, strict=False)


def write_inputs(inputs: Inputs, folder: Path) -> str:
    """Write the tables and scripts that a colleague needs, and return the command to run in that folder."""
    if taken := [
        name for name in ("intensities.csv", "samples.csv", "README.txt", *SCRIPTS) if (folder / name).exists()
    ]:
        raise InputError(f'"{folder}" already holds {listed(taken)}. Name a new folder.')
    if any(inputs.sheet.eq("NA").any()):
        raise InputError('R would read the label "NA" as a gap. Rename that level in the sample sheet.')
    folder.mkdir(parents=True, exist_ok=True)
    inputs.table.to_csv(folder / "intensities.csv", index_label="sample_id")
    inputs.sheet.to_csv(folder / "samples.csv", index_label="sample_id")
    for name in SCRIPTS:
        shutil.copyfile(r.script_path(name), folder / name)
    options = [
        f"--{name.replace('_', '-')}={value}"
        for name, values in (asdict(inputs.settings) | {"zeros": "measured"}).items()  # gaps are already empty
        for value in np.atleast_1d(values)
        if value is not None
    ]
    command = shlex.join(["Rscript", "crosscheck.R", "intensities.csv", "samples.csv", "reference.json", *options])
    (folder / "README.txt").write_text(
        'In R, run install.packages(c("jsonlite", "car", "pls", "penalized", "glmnet", "lmerTest", "emmeans")).\n'
        "ropls is used if it is installed.\n"
        f"Then run this command in this folder, and send back reference.json.\n\n{command}\n",
        encoding="utf-8",
    )
    return command


def mismatches(inputs: Inputs, part: str, content: Reference) -> Iterator[str]:
    """Each way in which a reference is about other data, or other settings, than this part of the inputs."""
    labels, recorded = inputs.parts[part], content.data[part]
    table = inputs.table.loc[labels.index]
    for kind, ours in (("samples", table.index), ("features", table.columns)):
        theirs = pd.Index(np.atleast_1d(getattr(recorded, kind)))
        if list(theirs) != list(ours):
            found = {"has": theirs.difference(ours), "lacks": ours.difference(theirs)}
            names = [f"it {verb} the {kind} {listed(which, 3)}" for verb, which in found.items() if len(which)]
            yield " and ".join(names) or f"its {kind} are not in sorted order"
            return
    if len(recorded.labels) != labels.shape[1]:
        yield f"it was not made for the columns {listed(labels.columns)}"
        return
    for (name, column), values in zip(labels.items(), recorded.labels, strict=True):
        if not _same_labels(column, values):
            yield f'its samples have other values of "{name}"'
    for name in _SETTINGS_OF[part]:
        setting = content.settings.get(name)
        if _all_as_read(setting) != _all_as_read(getattr(inputs.settings, name)):
            yield f"it was made with {name}={setting!r}"
    if changed := _changed_values(table, recorded.fingerprint):
        yield f"its intensities, or its treatment of zeros, differ in {changed}"


def _all_as_read(setting: ArrayLike | None) -> set[str]:
    return set() if setting is None else set(map(as_read, np.atleast_1d(setting)))


def _same_labels(ours: pd.Series, theirs: list[str | float]) -> bool:
    if ours.dtype.kind == "f":
        return np.allclose(ours, pd.to_numeric(theirs, errors="coerce"), rtol=CSV_ROUNDING, atol=0)
    return list(map(as_read, ours)) == list(map(as_read, theirs))


def _changed_values(table: pd.DataFrame, recorded: Sums) -> str:
    values = table.fillna(0).to_numpy()

    def differs(matrix: Array, sums: Numbers) -> Array:
        weights = 1 + np.arange(1, matrix.shape[1] + 1) / matrix.shape[1]
        return ~(np.abs(matrix @ weights - numbers(sums)) <= CSV_ROUNDING * (np.abs(matrix) @ weights))

    features = table.columns[differs(values.T, recorded.by_feature) | (table.isna().sum() != recorded.gaps).to_numpy()]
    found = {"features": features, "samples": table.index[differs(values, recorded.by_sample)]}
    return " and ".join(f"the {kind} {listed(names, 3)}" for kind, names in found.items() if len(names))


def numbers(values: object) -> Array:
    """Values from R or from JSON, where a gap is null, as floats."""
    return np.atleast_1d(np.array(values, dtype=float))
