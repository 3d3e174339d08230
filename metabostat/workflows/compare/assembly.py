"""Put the result of a comparison together."""

from typing import Any

import pandas as pd

from metabostat.arms.base import MarkerColumn
from metabostat.core.outcome import TwoClasses
from metabostat.core.study import Study
from metabostat.featurewise.effects import effects_of
from metabostat.models.overview import overview
from metabostat.preprocess import audit
from metabostat.resampling import metrics
from metabostat.resampling.validation import summarise
from metabostat.workflows.compare import tables, text
from metabostat.workflows.compare.fitted import Reported, report_arm
from metabostat.workflows.compare.resampled import Resampled
from metabostat.workflows.compare.result import Comparison
from metabostat.workflows.compare.sensitivity import vary
from metabostat.workflows.compare.setup import Setup, tested_values


def assemble(
    study: Study,
    setup: Setup,
    resampled: Resampled,
    matches: pd.DataFrame | None,
    settings: dict[str, Any],
    cannot_repeat: tuple[str, ...],
) -> Comparison:
    """Fit each arm to all the samples, and lay everything out. `matches` are those of all features to compounds."""
    main, arms, data, null = setup.main, setup.procedure.arms, setup.procedure.data, resampled.null
    outcome, design = main.outcome, main.design
    reported = {name: report_arm(setup.analysis_of(name), name) for name in arms}
    validation = {name: summarise(data, resampled.held_out[at], null, at) for at, name in enumerate(arms)}
    folds = next(iter(validation.values())).folds
    n_folds, sizes = folds.iloc[:, 0].nunique(), metrics.effective_sizes(data.strata, data.units)
    pairwise = metrics.compare_in_pairs({name: each.by_fold for name, each in validation.items()}, n_folds, sizes)
    summary = tables.summary_table(reported, validation, resampled.held_out, null, pairwise)

    selected = tables.selection_table(setup, reported)
    if matches is not None:
        shortlist = selected.index[selected.any(axis=1)].union(main.passed[main.tests["q"] < main.testing.fdr])
        matches = matches[matches["feature"].isin(shortlist)].reset_index(drop=True)
    columns = _marker_columns(setup, reported, resampled)
    markers = tables.marker_table(setup, selected, columns, matches)
    consensus = markers[markers["consensus"]].drop(columns="consensus")

    values, scale = tested_values(main.prepared, design.ids)
    pca = overview(main.prepared, design.ids, main.passed)
    checks = audit(main.prepared.study.subset(design.ids), outcome.name, design=design)
    if main.prepared.guards_overall_level:
        checks = checks.with_tested_level(main.tests.attrs["cautions"])
    cautions = (*design.about_repeats, *main.tests.attrs["cautions"], *checks.warnings)
    noticed = [note for note in checks.notes if note not in cautions]
    engines, verdicts = _engines(setup, summary), set(summary["verdict"])
    return Comparison(
        headline=(*text.headline(setup, summary, markers, resampled.compounds, null.smallest_p), *cautions),
        cautions=cautions,
        decisions=tuple(text.decisions(main, permuted=len(null.shuffled) > 0)),
        evidence=None if "not tested" in verdicts else "evidence" in verdicts,
        p=float(summary["p_adjusted"].min()),
        best=tables.best_arm(summary, outcome.metric),
        summary=summary,
        selected=selected,
        consensus=consensus,
        voters=tuple(tables.voters(arms)),
        markers=markers,
        marker_titles={column.name: column.title for column in columns},
        compounds=resampled.compounds,
        univariate=main.tests.loc[main.in_study_order].rename_axis("feature"),
        effects=effects_of(main.tests, consensus.index) if isinstance(outcome, TwoClasses) else None,
        annotations=matches,
        overlap=selected.T.astype(int) @ selected.astype(int),
        pairwise=pairwise,
        predictions=tables.prediction_table(outcome, validation),
        folds=folds,
        validation=validation,
        models={name: arm.model for name, arm in reported.items()},
        arms=arms,
        arm_sentences={name: arm.describe(reported[name].estimator) for name, arm in arms.items()},
        sensitivity=vary(main),
        pca=pca,
        values=values[main.in_study_order],
        scale=scale,
        ledger=main.ledger,
        audit=checks,
        notes=(*text.notes(main, engines, pca, n_folds, settings["cv"] or settings["n_folds"]), *noticed),
        engines=engines,
        outcome=outcome,
        design=design,
        paired=main.route.within_subjects,
        levelled=main.route.for_models is not main.prepared,
        prepared=main.prepared,
        study=study,
        settings=settings,
        cannot_repeat=cannot_repeat,
    )


def _marker_columns(setup: Setup, reported: dict[str, Reported], resampled: Resampled) -> list[MarkerColumn]:
    columns, compounds = [], resampled.compounds
    has_groups = not compounds["representative"].all()
    for name, arm in setup.procedure.arms.items():
        columns += arm.marker_columns(name, reported[name].estimator)
        if name in resampled.frequencies:
            shares = resampled.frequencies[name]
            columns.append(MarkerColumn(f"{name}_frequency", f"{arm.title} frequency", shares["feature"]))
            if has_groups:
                title = f"{arm.title} frequency, any ion"
                columns.append(MarkerColumn(f"{name}_compound_frequency", title, shares["compound"]))
    if has_groups:
        columns += [
            MarkerColumn("ion_of", "Ion of", compounds["compound"]),
            MarkerColumn("ion", "Ion", compounds["ion"]),
        ]
    return columns


def _engines(setup: Setup, summary: pd.DataFrame) -> dict[str, str]:
    """The engine of each arm that votes or ran in R, under the name of its list; then of the other steps."""
    everywhere = setup.main.testing.engine
    engines = {
        arm.family or name: summary.loc[name, "engine"] or everywhere
        for name, arm in setup.procedure.arms.items()
        if arm.family or summary.loc[name, "engine"] == "r"
    }
    battery = "native" if setup.main.design.nuisance.names else everywhere  # R's battery adjusts for nothing
    return engines | {"battery": battery, "resampling": everywhere}
