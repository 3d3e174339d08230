"""Lay the results of a comparison out as tables."""

import numpy as np
import pandas as pd

from metabostat.arms.builtin import CONSENSUS_OF
from metabostat.resampling import metrics
from metabostat.resampling.nested import HeldOut, Null
from metabostat.resampling.reported import Reported
from metabostat.resampling.validate import Validation
from metabostat.univariate import FeatureTester, battery_table
from metabostat.workflows.compare.setup import Setup

ALPHA = 0.05
_FROM_BATTERY = ["higher_in", "log2_fold_change", "effect_size", "test", "p", "q"]


def tested_values(setup: Setup) -> pd.DataFrame:
    """The features that passed the filters, normalised and transformed, with their gaps."""
    data = setup.procedure.data
    return pd.DataFrame(setup.screened.steps.observed(data.X), data.ids, data.names)[setup.passed]


def univariate_table(setup: Setup, values: pd.DataFrame) -> pd.DataFrame:
    """The battery's table for all the samples."""
    procedure, steps = setup.procedure, setup.screened.steps
    design = (setup.groups, procedure.covariates, procedure.test)
    table = battery_table(values, steps.scale, *design, observations=procedure.observations)
    if steps.transform == "glog":  # its differences are not log ratios
        raw = pd.DataFrame(steps.normalised(procedure.data.X), values.index, procedure.data.names)[values.columns]
        table["log2_fold_change"] = battery_table(raw, "raw", *design)["log2_fold_change"]
    if procedure.r_battery:
        tester = FeatureTester(values.to_numpy(), procedure.observations)
        from_r = procedure.battery_in_r(tester, procedure.data.y, np.arange(values.shape[1]))
        table[from_r.columns] = from_r.set_axis(table.index)
    return table.loc[setup.in_study_order].rename_axis("feature")


def selection_table(setup: Setup, reported: dict[str, Reported]) -> pd.DataFrame:
    """Features × arms. An arm that shows no selection uses, and so selects, every feature."""
    masks = {name: setup.screened.passed[0] if arm.selected is None else arm.selected for name, arm in reported.items()}
    return pd.DataFrame(masks, setup.procedure.data.names).loc[setup.in_study_order].rename_axis("feature")


def summary_table(
    selected: pd.DataFrame,
    reported: dict[str, Reported],
    validation: dict[str, Validation],
    held_out: list[HeldOut],
    null: Null,
    pairwise: pd.DataFrame,
) -> pd.DataFrame:
    """One row per arm."""
    rows = {}
    for position, (name, checked) in enumerate(validation.items()):
        arm, times = reported[name], held_out[position].times_selected
        rows[name] = {
            "n_selected": int(selected[name].sum()),
            "n_selected_null": np.median(null.n_selected[:, position]) if len(null.n_selected) else np.nan,
            "r2y": arm.r2y,
            "q2": checked.q2,
            "q2_sd": checked.q2_sd,
            "q2_apparent": arm.q2_apparent,
            "auc": checked.auc,
            "auc_low": checked.roc.auc_low,
            "auc_high": checked.roc.auc_high,
            "balanced_accuracy": checked.balanced_accuracy,
            "p": checked.p,
            "p_adjusted": null.p(adjusted=True)[position],
            "p_cv_anova": checked.p_cv_anova,
            "stability": np.nan if times is None else metrics.selection_stability(times, len(checked.by_fold)),
            "n_components": arm.n_components,
            "engine": "" if arm.model is None else getattr(arm.model, "engine_", "native"),
        }
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("method")
    pairs, best = pairwise[pairwise["measure"] == "q2"], table["q2"].idxmax()
    sides = (("arm", "against"), ("against", "arm"))
    table["p_vs_best"] = pd.concat([pairs[pairs[one] == best].set_index(other)["p_holm"] for one, other in sides])
    no_evidence = (table["p_adjusted"] > ALPHA) | (table["q2"] <= 0)
    table["verdict"] = np.select([no_evidence, table["p_adjusted"].isna()], ["no evidence", "not tested"], "evidence")
    return table


def marker_table(
    setup: Setup,
    selected: pd.DataFrame,
    univariate: pd.DataFrame,
    reported: dict[str, Reported],
    frequency: pd.Series | None,
    annotations: pd.DataFrame | None,
) -> pd.DataFrame:
    """Everything known about each feature that passed the filters, the best supported first."""
    table = pd.DataFrame({"consensus": selected[list(CONSENSUS_OF)].all(axis=1), "n_methods": selected.sum(axis=1)})
    table = table.join(univariate[_FROM_BATTERY])
    for name in ("opls_pareto", "opls_uv", "fdr_opls_pareto", "fdr_opls_uv"):
        table[f"vip_{name}"] = getattr(reported[name].model, "vip_", np.nan)
    lasso = reported["lasso"].model
    table["lasso_coef"] = lasso.standardised_coef_
    table["lasso_frequency"] = np.nan if frequency is None else frequency
    twins = {name: "; ".join(other for other in each if other != name) for each in lasso.twins_ for name in each}
    table["identical_to"] = pd.Series(twins, dtype=str).reindex(table.index, fill_value="")
    if annotations is not None:
        matches = annotations["compound"].astype(str) + " [" + annotations["adduct"] + "]"
        table["putative"] = matches.groupby(annotations["feature"]).agg("; ".join).reindex(table.index, fill_value="")
    features = setup.procedure.prepared.study.features
    table = table.join(features.rename(columns={name: f"{name}_annotation" for name in table.columns})).sort_index()
    return table.sort_values(["consensus", "n_methods", "p"], ascending=[False, False, True], kind="stable")
