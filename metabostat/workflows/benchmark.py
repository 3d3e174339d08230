"""Which method and preparation do best over several studies? Studies × recipes × arms, on shared splits."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from metabostat.arms.base import ArmSettings, titles_of
from metabostat.arms.builtin import Arms, arms_as_text, build_arms
from metabostat.core.arrays import Array
from metabostat.core.errors import InputError, listed
from metabostat.core.outcome import OutcomeColumns
from metabostat.core.result import Result, counted
from metabostat.core.sheet import require_column
from metabostat.core.study import Study
from metabostat.design import splits
from metabostat.preprocess import Recipe, prepare
from metabostat.preprocess.analysis import Analysis
from metabostat.resampling import metrics
from metabostat.resampling.checkpoints import Folder, checkpointed
from metabostat.resampling.engine import N_FOLDS, N_REPEATS, HeldOut, cross_validate
from metabostat.resampling.parallel import one_blas_thread, run_tasks
from metabostat.resampling.permutations import Null
from metabostat.resampling.procedure import FeatureTesting, FoldProcedure
from metabostat.resampling.validation import compare_arms, summarise
from metabostat.workflows.compare.methods import Methods, ResamplingPlan
from metabostat.workflows.shared import ALPHA

DEFAULT_ARMS = ("opls_uv", "lasso", "ridge", "blend")
_MOST_NUMBERED_GROUPS = 8
_QUESTION = ("group", "outcome", "reference", "case", "subject", "covariates")
_MEANS = (("q2", "Q²", 2), ("auc", "AUC", 3), ("c_index", "C-index", 3))


@dataclass(frozen=True, repr=False)
class Benchmark(Result):
    """Methods, each a recipe and an arm, compared over studies by `score`: the AUC, or else the primary metric.

    Attributes:
        headline: The answer, in sentences.
        table: One row per `study`, `recipe` and `arm`: the held-out `q2` and `auc` or the `c_index`, `n_selected` from
            all samples, the selection's `stability` across folds, the `seconds` of cross-validation, the `score` and
            its `rank`.
        ranks: One row per `recipe` and `arm`, the best first: its `mean_rank`, its mean `q2` and `auc`, the studies
            that it `wins`, and its `seconds` in all.
        pairwise: Every two methods within each study, compared fold by fold as in `compare_methods`.
        overall: Every two methods over the studies: the mean `difference` in score, the studies in which the first is
            `ahead` and `behind`, and the signed-rank test's `p` with Holm's `p_holm`.
        best: The (recipe, arm) that beats every other, or None if none does.
        titles: What a reader calls each arm.
        decisions: What the defaults did to each study.
        notes: What was skipped or noticed.
        settings: The arguments of the call, as plain data.
    """

    call: ClassVar[str] = "benchmark"
    cannot_repeat: ClassVar[tuple[str, ...]] = ("A benchmark has several studies. Keep your script.",)

    headline: tuple[str, ...]
    table: pd.DataFrame
    ranks: pd.DataFrame
    pairwise: pd.DataFrame
    overall: pd.DataFrame
    best: tuple[str, str] | None
    titles: dict[str, str]
    decisions: tuple[str, ...]
    notes: tuple[str, ...]
    settings: dict[str, Any]

    def leading_tables(self) -> dict[str, pd.DataFrame]:
        return {"Methods": self.ranks.dropna(axis=1, how="all")}

    def method_name(self, recipe: str, arm: str) -> str:
        """A method in words, with its recipe only if there are several."""
        return method_name(self.table, recipe, self.titles[arm])


def method_name(table: pd.DataFrame, recipe: str, arm: str) -> str:
    return arm if table["recipe"].nunique() == 1 else f"{arm} ({recipe})"


def benchmark(
    studies: Mapping[str, tuple[Study, str | OutcomeColumns | Mapping[str, object]]],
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
            quantity; or a `Survival`. In its place, a dict may give
            `group`, `outcome`, `reference`, `case`, `subject` and `covariates` as `compare_methods` takes them.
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
    recipes = {name: Recipe.for_workflow(recipe, "auto", "auto") for name, recipe in recipes.items()}
    seed = splits.recorded_seed(random_state)
    plan, contests, figures, pairs = ResamplingPlan(None, n_folds, n_repeats), {}, {}, {}
    with one_blas_thread():
        for name, given_study in studies.items():
            try:
                contests[name] = _set_up(*_question(given_study), arms, recipes, plan, seed)
            except InputError as error:
                raise InputError(f'In the study "{name}": {error}') from error
        for name, contest in contests.items():
            with checkpointed(checkpoint):
                figures[name], pairs[name] = _measure(contest, str(name), n_jobs)
    table = pd.concat(figures, names=["study"]).reset_index()
    table["rank"] = table["score"].round(10).groupby(table["study"]).rank(ascending=False)
    pairwise = pd.concat(pairs, names=["study", None]).reset_index("study").reset_index(drop=True)
    ranks = _ranks(table)
    overall = metrics.compare_over_studies(table.pivot(index="study", columns=["recipe", "arm"], values="score"))
    leader = (ranks.loc[0, "recipe"], ranks.loc[0, "arm"])
    best = leader if len(ranks) > 1 and _beats_the_rest(leader, table, pairwise, overall) else None
    # An arm's title can follow the outcome, as in OPLS-DA and OPLS.
    titles = {arm: " or ".join(dict.fromkeys(each.titles[arm] for each in contests.values())) for arm in ranks["arm"]}
    return Benchmark(
        headline=_headline(table, ranks.assign(arm=ranks["arm"].map(titles)), best),
        table=table,
        ranks=ranks,
        pairwise=_with_names(pairwise, table),
        overall=_with_names(overall, table),
        best=best,
        titles=titles,
        decisions=tuple(
            f"{name}: {line}" for name, contest in contests.items() for line in contest.methods.main.analysis.decisions
        ),
        notes=(),
        settings={
            "studies": list(map(str, studies)),
            "arms": arms_as_text(arms),
            "recipes": {name: recipe.to_dict() for name, recipe in recipes.items()},
            "n_repeats": n_repeats,
            "n_folds": n_folds,
            "random_state": seed,
        },
    )


def _question(given: object) -> tuple[Study, Mapping[str, Any]]:
    if not (isinstance(given, tuple | list) and len(given) == 2 and isinstance(given[0], Study)):
        raise InputError('give a Study and what to predict, as in (study, "group").')
    study, asked = given
    if isinstance(asked, OutcomeColumns):
        asked = {"outcome": asked}
    elif not isinstance(asked, Mapping):
        column = require_column(study.samples, asked, "outcome")[study.roles == "sample"].dropna()
        is_quantity = pd.api.types.is_numeric_dtype(column) and column.nunique() > _MOST_NUMBERED_GROUPS
        asked = {"outcome" if is_quantity else "group": asked}
    if unknown := asked.keys() - _QUESTION:
        raise InputError(f"{listed(sorted(unknown))} is not known. Use {listed(_QUESTION)}.")
    return study, asked


def _ranks(table: pd.DataFrame) -> pd.DataFrame:
    wins = table["rank"] == table.groupby("study")["rank"].transform("min")
    ranks = (
        table.assign(wins=wins)
        .groupby(["recipe", "arm"], sort=False)
        .agg(
            mean_rank=("rank", "mean"),
            **{name: (name, "mean") for name, _, _ in _MEANS if name in table},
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
    means = [
        f"{title} of {first[column]:z.{digits}f}" for column, title, digits in _MEANS if pd.notna(first.get(column))
    ]
    figures = f", with a mean held-out {' and '.join(means)}" if means else ""
    scope = f"{counted(len(ranks), 'method')} in {n_studies} {'study' if n_studies == 1 else 'studies'}"
    verb = "shares" if (ranks["mean_rank"] == first["mean_rank"]).sum() > 1 else "has"
    leads = f"Of {scope}, {name} {verb} the best mean rank ({first['mean_rank']:.2g}){figures}."
    if len(ranks) == 1:
        return (leads,)
    if best is not None:
        return leads, "It beats every other method in the paired tests."
    return leads, "The paired tests do not tell it from every other method, so the order may be chance."


@dataclass(frozen=True)
class _Contest:
    """One study, set up for every method. A method is a recipe and an arm, and `names` has its key in `methods`."""

    methods: Methods
    names: dict[tuple[str, str], str]
    titles: dict[str, str]
    partitions: list[Array]


def _set_up(
    study: Study,
    question: Mapping[str, Any],
    arms: Arms | None,
    recipes: dict[str, Recipe],
    plan: ResamplingPlan,
    seed: int,
) -> _Contest:
    """A sample that one recipe sets aside is left out of all, so that they share their splits."""
    samples = study.roles.index[study.roles == "sample"]
    kept = [prepare(study, recipe).study.intensities.index for recipe in recipes.values()]
    lost = sorted({sample for ids in kept for sample in samples.difference(ids)})
    if any(len(ids) != len(samples) - len(lost) for ids in kept):
        recipes = {
            name: replace(each, exclude_samples=[*each.exclude_samples, *lost]) for name, each in recipes.items()
        }
    analysis = Analysis.of_outcome(study, recipe=next(iter(recipes.values())), **question)
    assert analysis.outcome is not None
    built = build_arms(arms, None, ArmSettings(analysis.outcome, "native", random_state=seed))
    names = {(recipe, arm): repr((recipe, arm)) for recipe in recipes for arm in built}
    all_arms = {
        name: replace(built[arm], recipe=built[arm].recipe or recipes[recipe]) for (recipe, arm), name in names.items()
    }
    subject, covariates = question.get("subject"), question.get("covariates")
    methods = Methods.of(study, analysis, all_arms, FeatureTesting(), seed, subject, covariates)
    return _Contest(methods, names, titles_of(built), plan.partitions(methods.procedure.data, study, seed))


def _measure(contest: _Contest, label: str, n_jobs: int | None) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The figures of each method, and the paired tests of every two. Methods are labelled (recipe, arm)."""
    methods, partitions, data = contest.methods, contest.partitions, contest.methods.procedure.data
    alone = {name: replace(methods.with_arm(name).procedure, arms={name: arm}) for name, arm in methods.arms.items()}
    tasks = [(name, repeat) for name in alone for repeat in range(len(partitions))]
    timed = dict(
        zip(tasks, run_tasks(_one_repeat, (alone, partitions), tasks, n_jobs=n_jobs, label=label), strict=True)
    )
    rows, validations = {}, {}
    for method, name in contest.names.items():
        repeats, seconds = zip(*(timed[name, repeat] for repeat in range(len(partitions))), strict=True)
        checked = validations[method] = summarise(data, HeldOut.join(repeats), Null.untested(1), 0)
        own = methods.with_arm(name)
        selected = own.arms[name].run(own.screened, own.seed).selected
        rows[method] = {
            "q2": checked.q2,
            "auc": checked.auc,
            checked.metric.name: checked.score,
            "n_selected": len(own.analysis.features) if selected is None else int(selected.sum()),
            "stability": checked.stability,
            "seconds": np.median(seconds) * len(seconds),  # the first repeat may also load or compile
            "score": checked.score if np.isnan(checked.auc) else checked.auc,
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis(["recipe", "arm"]), compare_arms(validations, data)


def _one_repeat(shared: tuple[dict[str, FoldProcedure], list[Array]], task: tuple[str, int]) -> tuple[HeldOut, float]:
    procedure, folds = shared[0][task[0]], shared[1][task[1]]
    start = time.perf_counter()
    (held_out,) = cross_validate(procedure, procedure.data, [folds], select=True, n_jobs=1)
    return held_out, time.perf_counter() - start
