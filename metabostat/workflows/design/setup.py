"""From a study and the names of its factors to the experiment that is resampled."""

from dataclasses import dataclass
from math import prod

import numpy as np
import pandas as pd

from metabostat.core import factors, splits
from metabostat.core.arrays import Array
from metabostat.core.errors import InputError, listed
from metabostat.core.factor_splits import HoldOut
from metabostat.core.groups import text_column
from metabostat.core.study import Study, require_study
from metabostat.models.structured.estimator import StructuredPLS
from metabostat.models.structured.fitting import INNER_FOLDS, LEAVE_ONE_OUT_UP_TO
from metabostat.preprocess import (
    Audit,
    FoldPreprocessor,
    Prepared,
    Recipe,
    audit,
    join_ledgers,
    ledger_rows,
    prepare,
    require_features,
)
from metabostat.resampling.double_cv import Experiment
from metabostat.resampling.fold_grams import FoldGrams


@dataclass(frozen=True)
class Setup:
    """A study that is ready to be modelled. Rows are sorted by ID and columns by name.

    Attributes:
        observed: The features that pass the filters in all samples, normalised and transformed, with their gaps.
        complete: The same, imputed.
    """

    experiment: Experiment
    prepared: Prepared
    sheet: pd.DataFrame
    observed: pd.DataFrame
    complete: pd.DataFrame
    scale: str
    ledger: pd.DataFrame
    audit: Audit


def set_up(study: Study, model: StructuredPLS, subject: str | None, recipe: Recipe) -> Setup:
    """Prepare the study, read its design, and refuse what cannot be analysed."""
    require_study(study)
    plain, spacings = factors.factor_names(model.categorical, model.ordinal)
    names = [*plain, *spacings]
    labelled = {name: text_column(study, name, "factor").index for name in names}
    prepared = prepare(study, recipe)
    ids, ledgers = prepared.study.intensities.index.sort_values(), [prepared.ledger]
    for name in names:
        ledgers.append(ledger_rows("sample", ids.difference(labelled[name]), f"no {name} label"))
        ids = ids[ids.isin(labelled[name])]
    sheet, table = study.samples.loc[ids], prepared.study.intensities.loc[ids].sort_index(axis=1)
    design = factors.find_factorial(sheet, model.categorical, model.ordinal)
    model.make_fitter(design)
    units = _units(study, table, subject)
    factors.require_replicated_levels(design, units)
    checks = audit(prepared.study.subset(ids), names, subject=subject)
    checks.refuse_confounding()

    # The filter cannot ask for presence in a level without reading the factors, so it asks for as many samples.
    min_presence = (recipe.min_group_presence or 0) / max(len(factor.levels) for factor in design.factors)
    values = table.to_numpy()
    grams, steps = FoldGrams(prepared, table, model.scaling, min_presence), FoldPreprocessor(prepared, table.columns)
    steps.fit(values)
    rare = steps.usable_ & ~grams.present_enough(values)
    presence = table.loc[:, rare].notna().mean()
    ledger = join_ledgers(
        *ledgers, steps.ledger(), ledger_rows("feature", presence.index, "group presence", presence, min_presence)
    )
    kept = steps.usable_ & ~rare
    require_features(int(kept.sum()), ledger)
    observed, complete = (
        pd.DataFrame(f(values)[:, kept], ids, table.columns[kept]) for f in (steps.observed, steps.complete)
    )
    scale = "glog" if prepared.transform == "glog" else steps.scale
    experiment = Experiment(design, units, grams, model.random_state)
    return Setup(experiment, prepared, sheet, observed, complete, scale, ledger, checks)


def _units(study: Study, table: pd.DataFrame, subject: str | None) -> Array:
    subjects = None if subject is None else text_column(study, subject, "subject").reindex(table.index)
    if subjects is not None and subjects.isna().any():
        raise InputError(
            f"The samples {listed(table.index[subjects.isna()])} have no value in the subject column "
            f'"{subject}". Fill it in, or exclude them.'
        )
    units = splits.unit_codes(table, subjects, study.copies)
    if units.max() < 2:
        raise InputError(
            f"There are only {units.max() + 1} independent samples or subjects, and double cross-validation needs "
            "three. Rows that are identical, or that share a subject, count once."
        )
    return units


def design_notes(setup: Setup, hold_out: HoldOut) -> list[str]:
    """What a reader should know about the cells, the splits and the gaps."""
    design, units, notes = setup.experiment.design, setup.experiment.units, []
    possible = prod(len(factor.levels) for factor in design.factors)
    if len(design.cells) < possible:
        notes.append(f"The design has {len(design.cells)} of its {possible} cells.")
    if len(lone := np.array(design.cell_names)[factors.replicates(design.cell_of, units) < 2]):
        fate = (
            "" if hold_out.scheme == "k-fold" else " Unless it shares a subject with other cells, it is never tested."
        )
        notes.append(f"Cells with one replicate: {listed(lone)}.{fate}")
    if hold_out.scheme == "k-fold":
        notes.append(f"Cells lack replicates, so the test sets come from grouped {hold_out.n_folds}-fold splits.")
    if hold_out.scheme == "subject":
        notes.append("Some subjects or identical rows span cells, so each is held out whole.")
    if len(units) - hold_out.draw(1, np.random.default_rng(0)).sum() > LEAVE_ONE_OUT_UP_TO:
        notes.append(f"With over {LEAVE_ONE_OUT_UP_TO} training samples, the inner loop has {INNER_FOLDS} folds.")
    unlabelled = setup.ledger["rule"].isin([f"no {name} label" for name in design.names])
    if unlabelled.any():
        notes.append(f"Left out for lacking a level of some factor: {listed(setup.ledger['name'][unlabelled])}.")
    if share := setup.observed.isna().to_numpy().mean():
        how = "the nearest training rows" if setup.prepared.recipe.imputation == "knn" else "half the training minimum"
        notes.append(f"Gaps are {share:.1%} of the modelled values, and were filled from {how}.")
    return notes


def entanglement(design: factors.Factorial) -> list[str]:
    """A sentence for each factor that others determine."""
    return [
        f'"{name}" cannot be told apart from {listed(others)}, which fix its level. It cannot be shuffled within '
        "them, and so has no p."
        for name, others in factors.entangled(design).items()
    ]
