"""What both engines get in the check of a study, and R's answer: from a live R, or from a colleague's file."""

import shlex
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from metabostat import r
from metabostat.core.arrays import Array
from metabostat.core.errors import InputError, check_choice, check_count, listed
from metabostat.core.factors import Names, Ordinals, factor_names, find_factorial
from metabostat.core.groups import find_groups, text_column
from metabostat.core.sheet import level_text
from metabostat.core.stored import StoredFormat
from metabostat.core.study import Study, require_study
from metabostat.featurewise.formula import functions
from metabostat.featurewise.formula.frame import read_frame, sample_sheet
from metabostat.featurewise.formula.parsing import parse, sides
from metabostat.featurewise.formula.variables import Variable
from metabostat.preprocess import Recipe, prepare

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


@dataclass(frozen=True)
class Settings:
    """The options of crosscheck.R."""

    group: str | None = None
    reference: object = None
    case: object = None
    subject: str | None = None
    categorical: Names = None
    ordinal: Ordinals = None
    scaling: str | None = None
    n_components: int | None = None
    outcome: str | None = None
    formula: str | None = None
    intensity_scale: str | None = None
    factor: Names = None

    @property
    def asks_something(self) -> bool:
        return bool(self.group or self.categorical or self.ordinal or self.outcome or self.formula)

    def completed_from(self, recorded: Mapping, study: Study) -> "Settings":
        """These settings, with those left out taken from a reference file where the study has what they name."""
        names = ["scaling", "n_components", "intensity_scale"]
        if not self.asks_something:
            names += ["group", "categorical", "ordinal", "outcome", "formula"]
        if recorded.get("subject") in study.samples:
            names.append("subject")
        settings = replace(self, **{name: recorded.get(name) for name in names if getattr(self, name) is None})
        if settings.group is None or self.reference is not None or self.case is not None:
            return settings
        levels = {as_read(level): level for level in text_column(study, settings.group, "group")}
        return replace(settings, **{key: levels.get(as_read(recorded.get(key))) for key in ("reference", "case")})


def as_read(label: object) -> str:
    """R keeps "1.0" and "TRUE" as written, where the sheet here may hold the number 1 and the value True."""
    try:
        return level_text(float(str(label)))
    except ValueError:
        return str(label).title() if str(label).lower() in ("true", "false") else str(label)


@dataclass(frozen=True)
class Inputs:
    """The tables that both engines get.

    Attributes:
        table: Observed intensities, NaN for gaps, with samples and features in sorted order.
        sheet: Groups, subjects and categorical levels as text; quantities and ordinal levels as numbers.
        parts: For "groups" (two), "classes" (several), "quantity", "design" and "formula", the labels of the samples
            that take part.
        settings: With every default filled in.
    """

    table: pd.DataFrame
    sheet: pd.DataFrame
    parts: dict[str, pd.DataFrame]
    settings: Settings

    @property
    def paired(self) -> bool:
        """Whether any subject was measured in both groups."""
        if "groups" not in self.parts or self.settings.subject is None:
            return False
        return bool(self.parts["groups"].groupby(self.settings.subject)[self.settings.group].nunique().max() > 1)


def select(study: Study, settings: Settings, recipe: Recipe | None) -> Inputs:
    """Resolve the settings against a study."""
    require_study(study)
    if not settings.asks_something:
        raise InputError("Name what to check: group=, outcome=, formula=, or a design with categorical= and ordinal=.")
    settings = replace(
        settings,
        subject=settings.subject or None,
        scaling=settings.scaling or "uv",
        n_components=3 if settings.n_components is None else settings.n_components,
        intensity_scale=settings.intensity_scale or study.intensity_scale,
    )
    check_choice("scaling", settings.scaling, ("uv", "pareto", "center"))
    check_count("n_components", settings.n_components, 1)
    if recipe is not None:
        study = prepare(study, recipe).study
    parts = {}
    if settings.group is not None:
        groups = find_groups(study, settings.group, settings.reference, settings.case, allow_many=True)
        labels = _with_subjects(groups.labels.rename(settings.group), study, settings.subject)
        if len(groups.levels) == 2:
            parts["groups"], settings = labels, replace(settings, reference=groups.reference, case=groups.case)
        else:
            parts["classes"], settings = labels, replace(settings, reference=None)
    if settings.outcome is not None:
        parts["quantity"] = _with_subjects(_quantity(study, settings.outcome), study, settings.subject)
    if settings.categorical or settings.ordinal:
        plain, spacings = factor_names(settings.categorical, settings.ordinal)
        parts["design"] = _design_labels(study, plain, spacings)
        settings = replace(settings, categorical=plain, ordinal=list(spacings))
    if settings.formula is not None:
        formula, parts["formula"], factors = _formula_columns(study, settings.formula)
        settings = replace(settings, formula=formula, factor=factors)
    sheet = _one_sheet(list(parts.values()))
    table = study.observed.loc[sheet.index, sorted(study.intensities.columns)]
    return Inputs(table, sheet, parts, settings)


def _one_sheet(parts: list[pd.DataFrame]) -> pd.DataFrame:
    columns: dict[str, pd.Series] = {}
    for name, column in (each for part in parts for each in part.items()):
        known = columns.get(name, column)
        shared = known.index.intersection(column.index)
        if not known[shared].astype(object).equals(column[shared].astype(object)):
            raise InputError(f'"{name}" is read in two ways by these checks. Make each check in a call of its own.')
        columns[name] = known.combine_first(column)
    return pd.DataFrame(columns).sort_index()


def _with_subjects(labels: pd.Series, study: Study, subject: str | None) -> pd.DataFrame:
    if subject is None:
        return labels.to_frame()
    subjects = text_column(study, subject, "subject").reindex(labels.index)
    if subjects.isna().any():
        raise InputError(f'The samples {listed(labels.index[subjects.isna()])} have no "{subject}". Fill it in.')
    return pd.DataFrame({labels.name: labels, subject: subjects})


def _quantity(study: Study, name: str) -> pd.Series:
    numbers = pd.to_numeric(text_column(study, name, "outcome"), errors="coerce").astype(float)
    if not np.isfinite(numbers).all() or numbers.nunique() < 2:
        raise InputError(f'The outcome "{name}" must hold numbers that differ. Give a column of groups as group=.')
    return numbers.rename(name)


def _formula_columns(study: Study, text: str) -> tuple[str, pd.DataFrame, list[str]]:
    """The formula for R, its columns as floats or text, and those that R must be told are factors.

    R evaluates the formula, so it is handed on only after the native engine has, which knows a fixed set of calls.
    """
    formula = parse(text)
    frame = read_frame(sample_sheet(study, study.sample_ids), formula, study.batches)
    sheet = sample_sheet(study, frame.ids)
    variables = [*frame.variables.values(), *(Variable.of(name, sheet) for name in formula.grouping_variables)]
    columns = {name: column[frame.ids] for each in variables for name, column in each.expression.sheet.items()}
    coded = {each.columns[0] for each in frame.variables.values() if each.is_factor and each.is_column}
    factors = sorted(name for name, column in columns.items() if name in coded or column.dtype.kind != "f")
    columns |= {name: functions.as_text(columns[name]) for name in factors}
    return sides(text)[1], pd.DataFrame(columns).sort_index(axis=1), factors


def _design_labels(study: Study, plain: list[str], spacings: dict) -> pd.DataFrame:
    labels = pd.DataFrame({name: text_column(study, name, "factor") for name in [*plain, *spacings]})
    labels = labels.dropna().sort_index()
    for factor in find_factorial(study.samples.loc[labels.index], plain, spacings).factors:
        if factor.positions is not None:
            labels[factor.name] = labels[factor.name].map(dict(zip(factor.levels, factor.positions, strict=True)))
    return labels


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
