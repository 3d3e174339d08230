"""Formulas give R's model matrices, and nothing in them runs as code."""

import random
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import metabostat as ms
from metabostat.featurewise.formula.matrix import ModelMatrix
from metabostat.featurewise.formula.parsing import parse
from metabostat.featurewise.formula.variables import Variable
from tests.visits import AS_WRITTEN, mixed_study, oracle

SHEET = mixed_study().samples
SHEET = SHEET.assign(sbp=np.where(np.arange(len(SHEET)) % 9, 100 + np.arange(len(SHEET)) * 7 % 80, np.nan))
SHEET["band"] = np.where(SHEET["age"] > 45, "(45,99]", "~ low")
N_DRAWN = 700
ACCEPTED = [
    "group * time + age",
    "time:group + group",
    "group / time / smoker",
    "time %in% group",
    "time %in% group + group",
    "age * time %in% (group + smoker)",
    "(group + time + age + smoker)^2 - group:age",
    "group*smoker*age*day",
    "age + group * time - 1",
    "0 + group:time",
    "~ -1 + age:group + time:smoker",
    "group:age + time:age",
    "I(age^2) + I(-age/2+day*0.50) + log(age) + log( day+1, 2) + sqrt(`body mass`) + I(day^3/100000)",
    "factor(day) * `body mass`",
    "poly(age,3) * group + poly(day, 2, raw=TRUE)",
    "stage * smoker",
    "relevel(factor(group), ref='sham') + scale(age) + I(day > 1 & age < 50) + I(time %in% c('t0', 't3'))",
    'factor(time, levels = c("t3", "t1", "t2", "t0")) + I(age - mean(age)) + as.numeric(stage):smoker',
    "ns(age, df = 3) + bs(`body mass`, 5) + ns(day, knots = 2)",
    "ns(sbp, 2) + bs(age, knots = c(50, 40), degree = 2)",
    "I((age>30)+(sbp>140))",
    "I(age * (day %in% c(0,2))) + I(sbp > 140 | smoker)",
    "relevel(factor(day), ref = 2) + I(scale(age) * sbp)",
    "relevel(factor(band), '(45,99]') + I(stage > 'early') + I(!smoker & band == '~ low')",
]


def matrix_of(text):
    formula = parse(text)
    variables = {name: Variable.of(name, SHEET) for name in formula.fixed_variables}
    complete = pd.concat([variable.values for variable in variables.values()], axis=1).dropna().index
    if any((each.values.loc[complete].drop_duplicates()).shape[0] < 2 for each in variables.values()):
        raise ms.InputError("constant")
    return ModelMatrix(formula, {name: variable.among(complete) for name, variable in variables.items()})


def assert_equal_to_r(matrices):
    found = oracle().matrices_of(SHEET, [text.removeprefix("~") for text in matrices])
    for (text, ours), theirs in zip(matrices.items(), found.values(), strict=True):
        assert "error" not in theirs, text
        kept = ours.basis.kept
        assert len(kept) == len(theirs["names"]), text
        assert list(ours.table.columns) == list(np.array(theirs["names"])[kept]), text
        np.testing.assert_allclose(ours.table, np.asarray(theirs["values"])[:, kept], atol=1e-10, err_msg=text)


@pytest.mark.r
def test_the_matrix_is_r_s():
    assert_equal_to_r({text: matrix_of(text) for text in ACCEPTED})


def random_text(rng, depth, operands, forms):
    if depth == 0 or rng.random() < 0.2:
        return rng.choice(operands)
    return rng.choice(forms).format(*(random_text(rng, depth - 1, operands, forms) for _ in range(2)))


def random_terms(rng):
    operands = ["group", "smoker", "stage", "age", "poly(day, 2)"] * 3 + ["1", "0"]
    forms = ["{} + {}", "{} - {}", "{} * {}", "{}:{}", "{} / {}", "{} %in% {}", "({} + {})", "({} - {})", "({} * {})"]
    return rng.choice(["", "", "0 + ", "-1 + "]) + random_text(rng, 3, operands, [*forms, "({} + {})^2", "-{}"])


def random_expression(rng):
    signs = ["+", "-", "*"] * 2 + ["/", ">", "<=", "==", "&", "|"]
    forms = [form.replace("?", sign) for sign in signs for form in ("{}?{}", "({} ? {})")]
    forms += ["-{}", "!{}", "{}^2", "{} %in% c(0, 1)", "abs({})", "as.numeric({})", "scale({})"]
    return "I(" + random_text(rng, 3, ["age", "day", "sbp", "smoker"] * 2 + ["3", "140", "TRUE"], forms) + ")"


@pytest.mark.r
@pytest.mark.parametrize("draw", [random_terms, random_expression])
def test_every_formula_gives_r_s_matrix_or_a_refusal(draw):
    rng, matrices = random.Random(0), {}
    texts = dict.fromkeys(draw(rng) for _ in range(N_DRAWN))
    for text in texts:
        with suppress(ms.InputError):
            matrices[text] = matrix_of(text)
    assert len(matrices) > len(texts) / 4
    assert_equal_to_r(matrices)


@pytest.mark.r
@pytest.mark.parametrize(
    ("formula", "factor", "by"),
    [
        ("group / box", "group", None),
        ("group + box + time", "group", None),
        ("group + box + time", "box", "group"),
        ("group / box + age", "box", None),
        ("group / box / id + time", "group", None),
        ("group * time + box", "time", "group"),
        ("group * time + box", "time", "box"),
        ("smoker / time", "time", None),
    ],
)
def test_contrasts_in_a_nesting_are_those_of_emmeans(formula, factor, by):
    study = mixed_study(1, gaps=0)
    study = ms.Study(study.intensities.iloc[7:], study.samples.iloc[7:], intensity_scale="log2")
    ours = ms.fit_features(study, formula, **AS_WRITTEN).contrasts(factor, by)
    specs = f"~ {factor} | {by}" if by else f"~ {factor}"
    theirs = oracle().contrasts_of(study.samples, study.intensities["m0"].to_numpy(), formula, specs)
    assert ours["p"].notna().all()
    np.testing.assert_allclose(ours.sort_values(["estimate", "se"])[theirs.columns], theirs.sort_values("estimate"))


@pytest.mark.r
@pytest.mark.parametrize("terms", ["(day | id)", "(day || id)", "(1 | id) + (1 | time)"])
def test_slopes_and_crossed_terms_have_lme4_s_standard_deviations(terms):
    study = mixed_study(1)
    slopes = study.samples["day"] * study.samples["id"].str[1:].astype(int).mod(5) / 5
    study = ms.Study(study.intensities.add(slopes, axis=0), study.samples, intensity_scale="log2")
    ours = ms.fit_features(study, f"group + {terms}", **AS_WRITTEN).features.filter(like="sd_").iloc[0]
    theirs = oracle().sds_of(study.samples, study.intensities["m0"].to_numpy(), f"group + {terms}")
    assert ours.to_dict() == pytest.approx(theirs.to_dict(), rel=1e-4)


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
        ("group + (1 | id", "close each bracket"),
        ("group * (1 | id)", "cannot be read"),
        ("group + (1 | )", "cannot be read"),
        ("group + (age - 1)", "outside any other brackets"),
        ("I(age * day %in% c(0, 2))", "before"),
        ("I(age<-1)", "not allowed"),
        ("I(group + time)", "holds text"),
        ("I(group > 'a')", "cannot be computed"),
        ("I(age * c(1, 2))", "one column"),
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
