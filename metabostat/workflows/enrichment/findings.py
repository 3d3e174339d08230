"""Test the sets for one term, and lay the findings out."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from metabostat.biology.background import Background
from metabostat.biology.permuted_scores import permuted_scores
from metabostat.biology.set_test import LeadingEdge, permutation_test
from metabostat.workflows.enrichment.terms import Term

UP, DOWN, MIXED = "up", "down", "mixed"
_MEMBER_COLUMNS = ["set", "feature", "name", "score", "hit", "leading"]
_FEWEST_OUTSIDE = 3
_MOST_LISTED = 10


@dataclass(frozen=True)
class Findings:
    """What one term gives.

    Attributes:
        term: What was asked.
        background: The compounds that were tested.
        sets: A row per set, without q. Sets with the same compounds have the same number in `distinct`.
        members: A row per set and compound.
        n_shuffles: The distinct shuffles.
    """

    term: Term
    background: Background
    sets: pd.DataFrame
    members: pd.DataFrame
    n_shuffles: int


def findings_for(
    term: Term, background: Background, names: pd.Series, *, min_size: int, n_permutations: int, seed: int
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
            "reason": _why_untested(len(places), len(features), min_size),
        }
        for name, places in background.sets.items()
    }
    tested = {name: places for name, places in background.sets.items() if not rows[name]["reason"]}
    distinct = {places: number for number, places in enumerate(sorted(set(tested.values())))}
    members: list[tuple[object, ...]] = []
    n_shuffles = 0
    if distinct:
        blocks = [block.among(features) for block in term.blocks]
        tests = permutation_test(permuted_scores(blocks, term.relabelling, n_permutations, seed), list(distinct))
        effects = np.hstack([block.effects(term.relabelling, term.levels) for block in blocks])
        ids, shown, n_shuffles = features.to_numpy(), names[features].to_numpy(), tests.n_shuffles
        for name, places in tested.items():
            own, number = np.array(places), distinct[places]
            edge = LeadingEdge.of(effects[:, own], tests.size[own])
            own = own[edge.order]
            rows[name] |= {"score": float(tests.score[number]), "p": tests.p[number], "distinct": number}
            rows[name] |= _direction(edge, term.level_names)
            rows[name]["leading"] = _short_list(list(shown[own[edge.is_leading]]))
            members += zip(
                [name] * len(own), ids[own], shown[own], edge.scores, is_hit[own], edge.is_leading, strict=True
            )
    sets = pd.DataFrame.from_dict(rows, orient="index").rename_axis("set")
    return Findings(term, background, sets, pd.DataFrame(members, columns=_MEMBER_COLUMNS), n_shuffles)


def _why_untested(size: int, n_background: int, min_size: int) -> str:
    if size < min_size:
        return f"fewer than {min_size} tested compounds"
    return "too few other compounds to compare with" if n_background - size < _FEWEST_OUTSIDE else ""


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
