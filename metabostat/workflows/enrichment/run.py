"""Which sets of compounds change more than the rest?"""

from dataclasses import dataclass
from os import PathLike, fspath

import numpy as np
import pandas as pd

from metabostat.biology.background import NO_MATCH, Background, Places
from metabostat.biology.permuted_scores import permuted_scores
from metabostat.biology.set_test import LeadingEdge, competitive_test
from metabostat.biology.sets import Sets, match_sets
from metabostat.core.arrays import first_rows
from metabostat.core.decisions import sets as decided
from metabostat.core.decisions.decision import Decision
from metabostat.core.errors import InputError, check_count, check_fdr, listed
from metabostat.core.names import display_names
from metabostat.core.result import counted
from metabostat.design.splits import recorded_seed
from metabostat.featurewise.fdr import benjamini_hochberg
from metabostat.resampling.parallel import one_blas_thread
from metabostat.workflows.compare.result import Comparison
from metabostat.workflows.design.result import DesignResult
from metabostat.workflows.enrichment.result import DOWN, MIXED, UP, Enrichment, ScoredSets
from metabostat.workflows.enrichment.terms import TestedTerm, question_of
from metabostat.workflows.features.result import FeatureFits

_COLUMNS = [
    *("n_compounds", "n_hits", "direction", "higher_in", "score", "p", "q"),
    *("leading", "n_unmatched", "unmatched", "reason"),
]
_MEMBER_COLUMNS = ["set", "feature", "name", "score", "hit", "leading", "counted"]
_FEWEST_OUTSIDE = 3
_MOST_LISTED = 10
_MOST_NAMED = 5


@dataclass(frozen=True)
class Findings:
    """What one term gives.

    Attributes:
        term: What was asked.
        background: The compounds that were tested.
        sets: A row per set, without q. Sets with the same compounds have the same number in `distinct`.
        members: A row per set and compound.
        n_shuffles: The distinct shuffles.
        scored: None if no set was tested.
    """

    term: TestedTerm
    background: Background
    sets: pd.DataFrame
    members: pd.DataFrame
    n_shuffles: int
    scored: ScoredSets | None


def enrich(
    result: pd.DataFrame | Comparison | DesignResult | FeatureFits,
    sets: Sets,
    *,
    term: str | None = None,
    min_size: int = 3,
    fdr: float = 0.05,
    n_permutations: int = 1999,
    random_state: int | None = 0,
) -> Enrichment:
    """Test which sets of compounds, such as pathways or classes, change more than the other measured compounds.

    Labels are shuffled as the study's design allows, so sets of correlated compounds are not favoured. Every
    compound's score is used, and not only a list of hits. Several ions of one compound count once.

    Args:
        result: That of `univariate_tests`, `compare_methods`, `analyse_design` or `fit_features`.
        sets: {set: members}; a GMT file; a column of the feature sheet, where ";" or "|" parts several sets; or
            "lipid class", which is read from shorthand names. Members are feature IDs, names in any case, or HMDB,
            KEGG, ChEBI, PubChem, LIPID MAPS or CAS IDs or InChIKeys that the feature sheet has.
        term: One factor, interaction or term of a design or a formula. Left out, all of them.
        min_size: The fewest tested compounds in a set that is tested.
        fdr: The q under which the headline names a set.
        n_permutations: Shuffles of the labels. More sets do not need more.
        random_state: The seed. None draws one, which the result records.

    Returns:
        A DataFrame with a row per set: its `direction`, `p`, `q`, `leading` members and `unmatched` ones. It also has
        a `headline` and the full tables `members` and `not_matched`; see `Enrichment`.

    Raises:
        InputError: If the sets cannot be read, or none of their members matches a feature.

    Examples:
        >>> import metabostat as ms
        >>> tests = ms.univariate_tests(ms.datasets.simulate_ions(shift=2), "group")
        >>> table = ms.enrich(tests, "pathway")
        >>> table.loc[table["q"] < 0.05, "higher_in"].to_dict()
        {'pathway 1': 'case'}
    """
    check_count("min_size", min_size, 2)
    check_count("n_permutations", n_permutations, 19)
    check_fdr(fdr)
    seed = recorded_seed(random_state)
    with one_blas_thread():
        question = question_of(result)
    terms, study = _chosen(question.terms, term), question.study
    matched, names = match_sets(sets, study.features), display_names(study.features)
    findings = []
    with one_blas_thread():
        for each in terms:
            background = Background(study, question.compounds, matched, each.blocks)
            findings.append(
                _findings_for(each, background, names, min_size=min_size, n_permutations=n_permutations, seed=seed)
            )
    table = _set_table(findings)
    not_matched = _stacked({each.term.name: each.background.unmatched for each in findings})
    n_members = len({member for members in matched.members.values() for member in members})
    settings = {"sets": fspath(sets) if isinstance(sets, str | PathLike) else matched.source}
    return Enrichment.of(
        table if term is None and isinstance(result, DesignResult | FeatureFits) else table.droplevel("term"),
        headline=tuple(_headline(table, findings, fdr)),
        members=_stacked({each.term.name: each.members for each in findings}),
        not_matched=not_matched,
        contrasts={each.name: _contrast(each) for each in terms},
        background=_background_table(findings),
        scored={each.term.name: each.scored for each in findings if each.scored},
        source=matched.source,
        analysis=question.analysis,
        decisions=(*question.decisions, *_decisions(findings)),
        notes=(*matched.notes, *_matching_notes(table, not_matched, n_members)),
        settings=settings | {"min_size": min_size, "fdr": fdr, "n_permutations": n_permutations, "random_state": seed},
    )


def _chosen(terms: list[TestedTerm], name: str | None) -> list[TestedTerm]:
    if not terms:
        raise InputError('The formula has no term to test. Fit one such as "group".')
    if name is not None and name not in (names := [each.name for each in terms]):
        raise InputError(f'The result has no term "{name}". It has {listed(names)}.')
    return [each for each in terms if name in (None, each.name)]


def _set_table(findings: list[Findings]) -> pd.DataFrame:
    """Sets with the same tested compounds are one hypothesis."""
    table = pd.concat({each.term.name: each.sets for each in findings}, names=["term"])
    table = table.reindex(columns=[*_COLUMNS, "distinct"])
    hypothesis = table.groupby(["term", "distinct"], dropna=False).ngroup().to_numpy()
    first = first_rows(hypothesis)
    table["q"] = benjamini_hochberg(table["p"].to_numpy()[first])[hypothesis]
    for words in ("direction", "higher_in", "leading"):
        table[words] = table[words].astype(object).where(table[words].notna(), "")
    return table.sort_index().sort_values(["p", "score"], ascending=[True, False], kind="stable")[_COLUMNS]


def _stacked(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    filled = {name: table for name, table in tables.items() if len(table)} or tables
    return pd.concat(filled, names=["term"]).reset_index("term").reset_index(drop=True)


def _background_table(findings: list[Findings]) -> pd.DataFrame:
    rows = [
        (each.term.name, len(each.background.features), each.n_shuffles, each.term.relabelling.is_rotation)
        for each in findings
    ]
    return pd.DataFrame(rows, columns=["term", "n_compounds", "n_shuffles", "rotations"]).set_index("term")


def _findings_for(
    term: TestedTerm, background: Background, names: pd.Series, *, min_size: int, n_permutations: int, seed: int
) -> Findings:
    """Test each distinct set once. `names` are the features' own, for display."""
    features, is_hit = background.features, background.holds(term.hits)
    lost = background.unmatched.groupby("set")["member"].agg(list).to_dict()
    rows: dict[str, dict[str, object]] = {
        name: {
            "n_compounds": len(places),
            "n_hits": int(is_hit[list(places)].sum()),
            "n_unmatched": len(lost.get(name, ())),
            "unmatched": _short_list(lost.get(name, [])),
            "reason": _why_untested(places, background, min_size),
        }
        for name, places in background.sets.items()
    }
    tested = {name: places for name, places in background.sets.items() if not rows[name]["reason"]}
    distinct = {places: number for number, places in enumerate(sorted(set(tested.values())))}
    members: list[tuple[object, ...]] = []
    n_shuffles, scored = 0, None
    if distinct:
        blocks = [block.among(features) for block in term.blocks]
        scores = permuted_scores(blocks, term.relabelling, n_permutations, seed)
        tests = competitive_test(scores, [background.counted[places] for places in distinct])
        effects = np.hstack([block.effects(term.relabelling, term.levels) for block in blocks])
        ids, shown, n_shuffles = features.to_numpy(), names[features].to_numpy(), tests.n_shuffles
        scored = ScoredSets(features, {name: distinct[own] for name, own in tested.items()}, tests.standardisation)
        for name, places in tested.items():
            own, number = np.array(places), distinct[places]
            edge = LeadingEdge.of(effects[:, own], tests.size[own])
            own = own[edge.order]
            rows[name] |= {"score": float(tests.score[number]), "p": tests.p[number], "distinct": number}
            rows[name] |= _direction(edge, term.level_names)
            rows[name]["leading"] = _short_list(list(shown[own[edge.is_leading]]))
            flags = is_hit[own], edge.is_leading, np.isin(own, background.counted[places])
            members += zip([name] * len(own), ids[own], shown[own], edge.scores, *flags, strict=True)
    sets = pd.DataFrame.from_dict(rows, orient="index").rename_axis("set")
    return Findings(term, background, sets, pd.DataFrame(members, columns=_MEMBER_COLUMNS), n_shuffles, scored)


def _why_untested(places: Places, background: Background, min_size: int) -> str:
    if len(places) < min_size:
        return f"fewer than {min_size} tested compounds"
    if len(background.features) - len(places) < _FEWEST_OUTSIDE:
        return "too few other compounds to compare with"
    return "unnamed members that all vary as one compound" if len(background.counted[places]) == 1 else ""


def _short_list(names: list[str]) -> str:
    more = [f"and {len(names) - _MOST_LISTED} more"] if len(names) > _MOST_LISTED else []
    return "; ".join([*names[:_MOST_LISTED], *more])


def _direction(edge: LeadingEdge, levels: list[str]) -> dict[str, str]:
    if not edge.sign:
        return {"direction": MIXED, "higher_in": ""}
    if len(edge.pattern) == 1:
        return {"direction": UP if edge.sign > 0 else DOWN, "higher_in": levels[edge.sign > 0] if levels else ""}
    # In a two-by-two interaction opposite cells tie, and the later one is the easier to read.
    later_first = pd.Series(edge.sign * edge.pattern, levels).iloc[::-1].round(6)
    highest, lowest = later_first.idxmax(), later_first.idxmin()
    return {"direction": f"highest in {highest}, lowest in {lowest}", "higher_in": highest}


def _contrast(term: TestedTerm) -> str:
    """What a term's directions mean."""
    levels = term.level_names
    if not levels:
        return f'"Up" is rising with "{term.name}".'
    if len(levels) == 2:
        return f'"Up" is higher in "{levels[1]}" than in "{levels[0]}".'
    return f'Directions name the levels of "{term.name}" in which a set is highest and lowest, other terms apart.'


def _headline(table: pd.DataFrame, findings: list[Findings], fdr: float) -> list[str]:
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
        for direction, sets in list(hits.groupby("direction", sort=False).groups.items())[:_MOST_NAMED]:
            sentences.append(f"{_in_words(str(direction), term)}: {listed(sets, _MOST_NAMED)}.")
        if (found.n_shuffles + 1) * fdr <= 1:
            sentences.append(f'"{term.name}" has only {counted(found.n_shuffles, "shuffle")}, too few to show a set.')
    return sentences


def _in_words(direction: str, term: TestedTerm) -> str:
    if direction not in (UP, DOWN):
        return "In both directions" if direction == MIXED else direction[0].upper() + direction[1:]
    if term.levels is None:
        return "Rising" if direction == UP else "Falling"
    first, second = term.level_names
    return f'{"Higher" if direction == UP else "Lower"} in "{second}" than in "{first}"'


def _decisions(findings: list[Findings]) -> list[Decision]:
    """What the defaults did."""
    made = []
    if n_derived := findings[0].background.n_derived:
        made.append(decided.derived_features_set_aside(n_derived))
    if n_repeats := max(each.background.n_repeats for each in findings):
        made.append(decided.compounds_counted_once(n_repeats))
    members = [each.members for each in findings]
    if clustered := {name for table in members for name in table["set"][~table["counted"].astype(bool)]}:
        made.append(decided.correlated_members_counted_once(sorted(clustered)))
    if rotated := [each.term.name for each in findings if each.term.relabelling.is_rotation]:
        made.append(decided.labels_rotated(rotated))
    return made


def _matching_notes(table: pd.DataFrame, not_matched: pd.DataFrame, n_members: int) -> list[str]:
    """What took no part."""
    notes = []
    for reason, members in not_matched.groupby("reason")["member"].unique().items():
        what = "match no feature" if reason == NO_MATCH else "were measured, but dropped or not testable"
        notes.append(f"Members that {what} ({len(members)} of {n_members}): {listed(members, _MOST_NAMED)}.")
    for reason, rows in table[table["reason"] != ""].groupby("reason"):
        notes.append(f"Not tested, with {reason}: {listed(rows.index.unique('set'), _MOST_NAMED)}.")
    return notes
