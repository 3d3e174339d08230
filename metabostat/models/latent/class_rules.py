"""How predicted class indicators become class calls.

Calling the largest indicator favours large classes, and hides a class that lies between two others. The balanced
rule gives every class the same prior. It is learned from held-out predictions, since those of training rows are
further apart than any new row's will be.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from metabostat.core.arrays import Array

CLASS_RULES = ("balanced", "indicator")
MIN_SENSITIVITY_GAIN = 0.1
"""Linear discriminant analysis (LDA) takes over if it raises the lowest sensitivity of any class by this much."""
SHRINKAGE = 0.01
"""The share of the mean variance that is added to each, since the indicators have a constant sum."""


class ClassRule(NamedTuple):
    """A threshold for the indicator of the second of two classes; for more, linear discriminants or none."""

    threshold: float = 0.5
    slopes: Array | None = None
    offsets: Array | None = None

    def scores(self, predicted: Array) -> Array:
        """What rows are ranked by, rows × responses: the indicators, or the discriminants' probabilities."""
        return predicted if self.slopes is None else softmax(predicted @ self.slopes + self.offsets, axis=1)

    def calls(self, predicted: Array) -> Array:
        """The class code of each row of predicted indicators."""
        if predicted.shape[1] == 1:
            return (predicted[:, 0] > self.threshold).astype(int)
        return self.scores(predicted).argmax(axis=1)


def needs_learning(codes: Array, units: Array) -> bool:
    """Whether the balanced rule may differ from the indicators', and every class can be held out in part."""
    sizes = np.bincount(codes)
    if len(sizes) == 2 and sizes[0] == sizes[1]:
        return False
    return all(size > 1 and np.ptp(units[codes == code]) > 0 for code, size in enumerate(sizes))


def may_matter(predicted: Array, codes: Array) -> bool:
    """Whether the rule could change these rows' calls. A threshold lies between ½ and the second class's share."""
    return predicted.shape[1] > 1 or bool(((predicted - 0.5) * (predicted - codes.mean()) <= 0).any())


def balanced_rule(held_out: Array, codes: Array) -> ClassRule:
    """The rule with equal priors, from held-out predictions of the indicators: rows × responses."""
    members = codes == np.arange(codes.max() + 1)[:, None]
    shares = members / members.sum(axis=1, keepdims=True)
    means = shares @ held_out
    if len(means) == 2:
        # A new row's prediction is its class, shrunk towards the share of the second. The threshold is shrunk alike.
        kept = np.clip(means[1, 0] - means[0, 0], 0, 1)
        return ClassRule(float(codes.mean() + kept * (0.5 - codes.mean())))
    covariance = np.cov(held_out - means[codes], rowvar=False)
    covariance += (SHRINKAGE * covariance.diagonal().mean() + 1e-12) * np.eye(len(means))
    slopes = np.linalg.solve(covariance, means.T)
    discriminants = ClassRule(slopes=slopes, offsets=-(means @ slopes).diagonal() / 2)
    with_lda, without = ((shares @ (rule.calls(held_out) == codes)).min() for rule in (discriminants, ClassRule()))
    return discriminants if with_lda > without + MIN_SENSITIVITY_GAIN + 1e-9 else ClassRule()
