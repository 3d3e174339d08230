"""The Methods text of an enrichment."""

from metabostat.biology.compounds import METHODS
from metabostat.workflows.enrichment.result import Enrichment


def enrichment_methods(result: Enrichment) -> list[str]:
    """What the sets were, and how they were tested."""
    settings, background = result.settings, result.background
    tests = [
        "Each compound was scored against the labels. A set was described, without its strongest member, by the mean "
        "and the standard deviation of its members' scores, and the smaller of their two p-values was doubled; where "
        "scores had no sign, by their root mean square.",
        "The set's lead over the other compounds was standardised by its variance under shuffled labels plus that of "
        f"sets drawn at random, and compared with up to {settings['n_permutations']} shuffles that respected subjects, "
        f"batches and covariates (seed {settings['random_state']}).",
        "A set that exceeded all its own shuffles was ranked among those of all sets.",
    ]
    if background["rotations"].any():
        tests.append("Where the labels had too few arrangements, random rotations took the place of shuffles.")
    if background["level_follows"].any():
        tests.append("Where the samples' overall level followed the labels, a set had to pass with and without it.")
    tests.append("The false discovery rate was controlled over all distinct sets and terms [@fdr].")
    sets = (
        f"Sets of compounds were taken from {result.source}. {METHODS} Features of one compound, name or database ID "
        f"counted once. Sets with at least {settings['min_size']} tested compounds were compared with a background of "
        f"all {background['n_compounds'].max()} tested compounds."
    )
    return [sets, " ".join(tests)]
