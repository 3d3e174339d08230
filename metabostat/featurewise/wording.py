"""What the battery did, in words: for a result's headline, its list of decisions, and the Methods text."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from metabostat.core.errors import listed
from metabostat.core.groups import Groups
from metabostat.core.result import counted
from metabostat.featurewise.mixed import MIXED_MODEL
from metabostat.featurewise.tested import MODERATED, ROUTINGS

_TEST_NAMES = {
    "student": "Student's t-test",
    "welch": "Welch's t-test",
    "moderated-welch": "Welch's t-test with the ratio of the variances shrunk towards the table's typical one",
    "mann-whitney": "the Mann-Whitney test",
    "anova": "one-way ANOVA",
    "welch-anova": "Welch's ANOVA",
    "kruskal-wallis": "the Kruskal-Wallis test",
    "paired-t": "the paired t-test",
    "signed-rank": "the Wilcoxon signed-rank test",
    "friedman": "Friedman's test",
    "linear-model": "a linear model",
    "linear-model-welch": "a linear model with a residual variance for each group",
    MODERATED: "a linear model with variances moderated by empirical Bayes [@Smyth GK (2004). Linear models and "
    "empirical Bayes methods for assessing differential expression in microarray experiments. Stat Appl Genet Mol "
    "Biol 3:3.]",
    MIXED_MODEL: "a linear mixed model with a random intercept for each subject, fitted by REML, with Satterthwaite's "
    "degrees of freedom",
    "fisher": "Fisher's exact test of presence",
    "mcnemar": "McNemar's exact test of presence",
    "cochran": "Cochran's Q test of presence",
}
_UNDO = 'test="guarded-tree" undoes this.'


@dataclass(frozen=True)
class Method:
    """How a table was made. It is kept in `attrs["method"]` as plain data.

    Attributes:
        test: As it was asked for.
        kind: "independent", "linear", "paired" or "mixed".
        scale: The intensity scale of the values that were tested, and of the table's means.
        paired: Whether the groups were compared within subjects.
        averaged: Whether some observations are means of several rows.
        n_incomplete: The subjects that a classical paired test left out.
        adjusted_for: The batch and the covariates.
        batch_ignored: Whether there are batches that a named test could not adjust for.
        spread_guarded: Whether the groups' typical variance ratio was allowed for.
        level_guarded: Whether the overall level was.
        levels: For each block whose level may follow the groups: `block`, `p`, `differs`, and each group's `ratios`.
        n_hidden: The features that failed the presence filter and still count in the FDR correction.
        ratio_of: What a fold change is the ratio of, if there are any.
    """

    test: str
    kind: str
    scale: str
    paired: bool
    averaged: bool
    n_incomplete: int
    adjusted_for: list[str]
    batch_ignored: bool
    spread_guarded: bool
    level_guarded: bool
    levels: list[dict[str, Any]]
    n_hidden: int
    ratio_of: str | None


def decisions(method: Method, table: pd.DataFrame) -> list[str]:
    """What the tests did without being asked, each with the argument that undoes it."""
    sentences = []
    if method.test == "auto" and (table["test"] == MODERATED).any():
        sentences.append(f"The groups are small, so each feature's variance was moderated by the others'; {_UNDO}")
    if n_below := int(table["below_limit"].sum()):
        sentences.append(
            f"The gaps of {counted(n_below, 'feature')} are too many for chance, and were taken to lie below the "
            f"detection limit; {_UNDO}"
        )
    if method.kind == "mixed" and method.test in ROUTINGS:
        sentences.append("Features were tested by a mixed model, which uses every sample of every subject.")
    if method.n_incomplete:
        sentences.append(
            f"The tests left out {counted(method.n_incomplete, 'subject')} without a sample in every group; "
            'test="auto" uses them.'
        )
    if method.level_guarded:
        sentences.append(
            "The overall level of the samples may follow the groups, so a hit had to stand both with and without it; "
            "Recipe(normalisation=None) undoes this."
        )
    return sentences


def cautions(method: Method, table: pd.DataFrame, groups: Groups) -> list[str]:
    """What belongs in a headline."""
    sentences = [_level_differs(level, groups) for level in method.levels if level["differs"]]
    if sentences and not method.level_guarded:
        sentences.append(f'test="{method.test}" does not allow for that, so its hits may only reflect it.')
    if n_followers := int(table["follows_overall_level"].sum()):
        sentences.append(
            f"{counted(n_followers, 'feature')} that would otherwise be listed cannot be told from the overall level "
            "(follows_overall_level)."
        )
    if method.batch_ignored:
        sentences.append(f'test="{method.test}" cannot adjust for the batches, as the default test does.')
    return sentences


def _level_differs(level: dict[str, Any], groups: Groups) -> str:
    block, size = f' of "{level["block"]}"' if level["block"] else "", ""
    if (ratios := level["ratios"]) is not None:
        low, high = (0, 1) if len(ratios) == 2 else (int(np.argmin(ratios)), int(np.argmax(ratios)))
        change = ratios[high] / ratios[low] - 1
        direction = "higher" if change > 0 else "lower"
        size = f': it is {abs(change):.0%} {direction} in "{groups.levels[high]}" than in "{groups.levels[low]}"'
    return (
        f"The overall level{block} differs between the groups{size} (p = {level['p']:.2g}), as dilution would make it."
    )


def describe_tests(table: pd.DataFrame) -> str:
    """A paragraph for the Methods text, from a table of `group_tests` or `univariate_tests` with its `attrs`.

    Citations are marked "[@...]", for `report.methods.citations` to number.
    """
    method = Method(**table.attrs["method"])
    sentences = [*_tests_used(method, table), *_guards(method, table)]
    sentences.append("The p-values were adjusted for the false discovery rate [@fdr].")
    if method.n_hidden:
        sentences.append(
            f"That adjustment also counted {counted(method.n_hidden, 'feature')} with values below the limit that "
            "failed a filter."
        )
    return " ".join([*sentences, *_fold_change(method, table)])


def _tests_used(method: Method, table: pd.DataFrame) -> list[str]:
    counts = table.loc[table["test"].isin(list(_TEST_NAMES)), "test"].value_counts()
    sentences = ["The samples of each independent unit were averaged within each group."] if method.averaged else []
    used = "; ".join(f"{_TEST_NAMES[str(name)]} ({counted(count, 'feature')})" for name, count in counts.items())
    adjusted = f", adjusted for {listed(method.adjusted_for, 20)}," if method.adjusted_for else ""
    sentences.append(f"Features were tested{adjusted} by {used}." if used else "No feature could be tested.")
    if method.test in ROUTINGS and method.kind == "mixed":
        sentences.append("Its standard errors were widened for the uncertainty of the estimated variances.")
    elif method.test in ROUTINGS and MODERATED not in counts:
        if method.kind == "independent":
            sizes = "" if method.test == "tree" else ", and on the sizes of the groups"
            sentences.append(f"The choice rested on the Shapiro-Wilk and Levene tests at the 5% level{sizes}.")
        elif "signed-rank" in counts:
            sentences.append("The choice rested on the Shapiro-Wilk test of the differences at the 5% level.")
    return sentences


def _guards(method: Method, table: pd.DataFrame) -> list[str]:
    sentences = []
    ratio = "the median ratio of the groups' variances over all features"
    if method.spread_guarded and (table["test"] == MODERATED).any():
        sentences.append(f"The groups were weighted by {ratio}.")
    elif method.spread_guarded:
        sentences.append(
            f"As the groups differed in size or in spread, each p-value was raised, if lower, to its value at {ratio}."
        )
    if n_below := int(table["below_limit"].sum()):
        sentences.append(
            f"For {counted(n_below, 'feature')} with more missing values than the table's rate of random ones "
            "explains, these were taken to lie below the feature's lowest value, and were set to their expectation "
            "under a censored normal model without the groups. Other missing values were left out."
        )
    elif table["p_presence"].notna().any():
        sentences.append("Missing values were left out.")
    if method.level_guarded:
        sentences.append(
            "The overall level of each sample was estimated from the features whose change lay near the commonest "
            "one. As it was associated with the groups (p < 0.1), each feature was tested both with and without it; "
            "the FDR was controlled on the larger of a quarter of the first p-value and the second, or on 1 where the "
            "two changes differed in direction."
        )
    return sentences


def _fold_change(method: Method, table: pd.DataFrame) -> list[str]:
    if method.ratio_of is None:
        return []
    case, reference = table.attrs["case"], table.attrs["reference"]
    definition = f'the ratio of the {method.ratio_of} of "{case}" and "{reference}"'
    if method.kind == "paired":
        definition = f'the geometric mean of the subjects\' ratios of "{case}" to "{reference}"'
    elif method.kind != "independent":
        definition += " under the same model"
    sentences = [f"The fold change is {definition}, with a 95% confidence interval."]
    if table["below_limit"].any() and method.scale != "unknown":
        sentences.append("For features with values below the limit, it was estimated by censored normal regression.")
    return sentences
