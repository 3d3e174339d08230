"""`benchmark`: studies × recipes × arms on shared splits."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import pandas as pd

from metabostat.arms.builtin import Arms
from metabostat.core.errors import InputError, check_count, listed
from metabostat.core.result import counted
from metabostat.core.sheet import require_column
from metabostat.core.study import Study
from metabostat.design import splits
from metabostat.preprocess import Recipe
from metabostat.resampling import metrics
from metabostat.resampling.checkpoints import Folder, checkpointed
from metabostat.resampling.cross_validation import N_FOLDS, N_REPEATS
from metabostat.resampling.parallel import one_blas_thread
from metabostat.workflows.benchmark.measuring import enter, measure
from metabostat.workflows.benchmark.result import Benchmark, method_name
from metabostat.workflows.compare import recording
from metabostat.workflows.compare.resampled import Plan
from metabostat.workflows.compare.setup import Question
from metabostat.workflows.compare.tables import ALPHA

DEFAULT_ARMS = ("opls_uv", "lasso", "ridge", "blend")
_MOST_NUMBERED_GROUPS = 8


def benchmark(
    studies: Mapping[str, tuple[Study, str | Mapping[str, Any]]],
    arms: Arms = DEFAULT_ARMS,
    recipes: Mapping[str, Recipe] | None = None,
    n_repeats: int = N_REPEATS,
    n_jobs: int | None = None,
    *,
    n_folds: int = N_FOLDS,
    random_state: int | None = 0,
    checkpoint: Folder | None = None,
) -> Benchmark:
    """Cross-validate every arm under every recipe in every study, and rank them.

    Within a study all of them get the same splits, which are those of `compare_methods`.

    Args:
        studies: {name: (study, column)}, where the column holds groups or, with over eight different numbers, a
            quantity. In its place, a dict may give `group`, `outcome`, `reference`, `case`, `subject` and
            `covariates` as `compare_methods` takes them.
        arms: The methods, as `compare_methods` takes them. An arm with a recipe of its own keeps it.
        recipes: {name: recipe}. Left out, the default one.
        n_repeats: Repeats of the cross-validation.
        n_jobs: Workers for a long job; left out, every core. It changes no result but the seconds.
        n_folds: Outer folds. Small groups get fewer.
        random_state: The seed. None draws one, which the result records.
        checkpoint: A folder for finished work. The same call with the same folder carries on where it stopped.

    Returns:
        A table with one row per study, recipe and arm, with mean ranks and paired tests.

    Examples:
        >>> import metabostat as ms
        >>> studies = {"urine": (ms.datasets.simulate_study(n_features=60), "group")}
        >>> ms.benchmark(studies, ["opls_uv", "ridge"], n_repeats=1).table[["study", "recipe", "arm"]]
           study   recipe      arm
        0  urine  default  opls_uv
        1  urine  default    ridge
    """
    recipes = {"default": Recipe()} if recipes is None else recipes
    for name, given in {"studies": studies, "recipes": recipes}.items():
        if not isinstance(given, Mapping) or not given:
            raise InputError(
                f'{name} must be a dict of names, as in {{"urine": (study, "group")}} or {{"pqn": recipe}}.'
            )
    recipes = {name: Recipe.for_workflow(recipe, "auto", "half_minimum") for name, recipe in recipes.items()}
    seed = splits.fixed_seed(None, "seed") if random_state is None else random_state
    check_count("random_state", seed)
    plan, entries, figures, pairs = Plan(None, n_folds, n_repeats), {}, {}, {}
    with one_blas_thread():
        for name, given_study in studies.items():
            try:
                entries[name] = enter(*_question(given_study), arms, recipes, plan, seed)
            except InputError as error:
                raise InputError(f'In the study "{name}": {error}') from error
        for name, entry in entries.items():
            with checkpointed(checkpoint):
                figures[name], pairs[name] = measure(entry, str(name), n_jobs)
    table = pd.concat(figures, names=["study"]).reset_index()
    table["score"] = table["auc"].fillna(table["q2"])
    table["rank"] = table["score"].round(10).groupby(table["study"]).rank(ascending=False)
    pairwise = pd.concat(pairs, names=["study", None]).reset_index("study").reset_index(drop=True)
    ranks = _ranks(table)
    overall = metrics.compare_over_studies(table.pivot(index="study", columns=["recipe", "arm"], values="score"))
    leader = (ranks.loc[0, "recipe"], ranks.loc[0, "arm"])
    best = leader if len(ranks) > 1 and _beats_the_rest(leader, table, pairwise, overall) else None
    return Benchmark(
        headline=_headline(table, ranks, best),
        table=table,
        ranks=ranks,
        pairwise=_with_names(pairwise, table),
        overall=_with_names(overall, table),
        best=best,
        decisions=tuple(
            f"{name}: {line}" for name, entry in entries.items() for line in entry.setup.main.design.decisions
        ),
        notes=(),
        settings={
            "studies": list(map(str, studies)),
            "arms": recording.arms_as_text(arms),
            "recipes": {name: recipe.to_dict() for name, recipe in recipes.items()},
            "n_repeats": n_repeats,
            "n_folds": n_folds,
            "random_state": seed,
        },
    )


def _question(given: object) -> tuple[Study, Question]:
    if not (isinstance(given, tuple | list) and len(given) == 2 and isinstance(given[0], Study)):
        raise InputError('give a Study and what to predict, as in (study, "group").')
    study, asked = given
    if not isinstance(asked, Mapping):
        column = require_column(study.samples, asked, "outcome")[study.roles == "sample"].dropna()
        is_quantity = pd.api.types.is_numeric_dtype(column) and column.nunique() > _MOST_NUMBERED_GROUPS
        asked = {"outcome" if is_quantity else "group": asked}
    known = [field.name for field in fields(Question)]
    if unknown := asked.keys() - known:
        raise InputError(f"{listed(sorted(unknown))} is not known. Use {listed(known)}.")
    return study, Question(**asked)


def _ranks(table: pd.DataFrame) -> pd.DataFrame:
    wins = table["rank"] == table.groupby("study")["rank"].transform("min")
    ranks = (
        table.assign(wins=wins)
        .groupby(["recipe", "arm"], sort=False)
        .agg(
            mean_rank=("rank", "mean"),
            q2=("q2", "mean"),
            auc=("auc", "mean"),
            wins=("wins", "sum"),
            seconds=("seconds", "sum"),
        )
    )
    return ranks.sort_values(["mean_rank", "q2"], ascending=[True, False], kind="stable").reset_index()


def _beats_the_rest(
    leader: tuple[str, str], table: pd.DataFrame, pairwise: pd.DataFrame, overall: pd.DataFrame
) -> bool:
    """Whether it beats each rival: over the studies, or else within every one of them."""
    by_auc = table.groupby("study")["auc"].count() > 0
    on_score = pairwise[(pairwise["measure"] == "auc") == pairwise["study"].map(by_auc)]

    def wins(pairs: pd.DataFrame) -> pd.Series:
        is_first, is_second = (pairs[side].map(lambda method: method == leader) for side in ("arm", "against"))
        won = (pairs["p_holm"] <= ALPHA) & ((pairs["difference"] > 0) == is_first)
        rival = pairs["against"].where(is_first, pairs["arm"])
        return won[is_first | is_second].groupby(rival).all()

    return bool((wins(overall) | wins(on_score)).all())


def _with_names(pairs: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    return pairs.assign(**{side: [method_name(table, *each) for each in pairs[side]] for side in ("arm", "against")})


def _headline(table: pd.DataFrame, ranks: pd.DataFrame, best: tuple[str, str] | None) -> tuple[str, ...]:
    first, n_studies = ranks.iloc[0], table["study"].nunique()
    name = method_name(table, first["recipe"], first["arm"])
    figures = f"a mean held-out Q² of {first['q2']:z.2f}"
    if pd.notna(first["auc"]):
        figures += f" and AUC of {first['auc']:.3f}"
    scope = f"{counted(len(ranks), 'method')} in {n_studies} {'study' if n_studies == 1 else 'studies'}"
    verb = "shares" if (ranks["mean_rank"] == first["mean_rank"]).sum() > 1 else "has"
    leads = f"Of {scope}, {name} {verb} the best mean rank ({first['mean_rank']:.2g}), with {figures}."
    if len(ranks) == 1:
        return (leads,)
    if best is not None:
        return leads, "It beats every other method in the paired tests."
    return leads, "The paired tests do not tell it from every other method, so the order may be chance."
