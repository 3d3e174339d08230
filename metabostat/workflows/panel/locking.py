"""Fit the chosen size to all the samples, and gather what a new sample will need."""

import pandas as pd
from scipy.special import expit

from metabostat.core.errors import InputError
from metabostat.core.outcome import Classes
from metabostat.core.sheet import level_text
from metabostat.core.study import Study
from metabostat.models.panel import Aim, FeaturePath, Tuning
from metabostat.models.shift import GroupMoments, choose_controls
from metabostat.preprocess import Pipeline
from metabostat.preprocess.analysis import Analysis
from metabostat.workflows.panel.fingerprints import Fingerprints
from metabostat.workflows.panel.matching import identities
from metabostat.workflows.panel.model import ClinicalColumn, Label, PanelModel

_MOSTLY_PRESENT = 0.95


def lock(
    study: Study,
    analysis: Analysis,
    outcome: Classes,
    complete: pd.DataFrame,
    path: FeaturePath,
    tuning: Tuning,
    *,
    clinical: tuple[ClinicalColumn, ...],
    aim: Aim,
) -> PanelModel:
    """The panel of all the rows, with the size, log odds and cut-off that the folds decided.

    `complete` holds the features that passed, as the model reads them.
    """
    order, coef, log_odds = path.lock(tuning.size, tuning.log_odds[tuning.size - 1])
    if not len(order):
        raise InputError("No feature varies among these samples, beyond their batches and clinical columns.")
    measured, prepared = analysis.measured, analysis.prepared
    ids, names = measured.index, measured.columns
    panel, presence = names[order], measured.notna().mean()
    required = Pipeline.fit(prepared, ids, panel, among=names).needs

    # A control must not make new samples need a block that the panel does not read.
    normalised = [name for block in analysis.steps.blocks if block.normaliser for name in names[block.amounts]]
    readable = complete.columns.isin(required) | ~complete.columns.isin(normalised)
    eligible = readable & ~complete.columns.isin(panel) & (presence[complete.columns] >= _MOSTLY_PRESENT).to_numpy()
    controls = complete.columns[choose_controls(complete.to_numpy(), outcome.y, eligible)]
    pipeline = Pipeline.fit(prepared, ids, panel.append(controls), among=names)

    features = identities(study.features.reindex(pipeline.needs)).assign(
        required=pipeline.needs.isin(required),
        presence=presence,
        median=measured[pipeline.columns].median(),
        qc_median=prepared.qc.reindex(columns=pipeline.columns).median(),
    )
    n_subjects = int(analysis.design.units.max()) + 1
    return PanelModel(
        group=outcome.name,
        labels=(_own_label(study, outcome, 0), _own_label(study, outcome, 1)),
        coefficients=pd.Series(coef, panel.rename(None)),
        clinical=clinical,
        log_odds=log_odds,
        clinical_only=tuning.clinical_only,
        cutoff=float(expit(tuning.cutoff)),
        aim=aim,
        pipeline=pipeline,
        features=features,
        panel_moments=GroupMoments.learn(complete[panel].to_numpy(), outcome.y, n_subjects),
        control_moments=GroupMoments.learn(complete[controls].to_numpy(), outcome.y, n_subjects),
        fingerprints=Fingerprints.learn([study.observed.loc[ids], measured], pipeline.input_scale, panel, controls),
    )


def _own_label(study: Study, outcome: Classes, code: int) -> Label:
    """A group's label as a number or a truth value, if that is how the sheet holds it."""
    level = outcome.level_names[code]
    first = study.samples.loc[outcome.observed.index[outcome.y == code], outcome.name].tolist()[0]
    return first if isinstance(first, int | float) and level_text(first) == level else level
