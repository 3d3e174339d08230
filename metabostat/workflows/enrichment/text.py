"""The answer of an enrichment, in plain sentences."""

import pandas as pd

from metabostat.core.errors import listed
from metabostat.core.result import counted
from metabostat.workflows.enrichment.tables import DOWN, MIXED, NO_MATCH, UP, Findings
from metabostat.workflows.enrichment.terms import Term

_NAMED = 5


def contrast(term: Term) -> str:
    """What a term's directions mean."""
    if term.levels is None:
        return f'"Up" is rising with "{term.name}".'
    levels = term.levels.cat.remove_unused_categories().cat.categories
    if len(levels) == 2:
        return f'"Up" is higher in "{levels[1]}" than in "{levels[0]}".'
    return f'Directions name the levels of "{term.name}" in which a set is highest and lowest, other terms apart.'


def headline(table: pd.DataFrame, terms: list[Term], findings: dict[str, Findings], fdr: float) -> list[str]:
    """How many sets stand out for each term, and which."""
    sentences = []
    for term in terms:
        rows, found = table.xs(term.name), findings[term.name]
        hits, n_tested = rows[rows["q"] < fdr], int(rows["p"].count())
        if not n_tested:
            sentences.append(f'No set could be tested for "{term.name}": {" or ".join(rows["reason"].unique())}.')
            continue
        verb = "change" if len(hits) > 1 else "changes"
        sentences.append(
            f'Of {counted(n_tested, "set")}, {len(hits) or "none"} {verb} with "{term.name}" more than the rest of the '
            f"{found.n_background} compounds (q < {fdr:g})."
        )
        for direction, sets in list(hits.groupby("direction", sort=False).groups.items())[:_NAMED]:
            sentences.append(f"{_in_words(str(direction), term)}: {listed(sets, _NAMED)}.")
        if (found.n_shuffles + 1) * fdr <= 1:
            sentences.append(f'"{term.name}" has only {counted(found.n_shuffles, "shuffle")}, too few to show a set.')
    return sentences


def _in_words(direction: str, term: Term) -> str:
    if direction not in (UP, DOWN):
        return "In both directions" if direction == MIXED else f"H{direction[1:]}"
    if term.levels is None:
        return "Rising" if direction == UP else "Falling"
    first, second = term.levels.cat.remove_unused_categories().cat.categories
    return f'{"Higher" if direction == UP else "Lower"} in "{second}" than in "{first}"'


def decisions(terms: list[Term], findings: dict[str, Findings], n_derived: int) -> list[str]:
    """What the defaults did."""
    found = []
    if n_derived:
        found.append(f'The sums and ratios that the column "derived" marks ({n_derived} in all) were set aside.')
    if n_merged := max(each.n_merged for each in findings.values()):
        found.append(f"Each compound counts once, so its other ions and repeats ({n_merged} in all) were set aside.")
    if levelled := [name for name, each in findings.items() if each.level_follows]:
        found.append(
            f"The overall level of the samples may follow {listed(levelled)}, so a set had to stand out both with and "
            "without it; Recipe(normalisation=None) undoes this."
        )
    if rotated := [term.name for term in terms if term.is_rotated]:
        found.append(
            f"The labels of {listed(rotated)} have too few arrangements, so random rotations stood in for shuffles. "
            "They assume normal log intensities."
        )
    return found


def matching_notes(table: pd.DataFrame, not_matched: pd.DataFrame, n_members: int) -> list[str]:
    """What took no part."""
    notes = []
    for reason, members in not_matched.groupby("reason")["member"].unique().items():
        what = "match no feature" if reason == NO_MATCH else "were measured, but dropped or not testable"
        notes.append(f"Members that {what} ({len(members)} of {n_members}): {listed(members, _NAMED)}.")
    for reason, rows in table[table["reason"] != ""].groupby("reason"):
        notes.append(f"Not tested, with {reason}: {listed(rows.index.unique('set'), _NAMED)}.")
    return notes
