"""The answer of a comparison, in plain sentences."""

import pandas as pd

from metabostat.core.errors import listed
from metabostat.core.groups import Groups
from metabostat.models.overview import Overview
from metabostat.workflows.compare.setup import Setup
from metabostat.workflows.compare.tables import ALPHA

_NAMED = 5


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def headline(
    setup: Setup, summary: pd.DataFrame, markers: pd.DataFrame, smallest_p: float, covariates: tuple[str, ...]
) -> tuple[str, ...]:
    """Is there evidence, how well does it predict, which features, in which direction, and what to beware of."""
    groups, p = setup.groups, summary["p_adjusted"].min()
    best = summary.loc[summary["q2"].idxmax()]
    contrast = " from ".join(f'"{level}" ({_size(groups, level)})' for level in (groups.case, groups.reference))
    contrast += f' in "{groups.column}"' + (f", adjusted for {listed(covariates)}" if covariates else "")
    tested = "no permutation test was run" if pd.isna(p) else f"permutation p = {p:.3g} over all methods"
    performance = (
        f"{best.name}, has a held-out Q² of {best['q2']:z.2f} and an AUC of {best['auc']:.2f} "
        f"(95% interval {best['auc_low']:.2f} to {best['auc_high']:.2f})"
    )
    found = (summary["verdict"] == "evidence").any()
    if found:
        sentences = [f"There is evidence that the features separate {contrast} ({tested})."]
    elif (summary["verdict"] == "not tested").any():
        sentences = [
            f"No evidence was sought that the features separate {contrast}: {tested}, so the Q² may be chance."
        ]
    else:
        reason = "no method predicts better than the mean" if p <= ALPHA else tested
        sentences = [f"There is no evidence that the features separate {contrast} ({reason})."]
    if smallest_p > ALPHA:
        sentences.append(
            f"With these groups and this many permutations, the smallest attainable p is {smallest_p:.2g}."
        )
    sentences.append(f"The best method, {performance}.")
    sentences += _features(groups, markers, setup.procedure.fdr)
    if (summary["verdict"] == "no evidence").all():
        sentences.append("Without evidence, the methods' lists should not be read as markers.")
    return (*sentences, *setup.audit.warnings)


def _size(groups: Groups, level: str) -> str:
    members = groups.labels == level
    n, n_subjects = members.sum(), None if groups.subjects is None else groups.subjects[members].nunique()
    return f"n = {n}" if n_subjects in (None, n) else f"n = {n_subjects} subjects, in {n} samples"


def _features(groups: Groups, markers: pd.DataFrame, fdr: float) -> list[str]:
    consensus, n_hits = markers[markers["consensus"]], int((markers["q"] < fdr).sum())
    agreed = f"agree on {len(consensus)}" if len(consensus) else "agree on none"
    sentences = [
        f"Of {counted(len(markers), 'feature')} that passed the filters, {n_hits or 'none'} "
        f"{'has' if n_hits <= 1 else 'have'} q < {fdr:g}, and OPLS-DA, FDR with OPLS-DA and the LASSO {agreed}."
    ]
    for word, level in (("Higher", groups.case), ("Lower", groups.reference)):
        if len(names := consensus.index[consensus["higher_in"] == level]):
            sentences.append(f'{word} in "{groups.case}" than in "{groups.reference}": {listed(names, _NAMED)}.')
    return sentences


def notes(setup: Setup, engines: dict[str, str], pca: Overview, n_folds: int, asked_folds: int) -> tuple[str, ...]:
    """What a reader should know about how the result came about."""
    prepared, ledger = setup.procedure.prepared, setup.ledger
    found = [*prepared.study.notes, *prepared.notes]
    for kind in ("feature", "sample"):
        if len(counts := ledger.loc[ledger["kind"] == kind, "rule"].value_counts(sort=False)):
            rules = "; ".join(
                f"{count} by {rule}" if kind == "feature" else f"{count}, {rule}" for rule, count in counts.items()
            )
            found.append(f"{counted(int(counts.sum()), kind)} left out: {rules}. The ledger lists each.")
    if setup.groups.paired:
        found.append("The groups were measured on the same subjects, so tests are paired and models are multilevel.")
    if n_folds < asked_folds:
        found.append(f"The smaller group allows {n_folds} folds, not {asked_folds}.")
    if pd.notna(pca.qc_spread):
        found.append(f"The QCs' spread is {pca.qc_spread:.0%} of the samples'.")
    if len(pca.outliers):
        found.append(f"Beyond a 95% limit of the PCA, and kept: {listed(pca.outliers)}.")
    if engines["resampling"] == "r":
        found.append("The battery, OPLS-DA (ropls) and the LASSO (penalized) all ran in R, resampling included.")
    elif engines["lasso"] == "r":
        found.append("The reported LASSO was fitted by R's penalized; resampling used its native twin.")
    else:
        found.append("The LASSO was fitted by the native engine, not by R's penalized.")
    return (*found, *setup.audit.notes)
