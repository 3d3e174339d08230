"""What the steps that run once did to the data, in plain lines, each with the argument that undoes it."""

from collections.abc import Iterator

import pandas as pd

from metabostat.core.errors import listed
from metabostat.core.result import counted
from metabostat.core.scale import TOO_LARGE_FOR_LOGS, zeros_are_values
from metabostat.core.study import Study

_FILTERS = {
    "QC presence": ("for presence in under {:.0%} of the QCs", "min_qc_presence=None"),
    "QC CV": ("for a CV that was not under {:.0%}", "max_qc_cv=None"),
}


def on_scale(study: Study, transform: str | None) -> Iterator[str]:
    if study.intensity_scale == "raw" and study.scale_reason not in (None, TOO_LARGE_FOR_LOGS):
        logged = " and logged" if transform else ""
        yield (
            f'{study.scale_reason}, so they were taken as raw{logged}; intensity_scale="log2", "log10" or "ln" says '
            "that they are logs."
        )
    if study.zeros == "measured" and zeros_are_values(study.intensities.to_numpy(), study.intensity_scale):
        yield 'Zeros lie among the other values and were taken as measured; zeros="absent" makes them gaps.'


def on_injections(ledger: pd.DataFrame, scale: str) -> Iterator[str]:
    if ledger.empty:
        return
    if len(failed := ledger[ledger["rule"] == "failed injection"]):
        size = "far less signal than the rest"
        if scale != "unknown":
            size = f"at most {failed['value'].max():.1%} of the usual signal"
        yield (
            f"{counted(len(failed), 'failed injection')}, with {size}, {_were(len(failed))} set aside "
            f"({listed(failed['name'])}); Recipe(keep_failed_injections=True) undoes this."
        )
    if len(wild := ledger[ledger["rule"] == "wild QC"]):
        yield (
            f"{counted(len(wild), 'wild QC injection')} {_were(len(wild))} left out of the drift curves and CVs "
            f"({listed(wild['name'])}); Recipe(keep_wild_qcs=True) undoes this."
        )


def on_qcs(materials: pd.Series, correction: str | None, quality: pd.DataFrame) -> Iterator[str]:
    if materials.nunique() > 1:
        yield (
            f"The QC materials {listed(sorted(materials.unique()))} were judged apart; "
            "Recipe(split_qc_materials=False) undoes this."
        )
    if correction is not None and (helped := quality["correction"].isin(["drift", "batch"]).sum()):
        done = "Drift and batch correction" if correction == "drift" else "Batch alignment"
        yield (
            f"{done} on the QCs helped {helped} of {quality['correction'].count()} features, and took the median CV of "
            f"held-out QCs from {quality['qc_cv_before'].median():.1%} to {quality['qc_cv'].median():.1%}; "
            "Recipe(drift=False) undoes this."
        )


def on_features(ledger: pd.DataFrame, below_pool: pd.Index, n_features: int) -> Iterator[str]:
    rows = ledger[ledger["rule"].isin(list(_FILTERS))]
    if len(rows):
        rules = rows.groupby("rule", sort=False)["limit"].agg(["size", "first"])
        reasons = [f"{size} {_FILTERS[rule][0].format(limit)}" for rule, size, limit in rules.itertuples()]
        yield (
            f"The QC filters dropped {len(rows)} of {n_features} features ({len(rows) / n_features:.0%}): "
            f"{' and '.join(reasons)}; Recipe({', '.join(_FILTERS[rule][1] for rule in rules.index)}) undoes this."
        )
    if len(below_pool):
        yield (
            f"{counted(len(below_pool), 'feature')} that only some samples have, and that the pool dilutes too much to "
            f"judge, {_were(len(below_pool))} spared by the QC filters ({listed(below_pool, 3)}); "
            "Recipe(keep_below_pool=False) undoes this."
        )


def _were(count: int) -> str:
    return "was" if count == 1 else "were"
