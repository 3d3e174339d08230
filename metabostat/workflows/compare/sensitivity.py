"""Which hits survive other preprocessing choices."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from metabostat.arms.base import Arm, ArmSettings
from metabostat.arms.builtin import build_arms
from metabostat.core.arrays import Array
from metabostat.core.outcome import OutcomeColumns
from metabostat.core.study import Study, require_study
from metabostat.design.designing import Subject
from metabostat.preprocess import Prepared, Recipe
from metabostat.preprocess.analysis import Analysis
from metabostat.resampling.parallel import one_blas_thread
from metabostat.resampling.procedure import FeatureTesting
from metabostat.workflows.compare.methods import RecipeArms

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
    outcome: str | OutcomeColumns | None = None,
    case: object = None,
    covariates: str | Sequence[str] | None = (),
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
    testing = FeatureTesting(test, fdr)
    recipe = Recipe.for_workflow(recipe, transform, "auto", study=study)
    with one_blas_thread():
        analysis = Analysis.of_outcome(
            study,
            group=group,
            outcome=outcome,
            reference=reference,
            case=case,
            subject=subject,
            covariates=covariates,
            recipe=recipe,
        )
        assert analysis.outcome is not None
        arms = build_arms(None, None, ArmSettings(analysis.outcome, "native", random_state=random_state))
        return sensitivity_table(RecipeArms(analysis, arms, testing, random_state))


def sensitivity_table(reported: RecipeArms) -> Sensitivity:
    """The selections of the voting arms as reported, and under each other choice."""
    analysis, arms = reported.analysis, {arm.family: arm.native() for arm in reported.arms.values() if arm.family}
    baseline = _lists(reported, arms)
    found = {BASELINE: baseline}
    for scaling in _SCALINGS:
        scaled = {name: other for name, arm in arms.items() if (other := arm.with_scaling(scaling)) is not arm}
        if scaled:
            found[f"scaling: {scaling}"] = baseline | _lists(reported, scaled)
    native = replace(reported.testing, engine="native")
    for name, prepared in _other_preparations(analysis):
        found[name] = _lists(replace(reported, analysis=replace(analysis, prepared=prepared), testing=native), arms)
    tables = {name: pd.DataFrame(lists, analysis.measured.columns) for name, lists in found.items()}
    tables = {name: table.assign(consensus=table.all(axis=1)) for name, table in tables.items()}
    selected = pd.concat(tables, axis=1, names=["variant", "list"]).swaplevel(axis=1).loc[analysis.features]
    selected = selected[selected.any(axis=1)].rename_axis("feature")
    lists = {name: selected[name] for name in tables[BASELINE]}
    return Sensitivity(
        counts=pd.DataFrame({name: table.sum() for name, table in lists.items()}),
        retained=pd.DataFrame({name: table[table[BASELINE]].mean() for name, table in lists.items()}),
        selected=pd.concat(lists, axis=1, names=["list", "variant"]),
        survival=pd.DataFrame({name: table.drop(columns=BASELINE).mean(axis=1) for name, table in lists.items()}),
    )


def _other_preparations(analysis: Analysis) -> Iterator[tuple[str, Prepared]]:
    """Each preparation that differs in one step and suits the data."""
    prepared, X = analysis.prepared, analysis.measured.to_numpy()
    recipe, scale = prepared.recipe, prepared.study.intensity_scale
    if scale == "raw":
        for transform in (None, "log", "glog"):
            if transform != prepared.transform and not (transform == "log" and (X <= 0).any()):
                yield f"transform: {transform or 'none'}", replace(prepared, transform=transform)
    if np.isnan(X).any():
        other = "knn" if recipe.imputation != "knn" else "half_minimum"
        yield f"imputation: {other}", replace(prepared, recipe=replace(recipe, imputation=other))
    if scale != "unknown":
        used = {block.normaliser for block in analysis.steps.blocks}
        for method in (None, "pqn", "total", "median"):
            if used != {method}:
                varied = replace(prepared, recipe=replace(recipe, normalisation=method), diluted=())
                yield f"normalisation: {method or 'none'}", varied


def _lists(variant: RecipeArms, arms: dict[str, Arm]) -> dict[str, Array]:
    """A mask of the hits, and of the features of each arm that shows a selection."""
    lists = {"battery": variant.screened.hits[0]}
    for name, arm in arms.items():
        if (selected := arm.run(variant.screened, variant.seed).selected) is not None:
            lists[name] = selected[0]
    return lists
