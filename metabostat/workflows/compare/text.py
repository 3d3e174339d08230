"""The answer of a comparison, in plain sentences."""

import pandas as pd

from metabostat.biology.compounds import in_compounds, one_per_compound
from metabostat.core.decisions.resampling import (
    dispersions_equalised,
    modelled_within_subjects,
    unpaired_left_out_of_models,
)
from metabostat.core.errors import listed
from metabostat.core.names import display_names
from metabostat.core.result import counted
from metabostat.models.overview import Overview
from metabostat.workflows.compare.methods import RecipeArms
from metabostat.workflows.compare.result import Comparison
from metabostat.workflows.shared import ALPHA

_NAMED = 5


def headline(result: Comparison) -> list[str]:
    """Is there evidence, which features differ and how, and how well they predict."""
    hits = result.univariate[result.univariate["hit"]].sort_index().sort_values(["q", "p"], kind="stable")
    sentences, names = _evidence(result, hits.index), display_names(result.prepared.study.features)
    for words, features in result.outcome.directions(hits).items():
        if len(features):
            sentences.append(f"{words}: {listed(names[one_per_compound(result.compounds, features)], _NAMED)}.")
    sentences.append(_performance(result))
    if len(hits):
        titles = "; ".join(result.arms[name].title for name in result.voters)
        count = f"{len(result.consensus) or 'none'}{in_compounds(result.compounds, result.consensus.index)}"
        sentences.append(f"The consensus, a short list of the hits that the models select too ({titles}), has {count}.")
    if result.evidence is False:
        sentences.append("Without evidence, the models' own lists should not be read as markers.")
    return sentences


def _evidence(result: Comparison, hits: pd.Index) -> list[str]:
    design, summary, smallest_p = result.design, result.summary, next(iter(result.validation.values())).smallest_p
    claim, p = result.outcome.claim(design.subjects), result.p
    if adjusted := design.nuisance.names:
        claim += f", adjusted for {listed(adjusted)}"
    tested = f"permutation p = {p:.3g}"
    if len(summary) > 1:
        tested += " over all methods"
    if p <= smallest_p:
        tested += ", the least that these shuffles can give"
    n_hits = len(hits)
    verb = "have" if n_hits > 1 else "has"
    listing = f"{n_hits or 'none'} of {counted(len(result.univariate), 'feature')} {verb} "
    listing += f"q < {result.settings['fdr']:g}{in_compounds(result.compounds, hits)}"
    reason = "no method predicts better than the mean" if pd.isna(p) or p <= ALPHA else tested
    if result.evidence:
        link = ":" if n_hits else ", although"
        sentences = [f"There is evidence that the features {claim} ({tested}){link} {listing}."]
    elif result.evidence is None:
        sentences = [
            f"No evidence was sought that the features {claim}: no permutation test was run, so the "
            f"{result.outcome.metric.title} may be chance.",
            f"In their own tests, {listing}.",
        ]
    elif n_hits:
        sentences = [f"In their own tests {listing}, but no model shows that the features {claim} ({reason})."]
    else:
        sentences = [f"There is no evidence that the features {claim} ({reason}): {listing}."]
    if smallest_p > ALPHA:
        sentences.append(
            f"With these groups and this many permutations, the smallest attainable p is {smallest_p:.2g}."
        )
    return sentences


def _performance(result: Comparison) -> str:
    metric, summary = result.outcome.metric, result.summary
    auc = "an AUC within pairs" if result.paired else "an AUC"
    name = summary.index[0] if len(summary) == 1 else result.best
    if name is None:
        text = f"No method is clearly the best: they have a held-out {metric.title} of {_span(summary[metric.name])}"
        return f"{text} and {auc} of {_span(summary['auc'])}." if summary["auc"].notna().any() else f"{text}."
    row = summary.loc[name]
    title = result.arms[name].title
    which = "The best method" if len(summary) > 1 else "The method"
    text = f"{which} ({title}) has a held-out {metric.title} of {row[metric.name]:z.2f}"
    if pd.isna(row["auc"]):
        return f"{text}."
    return f"{text} and {auc} of {row['auc']:.2f} (95% interval {row['auc_low']:.2f} to {row['auc_high']:.2f})."


def _span(values: pd.Series) -> str:
    return " to ".join(dict.fromkeys(f"{value:z.2f}" for value in (values.min(), values.max())))


def decisions(main: RecipeArms, *, permuted: bool) -> list[str]:
    """What the defaults did to the data."""
    found = list(dict.fromkeys([*main.analysis.decisions, *main.tests.attrs["decisions"]]))
    if main.procedure.within_subjects:
        found.append(modelled_within_subjects())
    if len(unpaired := main.analysis.design.ids.difference(main.procedure.data.ids)):
        found.append(unpaired_left_out_of_models(list(unpaired)))
    if permuted and main.spreads_differ:
        found.append(dispersions_equalised())
    return found


def notes(main: RecipeArms, engines: dict[str, str], pca: Overview, n_folds: int, asked_folds: object) -> list[str]:
    """What a reader should know about how the result came about."""
    prepared, ledger = main.analysis.prepared, main.analysis.ledger
    found = list(dict.fromkeys([*prepared.study.notes, *prepared.notes, *main.tests.attrs.get("notes", ())]))
    for kind in ("feature", "sample"):
        if len(counts := ledger.loc[ledger["kind"] == kind, "rule"].value_counts(sort=False)):
            rules = "; ".join(
                f"{count} by {rule}" if kind == "feature" else f"{count}, {rule}" for rule, count in counts.items()
            )
            found.append(f"{counted(int(counts.sum()), kind)} left out: {rules}. The ledger lists each.")
    if isinstance(asked_folds, int) and n_folds < asked_folds:
        found.append(f"The smallest group allows {n_folds} folds, not {asked_folds}.")
    if pd.notna(pca.qc_spread):
        found.append(f"The QCs' spread is {pca.qc_spread:.0%} of the samples'.")
    if len(pca.outliers):
        found.append(f"Beyond a 95% limit of the PCA, and kept: {listed(pca.outliers)}.")
    in_r = [step for step, engine in engines.items() if engine == "r"]
    found.append(f"R ran {listed(in_r, 30)}; the rest was native." if in_r else "Everything ran on the native engine.")
    return found
