"""Which hits survive other preprocessing choices."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from sklearn.base import clone

from metabostat.arms.builtin import CONSENSUS_OF, build_arms
from metabostat.arms.learners import learner_for
from metabostat.core.study import Study
from metabostat.preprocess import Recipe
from metabostat.resampling.parallel import one_blas_thread
from metabostat.workflows.compare.setup import Question, Setup, set_up, with_recipe

_SCALINGS = ("pareto", "center", "vast", "range", "level")
BASELINE = "as reported"


@dataclass(frozen=True, repr=False)
class Sensitivity:
    """The selections under one changed choice at a time, fitted natively to all the samples.

    The lists are `battery` (q under the FDR), `opls` and `fdr_opls` (UV unless the variant is a scaling),
    `lasso`, and their `consensus`.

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
    group: str,
    reference: object = None,
    subject: str | None = None,
    transform: str | None = "auto",
    *,
    case: object = None,
    covariates: Sequence[str] = (),
    recipe: Recipe | None = None,
    test: str = "auto",
    fdr: float = 0.05,
    random_state: int = 0,
) -> Sensitivity:
    """Repeat the selections under each other scaling, transform, imputation and normalisation.

    The arguments are those of `compare_methods`, whose result holds the same table.
    """
    question = Question(group, reference, case, subject, covariates, test, fdr)
    recipe, arms = (
        Recipe.for_workflow(recipe, transform, "half_minimum"),
        build_arms((), "native", None, None, random_state),
    )
    with one_blas_thread():
        return vary(set_up(study, question, recipe, arms, "native", random_state))


def vary(setup: Setup) -> Sensitivity:
    """The sensitivity table of an analysis that has been set up."""
    baseline = _select(setup, "uv")
    found = {BASELINE: baseline}
    for scaling in _SCALINGS:
        found[f"scaling: {scaling}"] = _select(setup, scaling, baseline["lasso"])
    for name, recipe, transform in _recipes(setup):
        found[name] = _select(with_recipe(setup, recipe, transform), "uv")
    selected = pd.concat(found, axis=1, names=["variant", "list"]).swaplevel(axis=1).loc[setup.in_study_order]
    selected = selected[selected.any(axis=1)].rename_axis("feature")
    lists = {name: selected[name] for name in baseline.columns}
    return Sensitivity(
        counts=pd.DataFrame({name: table.sum() for name, table in lists.items()}),
        retained=pd.DataFrame({name: table[table[BASELINE]].mean() for name, table in lists.items()}),
        selected=pd.concat(lists, axis=1, names=["list", "variant"]),
        survival=pd.DataFrame({name: table.drop(columns=BASELINE).mean(axis=1) for name, table in lists.items()}),
    )


def _recipes(setup: Setup) -> Iterator[tuple[str, Recipe, str | None]]:
    """Each recipe that differs in one step and suits the data, with the transform it comes to."""
    prepared, X = setup.procedure.prepared, setup.procedure.data.X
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


def _select(setup: Setup, scaling: str, lasso: pd.Series | None = None) -> pd.DataFrame:
    procedure, screened = setup.procedure, setup.screened
    table = pd.DataFrame({"battery": screened.q[0] < procedure.fdr}, procedure.data.names)
    for name, arm_name in zip(("opls", "fdr_opls", "lasso"), CONSENSUS_OF, strict=True):
        arm = procedure.arms[arm_name]
        if name == "lasso" and lasso is not None:  # it always standardises
            table[name] = lasso
            continue
        model = clone(arm.model).set_params(engine="native", **({} if name == "lasso" else {"scaling": scaling}))
        if getattr(model, "criterion", None) == "optl1":
            model.set_params(criterion="cv")
        outcome = learner_for(model, procedure.data, procedure.seed).fit(
            screened.fold, procedure.features_for(arm, screened)
        )
        assert outcome.selected is not None
        table[name] = outcome.selected[0]
    return table.assign(consensus=table[["opls", "fdr_opls", "lasso"]].all(axis=1))
