"""Cross-validate every recipe and arm of one study, on the same splits."""

import time
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from metabostat.arms.base import ArmSettings
from metabostat.arms.builtin import Arms, build_arms
from metabostat.core.arrays import Array
from metabostat.core.study import Study
from metabostat.preprocess import Recipe, prepare
from metabostat.resampling import metrics
from metabostat.resampling.cross_validation import HeldOut, cross_validate
from metabostat.resampling.parallel import run_tasks
from metabostat.resampling.permutations import Null
from metabostat.resampling.validation import summarise
from metabostat.workflows.compare.procedure import Route, Testing
from metabostat.workflows.compare.resampled import Plan
from metabostat.workflows.compare.setup import Question, Setup, set_up


@dataclass(frozen=True)
class Entry:
    """One study, set up for every method. A method is a recipe and an arm, and `methods` names each in `setup`."""

    setup: Setup
    methods: dict[tuple[str, str], str]
    partitions: list[Array]


def enter(
    study: Study, question: Question, arms: Arms | None, recipes: dict[str, Recipe], plan: Plan, seed: int
) -> Entry:
    """A sample that one recipe sets aside is left out of all, so that they share their splits."""
    samples = study.roles.index[study.roles == "sample"]
    kept = [prepare(study, recipe).study.intensities.index for recipe in recipes.values()]
    lost = sorted({sample for ids in kept for sample in samples.difference(ids)})
    if any(len(ids) != len(samples) - len(lost) for ids in kept):
        recipes = {
            name: replace(each, exclude_samples=[*each.exclude_samples, *lost]) for name, each in recipes.items()
        }
    first = next(iter(recipes.values()))
    built = build_arms(arms, None, ArmSettings(question.first_look(study, first), "native", random_state=seed))
    methods = {(recipe, arm): repr((recipe, arm)) for recipe in recipes for arm in built}
    all_arms = {
        name: replace(built[arm], recipe=built[arm].recipe or recipes[recipe])
        for (recipe, arm), name in methods.items()
    }
    setup = set_up(study, question, first, all_arms, Testing(), seed)
    return Entry(setup, methods, plan.partitions(setup.procedure.data, study, seed))


def measure(entry: Entry, label: str, n_jobs: int | None) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The figures of each method, and the paired tests of every two. Methods are labelled (recipe, arm)."""
    setup, partitions, data = entry.setup, entry.partitions, entry.setup.procedure.data
    alone = {name: replace(route, arms={name: route.arms[name]}) for name, route in setup.procedure.route_of.items()}
    tasks = [(name, repeat) for name in alone for repeat in range(len(partitions))]
    timed = dict(
        zip(tasks, run_tasks(_one_repeat, (alone, partitions), tasks, n_jobs=n_jobs, label=label), strict=True)
    )
    rows, by_fold = {}, {}
    for method, name in entry.methods.items():
        repeats, seconds = zip(*(timed[name, repeat] for repeat in range(len(partitions))), strict=True)
        held_out = HeldOut.join(repeats)
        checked, times = summarise(data, held_out, Null.untested(1), 0), held_out.times_selected
        analysis = setup.analysis_of(name)
        selected = analysis.arms[name].run(analysis.screened, analysis.seed).selected
        by_fold[method] = checked.by_fold
        rows[method] = {
            "q2": checked.q2,
            "auc": checked.auc,
            "n_selected": len(analysis.passed) if selected is None else int(selected.sum()),
            "stability": np.nan if times is None else metrics.selection_stability(times, len(checked.by_fold)),
            "seconds": np.median(seconds) * len(seconds),  # the first repeat may also load or compile
        }
    sizes = metrics.effective_sizes(data.strata, data.units)
    pairs = metrics.compare_in_pairs(by_fold, len(np.unique(partitions[0])), sizes)
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis(["recipe", "arm"]), pairs


def _one_repeat(shared: tuple[dict[str, Route], list[Array]], task: tuple[str, int]) -> tuple[HeldOut, float]:
    route, folds = shared[0][task[0]], shared[1][task[1]]
    start = time.perf_counter()
    (held_out,) = cross_validate(route, route.data, [folds], select=True, n_jobs=1)
    return held_out, time.perf_counter() - start
