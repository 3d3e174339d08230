"""From a study and a user's arguments to the table of tests, by the same rules as `compare_methods`."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from metabostat.core.errors import InputError, MetabostatWarning, listed
from metabostat.core.groups import Groups, find_groups
from metabostat.core.names import compound_names
from metabostat.core.sheet import as_names, require_column
from metabostat.core.study import Study, require_study
from metabostat.design.design import Design
from metabostat.design.designing import COPIES_FROM, Subject, find_design
from metabostat.featurewise.plan import INDEPENDENT_TESTS
from metabostat.featurewise.table import battery_table
from metabostat.featurewise.values import Values, after_recipe, in_order
from metabostat.preprocess import Audit, Prepared, Recipe, prepare
from metabostat.preprocess.audit_values import leaves_level_open, overall_level
from metabostat.preprocess.auditing import audit_sheet
from metabostat.preprocess.ledger import join_ledgers, ledger_rows, require_features
from metabostat.preprocess.presence import presence_in_best_group

_NO_LEDGER = join_ledgers()


@dataclass(frozen=True)
class Question:
    """Which groups are compared, and how. The fields are the arguments of `univariate_tests`."""

    group: str
    reference: object = None
    case: object = None
    subject: Subject = None
    covariates: str | Sequence[str] = ()
    test: str = "auto"
    recipe: Recipe | None = None
    fdr: float = 0.05
    levene_center: str = "median"

    def __post_init__(self) -> None:
        if not (isinstance(self.fdr, float) and 0 < self.fdr < 1):
            raise InputError(f"fdr must lie between 0 and 1, such as 0.05; got {self.fdr!r}.")


@dataclass(frozen=True)
class Setup:
    """What a question comes to in one study.

    Attributes:
        features: Those that passed the filters, in the study's order.
        ledger: The features and samples that a recipe dropped.
        decisions: What the preparation and the design did without being asked.
        cautions: What a reader must know of the design.
    """

    question: Question
    study: Study
    groups: Groups
    design: Design
    values: Values
    features: pd.Index
    ledger: pd.DataFrame
    decisions: tuple[str, ...]
    cautions: tuple[str, ...]

    def table(self) -> pd.DataFrame:
        """The battery's table for the features that passed."""
        question, tested = self.question, (self.values, self.features, self.groups, self.design)
        table = battery_table(*tested, question.test, fdr=question.fdr, levene_center=question.levene_center)
        table.attrs["decisions"] = [*self.decisions, *table.attrs["decisions"]]
        table.attrs["cautions"] = [*self.cautions, *table.attrs["cautions"]]
        return table


def univariate_tests(
    study: Study,
    group: str,
    reference: object = None,
    subject: Subject = None,
    test: str = "auto",
    *,
    case: object = None,
    covariates: str | Sequence[str] = (),
    recipe: Recipe | None = None,
    fdr: float = 0.05,
    levene_center: str = "median",
) -> pd.DataFrame:
    """Test every feature for a difference between groups.

    By default the study is prepared and tested just as by `compare_methods`: raw values are logged, batches are
    adjusted for, repeats count once, gaps below the detection limit count as low, and a hit must differ from the
    overall level. A test that is named is run on the values as they stand, and gives R's number.

    Args:
        study: The data. QCs and blanks take no part in the tests.
        group: The sample-sheet column that holds the groups.
        reference: The group that changes are measured from, or a list of groups to pool. Left out, the first.
        subject: The column that names subjects. Left out, evident repeats are found; False declines that.
        test: "auto" chooses for each feature. "tree" is the published routing, and "guarded-tree" the same with
            a guard against unequal spreads. Or one test by name, such as "welch", "moderated" or "mixed-model".
        case: With `reference`, picks two groups out of several. A list is pooled.
        covariates: Columns to adjust for.
        recipe: How to prepare the study, whatever the test. Left out, a prepared study keeps its own.
        fdr: The level at which a feature is listed in `follows_overall_level`.
        levene_center: "median", as in R's car, or "mean".

    Returns:
        One row per feature: `test`, `p`, `q` (Benjamini-Hochberg), `log2_fold_change` with its 95% limits and
        `effect_size` (case over reference), `higher_in`, `follows_overall_level`, `below_limit`, then counts, means
        and every intermediate p-value. A feature that a filter dropped keeps its row, with the rule in `dropped_by`.
        `attrs` holds the groups, the samples left out, the `decisions` of the defaults, and the `cautions`, which
        are also raised as warnings.

    Examples:
        >>> import metabostat as ms
        >>> study = ms.datasets.simulate_study(n_features=60)
        >>> table = ms.univariate_tests(study, "group", reference="control")
        >>> bool(table["q"].min() < 0.05)
        True
    """
    setup = set_up(study, Question(group, reference, case, subject, covariates, test, recipe, fdr, levene_center))
    table = setup.table()
    warn_of(table)
    return with_every_feature(table, setup)


def warn_of(table: pd.DataFrame) -> None:
    """Raise a table's cautions as warnings, for the caller of a public function: a table has no headline."""
    for caution in table.attrs["cautions"]:
        warnings.warn(caution, MetabostatWarning, stacklevel=3)


def with_every_feature(table: pd.DataFrame, setup: Setup) -> pd.DataFrame:
    """The table with a row for each feature that was dropped, and with the compounds' names."""
    attrs, names = table.attrs, setup.study.intensities.columns.rename("feature")
    table.attrs = {}  # or pandas would copy them at every step
    if len(table) == len(names):
        table["dropped_by"] = ""
    else:
        blank = {"test": "dropped", "higher_in": "", "follows_overall_level": False, "below_limit": False}
        filled = {name: table[name].reindex(names, fill_value=value) for name, value in blank.items()}
        table = table.reindex(names).assign(**filled)
        table["dropped_by"] = _rules(setup.ledger, "feature").reindex(names, fill_value="").astype(str)
    if len(setup.study.features.columns) and (compounds := compound_names(setup.study.features)).notna().any():
        table.insert(0, "compound", compounds)
    table.attrs = attrs
    return table


def set_up(study: Study | Prepared, question: Question, *, allow_many: bool = True) -> Setup:
    """Prepare the study, or take it as it stands, and work out its groups and design."""
    study = study.study if isinstance(study, Prepared) else study
    require_study(study)
    require_column(study.samples, question.group, "group")  # before any filter can fail
    contrast = (question.group, question.reference, question.case)
    follows_recipe = question.test == "auto" or question.recipe is not None
    decisions: tuple[str, ...] = ()
    if not follows_recipe:
        observed = study.observed
        groups = find_groups(_without_empty_samples(study, observed), *contrast, allow_many=allow_many)
        values, features, ledger = _as_given(study, observed, groups.labels.index), observed.columns, _NO_LEDGER
        adjust_batch = False
    else:
        prepared = prepare(study, question.recipe)
        groups = find_groups(prepared.study, *contrast, allow_many=allow_many)
        values, features, ledger = _filtered(prepared, groups)
        adjust_batch, decisions = prepared.recipe.adjust_batch, prepared.decisions
    groups = _with_dropped_samples(groups, study, ledger)
    design = _design(study, groups, question, adjust_batch=adjust_batch)
    checks = audit_sheet(study, groups.labels, question.subject, as_names(question.covariates), design)
    checks.refuse_confounding()
    cautions = (*checks.warnings, *_cautions(groups, design, question))
    if follows_recipe and leaves_level_open(prepared.study):
        table = prepared.study.intensities.loc[design.ids]
        cautions += Audit.of(overall_level(prepared.study, table, groups.labels, design)).warnings
    if not follows_recipe and _ignores_batches(study, design):
        cautions += (f'test="{question.test}" takes the values as they stand, and does not adjust for the batches.',)
    return Setup(question, study, groups, design, values, features, ledger, (*decisions, *design.decisions), cautions)


def _without_empty_samples(study: Study, table: pd.DataFrame) -> Study:
    empty = np.isnan(table.to_numpy()).all(axis=1) & (table.shape[1] >= COPIES_FROM)
    return study.subset(table.index[~empty]) if empty.any() else study


def _as_given(study: Study, observed: pd.DataFrame, ids: pd.Index) -> Values:
    """The values as they stand, but for a normalisation that the study was prepared with and has yet to get."""
    earlier = study.prepared
    if earlier is None or earlier.finished or not (earlier.recipe.normaliser or earlier.recipe.batch_correction):
        return Values(in_order(observed, ids), study.intensity_scale)
    return replace(after_recipe(prepare(study), ids)[0], guard_level=False)


def _filtered(prepared: Prepared, groups: Groups) -> tuple[Values, pd.Index, pd.DataFrame]:
    """The values, the features that pass the filters which read samples, and the whole ledger."""
    values, steps = after_recipe(prepared, groups.labels.index)
    names, least = values.table.columns, prepared.recipe.min_group_presence
    presence = presence_in_best_group(~np.isnan(values.table.to_numpy()), groups.codes.to_numpy())
    rare = steps.usable_ & ((presence < (least or 0)) | (presence == 0))
    too_rare = ledger_rows("feature", names[rare], "group presence", presence[rare], least)
    ledger, passed = join_ledgers(prepared.ledger, steps.ledger(), too_rare), steps.usable_ & ~rare
    require_features(int(passed.sum()), ledger)
    in_order = prepared.study.intensities.columns
    return values, in_order if passed.all() else in_order[in_order.isin(names[passed])], ledger


def _with_dropped_samples(groups: Groups, study: Study, ledger: pd.DataFrame) -> Groups:
    biological = study.roles.to_numpy() == "sample"
    if biological.sum() == len(groups.labels) + len(groups.left_out):
        return groups
    gone = study.roles.index[biological].difference(groups.labels.index).difference(groups.left_out.index)
    reasons = _rules(ledger, "sample").reindex(gone, fill_value="no observed value").astype(object)
    return replace(groups, left_out=pd.concat([groups.left_out, reasons]))


def _rules(ledger: pd.DataFrame, kind: str) -> pd.Series:
    return ledger[ledger["kind"] == kind].groupby("name")["rule"].first()


def _design(study: Study, groups: Groups, question: Question, *, adjust_batch: bool) -> Design:
    outcome, covariates = groups.labels.to_frame(), question.covariates
    design = find_design(study, outcome, question.subject, covariates, adjust_batch=adjust_batch)
    if question.subject is None and question.test in INDEPENDENT_TESTS and design.is_paired(groups.codes.to_numpy()):
        return find_design(study, outcome, False, covariates, adjust_batch=adjust_batch)  # the name rules pairs out
    return design


def _cautions(groups: Groups, design: Design, question: Question) -> list[str]:
    """The units that were found without being declared, and the samples that were left out without being asked."""
    sentences = list(design.about_repeats)
    asked = (f"{question.group} is ", "excluded by name")
    if unexpected := {sample: why for sample, why in groups.left_out.items() if not why.startswith(asked)}:
        sentences.append(f"Left out ({', '.join(dict.fromkeys(unexpected.values()))}): {listed(unexpected, 20)}.")
    return sentences


def _ignores_batches(study: Study, design: Design) -> bool:
    has_batches = study.batch is not None and study.samples.loc[design.ids, study.batch].nunique() > 1
    return has_batches and design.nuisance.batch is None
