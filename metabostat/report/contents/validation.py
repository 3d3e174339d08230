"""The report of one model's validation, and the parts of it that a comparison has too."""

from functools import partial

import pandas as pd

from metabostat.core.metrics import Q2
from metabostat.core.result import counted, short_number
from metabostat.report import plot
from metabostat.report.document import Chart, Document, Section, Sheet, Table, document_of
from metabostat.report.plot.performance import Validated
from metabostat.report.wording import p_value
from metabostat.resampling.validation import Validation
from metabostat.workflows.shared import ALPHA

_MOST_RESPONSES = 8
_MEASURES = {
    "q2": "Q²: 1 is perfect prediction, and 0 none",
    "q2_sd": "SD of Q² over the repeats",
    "rmse": "RMSE, the typical error",
    "auc": "AUC: 1 is perfect separation, and 0.5 none",
    "balanced_accuracy": "Balanced accuracy",
    "p": "Permutation p",
    "smallest_p": "The least p that the shuffles can give",
    "p_cv_anova": "p of CV-ANOVA",
}


@document_of.register
def validation_report(result: Validation) -> Document:
    """Whether the model predicts, how well, and every held-out figure."""
    n_repeats, has_evidence = result.folds.shape[1], bool(result.p <= ALPHA and result.q2 > 0)
    verdict = f"There is {'evidence' if has_evidence else 'no evidence'} that the model predicts held-out samples"
    if pd.isna(result.p):
        verdict = "No permutation test was run, so the model's performance may be chance"
    answer = [
        f"{verdict} (Q² = {result.q2:z.2f}, {p_value(result.p)}).",
        f"It was refitted in each fold of {counted(n_repeats, 'repeat')} of {len(result.by_fold) // n_repeats}-fold "
        f"cross-validation, and for each of {counted(len(result.null), 'shuffle')}.",
    ]
    held_out = {"Q²": result.q2, "AUC": result.auc, "balanced accuracy": result.balanced_accuracy, "RMSE": result.rmse}
    figures = [(short_number(value), f"held-out {name}") for name, value in held_out.items() if pd.notna(value)]
    summary = result.summary.rename_axis("measure").to_frame("value")
    predictions = result.predictions.rename_axis("sample")
    sheets = [
        Sheet("summary", "The held-out figures.", summary),
        Sheet("predictions", "Each sample's held-out prediction, averaged over the repeats.", predictions),
        Sheet("folds", "The fold that held each sample out, in each repeat.", result.folds.rename_axis("sample")),
        Sheet("by_fold", "Q² and AUC in each fold of each repeat.", result.by_fold),
        Sheet("permutation_null", "Q² under shuffled labels.", pd.DataFrame({"q2": result.null})),
    ]
    if result.confusion is not None:
        sheets.append(Sheet("roc", "Held-out ROC curves with 95% bands.", roc_table(result)))
        sheets.append(Sheet("confusion", "Held-out samples by observed and predicted class.", confusion_table(result)))
    measures = result.summary.rename(_MEASURES).rename_axis("Measure").to_frame("Value")
    return Document(
        title="Validation of a model",
        answer=answer,
        decisions=result.decisions,
        tone="found" if has_evidence else "none",
        key_figures=[p_figure(result.p, result.smallest_p), *figures],
        sections=[
            Section("Held-out performance", [held_out_charts(result, result, None), Table(measures, sheet="summary")]),
            Section("Samples", [Table(predictions, sheets[1].about, "predictions", searchable=True)]),
        ],
        sheets=sheets,
    )


def p_figure(p: float, smallest_p: float) -> tuple[str, str]:
    """A permutation p as a key figure, marked if no shuffle could have given a smaller one."""
    if pd.isna(p):
        return "not tested", "permutation p"
    return f"{p:.3g}", "permutation p, the least that these shuffles can give" if p <= smallest_p else "permutation p"


def held_out_charts(result: Validated, checked: Validation, method: str | None) -> list[Chart]:
    """The figures of the validation `checked`, which is `result` itself or its `method`'s."""
    charts = []
    if checked.confusion is None and checked.metric == Q2:
        caption = "Each sample is predicted by models that never saw it. On the dashed line, a prediction is exact."
        for response in range(min(checked.predictions.shape[1] // 2, _MOST_RESPONSES)):
            name = f"predicted_{response + 1}" if response else "predicted"
            charts.append(Chart(name, caption, partial(plot.predicted, result, method, response=response)))
    elif checked.confusion is not None:
        has_two = len(checked.confusion) == 2
        scores = "Each sample is scored by models that never saw it. Unlike fitted scores, these do not separate noise."
        curves = "The held-out ROC curve of each group against the rest."
        if has_two:
            curves = "ROC curves of held-out samples. The dashed diagonal is chance."
        calls = "How the held-out samples of each group were called, in percent."
        charts = [
            Chart("roc", curves, partial(plot.roc, result, None if has_two else method)),
            Chart("confusion", calls, partial(plot.confusion, result, method)),
            Chart("opls_scores", scores, partial(plot.opls_scores, result, method)),
        ]
    if len(checked.null):
        caption = (
            f"{checked.metric.title} under shuffled labels. Real and shuffled labels use one partition, so the line "
            "may differ from the table. The p is this model's own, with no allowance for other methods."
        )
        charts.append(Chart("permutation_null", caption, partial(plot.permutation_null, result, method)))
    return charts


def roc_table(checked: Validation) -> pd.DataFrame:
    """The curve of two classes, or those of several one under another."""
    if len(checked.rocs) == 1:
        return checked.roc.curve
    return pd.concat({name: each.curve for name, each in checked.rocs.items()}, names=["group"])


def confusion_table(checked: Validation) -> pd.DataFrame:
    """The confusion matrix with a row for each entry."""
    return pd.DataFrame(checked.confusion).stack().to_frame("samples")
