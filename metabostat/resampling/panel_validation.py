"""How a panel does on held-out samples, and the permutation test of its selection. The engine runs both."""

from dataclasses import dataclass
from itertools import product
from typing import cast

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from metabostat.arms.fold import Split
from metabostat.arms.panel import PanelPredictions, PathPredictions
from metabostat.core.arrays import Array
from metabostat.core.errors import InputError
from metabostat.design import splits
from metabostat.design.dataset import Dataset
from metabostat.design.null_scheme import permutation_p
from metabostat.models.panel import PanelSamples, binormal_auc
from metabostat.resampling.diagnostic import Estimate, table_of
from metabostat.resampling.engine import Procedure, by_row, fit_folds
from metabostat.resampling.metrics import corrected_t_test, subjects_per_class
from metabostat.resampling.parallel import run_tasks
from metabostat.resampling.roc import Z_95, auc_interval, wilson

_LABELLINGS_PER_TASK = 200
_SHUFFLE_BLOCK_SIZE = 4
"""Labels are shuffled among so many subjects with like clinical values. Among eight, their spread mimics a marker."""


def draw_folds(data: Dataset, strata: Array | None, n_folds: int, rng: np.random.Generator) -> Array:
    """Folds of whole units. Where those span the outcomes a fold holds two, so that it has strangers to compare."""
    if splits.spans_levels(data.outcome.codes, data.units).mean() >= 0.5:
        n_folds = min(n_folds, max((data.units.max() + 1) // 2, 3))
    return data.design.folds(strata, n_folds, rng)


@dataclass(frozen=True)
class HeldOutPanels:
    """The fields of `PanelPredictions`, from folds that did not see each row: repeats × rows, and any sizes.

    Attributes:
        frequency: For each feature, the share of the folds whose panel held it.
    """

    folds: Array
    frequency: Array
    score: Array
    margin: Array
    clinical_only: Array
    by_size: Array
    locked: Array
    adjusted: Array


def cross_validate_panel(
    procedure: Procedure, data: Dataset, n_folds: int, n_repeats: int, seed: int, n_jobs: int | None
) -> HeldOutPanels:
    """Run the procedure of a `PanelArm` in repeated, nested cross-validation."""
    streams = (splits.generator(seed, "folds", repeat) for repeat in range(n_repeats))
    folds = np.array([draw_folds(data, data.strata, n_folds, rng) for rng in streams])
    found = cast(
        tuple[PanelPredictions], fit_folds(procedure, data.y, folds, select=True, nested=True, n_jobs=n_jobs)[0]
    )
    return HeldOutPanels(
        folds,
        frequency=np.mean([each.selected[0] for each in found if each.selected is not None], axis=0),
        score=by_row(folds, [each.score.ravel() for each in found]),
        margin=by_row(folds, [each.margin for each in found]),
        clinical_only=by_row(folds, [each.clinical_only for each in found]),
        by_size=by_row(folds, [each.by_size for each in found]),
        locked=by_row(folds, [each.locked[0] for each in found]),
        adjusted=by_row(folds, [each.adjusted[0] for each in found]),
    )


def held_out_performance(samples: PanelSamples, held_out: HeldOutPanels) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each measure of the whole procedure, and the AUC or the C-index of each size, with 95% intervals."""
    scores = np.dstack([held_out.score, held_out.clinical_only, held_out.by_size])
    concordant, n_pairs = _concordance_by_fold(samples, held_out.folds, scores)
    if not n_pairs.any():
        pair, measure = ("to compare", "C-index") if samples.is_survival else ("of different groups", "AUC")
        raise InputError(
            f"No fold holds two subjects {pair} from one batch, so there is no held-out {measure}. Lower n_folds "
            "or, if the batches do not matter, use Recipe(adjust_batch=False)."
        )
    n_cases, n_controls = subjects_per_class(np.asarray(samples.outcome.strata(samples.y)) == 1, samples.units)
    if samples.is_survival:  # a case is a control for those before it
        n_controls += n_cases
    # Only some of the pairs meet in a fold. Their sampling adds to the variance, as fewer subjects would.
    widening = 1 + 1.5 / (1 / n_cases + 1 / n_controls) / n_pairs.sum()
    aucs = concordant.sum(axis=0) / n_pairs.sum()
    effective_sizes = n_cases / widening, n_controls / widening
    auc, clinical, *by_size = (Estimate(each, *auc_interval(each, *effective_sizes)) for each in aucs)
    name = "c_index" if samples.is_survival else "auc"
    rows = {name: auc}
    if not samples.is_survival:
        called, weights = held_out.margin >= 0, samples.balanced_weights()
        rows["sensitivity"] = _wilson_interval(called, weights * (samples.y == 1), n_cases)
        rows["specificity"] = _wilson_interval(~called, weights * (samples.y == 0), n_controls)
    if samples.clinical.shape[1]:
        n_folds, gain = int(held_out.folds.max()) + 1, auc[0] - clinical[0]
        gain_by_fold = (concordant[:, 0] - concordant[:, 1])[n_pairs > 0] / n_pairs[n_pairs > 0]
        margin = stdtrit(n_folds - 1, 0.975) * corrected_t_test(gain_by_fold, n_folds)[1]
        rows |= {f"{name}_clinical": clinical, f"{name}_added": Estimate(gain, gain - margin, gain + margin)}
    curve = pd.DataFrame(by_size, pd.RangeIndex(1, len(by_size) + 1, name="size"))
    return table_of(rows), curve.rename(columns={"estimate": name})


def _wilson_interval(right: Array, weights: Array, n_subjects: float) -> Estimate:
    share = np.asarray(np.average(right.mean(axis=0), weights=weights))
    return Estimate(float(share), float(wilson(share, n_subjects, -Z_95)), float(wilson(share, n_subjects, Z_95)))


def _concordance_by_fold(samples: PanelSamples, folds: Array, scores: Array) -> tuple[Array, Array]:
    """For each fold, the weight of the pairs that each score ranks rightly, and that of all its comparable pairs.

    `scores` is repeats × rows × any number of scores.
    """
    concordant, n_pairs = [], []
    for repeat, fold in np.ndindex(len(folds), int(folds.max()) + 1):
        rows = np.flatnonzero(folds[repeat] == fold)
        weights = samples.take(rows).pair_weights()
        higher, lower = np.nonzero(weights)
        lead = (scores[repeat, rows[higher]] - scores[repeat, rows[lower]]).round(10)
        concordant.append(weights[higher, lower] @ (np.sign(lead) + 1) / 2)
        n_pairs.append(weights.sum())
    return np.array(concordant), np.array(n_pairs)


@dataclass(frozen=True)
class SelectionTest:
    """The selection repeated on shuffled labels.

    Attributes:
        p: The share of labellings whose best binormal AUC reaches that of the real one.
        smallest_p: The least that the shuffles and the design allow.
        top_frequency: In the median shuffle, the share of folds that chose the favourite feature.
    """

    p: float = np.nan
    smallest_p: float = np.nan
    top_frequency: float = np.nan


def _fit_shuffles(shared: tuple[Procedure, Array, Array], task: tuple[range, int]) -> tuple[Array, Array]:
    """For a run of labellings in one fold: the features in order of entry, and the held-out scores of each size."""
    (procedure, labellings, folds), (run, fold) = shared, task
    found = cast(PathPredictions, procedure.run(Split(folds == fold, labellings[run]))[0])
    return found.path.order, found.adjusted


def selection_test(
    procedure: Procedure,
    data: Dataset,
    samples: PanelSamples,
    *,
    size: int,
    n_folds: int,
    n_permutations: int,
    seed: int,
    n_jobs: int | None,
) -> SelectionTest:
    """Test the best cross-validated AUC of any size against shuffles. `size` is the one that frequencies are for."""
    if not n_permutations:
        return SelectionTest()
    scheme = data.design.null_scheme(data.outcome.codes, data.outcome.numbers, _SHUFFLE_BLOCK_SIZE)
    shuffles = scheme.draw(n_permutations, splits.generator(seed, "shuffles"))
    permutations = np.vstack([np.arange(len(data.y)), shuffles])
    labellings = data.y[permutations]
    # Real and shuffled labels get the same folds, which are drawn without them.
    folds = draw_folds(data, None, n_folds, splits.generator(seed, "folds of the shuffles"))
    tasks = list(product(splits.chunks(len(labellings), _LABELLINGS_PER_TASK), np.unique(folds).tolist()))
    found = list(
        run_tasks(_fit_shuffles, (procedure, labellings, folds), tasks, n_jobs=n_jobs, label="Shuffled labels")
    )
    n_folds, n_sizes = int(folds.max()) + 1, found[0][0].shape[1]
    scores = np.empty((*permutations.shape, n_sizes))
    panels = np.empty((len(permutations), n_folds, size), dtype=int)
    for (run, fold), (order, adjusted) in zip(tasks, found, strict=True):
        scores[np.ix_(run, folds == fold)], panels[run, fold] = adjusted, order[:, :size]
    best = binormal_auc(scores, samples.responses(labellings), samples).max(axis=1)
    favourites = [np.bincount(chosen[chosen >= 0]).max(initial=0) / n_folds for chosen in panels[1:]]
    unmoved = scheme.codes[permutations] == scheme.codes
    same_partition = unmoved.all(axis=1) | (~unmoved.any(axis=1) & (not samples.is_survival))
    p = permutation_p(best[0], best[1:])
    return SelectionTest(float(p), float(same_partition.mean()), float(np.median(favourites)))
