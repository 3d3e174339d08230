"""New samples in a panel's terms: matched, aligned if that is asked for, scored and checked for a shift."""

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import TypeAlias

import numpy as np
import pandas as pd

from metabostat.core.arrays import Array
from metabostat.core.decisions import panels as decisions
from metabostat.core.decisions.decision import Decision
from metabostat.core.errors import InputError, check_choice, listed
from metabostat.core.names import compound_names
from metabostat.core.scale import LOG_BASES
from metabostat.core.study import Study
from metabostat.models.panel import aligned_on_medians
from metabostat.preprocess import Recipe, prepare
from metabostat.preprocess.normalise import factor_sizes, natural_log, standard_sizes
from metabostat.workflows.panel.model import LockedModel, encode_clinical

PPM = 10.0
_RT_MINUTES = 0.2
_RT_SECONDS = 12.0
_LONGEST_RUN_IN_MINUTES = 120
_ANOTHER_ION = 0.05
"""A feature of the same name whose m/z is further off than this is another one: software numbers each run afresh."""
NewSamples: TypeAlias = Study | pd.DataFrame | pd.Series
Align = str | bool | None
"""None scores the values as measured; "qc" or "cohort" aligns them first; False also skips the check for a shift."""

_FEWEST_IN_A_COHORT = 3
_FEWEST_TO_ALIGN = 10
_RARE = 0.01
"""A sample without any of the panel's features is empty, if chance would give that less often than this."""
_ONLY_DRIFT = Recipe(min_qc_presence=None, max_qc_cv=None, keep_failed_injections=True, transform=None)


@dataclass(frozen=True)
class Tolerances:
    """How far m/z (in ppm) and retention time (in the training table's unit) may be off."""

    ppm: float
    rt_tolerance: float

    @staticmethod
    def of(features: pd.DataFrame, ppm: float, rt_tolerance: float | None) -> "Tolerances":
        """With none given for retention time, it is 12 seconds in the unit that the training features show."""
        usual = _RT_SECONDS if features["rt"].max() > _LONGEST_RUN_IN_MINUTES else _RT_MINUTES
        return Tolerances(ppm, usual if rt_tolerance is None else rt_tolerance)

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not (isinstance(value, Real) and 0 <= float(value) < np.inf):
                raise InputError(f"{name} must be a number of at least 0; got {value!r}.")


def identities(features: pd.DataFrame) -> pd.DataFrame:
    """The `name`, `mz` and `rt` of each feature of a feature sheet; NaN where they are not known."""
    numbers = features.reindex(columns=["mz", "rt"]).apply(pd.to_numeric, errors="coerce").astype(float)
    return numbers.assign(name=compound_names(features))[["name", "mz", "rt"]]


def match_features(wanted: pd.DataFrame, features: pd.DataFrame, tolerances: Tolerances) -> pd.DataFrame:
    """For each feature of `wanted` that the new feature sheet has: its `column` there, and what it `matched_by`.

    Raises:
        InputError: If a required feature is missing, or fits several columns.
    """
    new, candidates = identities(features), {}
    ids, mz, rt = new.index.to_numpy(dtype=object), new["mz"].to_numpy(), new["rt"].to_numpy()
    names = new["name"].fillna(new.index.to_series()).to_numpy(dtype=object)
    for feature, own in zip(wanted.index, wanted.itertuples(), strict=True):
        off = np.abs(mz - own.mz)
        close = (off <= tolerances.ppm * 1e-6 * own.mz) & (np.abs(rt - own.rt) <= tolerances.rt_tolerance + 1e-12)
        possible = close | ~(off > _ANOTHER_ION)
        name = own.name if isinstance(own.name, str) else feature
        rules = {"ID": (ids == feature) & possible, "m/z and RT": close, "name": (names == name) & possible}
        candidates[feature] = next(((rule, ids[fits]) for rule, fits in rules.items() if fits.any()), ("", ids[:0]))
    single = {feature: (columns[0], rule) for feature, (rule, columns) in candidates.items() if len(columns) == 1}
    matches = pd.DataFrame(list(single.values()), pd.Index(list(single), dtype=str), ["column", "matched_by"])
    # A column that several features fit goes to the one of its ID, or else to a required one over a control.
    claim = 2 * (matches["matched_by"] == "ID") + wanted["required"][matches.index]
    strongest = matches[claim == claim.groupby(matches["column"]).transform("max")]
    matches = strongest.drop_duplicates("column", keep=False)
    if len(unmatched := wanted.index[wanted["required"]].difference(matches.index, sort=False)):
        fitting = {feature: candidates[feature][1] for feature in unmatched}
        raise InputError(_complaint(fitting, wanted, new, tolerances))
    return matches.rename_axis("feature")


def _complaint(fitting: dict[str, np.ndarray], wanted: pd.DataFrame, new: pd.DataFrame, tolerances: Tolerances) -> str:
    sentences = []
    if missing := [feature for feature, columns in fitting.items() if not len(columns)]:
        sentences.append(f"The new samples lack {len(missing)} of the features that are needed: {listed(missing, 20)}.")
        if namesakes := [feature for feature in missing if feature in new.index]:
            sentences.append(f"The columns called {listed(namesakes)} have another m/z.")
    for feature, columns in [item for item in fitting.items() if len(item[1])][:8]:
        shared = ", which another feature fits too" if len(columns) == 1 else ""
        sentences.append(f'"{feature}" is ambiguous: it fits {listed(columns)}{shared}.')
    if all(table[["mz", "rt"]].notna().all(axis=1).any() for table in (wanted, new)):
        sentences.append(
            f"Features were sought by name, and within {tolerances.ppm:g} ppm and {tolerances.rt_tolerance:g} in "
            "retention time. Change ppm or rt_tolerance, or give the right columns the panel's names."
        )
    else:
        sentences.append("Give the columns the panel's names. Matching by mass needs mz and rt in both studies.")
    return " ".join(sentences)


@dataclass(frozen=True)
class NewCohort:
    """The biological samples of a new study.

    Attributes:
        matches: The column that stands for each feature that was found.
        measured: Samples × all the model's features, under its names and on its scale. Gaps are NaN.
        aligned: The same after any alignment.
        drift_corrected: Whether the alignment began with a correction on the cohort's own QCs.
    """

    model: LockedModel
    study: Study
    sheet: pd.DataFrame
    matches: pd.DataFrame
    tolerances: Tolerances
    measured: pd.DataFrame
    aligned: pd.DataFrame
    align: Align = None
    drift_corrected: bool = False

    @staticmethod
    def of(model: LockedModel, new: NewSamples, align: Align, ppm: float, rt_tolerance: float | None) -> "NewCohort":
        tolerances, study = Tolerances.of(model.features, ppm, rt_tolerance), as_study(model, new, [])
        check_choice("align", align, (None, False, "qc", "cohort"))
        _refuse_divided(study)
        matches = match_features(model.features, study.features, tolerances)
        injections = _in_models_terms(model, study, matches)
        ids = study.roles.index[study.roles == "sample"]
        if not len(ids):
            raise InputError("Every new injection is a QC or a blank. To score them, read them with qc=[], blanks=[].")
        taken_for_features = study.intensities.columns.intersection(model.sheet_columns).difference(
            study.samples.columns
        )
        sheet = study.samples.join(study.intensities[taken_for_features]).loc[ids]
        measured = injections.intensities.loc[ids].reindex(columns=model.features.index)
        _require_divisors(model, measured, sheet)
        cohort = NewCohort(model, study, sheet, matches, tolerances, measured, measured, align)
        return cohort._aligned(injections) if align else cohort

    def _aligned(self, injections: Study) -> "NewCohort":
        pipeline, has_qcs = self.model.pipeline, (injections.roles == "qc").any()
        samples, drift_corrected = self.measured, False
        if has_qcs:
            prepared = prepare(injections, _ONLY_DRIFT)
            samples, drift_corrected = prepared.study.intensities.reindex_like(samples), prepared.correction is not None
        if self.align == "qc":
            if not has_qcs or self.model.features["qc_median"].isna().all():
                lacking = "training study" if has_qcs else "new study (name them with qc= when you read it)"
                raise InputError(f'align="qc" needs the same pooled QCs in both studies, and the {lacking} has none.')
            pools = prepared.qc.reindex(columns=samples.columns)
            pools = pools.dropna(subset=list(pipeline.recipe.internal_standard))
            undivided = pd.DataFrame(pipeline.typical_factor, pools.index, self.model.sheet_columns)
            here, there = pipeline.corrected(self._with_factor(pools, undivided)), self.model.features["qc_median"]
        else:
            if len(samples) < _FEWEST_TO_ALIGN:
                raise InputError(
                    f'align="cohort" needs at least {_FEWEST_TO_ALIGN} samples, with about the same share of cases as '
                    f'in training; there are {len(samples)}. Use align="qc", or score more samples together.'
                )
            here, there = pipeline.corrected(self._with_factor(samples, self.sheet)), self.model.features["median"]
        aligned = aligned_on_medians(samples, here, there, is_raw=pipeline.input_scale == "raw")
        return replace(self, aligned=aligned, drift_corrected=drift_corrected)

    def _with_factor(self, table: pd.DataFrame, sheet: pd.DataFrame) -> pd.DataFrame:
        factor = self.model.pipeline.recipe.sample_factor
        return table if factor is None else table.assign(**{factor: sheet[factor]})

    @cached_property
    def prepared(self) -> pd.DataFrame:
        """The model's input. The controls that the cohort lacks are NaN."""
        values = self.model.pipeline.transform(self._with_factor(self.aligned, self.sheet))
        return values.loc[:, values.columns.isin(self.matches.index)].reindex(columns=values.columns)

    @cached_property
    def scores(self) -> pd.DataFrame:
        """The `score` and the model's calls, with none withheld."""
        return self.model.scores(self.prepared, self.sheet)

    @property
    def term_values(self) -> pd.DataFrame:
        """Samples × the model's terms: what each coefficient multiplies."""
        features, clinical = self.prepared[self.model.coefficients.index], self.model.clinical
        values = np.column_stack([features, encode_clinical(clinical, self.sheet), np.ones(len(features))])
        return pd.DataFrame(values, self.sheet.index, self.model.terms.index)

    @property
    def required_matches(self) -> pd.DataFrame:
        return self.matches[self.model.features["required"][self.matches.index]]

    @property
    def decisions(self) -> list[Decision]:
        by_rule = self.required_matches.groupby("matched_by")["column"]
        made = [decisions.features_matched(str(rule), columns.to_dict()) for rule, columns in by_rule if rule != "ID"]
        if self.drift_corrected:
            made.append(decisions.cohort_drift_corrected())
        if self.align:
            made.append(decisions.aligned_on_qcs() if self.align == "qc" else decisions.aligned_on_cohort())
        return made

    @cached_property
    def out_of_range(self) -> pd.DataFrame:
        """Samples × clinical quantities: the values that get no call."""
        return self.model.out_of_range(self.sheet)

    @cached_property
    def shift(self) -> float:
        """How far the cohort lies from the training samples, in SDs; 0 if it is not shifted."""
        usable = self.prepared[~self._empty]
        if self.align is False or len(usable) < _FEWEST_IN_A_COHORT:
            return 0.0
        typical = usable[~self.outlying[~self._empty]] if self.outlying.mean() < 0.25 else usable
        return float(self.model.shifts(typical, together=True)[0])

    @cached_property
    def _empty(self) -> Array:
        """The samples with no value at all, unless absence is what the panel is about."""
        chance = (1 - self.model.features.loc[self.model.coefficients.index, "presence"]).prod()
        return self.measured[self.model.pipeline.features].isna().all(axis=1).to_numpy() & (chance < _RARE)

    @cached_property
    def outlying(self) -> Array:
        """The samples that, each by itself and by its observed values, are unlike any in training."""
        if self.align is False:
            return np.zeros(len(self.sheet), dtype=bool)
        observed = self.prepared.where(self.measured[self.prepared.columns].notna())
        return self._empty | (self.model.shifts(observed, together=False) > 0)


def as_study(model: LockedModel, new: NewSamples, named: list[str]) -> Study:
    """A table as a study whose rows are all samples. `named` are columns that belong to its sheet."""
    if isinstance(new, Study):
        return new
    if not isinstance(new, pd.DataFrame | pd.Series):
        raise InputError(
            f"New samples must be a Study, a DataFrame with samples in rows, or one sample as a Series, not "
            f"{type(new).__name__}. Load a file with ms.read."
        )
    table = as_table(new).rename(columns=lambda name: str(name).strip())
    if not len(table):
        raise InputError("The table of new samples has no rows.")
    if not table.index.is_unique or isinstance(table.index, pd.MultiIndex):
        table = table.reset_index(drop=True)
    is_feature = table.columns.isin([*model.features.index, *model.features["name"].dropna()])
    if len(repeated := table.columns[is_feature & table.columns.duplicated()]):
        raise InputError(f"The features {listed(repeated)} are ambiguous: each names several columns. Keep one.")
    if not is_feature.any():
        raise InputError(
            f"The new samples lack all the features that are needed: {listed(model.coefficients.index, 20)}. Samples "
            "go in rows. To match features by m/z and retention time, give a Study."
        )
    describes = table.columns.isin([*model.sheet_columns, *named]) | [dtype.kind != "f" for dtype in table.dtypes]
    sheet = table.loc[:, describes & ~is_feature & ~table.columns.duplicated()]
    scale = model.pipeline.input_scale
    return Study(table.loc[:, is_feature], sheet.rename_axis("sample"), intensity_scale=scale, qc=False, blanks=False)


def as_table(new: pd.DataFrame | pd.Series) -> pd.DataFrame:
    return new.to_frame().T.infer_objects() if isinstance(new, pd.Series) else new


def _in_models_terms(model: LockedModel, study: Study, matches: pd.DataFrame) -> Study:
    """All the injections, with the matched features under the model's names, on its scale, and with gaps as NaN."""
    pipeline, own = model.pipeline, study.subset(features=matches["column"].tolist())
    values, scale = own.intensities.to_numpy(), pipeline.input_scale
    if pipeline.zeros == "absent" and study.prepared is None:
        values = np.where(values == 0, np.nan, values)
    # A scale that was only judged, perhaps from one sample, does not overrule that of the training table.
    if (
        study.scale_reason is None
        and study.intensity_scale != scale
        and "unknown" not in (study.intensity_scale, scale)
    ):
        logs = natural_log(values, study.intensity_scale)
        values = np.exp(logs) if scale == "raw" else logs / np.log(LOG_BASES[scale])
    if scale == "raw" and pipeline.scale == "log2":
        if (negative := (values < 0).any(axis=0)).any():
            raise InputError(
                f"The panel takes the log of raw intensities, and {listed(matches['column'][negative])} have negative "
                "values. Give raw intensities, or declare the new study's intensity_scale."
            )
        values = np.where(values == 0, np.nan, values)
    renamed = own.with_intensities(pd.DataFrame(values, own.intensities.index, own.intensities.columns))
    renamed.intensities.columns = matches.index
    renamed.features, renamed.intensity_scale = renamed.features.set_axis(matches.index), scale
    renamed.prepared = None
    return renamed


def _refuse_divided(study: Study) -> None:
    if study.prepared is None:
        return
    done = study.prepared.finished or study.prepared.recipe
    if done.internal_standard or done.sample_factor:
        raise InputError(
            "The new study has already been divided by an internal standard or a sample factor. Give it as measured: "
            "the panel prepares it with the constants of its training samples."
        )


def _require_divisors(model: LockedModel, measured: pd.DataFrame, sheet: pd.DataFrame) -> None:
    """Refuse samples that cannot be divided, while their IDs are still at hand."""
    recipe = model.pipeline.recipe
    if recipe.internal_standard:
        standard_sizes(measured[list(recipe.internal_standard)], model.pipeline.input_scale)
    if recipe.sample_factor is not None:
        factor_sizes(sheet, recipe.sample_factor)
