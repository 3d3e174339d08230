"""The report of an enrichment."""

from functools import partial

import pandas as pd

from metabostat.biology.background import HIGHEST_SHARED_R
from metabostat.biology.compounds import METHODS
from metabostat.report.contents import shared
from metabostat.report.document import Block, Bullets, Chart, Document, Section, Sheet, Table, document_of
from metabostat.report.evidence import Evidence
from metabostat.report.plot.sets import enrichment, set_members
from metabostat.report.wording import titled
from metabostat.workflows.enrichment.result import Enrichment

_SHOWN = ["q", "direction", "n_compounds", "leading", "n_hits", "n_unmatched", "p"]
_MOST_TERMS_DRAWN = 6
_MOST_SETS_DRAWN = 6


@document_of.register
def enrichment_report(result: Enrichment) -> Document:
    """The sets, the members of those that stand out, and what did not match."""
    table, analysis = pd.DataFrame(result), result.analysis
    by_term = table if table.index.nlevels > 1 else pd.concat({next(iter(result.contrasts)): table}, names=["term"])
    tested = by_term.dropna(subset="p")
    hits = tested[tested["q"] < result.settings["fdr"]]
    sections = [_term_section(result, tested, term, number) for number, term in enumerate(tested.index.unique("term"))]
    if len(hits):
        caption = "Each member's score is about standard normal where nothing changes."
        charts = [
            Chart(f"members_{number}", f"{name}. {caption}", partial(set_members, result, name, term))
            for number, (term, name) in enumerate(hits.index[:_MOST_SETS_DRAWN], start=1)
        ]
        sections.append(Section("The members of the leading sets", [charts]))
    return Document(
        title="Enrichment of sets",
        answer=result.headline,
        tone="found" if len(hits) else "none",
        decisions=[*result.decisions, *shared.steps_before_tests(analysis)],
        features=None if analysis is None else analysis.prepared.study.features,
        ledger=None if analysis is None else analysis.ledger,
        evidence=[_evidence(str(term), members) for term, members in result.members.groupby("term", sort=False)],
        sections=[*sections, _matching_section(result)],
        sheets=[
            Sheet("sets", f"A row per set. {' '.join(result.contrasts.values())}", table),
            Sheet("members", "Each tested compound of each set, with its score.", result.members),
            Sheet("not_matched", "The members that took no part, and why.", result.not_matched),
        ],
        methods=enrichment_methods(result),
    )


def _evidence(term: str, members: pd.DataFrame) -> Evidence:
    rows = members.drop_duplicates("feature").set_index("feature")
    table = rows[["hit", "score"]].rename(columns={"score": "estimate"})
    return Evidence(
        term, table, "Score", rows["name"], verdicts=("hit", "tested, not a hit", "stands for no set's member")
    )


def _term_section(result: Enrichment, tested: pd.DataFrame, term: str, number: int) -> Section:
    shown = titled(tested.xs(term)[_SHOWN], "Set", leading="Leading members", n_unmatched="Not matched")
    caption = f"{result.contrasts[term]} Hits are the compounds that pass the FDR on their own."
    by_set = result.members[result.members["term"] == term].groupby("set")["feature"].agg(list)
    blocks: list[Block] = [
        Table(shown, caption, "sets", searchable=True, members=list(by_set[shown.index]), terms=term)
    ]
    if number < _MOST_TERMS_DRAWN:
        caption = "The sets with the smallest q, each with its number of compounds."
        blocks.insert(0, [Chart(f"sets_{number + 1}", caption, partial(enrichment, result, term))])
    return Section(f"Sets: {term}", blocks)


def _matching_section(result: Enrichment) -> Section:
    lost = result.not_matched.groupby(["member", "reason"], sort=False)["set"].nunique().rename("Sets").reset_index()
    blocks: list[Block] = ["Every member matched a tested compound.", Bullets(result.notes)]
    if len(lost):
        caption = "Each member that took no part, and the number of sets that list it."
        blocks = [blocks[1], Table(titled(lost), caption, "not_matched", searchable=True)]
    return Section("What did not match", blocks)


# The Methods text


def enrichment_methods(result: Enrichment) -> list[str]:
    """What the sets were, and how they were tested."""
    settings, background = result.settings, result.background
    tests = [
        "Each compound got the score statistic of a robust linear model. A set was described, without its strongest "
        "member, by the mean and the standard deviation of its members' scores, and the smaller of their two p-values "
        "was doubled; where scores had no sign, by their root mean square.",
        "The set's lead over the other compounds was restandardised [@restandardisation] by its variance under the "
        f"null hypothesis plus that of sets drawn at random, and compared with up to {settings['n_permutations']} "
        "permutations of the groups that respected subjects, batches and covariates, or with sign flips of whole "
        f"subjects for a quantity, an interaction or a contrast within subjects (seed {settings['random_state']}).",
        "A set that exceeded all its own permutations was ranked among those of all sets, and no p was below that "
        "against random sets.",
    ]
    if background["rotations"].any():
        tests.append("Where the labels had too few arrangements, random rotations took their place [@rotation].")
    tests.append("The false discovery rate was controlled over all distinct sets and terms [@fdr].")
    sets = (
        f"Sets of compounds were taken from {result.source}. {METHODS} Features of one compound, name or database ID "
        "counted once, as did unnamed members of a set whose residuals correlated beyond those of its other members, "
        f"or at {HIGHEST_SHARED_R} or more. Sets with at least {settings['min_size']} tested compounds were compared "
        f"with a background of all {background['n_compounds'].max()} tested compounds."
    )
    return [sets, " ".join(tests)]
