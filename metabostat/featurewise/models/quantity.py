"""The test of each feature against a quantity: what `fit_features` gives for that one term."""

from dataclasses import replace

import numpy as np
import pandas as pd

from metabostat.core.study import LOG_BASES
from metabostat.design.design import Design
from metabostat.featurewise.level import Discoveries, beyond_level
from metabostat.featurewise.models.borrowing import UNDO, borrow
from metabostat.featurewise.models.model import Model
from metabostat.featurewise.models.overall_level import level_behind, level_sentence, without_level

_LAST = slice(-1, None)


def quantity_tests(
    values: pd.DataFrame, scale: str, quantity: pd.Series, design: Design, *, guard_level: bool, fdr: float = 0.05
) -> pd.DataFrame:
    """Regress each feature on a quantity and the design's nuisance, with random intercepts for its repeats.

    Args:
        values: The design's samples × features, transformed, with gaps as NaN.
        scale: Their intensity scale.
        quantity: By sample ID.
        design: Subjects, clusters and what is adjusted for.
        guard_level: Whether a hit must be told from the overall level of the samples.
        fdr: What counts as a hit, for that guard.

    Returns:
        A row per feature: `test`, `p`, `q`, `slope` (per unit of the quantity, in log2 where the scale is known) with
        its 95% limits `slope_low` and `slope_high`, `effect_size` (the partial correlation), `n`,
        `follows_overall_level` and `p_beyond_level`. Its `attrs` hold `decisions`, `cautions` and `level_differs`.
    """
    table, asked = values.loc[design.ids].to_numpy(dtype=float), quantity.loc[design.ids].astype(float)
    nuisance = [] if design.nuisance.matrix is None else [design.nuisance.matrix]
    matrix = np.column_stack([np.ones(len(asked)), *nuisance, asked - asked.mean()])
    if design.subject_labels is None:  # rows that share a code are then copies, and one of them says all
        first = np.unique(design.subjects, return_index=True)[1]
        table, asked, matrix, design = table[first], asked.iloc[first], matrix[first], design.take(first)
    borrowed = borrow(_with_repeats(Model(matrix), design), table, asked.to_frame())
    model, last = borrowed.model, np.eye(matrix.shape[1])[_LAST]
    tests = model.fit(table, _LAST).t_tests()

    level, p_beyond = level_behind(table, scale, model, last) if guard_level else None, None
    if level is not None:
        rest = without_level(table, scale, level)
        again = (model if model.prior is None else model.moderated_on(rest)).fit(rest, _LAST).t_tests()
        p_beyond = beyond_level(tests.p, again.p, tests.estimate * again.estimate > 0)[:, 0]
    found = Discoveries.of(tests.p[:, 0], p_beyond, fdr)
    n_followers, to_log2 = int(found.follows_overall_level.sum()), np.log2(LOG_BASES.get(scale, 2))
    low, high = tests.interval()
    columns = {
        "test": _test_name(model),
        "p": tests.p[:, 0],
        "q": found.q,
        "slope": to_log2 * tests.estimate[:, 0],
        "slope_low": to_log2 * low[:, 0],
        "slope_high": to_log2 * high[:, 0],
        "effect_size": _partial_correlation(model, table),
        "n": (~np.isnan(table)).sum(axis=0),
        "follows_overall_level": found.follows_overall_level,
        "p_beyond_level": tests.p[:, 0] if p_beyond is None else p_beyond,
    }
    result = pd.DataFrame(columns, values.columns)
    differs = level is not None and (n_followers > 0 or level.differs(n_followers))
    result.attrs = {
        "decisions": [line.replace(UNDO, "fit_features(moderate=False) does without.") for line in borrowed.decisions],
        "cautions": [level_sentence([str(quantity.name)], n_followers)] if differs else [],
        "level_suspected": level is not None,
        "level_differs": differs,
    }
    return result


def _with_repeats(model: Model, design: Design) -> Model:
    levels = [codes for codes in (design.subjects, design.clusters) if codes.max() + 1 < len(codes)]
    if len(levels) == 2 and levels[1].max() < levels[0].max():
        return replace(model, subjects=levels[0], clusters=levels[1])
    return replace(model, subjects=levels[0]) if levels else model


def _test_name(model: Model) -> str:
    if model.subjects is not None:
        return "mixed-model"
    return "linear-model" if model.prior is None else "moderated"


def _partial_correlation(model: Model, table: np.ndarray) -> np.ndarray:
    """Over the rows, given the nuisance."""
    plain = Model(model.matrix).fit(table, _LAST).t_tests()
    return (plain.t / np.sqrt(plain.t**2 + plain.df))[:, 0]
