"""The Methods text of a comparison of selection methods."""

from metabostat.core.errors import listed
from metabostat.report.methods.preparation import data_paragraph, in_fold_sentence
from metabostat.report.wording import series
from metabostat.workflows.compare.result import Comparison
from metabostat.workflows.compare.text import counted

_TESTS = {
    "student": "Student's t-test",
    "welch": "Welch's t-test",
    "mann-whitney": "the Mann-Whitney test",
    "fisher": "Fisher's exact test of presence",
    "mcnemar": "McNemar's test of presence",
    "paired-t": "the paired t-test",
    "signed-rank": "Wilcoxon's signed-rank test",
    "linear-model": "a linear model",
    "linear-model-welch": "a linear model with a variance for each group",
}
_EXTRA_ARMS = {
    "vip_q": "a permutation test of each VIP",
    "stability": "stability selection [@stability]",
    "sparse_plsda": "sparse PLS-DA [@sparse_plsda]",
}


def comparison_methods(result: Comparison) -> list[str]:
    """The paragraphs, from the data to the validation."""
    preparation = f"{data_paragraph(result)} {in_fold_sentence(result)}"
    return [
        preparation,
        _tests(result),
        " ".join([*result.arm_sentences.values(), _consensus(result)]),
        _validation(result),
    ]


def _tests(result: Comparison) -> str:
    groups, settings, sizes = result.groups, result.settings, result.groups.labels.value_counts()
    sentences = [
        f'In "{groups.column}", "{groups.case}" (n = {sizes[groups.case]}) was compared with the reference '
        f'"{groups.reference}" (n = {sizes[groups.reference]}).'
    ]
    if groups.subjects is not None:
        sentences.append(
            f'The {groups.subjects.nunique()} subjects in "{settings["subject"]}" were the units of all tests, folds '
            "and resamples, and any repeat injections were averaged for the tests."
        )
    if groups.paired:
        sentences.append("Tests were paired, and models were fitted to the within-subject variation [@multilevel].")
    if settings["covariates"]:
        sentences.append(f"All methods were adjusted for {listed(settings['covariates'], 50)}.")
    elif settings["test"] in ("auto", "tree"):
        checks = "the Shapiro-Wilk test" if groups.paired else "the Shapiro-Wilk and Levene tests"
        sizes_too = ", and on the group sizes" * (settings["test"] == "auto" and not groups.paired)
        sentences.append(f"Each feature's test was chosen on {checks}{sizes_too}.")
    counts = result.univariate["test"].value_counts().drop("constant", errors="ignore")
    if len(counts):
        used = series(f"{_TESTS.get(test, test)} ({counted(count, 'feature')})" for test, count in counts.items())
        sentences.append(f"Observed values were tested{' in R' * (result.engines['battery'] == 'r')} by {used}.")
    sentences.append(f"The false discovery rate was controlled at {settings['fdr']:g} by Benjamini-Hochberg [@fdr].")
    return " ".join(sentences)


def _consensus(result: Comparison) -> str:
    text = "The consensus is the features selected by UV-scaled OPLS-DA, both without and with the FDR, and the LASSO."
    if extra := result.settings["extra_arms"]:
        arms = (_EXTRA_ARMS.get(given, f'"{name}", {" ".join(given.split())}') for name, given in extra.items())
        text += f" Also compared: {series(arms)}."
    if result.annotations is not None:
        text += f" Selected features were matched to a compound table within {result.settings['ppm']:g} ppm."
    return text


def _validation(result: Comparison) -> str:
    checked, settings = result.validation["lasso"], result.settings
    n_repeats, n_folds = checked.folds.shape[1], checked.folds.iloc[:, 0].nunique()
    text = (
        f"All methods were validated on the same splits, by {counted(n_repeats, 'repeat')} of stratified "
        f"{n_folds}-fold cross-validation. Every step that learns from biological samples, including the presence "
        "filter, imputation, scaling, FDR preselection and tuning, was refitted in each training fold. Q² is "
        "1 − PRESS/SSY, and the AUC was averaged over the folds. "
    )
    if len(checked.null):
        among = " among subjects with like covariates" if settings["covariates"] else ""
        text += (
            f"The whole procedure was repeated on {len(checked.null)} permutations of the labels{among}, with Q² on "
            "one partition as the statistic and p = (b + 1)/(B + 1) [@permutation], adjusted for the number of "
            "methods by the maximum statistic [@westfall_young]. "
        )
    else:
        text += "No permutation test was run. "
    return f"{text}The random seed was {settings['random_state']}."
