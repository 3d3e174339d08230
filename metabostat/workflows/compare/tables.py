"""Lay the results of a comparison out as tables."""

import numpy as np
import pandas as pd

from metabostat.arms.base import Arm, MarkerColumn
from metabostat.core.metrics import Metric
from metabostat.core.outcome import Outcome
from metabostat.featurewise.survival import SurvivalTimes
from metabostat.resampling.permutations import Null
from metabostat.resampling.validation import Validation
from metabostat.workflows.compare.fitted import Reported
from metabostat.workflows.compare.methods import Methods

ALPHA = 0.05
_FROM_TESTS = [
    *("higher_in", "log2_fold_change", "log2_fold_change_low", "log2_fold_change_high"),
    *("slope", "slope_low", "slope_high", "ratio", "ratio_low", "ratio_high", "estimate", "se", "effect_size"),
    *("test", "p", "q", "hit", "follows_overall_level"),
]


def selection_table(methods: Methods, reported: dict[str, Reported]) -> pd.DataFrame:
    """The features that passed the filters of some recipe × arms."""
    features = methods.main.analysis.features
    for other in methods.by_recipe[1:]:
        features = features.union(other.analysis.features, sort=False)
    columns = {name: features.isin(arm.selected) for name, arm in reported.items()}
    return pd.DataFrame(columns, features.rename("feature"))


def voters(arms: dict[str, Arm]) -> list[str]:
    """The arms that the consensus is of: those with a vote, or else all."""
    return [name for name, arm in arms.items() if arm.family] or list(arms)


def summary_table(
    reported: dict[str, Reported], validation: dict[str, Validation], null: Null, pairwise: pd.DataFrame
) -> pd.DataFrame:
    """One row per arm."""
    rows = {}
    for position, (name, checked) in enumerate(validation.items()):
        arm = reported[name]
        rows[name] = {
            "n_selected": len(arm.selected),
            "n_selected_null": np.median(null.n_selected[:, position]) if len(null.n_selected) else np.nan,
            "r2y": arm.r2y,
            **checked.scores,
            "q2_apparent": arm.q2_apparent,
            "rmse": checked.rmse,
            "auc": checked.auc,
            "auc_low": checked.auc_interval[0],
            "auc_high": checked.auc_interval[1],
            "balanced_accuracy": checked.balanced_accuracy,
            "p": checked.p,
            "p_adjusted": null.p(adjusted=True)[position],
            "p_cv_anova": checked.p_cv_anova,
            "stability": checked.stability,
            "n_components": arm.n_components,
            "engine": "" if arm.model is None else getattr(arm.model, "engine_", "native"),
        }
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("method")
    if table["rmse"].isna().all():
        del table["rmse"]
    metric = checked.metric
    pairs, best = pairwise[pairwise["measure"] == metric.name], table[metric.name].idxmax()
    sides = (("arm", "against"), ("against", "arm"))
    table["p_vs_best"] = pd.concat([pairs[pairs[one] == best].set_index(other)["p_holm"] for one, other in sides])
    no_evidence = (table["p_adjusted"] > ALPHA) | (table[metric.name] <= metric.chance)
    table["verdict"] = np.select([no_evidence, table["p_adjusted"].isna()], ["no evidence", "not tested"], "evidence")
    return table


def best_arm(summary: pd.DataFrame, metric: Metric) -> str | None:
    """The arm that predicts better than the mean and than every other arm, if there is one."""
    leader = summary[metric.name].idxmax()
    beats_the_rest = (summary["p_vs_best"].drop(leader) <= ALPHA).all()
    return str(leader) if beats_the_rest and summary.loc[leader, "verdict"] != "no evidence" else None


def prediction_table(outcome: Outcome, validation: dict[str, Validation]) -> pd.DataFrame:
    """Each arm's held-out prediction. For several groups it is the group with the highest mean prediction."""
    columns = {}
    for name, checked in validation.items():
        predicted = checked.predictions.drop(columns="observed")
        if checked.confusion is not None and predicted.shape[1] > 1:
            columns[name] = pd.Series(checked.confusion.columns[predicted.to_numpy().argmax(axis=1)], predicted.index)
        else:
            columns[name] = predicted["predicted"]
    observed = outcome.observed.astype(str).rename("group") if outcome.groups else outcome.observed.rename("observed")
    if isinstance(outcome, SurvivalTimes):
        observed = outcome.table
    return pd.concat([observed, pd.DataFrame(columns)], axis=1, join="inner")


def marker_table(
    methods: Methods, selected: pd.DataFrame, columns: list[MarkerColumn], annotations: pd.DataFrame | None
) -> pd.DataFrame:
    """Everything known about each feature that passed the filters, the best supported first."""
    tests = methods.main.tests.reindex(selected.index)
    tests = tests.assign(**{flag: tests[flag].eq(True) for flag in ("hit", "follows_overall_level")})
    consensus = tests["hit"] & selected[voters(methods.arms)].all(axis=1)
    table = pd.DataFrame({"consensus": consensus, "n_methods": selected.sum(axis=1)})
    table = table.join(tests[[name for name in _FROM_TESTS if name in tests]])
    for column in columns:
        table[column.name] = column.values
    if annotations is not None:
        matches = annotations["compound"].astype(str) + " [" + annotations["adduct"] + "]"
        table["putative"] = matches.groupby(annotations["feature"]).agg("; ".join).reindex(table.index, fill_value="")
    features = pd.concat([each.analysis.prepared.study.features for each in methods.by_recipe])
    features = features[~features.index.duplicated()].rename(columns={name: f"{name}_annotation" for name in table})
    is_ascending = {"consensus": False, "hit": False, "n_methods": False, "p": True}
    order = table.sort_index().sort_values(list(is_ascending), ascending=list(is_ascending.values()), kind="stable")
    return table.join(features).loc[order.index]
