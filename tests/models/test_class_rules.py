"""The class calls of the discriminant models."""

import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import recall_score

import metabostat as ms


def draw(sizes, p, shift, seed):
    y = np.repeat(np.arange(len(sizes)), sizes)
    return np.random.default_rng(seed).normal(size=(len(y), p)) + shift * np.outer(y, np.arange(p) < 10), y


def recalls(model, sizes, p, shift, seed=0):
    new, truth = draw([400] * len(sizes), p, shift, 99)
    return recall_score(truth, model.fit(*draw(sizes, p, shift, seed)).predict(new), average=None)


@pytest.mark.parametrize("kind", [ms.PLSDA, ms.SparsePLSDA])
@pytest.mark.parametrize("sizes", [(30, 30, 30), (40, 12, 40), (20, 20, 20, 20)])
def test_ordered_classes_are_all_called_as_lda_calls_them(kind, sizes):
    lda = recalls(LinearDiscriminantAnalysis(priors=np.full(len(sizes), 1 / len(sizes))), sizes, 20, 2)
    assert recalls(kind(), sizes, 20, 2).min() > lda.min() - 0.05
    assert recalls(kind(class_rule="indicator"), sizes, 20, 2).min() < 0.5


@pytest.mark.parametrize("kind", [ms.PLSDA, ms.OPLSDA, ms.SparsePLSDA])
@pytest.mark.parametrize(("sizes", "p"), [((85, 15), 30), ((85, 15), 500), ((15, 85), 500)])
def test_a_small_class_is_found_as_often_as_a_large_one(kind, sizes, p):
    balanced, indicator = (
        np.mean([recalls(kind(1, class_rule=rule), sizes, p, 0.9, seed) for seed in range(3)], axis=0)
        for rule in ("balanced", "indicator")
    )
    assert np.ptp(balanced) < 0.2
    assert balanced.mean() > indicator.mean()
    assert balanced.min() > indicator.min() + 0.08


def test_the_rule_changes_nothing_but_the_calls():
    X, y = draw((40, 10), 30, 0.7, 0)
    balanced, indicator = (ms.OPLSDA(class_rule=rule).fit(X, y) for rule in ("balanced", "indicator"))
    decision = indicator.decision_function(X)
    np.testing.assert_array_equal(balanced.decision_function(X), decision)
    np.testing.assert_array_equal(indicator.predict(X), decision > 0)
    np.testing.assert_array_equal(balanced.predict(X), decision > balanced.threshold_)
    assert -0.3 <= balanced.threshold_ < 0
    assert balanced.y_.tolist() == y.tolist()


def test_a_class_of_one_keeps_the_indicator_rule_and_a_bad_rule_is_named():
    X, y = draw((9, 1), 12, 3, 0)
    assert ms.PLSDA(1).fit(X, y).threshold_ == 0
    with pytest.raises(ms.InputError, match="class_rule"):
        ms.PLSDA(1, class_rule="lda").fit(X, y)


def test_held_out_calls_and_roc_curves_follow_the_rule():
    X, y = draw((30, 30, 30), 20, 2, 0)
    found = ms.validate(ms.PLSDA(), X, y, n_permutations=0, n_repeats=1)
    assert min(found.balanced_accuracy, found.auc) > 0.95


def test_a_fixed_count_does_not_need_folds_of_its_own_rows():
    X, y = draw((40, 10), 30, 0.7, 0)
    assert ms.OPLSDA(1, cv=np.arange(80) % 5).fit(X, y).threshold_ == ms.OPLSDA(1).fit(X, y).threshold_ < 0
