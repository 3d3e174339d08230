"""The lists, permutation tests and intervals of `compare_methods`."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri
from sklearn.metrics import r2_score, roc_auc_score

import metabostat as ms
from benchmarks.calibration import flaws
from benchmarks.calibration.settings import N_MARKERS, Setting
from benchmarks.calibration.tables import ALPHA, Table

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


def compare(setting, study, seed, **options):
    """`compare_methods` as a user would call it, with as little resampling as the measure needs."""
    least = {"n_permutations": 0, "n_bootstraps": 0, "n_repeats": 1, "engine": "native", "n_jobs": 1}
    return ms.compare_methods(study, **{"group": "group"} | setting.options | least | options, random_state=seed)


def selections(setting, seed):
    """Each list from all the samples, as a mask over the study's features."""
    study = setting.draw(WIDE, seed)[0]
    result = compare(setting, study, seed, arms=[*SHOWN_ARMS, "vip_q", "stability"], n_folds=2)
    lists = result.selected.assign(consensus=result.markers["consensus"], passed=True)
    return {name: mask.to_numpy() for name, mask in lists.reindex(study.features.index, fill_value=False).items()}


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


def null_permutations(setting, seed):
    """Whether each p reaches 0.05 with 19 shuffles, on three folds."""
    result = compare(setting, setting.draw(NARROW, seed)[0], seed, n_permutations=19, n_folds=3)
    reached = {f"{title}*": p <= ALPHA for title, p in zip(PUBLISHED, result.summary["p"], strict=True)}
    return reached | {"all arms*": result.p <= ALPHA}


def null_validation(setting, seed):
    """The same for one model's `validate`."""
    drawn = setting.values(NARROW, seed)
    checked = ms.validate(ms.OPLSDA(), drawn.logs, drawn.sheet["group"], 3, None, 19, n_repeats=1, random_state=seed)
    return {"OPLS-DA*": checked.p <= ALPHA}


def null_other_tests(setting, seed):
    result = compare(setting, setting.draw(NARROW, seed)[0], seed, arms=["opls_pareto", "opls_uv", "lasso"])
    summary, pairs = result.summary, result.pairwise
    missed = (summary["auc_low"] > 0.5) | (summary["auc_high"] < 0.5)
    return {
        "CV-ANOVA*": (summary["p_cv_anova"] < ALPHA).any(),
        **{f"AUC missed: {name}*": missed[name] for name in summary.index},
        "AUCs differ*": (pairs.loc[pairs["measure"] == "auc", "p_holm"] < ALPHA).any(),
    }


def _predict(result, name, new):
    """An arm's predictions of new samples, from 0 to 1."""
    model = result.models[name]
    if model is None:
        return np.full(len(new), result.groups.codes.mean())
    return model.predict_proba(new).iloc[:, 1] if name == "lasso" else model.decision_function(new) + 0.5


def bias(setting, seed):
    """Each Q2 less the reported model's on new samples and, with signal, whether its interval misses the AUC there."""
    study, (new, group) = setting.draw(WIDE, seed, n_new=max(3, 400 // sum(setting.sizes)))
    new = pd.DataFrame(new, columns=study.features.index).rename(index=str)
    result, found = compare(setting, study, seed, arms=SHOWN_ARMS), {}
    folds = result.folds[0]
    training_sets = [study.subset(folds.index[folds != fold]) for fold in folds.unique() if setting.shift]
    of_folds = [compare(setting, training, seed, arms=SHOWN_ARMS, n_folds=2) for training in training_sets]
    for name, row in result.summary.iterrows():
        truth = r2_score(group, _predict(result, name, new))
        found[f"± Q2 bias: {name}"] = row["q2"] - truth
        found[f"± Q2 bias, apparent: {name}"] = row["q2_apparent"] - truth
        if of_folds:
            typical = np.mean([roc_auc_score(group, _predict(each, name, new)) for each in of_folds])
            found[f"AUC missed: {name}*"] = not row["auc_low"] <= typical <= row["auc_high"]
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
    Table("validate", null_validation, [CLEAN, UNEQUAL, Setting("skewed", (10, 30), 2.0)]),
    Table("other-tests", null_other_tests, [Setting("skewed", (10, 30))]),
    Table("bias", bias, [Setting("skewed", (10, 30)), Setting("skewed", (20, 20), shift=0.9)], 100),
    Table("roc", roc_curve, [Setting("Gaussian", (30, 30), shift=1.5), Setting("Gaussian", (60, 15), shift=1.0)]),
]
