"""Figures of a time to an event."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from metabostat.core.errors import InputError
from metabostat.featurewise.survival import SurvivalTimes
from metabostat.report.plot import style
from metabostat.workflows.compare.result import Comparison
from metabostat.workflows.panel.evaluation import Evaluation
from metabostat.workflows.panel.result import Panel

_FEWEST_AT_RISK = 5
_LOOKS = {"low": (0, "-"), "middle": (2, "--"), "high": (1, "-.")}


def kaplan_meier(result: object, method: str | None = None, *, ax: Axes | None = None) -> Axes:
    """The share without the event in each risk group, held out or in a new cohort, with 95% bands.

    A curve ends where fewer than five remain at risk for an event.

    Args:
        result: A comparison, a panel or its evaluation, of a `Survival` outcome.
        method: A comparison's method. Left out, that with the highest C-index.
        ax: Where to draw.

    Returns:
        The axes.

    Examples:
        >>> import metabostat as ms
        >>> cohort, survival = ms.datasets.simulate_cohort(200, n_features=10), ms.Survival("time", "event")
        >>> result = ms.compare_methods(cohort, outcome=survival, arms="ridge", n_permutations=0, n_repeats=1)
        >>> ms.plot.kaplan_meier(result).get_xlabel()
        'time'
    """
    outcome = getattr(result, "outcome", None)
    if not isinstance(result, Comparison | Panel | Evaluation) or not isinstance(outcome, SurvivalTimes):
        raise InputError(f"This figure needs a survival outcome, which this {type(result).__name__} does not have.")
    if isinstance(result, Comparison):
        method = style.choose("method", method or str(result.summary["c_index"].idxmax()), result.arms)
        curves = result.validation[method].kaplan_meier
        title = f"Held-out risk groups of {style.text(result.arms[method].title)}"
    else:
        curves = result.kaplan_meier
        title = "Held-out risk groups" if isinstance(result, Panel) else "Locked risk groups in the new cohort"
    ax, entries = style.axes(ax), []
    for group in curves.index.unique("risk_group"):
        curve, (colour, line) = _while_several_remain(curves.loc[group]), _LOOKS[group]
        shade = style.colour(colour)
        ax.fill_between(curve.index, curve["low"], curve["high"], step="post", color=shade, alpha=0.15, linewidth=0)
        (steps,) = ax.step(curve.index, curve["survival"], line, where="post", color=shade)
        entries.append((steps, f"{group.capitalize()} (events: {curves.loc[group, 'events'].sum()})"))
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    style.legend(ax, entries)
    return style.finish(ax, title, style.text(outcome.source.time), "Share without the event")


def _while_several_remain(curve: pd.DataFrame) -> pd.DataFrame:
    """Without the last steps, each of which is one of a few people (Pocock, Clayton and Altman 2002)."""
    n_kept = int((curve["at_risk"][::-1].cummax() >= _FEWEST_AT_RISK).sum())
    if n_kept in (0, len(curve)):
        return curve
    return pd.concat([curve.iloc[:n_kept], curve.iloc[[n_kept - 1]].set_axis(curve.index[[n_kept]])])
