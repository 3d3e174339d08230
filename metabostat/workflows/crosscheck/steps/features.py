"""From the table as measured to each feature's model or test, and the FDR."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from metabostat.core.arrays import Array
from metabostat.core.result import counted
from metabostat.core.scale import LOG_BASES
from metabostat.design.design import Design
from metabostat.design.fixed_effects import indicator_matrix
from metabostat.design.nuisance import Nuisance, as_terms
from metabostat.featurewise.battery.battery import Battery, DesignKind
from metabostat.featurewise.exposure.complete_cases import CompleteCases
from metabostat.featurewise.exposure.model import MOST_DENSE_LEVELS, ExposureFit, ExposureModel
from metabostat.featurewise.exposure.response import CONDITIONAL, COX, LINEAR, LOGISTIC
from metabostat.featurewise.models.classical import ClassicalModel
from metabostat.featurewise.models.linear import Basis
from metabostat.featurewise.robust.in_r import script_arguments
from metabostat.featurewise.robust.model import RobustFit
from metabostat.featurewise.testing import ModelFit
from metabostat.preprocess.analysis import Analysis, BlockValues
from metabostat.preprocess.fold import STEADY_PQN, Block
from metabostat.preprocess.transform import GlogTransformer
from metabostat.workflows.crosscheck.steps.step import MOST_VALUES, RStep, as_text, from_one

BEFORE = "the table after the steps that run once, such as drift correction, and which features passed the filters"
MOST_DENSE_SAMPLES = 2000
"""default_model.R holds samples × samples matrices."""
_MOST_DENSE_WORK = 20_000_000
"""Of samples × the larger of samples and features × hypotheses. It takes R a few minutes."""
_MOST_VALUES_REFITTED = 500_000
_FEWEST_REFITTED = 20
_MOST_REFITTED = 2000
_MOST_MIXED = 100
_DESIGN = "the model matrix, and which samples share a subject"
_NAMED_IN_R = (
    *("student", "welch", "mann-whitney", "anova", "welch-anova", "kruskal-wallis"),
    *("paired-t", "signed-rank", "friedman", "fisher", "mcnemar", "linear-model"),
)
_FAMILIES = {LINEAR: "linear", LOGISTIC: "logistic", CONDITIONAL: "conditional", COX: "cox"}


def preparation_step(analysis: Analysis, wanted: Array) -> RStep:
    """It leaves R with the `values`, `limits` and `features` at these positions of `analysis.values`."""
    steps, values = analysis.steps, analysis.values.iloc[:, wanted]
    normalised = [block for block in steps.blocks if block.normaliser is not None]
    if steps.recipe.batch_correction is not None or (normalised and analysis.measured.size > MOST_VALUES):
        return _as_given(analysis, wanted)
    measured, kept = analysis.measured.to_numpy(), np.flatnonzero(analysis.passed)[wanted]
    if not normalised:
        measured, kept = measured[:, kept], np.arange(len(kept))
    squares, features, samples = values**2, as_text(values.columns), as_text(values.index)
    data = {
        "measured": measured,
        "samples": samples,
        "normalisations": [_normalisation(analysis, block) for block in normalised],
        "transform": steps.transform or "none",
        "offset": next((each.action.offset_ for each in steps.steps if isinstance(each.action, GlogTransformer)), None),
        "kept": from_one(kept),
        "features": features,
        "feature_sizes": np.sqrt(squares.mean().to_numpy()),
        "sample_sizes": np.sqrt(squares.mean(axis=1).to_numpy()),
    }
    done = [*(["normalisation"] if normalised else []), *(["logarithm"] if steps.transform else [])]
    given = [BEFORE, *(["which features are the reference for dilution"] if steps.references else [])]
    title = f"the {' and the '.join(done)}" if done else ""
    return RStep("preparation", title, data, given, sources=["dilution.R"] if normalised else [])


def _normalisation(analysis: Analysis, block: Block) -> dict[str, object]:
    steps = analysis.steps
    base = None if steps.input_scale == "raw" else float(LOG_BASES.get(steps.input_scale, 2))
    found: dict[str, object] = {"method": block.normaliser, "columns": from_one(block.amounts), "base": base}
    if block.normaliser != STEADY_PQN:
        in_qcs = steps.quality["qc_median"].to_numpy(dtype=float)[block.amounts]
        return found | {"reference": None if np.isnan(in_qcs).all() else in_qcs if base is None else base**in_qcs}
    steady = next(columns for each, columns in steps.references if each is block)
    nuisance = analysis.design.for_block(block.name).nuisance
    return found | {
        "steady": from_one(np.flatnonzero(np.isin(block.amounts, steady))),
        "has_gaps": bool(analysis.measured.isna().any(axis=None)),
        "reduced": with_intercept(nuisance.without(nuisance.covariates)),
        "full": with_intercept(nuisance.joined(as_terms(analysis.variables))),
    }


def with_intercept(terms: Nuisance) -> Array:
    """Their model matrix."""
    ones = np.ones((len(terms.ids), 1))
    return ones if terms.matrix is None else np.column_stack([ones, terms.matrix])


def detection_limits(analysis: Analysis) -> Array:
    """One for each of `analysis.values`."""
    limits = np.empty(analysis.values.shape)
    for block in analysis.blocks:
        limits[:, block.columns] = block.limits
    return limits


def _as_given(analysis: Analysis, wanted: Array) -> RStep:
    values, limits = analysis.values.iloc[:, wanted], detection_limits(analysis)
    data = {"values": values.to_numpy(), "limits": limits[:, wanted], "features": as_text(values.columns)}
    return RStep("prepared", "", data, [BEFORE, "the normalisation, batch correction and logarithm"])


@dataclass(frozen=True)
class ReportedTests:
    """The tests that a result reports. Hypotheses are known by their positions.

    Attributes:
        p: Features × hypotheses.
        tables: For each table's name, the hypotheses in it and their labels; None is a table of one, without labels.
        fdr: The q that makes a hit.
    """

    p: pd.DataFrame
    tables: Mapping[str, Mapping[int, str] | None]
    fdr: float

    @property
    def places(self) -> list[dict[str, object]]:
        """`tables`, for R."""
        return [
            {"name": name, "hypotheses": from_one(list(labels or [0])), "terms": as_text(list((labels or {}).values()))}
            for name, labels in self.tables.items()
            if labels != {}
        ]

    def strongest(self, features: pd.Index, count: int) -> Array:
        """The positions of at most `count` of these features, those with the smallest p."""
        p = self.p.min(axis=1).reindex(features).reset_index(drop=True).dropna()
        return np.sort(p.nsmallest(count).index.to_numpy())

    def others(self, count: int) -> list[str]:
        """What is taken as given if only so many features are fitted again."""
        n_left = int(self.p.notna().any(axis=1).sum()) - count
        return [f"the fits of {counted(n_left, 'further feature')}"] if n_left > 0 else []


def fdr_step(reported: ReportedTests, counted_terms: Sequence[str] = ()) -> RStep:
    """`counted_terms` label the first hypotheses, whose hits the table "summary" counts."""
    data = {"p": reported.p.to_numpy(dtype=float), "features": as_text(reported.p.index), "level": float(reported.fdr)}
    return RStep("fdr", "the FDR", data | {"tables": reported.places, "terms": as_text(counted_terms)})


# The default model


def default_model_steps(
    fit: ModelFit,
    rows: Mapping[int, Array],
    reported: ReportedTests,
    *,
    unit: float = 1,
    also_called: Sequence[str] = (),
) -> list[RStep]:
    """`rows` are those of each hypothesis. An estimate is reported times `unit`, also in the columns `also_called`."""
    values, title = fit.analysis.values, "the default model"
    work = len(values) * max(values.shape) * len(rows)
    if len(values) > MOST_DENSE_SAMPLES or values.size > MOST_VALUES or work > _MOST_DENSE_WORK:
        reason = (
            f"Its R script is run on at most {MOST_DENSE_SAMPLES:,} samples and {MOST_VALUES:,} values, or fewer if "
            f"there are many hypotheses. Here are {len(values):,} samples, {values.shape[1]:,} features and "
            f"{len(rows)} to test in each. Try crosscheck on a part of the study."
        )
        return [RStep("default_model", title, not_run=reason)]
    blocks = [_default_block(fit, block, rows, reported) for block in fit.analysis.blocks]
    data = {"blocks": blocks, "unit": float(unit), "also_called": as_text(also_called), "tables": reported.places}
    model = RStep("default_model", title, data, [_DESIGN, "the 95% limits"], sources=["default_model.R"])
    return [preparation_step(fit.analysis, np.arange(values.shape[1])), model]


def _default_block(
    fit: ModelFit, block: BlockValues, rows: Mapping[int, Array], reported: ReportedTests
) -> dict[str, object]:
    without_features = fit.model_for(block.design).fit(block.values[:, :0], block.limits[:, :0])
    assert isinstance(without_features, RobustFit)
    has_tests = reported.p.reindex(fit.analysis.values.columns[block.columns]).notna().any().to_numpy()
    arguments = script_arguments(without_features, np.vstack(list(rows.values())))
    each = np.split(np.asarray(arguments["L"]), np.cumsum([len(own) for own in rows.values()])[:-1])
    hypotheses = [{"number": place + 1, "L": own} for place, own in zip(rows, each, strict=True) if has_tests[place]]
    design = {name: arguments[name] for name in ("X", "factors", "groupings", "n_absorbed")}
    return design | {"columns": from_one(block.columns), "hypotheses": hypotheses}


# lm and lmerTest


def linear_model_steps(fit: ModelFit, rows: Mapping[int, Array], reported: ReportedTests) -> list[RStep]:
    """Features whose gaps leave a coefficient without an estimate are passed over: R's would change their meaning."""
    analysis, blocks, wanted = fit.analysis, [], list[int]()
    model = fit.model_for(analysis.design)
    assert isinstance(model, ClassicalModel)
    random = _random_terms(model)
    chosen = reported.strongest(analysis.values.columns, _MOST_MIXED if random else _n_refitted(len(model.matrix)))
    for block in analysis.blocks:
        own = fit.model_for(block.design)
        assert isinstance(own, ClassicalModel)
        matrix = np.column_stack([own.matrix, own.nuisance])
        kept = Basis.of(matrix).kept
        usable = [each for each in np.intersect1d(block.columns, chosen) if _keeps_rank(matrix[:, kept], fit, each)]
        padded = {place: np.pad(each, ((0, 0), (0, own.nuisance.shape[1]))) for place, each in rows.items()}
        has_tests = reported.p.reindex(analysis.values.columns[usable]).notna().all().to_numpy()
        hypotheses = [{"number": at + 1, "L": each[:, kept]} for at, each in padded.items() if has_tests[at]]
        columns = from_one(len(wanted) + np.arange(len(usable)))
        blocks.append({"X": matrix[:, kept], "columns": columns, "hypotheses": hypotheses})
        wanted += usable
    title = "the mixed models (lmerTest)" if random else "the linear models (lm)"
    if not wanted:
        return [
            RStep("linear_models", title, not_run="Every feature's gaps leave some coefficient without an estimate.")
        ]
    compared = ["estimate"] if model.moderated else ["estimate", "se", "f", "p"]
    data = {"blocks": blocks, "random": random, "compared": as_text(compared), "tables": reported.places}
    given = [_DESIGN, *(["the moderated errors and p"] if model.moderated else []), *reported.others(len(wanted))]
    step = RStep("linear_models", title, data, given, ["lmerTest"] if random else [])
    return [preparation_step(analysis, np.array(wanted)), step]


def _keeps_rank(matrix: Array, fit: ModelFit, feature: int) -> bool:
    seen = fit.analysis.values.iloc[:, feature].notna().to_numpy()
    return bool(seen.all() or Basis.of(matrix[seen]).kept.all())


def _random_terms(model: ClassicalModel) -> dict[str, Array]:
    terms = [(np.ones((len(codes), 1)), codes) for codes in model.groupings]
    if model.in_r is not None:
        terms = list(zip(model.in_r.effects, model.in_r.groups, strict=True))
    found: dict[str, Array] = {}
    for number, (effects, groups) in enumerate(terms, start=1):
        found |= {f"Z{number}": effects, f"g{number}": groups}
    return found


def _n_refitted(n_samples: int) -> int:
    return int(np.clip(_MOST_VALUES_REFITTED // n_samples, _FEWEST_REFITTED, _MOST_REFITTED))


# The models of an outcome


def exposure_steps(fit: ModelFit, places: Sequence[int], firth: pd.Series, reported: ReportedTests) -> list[RStep]:
    """`places` are the hypotheses of the feature's own coefficients, and `firth` marks the features that separate."""
    analysis, model = fit.analysis, _exposure_model(fit, fit.analysis.design)
    response, is_complete_cases = model.response, isinstance(model, CompleteCases)
    title = f"the {response.family} models"
    is_firth = firth.reindex(analysis.values.columns).eq(True).to_numpy()
    wanted = reported.strongest(analysis.values.columns, _n_refitted(len(response.y)))
    if response.family != LOGISTIC or model.is_robust:
        wanted = wanted[~is_firth[wanted]]  # R has Firth's estimate for the plain logistic model only
    if not len(wanted) or (response.family == CONDITIONAL and model.is_robust):
        return [RStep("exposures", title, not_run="R's packages have no such model.")]

    blocks, has_firth = [], bool(is_firth[wanted].any())
    for place, block in enumerate(analysis.blocks):
        own = np.flatnonzero(np.isin(wanted, block.columns))
        filled = [_gap_values(fit, place, each) for each in ([] if is_complete_cases else wanted[own])]
        about = {"columns": from_one(own), "firth": is_firth[wanted[own]], "filled": filled}
        blocks.append(about | _exposure_design(_exposure_model(fit, block.design)))
    data = {
        "family": _FAMILIES[response.family],
        "has_entry": response.entry is not None,
        "is_robust": model.is_robust,
        "is_complete_cases": is_complete_cases,
        "by_wald": model.by_wald,
        "hypotheses": from_one(places),
        "blocks": blocks,
        "tables": reported.places,
    }
    given = [_DESIGN, "the covariates' own coefficients", *reported.others(len(wanted))]
    if not is_complete_cases:
        given += ["the values that fill the gaps"] * bool(analysis.values.iloc[:, wanted].isna().any(axis=None))
    if not model.by_wald:
        given += ["the p that allows for clusters or weights"] * model.is_robust + ["Firth's p"] * has_firth
    step = RStep("exposures", title, data, given, ["survival", *["logistf"] * has_firth])
    return [preparation_step(analysis, wanted), step]


def _exposure_model(fit: ModelFit, design: Design) -> ExposureModel:
    model = fit.model_for(design)
    assert isinstance(model, ExposureModel)
    return model


def _gap_values(fit: ModelFit, place: int, feature: int) -> Array:
    """What filled a feature's gaps, before it was standardised."""
    block = fit.analysis.blocks[place]
    column = int(np.flatnonzero(block.columns == feature)[0])
    if not (gaps := np.isnan(block.values[:, column])).any():
        return np.empty(0)
    own = fit.fits[place]
    assert isinstance(own, ExposureFit)
    centred = own.exposures[column] * own.sd[column]
    return np.asarray(centred[gaps] + np.nanmean(block.values[:, column] - centred))


def _exposure_design(model: ExposureModel) -> dict[str, object]:
    response, n_samples = model.response, len(model.clusters)
    rows = response.informative(list(model.factors))
    factors, strata = sorted(model.factors, key=np.max), response.strata
    if response.family == LINEAR and strata is not None:
        factors.append(strata)
    elif response.family == LOGISTIC and factors and factors[-1].max() >= MOST_DENSE_LEVELS:
        strata = factors[-1]  # R needs these only for Bartlett's factor
    indicators = [indicator_matrix(codes).toarray() for codes in factors]
    others = np.column_stack([model.matrix[:, ~model.is_exposure], model.quantities, *indicators])
    is_needed = Basis.of(np.column_stack([np.ones(len(rows)), others[rows]])).kept[1:]
    response = replace(response, weights=np.ones(n_samples)) if response.weights is None else response
    strata = np.zeros(n_samples) if strata is None else strata
    samples = {"y": response.y, "entry": response.entry, "exit": response.exit, "set": strata, "w": response.weights}
    return {
        "samples": {name: each for name, each in samples.items() if each is not None} | {"cluster": model.clusters},
        "modifiers": model.matrix[:, model.is_exposure],
        "others": others[:, is_needed],
        "informative": from_one(rows),
    }


# The papers' battery


def named_test_step(
    values: pd.DataFrame, design: Design, codes: Array, test: str, chosen: pd.Series, reported: ReportedTests
) -> RStep:
    """`test` is what was asked for, and `chosen` the test that each feature got."""
    title, in_r = "the named tests", reported.strongest(values.columns, MOST_VALUES // len(values))
    in_r = in_r[chosen.reindex(values.columns[in_r]).isin(_NAMED_IN_R).to_numpy()]
    if not len(in_r):
        return RStep("named_tests", title, not_run=f'There is no R script for test="{test}" in this design.')
    battery = Battery(values.to_numpy()[:, in_r], design, codes, codes.max() + 1, test)
    data = {
        "observed": battery.values,
        "features": as_text(values.columns[in_r]),
        "test": as_text(chosen[values.columns[in_r]]),
        "group": battery.classes_of(codes),
        "subject": battery.observations.units,
        "covariates": battery.adjusted_for(subjects=True) if battery.kind is DesignKind.LINEAR else None,
        "tables": reported.places,
    }
    given = ["each subject's mean values", "which test each feature gets", "the fold changes"]
    return RStep("named_tests", title, data, [*given, *reported.others(len(in_r))])
