"""How large must the next study be?"""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import ClassVar

import pandas as pd

from metabostat.core.errors import InputError, check_fdr, check_share
from metabostat.core.groups import find_groups
from metabostat.core.outcome import Classes
from metabostat.core.sheet import as_names
from metabostat.core.study import Study, require_study
from metabostat.design import splits
from metabostat.design.design import Design
from metabostat.design.designing import Subject
from metabostat.design.null_scheme import permutation_p
from metabostat.featurewise.pilot import measure_pilot
from metabostat.featurewise.power import AveragePower, EffectMixture
from metabostat.preprocess import Recipe, prepare
from metabostat.resampling.parallel import one_blas_thread
from metabostat.workflows.shared import ALPHA, StudyResult, cautions, contrast_settings, replicated_analysis

FEWEST = 3
MOST = 5000
N_SHUFFLES = 199
ASSUMED_SHARE = 0.05
_ASSUMED_EFFECTS = (0.3, 0.5, 0.8, 1.2)
_SIZES = (3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 30, 40, 50, 60, 80, 100, 150, 200, 300, 500, 750, 1000, 2000, MOST)


@dataclass(frozen=True, repr=False, eq=False)
class Plan(StudyResult):
    """Power against the size of a study.

    Attributes:
        n_per_group: The subjects in each group, or the pairs, that reach the power asked for. None if the pilot shows
            no effect to plan on, or if 5000 are too few.
        curve: For each `n_per_group`: the `power`, its likely range from `low` to `high`, and the expected
            number of `true_hits`. If the pilot shows no effect, it is for the assumed effect of 0.5 SD.
        effects: Each feature's `observed` difference (case less reference, in SDs), and the `expected` true one.
        assumed: The `n_per_group` that would be needed if 5% of the features had each of a few effects.
        n_changed: The number of features that the plan takes to have an effect of at least `min_effect`.
        p: Of the pilot against no effect in any feature.
        unit: What `n_per_group` counts.
    """

    call: ClassVar[str] = "plan_study"

    n_per_group: int | None
    curve: pd.DataFrame
    effects: pd.DataFrame
    assumed: pd.DataFrame
    n_changed: float
    p: float
    unit: str

    @property
    def evidence(self) -> bool:
        """Whether the pilot shows any effect."""
        return self.p <= ALPHA

    def leading_tables(self) -> dict[str, pd.DataFrame]:
        if not self.evidence:
            return {f"If {ASSUMED_SHARE:.0%} of the features had this effect, in SDs": self.assumed}
        end = len(self.curve) if self.n_per_group is None else self.curve.index.get_loc(self.n_per_group) + 3
        return {"Power against size": self.curve.iloc[max(end - 7, 0) : end]}


def plan_study(
    study: Study,
    group: str,
    power: float = 0.8,
    fdr: float = 0.05,
    *,
    reference: object = None,
    case: object = None,
    subject: Subject = None,
    covariates: str | Sequence[str] | None = (),
    min_effect: float = 0.4,
    recipe: Recipe | None = None,
    random_state: int | None = 0,
) -> Plan:
    """Find how many subjects a study like this pilot needs, with its effects shrunk for the winner's curse.

    Args:
        group: The sample-sheet column that holds the groups.
        power: The share of the features that truly differ which the study should find.
        fdr: The false discovery rate at which it will test them.
        reference: The group that effects are measured from. Left out, the first in sorted order.
        case: With `reference`, picks two groups out of several.
        subject: The column that names subjects. Left out, evident repeats are found; False means none.
        covariates: Columns that the next study will adjust for too.
        min_effect: The smallest difference that counts towards the power, in SDs.
        recipe: The preprocessing.
        random_state: The seed of the shuffles and the bootstrap. None draws one, which the result records.

    Returns:
        A plan, with `n_per_group`, the `curve` of power against size, and each feature's shrunk `effects`.

    Examples:
        >>> import metabostat as ms
        >>> plan = ms.plan_study(ms.datasets.simulate_study(15, 15, n_features=100, n_markers=20), "group")
        >>> bool(plan.curve.loc[plan.n_per_group, "power"] >= 0.8)
        True
    """
    require_study(study)
    check_share("power", power, 0.8)
    check_fdr(fdr)
    if not (isinstance(min_effect, Real) and 0 <= min_effect <= 5):
        raise InputError(f"min_effect must be a number of SDs from 0 to 5, such as 0.5; got {min_effect!r}.")
    seed = splits.recorded_seed(random_state)
    recipe, covariates = Recipe.for_workflow(recipe, "auto", "half_minimum", study=study), as_names(covariates)
    with one_blas_thread():
        prepared = prepare(study, recipe)
        outcome = Classes.of_groups(prepared.study, find_groups(prepared.study, group, reference, case))
        analysis = replicated_analysis(prepared, outcome, subject, covariates)
        design, rng = analysis.design, splits.generator(seed, "shuffles")
        paired = design.is_paired(outcome.codes)
        tests, pilot = measure_pilot(analysis, outcome, fdr, N_SHUFFLES, rng)
        mixture = EffectMixture(pilot, min_effect)
        p = float(permutation_p(*mixture.evidence()))
        what_if = {each: AveragePower.assuming(each, ASSUMED_SHARE, fdr, paired=paired) for each in _ASSUMED_EFFECTS}
        forecast = AveragePower.of_pilot(mixture, fdr, rng, paired=paired) if p <= ALPHA else what_if[0.5]
        n = forecast.size_for(power, FEWEST, MOST)
        sizes = sorted({size for size in _SIZES if size <= 4 * (n or MOST)} | {n or MOST})
        rows = [forecast.at(size) for size in sizes]
        needed = [each.size_for(power, FEWEST, MOST) for each in what_if.values()]
    curve = pd.DataFrame(rows, pd.Index(sizes, name="n_per_group"), ["power", "low", "high"])
    n_changed = mixture.n_changed
    curve["true_hits"] = curve["power"] * (n_changed if p <= ALPHA else ASSUMED_SHARE * len(tests))
    table = pd.DataFrame({"observed": pilot.t * pilot.se, "expected": mixture.posterior_means()}, tests.index)
    settings = {
        "group": group,
        "power": power,
        "fdr": fdr,
        **contrast_settings(outcome.groups, reference, case),
        "subject": subject,
        "covariates": covariates,
        "min_effect": min_effect,
        "recipe": recipe.to_dict(),
        "random_state": seed,
    }
    unit = _unit(design, paired=paired)
    answer = (
        (*_size_answer(power, fdr, n, curve, unit), *_effects_answer(min_effect, table, n_changed))
        if p <= ALPHA
        else _no_answer(power, p, n, unit)
    )
    return Plan(
        n_per_group=n if p <= ALPHA else None,
        curve=curve,
        effects=table.sort_values("observed", key=abs, ascending=False, kind="stable").rename_axis("feature"),
        assumed=pd.DataFrame({"n_per_group": needed}, pd.Index(_ASSUMED_EFFECTS, name="effect")),
        n_changed=n_changed,
        p=p,
        unit=unit,
        study=study,
        analysis=analysis,
        headline=(*answer, *cautions(analysis, tests)),
        decisions=analysis.decisions,
        notes=prepared.notes,
        settings=settings,
    )


def _unit(design: Design, *, paired: bool) -> str:
    if paired:
        return "subjects measured in both groups"
    if design.cluster_labels is not None:
        return f'values of "{design.cluster_labels.name}" per group, each with as many subjects as in the pilot'
    return "subjects per group" if design.subject_labels is None else "subjects per group, measured as in the pilot"


def _size_answer(power: float, fdr: float, n: int | None, curve: pd.DataFrame, unit: str) -> list[str]:
    goal = f"find {100 * power:g}% of the features that differ, at an FDR of {100 * fdr:g}%"
    if n is None:
        sentences = [f"Even {MOST} {unit} would not {goal}. Lower the power, or raise min_effect."]
    else:
        sentences = [
            f"To {goal}, a study needs {n} {unit}.",
            f"By the pilot, its power may be {curve.loc[n, 'low']:.0%} to {curve.loc[n, 'high']:.0%}, or beyond.",
        ]
        safer = curve.index[curve["low"] >= power]
        if len(safer) and safer[0] > n:
            sentences[-1] += f" With {safer[0]}, all of that range reaches the goal."
    return sentences


def _effects_answer(min_effect: float, effects: pd.DataFrame, n_changed: float) -> list[str]:
    sentences = []
    if n_changed < 0.5:
        sentences.append("The pilot's own effects are likely smaller than min_effect; lower it to plan for them.")
    largest = effects.abs().loc[effects["observed"].abs().idxmax()]
    return [
        *sentences,
        f"The plan is for {n_changed:.0f} of the {len(effects)} features to differ by at least {min_effect:g} SD. "
        f"The pilot's largest effect, {largest['observed']:.2f} SD, is expected to be {largest['expected']:.2f}.",
    ]


def _no_answer(power: float, p: float, n: int | None, unit: str) -> list[str]:
    return [
        f"The pilot shows no evidence of any effect (p = {p:.2g}), so it cannot size a study.",
        f"Plan on the smallest effect that would matter: if {ASSUMED_SHARE:.0%} of the features differed by 0.5 SD, "
        f"finding {100 * power:g}% of them would take {n or f'over {MOST}'} {unit}.",
    ]
