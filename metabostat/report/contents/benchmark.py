"""The report of a benchmark."""

from functools import partial

from metabostat.core.result import counted, series
from metabostat.report.document import Chart, Document, Section, Sheet, Table, document_of
from metabostat.report.plot.comparison import benchmark
from metabostat.workflows.benchmark import Benchmark

_TITLES = {
    "study": "Study",
    "recipe": "Recipe",
    "arm": "Method",
    "against": "Against",
    "mean_rank": "Mean rank",
    "rank": "Rank",
    "q2": "Q²",
    "auc": "AUC",
    "c_index": "C-index",
    "wins": "Studies won",
    "n_selected": "Selected",
    "stability": "Stability",
    "seconds": "Seconds",
    "difference": "Mean difference",
    "ahead": "Ahead in",
    "behind": "Behind in",
    "p_holm": "Adjusted p",
}
_FORMATS = {
    "Q²": ".2f",
    "AUC": ".3f",
    "C-index": ".3f",
    "Mean rank": ".1f",
    "Rank": "g",
    "Stability": ".2f",
    "Seconds": ".1f",
}


@document_of.register
def benchmark_report(result: Benchmark) -> Document:
    """The ranking, each study's figures, and the paired tests."""

    def table(sheet: str, caption: str) -> Table:
        shown = getattr(result, sheet).drop(columns="score", errors="ignore").dropna(axis=1, how="all")
        return Table(
            shown.set_index(list(shown)[:1]).rename_axis(_TITLES[shown.columns[0]]).rename(columns=_TITLES),
            caption,
            sheet,
            _FORMATS,
        )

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
        f"The methods {series(settings['arms'])} were compared under {counted(len(settings['recipes']), 'recipe')} "
        f"({series(settings['recipes'])}) in the studies {studies}. Within a study all had the "
        f"same splits, from {counted(settings['n_repeats'], 'repeat')} of cross-validation with at most "
        f"{settings['n_folds']} folds that kept each subject whole, and every step that learns from biological samples "
        "was refitted in each training fold. Methods were ranked within each study by the held-out AUC, by Q² for a "
        "quantity, or by the C-index for a survival time. "
        "Pairs were compared within a study by the corrected resampled t-test, and over the studies by "
        f"Wilcoxon's signed-rank test, each with Holm's adjustment. The random seed was {settings['random_state']}."
    )
