"""Which hits survive other preprocessing choices."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from metabostat.arms.base import Arm, ArmSettings
from metabostat.arms.builtin import build_arms
from metabostat.core.arrays import Array
from metabostat.core.study import Study, require_study
from metabostat.design.designing import Subject
from metabostat.preprocess import Recipe
from metabostat.resampling.parallel import one_blas_thread
from metabostat.resampling.procedure import Testing
from metabostat.workflows.compare.setup import Analysis, Question, set_up

_SCALINGS = ("pareto", "center", "vast", "range", "level")
BASELINE = "as reported"


@dataclass(frozen=True, repr=False)
class Sensitivity:
    """The selections under one changed choice at a time, fitted natively to all the samples.

    The lists are `battery` (q under the FDR), `opls` and `fdr_opls` (UV unless the variant is a scaling),
    `lasso`, and their `consensus`. A comparison that lacks one of those arms lacks its list.

    Attributes:
        counts: Variants × lists: how many features are selected.
        retained: Variants × lists: the share of the reported list that is still selected.
        selected: Features × (list, variant), for every feature that is ever selected.
        survival: Those features × lists: the share of the other variants that select the feature.
    """

    counts: pd.DataFrame
    retained: pd.DataFrame
    selected: pd.DataFrame
    survival: pd.DataFrame

    def __repr__(self) -> str:
        return f"Features selected under other preprocessing\n{self.counts.to_string()}"

    def _repr_html_(self) -> str:
        return str(self.counts.to_html())


def sensitivity(
    study: Study,
    group: str | None = None,
    reference: object = None,
    subject: Subject = None,
    transform: str | None = "auto",
    *,
    outcome: str | None = None,
    case: object = None,
    covariates: Sequence[str] = (),
    recipe: Recipe | None = None,
    test: str = "auto",
    fdr: float = 0.05,
    random_state: int = 0,
) -> Sensitivity:
    """Repeat the selections under each other scaling, transform, imputation and normalisation.

    The arguments are those of `compare_methods`, whose result holds the same table.

    Returns:
        How many features each list holds under each variant, and which of them survive.

    Examples:
        >>> import metabostat as ms
        >>> varied = ms.sensitivity(ms.datasets.simulate_study(n_features=60), "group")
        >>> list(varied.counts.columns)
        ['battery', 'opls', 'fdr_opls', 'lasso', 'consensus']
    """
    require_study(study)
    question = Question(group, outcome, reference, case, subject, covariates)
    recipe = Recipe.for_workflow(recipe, transform, "half_minimum", study=study)
    arms = build_arms(None, None, ArmSettings(question.first_look(study, recipe), "native", random_state=random_state))
    with one_blas_thread():
        return vary(set_up(study, question, recipe, arms, Testing(test, fdr), random_state).main)


def vary(analysis: Analysis) -> Sensitivity:
    """The sensitivity table of an analysis that has been set up."""
    arms = {arm.family: arm.native() for arm in analysis.arms.values() if arm.family}
    baseline = _lists(analysis, arms)
    found = {BASELINE: baseline}
    for scaling in _SCALINGS:
        scaled = {name: other for name, arm in arms.items() if (other := arm.with_scaling(scaling)) is not arm}
        if scaled:
            found[f"scaling: {scaling}"] = baseline | _lists(analysis, scaled)
    native = replace(analysis.testing, engine="native")
    for name, recipe, transform in _recipes(analysis):
        prepared = replace(analysis.prepared, recipe=recipe, transform=transform)
        found[name] = _lists(replace(analysis, prepared=prepared, testing=native), arms)
    tables = {name: pd.DataFrame(lists, analysis.data.names) for name, lists in found.items()}
    tables = {name: table.assign(consensus=table.all(axis=1)) for name, table in tables.items()}
    selected = pd.concat(tables, axis=1, names=["variant", "list"]).swaplevel(axis=1).loc[analysis.in_study_order]
    selected = selected[selected.any(axis=1)].rename_axis("feature")
    lists = {name: selected[name] for name in tables[BASELINE]}
    return Sensitivity(
        counts=pd.DataFrame({name: table.sum() for name, table in lists.items()}),
        retained=pd.DataFrame({name: table[table[BASELINE]].mean() for name, table in lists.items()}),
        selected=pd.concat(lists, axis=1, names=["list", "variant"]),
        survival=pd.DataFrame({name: table.drop(columns=BASELINE).mean(axis=1) for name, table in lists.items()}),
    )


def _recipes(analysis: Analysis) -> Iterator[tuple[str, Recipe, str | None]]:
    """Each recipe that differs in one step and suits the data, with the transform it comes to."""
    prepared, X = analysis.prepared, analysis.data.X
    recipe, scale = prepared.recipe, prepared.study.intensity_scale
    if scale == "raw":
        for transform in (None, "log", "glog"):
            if transform != prepared.transform and not (transform == "log" and (X <= 0).any()):
                yield f"transform: {transform or 'none'}", recipe, transform
    if np.isnan(X).any():
        other = "knn" if recipe.imputation != "knn" else "half_minimum"
        yield f"imputation: {other}", replace(recipe, imputation=other), prepared.transform
    if scale != "unknown":
        for method in (None, "pqn", "total", "median"):
            if method != recipe.normaliser:
                yield f"normalisation: {method or 'none'}", replace(recipe, normalisation=method), prepared.transform


def _lists(analysis: Analysis, arms: dict[str, Arm]) -> dict[str, Array]:
    """A mask of the features for the battery, and for each arm that shows a selection."""
    lists = {"battery": analysis.screened.hits[0]}
    for name, arm in arms.items():
        if (selected := arm.run(analysis.screened, analysis.seed).selected) is not None:
            lists[name] = selected[0]
    return lists
