"""The Methods text of a comparison of methods. Each method writes its own sentence."""

import numpy as np

from metabostat.biology import compounds
from metabostat.core.errors import listed
from metabostat.core.result import counted
from metabostat.featurewise.survival import SurvivalTimes
from metabostat.report.methods.feature_tests import describe_tests
from metabostat.report.methods.preparation import data_paragraph, in_fold_sentence
from metabostat.report.plot.comparison import titles_of
from metabostat.workflows.compare.result import Comparison


def comparison_methods(result: Comparison) -> list[str]:
    """The paragraphs, from the data to the validation."""
    tests = describe_tests(result.univariate)
    if "slope" in result.univariate:
        unit = "the analysed value" if result.scale in ("unknown", "raw", "glog") else "log₂ intensity"
        tests += f" A slope is the change in {unit} for each unit of the outcome, with a 95% confidence interval."
    ran_in_r = " The tests ran in R." if result.engines["battery"] == "r" else ""
    return [
        f"{data_paragraph(result)} {in_fold_sentence(result)}",
        " ".join([result.outcome.describe(), *_design(result)]),
        f"{tests}{ran_in_r} A marker had q < {result.settings['fdr']:g}.",
        " ".join(_models(result)),
        " ".join(_validation(result)),
    ]


def _design(result: Comparison) -> list[str]:
    design, sentences = result.design, []
    if design.subject_labels is not None:
        count, column = len(np.unique(design.subjects)), design.subject_labels.name
        sentences.append(f'The {count} subjects in "{column}" were kept whole in all folds, shuffles and resamples.')
    if design.cluster_labels is not None:
        count, column = len(np.unique(design.clusters)), design.cluster_labels.name
        sentences.append(f'So were the {count} clusters of subjects in "{column}".')
    if result.paired:
        sentences.append("The models were fitted to the variation within subjects [@multilevel].")
    if names := design.nuisance.names:
        sentences.append(
            f"The models were adjusted for {listed(names, 50)}, by regressing each feature on these in training rows."
        )
    return sentences


def _models(result: Comparison) -> list[str]:
    settings, titles = result.settings, titles_of(result)
    sentences = ["Methods were compared after Bujak et al. [@selection]."] if len(titles) > 1 else []
    for name, arm in result.arms.items():
        sentences.append(result.arm_sentences[name])
        if arm.recipe is not None:
            shared = result.prepared.recipe.to_dict()
            own = [
                f"{key}={value!r}" for key, value in arm.recipe.to_dict().items() if value not in (shared[key], "auto")
            ]
            sentences.append(f"It had its own preparation ({', '.join(own) or 'with the defaults'}).")
        if arm.bootstrapped and settings["n_bootstraps"]:
            sentences.append(
                f"Its selection frequencies came from {settings['n_bootstraps']} bootstrap resamples, each repeating "
                "any tuning."
            )
    sentences.append(
        f"The consensus is the markers also selected by {'; '.join(titles[name] for name in result.voters)}."
    )
    if result.compounds["compound"].duplicated().any():
        sentences.append(compounds.METHODS)
    if result.annotations is not None:
        sentences.append(f"Selected features were matched to a compound table within {settings['ppm']:g} ppm.")
    return sentences


def _validation(result: Comparison) -> list[str]:
    n_shuffles = len(next(iter(result.validation.values())).null)
    sentences = [
        f"All methods were validated on the same splits, by {_scheme(result)}.",
        "Every step that learns from biological samples, including the presence filter, imputation, scaling, "
        "preselection and tuning, was refitted in each training fold.",
        *(metric.definition for metric in result.outcome.metrics),
    ]
    if result.groups is not None:
        against = "" if len(result.groups.levels) == 2 else ", with each group against the rest"
        sentences.append(f"ROC curves pooled the folds of each repeat{against}.")
    if isinstance(result.outcome, SurvivalTimes):
        sentences.append("Kaplan-Meier curves are of thirds of the samples, by their mean rank in held-out folds.")
    if n_shuffles:
        among = " among samples with like batches and covariates" if result.design.nuisance.names else ""
        adjusted = ", adjusted for the number of methods by the maximum statistic [@westfall_young]"
        ending = adjusted if len(result.arms) > 1 else ""
        sentences.append(
            f"The whole procedure was repeated on {n_shuffles} permutations of the outcome{among}, with "
            f"{result.outcome.metric.title} on one partition as the statistic and p = (b + 1)/(B + 1) "
            f"[@permutation]{ending}."
        )
    else:
        sentences.append("No permutation test was run.")
    return [*sentences, f"The random seed was {result.settings['random_state']}."]


def _scheme(result: Comparison) -> str:
    cv, n_folds = result.settings["cv"], result.folds.iloc[:, 0].nunique()
    if isinstance(cv, str):
        return f'holding out each of the {n_folds} values of "{cv}" in turn'
    scheme = f"{n_folds}-fold cross-validation"
    if cv is None:
        scheme = scheme if result.outcome.strata(result.outcome.y) is None else f"stratified {scheme}"
    elif not isinstance(cv, int):
        scheme += f" ({type(cv).__name__})"
    return f"{counted(result.folds.shape[1], 'repeat')} of {scheme}"
