"""How well a fixed score diagnoses a new cohort, with 95% intervals that count each subject once."""

import warnings
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import betaincinv, expit, logit, stdtrit
from scipy.stats import rankdata

from metabostat.core.arrays import Array
from metabostat.resampling.roc import Z_95, auc_variance, score_interval

_THRESHOLDS = np.arange(1, 100) / 100
_MOST_BINS = 10
_LEAST_PER_BIN = 10


class Estimate(NamedTuple):
    estimate: float
    low: float = np.nan
    high: float = np.nan


UNKNOWN = Estimate(np.nan)


def table_of(measures: dict[str, Estimate]) -> pd.DataFrame:
    """A row for each measure."""
    return pd.DataFrame(list(measures.values()), pd.Index(list(measures), name="measure"), dtype=float)


@dataclass(frozen=True)
class ValidationCohort:
    """Each sample's true group, and its unit: a code (0, 1, ...) shared by samples that are not independent."""

    is_case: Array
    units: Array

    def measures(
        self, score: Array, called: Array, clinical: Array | None, batches: Array, prevalence: float | None
    ) -> pd.DataFrame:
        """Discrimination, accuracy and calibration. `clinical` is the score of any clinical columns alone."""
        rows = {"auc": self.auc(score), "auc_delong": self.auc_delong(score)}
        rows |= self.accuracy(called, prevalence) | self.calibration(score)
        if clinical is not None:
            rows |= {"auc_clinical": self.auc(clinical), "auc_added": self.auc_gain(score, clinical)}
        if np.ptp(batches):
            rows["auc_within_batches"] = Estimate(self.auc_within(score, batches))
        return table_of(rows)

    def confusion(self, called: Array) -> Array:
        """True groups × calls."""
        return np.bincount(2 * self.is_case + called, minlength=4).reshape(2, 2)

    def _placements(self, score: Array) -> Array:
        """Placement values (DeLong et al. 1988): the share of the other group that each is rightly ranked against."""
        below, case = rankdata(score), self.is_case
        below[case] -= rankdata(score[case])
        below[~case] -= rankdata(score[~case])
        return np.where(case, below / (~case).sum(), 1 - below / case.sum())

    def _auc_and_se(self, placements: Array) -> tuple[float, float]:
        """Obuchowski's (1997) variance for clustered samples, which without clusters is DeLong's."""
        mean, n_units = float(placements[self.is_case].mean()), self.units.max() + 1
        sums, variance = [], 0.0
        for rows in (self.is_case, ~self.is_case):
            sums.append(np.bincount(self.units[rows], placements[rows] - mean, n_units) / rows.sum())
            n_own = len(np.unique(self.units[rows]))
            variance += n_own / (n_own - 1) * (sums[-1] @ sums[-1])
        variance += 2 * n_units / (n_units - 1) * (sums[0] @ sums[1])
        return mean, float(np.sqrt(max(variance, 0)))

    @property
    def sizes(self) -> tuple[int, int]:
        """The units among the cases, and among the controls."""
        return len(np.unique(self.units[self.is_case])), len(np.unique(self.units[~self.is_case]))

    @property
    def _student_quantile(self) -> float:
        """Student's for the smaller group, from which most of a variance is estimated."""
        return float(stdtrit(min(self.sizes) - 1, 0.975))

    def auc_delong(self, score: Array) -> Estimate:
        """With DeLong's interval, as pROC gives it. It is too short in small cohorts and near 1."""
        auc, error = self._auc_and_se(self._placements(score))
        n_units = len(np.unique(self.units))  # with repeats the variance is estimated from the subjects
        margin = error * (Z_95 if n_units == len(self.units) else float(stdtrit(max(n_units - 1, 1), 0.975)))
        return Estimate(auc, max(auc - margin, 0.0), min(auc + margin, 1.0))

    def auc(self, score: Array) -> Estimate:
        """With Newcombe's score interval, which keeps its width where the groups do not overlap.

        It assumes groups of equal spread. So it is widened where the smaller group's scores are the more spread, or
        where DeLong's variance, with Student's quantile for that group, gives more.
        """
        (auc, error), (m, n) = self._auc_and_se(self._placements(score)), self.sizes
        spreads = np.array([score[self.is_case].var(), score[~self.is_case].var()]) + 1e-300
        inflation = max(float(np.average([n, m], weights=spreads)) / ((m + n) / 2), 1.0)
        if 0 < auc < 1:
            delong = (self._student_quantile * error / Z_95) ** 2
            inflation = max(inflation, delong / float(auc_variance(np.asarray(auc), m, n)))
        return Estimate(auc, *score_interval(auc, m, n, inflation, continuity=0.5 / (m * n)))

    def auc_gain(self, score: Array, against: Array) -> Estimate:
        """The difference of two scores' AUCs. Their intervals and DeLong's correlation give its own (Zou 2008)."""
        first, second = self._placements(score), self._placements(against)
        errors = [self._auc_and_se(each)[1] for each in (first, second, first - second)]
        product = errors[0] * errors[1]
        correlation = (errors[0] ** 2 + errors[1] ** 2 - errors[2] ** 2) / (2 * product) if product > 1e-12 else 0.0
        own, other = self.auc(score), self.auc(against)
        ours, theirs = np.abs(np.array(own[1:]) - own.estimate), np.abs(np.array(other[:0:-1]) - other.estimate)
        below, above = np.sqrt(np.maximum(ours**2 + theirs**2 - 2 * correlation * ours * theirs, 0)).tolist()
        gain = own.estimate - other.estimate
        return Estimate(gain, gain - below, gain + above)

    def auc_within(self, score: Array, batches: Array) -> float:
        """The AUC over the pairs that share a batch; NaN if there is none."""
        right = total = 0.0
        for batch in np.unique(batches):
            rows = batches == batch
            case = self.is_case[rows]
            if pairs := case.sum() * (~case).sum():
                right += pairs * ValidationCohort(case, self.units[rows])._placements(score[rows])[case].mean()
                total += pairs
        return right / total if total else np.nan

    def proportion(self, hits: Array, among: Array) -> Estimate:
        """A proportion with Clopper and Pearson's exact interval. Repeats count as if they always agreed.

        How well they do agree cannot be told from a few subjects, least of all if some have many more than others.
        """
        if not among.any():
            return UNKNOWN
        share, sizes = float(hits[among].mean()), np.bincount(self.units[among])
        n_effective = float(sizes.sum() ** 2 / (sizes @ sizes))
        right, wrong = share * n_effective, (1 - share) * n_effective
        low = float(betaincinv(right, wrong + 1, 0.025)) if right else 0.0
        high = float(betaincinv(right + 1, wrong, 0.975)) if wrong else 1.0
        return Estimate(share, low, high)

    def accuracy(self, called: Array, prevalence: float | None) -> dict[str, Estimate]:
        """Sensitivity, specificity, and the predictive values in this cohort or at a given prevalence."""
        right = called == self.is_case
        sensitivity, specificity = self.proportion(right, self.is_case), self.proportion(right, ~self.is_case)
        if prevalence is None:
            ppv, npv = self.proportion(right, called), self.proportion(right, ~called)
        else:
            ppv = _predictive_value(sensitivity, specificity, prevalence)
            npv = _predictive_value(specificity, sensitivity, 1 - prevalence)
        return {"sensitivity": sensitivity, "specificity": specificity, "ppv": ppv, "npv": npv}

    def calibration(self, log_odds: Array) -> dict[str, Estimate]:
        """The slope of the true log odds on the stated ones, and the intercept when that slope is held at 1."""
        cases, controls, ones = log_odds[self.is_case], log_odds[~self.is_case], np.ones((len(log_odds), 1))
        overlap = cases.min() < controls.max() and controls.min() < cases.max()
        slope = self._logistic_coefficient(np.column_stack([ones, log_odds]), None) if overlap else UNKNOWN
        return {"calibration_slope": slope, "calibration_intercept": self._logistic_coefficient(ones, log_odds)}

    def _logistic_coefficient(self, design: Array, offset: Array | None) -> Estimate:
        from statsmodels.genmod.families import Binomial
        from statsmodels.genmod.generalized_linear_model import GLM

        start = None if offset is None else [-np.median(offset)]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of probabilities near 0 or 1, which show as a wide interval
            fit = GLM(self.is_case.astype(float), design, Binomial(), offset).fit(start)
            margin = Z_95 * float(fit.bse[-1])
        if not fit.converged:
            return UNKNOWN
        # The model's own error is too small with repeats, and where the true log odds bend.
        margin = max(margin, self._student_quantile * self._jackknife_error(design, fit.fittedvalues))
        value = float(fit.params[-1])
        return Estimate(value, value - margin, value + margin)

    def _jackknife_error(self, design: Array, fitted: Array) -> float:
        """Mancl and DeRouen's (2001) error of the last term, from one Newton step without each unit."""
        n_units, size = self.units.max() + 1, design.shape[1]
        scores, information = np.zeros((n_units, size)), np.zeros((n_units, size, size))
        np.add.at(scores, self.units, design * (self.is_case - fitted)[:, None])
        np.add.at(information, self.units, np.einsum("i,ij,ik->ijk", fitted * (1 - fitted), design, design))
        steps = np.linalg.pinv(information.sum(axis=0) - information) @ scores[:, :, None]
        return float(np.linalg.norm(steps[:, -1]))

    def calibration_table(self, probability: Array) -> pd.DataFrame:
        """The share of cases in groups of equal size, from the lowest stated probabilities to the highest."""
        n_bins = int(np.clip(len(probability) // _LEAST_PER_BIN, 2, _MOST_BINS))
        bins = (rankdata(probability, "min") - 1) * n_bins // len(probability)
        members = [bins == number for number in np.unique(bins)]
        rows = [(each.sum(), probability[each].mean(), *self.proportion(self.is_case, each)) for each in members]
        return pd.DataFrame(rows, columns=["n", "predicted", "observed", "low", "high"])

    def roc(self, score: Array) -> pd.DataFrame:
        """Both rates when each score in turn is the least that is called a case."""
        from sklearn.metrics import roc_curve

        false_rate, true_rate, cutoffs = roc_curve(self.is_case, score)
        return pd.DataFrame({"score": cutoffs, "false_positive_rate": false_rate, "true_positive_rate": true_rate})

    def decision_curve(self, log_odds: Array, clinical: Array | None, prevalence: float | None) -> pd.DataFrame:
        """The net benefit (Vickers and Elkin 2006) of treating by each score, everyone and no one."""
        share = float(self.is_case.mean()) if prevalence is None else prevalence
        harm = (1 - share) * _THRESHOLDS / (1 - _THRESHOLDS)
        curves, scores = {}, {"panel": log_odds} | ({} if clinical is None else {"clinical": clinical})
        for name, score in scores.items():
            treated = score[:, None] >= logit(_THRESHOLDS)
            curves[name] = share * treated[self.is_case].mean(axis=0) - harm * treated[~self.is_case].mean(axis=0)
        curves |= {"treat_all": share - harm, "treat_none": np.zeros(len(harm))}
        return pd.DataFrame(curves, pd.Index(_THRESHOLDS, name="threshold"))


def _predictive_value(sensitivity: Estimate, specificity: Estimate, prevalence: float) -> Estimate:
    """By Bayes' rule. The two intervals give that of their likelihood ratio, as in Donner and Zou (2012)."""
    true_rate = np.log(np.maximum(sensitivity, 1e-12))
    false_rate = np.log(np.maximum(1 - np.array(specificity), 1e-12))
    ratio = true_rate[0] - false_rate[0]
    low, high = (np.hypot(true_rate[end] - true_rate[0], false_rate[end] - false_rate[0]) for end in (1, 2))
    if sensitivity.estimate == 0 and specificity.estimate == 1:
        return UNKNOWN
    return Estimate(*expit(logit(prevalence) + np.array([ratio, ratio - low, ratio + high])).tolist())
