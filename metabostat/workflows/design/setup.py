"""From a study and the names of its factors to the experiment that is resampled."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np
import pandas as pd

from metabostat.core import factors
from metabostat.core.errors import InputError, listed
from metabostat.core.groups import text_column
from metabostat.core.result import counted
from metabostat.core.study import Study, require_study
from metabostat.design.design import Design
from metabostat.design.designing import Subject, find_design
from metabostat.design.factor_splits import HoldOut
from metabostat.models.asca.effects import ALPHA
from metabostat.models.asca.estimator import ASCA
from metabostat.models.structured.estimator import StructuredPLS
from metabostat.models.structured.fitting import INNER_FOLDS, LEAVE_ONE_OUT_UP_TO
from metabostat.preprocess import Audit, Prepared, Recipe, audit, prepare
from metabostat.preprocess.ledger import join_ledgers, ledger_rows, require_features
from metabostat.resampling.training_grams import TrainingGrams


@dataclass(frozen=True)
class Setup:
    """A study that is ready to be modelled. Rows are sorted by ID and columns by name.

    Attributes:
        observed: The features that pass the filters in all samples, normalised and transformed, with their gaps.
        min_presence: The share of the samples in which a feature had to be present.
    """

    factorial: factors.Factorial
    design: Design
    grams: TrainingGrams
    prepared: Prepared
    observed: pd.DataFrame
    min_presence: float
    ledger: pd.DataFrame
    audit: Audit

    @cached_property
    def complete(self) -> pd.DataFrame:
        """`observed`, imputed."""
        return pd.DataFrame(self.grams.complete(np.ones(len(self.observed), dtype=bool)), *self.observed.axes)

    @cached_property
    def hold_out(self) -> HoldOut:
        return HoldOut(self.factorial, self.design.units)

    @property
    def scale(self) -> str:
        return "glog" if self.prepared.transform == "glog" else self.grams.steps.scale

    def fit_model(self, model: StructuredPLS) -> None:
        """Fit the model of all samples, less their nuisance."""
        adjusted = self.grams.adjusted(self.complete.to_numpy(), np.ones(len(self.complete), dtype=bool))
        sheet = self.prepared.study.samples.loc[self.design.ids]
        model.fit(pd.DataFrame(adjusted, *self.complete.axes), sheet, self.design.units)

    def fit_asca(self, asca: ASCA) -> None:
        """Test every effect."""
        recipe = self.prepared.recipe
        # Neighbours share a cell, so their values would pass for effects in a test. Half the minimum would not.
        tested = self.observed if recipe.imputation == "knn" else self.complete
        copies = self.prepared.study.copies[self.design.ids].to_numpy()
        scale = self.scale if self.prepared.guards_overall_level else None
        asca.fit_design(
            tested, self.factorial, self.design, copies, filled=self.complete.to_numpy(), guarded_scale=scale
        )

    def audit_after(self, asca: ASCA) -> Audit:
        """The audit, with the verdict of the tests on the overall level for each factor that they judged."""
        table = self.audit.table.copy()
        judged = asca.table_.dropna(subset="p") if self.prepared.guards_overall_level else asca.table_[:0]
        for name, p in judged["p_level"].items():
            said = [f'The overall level differs by "{name}" (p = {p:.2g}), as dilution would make it.']
            own = table["factor"] == name
            table.loc[own] = Audit(table[own]).with_tested_level(said if p <= ALPHA else []).table
        return Audit(table)

    @property
    def decisions(self) -> list[str]:
        """What the defaults did to the data."""
        found = [*self.prepared.decisions, *self.design.decisions]
        if count := self.grams.n_filled_low:
            found.append(
                f"In {counted(count, 'feature')} gaps were too many to be random, and the model saw half the minimum "
                'there; Recipe(imputation="knn") undoes this.'
            )
        return found

    @property
    def notes(self) -> list[str]:
        """What a reader should know about the cells, the splits and the gaps."""
        factorial, units, hold_out, notes = self.factorial, self.design.units, self.hold_out, []
        possible = prod(len(factor.levels) for factor in factorial.factors)
        if len(factorial.cells) < possible:
            notes.append(f"The design has {len(factorial.cells)} of its {possible} cells.")
        if len(lone := np.array(factorial.cell_names)[factors.replicates(factorial.cell_of, units) < 2]):
            notes.append(f"Cells with one replicate: {listed(lone)}.")
            if hold_out.scheme != "k-fold":
                notes[-1] += " Unless it shares a subject with other cells, it is never held out."
        if hold_out.scheme == "k-fold":
            notes.append(f"Cells lack replicates, so the test sets come from grouped {hold_out.n_folds}-fold splits.")
        if hold_out.scheme == "subject":
            notes.append("Some subjects or identical rows span cells, so each is held out whole.")
        if len(units) - hold_out.draw(1, np.random.default_rng(0)).sum() > LEAVE_ONE_OUT_UP_TO:
            notes.append(f"With over {LEAVE_ONE_OUT_UP_TO} training samples, the inner loop has {INNER_FOLDS} folds.")
        unlabelled = self.ledger["rule"].isin([f"no {name} label" for name in factorial.names])
        if unlabelled.any():
            notes.append(f"Left out for lacking a level of some factor: {listed(self.ledger['name'][unlabelled])}.")
        if share := self.observed.isna().to_numpy().mean():
            notes.append(f"Gaps are {share:.1%} of the values, and were filled for the model from its training rows.")
        return notes


def set_up(
    study: Study,
    model: StructuredPLS,
    subject: Subject,
    covariates: str | Sequence[str],
    recipe: Recipe | None,
    transform: str | None,
) -> Setup:
    """Prepare the study, read its design, and refuse what cannot be analysed."""
    require_study(study)
    plain, spacings = factors.factor_names(model.categorical, model.ordinal)
    labelled = {name: text_column(study, name, "factor").index for name in [*plain, *spacings]}
    asked = Recipe.for_workflow(recipe, transform, "auto", study=study)
    fills_low = asked.imputation == "auto" and asked.transform is not None  # without a log, gaps get the paper's kNN
    recipe = Recipe.for_workflow(recipe, transform, "knn", study=study)
    prepared = prepare(study, recipe)
    ids, ledgers = prepared.study.intensities.index.sort_values(), [prepared.ledger]
    for name, known in labelled.items():
        ledgers.append(ledger_rows("sample", ids.difference(known), f"no {name} label"))
        ids = ids[ids.isin(known)]
    factorial = factors.find_factorial(study.samples.loc[ids], model.categorical, model.ordinal)
    model.coded_pls(factorial)
    outcome = factorial.labels(factorial.codes, ids)
    design = find_design(prepared.study, outcome, subject, covariates, adjust_batch=recipe.adjust_batch)
    if design.units.max() < 2:
        raise InputError(
            f"There are only {design.units.max() + 1} independent samples or subjects, and double cross-validation "
            "needs three. Rows that are identical, or that share a subject, count once."
        )
    factors.require_replicated_levels(factorial, design.units)
    checks = audit(prepared.study, factorial.names, covariates=covariates, design=design)
    checks.refuse_confounding()

    # The filter cannot ask for presence in a level without reading the factors, so it asks for as many samples.
    smallest_level = min(np.bincount(codes).min() for codes in factorial.codes.T)
    min_presence = float((recipe.group_presence or 0) * smallest_level / len(ids))
    table = prepared.study.intensities.loc[ids].sort_index(axis=1)
    grams = TrainingGrams(prepared, table, model.scaling, min_presence, design.nuisance.matrix, fills_low=fills_low)
    steps, values = grams.steps, table.to_numpy()
    rare = steps.usable_ & ~grams.present_enough(values)
    presence = table.loc[:, rare].notna().mean()
    ledger = join_ledgers(
        *ledgers, steps.ledger(), ledger_rows("feature", presence.index, "group presence", presence, min_presence)
    )
    kept = steps.usable_ & ~rare
    require_features(int(kept.sum()), ledger)
    observed = pd.DataFrame(steps.observed(values, ids)[:, kept], ids, table.columns[kept])
    return Setup(factorial, design, grams, prepared, observed, min_presence, ledger, checks)
