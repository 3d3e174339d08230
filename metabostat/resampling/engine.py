"""The engine: it runs a procedure over the splits and shuffles of a schedule."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol, TypeVar

import numpy as np

from metabostat.arms.fold import Predictions, Split
from metabostat.core.arrays import Array
from metabostat.resampling.parallel import run_tasks

Task = TypeVar("Task")
Measured = TypeVar("Measured", covariant=True)


class Procedure(Protocol):
    """Everything that is learned from training rows, for one or more arms."""

    def run(self, split: Split) -> list[Predictions]:
        """Each arm's predictions for the held-out rows."""
        ...


class Schedule(Protocol[Task, Measured]):
    """Which splits are fitted, and what is kept of each."""

    @property
    def label(self) -> str:
        """What the progress bar calls it."""

    def tasks(self) -> Sequence[Task]:
        """Small descriptions of about a second's work each, which never depend on the number of workers."""
        ...

    def splits(self, task: Task) -> Iterable[Split]:
        """The splits of a task, drawn from its own random stream."""
        ...

    def measure(self, split: Split, predictions: list[Predictions]) -> Measured:
        """What comes back from the worker. It should be small, so that memory does not grow with the splits."""
        ...


def run(
    procedure: Procedure, schedule: Schedule[Task, Measured], n_jobs: int | None
) -> Iterator[tuple[Task, list[Measured]]]:
    """Each task in order, with the measure of each of its splits."""
    tasks = schedule.tasks()
    measured = run_tasks(_run_task, (procedure, schedule), tasks, n_jobs=n_jobs, label=schedule.label)
    return zip(tasks, measured, strict=True)


def _run_task(shared: tuple[Procedure, Schedule[Task, Measured]], task: Task) -> list[Measured]:
    procedure, schedule = shared
    return [schedule.measure(split, procedure.run(split)) for split in schedule.splits(task)]


def permutation_p(observed: Array, shuffled: Array) -> Array:
    """(b + 1)/(B + 1), where b of the B shuffles, on the first axis, do as well as the real labels."""
    return np.asarray(((shuffled >= observed - 1e-9).sum(axis=0) + 1) / (len(shuffled) + 1))
