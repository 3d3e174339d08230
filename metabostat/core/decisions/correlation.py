"""Decisions of a correlation of features."""

from metabostat.core.decisions.decision import decision
from metabostat.core.result import counted


@decision(undo='{argument}=Recipe(transform="log")')
def composition_found(argument: str) -> str:
    return (
        "Every sample has the same total, so the values were taken as a composition and turned into centred log-ratios"
    )


@decision()
def unmatched_samples(n_samples: int) -> str:
    return f"Left out for being in only one of the two studies: {counted(n_samples, 'sample')}"


@decision(undo='Recipe(imputation="knn")')
def gaps_low(share: float) -> str:
    return f"The gaps ({share:.1%}) were taken to lie below the detection limit"
