"""Which sets of compounds change more than the rest?"""

from os import PathLike, fspath

import pandas as pd

from metabostat.biology.background import Background
from metabostat.biology.sets import Sets, match_sets
from metabostat.core.arrays import first_rows
from metabostat.core.errors import InputError, check_count, check_fdr, listed
from metabostat.core.names import display_names
from metabostat.design.splits import recorded_seed
from metabostat.featurewise.fdr import benjamini_hochberg
from metabostat.resampling.parallel import one_blas_thread
from metabostat.workflows.compare.result import Comparison
from metabostat.workflows.design.result import DesignResult
from metabostat.workflows.enrichment.findings import (
    Findings,
    contrast,
    decisions,
    findings_for,
    headline,
    matching_notes,
)
from metabostat.workflows.enrichment.result import Enrichment
from metabostat.workflows.enrichment.terms import TestedTerm, question_of
from metabostat.workflows.features.result import FeatureFits

_COLUMNS = [
    *("n_compounds", "n_hits", "direction", "higher_in", "score", "p", "q"),
    *("leading", "n_unmatched", "unmatched", "reason"),
]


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
                findings_for(each, background, names, min_size=min_size, n_permutations=n_permutations, seed=seed)
            )
    table = _set_table(findings)
    not_matched = _stacked({each.term.name: each.background.unmatched for each in findings})
    n_members = len({member for members in matched.members.values() for member in members})
    settings = {"sets": fspath(sets) if isinstance(sets, str | PathLike) else matched.source}
    return Enrichment.of(
        table if term is None and isinstance(result, DesignResult | FeatureFits) else table.droplevel("term"),
        headline=tuple(headline(table, findings, fdr)),
        members=_stacked({each.term.name: each.members for each in findings}),
        not_matched=not_matched,
        contrasts={each.name: contrast(each) for each in terms},
        background=_background_table(findings),
        scored={each.term.name: each.scored for each in findings if each.scored},
        source=matched.source,
        analysis=question.analysis,
        decisions=(*question.decisions, *decisions(findings)),
        notes=(*matched.notes, *matching_notes(table, not_matched, n_members)),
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
