"""Test the sets for one term, and lay the findings out."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from metabostat.biology.matching import same_compound
from metabostat.biology.set_test import judge_sets
from metabostat.biology.sets import Matched
from metabostat.core.arrays import Array
from metabostat.core.names import display_names
from metabostat.core.study import Study
from metabostat.featurewise.level import beyond_level
from metabostat.workflows.enrichment.terms import Term

UP, DOWN, MIXED = "up", "down", "mixed"
NO_MATCH, NOT_TESTED = "no feature has this name or ID", "measured, but dropped or not testable"
MEMBER_COLUMNS = ["set", "feature", "name", "score", "hit", "leading"]
_ONE_WAY, _LEADING_SHARE = 0.75, 0.8
_FEWEST_OUTSIDE, _MOST_LISTED = 3, 10


@dataclass(frozen=True)
class Findings:
    """What one term gives.

    Attributes:
        sets: A row per set, without q.
        members: A row per set and compound.
        unmatched: A row per set and member that took no part.
        n_background: The compounds that were tested.
        n_merged: The features that counted as another's compound.
        n_shuffles: The distinct shuffles.
        level_follows: Whether sets had to stand out without the overall level too.
    """

    sets: pd.DataFrame
    members: pd.DataFrame
    unmatched: pd.DataFrame
    n_background: int
    n_merged: int
    n_shuffles: int
    level_follows: bool


class Background:
    """The compounds of a study, and the sets as lists of them."""

    def __init__(self, study: Study, compounds: pd.DataFrame, matched: Matched) -> None:
        self.matched, self.names = matched, display_names(study.features)
        self.compound_of = pd.Series(same_compound(study.features, compounds), study.features.index)
        self._is_representative = compounds["representative"]
        self.derived = study.features.index[study.features.reindex(columns=["derived"])["derived"].eq(True)]
        """Sums and ratios of other features, which are no compounds."""

    def standing_for(self, term: Term) -> pd.Index:
        """One tested feature of each compound, chosen without labels: a representative, with few gaps, and strong."""
        logs = term.logs[term.features.difference(self.derived)]
        keys = {
            "representative": self._is_representative[logs.columns],
            "n": logs.count(),
            "mean": logs.mean().round(9),
        }
        ranked = pd.DataFrame(keys).sort_index().sort_values(list(keys), ascending=False, kind="stable").index
        return ranked[~self.compound_of[ranked].duplicated().to_numpy()].sort_values()

    def positions(self, features: pd.Index) -> tuple[dict[str, tuple[int, ...]], pd.DataFrame]:
        """Each set's places among these features, one per compound; and the members that have none."""
        place = dict(zip(self.compound_of[features], range(len(features)), strict=True))
        place_of = {feature: place[code] for feature, code in self.compound_of.items() if code in place}
        found, lost = {}, []
        for name, members in self.matched.members.items():
            places = set()
            for member, matches in members.items():
                # One member is one compound, also where its name fits several isomers.
                if own := [place_of[feature] for feature in matches if feature in place_of]:
                    places.add(min(own))
                else:
                    lost.append((name, member, NOT_TESTED if matches else NO_MATCH))
            found[name] = tuple(sorted(places))
        return found, pd.DataFrame(lost, columns=["set", "member", "reason"])


def findings_for(term: Term, background: Background, *, min_size: int, n_permutations: int, seed: int) -> Findings:
    features = background.standing_for(term)
    places, unmatched = background.positions(features)
    reasons = {name: _why_untested(len(own), len(features), min_size) for name, own in places.items()}
    distinct = sorted({own for name, own in places.items() if not reasons[name]})
    is_hit = background.compound_of[features].isin(background.compound_of[term.hits]).to_numpy()
    lost = unmatched.groupby("set")["member"].agg(list).to_dict()
    rows = {
        name: {"n_compounds": len(own), "n_hits": int(is_hit[list(own)].sum()), "reason": reasons[name]}
        | {"n_unmatched": len(lost.get(name, ())), "unmatched": _short_list(lost.get(name, []))}
        for name, own in places.items()
    }
    members: list[tuple[object, ...]] = []
    n_shuffles, level_follows = 0, False
    if distinct:
        tested = JudgedSets(term, features, distinct, n_permutations, seed)
        n_shuffles, level_follows = tested.n_shuffles, tested.level_follows
        ids, names = features.to_numpy(), background.names[features].to_numpy()
        for name in (name for name in places if not reasons[name]):
            figures, order, scores, leading = tested.describe(places[name])
            rows[name] |= figures | {"leading": _short_list(list(names[order[leading]]))}
            members += zip([name] * len(order), ids[order], names[order], scores, is_hit[order], leading, strict=True)
    return Findings(
        sets=pd.DataFrame.from_dict(rows, orient="index").rename_axis("set"),
        members=pd.DataFrame(members, columns=MEMBER_COLUMNS),
        unmatched=unmatched,
        n_background=len(features),
        n_merged=len(term.features.difference(background.derived)) - len(features),
        n_shuffles=n_shuffles,
        level_follows=level_follows,
    )


def _why_untested(size: int, n_background: int, min_size: int) -> str:
    if size < min_size:
        return f"fewer than {min_size} tested compounds"
    return "too few other compounds to compare with" if n_background - size < _FEWEST_OUTSIDE else ""


def _short_list(names: list[str]) -> str:
    more = [f"and {len(names) - _MOST_LISTED} more"] if len(names) > _MOST_LISTED else []
    return "; ".join([*names[:_MOST_LISTED], *more])


class JudgedSets:
    """The tests of distinct sets. Where the overall level follows the term, a set must pass with and without it.

    Args:
        term: What is asked.
        features: The background, one feature per compound.
        sets: Each set's places among those.
        count: How many shuffles.
        seed: Theirs.
    """

    def __init__(self, term: Term, features: pd.Index, sets: list[tuple[int, ...]], count: int, seed: int) -> None:
        starts = np.cumsum([0, *map(len, sets)])
        members = csr_array((np.ones(starts[-1]), np.concatenate(sets), starts), shape=(len(sets), len(features)))
        readings = term.readings(features, count, seed)
        measured, *levelled = (judge_sets(each.batches, members) for each in readings)
        self._row = {own: row for row, own in enumerate(sets)}
        self.p, self._score, self._sizes = measured.p, measured.score, np.sqrt(measured.size)
        self._levels = list(readings[0].changes.index) if term.levels is not None else []
        self._changes = _as_differences(readings[0].changes)
        self.n_shuffles, self.level_follows = measured.n_shuffles, bool(levelled) or term.is_levelled
        if levelled:
            agree = members @ (self._changes * _as_differences(readings[1].changes)).sum(axis=0) > 0
            self.p = beyond_level(measured.p, levelled[0].p, agree, leniency=1)
            self._score = np.minimum(measured.score, levelled[0].score)

    def describe(self, places: tuple[int, ...]) -> tuple[dict[str, object], Array, Array, Array]:
        """A set's figures; its members from the strongest down; their signed scores; and which of them lead."""
        own, row = np.array(places), self._row[places]
        pattern = np.ones(1)
        if len(self._changes) > 1:
            pattern = np.linalg.svd(self._changes[:, own], full_matrices=False)[0][:, 0]
            pattern *= np.sign(pattern @ self._changes[:, own].sum(axis=1)) or 1
        scores = np.sign(pattern @ self._changes[:, own]) * self._sizes[own]
        share_up = (scores.clip(min=0) ** 2).sum() / max((scores**2).sum(), 1e-300)
        sign = int(share_up >= _ONE_WAY) - int(share_up <= 1 - _ONE_WAY)
        push = sign * scores if sign else np.abs(scores)
        order = np.argsort(-push.round(9), kind="stable")
        squares = push[order].clip(min=0) ** 2
        leading = np.cumsum(squares) - squares < _LEADING_SHARE * squares.sum()
        figures = {"score": float(self._score[row]), "p": self.p[row], "distinct": row}
        return figures | self._direction(sign, pattern), own[order], scores[order], leading

    def _direction(self, sign: int, pattern: Array) -> dict[str, str]:
        if not sign:
            return {"direction": MIXED, "higher_in": ""}
        if len(pattern) == 1:
            return {"direction": UP if sign > 0 else DOWN, "higher_in": self._levels[sign > 0] if self._levels else ""}
        # In a two-by-two interaction opposite cells tie, and the later one is the easier to read.
        later_first = (sign * pattern[::-1]).round(6)
        highest, lowest = (self._levels[::-1][place] for place in (later_first.argmax(), later_first.argmin()))
        return {"direction": f"highest in {highest}, lowest in {lowest}", "higher_in": highest}


def _as_differences(changes: pd.DataFrame) -> Array:
    """Two levels become one row, the second less the first. More are centred."""
    values = changes.to_numpy()
    if len(values) <= 2:
        return np.diff(values, axis=0) if len(values) == 2 else values
    return values - values.mean(axis=0)
