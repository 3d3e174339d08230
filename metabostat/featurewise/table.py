"""The battery as a labelled table, as every workflow reports it."""

from dataclasses import asdict

import numpy as np
import pandas as pd

from metabostat.core.arrays import Array
from metabostat.core.errors import InputError
from metabostat.core.groups import Groups
from metabostat.core.study import DECLARE_SCALE, LOG_BASES
from metabostat.design.design import Design
from metabostat.featurewise import wording
from metabostat.featurewise.battery import Battery, Findings
from metabostat.featurewise.changes import fold_changes
from metabostat.featurewise.observations import indicators
from metabostat.featurewise.paired import visits_of
from metabostat.featurewise.plan import Kind, Options
from metabostat.featurewise.values import Values, after_recipe
from metabostat.preprocess import Prepared

_FIRST = (
    *("test", "p", "q", "log2_fold_change", "log2_fold_change_low", "log2_fold_change_high", "effect_size"),
    *("higher_in", "follows_overall_level", "below_limit"),
)


def group_tests(
    prepared: Prepared,
    features: pd.Index,
    groups: Groups,
    design: Design,
    test: str = "auto",
    *,
    fdr: float = 0.05,
    engine: str = "native",
) -> pd.DataFrame:
    """The battery's table for these features, after the recipe's remaining steps.

    Those steps are learned from the samples of `groups`. `attrs["decisions"]` and `attrs["cautions"]` hold sentences
    for the result and for its headline, and `attrs["level_differs"]` says whether the overall level does.
    """
    values, _ = after_recipe(prepared, groups.labels.index)
    return battery_table(values, features, groups, design, test, fdr=fdr, engine=engine)


def battery_table(
    values: Values,
    features: pd.Index,
    groups: Groups,
    design: Design,
    test: str = "auto",
    *,
    fdr: float = 0.05,
    engine: str = "native",
    levene_center: str = "median",
) -> pd.DataFrame:
    """The battery on these features of `values`, whose rows are those of `groups.labels` and of `design`."""
    codes, family = groups.codes.to_numpy(), values.table.columns.get_indexer(features)
    options = Options(test, values.scale, values.guard_level, levene_center, engine)
    battery = Battery(values.table.to_numpy(), design, codes, len(groups.levels), options, values.blocks)
    classes = battery.classes_of(codes)
    _require_replicates(classes, groups, design)
    found = battery.run(classes, family, full=True)
    tested, hits, ratio_of = found.as_measured, found.discoveries(fdr), None
    columns = {"test": tested.test, "p": tested.p, "q": hits.q, "statistic": tested.statistic, **tested.details}
    columns["higher_in"] = _highest(tested.heights, groups.levels)
    columns["follows_overall_level"] = hits.follows_overall_level
    columns["below_limit"] = battery.below_limit[family]
    with np.errstate(divide="ignore", invalid="ignore"):
        columns |= _counts_and_means(battery, classes, family, groups.levels)
        if tested.difference is not None:
            changes = fold_changes(values, design, codes, battery, tested.difference, family)
            columns, ratio_of = columns | changes.columns, changes.ratio_of
        columns["p_presence"] = _presence_p(battery, classes, family, found)
    columns["p_without_level"], columns["p_beyond_level"] = found.p_levelled, found.p
    rest = sorted((name for name in columns if name not in _FIRST), key=lambda name: name.startswith("p_"))
    names = [name for name in (*_FIRST, *rest) if name in columns]
    table = pd.DataFrame({name: columns[name] for name in names}, features.rename("feature"))

    done = _what_was_done(battery, found, table, design, ratio_of)
    table.attrs = {"group": groups.column, "levels": list(groups.levels), "reference": groups.reference}
    if len(groups.levels) == 2:
        table.attrs["case"] = groups.case
    table.attrs |= {
        "left_out": groups.left_out.to_dict(),
        "method": asdict(done),
        "level_suspected": bool(done.levels),
        "level_differs": any(level["differs"] for level in done.levels),
        "decisions": wording.decisions(done, table),
        "cautions": wording.cautions(done, table, groups),
        "notes": [],
    }
    if tested.difference is not None and ratio_of is None:
        table.attrs["notes"] = [f"There are no fold changes, since the intensity scale is not known. {DECLARE_SCALE}"]
    return table


def _require_replicates(classes: Array, groups: Groups, design: Design) -> None:
    if (sizes := np.bincount(classes)).min() < 2:
        labels = design.subject_labels if design.cluster_labels is None else design.cluster_labels
        source = "identical rows" if labels is None else f'"{labels.name}"'
        raise InputError(
            f'Group "{groups.levels[sizes.argmin()]}" of "{groups.column}" has one subject, by {source}; a comparison '
            "needs at least two. Check its label, or name two other groups with reference= and case=."
        )


def _highest(heights: Array, levels: tuple[str, ...]) -> Array:
    """The group in which each feature is highest; "" where they tie or cannot be compared."""
    known = np.nan_to_num(heights, nan=-np.inf)
    return np.where(
        known.max(axis=0) > np.fmin.reduce(heights), np.array(levels, dtype=object)[known.argmax(axis=0)], ""
    )


def _counts_and_means(battery: Battery, classes: Array, family: Array, levels: tuple[str, ...]) -> dict[str, Array]:
    counts = battery.presence.counts(classes)[:, family]
    member, gappy = indicators(classes).T, battery.presence.n_present < len(classes)
    sums = member @ battery.measured
    sums[:, gappy] = member @ np.nan_to_num(battery.measured[:, gappy])
    means = sums[:, family] / counts
    columns = {}
    for code, name in enumerate(("reference", "case") if len(levels) == 2 else levels):
        columns[f"n_{name}"], columns[f"mean_{name}"] = counts[code], means[code]
    return columns


def _presence_p(battery: Battery, classes: Array, family: Array, found: Findings) -> Array:
    p = np.where(found.on_presence, found.as_measured.p, np.nan)
    wanted = (battery.presence.n_present[family] < len(classes)) & ~found.on_presence
    p[wanted] = battery.presence.p(classes, family[wanted])
    return p


def _what_was_done(
    battery: Battery, found: Findings, table: pd.DataFrame, design: Design, ratio_of: str | None
) -> wording.Method:
    plan, options, observations = battery.plan, battery.options, battery.plan.observations
    n_units, base = int(observations.units.max()) + 1, (LOG_BASES | {"raw": 2.0}).get(options.scale)
    n_followers = int(table["follows_overall_level"].sum())
    as_independent = plan.kind is Kind.MIXED and found.as_measured.spread_guarded
    levels = [
        {"block": block, "p": level.p, "differs": level.differs(n_followers)}
        | {"ratios": None if base is None else (base ** np.append(0, level.shift)).tolist()}
        for block, level in found.levels.items()
    ]
    return wording.Method(
        test=options.test,
        kind=(Kind.LINEAR if as_independent else plan.kind).value,
        scale=options.scale,
        paired=observations.paired and not as_independent,
        averaged=observations.repeated,
        n_incomplete=n_units - visits_of(observations.units, plan.n_present).shape[1]
        if plan.kind is Kind.PAIRED
        else 0,
        adjusted_for=[] if plan.batch_ignored else design.nuisance.names,
        batch_ignored=plan.batch_ignored,
        spread_guarded=found.as_measured.spread_guarded,
        level_guarded=bool(np.isfinite(found.p_levelled).any()),
        levels=levels,
        n_hidden=found.n_hidden,
        ratio_of=ratio_of,
    )
