"""The Methods text of an enrichment."""

from metabostat.biology.background import DUPLICATE_R
from metabostat.biology.compounds import METHODS
from metabostat.report.methods.citations import cite
from metabostat.workflows.enrichment.result import Enrichment

_EFRON = cite("Efron B, Tibshirani R (2007). On testing the significance of sets of genes. Ann Appl Stat 1:107–129.")
_LANGSRUD = cite("Langsrud Ø (2005). Rotation tests. Stat Comput 15:53–60.")


def enrichment_methods(result: Enrichment) -> list[str]:
    """What the sets were, and how they were tested."""
    settings, background = result.settings, result.background
    tests = [
        "Each compound got the score statistic of a robust linear model. A set was described, without its strongest "
        "member, by the mean and the standard deviation of its members' scores, and the smaller of their two p-values "
        "was doubled; where scores had no sign, by their root mean square.",
        f"The set's lead over the other compounds was restandardised {_EFRON} by its variance under the null "
        f"hypothesis plus that of sets drawn at random, and compared with up to {settings['n_permutations']} "
        "permutations of the groups that respected subjects, batches and covariates, or with sign flips of whole "
        f"subjects for a quantity or a contrast within subjects (seed {settings['random_state']}).",
        "A set that exceeded all its own permutations was ranked among those of all sets, and no p was below that "
        "against random sets.",
    ]
    if background["rotations"].any():
        tests.append(f"Where the labels had too few arrangements, random rotations took their place {_LANGSRUD}.")
    tests.append("The false discovery rate was controlled over all distinct sets and terms [@fdr].")
    sets = (
        f"Sets of compounds were taken from {result.source}. {METHODS} Features of one compound, name or database ID "
        "counted once, as did unnamed features of a set whose residuals correlated at "
        f"{DUPLICATE_R} or more. Sets with at least {settings['min_size']} tested compounds were compared with a "
        f"background of all {background['n_compounds'].max()} tested compounds."
    )
    return [sets, " ".join(tests)]
