"""Formulas give R's model matrices, and nothing in them runs as code."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import metabostat as ms
from metabostat.featurewise.formula.matrix import ModelMatrix
from metabostat.featurewise.formula.parsing import parse
from metabostat.featurewise.formula.variables import Variable
from tests.visits import mixed_study, oracle

SHEET = mixed_study().samples


def matrix_of(text):
    formula = parse(text)
    return ModelMatrix(formula, {name: Variable.of(name, SHEET) for name in formula.fixed_variables})


@pytest.mark.r
@pytest.mark.parametrize(
    "text",
    [
        "group * time + age",
        "time:group + group",
        "group / time / smoker",
        "time %in% group + group",
        "(group + time + age + smoker)^2 - group:age",
        "group*smoker*age*day",
        "age + group * time - 1",
        "0 + group:time",
        "group:age + time:age",
        "I(age^2) + I(-age/2+day*0.50) + log(age) + log( day+1, 2) + sqrt(`body mass`)",
        "factor(day) * `body mass`",
        "poly(age,3) * group + poly(day, 2, raw=TRUE)",
        "stage * smoker",
        "relevel(factor(group), ref='sham') + scale(age) + I(day > 1 & age < 50) + I(time %in% c('t0', 't3'))",
        'factor(time, levels = c("t3", "t1", "t2", "t0")) + I(age - mean(age)) + as.numeric(stage):smoker',
        "ns(age, df = 3) + bs(`body mass`, 5) + ns(day, knots = 2)",
    ],
)
def test_the_matrix_is_r_s(text):
    ours, theirs = matrix_of(text), oracle().matrix_of(SHEET, text)
    kept = ours.basis.kept
    assert list(ours.table.columns) == list(np.array(theirs["names"])[kept])
    np.testing.assert_allclose(ours.table, np.asarray(theirs["values"])[:, kept], atol=1e-10)
    assert kept.sum() == np.linalg.matrix_rank(theirs["values"])


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("y ~ a + (1|b/c)", "a + (1 | b) + (1 | b:c)"),
        ("~ (t | s) + a * t", "a + t + a:t + (1 + t | s)"),
        ("(0 + t || s) + (a + b):t - 1", "0 + a:t + b:t + (0 + t || s)"),
        ("`a` + `b c` + I(a > 1 | t > 1)", "a + `b c` + I(a > 1 | t > 1)"),
    ],
)
def test_random_terms_and_spelling(text, written):
    assert str(parse(text)) == written


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "no fixed term"),
        ("(1 | id)", "no fixed term"),
        ("group + 1 | id", "goes in brackets"),
        ("group + (1 | id", "never closes"),
        ("group * (1 | id)", "cannot be read"),
        ("group + (1 | )", "incomplete"),
        ("body mass", "backticks"),
        ("group +", "cannot be read"),
        ("log(y) ~ group", "response"),
        ("gruop", 'column "gruop" is not in the sample sheet'),
        ("log(day)", "not a finite number"),
        ("log(group)", "holds text"),
        ("poly(day, 4)", "degree"),
        ("relevel(group, 'none')", "no level"),
        ("I(3)", "uses no column"),
        ("system('touch x')", "not known"),
        ("I(age.__class__)", "not in the sample sheet"),
        ("I(age[0])", "cannot be computed"),
        ("I(exec('1'))", "not known"),
        (3, "must be text"),
    ],
)
def test_mistakes_are_explained(text, words):
    with pytest.raises(ms.InputError, match=words):
        matrix_of(text)


@given(
    st.lists(st.sampled_from([*"+-*:/^()|,~`'=2", "group", "age", "I(", "poly(", "factor(", "%in%", "1"]), max_size=9)
)
def test_any_text_gives_a_matrix_or_an_explanation(parts):
    try:
        table = matrix_of("group + " + " ".join(parts)).table
    except ms.InputError:
        return
    assert np.linalg.matrix_rank(table) == table.shape[1]
