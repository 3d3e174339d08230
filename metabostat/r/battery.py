"""The univariate battery, run by R: shapiro.test, car::leveneTest, t.test, wilcox.test, fisher.test, p.adjust."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from metabostat.core.errors import InputError, check_choice
from metabostat.design.splits import align
from metabostat.r.calls import run_script
from metabostat.r.packages import require

TESTS = ("tree", "student", "welch", "mann-whitney")


def battery(X: ArrayLike, case: ArrayLike, test: str = "tree", levene_center: str = "median") -> pd.DataFrame:
    """Test each feature for a difference between two independent groups, in R.

    Args:
        X: Samples in rows, with NaN for gaps.
        case: True for each row of the case group, False for the reference group.
        test: "tree" for the published routing, or the one test to use.
        levene_center: "median" or "mean".

    Returns:
        One row per column of X: test, p, q, p_shapiro_reference, p_shapiro_case and p_levene.

    Examples:
        >>> import metabostat as ms
        >>> table = ms.r.battery([[1.0], [2.0], [3.0], [5.0], [6.0], [7.0]], [False] * 3 + [True] * 3)  # doctest: +SKIP
        >>> table["test"].item()  # doctest: +SKIP
        'student'
    """
    check_choice("test", test, TESTS)
    check_choice("levene_center", levene_center, ("median", "mean"))
    values, mask = np.asarray(X, float), align(case, X, "case")
    if values.ndim != 2 or not values.size or np.isinf(values).any():
        raise InputError("The battery needs a table with samples in rows, of finite numbers or NaN.")
    if mask.ndim != 1 or set(mask) != {False, True}:
        raise InputError("case must be True for the rows of one group and False for those of the other.")
    require("car")
    found = run_script("battery.R", "battery", values, mask.astype(bool), test, levene_center)
    return pd.DataFrame(found, X.columns if isinstance(X, pd.DataFrame) else None)
