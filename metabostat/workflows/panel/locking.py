"""Fit the chosen size to all the samples, and gather what a new sample will need."""

import pandas as pd
from scipy.special import expit

from metabostat.core.errors import InputError
from metabostat.core.sheet import level_text
from metabostat.core.study import Study
from metabostat.models.panel import Aim, FeaturePath, Tuning
from metabostat.models.shift import GroupMoments, choose_controls
from metabostat.preprocess import Pipeline
from metabostat.workflows.panel.fingerprints import Fingerprints
from metabostat.workflows.panel.matching import identities
from metabostat.workflows.panel.model import ClinicalColumn, Label, PanelModel
from metabostat.workflows.two_groups import TwoGroups

_MOSTLY_PRESENT = 0.95


def lock(
    study: Study, data: TwoGroups, path: FeaturePath, tuning: Tuning, clinical: tuple[ClinicalColumn, ...], aim: Aim
) -> PanelModel:
    """The panel of all the rows, with the size, log odds and cut-off that the folds decided."""
    order, coef, log_odds = path.lock(tuning.size, tuning.log_odds[tuning.size - 1])
    if not len(order):
        raise InputError("No feature varies among these samples, beyond their batches and clinical columns.")
    ids, names = data.table.index, data.table.columns
    panel, presence = names[order], data.table.notna().mean()
    normalised = [block.of(names.to_numpy()) for block in data.steps.blocks if block.normaliser is not None]
    read = panel.append([pd.Index(block) for block in normalised if panel.isin(block).any()])
    unread = [name for block in normalised if not panel.isin(block).any() for name in block]
    passed = data.complete.columns
    eligible = ~passed.isin([*panel, *unread]) & (presence[passed] >= _MOSTLY_PRESENT).to_numpy()
    controls = passed[choose_controls(data.complete.to_numpy(), data.y, eligible)]
    pipeline = Pipeline.fit(data.prepared, ids, panel.append(controls), among=names)

    standards = list(pipeline.recipe.internal_standard)
    features = identities(study.features.reindex(pipeline.needs)).assign(
        required=pipeline.needs.isin([*read, *standards]),
        presence=presence,
        median=data.table[pipeline.columns].median(),
        qc_median=data.prepared.qc.reindex(columns=pipeline.columns).median(),
    )
    n_subjects, forms = int(data.design.units.max()) + 1, [study.observed.loc[ids], data.table]
    return PanelModel(
        group=data.groups.column,
        labels=(_own_label(study, data, 0), _own_label(study, data, 1)),
        coefficients=pd.Series(coef, panel.rename(None)),
        clinical=clinical,
        log_odds=log_odds,
        clinical_only=tuning.clinical_only,
        cutoff=float(expit(tuning.cutoff)),
        aim=aim,
        pipeline=pipeline,
        features=features,
        panel_moments=GroupMoments.learn(data.complete[panel].to_numpy(), data.y, n_subjects),
        control_moments=GroupMoments.learn(data.complete[controls].to_numpy(), data.y, n_subjects),
        fingerprints=Fingerprints.learn(forms, pipeline.input_scale, panel, controls),
    )


def _own_label(study: Study, data: TwoGroups, code: int) -> Label:
    """A group's label as a number or a truth value, if that is how the sheet holds it."""
    level = data.groups.levels[code]
    first = study.samples.loc[data.table.index[data.y == code], data.groups.column].tolist()[0]
    return first if isinstance(first, int | float) and level_text(first) == level else level
