"""A censored time to an event, as an outcome."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from metabostat.core.arrays import Array
from metabostat.core.errors import InputError
from metabostat.core.metrics import Metric
from metabostat.core.outcome import Quantities
from metabostat.core.result import counted
from metabostat.core.sheet import require_column
from metabostat.core.study import Study
from metabostat.design.design import Design
from metabostat.featurewise.exposure.model import ExposureModel
from metabostat.featurewise.exposure.response import COX, Response
from metabostat.featurewise.formula.frame import sample_sheet
from metabostat.featurewise.formula.parsing import quoted_name
from metabostat.featurewise.formula.response import LeftSide
from metabostat.kernels.survival import concordance, entry_exit_event, martingale_residuals

_FEWEST_EVENTS = 4
_STATUS = ("censored", "event")


@dataclass(frozen=True)
class Survival:
    """The columns of a time to an event, to give as `outcome=`.

    Args:
        time: The column that says when follow-up ended.
        event: The column that says whether it ended in the event: 1 or TRUE, against 0 or FALSE. A comparison such as
            `'status == "dead"'` names the event among other values.
        entry: The column that says when follow-up began, on the scale of `time`, such as the age at baseline.

    Examples:
        >>> import metabostat as ms
        >>> cohort = ms.datasets.simulate_cohort(300, n_features=20)
        >>> result = ms.compare_methods(cohort, outcome=ms.Survival("time", "event"), arms="ridge", n_permutations=19)
        >>> bool(result.summary.loc["ridge", "c_index"] > 0.6), result.evidence
        (True, True)
    """

    time: str
    event: str
    entry: str | None = None

    def __post_init__(self) -> None:
        names = [self.time, self.event, *([] if self.entry is None else [self.entry])]
        if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
            raise InputError(f"Survival takes the names of different columns of the sample sheet; got {names!r}.")

    def read(self, study: Study) -> "SurvivalTimes":
        """The times of the study's biological samples, read as `Surv()` in a formula reads them."""
        times = {"time": self.time} if self.entry is None else {"entry": self.entry, "time": self.time}
        for role, name in times.items():
            require_column(study.samples, name, role)
        is_comparison = self.event not in study.samples and any(sign in self.event for sign in "=<>%")
        if not is_comparison:
            require_column(study.samples, self.event, "event")
        arguments = [*map(quoted_name, times.values()), self.event if is_comparison else quoted_name(self.event)]
        sheet = sample_sheet(study, study.sample_ids)
        left = LeftSide.of(f"Surv({', '.join(arguments)})", sheet)
        if (n_events := int(left.numbers["y"].sum())) < _FEWEST_EVENTS:
            raise InputError(
                f'"{self.event}" has {counted(n_events, "event")} in the {len(left.ids)} samples that have their '
                f"times, and at least {_FEWEST_EVENTS} are needed. Check its coding."
            )
        y = np.column_stack(list(left.numbers.values()))
        return SurvivalTimes(y, self, ids=left.ids, name=self.event, left_out=left.left_out)


def _c_index(score: Array, truth: Array, all_truth: Array) -> Array:
    values = np.empty(truth.shape[:-2])
    for labelling in np.ndindex(values.shape):
        values[labelling] = concordance(score[labelling][:, 0], truth[labelling])
    return values


C_INDEX = Metric(
    "c_index",
    "C-index",
    "Harrell's C-index, the share of the comparable pairs that are ranked rightly, was averaged over the folds.",
    0.5,
    _c_index,
    by_ranks=True,
)


@dataclass(frozen=True)
class SurvivalTimes(Quantities):
    """`y` is rows × (time, event) or (entry, exit, event). A model predicts a score that rises with the hazard.

    To a regressor it is a quantity: the martingale residuals, whose covariance with a feature is that feature's score
    in a Cox model.
    """

    source: Survival

    kind = "a survival time"
    metrics = (C_INDEX,)
    default_arms = ("pls_uv", "fdr_pls_uv", "ridge", "lasso")

    @property
    def event(self) -> Array:
        return self.strata(self.y)

    @property
    def follow_up(self) -> Array:
        """How long each sample was followed."""
        return self.y[:, 0] if self.source.entry is None else self.y[:, 1] - self.y[:, 0]

    @cached_property
    def observed(self) -> pd.Series:
        status = pd.Categorical.from_codes(self.event, _STATUS).remove_unused_categories()
        return pd.Series(status, self.ids, name=self.name)

    @property
    def columns(self) -> pd.DataFrame:
        """The event, unless all had it."""
        status = self.observed.to_frame()
        return status.loc[:, status.nunique() > 1]

    @property
    def other_columns(self) -> dict[str, bool]:
        return {self.source.time: False} | ({} if self.source.entry is None else {self.source.entry: True})

    @property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame(self.y, self.ids, ["entry", "time", "event"][-self.y.shape[1] :]).astype({"event": int})

    def strata(self, y: Array) -> Array:
        return y[..., -1].astype(int)

    def as_numbers(self, y: Array) -> Array:
        residuals = [martingale_residuals(each) for each in y.reshape(-1, *y.shape[-2:])]
        return np.reshape(residuals, (*y.shape[:-1], 1))

    def truth(self, y: Array) -> Array:
        return y

    def ordered_pairs(self) -> Array:
        entry, exit, event = entry_exit_event(self.y)
        time = exit[:, None]
        return (event[:, None] == 1) & (entry < time) & np.where(event == 1, exit > time, exit >= time)

    def feature_model(self, design: Design) -> ExposureModel:
        """Each feature's Cox model, as in `fit_features`: the finest batch gives the strata."""
        entry, exit, event = entry_exit_event(self.y)
        nuisance, strata = design.nuisance, None
        if batches := [name for name in nuisance.factors if name in nuisance.batches]:
            finest = max(batches, key=lambda name: nuisance.columns[name].nunique())
            nuisance, strata = nuisance.without([finest]), pd.factorize(nuisance.columns[finest])[0]
        response = Response(COX, event, exit, None if self.source.entry is None else entry, strata)
        return ExposureModel.of_nuisance(response, nuisance, design.clusters)

    @property
    def title(self) -> str:
        return f"Features that predict the time to {self.name}"

    def claim(self, subjects: Array) -> str:
        n_events = len(np.unique(subjects[self.event == 1]))
        return f'predict the hazard of "{self.name}" (n = {len(np.unique(subjects))}, {counted(n_events, "event")})'

    def directions(self, tests: pd.DataFrame) -> dict[str, pd.Index]:
        return {
            "The hazard rises with": tests.index[tests["estimate"] > 0],
            "The hazard falls with": tests.index[tests["estimate"] < 0],
        }

    def describe(self) -> str:
        entry = "" if self.source.entry is None else f', with delayed entry at "{self.source.entry}"'
        return (
            f'The outcome was "{self.name}" at "{self.source.time}"{entry}: {counted(int(self.event.sum()), "event")} '
            f"in {len(self.y)} samples, followed for a median of {np.median(self.follow_up):.3g}. Least-squares "
            "methods were fitted to the martingale residuals of their training samples."
        )
