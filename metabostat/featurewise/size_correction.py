"""Correct a planned size, so that its power is right on average whichever credible truth holds.

A small pilot leaves open whether the effects are alike or spread. The posterior mean then plans too large a study
whenever they are alike, and too small a one whenever they are spread. Simulated pilots show that bias for each truth,
and a pilot's size is moved against the bias of the truths that it points to: an iterated bootstrap.
"""

import numpy as np

from metabostat.core.arrays import Array

_TOLERATED, _LARGEST_LOG_FACTOR = 0.05, 0.5
"""Correcting a smaller bias, or by more, would make single plans vary more than it gains."""
_N_ROUNDS, _STEP = 50, 2.0


def size_factor(goal: float, sizes: Array, powers: Array, own: Array, posteriors: Array, chances: Array) -> float:
    """The factor on the size at which a pilot's posterior mean power reaches a goal.

    Args:
        goal: The power that is wanted.
        sizes: Of the study, rising in small steps.
        powers: Truths × sizes.
        own: The pilot's posterior over the truths.
        posteriors: Simulated pilots × truths: the same for each of them.
        chances: Truths × simulated pilots: how often each truth gives each pilot. A row of zeros is not corrected.
    """
    log_sizes, shifts = np.log(sizes), np.zeros(len(powers))
    uncorrected = np.array([np.interp(goal, forecast, log_sizes) for forecast in posteriors @ powers])

    def log_factor(posterior: Array) -> Array:
        return np.clip(posterior @ -shifts, -_LARGEST_LOG_FACTOR, _LARGEST_LOG_FACTOR)

    for _ in range(_N_ROUNDS):
        planned = np.log(np.exp(uncorrected + log_factor(posteriors)) + 0.5)  # rounding up adds half a subject
        steps_taken = np.clip((planned[:, None] - log_sizes[:-1]) / np.diff(log_sizes), 0, 1)
        gained = ((chances @ steps_taken) * np.diff(powers)).sum(axis=1)
        shifts += _STEP * (gained + (powers[:, 0] - goal) * chances.sum(axis=1))
        shifts -= np.clip(shifts, -_STEP * _TOLERATED, _STEP * _TOLERATED)
    return float(np.exp(log_factor(own)))
