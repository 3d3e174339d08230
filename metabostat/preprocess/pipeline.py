"""The fitted steps from a table as measured to a model's input."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from metabostat.core.errors import InputError, listed
from metabostat.core.study import Study
from metabostat.preprocess.fold import FoldPreprocessor
from metabostat.preprocess.normalise import divide
from metabostat.preprocess.preparation import Prepared, factor_sizes, prepare, standard_sizes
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
            scale=fold.scale,
            input_scale=fold.input_scale,
            zeros=prepared.zeros,
            recipe=prepared.recipe,
            typical_standard=prepared.typical_standard,
            typical_factor=prepared.typical_factor,
            steps=tuple(step.take(needed) for step in fold.steps),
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
        table = self.corrected(new)
        values = table.to_numpy()
        for step in self.steps:
            values = step(values)
        return pd.DataFrame(values, table.index, self.columns)[self.features]

    def corrected(self, new: Study | pd.DataFrame) -> pd.DataFrame:
        """The biological samples of `new` × `columns` after the steps that run once: on `input_scale`, with gaps."""
        study, recipe, scale = self._as_study(new), self.recipe, self.input_scale
        table, is_sample = study.observed, study.roles == "sample"
        if recipe.internal_standard:
            table = table[is_sample | ((study.roles == "qc") & ~table.index.isin(recipe.exclude_samples))]
            sizes = standard_sizes(table[list(recipe.internal_standard)], scale) / self.typical_standard
            table = divide(table, sizes.to_numpy()[:, None], scale)
        samples = table.loc[is_sample.index[is_sample], self.columns]
        if (study.roles == "qc").any() and recipe.drift is not False:
            qcs = table.index[study.roles[table.index] == "qc"]
            only_drift = Recipe(
                exclude_samples=qcs.intersection(recipe.exclude_samples),
                min_qc_presence=None,
                keep_wild_qcs=recipe.keep_wild_qcs,
                max_qc_cv=None,
            )
            samples = prepare(study.with_intensities(table), only_drift).study.intensities.reindex_like(samples)
        if recipe.sample_factor is not None:
            sizes = factor_sizes(study.samples.loc[samples.index], recipe.sample_factor) / self.typical_factor
            samples = divide(samples, sizes.to_numpy()[:, None], scale)
        return samples.set_axis(new.index) if isinstance(new, pd.DataFrame) else samples

    def _as_study(self, new: Study | pd.DataFrame) -> Study:
        if not isinstance(new, Study | pd.DataFrame):
            raise InputError(
                f"New samples must be a Study or a DataFrame with named columns, not {type(new).__name__}."
            )
        names = new.intensities.columns if isinstance(new, Study) else new.columns.map(lambda name: str(name).strip())
        if len(missing := self.needs.difference(names)):
            raise InputError(f"The new samples lack {len(missing)} of the features needed: {listed(missing, 20)}.")
        if isinstance(new, pd.DataFrame):
            table = new.set_axis(names, axis=1).reset_index(drop=True)
            sheet = table[names.intersection([self.recipe.sample_factor])]
            new = Study(table[self.needs], sheet, intensity_scale=self.input_scale, qc=[], blanks=[])
        return new.with_intensities(new.intensities, intensity_scale=self.input_scale, zeros=self.zeros)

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
