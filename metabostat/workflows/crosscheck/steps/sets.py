"""The sets of an enrichment."""

import pandas as pd

from metabostat.workflows.crosscheck.steps.step import RStep, as_text, from_one
from metabostat.workflows.enrichment.result import Enrichment


def enrichment_step(result: Enrichment) -> RStep:
    has_terms = result.index.nlevels > 1
    terms = [_term(result, term, result["p"].xs(term) if has_terms else result["p"]) for term in result.scored]
    given = [
        "each compound's score, and which compounds are in each set and count there",
        "the mean and SD of each set's statistic by chance",
        "the permutation p",
    ]
    data = {"terms": terms, "has_terms": has_terms}
    return RStep("enrichment", "each set's score from its members' scores, and the FDR", data, given)


def _term(result: Enrichment, term: str, p: pd.Series) -> dict[str, object]:
    scored, members = result.scored[term], result.members[result.members["term"] == term]
    names, rows = pd.Index(list(scored.rows)), list(scored.rows.values())
    return {
        "name": term,
        "features": as_text(scored.features),
        "z": scored.standardisation.compounds,
        "sets": as_text(names),
        "mean": scored.standardisation.mean[rows],
        "sd": scored.standardisation.sd[rows],
        "p": p.reindex(names).to_numpy(dtype=float),
        "member_set": from_one(names.get_indexer(members["set"])),
        "member_compound": from_one(scored.features.get_indexer(members["feature"])),
        "member_is_counted": members["counted"].to_numpy(dtype=bool),
        "member_is_negative": (members["score"] < 0).to_numpy(),
    }
