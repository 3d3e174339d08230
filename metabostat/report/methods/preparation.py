"""The Methods paragraphs on the data and their preprocessing."""

from metabostat.core.errors import listed
from metabostat.report.wording import series
from metabostat.workflows.compare.result import Comparison
from metabostat.workflows.compare.text import counted
from metabostat.workflows.design.result import DesignResult

SCALINGS = {
    "center": "mean-centred",
    "uv": "centred and scaled to unit variance",
    "pareto": "centred and Pareto-scaled",
    "vast": "centred and vast-scaled",
    "range": "centred and range-scaled",
    "level": "centred and level-scaled",
}
_NORMALISATIONS = {
    "pqn": "by probabilistic quotients [@pqn]",
    "total": "by their total intensity",
    "median": "by their median intensity",
}


def data_paragraph(result: Comparison | DesignResult) -> str:
    """The size of the table, and the steps that ran once."""
    study, prepared, recipe = result.study, result.prepared, result.prepared.recipe
    roles, scale = study.roles.value_counts(), study.intensity_scale
    kinds = {"sample": "biological sample", "qc": "pooled QC", "blank": "blank"}
    injections = series(counted(int(roles[role]), noun) for role, noun in kinds.items() if role in roles)
    sentences = [
        f"The table held {counted(study.intensities.shape[1], 'feature')} in {injections}, on "
        f"{'an undeclared' if scale == 'unknown' else f'the {scale}'} intensity scale. "
        f"Zeros were read as {'missing' if study.zeros == 'absent' else 'measured'} values."
    ]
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


def _filters(result: Comparison | DesignResult) -> list[str]:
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
    others = [f"{count} ({rule})" for rule, count in dropped.items() if rule not in rules]
    return [*sentences, f"Further features were removed: {series(others)}."] if others else sentences


def _presence_rule(result: Comparison | DesignResult) -> tuple[float | None, str]:
    limit = result.prepared.recipe.min_group_presence
    if isinstance(result, Comparison):
        return limit, "be present in at least {0:g}% of one group"
    return limit and limit / result.summary["n_levels"].max(), "be present in at least {0:.3g}% of all samples"


def _other_drops(result: Comparison | DesignResult) -> list[str]:
    samples = result.ledger.loc[result.ledger["kind"] == "sample", "rule"].value_counts()
    left_out = [f"{count} ({rule})" for rule, count in samples.items()]
    n_samples, n_features = result.values.shape
    kept = f"This left {counted(n_features, 'feature')} in {n_samples} samples."
    return [f"Injections were left out: {series(left_out)}.", kept] if left_out else [kept]


def in_fold_sentence(result: Comparison | DesignResult) -> str:
    """Normalisation, transform and imputation."""
    prepared, recipe = result.prepared, result.prepared.recipe
    sentences = [f"Samples were normalised {_NORMALISATIONS[recipe.normaliser]}."] if recipe.normaliser else []
    transforms = {"log": "log₂-transformed", "glog": "transformed by the generalised log", None: "not transformed"}
    sentences.append(f"Values were {transforms[prepared.transform]}.")
    if gaps := result.values.isna().to_numpy().mean():
        how = f"the {recipe.n_neighbours} nearest samples" if recipe.imputation == "knn" else "half the minimum"
        sentences.append(f"For the models, missing values ({gaps:.1%}) were imputed from {how}, without the labels.")
    return " ".join(sentences)
