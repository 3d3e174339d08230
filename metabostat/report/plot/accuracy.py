"""The confusion matrix of any result that predicts classes."""

from matplotlib.axes import Axes

from metabostat.report.plot import design
from metabostat.report.plot.performance import Validated, confusion_of
from metabostat.workflows.design.result import DesignResult


def confusion(
    result: Validated | DesignResult, factor: str | None = None, given: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """How each true group or level was predicted in held-out samples, in percent of its row.

    Args:
        result: From `compare_methods`, `validate` or `analyse_design`.
        factor: A design's factor, or a comparison's method. Left out, the first factor, or the first voter.
        given: Another factor of a design, for one matrix within each of its levels.
        ax: Where to draw.

    Returns:
        The axes.

    Examples:
        >>> import metabostat as ms
        >>> study = ms.prepare(ms.datasets.simulate_study(n_features=30)).processed
        >>> groups = study.samples["group"]
        >>> checked = ms.validate(ms.PLSDA(1), study.intensities, groups, n_permutations=0, n_repeats=1)
        >>> ms.plot.confusion(checked).get_ylabel()
        'True group'
    """
    if isinstance(result, DesignResult):
        return design.confusion(result, factor, given, ax=ax)
    return confusion_of(result, factor, ax)
