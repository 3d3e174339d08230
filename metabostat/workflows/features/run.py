"""How does each feature follow this formula?"""

from dataclasses import dataclass
from numbers import Real

import numpy as np
import pandas as pd

from metabostat.biology.compounds import group_features
from metabostat.core.errors import InputError, check_choice
from metabostat.core.names import display_names
from metabostat.core.study import Study, require_study
from metabostat.design.designing import Subject
from metabostat.featurewise.formula.matrix import ModelMatrix
from metabostat.featurewise.formula.parsing import Term, label, parse
from metabostat.featurewise.models.borrowing import UNDO
from metabostat.featurewise.models.overall_level import level_behind, level_sentence, without_level
from metabostat.featurewise.terms import TermTests
from metabostat.preprocess import Audit, Prepared, Recipe, audit, prepare
from metabostat.preprocess.findings import OVERALL_LEVEL
from metabostat.preprocess.fold import FoldPreprocessor
from metabostat.preprocess.ledger import join_ledgers, ledger_rows, require_features
from metabostat.resampling.parallel import one_blas_thread
from metabostat.workflows.features import text
from metabostat.workflows.features.completing import asked_about, blocks_of, complete, grouping_labels
from metabostat.workflows.features.fitting import Choice, Columns, Fitted, choose_model
from metabostat.workflows.features.limit import best_q, q_below_limit
from metabostat.workflows.features.reading import Frame, read_frame
from metabostat.workflows.features.result import FeatureFits
from metabostat.workflows.features.tables import Levelled, Tester


def fit_features(
    study: Study,
    formula: str,
    *,
    moderate: bool | str = "auto",
    engine: str = "native",
    subject: Subject = None,
    recipe: Recipe | None = None,
    fdr: float = 0.05,
    n_jobs: int | None = None,
) -> FeatureFits:
    """Fit one linear or mixed model to every feature, and test each term of it.

    Each feature uses the samples in which it was observed. Terms get type III tests, as in lmerTest's `anova`.

    Args:
        study: The study. Samples that lack a value of some variable are left out, and listed.
        formula: The right side of a formula in R's syntax, such as "group * time + age + (1 | subject)".
        moderate: What features may learn from each other. "auto" moderates the variances of a small study, and allows
            for unequal spreads, serial correlation and a detection limit where the table shows them. False fits each
            feature alone, as `lm` or lmerTest does. True is limma's `eBayes`.
        engine: "native", which hands only random slopes and crossed terms to lmerTest; or "r" for everything.
        subject: Left out, evident repeats that the formula lacks get a random intercept. False adds none, and a
            column's name adds that one.
        recipe: The preprocessing. Its imputation is not used.
        fdr: The false discovery rate that makes a hit.
        n_jobs: Workers. None uses every core for jobs that are long enough to gain.

    Returns:
        The tables `terms` and `coefficients`, and the methods `contrasts` and `means`.

    Raises:
        InputError: If the formula cannot be read, or the samples cannot estimate it.

    Examples:
        >>> import metabostat as ms
        >>> study = ms.datasets.simulate_visits(n_features=50, n_markers=5, effect=3)
        >>> fit = ms.fit_features(study, "group * time + age + (1 | subject)")
        >>> sorted(fit.hits.loc["group:time"].index[:5])
        ['m0001', 'm0002', 'm0003', 'm0004', 'm0005']
    """
    require_study(study)
    check_choice("moderate", moderate, ("auto", True, False))
    check_choice("engine", engine, ("native", "r"))
    if not (isinstance(fdr, Real) and 0 < fdr < 1):
        raise InputError(f"fdr must be a number between 0 and 1; got {fdr!r}. Write 5% as 0.05.")
    written = parse(formula)
    prepared = prepare(study, recipe)
    with one_blas_thread():
        as_read = read_frame(study, prepared.study.intensities.index.sort_values(), written)
        blocks = blocks_of(as_read, study.batch)
        asked = [term for term in written.terms if label(term) not in blocks]
        variables = asked_about(as_read, blocks)
        frame, design = complete(as_read, prepared.study, subject, adjust_batch=prepared.recipe.adjust_batch)
        variables, matrix = variables.loc[frame.ids], _model_matrix(frame)
        table = _Table.of(prepared, variables)
        columns, values = matrix.table.to_numpy(), table.values.to_numpy()
        choice = choose_model(frame, columns, values, variables, moderate=moderate, engine=engine)
        fitted, term_tests = Fitted(choice.borrowed.model, choice.in_r, values, n_jobs), TermTests(matrix)
        guarded = asked if prepared.guards_overall_level else []
        levelled = _levelled(fitted, table.scale, term_tests, guarded)
        is_fitted = table.features.isin(table.values.columns)
        tester = Tester(matrix, term_tests, fitted, table.features, is_fitted, levelled, fdr)
        terms, coefficients, found = tester.model_tables()
        has_limit = moderate == "auto" and table.scale != "raw"
        sunk = q_below_limit(tester, terms, design.nuisance.matrix) if has_limit else np.nan
        terms.insert(terms.columns.get_loc("q") + 1, "q_below_limit", sunk)

    summary, features = _summary(terms, term_tests, fdr), _feature_table(tester, choice, found, table.counts)
    checks = audit(prepared.study, [name for name in variables if name in study.samples], design=design)
    level_cautions = _level_cautions(levelled, summary)
    checks = _relevant(checks, level_differs=bool(level_cautions))
    adaptations = (*choice.borrowed.decisions, *_strictness(choice, found))
    departure = text.departure(as_read, frame, subject, adapted=bool(adaptations))
    cautions = [*text.extrapolations(frame), *level_cautions, *choice.cautions, *checks.warnings]
    labels, compounds = [label(term) for term in asked], group_features(study)
    answer = text.findings(terms, labels, display_names(study.features), compounds, fdr)
    settings = {"formula": formula, "moderate": moderate, "engine": engine, "subject": subject, "fdr": float(fdr)}
    return FeatureFits(
        headline=(*answer, *text.dependence(choice.frame, in_r=choice.in_r is not None), *departure, *cautions),
        summary=summary,
        terms=terms,
        coefficients=coefficients,
        features=features,
        formula=str(choice.frame.formula),
        asked=tuple(labels),
        variables=variables,
        values=table.values,
        scale=table.scale,
        design=design,
        compounds=compounds,
        errors=choice.borrowed,
        cautions=tuple(cautions),
        decisions=(*prepared.decisions, *frame.decisions, *adaptations),
        notes=(*study.notes, *prepared.notes, *text.model_notes(matrix, features), *checks.notes),
        ledger=join_ledgers(prepared.ledger, frame.ledger, table.ledger),
        min_presence=table.min_presence,
        audit=checks,
        prepared=prepared,
        engines={"models": "native" if choice.in_r is None else "r"},
        settings=settings | {"recipe": None if recipe is None else recipe.to_dict(), "n_jobs": n_jobs},
        study=study,
        tester=tester,
    )


@dataclass(frozen=True)
class _Table:
    """The values to fit, and each feature's count of observed values, also of those that are too rare."""

    values: pd.DataFrame
    scale: str
    counts: pd.Series
    min_presence: float
    ledger: pd.DataFrame

    @property
    def features(self) -> pd.Index:
        return self.counts.index

    @staticmethod
    def of(prepared: Prepared, variables: pd.DataFrame) -> "_Table":
        ids = variables.index
        table = prepared.study.intensities.loc[ids].sort_index(axis=1)
        steps = FoldPreprocessor(prepared, table.columns).fit(table.to_numpy(), ids)
        observed = pd.DataFrame(steps.observed(table.to_numpy(), ids), ids, table.columns).loc[:, steps.usable_]
        # The filter cannot ask for presence in a group without reading the groups, so it asks for as many samples.
        shares = [column.value_counts(normalize=True) for _, column in variables.select_dtypes("category").items()]
        smallest = min([0.5, *(float(each[each > 0].min()) for each in shares)])
        limit, counts = (prepared.recipe.min_group_presence or 0) * smallest, observed.count()
        rare = counts / len(ids) < limit
        too_rare = ledger_rows("feature", counts.index[rare], "group presence", counts[rare] / len(ids), limit)
        ledger = join_ledgers(steps.ledger(), too_rare)
        require_features(int((~rare).sum()), join_ledgers(prepared.ledger, ledger))
        scale = "glog" if prepared.transform == "glog" else steps.scale
        return _Table(observed.loc[:, ~rare], scale, counts, limit, ledger)


def _model_matrix(frame: Frame) -> ModelMatrix:
    matrix = ModelMatrix(frame.formula, frame.variables)
    if matrix.table.shape[1] >= len(frame.ids):
        widths = pd.Series(matrix.whole_term_of).value_counts()
        raise InputError(
            f'"{frame.formula}" has as many coefficients as there are samples ({len(frame.ids)}), so nothing is left '
            f'to test against. The widest term is "{widths.index[0]}", with {widths.iloc[0]}. Leave a term out, or '
            "write as.numeric() around a quantity that was read as text."
        )
    return matrix


def _levelled(fitted: Fitted, scale: str, term_tests: TermTests, terms: list[Term]) -> dict[Term, Levelled]:
    hypotheses = {term: term_tests.hypotheses[label(term)] for term in terms}
    levels = {
        term: level_behind(fitted.values, scale, fitted.model, rows) for term, rows in hypotheses.items() if len(rows)
    }
    return {
        term: Levelled(level, fitted.on(without_level(fitted.values, scale, level)))
        for term, level in levels.items()
        if level is not None
    }


def _level_cautions(levelled: dict[Term, Levelled], summary: pd.DataFrame) -> list[str]:
    followers = {term: int(summary.loc[label(term), "n_follow_level"]) for term in levelled}
    differing = [label(term) for term, n in followers.items() if n or levelled[term].level.differs(n)]
    return [level_sentence(differing, sum(followers.values()))] if differing else []


def _relevant(checks: Audit, *, level_differs: bool) -> Audit:
    """Less the limit of permutation and rank tests, and a test of the level that the model's own has overruled."""
    table = checks.table
    overruled = (table["check"] == OVERALL_LEVEL) & (table["verdict"] == "ok") & level_differs
    return Audit(table[(table["check"] != "smallest p") & ~overruled])


def _summary(terms: pd.DataFrame, term_tests: TermTests, fdr: float) -> pd.DataFrame:
    flags = {
        "n_tested": terms["p"].notna(),
        "n_hits": best_q(terms) <= fdr,
        "n_follow_level": terms["follows_overall_level"],
    }
    summary = pd.DataFrame(flags).groupby("term", sort=False).sum()
    summary.insert(0, "df", [len(rows) for rows in term_tests.hypotheses.values()])
    return summary


def _feature_table(tester: Tester, choice: Choice, found: Columns, counts: pd.Series) -> pd.DataFrame:
    columns = {"sd_residual": np.sqrt(found["variance"])}
    components = grouping_labels(choice.frame) if choice.in_r is None else choice.in_r.components
    columns |= {f"sd_{name}": np.sqrt(found["components"][:, place]) for place, name in enumerate(components)}
    if choice.borrowed.serial_in is not None:
        columns["serial_correlation"] = np.where(found["reason"] == "", found["components"][:, -1], np.nan)
    table = pd.DataFrame(columns, tester.features[tester.is_fitted]).reindex(tester.features)
    if choice.in_r is not None:
        table["r_warning"] = pd.Series(tester.fitted.r_warnings, tester.features[tester.is_fitted])
    table.insert(0, "n", counts)
    return table.assign(reason=tester.with_rare_features(found["reason"])).rename_axis("feature")


def _strictness(choice: Choice, found: Columns) -> list[str]:
    n_singular = int((found["components"][:, : len(choice.frame.groupings)] == 0).any(axis=1).sum())
    if choice.in_r is not None or not choice.borrowed.model.strict_df or not n_singular:
        return []
    return [
        f"The study is small, so the features whose random variance was estimated as zero "
        f"({n_singular}) kept the degrees of freedom of the design; {UNDO}"
    ]
