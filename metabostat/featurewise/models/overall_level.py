"""Tell a hypothesis's hits from a change in the overall level of the samples, in any model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.linalg import null_space

from metabostat.core.arrays import Array
from metabostat.core.errors import listed
from metabostat.featurewise.adjustment import means_by
from metabostat.featurewise.level import SUSPECT, Level, OverallLevel
from metabostat.featurewise.models.model import Model

UNDO = "Recipe(normalisation=None) undoes this."


def level_behind(values: Array, scale: str, model: Model, hypothesis: Array) -> Level | None:
    """The overall level of the samples, if it follows a hypothesis (rows × the model's columns) under the model."""
    if scale == "raw":
        values = np.log2(np.where(values > 0, values, np.nan))
    others, term = model.matrix @ null_space(hypothesis), model.matrix @ np.linalg.pinv(hypothesis)
    level = OverallLevel(values, others, _units_within(model, others, term)).following(term)
    if level is None:
        return None
    p = float(replace(model, prior=None, strict_df=True).fit(level.of_samples[:, None]).f_test(hypothesis).p[0])
    return None if p >= SUSPECT else replace(level, p=p if np.isfinite(p) else level.p)


def _units_within(model: Model, others: Array, term: Array) -> Array | None:
    """The finest random grouping within which most of the term varies."""
    own = term - others @ np.linalg.lstsq(others, term)[0]
    for codes in (model.subjects, model.clusters):
        if codes is not None:
            between = (means_by(codes, own)[codes] ** 2).sum()
            if between < 0.5 * (own**2).sum():
                return codes
    return None


def without_level(values: Array, scale: str, level: Level) -> Array:
    shifts = level.of_samples[:, None]
    return values / 2**shifts if scale == "raw" else values - shifts


def level_sentence(asked: Sequence[str], n_followers: int) -> str:
    """For the headline."""
    sentence = f"The overall level of the samples changes with {listed(asked)}, as dilution would make it."
    if not n_followers:
        return sentence
    return f"{sentence} Changes that cannot be told from it ({n_followers}) are not counted as hits; {UNDO}"
