"""The answer of an enrichment, in plain sentences."""

import pandas as pd

from metabostat.biology.background import NO_MATCH
from metabostat.core.decisions import sets as decided
from metabostat.core.decisions.decision import Decision
from metabostat.core.errors import listed
from metabostat.core.result import counted
from metabostat.workflows.enrichment.findings import DOWN, MIXED, UP, Findings
from metabostat.workflows.enrichment.terms import Term

_NAMED = 5


def contrast(term: Term) -> str:
    """What a term's directions mean."""
    levels = term.level_names
    if not levels:
        return f'"Up" is rising with "{term.name}".'
    if len(levels) == 2:
        return f'"Up" is higher in "{levels[1]}" than in "{levels[0]}".'
    return f'Directions name the levels of "{term.name}" in which a set is highest and lowest, other terms apart.'


def headline(table: pd.DataFrame, findings: list[Findings], fdr: float) -> list[str]:
    """How many sets stand out for each term, and which."""
    sentences = []
    for found in findings:
        term, rows = found.term, table.xs(found.term.name)
        hits, n_tested = rows[rows["q"] < fdr], int(rows["p"].count())
        if not n_tested:
            sentences.append(f'No set could be tested for "{term.name}": {" or ".join(rows["reason"].unique())}.')
            continue
        verb = "change" if len(hits) > 1 else "changes"
        sentences.append(
            f'Of {counted(n_tested, "set")}, {len(hits) or "none"} {verb} with "{term.name}" more than the rest of the '
            f"{len(found.background.features)} compounds (q < {fdr:g})."
        )
        for direction, sets in list(hits.groupby("direction", sort=False).groups.items())[:_NAMED]:
            sentences.append(f"{_in_words(str(direction), term)}: {listed(sets, _NAMED)}.")
        if (found.n_shuffles + 1) * fdr <= 1:
            sentences.append(f'"{term.name}" has only {counted(found.n_shuffles, "shuffle")}, too few to show a set.')
    return sentences


def _in_words(direction: str, term: Term) -> str:
    if direction not in (UP, DOWN):
        return "In both directions" if direction == MIXED else direction[0].upper() + direction[1:]
    if term.levels is None:
        return "Rising" if direction == UP else "Falling"
    first, second = term.level_names
    return f'{"Higher" if direction == UP else "Lower"} in "{second}" than in "{first}"'


def decisions(findings: list[Findings]) -> list[Decision]:
    """What the defaults did."""
    made = []
    if n_derived := findings[0].background.n_derived:
        made.append(decided.derived_features_set_aside(n_derived))
    if n_repeats := max(each.background.n_repeats for each in findings):
        made.append(decided.compounds_counted_once(n_repeats))
    if rotated := [each.term.name for each in findings if each.term.relabelling.is_rotation]:
        made.append(decided.labels_rotated(rotated))
    return made


def matching_notes(table: pd.DataFrame, not_matched: pd.DataFrame, n_members: int) -> list[str]:
    """What took no part."""
    notes = []
    for reason, members in not_matched.groupby("reason")["member"].unique().items():
        what = "match no feature" if reason == NO_MATCH else "were measured, but dropped or not testable"
        notes.append(f"Members that {what} ({len(members)} of {n_members}): {listed(members, _NAMED)}.")
    for reason, rows in table[table["reason"] != ""].groupby("reason"):
        notes.append(f"Not tested, with {reason}: {listed(rows.index.unique('set'), _NAMED)}.")
    return notes
