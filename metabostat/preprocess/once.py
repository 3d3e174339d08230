"""The steps of a recipe that run once for a table, before any fold is drawn."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from metabostat.core.aligning import private_copy, values_of
from metabostat.core.arrays import Array
from metabostat.core.decisions import preparation as decide
from metabostat.core.decisions.decision import Decision
from metabostat.core.errors import InputError, listed
from metabostat.core.result import counted
from metabostat.core.run_columns import run_positions
from metabostat.core.scale import DECLARE_SCALE, TOO_LARGE_FOR_LOGS, is_centred, zeros_are_values
from metabostat.core.study import Study
from metabostat.preprocess import drift, qc
from metabostat.preprocess.failures import failed_injections
from metabostat.preprocess.ledger import join_ledgers, ledger_rows, require_features
from metabostat.preprocess.level import FEWEST_FEATURES, comparable_logs, is_amount, some_features
from metabostat.preprocess.materials import find_materials, on_one_level
from metabostat.preprocess.normalise import divide, factor_sizes, natural_log, require_scale, standard_sizes, to_raw
from metabostat.preprocess.prepared import Prepared
from metabostat.preprocess.recipe import Recipe
from metabostat.preprocess.transform import choose_transform

_QUALITY = ["qc_presence", "correction", "qc_cv_before", "qc_cv", "qc_sd", "qc_median", "blank_mean"]


def run_once(study: Study, recipe: Recipe) -> Prepared:
    """Run the steps on one table, whatever its history."""
    check_names(recipe, study.samples.index, study.features.index)
    work = _Preparation(study, recipe)
    work.exclude()
    work.measure_blanks()
    work.filter_on_qc_presence()
    work.load()
    work.correct_and_filter_on_cv()
    return work.finish()


def check_names(recipe: Recipe, ids: pd.Index, features: pd.Index) -> None:
    """Refuse a recipe that names a sample or feature that is not among these."""
    for option, known in {"exclude_samples": ids, "exclude_features": features, "internal_standard": features}.items():
        if unknown := [name for name in getattr(recipe, option) if name not in known]:
            raise InputError(f"{option} names {listed(unknown)}, which the study does not have.")


def _no_quality(names: pd.Index) -> pd.DataFrame:
    columns = {column: np.full(len(names), np.nan) for column in _QUALITY}
    return pd.DataFrame(columns | {"correction": columns["correction"].astype(object)}, names, copy=False)


def _keep_columns(values: Array, keep: Array) -> Array:
    """These columns, moved up in place where a copy would be large."""
    if keep.mean() < 0.25:
        return values[:, keep]
    for row in values:
        row[: keep.sum()] = row[keep]
    return values[:, : keep.sum()]


class _Preparation:
    """The state that passes from one step to the next. The table is copied at most once, after the cheap filters."""

    def __init__(self, study: Study, recipe: Recipe) -> None:
        self.study, self.recipe, self.scale = study, recipe, study.intensity_scale
        # Samples first, so that they can be handed on without a copy; the rest by ID, so that order cannot matter.
        ids, is_sample = study.intensities.index, study.roles.to_numpy() == "sample"
        self.ids = ids if is_sample.all() else ids[is_sample].append(ids[~is_sample].sort_values())
        self.names = study.intensities.columns
        self.quality = _no_quality(self.names)
        self.dropped: list[pd.DataFrame] = []
        self.notes: list[str] = []
        self.correction: str | None = None
        self.typical_standard = self.typical_factor = 1.0
        self.wild = pd.Series(dtype=float, name="fold_difference")
        self.materials = pd.Series(dtype=object)
        self.below_pool: set[str] = set()

    def _with_role(self, role: str) -> Array:
        return values_of(self.study.roles, self.ids) == role

    def _observed(self, ids: pd.Index, names: pd.Index) -> Array:
        table = self.study.intensities
        if ids.equals(table.index) and names.equals(table.columns):
            values = table.to_numpy(copy=True)
        else:
            values = table.to_numpy()[np.ix_(table.index.get_indexer(ids), table.columns.get_indexer(names))]
        if self.study.zeros == "absent":
            values[values == 0] = np.nan
        return values

    def _standards(self, ids: pd.Index) -> pd.Series:
        names = pd.Index(self.recipe.internal_standard)
        return standard_sizes(pd.DataFrame(self._observed(ids, names), ids, names), self.scale)

    def _drop_features(self, fails: Array, rule: str, values: Array | None = None, limit: float | None = None) -> None:
        if not fails.any():
            return
        value = np.nan if values is None else values[fails]
        self.dropped.append(ledger_rows("feature", self.names[fails], rule, value, limit))
        self.names = self.names[~fails]
        require_features(len(self.names), join_ledgers(*self.dropped))

    def exclude(self) -> None:
        recipe = self.recipe
        if recipe.exclude_samples:
            self.dropped.append(ledger_rows("sample", set(recipe.exclude_samples), "excluded by name"))
            self.ids = self.ids.drop(list(recipe.exclude_samples))
        for rule, names in {
            "excluded by name": recipe.exclude_features,
            "internal standard": recipe.internal_standard,
        }.items():
            if names:
                self._drop_features(self.names.isin(names), rule)
        self.candidates = self.names
        if (is_standard := self._with_role("standard")).any():
            standards = self.ids[is_standard]
            self.dropped.append(ledger_rows("sample", standards, "calibration standard"))
            self.ids = self.ids.drop(standards)

    def measure_blanks(self) -> None:
        if (is_blank := self._with_role("blank")).any():
            blanks = self.ids[is_blank]
            raw = to_raw(self._observed(blanks, self.names), self.scale)
            self.quality.loc[self.names, "blank_mean"] = np.nan_to_num(raw).mean(axis=0)
            self.ids = self.ids.drop(blanks)
            if self.recipe.min_blank_ratio is None:
                self.notes.append(f"The {len(blanks)} blanks were not used; min_blank_ratio filters on them.")
        if self.recipe.min_blank_ratio is not None:
            require_scale(self.scale, "The blank filter")
            if not is_blank.any():
                raise InputError("min_blank_ratio needs blank injections, and there are none. Name them with blanks=.")

    def filter_on_qc_presence(self) -> None:
        if not (is_qc := self._with_role("qc")).any():
            self.notes.append("The study has no QCs, so the QC filters and drift correction were skipped.")
            return
        qcs, sheet = self.ids[is_qc], self.study.samples
        self.materials, observed = pd.Series("", qcs, dtype=object), self._observed(qcs, self.names)
        if self.recipe.split_qc_materials:
            batch, run_order = self.study.batch, self.study.run_order
            batches = np.zeros(len(qcs)) if batch is None else pd.factorize(sheet.loc[qcs, batch])[0]
            order = None if run_order is None else run_positions(sheet[run_order])[qcs]
            logs = comparable_logs(some_features(pd.DataFrame(observed, qcs, self.names)), self.scale)
            self.materials = find_materials(sheet.loc[qcs], sheet[self.study.roles == "sample"], batches, logs, order)
        presence = qc.presence(observed, self._material_codes(qcs))
        self.quality.loc[self.names, "qc_presence"] = presence
        if (limit := self.recipe.min_qc_presence) is not None:
            self._drop_features(self._unless_below_pool(presence < limit), "QC presence", presence, limit)

    def _material_codes(self, qcs: pd.Index) -> Array:
        return pd.factorize(self.materials[qcs], sort=True)[0]

    def _unless_below_pool(self, fails: Array) -> Array:
        """The failures of a QC filter, less the features that the pool dilutes too much to judge."""
        if not self.recipe.keep_below_pool or not fails.any():
            return fails
        samples, qcs = self.ids[self._with_role("sample")], self.ids[self._with_role("qc")]
        doubtful = self.names[fails]
        weak = pd.Series(self._observed(qcs, self.candidates).ravel()).quantile(qc.WEAK_SHARE)
        for start in range(0, len(doubtful), width := 1 + qc.BLOCK_CELLS // len(self.ids)):
            names = doubtful[start : start + width]
            diluted = qc.diluted_in_pool(self._observed(samples, names), self._observed(qcs, names), self.scale, weak)
            self.below_pool.update(names[diluted])
        return fails & ~self.names.isin(self.below_pool)

    def load(self) -> None:
        table = self.study.intensities
        is_whole = self.ids is table.index and self.names is table.columns  # and so without QCs, which correct in place
        self.as_given = table.to_numpy()
        self.lowest_given = np.fmin.reduce(self.as_given, axis=None)
        has_absent_zeros = self.study.zeros == "absent" and self.lowest_given <= 0 and (self.as_given == 0).any()
        is_as_given = is_whole and not has_absent_zeros
        self.values = self.as_given if is_as_given else self._observed(self.ids, self.names)
        # In a table of a few features, a row of gaps is a result.
        empty = np.isnan(self.values[:, 0])
        empty[empty] = np.isnan(self.values[empty]).all(axis=1)
        if len(self.candidates) >= FEWEST_FEATURES and empty.any():
            self.dropped.append(ledger_rows("sample", self.ids[empty], "no observed value"))
            self.notes.append(f"Left out for having no observed value: {listed(sorted(self.ids[empty]))}.")
            self.ids, self.values = self.ids[~empty], self.values[~empty]
        if not self._with_role("sample").any():
            raise InputError("No biological sample is left: every injection is a QC, a blank, empty or excluded.")
        if self.recipe.internal_standard:
            size, is_qc = self._standards(self.ids), self._with_role("qc")
            # The QCs' (or else the samples') typical size keeps the values comparable with the blanks.
            self.typical_standard = float((size[is_qc] if is_qc.any() else size).median())
            self.values = divide(self.values, (size / self.typical_standard).to_numpy()[:, None], self.scale)

    def correct_and_filter_on_cv(self) -> None:
        is_qc = self._with_role("qc")
        plan = qc.plan_correction(self.study, self.ids, is_qc, self.recipe.drift)
        self.notes += plan.notes
        if is_qc.sum() < qc.MIN_QCS or self.scale == "unknown":
            self._skip_cv(int(is_qc.sum()))
            return
        is_qc = is_qc & ~self._set_wild_aside(self.ids[is_qc], plan.run.take(is_qc))
        materials = self._material_codes(self.ids[is_qc])
        judged = qc.correct_and_judge(self.values, is_qc, materials, plan, self.scale).set_axis(self.names)
        self.quality.loc[self.names, judged.columns] = judged
        self.correction = plan.kind
        if unaligned := (judged["correction"] == qc.UNALIGNED).sum():
            self.notes.append(f"Not aligned, for lack of a QC value in some batch: {counted(unaligned, 'feature')}.")
        if (limit := self.recipe.max_qc_cv) is not None:
            fails = self._unless_below_pool(~(judged["qc_cv"] < limit).to_numpy())
            self._drop_features(fails, "QC CV", judged["qc_cv"].to_numpy(), limit)
            self.values = _keep_columns(self.values, ~fails)

    def _skip_cv(self, n_qcs: int) -> None:
        if self.recipe.max_d_ratio is not None:
            require_scale(self.scale, "The D-ratio filter")
            raise InputError(f"max_d_ratio needs {qc.MIN_QCS} QCs, and there are {n_qcs}. Name them with qc=.")
        if n_qcs >= qc.MIN_QCS:
            self.notes.append("The QC CV filter and drift correction were skipped, since the scale is not known.")
        elif n_qcs:
            self.notes.append(f"The QC CV filter and drift correction need {qc.MIN_QCS} QCs and were skipped.")

    def _set_wild_aside(self, qcs: pd.Index, run: drift.RunPositions) -> Array:
        """Wild QCs are judged on features that no filter has chosen, so that a `Pipeline` finds the same ones."""
        names = self.candidates[self.quality.loc[self.candidates, "qc_presence"] >= 0.5]
        logs = natural_log(some_features(pd.DataFrame(self._observed(qcs, names), qcs, names)), self.scale)
        if self.recipe.internal_standard:
            logs -= np.log(self._standards(qcs).to_numpy())[:, None]
        distance = drift.find_wild(on_one_level(logs, self._material_codes(qcs), run.batch), run)
        self.wild = np.exp(pd.Series(distance, qcs, name=self.wild.name).dropna())
        aside = self.wild.iloc[:0] if self.recipe.keep_wild_qcs else self.wild
        if len(self.wild) > len(aside):
            self.notes.append(f"Wild QC injections, far from their neighbours, were kept: {listed(self.wild.index)}.")
        self.dropped.append(ledger_rows("sample", aside.index, "wild QC", aside))
        return self.ids.isin(aside.index)

    def _set_failed_aside(self, study: Study) -> Study:
        levels = failed_injections(study)
        if levels.empty:
            return study
        value = levels if self.scale == "unknown" else np.exp(levels)
        self.dropped.append(ledger_rows("sample", levels.index, "failed injection", value))
        return study.with_intensities(study.intensities.drop(index=levels.index))

    def finish(self) -> Prepared:
        recipe = self.recipe
        if self.values is self.as_given:
            table = private_copy(self.study.intensities)
        else:
            table = pd.DataFrame(self.values, self.ids, self.names, copy=False)
        n_samples = self._with_role("sample").sum()
        samples, qcs = table if n_samples == len(table) else table.iloc[:n_samples], table.iloc[n_samples:].copy()
        if recipe.sample_factor is not None:
            require_scale(self.scale, "Dividing by a sample factor")
            factor = factor_sizes(self.study.samples.loc[samples.index], recipe.sample_factor)
            self.typical_factor = float(factor.median())
            samples = divide(samples, (factor / self.typical_factor).to_numpy()[:, None], self.scale)
        study = self.study.with_intensities(samples)
        if not recipe.keep_failed_injections:
            study = self._set_failed_aside(study)
        if recipe.normaliser is not None:
            require_scale(self.scale, "Normalisation")
        if self.scale == "unknown":
            reason = self.study.scale_reason or "The intensity scale is not known"
            self.notes.append(f"{reason}. Nothing was transformed, and fold changes need the scale. {DECLARE_SCALE}")
        lowest = self.lowest_given if self.values is self.as_given else np.fmin.reduce(self.values, axis=None)
        transform, remarks = choose_transform(recipe.transform, self.scale, lowest)
        ledger, centred = join_ledgers(*self.dropped), self.scale != "raw" and lowest < 0 and is_centred(self.values)
        return Prepared(
            study=study,
            amounts=pd.Series(is_amount(study.features), self.names),
            qc=qcs,
            quality=self.quality,
            ledger=ledger,
            notes=(*self.notes, *remarks),
            recipe=recipe,
            correction=self.correction,
            transform=transform,
            wild_qcs=self.wild,
            decisions=(*self._about_values(transform), *self._about_injections(ledger), *self._about_qcs(ledger)),
            zeros="measured" if centred and not (self.study.intensities == 0).any(axis=None) else self.study.zeros,
            qc_sheet=self.study.samples.loc[qcs.index] if len(qcs) else study.samples.iloc[:0],
            qc_materials=self.materials[qcs.index] if len(qcs) else self.materials.iloc[:0],
            typical_standard=self.typical_standard,
            typical_factor=self.typical_factor,
        )

    def _about_values(self, transform: str | None) -> Iterator[Decision]:
        study = self.study
        if self.scale == "raw" and study.scale_reason not in (None, TOO_LARGE_FOR_LOGS):
            yield decide.taken_as_raw(str(study.scale_reason), logged=transform is not None)
        if study.zeros == "measured" and zeros_are_values(study.intensities.to_numpy(), self.scale):
            yield decide.zeros_measured()

    def _about_injections(self, ledger: pd.DataFrame) -> Iterator[Decision]:
        if ledger.empty:
            return
        if len(failed := ledger[ledger["rule"] == "failed injection"]):
            share = None if self.scale == "unknown" else float(failed["value"].max())
            yield decide.failed_injections_set_aside(failed["name"].tolist(), share)
        if len(wild := ledger[ledger["rule"] == "wild QC"]):
            yield decide.wild_qcs_left_out(wild["name"].tolist())

    def _about_qcs(self, ledger: pd.DataFrame) -> Iterator[Decision]:
        if self.materials.empty:
            return
        models, recipe = self.quality["correction"], self.recipe
        if self.materials.nunique() > 1:
            yield decide.qc_materials_judged_apart(sorted(self.materials.unique()))
        if self.correction is not None and (n_helped := int(models.isin(["drift", "batch"]).sum())):
            before, after = self.quality[["qc_cv_before", "qc_cv"]].median()
            yield decide.corrected_on_qcs(self.correction, n_helped, int(models.count()), before, after)
        if n_rare := int((ledger["rule"] == "QC presence").sum()):
            yield decide.filtered_on_qc_presence(n_rare, len(models), recipe.min_qc_presence or 0)
        if n_noisy := int((ledger["rule"] == "QC CV").sum()):
            yield decide.filtered_on_qc_cv(n_noisy, len(models), recipe.max_qc_cv or 0)
        if len(self.below_pool):
            yield decide.spared_below_pool(sorted(self.below_pool))
