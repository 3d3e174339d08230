"""Decisions of an analysis: dilution, the presence rule, and the model of each feature."""

from metabostat.core.decisions.decision import decision
from metabostat.core.result import counted


@decision(undo="Recipe(normalisation=None)")
def dilution_normalised(block: str | None, sd: float | None, n_spared: int) -> str:
    where = "" if block is None else f' in the block "{block}"'
    size = "" if sd is None else f" (an SD of {sd:.1f} log2)"
    spared = f", but for {counted(n_spared, 'feature')} named as ratios, percentages or sizes" if n_spared else ""
    return (
        f"The samples differ in dilution{where}{size}, so each was divided by its median quotient over the steadiest "
        f"features{spared}"
    )


@decision(undo='Recipe(normalisation="pqn")')
def reference_refined(n_features: int) -> str:
    return f"For the tests, that quotient left out {counted(n_features, 'feature')} that the model shows to change"


@decision(undo="Recipe(min_group_presence=None)")
def too_rare_to_test(n_dropped: int, n_features: int, least_count: int) -> str:
    return f"The presence rule dropped {n_dropped} of {n_features} features, for having under {least_count} values"


@decision(undo="Recipe(min_group_presence=None)")
def too_rare_in_every_group(n_dropped: int, n_features: int, share: float) -> str:
    return f"The presence rule dropped {n_dropped} of {n_features} features, for being in under {share:.0%} of a group"


@decision(undo="{argument}")
def gaps_below_limit(n_features: int, argument: str) -> str:
    return f"The gaps of {counted(n_features, 'feature')} were taken to lie mostly below the detection limit"


@decision(undo='test="auto"')
def incomplete_subjects_left_out(n_subjects: int) -> str:
    return f"The tests left out {counted(n_subjects, 'subject')} without a sample in every group"


@decision(undo="as.numeric({column})")
def numbers_taken_as_codes(column: str) -> str:
    return f'The numbers in "{column}" were taken as codes of a factor'


@decision(undo="subject=False")
def copies_left_out(n_samples: int) -> str:
    return f"Samples that are exact copies of others ({n_samples}) were left out"


@decision(undo="moderate=False")
def block_only_adjusted_for(term: str, n_levels: int) -> str:
    return f'"{term}" has {n_levels} levels, so it was adjusted for without a test or coefficients of its own'


@decision(undo="moderate=False")
def default_model_used() -> str:
    return "Each feature got the robust, moderated model, so the numbers are not those of lm or lmerTest"
