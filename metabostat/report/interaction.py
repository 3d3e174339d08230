"""The data of the page's script: every feature's name and verdict for the search, and what its card shows."""

import base64
from collections.abc import Mapping

import numpy as np
import pandas as pd

from metabostat.core.names import display_names
from metabostat.report.document import Document, Table
from metabostat.report.evidence import Evidence
from metabostat.report.figures import Drawing, report_style
from metabostat.report.plot import style
from metabostat.report.profiles import Profiles
from metabostat.report.wording import FOLLOWS_LEVEL, cell

MOST_VALUES = 1_500_000
"""The page holds the values of the first features, as far as this allows: 2 MB at most."""
MOST_FEATURES = 10_000
_MOST_ANNOTATION_TEXT = 1_500_000
_LONGEST_ANNOTATION = 200
_ONE_LINE = 30
"""Longer annotations, such as structures, come last."""
_TOP = 254
"""A value is a byte from 0 to this; one more is a gap."""
_GRID = 1000


class FeatureIndex:
    """Every feature of a report, those with values first. The page refers to features and terms by position."""

    def __init__(self, document: Document) -> None:
        self.document, profiles = document, document.profiles
        sheet = document.features if profiles is None else profiles.features
        self.sheet = pd.DataFrame(index=pd.Index([], dtype=str)) if sheet is None else sheet
        leading = self.sheet.index[:0] if profiles is None else profiles.values.columns
        ledger = pd.DataFrame(document.ledger, columns=["name", "kind", "rule", "value", "limit"])
        self.dropped = ledger[ledger["kind"] == "feature"].set_index("name")
        others = [self.sheet.index, *(each.table.index for each in document.evidence), self.dropped.index]
        self.ids = leading.append([each for each in others if len(each)]).unique()
        self.terms = {each.term: position for position, each in enumerate(document.evidence)}

    def links(self, block: Table, n_rows: int) -> list[dict[str, object]]:
        """The attributes of each row, which say what it opens."""
        rows: list[dict[str, object]] = [{} for _ in range(n_rows)]
        terms = [block.terms] * n_rows if isinstance(block.terms, str) else block.terms
        for row, position in zip(rows, self.ids.get_indexer(pd.Index(block.features)), strict=False):
            row["data-feature"] = position if position >= 0 else None
        for row, members in zip(rows, block.members, strict=False):
            row["data-members"] = " ".join(map(str, self.ids.get_indexer(pd.Index(members))))
        for row, term in zip(rows, terms, strict=False):
            row["data-term"] = self.terms.get(term)
        return rows

    def for_script(self, drawings: Mapping[str, Drawing]) -> dict[str, object]:
        """Plain data, in which a list has an entry for each feature."""
        document, names = self.document, display_names(self.sheet)
        for each in document.evidence:
            names = pd.concat([names, each.names[~each.names.index.isin(names.index)]])
        names = names.reindex(self.ids).fillna(self.ids.to_series())
        charts = [chart for chart in document.charts if len(drawings[chart.name].points)]
        return {
            "names": names.tolist(),
            "ids": self.ids.where(names != self.ids, "").tolist(),
            "terms": [self._term(each) for each in document.evidence],
            "dropped": self._dropped(),
            "annotations": _annotations(self.sheet.reindex(self.ids[:MOST_FEATURES])),
            "profiles": None if document.profiles is None else _profiles(document.profiles),
            "charts": {
                chart.name: {"term": self.terms.get(chart.term), "points": self._points(drawings[chart.name].points)}
                for chart in charts
            },
        }

    def _term(self, evidence: Evidence) -> dict[str, object]:
        """Numbers are written as the tables write them. A verdict is a position in `verdicts`."""
        rows = evidence.rows.reindex(self.ids)
        formats = {"q": None} | dict.fromkeys(("estimate", "low", "high"), evidence.number_format)
        found: dict[str, object] = {
            name: [cell(value, spec) for value in rows[name].tolist()]
            for name, spec in formats.items()
            if rows[name].notna().any()
        }
        phrases = rows[["contrast", "higher_in", "follows_overall_level", "remark"]].astype(object).fillna("")
        remarks = [
            [contrast, higher_in and f"{evidence.higher} {higher_in}", follows and FOLLOWS_LEVEL, remark]
            for contrast, higher_in, follows, remark in phrases.to_numpy().tolist()
        ]
        codes, distinct = pd.factorize(pd.Series([". ".join(filter(None, parts)) for parts in remarks]))
        if evidence.log_base is not None:
            ratios = (evidence.log_base ** rows[["estimate", "low", "high"]].head(MOST_FEATURES)).to_numpy().tolist()
            found["folds"] = [" ".join(cell(ratio) for ratio in three).strip() for three in ratios]
        return found | {
            "name": evidence.term,
            "measure": evidence.label,
            "verdicts": evidence.verdicts,
            "verdict": rows["hit"].map({True: 0, False: 1}).fillna(2).astype(int).tolist(),
            "remarks": distinct.tolist(),
            "remark": codes.tolist(),
        }

    def _dropped(self) -> dict[int, str]:
        reasons = [
            f"{rule} ({cell(value)}, against a limit of {cell(limit)})" if pd.notna([value, limit]).all() else rule
            for rule, value, limit in self.dropped[["rule", "value", "limit"]].to_numpy()
        ]
        return dict(zip(self.ids.get_indexer(self.dropped.index).tolist(), reasons, strict=True))

    def _points(self, points: list[tuple[np.ndarray, pd.Index, bool]]) -> list[tuple[int, int, int | str]]:
        """Each point's place in thousandths of the figure, and its feature's position or its name.

        Of the points that share a place, the one on top is kept.
        """
        found: dict[tuple[int, int], int | str] = {}
        for places, names, are_features in points:
            drawn = np.isfinite(places).all(axis=1)
            positions = self.ids.get_indexer(names[drawn]) if are_features else np.full(drawn.sum(), -1)
            on_grid = (places[drawn] * _GRID).round().astype(int).tolist()
            for (x, y), position, name in zip(on_grid, positions.tolist(), names[drawn].tolist(), strict=True):
                found[x, _GRID - y] = position if position >= 0 else str(name)
        return [(x, y, label) for (x, y), label in found.items()]


def _profiles(profiles: Profiles) -> dict[str, object]:
    """Each value is one byte between its feature's extremes, which is as fine as the picture's pixels."""
    count = int(np.clip(MOST_VALUES // max(len(profiles.values), 1), 1, MOST_FEATURES))
    values = profiles.values.iloc[:, :count]
    low, high = values.min().fillna(0), values.max().fillna(0)
    steps = ((values - low) / (high - low).replace(0, 1) * _TOP).round().fillna(_TOP + 1)
    return {
        "values": base64.b64encode(steps.to_numpy(dtype=np.uint8).T.tobytes()).decode(),
        "ranges": [[float(f"{end:.6g}") for end in ends] for ends in zip(low, high, strict=True)],
        "valueLabel": style.intensity_label(profiles.scale),
        "outcome": _outcome(profiles),
        "clusters": _clusters(profiles.clusters),
    }


def _outcome(profiles: Profiles) -> dict[str, object]:
    outcome = profiles.outcome
    name = "" if outcome.name is None else str(outcome.name)
    if profiles.is_quantity:
        return {"name": name, "numbers": [None if pd.isna(value) else float(value) for value in outcome]}
    levels = [str(level) for level in outcome.cat.categories]
    with report_style():
        colours = style.colours(len(levels), ordered=bool(outcome.cat.ordered))
    return {"name": name, "levels": levels, "colours": colours, "codes": outcome.cat.codes.tolist()}


def _clusters(factors: pd.DataFrame) -> dict[str, object] | None:
    if not factors.shape[1]:
        return None
    cells = factors.groupby([factors[name] for name in factors], observed=True)
    levels = [" / ".join(map(str, key)) for key, _ in cells]
    codes = cells.ngroup().fillna(-1).astype(int).tolist()
    return {"name": " / ".join(map(str, factors.columns)), "levels": levels, "codes": codes}


def _annotations(sheet: pd.DataFrame) -> dict[str, object]:
    """The feature sheet as short text. If it is too large, its wordiest columns are left to the saved tables."""
    columns = {
        str(name): list(map(_as_text, column.tolist())) for name, column in sheet.dropna(axis=1, how="all").items()
    }
    sizes = pd.Series({name: sum(map(len, texts)) + 3 * len(texts) for name, texts in columns.items()}, dtype=float)
    fits = sizes.sort_values(kind="stable").cumsum() <= _MOST_ANNOTATION_TEXT
    kept = sorted((name for name in columns if fits[name]), key=lambda name: sizes[name] > _ONE_LINE * len(sheet))
    return {"titles": kept, "columns": [columns[name] for name in kept]}


def _as_text(value: object) -> str:
    text = cell(value, ".10g")
    return text if len(text) <= _LONGEST_ANNOTATION else f"{text[:_LONGEST_ANNOTATION]}…"
