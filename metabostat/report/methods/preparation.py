"""The Methods paragraphs on the data and their preprocessing."""

from collections.abc import Sized
from typing import cast

import numpy as np
import pandas as pd

from metabostat.core.blocks import block_names
from metabostat.core.decisions import preparation as decide
from metabostat.core.decisions.decision import Decision
from metabostat.core.errors import listed
from metabostat.core.result import counted, series
from metabostat.featurewise.pairs import CorrelatedStudy
from metabostat.preprocess import Prepared
from metabostat.preprocess.fold import find_blocks
from metabostat.workflows.compare.result import Comparison
from metabostat.workflows.shared import StudyResult

Analysed = StudyResult | CorrelatedStudy

SCALINGS = {
    "center": "mean-centred",
    "uv": "centred and scaled to unit variance",
    "pareto": "centred and Pareto-scaled",
    "vast": "centred and vast-scaled",
    "range": "centred and range-scaled",
    "level": "centred and level-scaled",
}
_NORMALISATIONS = {
    "steady pqn": "by probabilistic quotients [@pqn] over the third of the features that varied least about the "
    "overall level [@least_variant]",
    "pqn": "by probabilistic quotients [@pqn]",
    "total": "by their total intensity",
    "median": "by their median intensity",
    "clr": "by their geometric mean, with missing values at half the feature's minimum, to give centred log-ratios "
    "[@clr]",
}
_NORMALISERS = {"pqn": "median quotient", "total": "total intensity", "median": "median intensity"}
_BATCH_CORRECTIONS = {
    "center": "by centring each batch",
    "combat": "by parametric ComBat [@combat]",
}


def data_paragraph(result: Analysed) -> str:
    """The size of the table, and the steps that ran once."""
    study, prepared, recipe = result.study, result.prepared, result.prepared.recipe
    roles, scale = study.roles.value_counts(), study.intensity_scale
    kinds = {"sample": "biological sample", "qc": "pooled QC", "blank": "blank", "standard": "standard"}
    injections = series(counted(int(roles[role]), noun) for role, noun in kinds.items() if role in roles)
    sentences = [
        f"The table held {counted(study.intensities.shape[1], 'feature')} in {injections}, on "
        f"{'an undeclared' if scale == 'unknown' else f'the {scale}'} intensity scale. "
        f"Zeros were read as {'missing' if study.zeros == 'absent' else 'measured'} values."
    ]
    if study.scale_reason is not None:
        sentences.append("The scale was not declared, and was judged from the values.")
    if (names := block_names(study.features)) is not None:
        sizes = series(f'"{name}" ({size})' for name, size in names.value_counts(sort=False).items())
        sentences.append(f"The features came from the blocks {sizes}, each corrected and filtered on its own QCs.")
    if prepared.qc_materials.nunique() > 1:
        sentences.append(
            f"The QCs were of {prepared.qc_materials.nunique()} materials. Each feature's presence and CV were "
            "judged on the one in which it was most often present and, among those, most abundant."
        )
    if recipe.internal_standard:
        sentences.append(f"Each injection was divided by the internal standard {listed(recipe.internal_standard, 50)}.")
    if prepared.correction:
        how = (
            "Drift was corrected by local linear regression of the QCs on run order within each batch, and batches "
            "were aligned on their QCs [@qc],"
            if prepared.correction == "drift"
            else "Batches were aligned on their QCs"
        )
        before, after = prepared.quality[["qc_cv_before", "qc_cv"]].median()
        sentences.append(
            f"{how} for each feature in which this improved left-out QCs. The median QC CV was {before:.1%} before "
            f"correction and {after:.1%} after it, on held-out QCs."
        )
    elif len(prepared.qc):
        sentences.append("No drift or batch correction was applied.")
    if recipe.sample_factor:
        sentences.append(f'Each sample was divided by its "{recipe.sample_factor}".')
    return " ".join([*sentences, *_filters(result), *_other_drops(result)])


def _filters(result: Analysed) -> list[str]:
    recipe, quality = result.prepared.recipe, result.prepared.quality
    rules = {
        "QC presence": (
            recipe.min_qc_presence if quality["qc_presence"].notna().any() else None,
            "be present in at least {0:g}% of the QCs",
        ),
        "QC CV": (recipe.max_qc_cv if quality["qc_cv"].notna().any() else None, "have a QC CV under {0:g}%"),
        "blank ratio": (recipe.min_blank_ratio, "be at least {1:g} times as intense in the samples as in the blanks"),
        "D-ratio": (recipe.max_d_ratio, "have a D-ratio of at most {0:g}%"),
        "group presence": _presence_rule(result),
    }
    dropped = result.ledger.loc[result.ledger["kind"] == "feature", "rule"].value_counts()
    ran = [
        f"{words.format(100 * limit, limit)} ({dropped.get(rule, 0)} removed)"
        for rule, (limit, words) in rules.items()
        if limit is not None
    ]
    sentences = [f"A feature had to {series(ran)}."] if ran else []
    if spared := _n_below_pool(result):
        sentences.append(
            f"The QC filters spared {counted(spared, 'feature')} present in only some samples and diluted in the pool."
        )
    others = [f"{count} ({rule})" for rule, count in dropped.items() if rule not in rules]
    return [*sentences, f"Further features were removed: {series(others)}."] if others else sentences


def _n_below_pool(result: Analysed) -> int:
    decisions = (each for each in result.prepared.decisions if isinstance(each, Decision))
    return sum(len(cast(Sized, each.values["names"])) for each in decisions if each.code == "spared_below_pool")


def _presence_rule(result: Analysed) -> tuple[float | None, str]:
    limit = result.prepared.recipe.min_group_presence
    if isinstance(limit, str):
        return 1.0, "have as many values as half of the smallest group, but at least 3 and at most 10"
    if isinstance(result, Comparison) and result.groups is not None:
        return limit, "be present in at least {0:g}% of one group"
    return limit, "have as many values as {0:g}% of the smallest group"


def _other_drops(result: Analysed) -> list[str]:
    samples = result.ledger.loc[result.ledger["kind"] == "sample", "rule"].value_counts()
    left_out = [f"{count} ({rule})" for rule, count in samples.items()]
    n_samples, n_features = result.values.shape
    kept = f"This left {counted(n_features, 'feature')} in {n_samples} samples."
    sentences = [f"Injections were left out: {series(left_out)}."] if left_out else []
    if "failed injection" in samples:
        sentences.append(
            "An injection had failed if its median ratio to the features' medians was far below all others'."
        )
    return [*sentences, kept]


def in_fold_sentence(result: Analysed) -> str:
    """Normalisation, batch correction, transform and imputation."""
    prepared = result.prepared
    sentences = [values_sentence(prepared)]
    if gaps := result.values.isna().to_numpy().mean():
        sentences.append(
            f"For the models, missing values ({gaps:.1%}) were {imputation(prepared)}, without the labels."
        )
    if any(block.scaled for block in find_blocks(prepared, prepared.study.intensities.columns)):
        sentences.append("For the models, each block was divided by a constant that gave it a total variance of 1.")
    return " ".join(sentences)


def values_sentence(prepared: Prepared) -> str:
    """What was done to the observed values: normalisation, batch correction and transform."""
    if prepared.finished is not None:
        return "The table had been processed, and its gaps imputed, on all the samples before this analysis."
    sentences, names = [], block_names(prepared.study.features)
    for block in find_blocks(prepared, prepared.study.intensities.columns):
        if block.normaliser is not None:
            where = "" if names is None else f' in the block "{block.of(names.to_numpy())[0]}"'
            sentences.append(f"Samples were normalised{where} {_NORMALISATIONS[block.normaliser]}.")
    if (method := prepared.recipe.batch_correction) is not None:
        sentences.append(f"Batch effects were removed {_BATCH_CORRECTIONS[method]}, without the labels.")
    transforms = {"log": "log₂-transformed", "glog": "transformed by the generalised log", None: "not transformed"}
    return " ".join([*sentences, f"Values were {transforms[prepared.transform]}."])


def steps_taken(prepared: Prepared, values: pd.DataFrame, *, imputed: bool) -> list[str]:
    """The same steps as short lines for the top of a report. `values` are those analysed, with their gaps."""
    if prepared.finished is not None:
        return [values_sentence(prepared)]
    recipe, lines = prepared.recipe, list[str]()
    if recipe.normaliser == "clr":
        lines.append(decide.log_ratios_centred())
    elif recipe.normalisation in _NORMALISERS:
        lines.append(decide.normalised(_NORMALISERS[recipe.normalisation]))
    if recipe.batch_correction is not None:
        lines.append(decide.batches_corrected(recipe.batch_correction))
    if prepared.transform is None:
        lines.append(decide.not_transformed(prepared.study.intensity_scale))
    else:
        lines.append(decide.transformed(prepared.transform))
    if gaps := float(np.isnan(values.to_numpy()).mean()):
        lines.append(decide.gaps_imputed(gaps, imputation(prepared)) if imputed else decide.gaps_kept(gaps))
    return lines


def imputation(prepared: Prepared) -> str:
    if prepared.recipe.imputation == "knn":
        return f"imputed from the {prepared.recipe.n_neighbours} nearest samples"
    if prepared.recipe.imputation == "auto" and prepared.diluted:
        return "replaced by their expectation under a censored normal model, given each normalised sample's dilution"
    if prepared.study.intensity_scale == "unknown":
        return "replaced by the feature's minimum"
    if prepared.study.intensity_scale == "raw" and (prepared.study.intensities < 0).any(axis=None):
        return "replaced by half the feature's minimum, or by the minimum itself where that was negative"
    return "replaced by half the minimum intensity of the feature"
