"""The report of a benchmark."""

from functools import partial

from metabostat.core.result import counted, series
from metabostat.report.document import Chart, Document, Section, Sheet, Table, document_of
from metabostat.report.plot.comparison import benchmark
from metabostat.report.wording import titled
from metabostat.workflows.benchmark import Benchmark, method_name

_TITLES = {"wins": "Studies won", "difference": "Mean difference", "ahead": "Ahead in", "behind": "Behind in"}
_FORMATS = {"Q²": ".2f", "AUC": ".3f", "C-index": ".3f", "Stability": ".2f"}
_FORMATS |= {"Mean rank": ".1f", "Rank": "g", "Seconds": ".1f"}


@document_of.register
def benchmark_report(result: Benchmark) -> Document:
    """The ranking, each study's figures, and the paired tests."""
    methods = list(zip(result.ranks["recipe"], result.ranks["arm"], strict=True))
    names = result.titles | {method_name(result.table, *method): result.method_name(*method) for method in methods}

    def table(sheet: str, caption: str) -> Table:
        shown = getattr(result, sheet).drop(columns="score", errors="ignore").dropna(axis=1, how="all")
        shown = shown.assign(**{side: shown[side].map(names) for side in ("arm", "against") if side in shown})
        return Table(titled(shown, **_TITLES), caption, sheet, _FORMATS)

    score = "A study's score is its held-out AUC, its Q² for a quantity, or its C-index for a survival time."
    chart = Chart(
        "benchmark", f"Each method's distance from the best of each study. {score}", partial(benchmark, result)
    )
    within = (
        "Within a study, every method had the same splits. Stability is the agreement of the selections across folds. "
        "A method's first seconds may include compiling it."
    )
    sections = [
        Section("The ranking", [table("ranks", "Means over the studies; rank 1 is the best."), [chart]]),
        Section("Each study", [table("table", within)]),
    ]
    if len(result.overall):
        caption = "Wilcoxon's signed-rank test of the studies' scores. It needs six studies to reach 0.05 for one pair."
        sections.append(Section("Paired tests", [table("overall", caption)]))
    return Document(
        title="Benchmark of methods",
        answer=result.headline,
        tone="none" if result.best is None else "found",
        decisions=result.decisions,
        sections=sections,
        sheets=[
            Sheet("table", "One row per study, recipe and method.", result.table),
            Sheet("ranks", "Means over the studies, the best first.", result.ranks),
            Sheet("pairwise", "Every two methods within each study, fold by fold.", result.pairwise),
            Sheet("overall", "Every two methods over the studies.", result.overall),
        ],
        methods=[_methods(result)],
    )


def _methods(result: Benchmark) -> str:
    settings = result.settings
    studies = series(f'"{name}"' for name in settings["studies"])
    return (
        f"The methods ({'; '.join(result.titles.values())}) were compared under "
        f"{counted(len(settings['recipes']), 'recipe')} ({series(settings['recipes'])}) in the studies {studies}. "
        f"Within a study all had the same splits, from {counted(settings['n_repeats'], 'repeat')} of cross-validation "
        f"with at most {settings['n_folds']} folds that kept each subject whole, and every step that learns from "
        "biological samples was refitted in each training fold. Methods were ranked within each study by the held-out "
        "AUC, by Q² for a quantity, or by the C-index for a survival time. "
        "Pairs were compared within a study by the corrected resampled t-test, and over the studies by "
        f"Wilcoxon's signed-rank test, each with Holm's adjustment. The random seed was {settings['random_state']}."
    )
