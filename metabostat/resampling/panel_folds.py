"""Nested cross-validation of a panel, and the same selection on shuffled labels."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from metabostat.core.arrays import Array
from metabostat.design import splits
from metabostat.design.design import Design
from metabostat.models.panel import Aim, FeaturePath, LogOdds, smoothed_auc
from metabostat.preprocess.fold import FoldPreprocessor
from metabostat.preprocess.presence import presence_in_best_group
from metabostat.resampling.engine import permutation_p
from metabostat.resampling.parallel import run_tasks

_FITS_PER_TASK = 11
_LIKE_SUBJECTS = 4
"""Labels are shuffled among so many with like clinical values. Among eight, their spread passes for a marker."""


@dataclass(frozen=True)
class Scores:
    """The features' score of rows that a fit did not see, as labellings × rows × sizes.

    Attributes:
        order: The features of the fit, as labellings × steps.
        locked: What a locked panel would give, which knows the clinical columns and no batch.
        adjusted: The same less all that the nuisance predicts.
    """

    order: Array
    locked: Array
    adjusted: Array


@dataclass(frozen=True)
class Tuned:
    """What is decided from held-out scores: the size, the log odds of each size, and the cut-off of the chosen one."""

    size: int
    smoothed: Array
    log_odds: list[LogOdds]
    clinical_only: LogOdds
    cutoff: float


@dataclass(frozen=True)
class PanelProblem:
    """All that a fold needs. Rows are in order of ID, and X is as prepared, with gaps.

    Attributes:
        clinical: The columns that stay in the model.
        nuisance: Those, and then the columns that only guide the selection, such as the batch.
        batches: A code per row.
    """

    X: Array
    y: Array
    design: Design
    steps: FoldPreprocessor
    clinical: Array
    nuisance: Array
    batches: Array
    max_size: int
    tolerance: float
    aim: Aim

    @cached_property
    def weights(self) -> Array:
        """The repeats of a subject within a group share one vote."""
        visits = self.design.subjects * 2 + self.y
        return 1 / np.bincount(visits)[visits]

    def balanced_weights(self, rows: Array) -> Array:
        """Weights under which every batch has the same mix of the groups, so that the batch predicts nothing."""
        weights, y, batches = self.weights[rows], self.y[rows], self.batches[rows]
        share = (np.bincount(batches, weights * y) / np.maximum(np.bincount(batches, weights), 1e-300))[batches]
        balanced = weights * (np.where(y == 1, 1 - share, share) + 1e-9)
        return balanced * (np.bincount(y, weights) / np.bincount(y, balanced))[y]

    def fit(self, train: Array, labellings: Array) -> tuple[FeaturePath, Array]:
        """The path of the training rows, and all rows as its preparation leaves them."""
        X, ids, labellings = self.X[train], self.design.ids, labellings[:, train]
        steps = copy(self.steps).fit(X, ids[train])
        presence = presence_in_best_group(~np.isnan(X), labellings)
        allowed = steps.usable_ & (presence >= (steps.recipe.min_group_presence or 0))
        complete = steps.complete(self.X, ids)
        own = complete[train], labellings, self.weights[train], self.nuisance[train]
        return FeaturePath.learn(*own, allowed, self.max_size), complete

    def score(self, held_out: Array, labellings: Array) -> Scores:
        path, complete = self.fit(~held_out, labellings)
        X = complete[held_out]
        return Scores(path.order, path.scores(X, self.clinical[held_out]), path.scores(X, self.nuisance[held_out]))

    def tune(self, rows: Array, locked: Array, adjusted: Array) -> Tuned:
        """Decide from held-out scores of these rows, given as repeats × rows × sizes."""
        n_repeats, y, clinical = len(locked), self.y[rows], self.clinical[rows]
        smoothed = smoothed_auc(adjusted, y[None], self.weights[rows], self.nuisance[rows]).mean(axis=0)
        size = int(np.argmax(smoothed >= smoothed.max() - self.tolerance - 1e-9)) + 1
        weights = self.balanced_weights(rows)
        clinical_only = LogOdds.learn(clinical, None, y, weights)
        y, weights = np.tile(y, n_repeats), np.tile(weights, n_repeats) / n_repeats
        clinical, scores = np.tile(clinical, (n_repeats, 1)), np.concatenate(list(locked)).T
        log_odds = [LogOdds.learn(clinical, score, y, weights) for score in scores]
        cutoff = self.aim.cutoff(log_odds[size - 1](clinical, scores[size - 1]), y, weights)
        return Tuned(size, smoothed, log_odds, clinical_only, cutoff)


@dataclass(frozen=True)
class Nested:
    """What the whole procedure gave rows that it did not see. Arrays are repeats × rows, and scores are log odds.

    Attributes:
        by_size: The score of the panel of each size, on a last axis.
        score: That of the panel whose size the inner folds chose.
        called: Whether it reached the cut-off that they chose.
        clinical_only: The score of the clinical columns alone.
        panels: The features of each outer fold's panel.
        final: What the outer folds decide for the panel of all the rows.
    """

    folds: Array
    by_size: Array
    score: Array
    called: Array
    clinical_only: Array
    panels: list[Array]
    final: Tuned


def draw_folds(problem: PanelProblem, classes: Array | None, n_folds: int, rng: np.random.Generator) -> Array:
    """Folds of whole units. Where those span the groups a fold holds two, so that it has strangers to compare."""
    units = problem.design.units
    if splits.spans_levels(problem.y, units).mean() >= 0.5:
        n_folds = min(n_folds, max((units.max() + 1) // 2, 3))
    return splits.stratified_folds(units, classes, n_folds, rng)


def cross_validate(problem: PanelProblem, n_folds: int, n_repeats: int, seed: int, n_jobs: int | None) -> Nested:
    """The inner folds of an outer fold are the other outer folds, so a fit without two folds serves both of them."""
    streams = (splits.generator(seed, "folds", repeat) for repeat in range(n_repeats))
    folds = np.array([draw_folds(problem, problem.y, n_folds, rng) for rng in streams])
    n_folds = int(folds.max()) + 1
    fits = [(repeat, *pair) for repeat in range(n_repeats) for pair in combinations_with_replacement(range(n_folds), 2)]
    tasks = [[fits[i] for i in chunk] for chunk in splits.chunks(len(fits), _FITS_PER_TASK)]
    done = run_tasks(_score_without, (problem, folds), tasks, n_jobs=n_jobs, label="Panels in folds")
    # [repeat, i, row] is the row's score from the fit without fold i and without the row's own fold.
    locked, adjusted = np.zeros((2, n_repeats, n_folds, len(problem.y), problem.max_size))
    orders = {}
    for (repeat, first, second), scores in zip(fits, (each for task in done for each in task), strict=True):
        rows = np.flatnonzero(np.isin(folds[repeat], (first, second)))
        other = first + second - folds[repeat, rows]
        locked[repeat, other, rows], adjusted[repeat, other, rows] = scores.locked[0], scores.adjusted[0]
        orders[repeat, first, second] = scores.order[0]

    by_size, panels = np.empty((*folds.shape, problem.max_size)), []
    score, cutoff, clinical_only = np.empty((3, *folds.shape))
    for repeat, fold in np.ndindex(n_repeats, n_folds):
        out = folds[repeat] == fold
        tuned = problem.tune(~out, locked[repeat, fold, ~out][None], adjusted[repeat, fold, ~out][None])
        clinical, own = problem.clinical[out], locked[repeat, fold, out]
        by_size[repeat, out] = np.transpose([each(clinical, own[:, k]) for k, each in enumerate(tuned.log_odds)])
        score[repeat, out], cutoff[repeat, out] = by_size[repeat, out, tuned.size - 1], tuned.cutoff
        clinical_only[repeat, out] = tuned.clinical_only(clinical)
        chosen = orders[repeat, fold, fold][: tuned.size]
        panels.append(chosen[chosen >= 0])
    outer = np.arange(n_repeats)[:, None], folds, np.arange(len(problem.y))
    final = problem.tune(np.ones(len(problem.y), dtype=bool), locked[outer], adjusted[outer])
    return Nested(folds, by_size, score, score >= cutoff, clinical_only, panels, final)


def _score_without(shared: tuple[PanelProblem, Array], fits: Sequence[tuple[int, int, int]]) -> list[Scores]:
    problem, folds = shared
    return [problem.score(np.isin(folds[repeat], pair), problem.y[None]) for repeat, *pair in fits]


@dataclass(frozen=True)
class Shuffled:
    """The selection repeated on shuffled labels.

    Attributes:
        p: The share of labellings whose best smoothed AUC reaches that of the real one.
        smallest_p: The least that the shuffles and the design allow.
        top_frequency: In the median shuffle, the share of folds that chose the favourite feature.
    """

    p: float
    smallest_p: float
    top_frequency: float


def shuffle_test(problem: PanelProblem, size: int, n_folds: int, count: int, seed: int, n_jobs: int | None) -> Shuffled:
    """Real and shuffled labels get the same folds, which were drawn without them."""
    if not count:
        return Shuffled(np.nan, np.nan, np.nan)
    y, design = problem.y, problem.design
    replicates, blocks = design.replicates(y), design.shuffle_blocks(y, y[:, None].astype(float), _LIKE_SUBJECTS)
    labellings = np.vstack([y, y[splits.shuffles(y, replicates, count, splits.generator(seed, "shuffles"), blocks)]])
    folds = draw_folds(problem, None, n_folds, splits.generator(seed, "folds of the shuffles"))
    n_folds = int(folds.max()) + 1
    tasks = [(fold, chunk) for chunk in splits.chunks(count + 1, 200) for fold in range(n_folds)]
    done = run_tasks(_score_shuffles, (problem, folds, labellings), tasks, n_jobs=n_jobs, label="Shuffled labels")
    scores, orders = np.empty((count + 1, len(y), problem.max_size)), np.empty((count + 1, n_folds, size), dtype=int)
    for (fold, chunk), (order, adjusted) in zip(tasks, done, strict=True):
        scores[np.ix_(chunk, folds == fold)], orders[chunk, fold] = adjusted, order[:, :size]
    best = smoothed_auc(scores, labellings, problem.weights, problem.nuisance).max(axis=1)
    favourites = [np.bincount(order[order >= 0]).max(initial=0) / n_folds for order in orders[1:]]
    alike = (labellings == y).all(axis=1) | (labellings != y).all(axis=1)
    return Shuffled(float(permutation_p(best[0], best[1:])), float(alike.mean()), float(np.median(favourites)))


def _score_shuffles(shared: tuple[PanelProblem, Array, Array], task: tuple[int, range]) -> tuple[Array, Array]:
    (problem, folds, labellings), (fold, chunk) = shared, task
    scores = problem.score(folds == fold, labellings[chunk])
    return scores.order, scores.adjusted


def pairs_in_order(problem: PanelProblem, folds: Array, scores: Array) -> tuple[Array, Array]:
    """For each fold, how many pairs of a case and a control each score ranks rightly, and how many there are.

    A pair shares its fold and its batch, and not its unit. `scores` is repeats × rows × any number of scores.
    """
    right, total, units = [], [], problem.design.units
    for repeat, fold in np.ndindex(len(folds), int(folds.max()) + 1):
        cases, controls = (np.flatnonzero((folds[repeat] == fold) & (problem.y == code)) for code in (1, 0))
        comparable = (problem.batches[cases, None] == problem.batches[controls]) & (
            units[cases, None] != units[controls]
        )
        weights = np.outer(problem.weights[cases], problem.weights[controls]) * comparable
        lead = (scores[repeat, cases, None] - scores[repeat, controls]).round(10)
        right.append(np.tensordot(weights, (np.sign(lead) + 1) / 2))
        total.append(weights.sum())
    return np.array(right), np.array(total)
