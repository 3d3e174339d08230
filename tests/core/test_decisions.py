import copy
import pickle

import pytest

from metabostat.core.decisions.design import batches_adjusted


@pytest.mark.parametrize("restore", [lambda made: made, copy.deepcopy, lambda made: pickle.loads(pickle.dumps(made))])
def test_a_decision_is_a_sentence_that_keeps_its_data(restore):
    made = restore(batches_adjusted("{plate}", 4))
    assert made == 'The 4 batches in "{plate}" were adjusted for; Recipe(adjust_batch=False) undoes this.'
    assert (made.code, made.undo) == ("batches_adjusted", "Recipe(adjust_batch=False)")
    assert made.values == {"column": "{plate}", "n_batches": 4}
