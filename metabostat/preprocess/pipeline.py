"""The fitted steps from a table as measured to a model's input."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from metabostat.core.errors import InputError, listed
from metabostat.core.scale import LOG_BASES
from metabostat.core.study import Study
from metabostat.preprocess.batches import BatchCorrection
from metabostat.preprocess.fold import FoldPreprocessor, apply_steps
from metabostat.preprocess.normalise import divide, factor_sizes, natural_log, standard_sizes
from metabostat.preprocess.preparation import prepare
from metabostat.preprocess.prepared import Prepared
from metabostat.preprocess.recipe import Recipe
from metabostat.preprocess.steps import Step


@dataclass(frozen=True, eq=False)
class Pipeline:
    """A recipe with all that it learned from the training samples, for new samples and for storage.

    Attributes:
        features: The columns of the output.
        columns: The features that the steps act on: `features`, and all that a normalisation or kNN reads.
        scale: The intensity scale of the output.
        input_scale: The intensity scale of the training table.
        zeros: What a zero meant in the training table: "absent" or "measured".
        recipe: The settings.
        typical_standard: The size of the internal standard that leaves an injection unchanged.
        typical_factor: The value of the sample factor that leaves a sample unchanged.
        steps: The steps that learned from the training samples, in order.

    Examples:
        >>> import metabostat as ms
        >>> study = ms.datasets.simulate_study(n_features=40)
        >>> prepared = ms.prepare(study)
        >>> table = prepared.study.intensities
        >>> pipeline = ms.preprocess.Pipeline.fit(prepared, table.index, table.columns[:3])
        >>> pipeline.transform(study).shape
        (60, 3)
    """

    features: pd.Index
    columns: pd.Index
    scale: str
    input_scale: str
    zeros: str
    recipe: Recipe
    typical_standard: float
    typical_factor: float
    steps: tuple[Step, ...]

    @staticmethod
    def fit(
        prepared: Prepared, ids: Iterable[str], features: Iterable[str], *, among: Iterable[str] | None = None
    ) -> "Pipeline":
        """Learn the recipe's in-fold steps from the samples `ids`, and return a pipeline that gives `features`.

        `among` names the features that normalisation and imputation may read. Left out, that is all in `prepared`.
        """
        table = prepared.study.subset(ids, among).intensities
        kept = prepared.study.subset([], features).intensities.columns
        fold = FoldPreprocessor(prepared, table.columns).fit(table.to_numpy(), table.index)
        needed = table.columns.isin(kept)
        for step in reversed(fold.steps):
            needed = step.inputs(needed)
        return Pipeline(
            features=kept,
            columns=table.columns[needed],
            scale=fold.complete_scale,
            input_scale=fold.input_scale,
            zeros=prepared.zeros,
            recipe=prepared.recipe,
            typical_standard=prepared.typical_standard,
            typical_factor=prepared.typical_factor,
            steps=tuple(step.take(needed) for step in fold.steps if step.touches(needed)),
        )

    @property
    def needs(self) -> pd.Index:
        """The measured features that new samples must have."""
        return pd.Index([*self.columns, *self.recipe.internal_standard], dtype=str)

    def transform(self, new: Study | pd.DataFrame) -> pd.DataFrame:
        """The biological samples of `new` × `features`, with no gaps.

        Args:
            new: A study, or a table with samples in rows, as measured. Columns are matched by name. A study with
                QCs of its own is corrected for drift and batches on them.
        """
        table, sheet = self._corrected(new)
        values = apply_steps(self.steps, table.to_numpy(), sheet)
        return pd.DataFrame(values, table.index, self.columns)[self.features]

    def corrected(self, new: Study | pd.DataFrame) -> pd.DataFrame:
        """The biological samples of `new` × `columns` after the steps that run once: on `input_scale`, with gaps."""
        return self._corrected(new)[0]

    def _corrected(self, new: Study | pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The values, and the same samples' rows of the sheet."""
        recipe, scale = self._still_to_do(new), self.input_scale
        study = self._as_study(new, recipe)
        table = study.intensities.drop(index=_left_out(study, recipe) if isinstance(new, Study) else [])
        if recipe.internal_standard:
            sizes = standard_sizes(table[list(recipe.internal_standard)], scale) / self.typical_standard
            table = divide(table, sizes.to_numpy()[:, None], scale)
        roles = study.roles[table.index]
        samples = table.loc[roles == "sample", self.columns]
        if (roles == "qc").any() and recipe.drift is not False:
            only_drift = Recipe(
                exclude_features=table.columns.intersection([*recipe.exclude_features, *recipe.internal_standard]),
                min_qc_presence=None,
                keep_wild_qcs=recipe.keep_wild_qcs,
                max_qc_cv=None,
                keep_failed_injections=True,
                split_qc_materials=recipe.split_qc_materials,
            )
            samples = prepare(study.with_intensities(table), only_drift).study.intensities.reindex_like(samples)
        sheet = study.samples.loc[samples.index]
        if recipe.sample_factor is not None:
            sizes = factor_sizes(sheet, recipe.sample_factor) / self.typical_factor
            samples = divide(samples, sizes.to_numpy()[:, None], scale)
        return samples.set_axis(new.index) if isinstance(new, pd.DataFrame) else samples, sheet

    def _still_to_do(self, new: Study | pd.DataFrame) -> Recipe:
        """The recipe, less the divisions that a prepared study has been through."""
        if not isinstance(new, Study | pd.DataFrame):
            raise InputError(f"New samples must be a Study or a DataFrame, not {type(new).__name__}.")
        if isinstance(new, pd.DataFrame) or new.prepared is None:
            return self.recipe
        done = new.prepared.finished or new.prepared.recipe
        return replace(
            self.recipe,
            internal_standard=() if done.internal_standard else self.recipe.internal_standard,
            sample_factor=None if done.sample_factor else self.recipe.sample_factor,
        )

    def _as_study(self, new: Study | pd.DataFrame, recipe: Recipe) -> Study:
        """The new samples on the training table's scale, with gaps as NaN."""
        names = new.intensities.columns if isinstance(new, Study) else new.columns.map(lambda name: str(name).strip())
        needs = pd.Index([*self.columns, *recipe.internal_standard], dtype=str)
        if len(missing := needs.difference(names)):
            raise InputError(f"The new samples lack {len(missing)} of the features needed: {listed(missing, 20)}.")
        if isinstance(new, pd.DataFrame):
            if len(repeated := needs.intersection(names[names.duplicated()])):
                raise InputError(f"The new samples have several columns called {listed(repeated)}. Keep one of each.")
            table = new.set_axis(names, axis=1).reset_index(drop=True)
            sheet = table.loc[:, names.isin([recipe.sample_factor, *self._batch_columns])]
            new = Study(table[needs], sheet, intensity_scale=self.input_scale, qc=False, blanks=False, batch=False)
        scale, zeros = self.input_scale, self.zeros if new.prepared is None else new.zeros
        values = new.with_intensities(new.intensities, zeros=zeros).observed
        # A scale that was only judged, perhaps from a few samples, does not overrule that of the training table.
        if new.scale_reason is None and new.intensity_scale != scale and "unknown" not in (new.intensity_scale, scale):
            logs = pd.DataFrame(natural_log(values.to_numpy(), new.intensity_scale), values.index, values.columns)
            values = np.exp(logs) if scale == "raw" else logs / np.log(LOG_BASES[scale])
        return new.with_intensities(values, intensity_scale=scale)

    @property
    def _batch_columns(self) -> list[str]:
        return [step.action.column for step in self.steps if isinstance(step.action, BatchCorrection)]

    def to_dict(self) -> dict[str, Any]:
        """The pipeline in JSON's types. Lists in a step have one entry for each of `columns`, and None for a gap."""
        return vars(self) | {
            "features": self.features.tolist(),
            "columns": self.columns.tolist(),
            "recipe": self.recipe.to_dict(),
            "steps": [step.to_dict() for step in self.steps],
        }

    @staticmethod
    def from_dict(stored: Mapping[str, Any]) -> "Pipeline":
        """The pipeline that `to_dict` described."""
        return replace(
            Pipeline(**stored),
            features=pd.Index(stored["features"], dtype=str),
            columns=pd.Index(stored["columns"], dtype=str),
            recipe=Recipe(**stored["recipe"]),
            steps=tuple(Step.from_dict(step) for step in stored["steps"]),
        )


def _left_out(study: Study, recipe: Recipe) -> pd.Index:
    """Blanks and standards, and what the recipe excludes by name if it is a QC or has nothing to be divided by."""
    divisors = study.intensities[list(recipe.internal_standard)]
    lacking = divisors.isna().any(axis=1)
    if recipe.sample_factor in study.samples:
        lacking |= ~(pd.to_numeric(study.samples[recipe.sample_factor], errors="coerce") > 0)
    excluded = study.roles.index.isin(recipe.exclude_samples) & ((study.roles == "qc") | lacking)
    return study.roles.index[excluded | study.roles.isin(["blank", "standard"])]
