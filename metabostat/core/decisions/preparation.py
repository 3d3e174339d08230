"""Decisions of the steps that run once: the scale, injections set aside, correction on QCs, and the QC filters."""

from collections.abc import Sequence

from metabostat.core.decisions.decision import decision
from metabostat.core.errors import listed
from metabostat.core.result import counted


@decision(undo='intensity_scale="log2"')
def taken_as_raw(reason: str, *, logged: bool) -> str:
    return f"{reason}, so they were taken as raw{' and logged' if logged else ''}"


@decision(undo='zeros="absent"')
def zeros_measured() -> str:
    return "Zeros lie among the other values and were taken as measured"


@decision(undo="Recipe(keep_failed_injections=True)")
def failed_injections_set_aside(ids: Sequence[str], share: float | None) -> str:
    size = "far less signal than the rest" if share is None else f"at most {share:.1%} of the usual signal"
    return f"{counted(len(ids), 'failed injection')}, with {size}, {_were(ids)} set aside ({listed(ids)})"


@decision(undo="Recipe(keep_wild_qcs=True)")
def wild_qcs_left_out(ids: Sequence[str]) -> str:
    return f"{counted(len(ids), 'wild QC injection')} {_were(ids)} left out of the drift curves and CVs ({listed(ids)})"


@decision(undo="Recipe(split_qc_materials=False)")
def qc_materials_judged_apart(materials: Sequence[str]) -> str:
    return f"The QC materials {listed(materials)} were judged apart"


@decision(undo="Recipe(drift=False)")
def corrected_on_qcs(correction: str, n_helped: int, n_features: int, cv_before: float, cv_after: float) -> str:
    done = "Drift and batch correction" if correction == "drift" else "Batch alignment"
    return (
        f"{done} on the QCs helped {n_helped} of {n_features} features, and took the median CV of held-out QCs from "
        f"{cv_before:.1%} to {cv_after:.1%}"
    )


@decision(undo="Recipe(min_qc_presence=None)")
def filtered_on_qc_presence(n_dropped: int, n_features: int, limit: float) -> str:
    return f"{_dropped(n_dropped, n_features)} for presence in under {limit:.0%} of the QCs"


@decision(undo="Recipe(max_qc_cv=None)")
def filtered_on_qc_cv(n_dropped: int, n_features: int, limit: float) -> str:
    return f"{_dropped(n_dropped, n_features)} for a CV that was not under {limit:.0%}"


@decision(undo="Recipe(keep_below_pool=False)")
def spared_below_pool(names: Sequence[str]) -> str:
    return (
        f"{counted(len(names), 'feature')} that only some samples have, and that the pool dilutes too much to judge, "
        f"{_were(names)} spared by the QC filters ({listed(names, 3)})"
    )


@decision(undo='Recipe(batch_correction="center")')
def combat_skipped(names: Sequence[str]) -> str:
    return (
        f"{counted(len(names), 'feature')} {_were(names)} constant within a batch, and so not corrected by ComBat "
        f"({listed(names, 20)})"
    )


def _dropped(n_dropped: int, n_features: int) -> str:
    return f"The QC filters dropped {n_dropped} of {n_features} features ({n_dropped / n_features:.0%})"


def _were(things: Sequence[str]) -> str:
    return "was" if len(things) == 1 else "were"


@decision(undo="Recipe(normalisation=None)")
def normalised(divisor: str) -> str:
    return f"Each sample was divided by its {divisor}"


@decision(undo='Recipe(transform="log")')
def log_ratios_centred() -> str:
    return "Each sample was divided by its geometric mean, which gives centred log-ratios"


@decision(undo="Recipe(batch_correction=None)")
def batches_corrected(method: str) -> str:
    return f"Batch effects were removed by {'ComBat' if method == 'combat' else 'centring each batch'}"


@decision(undo="Recipe(transform=None)")
def transformed(transform: str) -> str:
    return f"Intensities were turned into {'generalised logarithms' if transform == 'glog' else 'log₂ values'}"


@decision()
def not_transformed(scale: str) -> str:
    reasons = {"raw": "", "unknown": ", since the intensity scale is not known"}
    return f"No logarithm was taken{reasons.get(scale, f', since the values are on the {scale} scale')}"


@decision()
def gaps_imputed(share: float, how: str) -> str:
    return f"For models of all the features together, the missing values ({share:.1%}) were {how}"


@decision()
def gaps_kept(share: float) -> str:
    return f"The missing values ({share:.1%}) were not imputed beforehand, but left to each feature's own model"
