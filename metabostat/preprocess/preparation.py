"""Run the steps of a recipe that learn nothing from biological samples."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from metabostat.core.arrays import Array
from metabostat.core.errors import InputError, listed
from metabostat.core.sheet import require_column
from metabostat.core.study import DECLARE_SCALE, Study, require_study
from metabostat.preprocess import drift, qc
from metabostat.preprocess.ledger import join_ledgers, ledger_rows, require_features
from metabostat.preprocess.normalise import divide, require_positive, require_scale, to_raw
from metabostat.preprocess.recipe import Recipe

_QUALITY = ["qc_presence", "correction", "qc_cv_before", "qc_cv", "qc_sd", "qc_median", "blank_mean"]
_WILD_FEATURES = 5000
"""Wild QC injections are judged on at most about this many features."""


@dataclass(frozen=True, repr=False)
class Prepared:
    """A study after the steps that run once.

    Attributes:
        study: The biological samples and the features that are left, corrected, with gaps as NaN.
        qc: The QC injections, in order of ID, for the same features, each corrected without its own value.
        quality: For every feature, dropped or not: its presence in the QCs, the correction chosen, and its
            QC CV before correction and, on held-out QCs, after it.
        ledger: Each dropped feature or sample, with the rule and the value that dropped it.
        notes: What was skipped or decided, in sentences.
        recipe: The settings.
        correction: "drift", "batch" or None: the correction that ran.
        transform: "log", "glog" or None: what the recipe's transform comes to for this study.
        wild_qcs: The QC injections that are far from their neighbours, with their median fold difference.
        decisions: What the defaults did to the data, each with the argument that undoes it.
        zeros: What a zero meant in the table as measured.
        typical_standard: The size of the internal standard that leaves an injection unchanged.
        typical_factor: The value of the sample factor that leaves a sample unchanged.
    """

    study: Study
    qc: pd.DataFrame
    quality: pd.DataFrame
    ledger: pd.DataFrame
    notes: tuple[str, ...]
    recipe: Recipe
    correction: str | None
    transform: str | None
    wild_qcs: pd.Series
    decisions: tuple[str, ...]
    zeros: str
    typical_standard: float
    typical_factor: float

    def __repr__(self) -> str:
        counts = self.ledger.groupby(["kind", "rule"], sort=False).size()
        dropped = [f"Dropped by {rule}: {count} {kind}{'s' * (count != 1)}" for (kind, rule), count in counts.items()]
        n_samples, n_features = self.study.intensities.shape
        return "\n".join([f"Prepared: {n_samples} samples × {n_features} features", *dropped, *self.notes])


def prepare(study: Study, recipe: Recipe | None = None) -> Prepared:
    """Apply exclusions, internal standards, drift and batch correction, the QC filters and the sample factor.

    The recipe's other steps learn from biological samples; the workflows refit those in each training fold.
    """
    require_study(study)
    recipe = Recipe.for_workflow(recipe, "auto", "auto")
    work = _Work(study, recipe)
    work.exclude()
    work.filter_on_qc_presence()
    work.load()
    work.correct_and_filter_on_cv()
    return work.finish()


def standard_sizes(standards: pd.DataFrame, scale: str) -> pd.Series:
    """The geometric mean of each injection's internal standards."""
    require_scale(scale, "Dividing by an internal standard")
    sizes = pd.Series(np.exp(qc.natural_log(standards.to_numpy(), scale).mean(axis=1)), standards.index)
    require_positive(sizes, f"The internal standard {listed(standards.columns)}")
    return sizes


def factor_sizes(sheet: pd.DataFrame, column: str) -> pd.Series:
    """Each sample's value of the sample factor."""
    sizes = pd.to_numeric(require_column(sheet, column, "sample factor"), errors="coerce").astype(float)
    require_positive(sizes, f'The sample factor "{column}"')
    return sizes


def _keep_columns(values: Array, keep: Array) -> Array:
    """These columns, moved up in place where a copy would be large."""
    if keep.mean() < 0.25:
        return values[:, keep]
    for row in values:
        row[: keep.sum()] = row[keep]
    return values[:, : keep.sum()]


class _Work:
    """The state that passes from one step to the next. The table is copied once, after the cheap filters."""

    def __init__(self, study: Study, recipe: Recipe) -> None:
        self.study, self.recipe, self.scale = study, recipe, study.intensity_scale
        # Samples first, so that they can be handed on without a copy; the rest by ID, so that order cannot matter.
        ids, is_sample = study.intensities.index, study.roles == "sample"
        self.ids = ids[is_sample].append(ids[~is_sample].sort_values())
        self.names = study.intensities.columns
        self.quality = pd.DataFrame(np.nan, self.names, _QUALITY).astype({"correction": object})
        self.dropped: list[pd.DataFrame] = []
        self.notes: list[str] = []
        self.correction: str | None = None
        self.typical_standard = self.typical_factor = 1.0
        self.wild = pd.Series(dtype=float, name="fold_difference")

    def _with_role(self, role: str) -> Array:
        return (self.study.roles[self.ids] == role).to_numpy()

    def _observed(self, ids: pd.Index, names: pd.Index) -> Array:
        table = self.study.intensities
        values = table.to_numpy()[np.ix_(table.index.get_indexer(ids), table.columns.get_indexer(names))]
        if self.study.zeros == "absent":
            values[values == 0] = np.nan
        return values

    def _drop_features(self, fails: Array, rule: str, values: Array | None = None, limit: float | None = None) -> None:
        value = np.nan if values is None else values[fails]
        self.dropped.append(ledger_rows("feature", self.names[fails], rule, value, limit))
        self.names = self.names[~fails]
        require_features(len(self.names), join_ledgers(*self.dropped))

    def exclude(self) -> None:
        recipe = self.recipe
        for option in ("exclude_samples", "exclude_features", "internal_standard"):
            known = self.ids if option == "exclude_samples" else self.names
            if unknown := [name for name in getattr(recipe, option) if name not in known]:
                raise InputError(f"{option} names {listed(unknown)}, which the study does not have.")
        self.dropped.append(ledger_rows("sample", set(recipe.exclude_samples), "excluded by name"))
        self.ids = self.ids.drop(list(recipe.exclude_samples))
        self._drop_features(self.names.isin(recipe.exclude_features), "excluded by name")
        self._drop_features(self.names.isin(recipe.internal_standard), "internal standard")
        if len(blanks := self.ids[self._with_role("blank")]):
            raw = to_raw(self._observed(blanks, self.names), self.scale)
            self.quality.loc[self.names, "blank_mean"] = np.nan_to_num(raw).mean(axis=0)
            self.ids = self.ids.drop(blanks)
            if recipe.min_blank_ratio is None:
                self.notes.append(f"The {len(blanks)} blanks were not used; min_blank_ratio filters on them.")
        if recipe.min_blank_ratio is not None:
            require_scale(self.scale, "The blank filter")
            if not len(blanks):
                raise InputError("min_blank_ratio needs blank injections, and there are none. Name them with blanks=.")

    def filter_on_qc_presence(self) -> None:
        qcs = self.ids[self._with_role("qc")]
        if not len(qcs):
            self.notes.append("The study has no QCs, so the QC filters and drift correction were skipped.")
            return
        presence = (~np.isnan(self._observed(qcs, self.names))).mean(axis=0)
        self.quality.loc[self.names, "qc_presence"] = presence
        if (limit := self.recipe.min_qc_presence) is not None:
            self._drop_features(presence < limit, "QC presence", presence, limit)

    def load(self) -> None:
        self.values = self._observed(self.ids, self.names)
        if (empty := np.isnan(self.values).all(axis=1)).any():
            self.dropped.append(ledger_rows("sample", self.ids[empty], "no observed value"))
            self.notes.append(f"Left out for having no observed value: {listed(sorted(self.ids[empty]))}.")
            self.ids, self.values = self.ids[~empty], self.values[~empty]
        if not self._with_role("sample").any():
            raise InputError("No biological sample is left: every injection is a QC, a blank, empty or excluded.")
        if self.recipe.internal_standard:
            names = pd.Index(self.recipe.internal_standard)
            size = standard_sizes(pd.DataFrame(self._observed(self.ids, names), self.ids, names), self.scale)
            # The QCs' (or else the samples') typical size keeps the values comparable with the blanks.
            self.typical_standard = float(
                (size[self._with_role("qc")] if self._with_role("qc").any() else size).median()
            )
            self.values = divide(self.values, (size / self.typical_standard).to_numpy()[:, None], self.scale)

    def correct_and_filter_on_cv(self) -> None:
        is_qc = self._with_role("qc")
        plan = qc.plan_correction(self.study, self.ids, is_qc, self.recipe.drift)
        self.notes += plan.notes
        if is_qc.sum() < qc.MIN_QCS or self.scale == "unknown":
            self._skip_cv(int(is_qc.sum()))
            return
        is_qc = is_qc & ~self._set_wild_aside(is_qc, plan.run)
        judged = qc.correct_and_judge(self.values, is_qc, plan, self.scale).set_axis(self.names)
        self.quality.loc[self.names, judged.columns] = judged
        self.correction = plan.kind
        if plan.kind is not None:
            self._describe_correction(judged)
        if (limit := self.recipe.max_qc_cv) is not None:
            fails = ~(judged["qc_cv"] < limit).to_numpy()
            self._drop_features(fails, "QC CV", judged["qc_cv"].to_numpy(), limit)
            self.values = _keep_columns(self.values, ~fails)

    def _skip_cv(self, n_qcs: int) -> None:
        if self.recipe.max_d_ratio is not None:
            require_scale(self.scale, "The D-ratio filter")
            raise InputError(f"max_d_ratio needs {qc.MIN_QCS} QCs, and there are {n_qcs}. Name them with qc=.")
        if n_qcs >= qc.MIN_QCS:
            self.notes.append(
                "The QC CV filter and drift correction were skipped, since they depend on whether the values are "
                f"logged. {DECLARE_SCALE}"
            )
        elif n_qcs:
            self.notes.append(f"The QC CV filter and drift correction need {qc.MIN_QCS} QCs and were skipped.")

    def _set_wild_aside(self, is_qc: Array, run: drift.Injections) -> Array:
        columns = self.names.argsort()[:: max(1, len(self.names) // _WILD_FEATURES)]
        logs = qc.natural_log(self.values[np.ix_(is_qc, columns)], self.scale)
        distance = pd.Series(drift.find_wild(logs, run.take(is_qc)), self.ids[is_qc], name=self.wild.name)
        self.wild = np.exp(distance.dropna())
        aside = self.wild.iloc[:0] if self.recipe.keep_wild_qcs else self.wild
        if len(self.wild):
            fate = "left out of the drift curves and CVs; keep_wild_qcs keeps them" if len(aside) else "kept"
            self.notes.append(f"Wild QC injections, far from their neighbours: {listed(self.wild.index)} ({fate}).")
        self.dropped.append(ledger_rows("sample", aside.index, "wild QC", aside))
        return self.ids.isin(aside.index)

    def _describe_correction(self, judged: pd.DataFrame) -> None:
        counts = judged["correction"].value_counts()
        done = "Drift and batch correction" if self.correction == "drift" else "Batch alignment"
        self.notes.append(
            f"{done} on the QCs helped {counts.get('drift', 0) + counts.get('batch', 0)} of {len(judged)} features. "
            f"The median QC CV went from {judged['qc_cv_before'].median():.1%} to {judged['qc_cv'].median():.1%} "
            "on held-out QCs."
        )
        if unaligned := counts.get("no QC value in a batch", 0):
            self.notes.append(f"{unaligned} features have no QC value in some batch and were not aligned.")

    def finish(self) -> Prepared:
        table = pd.DataFrame(self.values, self.ids, self.names, copy=False)
        samples, qcs = table.iloc[: self._with_role("sample").sum()], table[self._with_role("qc")]
        if (column := self.recipe.sample_factor) is not None:
            require_scale(self.scale, "Dividing by a sample factor")
            factor = factor_sizes(self.study.samples.loc[samples.index], column)
            self.typical_factor = float(factor.median())
            samples = divide(samples, (factor / self.typical_factor).to_numpy()[:, None], self.scale)
        if self.recipe.normaliser is not None:
            require_scale(self.scale, "Normalisation")
        transform = self._resolve_transform(np.fmin.reduce(self.values, axis=None))
        return Prepared(
            study=self.study.with_intensities(samples),
            qc=qcs,
            quality=self.quality,
            ledger=join_ledgers(*self.dropped),
            notes=tuple(self.notes),
            recipe=self.recipe,
            correction=self.correction,
            transform=transform,
            wild_qcs=self.wild,
            decisions=(),
            zeros=self.study.zeros,
            typical_standard=self.typical_standard,
            typical_factor=self.typical_factor,
        )

    def _resolve_transform(self, lowest: float) -> str | None:
        wanted = self.recipe.transform
        if self.scale == "unknown":
            if wanted in ("log", "glog"):
                require_scale(self.scale, f'transform="{wanted}"')
            self.notes.append(
                f"The intensity scale is not known, so nothing was transformed and there are no fold changes. "
                f"{DECLARE_SCALE}"
            )
        if wanted is None or self.scale != "raw":
            if wanted in ("log", "glog"):
                self.notes.append(f"The values are already on the {self.scale} scale and were not logged again.")
            return None
        if wanted == "glog" or lowest > 0:
            return "glog" if wanted == "glog" else "log"
        if wanted == "log":
            raise InputError(f'transform="log" needs positive values, and the lowest is {lowest:g}. Use "glog".')
        self.notes.append("Some values are zero or negative, so the generalised log was used.")
        return "glog"
