"""The saved tables of a comparison of methods."""

import pandas as pd

from metabostat.report.contents import shared
from metabostat.report.contents.validation import confusion_table, roc_table
from metabostat.report.document import Sheet
from metabostat.workflows.compare.result import Comparison


def comparison_sheets(result: Comparison) -> list[Sheet]:
    """The markers, the methods' performance, and the checks."""
    varied = pd.concat({"n_selected": result.sensitivity.counts, "retained": result.sensitivity.retained}, axis=1)
    survival = result.sensitivity.survival
    return [
        Sheet("summary", "One row per method.", result.summary),
        *_of_features(result),
        *_of_methods(result),
        Sheet("sensitivity", "The selections under other preprocessing.", varied.rename_axis("variant")),
        Sheet("survival", "The share of other preprocessing choices that select a feature.", survival),
        Sheet("pca", "PCA scores and outlier distances.", result.pca.scores.rename_axis("sample")),
        *shared.quality_sheets(result, result.ledger),
    ]


def _of_features(result: Comparison) -> list[Sheet]:
    groups, order = result.groups, result.markers.index
    direction = f' Changes are "{groups.case}" over "{groups.reference}".' if groups and len(groups.levels) == 2 else ""
    tests = result.univariate.loc[order[order.isin(result.univariate.index)]]
    sheets = [
        Sheet("markers", f"Every feature that passed the filters, the FDR list first.{direction}", result.markers),
        Sheet(
            "consensus", f"The part of the FDR list that the voting methods select too.{direction}", result.consensus
        ),
        Sheet("univariate", f"Each feature's own test.{direction}", tests),
        Sheet("selected", "Which method selects which feature.", result.selected.loc[order]),
    ]
    if len(followers := result.markers[result.markers["follows_overall_level"].eq(True)]):
        sheets.append(Sheet("overall_level", f"The hits that would not hold after normalising.{direction}", followers))
    if result.compounds["compound"].duplicated().any():
        sheets.append(Sheet("compounds", "Which features are ions of one compound.", result.compounds))
    if result.effects is not None:
        sheets.append(Sheet("effects", f"Hedges' g and power for the consensus.{direction}", result.effects))
    if result.annotations is not None:
        sheets.append(Sheet("annotations", "Putative matches by mass.", result.annotations))
    return sheets


def _of_methods(result: Comparison) -> list[Sheet]:
    null = pd.DataFrame({arm: each.null for arm, each in result.validation.items()}).rename_axis("permutation")
    sheets = [
        Sheet("overlap", "How many features each pair of methods shares.", result.overlap.rename_axis("method")),
        Sheet("pairwise", "Paired comparisons of the methods' held-out performance.", result.pairwise),
        Sheet("predictions", "Each method's held-out prediction.", result.predictions.rename_axis("sample")),
        Sheet("folds", "The fold that held each sample out, in each repeat.", result.folds.rename_axis("sample")),
        Sheet("permutation_null", f"Each method's {result.outcome.metric.title} under shuffled labels.", null),
    ]
    if result.groups is not None:
        rocs, counts = (
            pd.concat({arm: table_of(each) for arm, each in result.validation.items()}, names=["method"])
            for table_of in (roc_table, confusion_table)
        )
        sheets.append(Sheet("roc", "Held-out ROC curves with 95% bands.", rocs))
        sheets.append(
            Sheet("confusion", "Held-out samples by observed and predicted group, averaged over repeats.", counts)
        )
    return sheets
