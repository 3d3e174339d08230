"""The lists, permutation tests and intervals of `compare_methods`."""

from dataclasses import replace

import numpy as np
from sklearn.metrics import roc_auc_score

import metabostat as ms
from benchmarks.calibration import settings
from benchmarks.calibration.areas.battery import batteries
from benchmarks.calibration.settings import N_MARKERS, WIDE
from benchmarks.calibration.tables import ALPHA, Table
from metabostat.arms.builtin import CONSENSUS_OF, build_arms
from metabostat.arms.learners import learner_for
from metabostat.core import splits
from metabostat.resampling import metrics
from metabostat.resampling.nested import cross_validate, make_fold, permutation_null
from metabostat.resampling.reported import report_arm
from metabostat.resampling.roc import held_out_roc
from metabostat.resampling.validate import describe
from metabostat.workflows.compare.setup import Question, set_up

NARROW = 200
SHOWN_ARMS = ("opls_uv", "fdr_opls_uv", "lasso")


def analysis(setting, study, seed, extra_arms=()):
    """What `compare_methods` runs with its defaults, ready to be run in parts."""
    question = Question("group", None, None, test="auto", fdr=ALPHA, **setting.options)
    recipe = ms.Recipe.for_workflow(None, "auto", "half_minimum")
    return set_up(study, question, recipe, build_arms(extra_arms, "native", None, None, seed), "native", seed)


def selections(setup, names):
    """Each arm's list from all the samples, as a mask over the features."""
    procedure, found = setup.procedure, {}
    for name in names:
        arm = procedure.arms[name]
        masks = procedure.features_for(arm, setup.screened)
        learner = learner_for(arm.model, procedure.data, procedure.seed)
        found[name] = (masks if arm.screen_selects else learner.fit(setup.screened.fold, masks).selected)[0]
    return found


def null_lists(setting, seed):
    setup = analysis(setting, setting.draw(WIDE, seed)[0], seed, ("vip_q", "stability"))
    found = selections(setup, ("opls_uv", "fdr_opls_uv", "vip_q", "stability"))
    both = found["opls_uv"] & found["fdr_opls_uv"]
    consensus = both.any() and (both & selections(setup, ["lasso"])["lasso"]).any()
    return {
        "any hit: FDR then OPLS-DA*": found["fdr_opls_uv"].any(),
        "any hit: consensus*": consensus,
        "any hit: VIP q*": found["vip_q"].any(),
        "# stability (bound 1)": found["stability"].sum(),
        "share with VIP > 1": found["opls_uv"].sum() / len(setup.passed),
    }


def planted_lists(setting, seed):
    study = setting.draw(WIDE, seed)[0]
    setup = analysis(setting, study, seed, ("vip_q", "stability"))
    lists = {name: (table["q"] < ALPHA).to_numpy() for name, table in batteries(setting, study).items()}
    found = selections(setup, (*CONSENSUS_OF, "vip_q", "stability"))
    lists |= {"VIP q": found["vip_q"], "VIP > 1": found["opls_uv"], "FDR then OPLS-DA": found["fdr_opls_uv"]}
    lists |= {"LASSO": found["lasso"], "consensus": np.all([found[name] for name in CONSENSUS_OF], axis=0)}
    lists["stability"] = found["stability"]
    measured = {}
    for name, chosen in lists.items():
        false = chosen[N_MARKERS:].sum()
        error = (
            {"# false features: stability (bound 1)": false}
            if name == "stability"
            else {f"FDR: {name}" + "*" * (name in ("default", "VIP q")): false / max(chosen.sum(), 1)}
        )
        measured |= error | {f"power: {name}": chosen[:N_MARKERS].mean()}
    return measured


def null_permutations(setting, seed):
    """Whether each p reaches 0.05 with 19 shuffles: only if none does as well, so the rest are skipped once one has."""
    procedure = analysis(setting, setting.draw(NARROW, seed)[0], seed).procedure
    data, names = procedure.data, list(procedure.arms)
    partitions = splits.partitions(7, None, data.y, data.units, seed)
    unbeaten = np.ones(len(names) + 1, dtype=bool)
    for count in (2, 5, 12):
        if unbeaten.any():
            null = permutation_null(
                procedure, len(names), partitions[0], count, 100 * seed + count, False, 1, procedure.strata
            )
            unbeaten &= np.append(null.p(), null.p(adjusted=True).min()) < 1.5 / (count + 1)
    held_out = cross_validate(procedure, partitions, False, 1)
    checked = {name: describe(data, held_out[k], null, k) for k, name in enumerate(names)}
    by_fold, sizes = (
        {name: each.by_fold for name, each in checked.items()},
        metrics.subjects_per_class(data.y == 1, data.units),
    )
    pairs = metrics.compare_in_pairs(by_fold, partitions[0].max() + 1, sizes)
    found = {f"{name}*": reached for name, reached in zip([*names, "all arms"], unbeaten, strict=True)}
    found["CV-ANOVA*"] = any(each.p_cv_anova < ALPHA for each in checked.values())
    return found | {"AUCs differ*": (pairs.loc[pairs["measure"] == "auc", "p_holm"] < ALPHA).any()}


def with_new_samples(setting, seed):
    """The analysis, its held-out results, the groups of new samples, and a function that predicts those from rows."""
    study, (new, group) = setting.draw(WIDE, seed, n_new=max(3, 400 // sum(setting.sizes)))
    setup = analysis(setting, study, seed)
    procedure = replace(setup.procedure, arms={name: setup.procedure.arms[name] for name in SHOWN_ARMS})
    data = procedure.data
    held_out = cross_validate(procedure, splits.partitions(7, None, data.y, data.units, seed), False, 1)

    def predict(rows):
        y = np.append(data.y[rows], group)
        both = replace(data, X=np.vstack([data.X[rows], new]), y=y, units=np.arange(len(y)))
        return [each.predicted[0] for each in procedure.run(make_fold(both, both.units >= rows.sum(), y[None]))]

    return replace(setup, procedure=procedure), held_out, group, predict


def bias(setting, seed):
    """Each Q2 less the reported model's on new samples, and whether the AUC there is outside its interval."""
    setup, held_out, group, predict = with_new_samples(setting, seed)
    data, folds, found = setup.procedure.data, held_out[0].folds, {}
    final = predict(np.ones(len(data.y), dtype=bool))
    of_folds = [predict(labels != fold) for labels in folds[:3] for fold in np.unique(labels)]
    for k, name in enumerate(SHOWN_ARMS):
        truth = metrics.q2(final[k], group[:, None].astype(float))
        found[f"± Q2 bias: {name}"] = metrics.q2(held_out[k].predicted[0], data.as_numbers(data.y)) - truth
        found[f"± Q2 bias, apparent: {name}"] = report_arm(setup.procedure, setup.screened, name).q2_apparent - truth
        roc = held_out_roc(held_out[k].score[:, :, 0], data.y == 1, folds, data.units)
        typical, reported = (
            np.mean([roc_auc_score(group, each[k]) for each in of_folds]),
            roc_auc_score(group, final[k]),
        )
        found[f"AUC missed: {name}*"] = not roc.auc_low <= typical <= roc.auc_high
        found[f"AUC of the reported model below: {name}"] = reported < roc.auc_low
        found[f"AUC of the reported model above: {name}"] = reported > roc.auc_high
    return found


TABLES = [
    Table("lists", null_lists, settings.TWO_GROUPS),
    Table("planted", planted_lists, settings.PLANTED, 100),
    Table("permutations", null_permutations, settings.RESAMPLED),
    Table("bias", bias, settings.BIAS, 100),
]
