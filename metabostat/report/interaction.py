"""The data that the page's script needs, to name points and to show a clicked marker."""

import base64
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from metabostat.report.figures import report_style
from metabostat.report.plot import style
from metabostat.report.plot.style import NamedPoints
from metabostat.report.profiles import Profiles

MOST_VALUES, MOST_FEATURES = 1_500_000, 10_000
"""The page holds the values of the first features, as far as these limits allow: 2 MB at most."""
_TOP, _GAP = 254, 255
_LONGEST_ANNOTATION, _MOST_ANNOTATION_TEXT = 200, 1_500_000
_ONE_LINE = 30
"""Longer annotations, such as structures, come last."""
_GRID = 1000


def page_data(profiles: Profiles | None, points: Mapping[str, Sequence[NamedPoints]]) -> dict[str, Any]:
    """Plain data for the script. Features are referred to by their position in `profiles.values`."""
    ids = pd.Index([]) if profiles is None else profiles.values.columns
    return {
        "markers": None if profiles is None else _markers(profiles),
        "points": {chart: _points(named, ids) for chart, named in points.items() if named},
    }


def _points(named: Sequence[NamedPoints], ids: pd.Index) -> list[tuple[int, int, int | str]]:
    """Each point's place in thousandths of the figure, and its feature's position or its name.

    Of the points that share a place, the one on top is kept.
    """
    found: dict[tuple[int, int], int | str] = {}
    for each in named:
        positions = ids.get_indexer(each.names) if each.are_features else np.full(len(each.names), -1)
        places = (each.drawn.get_offset_transform() - each.drawn.figure.transFigure).transform(
            np.ma.filled(each.drawn.get_offsets(), np.nan)
        )
        for place, position, name in zip(places * _GRID, positions, each.names, strict=True):
            if np.isfinite(place).all():
                found[round(place[0]), _GRID - round(place[1])] = int(position) if position >= 0 else str(name)
    return [(x, y, label) for (x, y), label in found.items()]


def _markers(profiles: Profiles) -> dict[str, Any]:
    ids = profiles.values.columns
    count = int(np.clip(MOST_VALUES // max(len(profiles.values), 1), 1, MOST_FEATURES))
    shown = profiles.values.iloc[:, :count]
    remarks = [] if profiles.remarks is None else profiles.remarks.reindex(shown.columns).fillna("").tolist()
    return {
        "names": profiles.names[ids].tolist(),
        "remarks": remarks,
        "valueLabel": style.intensity_label(profiles.scale),
        "outcome": _outcome(profiles),
        "clusters": _clusters(profiles.clusters),
        "annotations": _annotations(profiles, shown.columns),
        **_packed(shown),
    }


def _packed(values: pd.DataFrame) -> dict[str, Any]:
    """Each value as one byte between its feature's extremes, which is as fine as the picture's pixels."""
    low, high = values.min().fillna(0), values.max().fillna(0)
    steps = ((values - low) / (high - low).replace(0, 1) * _TOP).round().fillna(_GAP)
    packed = base64.b64encode(steps.to_numpy(dtype=np.uint8).T.tobytes()).decode()
    return {"values": packed, "ranges": [[float(f"{end:.6g}") for end in ends] for ends in zip(low, high, strict=True)]}


def _outcome(profiles: Profiles) -> dict[str, Any]:
    outcome = profiles.outcome
    name = "" if outcome.name is None else str(outcome.name)
    if profiles.is_quantity:
        return {"name": name, "numbers": [None if pd.isna(value) else float(value) for value in outcome]}
    levels = [str(level) for level in outcome.cat.categories]
    with report_style():
        colours = style.colours(len(levels), ordered=bool(outcome.cat.ordered))
    return {"name": name, "levels": levels, "colours": colours, "codes": outcome.cat.codes.tolist()}


def _clusters(factors: pd.DataFrame) -> dict[str, Any] | None:
    if not factors.shape[1]:
        return None
    cells = factors.groupby([factors[name] for name in factors], observed=True)
    levels = [" / ".join(map(str, key)) for key, _ in cells]
    codes = cells.ngroup().fillna(-1).astype(int).tolist()
    return {"name": " / ".join(map(str, factors.columns)), "levels": levels, "codes": codes}


def _annotations(profiles: Profiles, ids: pd.Index) -> dict[str, Any]:
    """The feature sheet as short text. If it is too large, its wordiest columns are left to the saved tables."""
    sheet = profiles.features.loc[ids].dropna(axis=1, how="all").astype(object).map(_as_text)
    sizes = pd.Series({name: column.str.len().sum() + 3 * len(ids) for name, column in sheet.items()}, dtype=float)
    fits = sizes.sort_values(kind="stable").cumsum() <= _MOST_ANNOTATION_TEXT
    kept = sorted((name for name in sheet if fits[name]), key=lambda name: sizes[name] > _ONE_LINE * len(ids))
    rows = [[name, *row] for name, row in zip(ids, sheet[kept].to_numpy().tolist(), strict=True)]
    return {"columns": ["Feature", *map(str, kept)], "rows": rows}


def _as_text(value: object) -> str:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    text = f"{value:.10g}" if isinstance(value, float) else str(value)
    return text if len(text) <= _LONGEST_ANNOTATION else f"{text[:_LONGEST_ANNOTATION]}…"
