"""Decisions in a test of sets."""

from collections.abc import Sequence

from metabostat.core.decisions.decision import decision
from metabostat.core.errors import listed


@decision()
def derived_features_set_aside(count: int) -> str:
    return f'The sums and ratios that the column "derived" marks ({count} in all) were set aside'


@decision()
def compounds_counted_once(n_repeats: int) -> str:
    return (
        f"Each compound counts once, so its other ions and repeats ({n_repeats} in all) were set aside. Features "
        'with different names in a column "name" are always kept apart'
    )


@decision()
def correlated_members_counted_once(sets: Sequence[str]) -> str:
    return (
        f"In {listed(sets, 3)}, unnamed members that correlate beyond the rest of their set may be ions of one "
        'compound, and counted once. Features with different names in a column "name" always count'
    )


@decision()
def labels_rotated(terms: Sequence[str]) -> str:
    return (
        f"The labels of {listed(terms)} have too few arrangements, so random rotations, which assume normal log "
        "intensities, stood in for shuffles"
    )
