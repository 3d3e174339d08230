"""The figure of a benchmark."""

import numpy as np
from matplotlib.axes import Axes

from metabostat.report.plot import style
from metabostat.workflows.benchmark import Benchmark

_MOST_NAMED = len(style.MARKERS)


def benchmark(result: Benchmark, *, ax: Axes | None = None) -> Axes:
    """How far each method is behind the best of each study, in AUC or a quantity's Q², with the best rank on top.

    Returns:
        The axes.

    Examples:
        >>> import metabostat as ms
        >>> studies = {"urine": (ms.datasets.simulate_study(n_features=20), "group")}
        >>> ranked = ms.benchmark(studies, ["opls_uv", "ridge"], n_repeats=1)
        >>> len(ms.plot.benchmark(ranked).get_yticks())
        2
    """
    style.require(result, Benchmark)
    scores = result.table.pivot(index=["recipe", "arm"], columns="study", values="score")
    scores = scores.loc[list(zip(result.ranks["recipe"], result.ranks["arm"], strict=True))]
    behind, rows = scores - scores.max(), np.arange(len(scores))
    ax, named = style.axes(ax), len(behind.columns) <= _MOST_NAMED
    entries = []
    for i, (study, offset) in enumerate(zip(behind, np.linspace(-0.2, 0.2, len(behind.columns)), strict=True)):
        colour, marker = (style.colour(i), style.MARKERS[i]) if named else (style.colour(0), "o")
        (dots,) = ax.plot(behind[study], rows + offset, marker, color=colour, alpha=0.85)
        entries.append((dots, style.text(study)))
    (means,) = ax.plot(
        behind.mean(axis=1),
        rows,
        "|",
        color=style.ink(),
        markersize=2 * style.font_size("font.size"),
        markeredgewidth=2,
    )
    names = style.texts([result.method_name(*method) for method in scores.index])
    ranks = zip(names, result.ranks["mean_rank"], strict=True)
    style.name_rows(ax, [f"{name}: {rank:.1f}" for name, rank in ranks], rows, pitch=2)
    ax.set_ylim(len(rows) - 0.5, -0.5)
    ax.grid(axis="y", color=style.PALE, alpha=0.4)
    style.legend(ax, [*(entries if named else [(entries[0][0], "One study")]), (means, "Mean")])
    return style.finish(ax, "Methods by mean rank", "Held-out score less the study's best")
