"""Does it replicate in other cohorts?"""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from metabostat.biology.across_cohorts import AMBIGUOUS, IDENTIFIERS, match_compounds
from metabostat.core.aligning import rows_of
from metabostat.core.arrays import Array, first_rows
from metabostat.core.decisions.exposure import matched_by
from metabostat.core.errors import InputError, check_choice, check_fdr, listed
from metabostat.core.result import Result, counted
from metabostat.featurewise.hypotheses import Columns
from metabostat.featurewise.meta_analysis import agreement, pool, signed_z
from metabostat.workflows.features.exposure import RATIO_COLUMNS, size_columns, sizes_in_words
from metabostat.workflows.meta.estimates import HAZARDS, ODDS, estimates_of, table_file
from metabostat.workflows.meta.harmonising import Cohorts, in_one_direction, on_one_scale

_N_NAMED, _N_LEADING = 3, 8
_AS_POOLED = ("estimate", "se", "low", "high", "p")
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
        leading = self.table[["name", *size_columns(self.table), "q", "i2", "n_cohorts", "replicates"]].head(_N_LEADING)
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
    identifier, rows = _matched_rows(found, match)
    is_pooled = rows["reason"] == ""
    pooled = {name: column[is_pooled] for name, column in rows.items()}
    places, compounds = pd.factorize(pooled["compound"], sort=True)
    wide = np.full((4, len(found), len(compounds)), np.nan)
    wide[:, pooled["cohort"], places] = [pooled[name] for name in ("estimate", "se", "p", "null_se")]
    estimates, errors, p, null_errors = wide

    leader, names = min(found.values(), key=lambda cohort: cohort.is_plain), pd.Index(list(found), name="cohort")
    columns = pool(estimates, errors, signed_z(estimates, errors, p), null_errors, fdr)
    ratios = {ratio: np.exp(columns[log]) for ratio, log in RATIO_COLUMNS.items() if leader.is_ratio}
    columns = {"name": pooled["name"][first_rows(places)]} | ratios | columns
    order = np.argsort(columns["p"], kind="stable")
    table = pd.DataFrame(
        {name: own[order] for name, own in columns.items()}, pd.Index(compounds[order], name="compound")
    )
    measures = {cohort.measure for cohort in found.values() if not cohort.is_plain}
    measure = "Ratio per SD" if leader.is_ratio and len(measures) > 1 else leader.measure
    opposed = names[agreement(estimates, errors) < _OPPOSED_BELOW]
    cautions = (*_direction_caution(opposed), *_overlap_caution(estimates, names))
    files = {str(name): _file_of(each) for name, each in cohorts.items()}
    settings = {"cohorts": files, "coefficient": coefficient, "match": match, "standardise": standardise, "fdr": fdr}
    return MetaAnalysis(
        headline=(*_findings(table, found, measure, fdr), *cautions),
        table=table,
        cohorts=_by_cohort(pooled, order.argsort()[places], table.index, names),
        unmatched=_unmatched({name: column[~is_pooled] for name, column in rows.items()}, names),
        summary=_summary(found, rows),
        measure=measure,
        match=identifier,
        cautions=cautions,
        decisions=(*([matched_by(identifier)] if match is None else []), *reversals, *scalings),
        notes=tuple(_notes(found, rows["reason"][~is_pooled])),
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


def _matched_rows(cohorts: Cohorts, match: str | None) -> tuple[str, Columns]:
    """What the compounds are matched by; and the features of each cohort in turn, with their estimates and matches."""
    sheets, parts = {}, []
    for place, (name, cohort) in enumerate(cohorts.items()):
        own = {column: cohort.table[column].to_numpy() for column in _AS_POOLED} | {"null_se": cohort.null_se}
        by_id = cohort.table.index.argsort()
        precise_first = by_id[np.argsort(own["se"][by_id], kind="stable")]
        sheets[name] = rows_of(cohort.features, cohort.table.index).iloc[precise_first]
        parts.append({column: values[precise_first] for column, values in own.items()})
        parts[-1]["cohort"] = np.full(len(by_id), place)
    rows = {column: np.concatenate([part[column] for part in parts]) for column in parts[0]}
    for identifier in IDENTIFIERS if match is None else [match]:
        matches = match_compounds(sheets, identifier)
        n_pooled = np.bincount(rows["cohort"], matches["reason"] == "")
        if n_pooled.all():
            return identifier, rows | matches
    alone = [name for name, count in zip(cohorts, n_pooled, strict=True) if not count]
    tried = listed(IDENTIFIERS if match is None else [match])
    raise InputError(
        f"No compound of {listed(alone)} matches one of another cohort by {tried}. Read each study with features=, a "
        'sheet of its IDs, or give another match=. "feature" is for cohorts that share their own IDs.'
    )


def _by_cohort(pooled: Columns, places: Array, compounds: pd.Index, cohorts: pd.Index) -> pd.DataFrame:
    """`MetaAnalysis.cohorts`. `places` are those of each row's compound among `compounds`."""
    order = np.argsort(places, kind="stable")
    index = pd.MultiIndex([compounds, cohorts], [places[order], pooled["cohort"][order]], names=["compound", "cohort"])
    return pd.DataFrame({name: pooled[name][order] for name in (*_AS_POOLED, "feature")}, index, copy=False)


def _unmatched(rows: Columns, cohorts: pd.Index) -> pd.DataFrame:
    index = pd.MultiIndex.from_arrays([cohorts[rows["cohort"]], rows["feature"]], names=["cohort", "feature"])
    return pd.DataFrame({name: rows[name] for name in ("compound", "reason", "detail")}, index, dtype=str)


def _summary(cohorts: Cohorts, rows: Columns) -> pd.DataFrame:
    columns: dict[str, Sequence[str] | Array] = {}
    if any(cohort.levels for cohort in cohorts.values()):
        columns["reference"], columns["case"] = zip(
            *(each.levels or ("", "") for each in cohorts.values()), strict=True
        )
    counted_rows = {
        "n_tested": slice(None),
        "n_pooled": rows["reason"] == "",
        "n_ambiguous": rows["reason"] == AMBIGUOUS,
    }
    columns |= {name: np.bincount(rows["cohort"][own], minlength=len(cohorts)) for name, own in counted_rows.items()}
    return pd.DataFrame(columns, pd.Index(list(cohorts), name="cohort"))


def _findings(table: pd.DataFrame, cohorts: Cohorts, measure: str, fdr: float) -> list[str]:
    hits, levels = table[table["hit"]], next((cohort.levels for cohort in cohorts.values() if cohort.levels), ())
    among = f"the {counted(len(table), 'compound')} that at least two of {len(cohorts)} cohorts share"
    direction = f' of "{levels[1]}" against "{levels[0]}"' if levels else ""
    if hits.empty:
        sentences = [f"None of {among} has a pooled effect{direction} at q < {fdr:g}."]
    else:
        sizes = sizes_in_words(hits, slice(_N_NAMED), hits["name"].head(_N_NAMED))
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


def _overlap_caution(estimates: Array, cohorts: pd.Index) -> list[str]:
    if not (is_copy := pd.Index([row.tobytes() for row in estimates]).duplicated(keep=False)).any():
        return []
    return [f"{listed(cohorts[is_copy])} have the same estimates, and yet were pooled as independent cohorts."]


def _notes(cohorts: Cohorts, reasons: Array) -> list[str]:
    parts = [f"{count} ({reason})" for reason, count in Counter(reasons).most_common()]
    notes = [f"Features that were not pooled, and are listed in unmatched: {', '.join(parts)}."] if parts else []
    if {cohort.ratio_of for cohort in cohorts.values()} >= {ODDS, HAZARDS}:
        notes.append("Odds ratios were pooled with hazard ratios, which they approach only if the outcome is rare.")
    return notes
