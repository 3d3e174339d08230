"""A study after the steps that run once, with the record of what they did."""

from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from metabostat.core import blocks
from metabostat.core.arrays import column_medians
from metabostat.core.groups import text_column
from metabostat.core.result import counted
from metabostat.core.study import Study
from metabostat.preprocess.fold import FoldPreprocessor
from metabostat.preprocess.ledger import join_ledgers, ledger_rows, require_features
from metabostat.preprocess.presence import PresenceRule
from metabostat.preprocess.recipe import Recipe


@dataclass(frozen=True, repr=False)
class Prepared:
    """A study after the steps that run once.

    Attributes:
        study: The biological samples and the features that are left, corrected, with gaps as NaN. Any analysis of it
            follows `recipe`, and repeats none of these steps.
        amounts: For each feature, whether dilution can act on it.
        qc: The QC injections, in order of ID, for the same features, each corrected without its own value.
        quality: For every feature, dropped or not: its presence in the QCs, the correction chosen, and its
            QC CV before correction and, on held-out QCs, after it.
        ledger: Each dropped feature or sample, with the rule and the value that dropped it.
        notes: What was skipped or noticed, in sentences.
        recipe: The settings.
        correction: "drift", "batch" or None: the correction on QCs that ran.
        transform: "log", "glog" or None: what the recipe's transform comes to for this study.
        wild_qcs: The QC injections that are far from their neighbours, with their median fold difference.
        decisions: What the defaults did to the data, each with the argument that undoes it.
        zeros: What a zero meant in the table as measured.
        qc_sheet: The QCs' rows of the sample sheet.
        qc_materials: The material of each QC; "" if there is only one.
        typical_standard: The size of the internal standard that leaves an injection unchanged.
        typical_factor: The value of the sample factor that leaves a sample unchanged.
        finished: If `study` is another preparation's `processed`, the recipe that its values have been through.
        diluted: The blocks whose samples evidently differ in dilution. A study that is not merged is the block None.

    Examples:
        >>> import metabostat as ms
        >>> prepared = ms.prepare(ms.datasets.simulate_study(n_features=20))
        >>> prepared.correction, prepared.processed.intensity_scale
        ('drift', 'log2')
    """

    study: Study
    amounts: pd.Series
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
    qc_sheet: pd.DataFrame = field(default_factory=pd.DataFrame)
    qc_materials: pd.Series = field(default_factory=pd.Series)
    typical_standard: float = 1.0
    typical_factor: float = 1.0
    finished: Recipe | None = None
    diluted: tuple[str | None, ...] = ()

    def linked(self) -> "Prepared":
        """The same, with a `study` that knows this preparation as its own.

        It knows a twin that does not refer back to it, since a cycle would hold the table until the next collection.
        """
        unlinked, study = copy(self.study), copy(self.study)
        unlinked.prepared, study.prepared = None, replace(self, study=unlinked)
        return replace(self, study=study)

    @cached_property
    def processed(self) -> Study:
        """A Study after every step, learned from all the samples: normalised, corrected, transformed and imputed.

        It is for export and for other tools. The filter on presence in a group needs the groups: see `processed_by`.
        Give `study`, not this, to an analysis that validates a model, since that refits the steps in each fold.
        """
        return self.processed_by(None)

    def processed_by(self, group: str | None) -> Study:
        """Return `processed`, less the features that fail the presence rule for the column `group`."""
        table = self.study.intensities
        steps = FoldPreprocessor(self).fit(table.to_numpy(), table.index)
        presence, limit = self._presence(group)
        rare = steps.usable_ & (presence < limit)
        too_rare = ledger_rows("feature", table.columns[rare], "group presence", presence[rare], limit)
        ledger, kept = join_ledgers(self.ledger, *steps.ledger_parts(), too_rare), steps.usable_ & ~rare
        require_features(int(kept.sum()), ledger)
        samples, qc = (
            pd.DataFrame(steps.complete(part.to_numpy(), part.index), part.index, part.columns).loc[:, kept]
            for part in (table, self.qc)
        )
        study = self.study.with_intensities(samples, intensity_scale=steps.complete_scale)
        if blocks.block_names(study.features) is not None:
            study.features = study.features.assign(**{blocks.NORMALISATION: blocks.AS_RECIPE, blocks.SCALED: False})
        quality = self.quality.assign(qc_median=np.nan)
        if len(qc):
            quality.loc[qc.columns, "qc_median"] = column_medians(qc.to_numpy())
        note = "The table was already normalised, transformed and imputed by its recipe, on all the samples together."
        finished = replace(
            self,
            study=study,
            qc=qc,
            quality=quality,
            ledger=ledger,
            notes=self.notes if self.finished else (*self.notes, note),
            recipe=self.recipe.after_processing(),
            transform=None,
            zeros="measured",
            diluted=(),
            finished=self.finished or self.recipe,
        )
        return finished.linked().study

    def _presence(self, group: str | None) -> tuple[np.ndarray, float]:
        table = self.study.intensities
        if group is None:
            return PresenceRule(None, 1).shares_and_limit(table.to_numpy())
        labels = text_column(self.study, group, "group")
        rule = PresenceRule(self.recipe.min_group_presence, labels.value_counts(normalize=True).min())
        return rule.shares_and_limit(table.loc[labels.index].to_numpy(), pd.factorize(labels)[0])

    def __repr__(self) -> str:
        counts = self.ledger.groupby(["kind", "rule"], sort=False).size()
        dropped = [f"Dropped by {rule}: {counted(count, kind)}" for (kind, rule), count in counts.items()]
        n_samples, n_features = self.study.intensities.shape
        shape = f"Prepared: {n_samples} samples × {n_features} features"
        return "\n".join([shape, *dropped, *self.decisions, *self.notes])
