"""The lists, permutation tests and intervals of `compare_methods`."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri
from sklearn.metrics import roc_auc_score

import metabostat as ms
from benchmarks.calibration import flaws
from benchmarks.calibration.settings import N_MARKERS, Setting
from benchmarks.calibration.tables import ALPHA, Table
from metabostat.arms.base import ArmSettings
from metabostat.arms.builtin import build_arms
from metabostat.arms.fold import Split
from metabostat.core.metrics import q2
from metabostat.design import splits
from metabostat.design.design import Design
from metabostat.resampling import metrics
from metabostat.resampling.cross_validation import cross_validate
from metabostat.resampling.permutations import Null, Shuffles, permutation_null
from metabostat.resampling.validation import summarise
from metabostat.workflows.compare.fitted import report_arm
from metabostat.workflows.compare.procedure import Testing
from metabostat.workflows.compare.setup import Question, set_up

WIDE, NARROW = 200, 40
SHOWN_ARMS = ("opls_uv", "fdr_opls_uv", "lasso")
PUBLISHED = ("OPLS, Pareto", "OPLS, UV", "FDR + OPLS, Pareto", "FDR + OPLS, UV", "LASSO")


@dataclass(frozen=True)
class Quantity:
    """A quantity that no feature follows, in the samples of another setting. It runs with that setting's groups."""

    base: flaws.Flawed

    def __str__(self):
        return f"a quantity: {self.base}"

    @property
    def options(self):
        return self.base.options | {"group": None, "outcome": "dose"}

    def draw(self, n_features, seed):
        study, rng = self.base.draw(n_features, seed)[0], np.random.default_rng([seed, 1])
        subject = pd.factorize(study.samples.get("Animal", study.samples.index))[0]
        dose = (
            study.samples["group"] + rng.lognormal(0, 0.5, len(subject))[subject] + 0.1 * rng.normal(size=len(subject))
        )
        return ms.Study(study.intensities, study.samples.assign(dose=dose), intensity_scale="raw"), None


def analysis(setting, study, seed, arms=None):
    """What `compare_methods` runs with its defaults, ready to be run in parts."""
    question, recipe = (
        Question(**{"group": "group"} | setting.options),
        ms.Recipe.for_workflow(None, "auto", "half_minimum"),
    )
    built = build_arms(arms, None, ArmSettings(question.read(study), "native", random_state=seed))
    return set_up(study, question, recipe, built, Testing(), seed)


def selections(setting, seed):
    """Each list from all the samples, as a mask over the features."""
    main = analysis(setting, setting.draw(WIDE, seed)[0], seed, [*SHOWN_ARMS, "vip_q", "stability"]).main
    found = {name: arm.run(main.screened, seed).selected[0] for name, arm in main.arms.items()}
    return found | {
        "consensus": np.all([found[name] for name in SHOWN_ARMS], axis=0),
        "passed": main.screened.passed[0],
    }


def null_lists(setting, seed):
    found = selections(setting, seed)
    return {
        "any hit: FDR then OPLS-DA*": found["fdr_opls_uv"].any(),
        "any hit: consensus*": found["consensus"].any(),
        "any hit: VIP q*": found["vip_q"].any(),
        "# stability (bound 1)": found["stability"].sum(),
        "share with VIP > 1": found["opls_uv"].sum() / found["passed"].sum(),
    }


def planted_lists(setting, seed):
    found, measured = selections(setting, seed), {}
    titles = {"vip_q": "VIP q", "opls_uv": "VIP > 1", "fdr_opls_uv": "FDR then OPLS-DA", "lasso": "LASSO"}
    for name, title in (titles | {"consensus": "consensus", "stability": "stability"}).items():
        false = found[name][N_MARKERS:].sum()
        if name == "stability":
            measured["# false features: stability (bound 1)"] = false
        else:
            measured[f"FDR: {title}*" if name == "vip_q" else f"FDR: {title}"] = false / max(found[name].sum(), 1)
        measured[f"power: {title}"] = found[name][:N_MARKERS].mean()
    return measured


def cross_validated(setup, n_folds):
    """Each arm's `Validation` on one partition."""
    data = setup.procedure.data
    partitions = splits.partitions(n_folds, None, data.strata, data.units, setup.main.seed)
    held_out = cross_validate(setup.procedure, data, partitions, select=False, n_jobs=1)
    return [summarise(data, each, Null.untested(len(held_out)), at) for at, each in enumerate(held_out)]


def null_permutations(setting, seed):
    """Whether each p reaches 0.05 with 19 shuffles, on three folds.

    It does only if no shuffle does as well, so where shuffles cannot share a batch they stop once every arm is beaten.
    """
    setup = analysis(setting, setting.draw(NARROW, seed)[0], seed)
    procedure, data = setup.shuffled_procedure, setup.procedure.data
    (folds,) = splits.partitions(3, None, data.strata, data.units, seed)
    unbeaten = np.ones(len(PUBLISHED) + 1, dtype=bool)
    for count in (2, 5, 12) if setting in FEW_SHUFFLES else (19,):
        if unbeaten.any():
            null = permutation_null(procedure, data, folds, Shuffles(count, 100 * seed + count, 20), n_jobs=1)
            unbeaten &= np.append(null.p(), null.p(adjusted=True).min()) < 1.5 / (count + 1)
    return {f"{name}*": reached for name, reached in zip([*PUBLISHED, "all arms"], unbeaten, strict=True)}


def null_other_tests(setting, seed):
    setup = analysis(setting, setting.draw(NARROW, seed)[0], seed, ["opls_pareto", "opls_uv", "lasso"])
    checked, data = cross_validated(setup, 7), setup.procedure.data
    by_fold = {position: each.by_fold for position, each in enumerate(checked)}
    pairs = metrics.compare_in_pairs(by_fold, 7, metrics.effective_sizes(data.strata, data.units))
    return {
        "CV-ANOVA*": any(each.p_cv_anova < ALPHA for each in checked),
        **{
            f"AUC missed: {name}*": not each.roc.auc_low <= 0.5 <= each.roc.auc_high
            for name, each in zip(setup.names, checked, strict=True)
        },
        "AUCs differ*": (pairs.loc[pairs["measure"] == "auc", "p_holm"] < ALPHA).any(),
    }


def _predict_new(route, rows, new, group):
    """Each arm's predictions of new samples, from these rows."""
    y = np.append(route.data.y[rows], group)
    design = Design.of_rows(pd.RangeIndex(len(y)), np.arange(len(y)))
    data = replace(
        route.data,
        X=np.vstack([route.data.X[rows], new]),
        outcome=replace(route.data.outcome, y=y, ids=None),
        design=design,
    )
    return [each.predicted[0] for each in replace(route, data=data).run(Split(design.units >= rows.sum(), y[None]))]


def bias(setting, seed):
    """Each Q2 less the reported model's on new samples and, with signal, whether its interval misses the AUC there."""
    study, (new, group) = setting.draw(WIDE, seed, n_new=max(3, 400 // sum(setting.sizes)))
    setup, found = analysis(setting, study, seed, SHOWN_ARMS), {}
    checked, route = cross_validated(setup, 7), setup.main.route
    folds = checked[0].folds[0].to_numpy()
    final = _predict_new(route, folds >= 0, new, group)
    of_folds = [_predict_new(route, folds != fold, new, group) for fold in np.unique(folds) if setting.shift]
    for k, name in enumerate(SHOWN_ARMS):
        truth, roc = q2(final[k], group[:, None], group[:, None]), checked[k].roc
        found[f"± Q2 bias: {name}"] = checked[k].q2 - truth
        found[f"± Q2 bias, apparent: {name}"] = report_arm(setup.main, name).q2_apparent - truth
        if of_folds:
            typical = np.mean([roc_auc_score(group, each[k]) for each in of_folds])
            found[f"AUC missed: {name}*"] = not roc.auc_low <= typical <= roc.auc_high
    return found


def roc_curve(setting, seed):
    """One Gaussian marker, whose true curve is known."""
    y = np.repeat([0, 1], setting.sizes)
    X = (np.random.default_rng(seed).normal(size=len(y)) + setting.shift * y)[:, None]
    curve, found = ms.validate(ms.PLSDA(1), X, y, n_permutations=0, n_repeats=1, random_state=seed).roc.curve, {}
    for position in (1, 5, 15):
        point, rate = curve.iloc[position], curve.index[position]
        truth = ndtr(setting.shift + ndtri(rate))
        found[f"± error at {rate:.0%}"] = point["true_positive_rate"] - truth
        found[f"band misses at {rate:.0%}*"] = not point["low"] <= truth <= point["high"]
    return found


CLEAN, UNEQUAL = Setting("skewed", (20, 20)), Setting("Gaussian", (10, 30), 2.0)
FEW_SHUFFLES = [flaws.CAGES, Setting("Gaussian", (20, 20), design="confounded")]
CROSSOVER = flaws.Flawed("crossover with a period effect", flaws.crossover, subject="subject", covariates=("period",))
PLANTED = [
    Setting("skewed", (20, 20), shift=1.5),
    Setting("Gaussian", (10, 30), 2.0, shift=3),
    Setting("sacurine", (81, 69), shift=0.9),
]
OUTCOMES = [
    Quantity(flaws.BATCHES),
    Quantity(flaws.Flawed("repeats, in an undeclared column", flaws.repeats_in_a_column)),
    Setting("skewed", (10, 10, 10)),
]
TABLES = [
    Table("lists", null_lists, [CLEAN, UNEQUAL, flaws.BATCHES, flaws.DILUTION]),
    Table("planted", planted_lists, PLANTED, 100),
    Table(
        "permutations",
        null_permutations,
        [UNEQUAL, flaws.BATCHES, CROSSOVER, flaws.DILUTION, flaws.REPEATS, CLEAN, *FEW_SHUFFLES],
    ),
    Table("outcomes", null_permutations, OUTCOMES),
    Table("other-tests", null_other_tests, [Setting("skewed", (10, 30))]),
    Table("bias", bias, [Setting("skewed", (10, 30)), Setting("skewed", (20, 20), shift=0.9)], 100),
    Table("roc", roc_curve, [Setting("Gaussian", (30, 30), shift=1.5), Setting("Gaussian", (60, 15), shift=1.0)]),
]
