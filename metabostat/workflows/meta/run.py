"""Does it replicate in other cohorts?"""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from metabostat.biology.across_cohorts import AMBIGUOUS, IDENTIFIERS, match_compounds
from metabostat.biology.matching import feature_names
from metabostat.core.decisions.exposure import matched_by
from metabostat.core.errors import InputError, check_choice, check_fdr, listed
from metabostat.core.result import Result, counted
from metabostat.featurewise.fdr import benjamini_hochberg
from metabostat.featurewise.meta_analysis import agreement, pool, signed_z
from metabostat.workflows.meta.estimates import estimates_of, table_file
from metabostat.workflows.meta.harmonising import Cohorts, in_one_direction, on_one_scale

_N_NAMED, _N_LEADING = 3, 8
_OPPOSED_BELOW = -2.5
"""The `agreement` under which a cohort is said to run against the others."""
_HETEROGENEOUS_P = 0.05


@dataclass(frozen=True, repr=False)
class MetaAnalysis(Result):
    """Estimates pooled over cohorts. Those of ratios are natural logarithms.

    Attributes:
        table: A row per compound that two or more cohorts have, the best supported first. It has the `name`; the
            random-effects `estimate`, `se` and 95% limits `low` and `high`; `p`, which pools the cohorts' own
            tests, `q` and `hit`; `tau2`, and `i2` in percent; `n_cohorts` and `n_same_direction`; `replicates`, for a
            hit that has one direction in all its cohorts; `p_heterogeneity`, of Cochran's Q; `p_random`, of Wald's test
            that takes τ² as known; and `estimate_fixed`, `se_fixed` and `p_fixed`. Ratios also have
            `ratio`, `ratio_low` and `ratio_high`.
        cohorts: Rows (compound, cohort): `estimate`, `se`, `low`, `high` and `p` as pooled, and the `feature`.
        unmatched: Rows (cohort, feature): each other tested feature, with its `compound`, `reason` and `detail`.
        summary: A row per cohort: its `reference` and `case`, and its features tested, pooled and ambiguous.
        measure: What an estimate, or its ratio, is called.
        match: What the compounds were matched by.
        cautions: The sentences of the headline that qualify the answer.
    """

    call: ClassVar[str] = "meta_analyse"

    headline: tuple[str, ...]
    table: pd.DataFrame
    cohorts: pd.DataFrame
    unmatched: pd.DataFrame
    summary: pd.DataFrame
    measure: str
    match: str
    cautions: tuple[str, ...]
    decisions: tuple[str, ...]
    notes: tuple[str, ...]
    settings: dict

    @property
    def cannot_repeat(self) -> tuple[str, ...]:
        """Why a run record cannot repeat it, if it cannot."""
        in_memory = [name for name, file in self.settings["cohorts"].items() if file is None]
        reason = f"The cohorts {listed(in_memory)} were given as objects. Save each, and give their folders."
        return (reason,) if in_memory else ()

    @property
    def has_ratios(self) -> bool:
        return "ratio" in self.table

    @property
    def hits(self) -> pd.DataFrame:
        """The rows of `table` that pass the false discovery rate."""
        return self.table[self.table["hit"]]

    def leading_tables(self) -> dict[str, pd.DataFrame]:
        sizes = ["ratio", "ratio_low", "ratio_high"] if self.has_ratios else ["estimate", "low", "high"]
        leading = self.table[["name", *sizes, "q", "i2", "n_cohorts", "replicates"]].head(_N_LEADING)
        return {f"{self.measure}, pooled": leading, "Cohorts": self.summary}


def meta_analyse(
    cohorts: Mapping[str, object],
    coefficient: str | Mapping[str, str] | None = None,
    match: str | None = None,
    *,
    standardise: bool | str = "auto",
    fdr: float = 0.05,
) -> MetaAnalysis:
    """Pool each compound's estimate over cohorts, with random and fixed effects.

    The direction is that of the first cohort. One whose reference is the others' case is reversed.

    Args:
        cohorts: By name: results of `fit_features` or `compare_methods`, their folders, tables of `univariate_tests`,
            or plain tables or their files. Those need `estimate` and `se`, or `ratio`, `ratio_low` and `ratio_high`.
        coefficient: The coefficient or term to pool, if a fit has several; or one for each cohort, by its name.
        match: "HMDB", "InChIKey", "KEGG", "name", "feature" for the features' own IDs, or a column of every feature
            sheet. Left out, the first of those four that matches any compound.
        standardise: Whether estimates are pooled in standard deviations. "auto" does so unless all share a known unit.
        fdr: The false discovery rate that makes a hit.

    Returns:
        The pooled `table`, each compound's estimates in the `cohorts`, and what is `unmatched`.

    Raises:
        InputError: If the cohorts share no compound, or their estimates are of different kinds.

    Examples:
        >>> import metabostat as ms
        >>> studies = {name: ms.datasets.simulate_cohort(n_features=20, random_state=seed)
        ...            for seed, name in enumerate(["paris", "oslo"])}
        >>> fits = {name: ms.fit_features(study, "event ~ feature + age + bmi") for name, study in studies.items()}
        >>> ms.meta_analyse(fits, match="HMDB").table.loc["HMDB9000001", "n_cohorts"].item()
        2
    """
    check_fdr(fdr)
    check_choice("standardise", standardise, ("auto", True, False))
    if not isinstance(match, str | None):
        raise InputError(f'match must be one word, such as "HMDB"; got {match!r}.')
    found, reversals = in_one_direction(_read(cohorts, coefficient))
    found, scalings = on_one_scale(found, standardise)
    identifier, matches = _matches(found, match)
    by_cohort = _by_cohort(found, matches)
    wide = by_cohort[["estimate", "se", "p", "null_se"]].unstack("compound").reindex(list(found))
    estimates, errors = wide["estimate"], wide["se"].to_numpy()
    z = signed_z(estimates.to_numpy(), errors, wide["p"].to_numpy())

    leader = min(found.values(), key=lambda cohort: cohort.is_plain)
    table = pd.DataFrame(pool(estimates.to_numpy(), errors, z, wide["null_se"].to_numpy()), estimates.columns)
    table = _with_hits(table, by_cohort["name"].groupby("compound").first(), fdr, is_ratio=leader.is_ratio)
    measures = {cohort.measure for cohort in found.values() if not cohort.is_plain}
    measure = "Ratio per SD" if leader.is_ratio and len(measures) > 1 else leader.measure
    opposed = estimates.index[agreement(estimates.to_numpy(), errors) < _OPPOSED_BELOW]
    cautions = (*_direction_caution(opposed), *_overlap_caution(estimates))
    summary = _summary(found, matches)
    files = {str(name): _file_of(each) for name, each in cohorts.items()}
    settings = {"cohorts": files, "coefficient": coefficient, "match": match, "standardise": standardise, "fdr": fdr}
    return MetaAnalysis(
        headline=(*_findings(table, found, measure, fdr), *cautions),
        table=table,
        cohorts=by_cohort.drop(columns=["name", "null_se"]).loc[table.index],
        unmatched=matches[matches["reason"] != ""],
        summary=summary,
        measure=measure,
        match=identifier,
        cautions=cautions,
        decisions=(*([matched_by(identifier)] if match is None else []), *reversals, *scalings),
        notes=tuple(_notes(matches, measures)),
        settings=settings,
    )


def _file_of(cohort: object) -> str | None:
    return str(table_file(cohort).absolute()) if isinstance(cohort, str | os.PathLike) else None


def _read(cohorts: Mapping[str, object], coefficient: str | Mapping[str, str] | None) -> Cohorts:
    if not isinstance(cohorts, Mapping) or len(cohorts) < 2:
        raise InputError('Give two or more cohorts by name, as in meta_analyse({"paris": first, "oslo": second}).')
    found = {}
    for name, result in cohorts.items():
        try:
            own = coefficient.get(name) if isinstance(coefficient, Mapping) else coefficient
            found[str(name)] = estimates_of(result, own)
        except InputError as error:
            raise InputError(f'In the cohort "{name}": {error}') from None
        if found[str(name)].table.empty:
            raise InputError(f'The cohort "{name}" has no feature with an estimate and an error. Leave it out.')
    return found


def _matches(cohorts: Cohorts, match: str | None) -> tuple[str, pd.DataFrame]:
    """What the compounds are matched by, and each feature's match."""
    precise_first = {
        name: each.table["se"].sort_index().sort_values(kind="stable").index for name, each in cohorts.items()
    }
    sheets = {name: cohorts[name].features.loc[order] for name, order in precise_first.items()}
    for identifier in IDENTIFIERS if match is None else [match]:
        matches = match_compounds(sheets, identifier)
        n_pooled = (matches["reason"] == "").groupby("cohort").sum()
        if n_pooled.all():
            return identifier, matches
    alone, tried = n_pooled.index[n_pooled == 0], listed(IDENTIFIERS if match is None else [match])
    raise InputError(
        f"No compound of {listed(alone)} matches one of another cohort by {tried}. Read each study with features=, a "
        'sheet of its IDs, or give another match=. "feature" is for cohorts that share their own IDs.'
    )


def _by_cohort(cohorts: Cohorts, matches: pd.DataFrame) -> pd.DataFrame:
    """`MetaAnalysis.cohorts`, with each feature's name and `null_se`."""
    columns = ["estimate", "se", "low", "high", "p"]
    tables = {
        name: each.table[columns].assign(name=feature_names(each.features), null_se=each.null_se)
        for name, each in cohorts.items()
    }
    rows = pd.concat(tables, names=["cohort", "feature"]).join(matches[matches["reason"] == ""], how="inner")
    return rows.reset_index().set_index(["compound", "cohort"])[[*columns, "feature", "name", "null_se"]]


def _with_hits(table: pd.DataFrame, names: pd.Series, fdr: float, *, is_ratio: bool) -> pd.DataFrame:
    table.insert(5, "q", benjamini_hochberg(table["p"].to_numpy()))
    table.insert(6, "hit", table["q"] < fdr)
    table.insert(7, "replicates", table["hit"] & (table["n_same_direction"] == table["n_cohorts"]))
    ratios = (
        np.exp(table[["estimate", "low", "high"]]).set_axis(["ratio", "ratio_low", "ratio_high"], axis=1)
        if is_ratio
        else None
    )
    return pd.concat([names, ratios, table], axis=1).sort_values("p", kind="stable")


def _summary(cohorts: Cohorts, matches: pd.DataFrame) -> pd.DataFrame:
    reasons = matches["reason"]
    flags = {"n_tested": reasons.notna(), "n_pooled": reasons == "", "n_ambiguous": reasons == AMBIGUOUS}
    counts = pd.DataFrame(flags).groupby("cohort", sort=False).sum()
    if not any(cohort.levels for cohort in cohorts.values()):
        return counts
    levels = [cohort.levels or ("", "") for cohort in cohorts.values()]
    return pd.DataFrame(levels, pd.Index(cohorts, name="cohort"), ["reference", "case"]).join(counts)


def _findings(table: pd.DataFrame, cohorts: Cohorts, measure: str, fdr: float) -> list[str]:
    hits, levels = table[table["hit"]], next((cohort.levels for cohort in cohorts.values() if cohort.levels), ())
    among = f"the {counted(len(table), 'compound')} that at least two of {len(cohorts)} cohorts share"
    direction = f' of "{levels[1]}" against "{levels[0]}"' if levels else ""
    if hits.empty:
        sentences = [f"None of {among} has a pooled effect{direction} at q < {fdr:g}."]
    else:
        shown = ["ratio", "ratio_low", "ratio_high"] if "ratio" in table else ["estimate", "low", "high"]
        leading = hits.set_index("name")[shown].head(_N_NAMED).itertuples()
        sizes = "; ".join(f'"{name}" {size:#.3g} ({low:#.3g} to {high:#.3g})' for name, size, low, high in leading)
        sentences = [
            f"{len(hits)} of {among} {'has' if len(hits) == 1 else 'have'} a pooled effect at q < {fdr:g}, "
            f"{hits['replicates'].sum()} with the same direction in every cohort.",
            f"{measure}{direction}, with 95% limits: {sizes}.",
        ]
    n_differing = int((table["p_heterogeneity"] < _HETEROGENEOUS_P).sum())
    heterogeneity = (
        f"The cohorts differ in {counted(n_differing, 'compound')} at p < {_HETEROGENEOUS_P:g}, where chance would "
        f"give {_HETEROGENEOUS_P * len(table):.0f}."
    )
    return [*sentences, heterogeneity]


def _direction_caution(opposed: pd.Index) -> list[str]:
    if opposed.empty:
        return []
    others = "the other cohorts" if len(opposed) == 1 else "each other or the rest"
    return [
        f"The estimates of {listed(opposed)} mostly run against those of {others}. Check that every cohort has the "
        "same reference level."
    ]


def _overlap_caution(estimates: pd.DataFrame) -> list[str]:
    rows = pd.Series([row.tobytes() for row in estimates.to_numpy()])
    if not (is_copy := rows.duplicated(keep=False).to_numpy()).any():
        return []
    return [f"{listed(estimates.index[is_copy])} have the same estimates, and yet were pooled as independent cohorts."]


def _notes(matches: pd.DataFrame, measures: set[str]) -> list[str]:
    counts = matches["reason"].value_counts().drop("", errors="ignore")
    parts = [f"{count} ({reason})" for reason, count in counts.items()]
    notes = [f"Features that were not pooled, and are listed in unmatched: {', '.join(parts)}."] if parts else []
    if len({measure.split()[0] for measure in measures} & {"Odds", "Hazard"}) > 1:
        notes.append("Odds ratios were pooled with hazard ratios, which they approach only if the outcome is rare.")
    return notes
