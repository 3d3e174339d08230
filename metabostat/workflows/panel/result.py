"""A locked panel, and one that still knows the study that it was built on."""

import os
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

import msgspec
import numpy as np
import pandas as pd
from msgspec import structs

from metabostat.core.errors import InputError, MetabostatWarning, check_share
from metabostat.core.names import display_names
from metabostat.core.outcome import Classes, Outcome
from metabostat.core.paths import user_path
from metabostat.core.result import Result
from metabostat.core.sheet import as_names
from metabostat.core.study import Study
from metabostat.design.design import Design
from metabostat.design.designing import Subject
from metabostat.design.nuisance import Nuisance
from metabostat.featurewise.survival import Survival
from metabostat.preprocess import Audit
from metabostat.preprocess.analysis import Analysis
from metabostat.preprocess.fold import STEADY_PQN
from metabostat.preprocess.level import overall_levels
from metabostat.workflows.panel import text
from metabostat.workflows.panel.cohort import (
    PPM,
    Align,
    NewCohort,
    NewSamples,
    Tolerances,
    as_study,
    as_table,
    match_features,
)
from metabostat.workflows.panel.evaluation import Evaluation, cohort_groups, evaluate
from metabostat.workflows.panel.model import (
    FORMAT,
    LockedGroups,
    LockedModel,
    LockedSurvival,
    PanelFile,
    check_horizon,
    migrated,
)
from metabostat.workflows.shared import ALPHA, StudyResult, contrast_settings

_STORED_CURVE = ["estimate", "low", "high", "smoothed"]


@dataclass(frozen=True, repr=False, eq=False)
class LockedPanel(Result):
    """A few features with fixed preparation, coefficients and cut-off, and how they did in cross-validation.

    Attributes:
        performance: The held-out `estimate` of each measure, with `low` and `high` (95%).
        curve: For each size: the held-out `auc` with `low` and `high`, and `auc_smoothed`, which chooses the size.
            For a survival time they are `c_index` and `c_index_smoothed`.
        p: Of the selection against shuffled labels; with clinical columns, of what the features add to them.
        has_checksum: Whether an edit to its file would be seen.
    """

    model: LockedModel
    performance: pd.DataFrame
    curve: pd.DataFrame
    p: float
    headline: tuple[str, ...]
    decisions: tuple[str, ...]
    notes: tuple[str, ...]
    has_checksum: bool
    settings: dict

    @property
    def features(self) -> list[str]:
        """The IDs of the panel's features, in order of entry."""
        return self.model.coefficients.index.tolist()

    @property
    def needs(self) -> list[str]:
        """The features that new samples must have: the panel's, and any that a normalisation reads."""
        return self.model.features.index[self.model.features["required"]].tolist()

    @property
    def auc(self) -> float:
        """The held-out AUC of the whole procedure, the choice of the size included."""
        return self._held_out("auc", "estimate")

    @property
    def auc_low(self) -> float:
        return self._held_out("auc", "low")

    @property
    def auc_high(self) -> float:
        return self._held_out("auc", "high")

    @property
    def c_index(self) -> float:
        """The same for a survival time. Its interval is in `performance`."""
        return self._held_out("c_index", "estimate")

    def _held_out(self, measure: str, column: str) -> float:
        """NaN for the measure of the other kind of outcome."""
        return float(self.performance[column].get(measure, np.nan))

    @property
    def evidence(self) -> bool | None:
        """Whether p is at most 0.05; None if the labels were not shuffled."""
        return None if pd.isna(self.p) else self.p <= ALPHA

    @property
    def cutoff(self) -> float:
        """The probability from which a sample is called a case; NaN for a survival time."""
        return self.model.cutoff

    @property
    def coefficients(self) -> pd.Series:
        """The log odds, or log hazard ratio, per unit of each prepared feature and clinical term; and the intercept."""
        return self.model.terms

    def leading_tables(self) -> dict[str, pd.DataFrame]:
        names = display_names(self.model.features[["name"]])
        return {"The panel": self.coefficients.rename(names).to_frame(), "Held out": self.performance}

    def predict(
        self,
        new: NewSamples,
        *,
        horizon: float | None = None,
        align: Align = None,
        ppm: float = PPM,
        rt_tolerance: float | None = None,
    ) -> pd.DataFrame:
        """Score new samples. Unless they are aligned, a sample's score depends on no other sample.

        If the cohort, or a single sample, is shifted against the training data, its `probability` and `predicted`
        are left empty, with a warning. So are those of a sample with a clinical value far outside the training range.

        Args:
            new: A study, a table with samples in rows, or one sample, as measured. It needs only the features in
                `needs`, any clinical columns, and the entry of a survival time that has one.
            horizon: For a survival time, the time from entry that the risk is for. Left out, the panel's own.
            align: "qc" brings the cohort's pooled QCs to the level that the same pool had in training. "cohort" does
                so with the samples' medians, and suits only a cohort with about the training share of cases.
                Both first correct drift on the cohort's QCs. False skips the check for a shift.
            ppm: The tolerance in m/z, for features that have other names.
            rt_tolerance: That in retention time, in the unit of the training study. Left out, it is 0.2 minutes, or
                12 where the training times are evidently seconds.

        Returns:
            A row per biological sample: `score` (the log odds), `probability` of being a case, and `predicted`.
            For a survival time: `score` (the log hazard ratio), the `risk` by the horizon, and the `risk_group`.

        Raises:
            InputError: If features are missing or ambiguous. They are named.

        Examples:
            >>> import metabostat as ms
            >>> study = ms.datasets.simulate_study(n_features=40)
            >>> panel = ms.build_panel(study, "group", reference="control", n_repeats=1)
            >>> panel.predict(study.intensities.loc[["S001"], panel.features]).columns.tolist()
            ['score', 'probability', 'predicted']
        """
        cohort = NewCohort.of(self._at(horizon), new, align, ppm, rt_tolerance)
        shifted = cohort.outlying | (cohort.shift > 0)
        out_of_range = cohort.out_of_range.any(axis=1).to_numpy()
        if shifted.any():
            warnings.warn(text.withheld_warning(cohort), MetabostatWarning, stacklevel=2)
        if out_of_range.any():
            warnings.warn(text.out_of_range(cohort), MetabostatWarning, stacklevel=2)
        scores = cohort.scores
        if beyond := text.beyond_follow_up(cohort.model, scores):
            warnings.warn(beyond, MetabostatWarning, stacklevel=2)
        if (withheld := shifted | out_of_range).any():
            scores = scores.astype({scores.columns[-1]: object})
            scores.loc[withheld, scores.columns.drop("score")] = np.nan
        return scores if isinstance(new, Study) else scores.set_axis(as_table(new).index)

    def match(self, new: NewSamples, *, ppm: float = PPM, rt_tolerance: float | None = None) -> pd.DataFrame:
        """Return, for each feature in `needs`, its `column` in the new samples and what it was `matched_by`."""
        features = as_study(self.model, new, []).features
        tolerances = Tolerances.of(self.model.features, ppm, rt_tolerance)
        return match_features(self.model.features, features, tolerances).loc[self.needs]

    def aligned(
        self, new: NewSamples, align: Align = None, *, ppm: float = PPM, rt_tolerance: float | None = None
    ) -> pd.DataFrame:
        """Return the table that `predict` scores, under the panel's names, for score_panel.R or other software."""
        cohort = NewCohort.of(self.model, new, align, ppm, rt_tolerance)
        return cohort.aligned[self.needs].join(cohort.sheet.filter(self.model.sheet_columns))

    def evaluate(
        self,
        new: Study | pd.DataFrame,
        group: str | None = None,
        *,
        outcome: Survival | None = None,
        horizon: float | None = None,
        reference: object = None,
        case: object = None,
        subject: Subject = None,
        prevalence: float | None = None,
        align: Align = None,
        ppm: float = PPM,
        rt_tolerance: float | None = None,
    ) -> Evaluation:
        """Measure how the panel does on a new cohort whose outcome is known. Nothing is refitted.

        Args:
            new: The cohort, as measured. A table holds the group as one of its columns.
            group: The column that holds the groups. Left out, it is called as in training.
            outcome: For a survival time, this cohort's columns, if they have other names.
            horizon: See `predict`.
            reference: This cohort's name for the panel's reference group, if it is another.
            case: Its name for the cases, likewise.
            subject: The column that names subjects. Left out, evident repeats are found; False means none.
            prevalence: The share of cases where the panel will be used, for the predictive values and the decision
                curve. Left out, it is the cohort's.
            align: See `predict`. Alignment never reads the groups.
            ppm: See `predict`.
            rt_tolerance: See `predict`.

        Returns:
            The AUC, the accuracy at the locked cut-off, the calibration and the decision curve. For a survival
            time, the C-index, the calibration at the horizon and the risk groups' curves. `ms.save` writes its report.

        Raises:
            InputError: If the cohort holds training samples, under whatever IDs.

        Examples:
            >>> import metabostat as ms
            >>> study = ms.datasets.simulate_study(60, 60, n_features=40)
            >>> first = study.samples["batch"] == "B1"
            >>> panel = ms.build_panel(study.subset(first), "group", reference="control", n_repeats=1)
            >>> panel.evaluate(study.subset(~first), "group", align="qc").auc > 0.9
            True
        """
        model, subjects = self._at(horizon), [] if isinstance(subject, bool) else as_names(subject)
        found: Outcome
        if isinstance(locked := model.outcome, LockedSurvival):
            if any(each is not None for each in (reference, case, prevalence)):
                raise InputError("reference=, case= and prevalence= are for two groups, and this is a survival panel.")
            locked = locked.reading(outcome or group or locked.columns)
            model = structs.replace(model, outcome=locked)
            study = as_study(model, new, [locked.time, locked.event, *subjects])
            found = locked.columns.read(study)
            settings: dict = {"outcome": vars(locked.columns), "horizon": locked.horizon}
        else:
            if outcome is not None:
                raise InputError("This panel tells two groups apart. Name their column as group=, not as outcome=.")
            if prevalence is not None:
                check_share("prevalence", prevalence, 0.1)
            group = locked.column if group is None else group
            study = as_study(model, new, [group, *subjects])
            trained = self.settings.get("reference", locked.levels[0]), self.settings.get("case", locked.levels[1])
            groups = cohort_groups(study, group, (reference, case), trained)
            found, settings = Classes.of_groups(study, groups), {"group": group, "prevalence": prevalence}
            settings |= contrast_settings(groups, reference, case)
        with_outcome = study.subset(study.roles.index.drop(found.left_out.index))
        cohort = NewCohort.of(model, with_outcome, align, ppm, rt_tolerance)
        settings |= {"subject": subject, "align": align, **vars(cohort.tolerances)}
        return evaluate(cohort, study, found, self._held_out(model.measure[0], "estimate"), settings)

    def _at(self, horizon: float | None) -> LockedModel:
        if horizon is None:
            return self.model
        if isinstance(locked := self.model.outcome, LockedGroups):
            raise InputError("horizon= is for a survival time, and this panel tells two groups apart. Leave it out.")
        check_horizon(horizon, locked.baseline.end - locked.baseline.start)
        return structs.replace(self.model, outcome=structs.replace(locked, horizon=float(horizon)))

    def to_json(self) -> str:
        """Return the text of the panel's file."""
        summary = {
            "headline": self.headline,
            "performance": self.performance.reset_index().to_dict("records"),
            "curve": self.curve.set_axis(_STORED_CURVE, axis=1).reset_index().to_dict("records"),
            "p": self.p,
            "decisions": self.decisions,
            "settings": self.settings,
        }
        stored = PanelFile.of(msgspec.to_builtins(self.model) | {"summary": summary})
        stored.checksum = stored.digest() if self.has_checksum else None
        return msgspec.json.format(msgspec.json.encode(stored, order="deterministic"), indent=1).decode() + "\n"

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the panel as one JSON file, for `ms.load_panel` and score_panel.R, and return its path.

        It holds no training sample. For the report of a new panel, use `ms.save`.
        """
        file, content = user_path(path), self.to_json()
        unfinished = file.parent / f".{file.name}.{os.getpid()}.part"
        if file.is_dir():
            raise InputError(f'"{file}" is a folder. Name a file, or use ms.save for a folder with the report.')
        try:
            try:
                unfinished.write_text(content, encoding="utf-8")
                unfinished.replace(file)
            finally:
                unfinished.unlink(missing_ok=True)
        except OSError as error:
            raise InputError(f'"{file}" cannot be written: {error.strerror}. Name a file in a folder.') from error
        return file


@dataclass(frozen=True, repr=False, eq=False)
class Panel(LockedPanel, StudyResult):
    """A locked panel, with the evidence from the study that it was built on.

    Attributes:
        table: A row per feature of the panel: its `coefficient`, `frequency` and best `stand_ins`.
        frequency: For each feature, the share of the folds whose own panel held it.
        shuffled_frequency: The highest such share under shuffled labels, at the panel's size.
        stand_ins: Each panel feature's close correlates, with their `correlation` and `frequency`.
        predictions: Each sample's `group`, its mean held-out `probability`, the share of repeats that
            `called` it a case, and its `weight` in the sensitivity or specificity. For a survival time: its columns,
            its mean held-out `score` and its held-out `risk_group`.
        kaplan_meier: For a survival time, the curves of those groups: rows (risk_group, time).
        margins: Samples × repeats: how far the held-out log odds lay above the cut-off of the sample's fold. A
            survival time has no cut-off, and these are its held-out scores.
        folds: Samples × repeats.
    """

    call: ClassVar[str] = "build_panel"

    table: pd.DataFrame
    frequency: pd.Series
    shuffled_frequency: float
    stand_ins: pd.DataFrame
    predictions: pd.DataFrame
    kaplan_meier: pd.DataFrame | None
    margins: pd.DataFrame
    folds: pd.DataFrame
    audit: Audit
    outcome: Outcome

    @property
    def design(self) -> Design:
        return with_dilution(self.analysis)

    def leading_tables(self) -> dict[str, pd.DataFrame]:
        table = self.table.rename(display_names(self.study.features)).rename_axis(None)
        return {"The panel": table, "Held out": self.performance.rename_axis(None)}


def with_dilution(analysis: Analysis) -> Design:
    """The design, with the dilution of each diluted block that has gaps as a nuisance.

    A dilute sample has more values below the detection limit, which no normalisation hides.
    """
    design, X, levels = analysis.design, analysis.measured.to_numpy(), {}
    for block in analysis.steps.blocks:
        if block.normaliser == STEADY_PQN and np.isnan(amounts := X[:, block.amounts]).any():
            name = "(dilution)" if block.name is None else f"(dilution of {block.name})"
            levels[name] = np.nan_to_num(overall_levels(amounts, analysis.steps.input_scale))
    return replace(design, nuisance=design.nuisance.joined(Nuisance.of(pd.DataFrame(levels, design.ids))))


def load_panel(path: str | os.PathLike[str]) -> LockedPanel:
    """Open the file that `panel.save` wrote, or the folder of a panel's results. Nothing in it is run as code.

    Returns:
        A panel that predicts and evaluates exactly as the one that was saved. If the file has been edited, the panel
        scores as the file says, with a warning, and has no AUC or p.

    Raises:
        InputError: If the file is missing, is no panel, is damaged, or is of a later version.

    Examples:
        >>> import metabostat as ms, pathlib, tempfile
        >>> panel = ms.build_panel(ms.datasets.simulate_study(n_features=40), "group", n_repeats=1)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     loaded = ms.load_panel(panel.save(pathlib.Path(folder, "panel.json")))
        >>> loaded.features == panel.features
        True
    """
    file = user_path(path)
    stored = FORMAT.read(file / "panel.json" if file.is_dir() else file, PanelFile, migrated)
    summary, measure = stored.summary, stored.measure[0]
    performance = pd.DataFrame(msgspec.to_builtins(summary.performance)).set_index("measure").astype(float)
    curve = pd.DataFrame(msgspec.to_builtins(summary.curve)).set_index("size").astype(float)
    curve = curve.rename(columns={"estimate": measure, "smoothed": f"{measure}_smoothed"})
    panel = LockedPanel(
        model=stored,
        performance=performance,
        curve=curve,
        p=np.nan if summary.p is None else summary.p,
        headline=summary.headline,
        decisions=summary.decisions,
        notes=(text.NO_CHECKSUM,) if stored.checksum is None else (),
        has_checksum=stored.checksum is not None,
        settings=summary.settings,
    )
    if stored.checksum in (None, stored.digest()):
        return panel
    warnings.warn(text.EDITED, MetabostatWarning, stacklevel=2)
    return replace(panel, performance=performance * np.nan, curve=curve * np.nan, p=np.nan, headline=(text.EDITED,))
