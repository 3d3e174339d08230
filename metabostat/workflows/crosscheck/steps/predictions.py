"""The final fits of a comparison or a panel, and their performance: held out, or on a new cohort."""

import numpy as np
import pandas as pd

from metabostat.arms.fold import Split
from metabostat.core.arrays import Array
from metabostat.core.errors import listed
from metabostat.core.metrics import Q2
from metabostat.models.lasso.estimators import LassoCox, PenalisedModel
from metabostat.models.latent.opls import OPLS, OPLSDA
from metabostat.models.latent.pls import PLS, PLSDA
from metabostat.models.panel import RIDGE, PanelSamples
from metabostat.resampling.procedure import FeatureTesting, FoldProcedure
from metabostat.workflows.compare.result import Comparison
from metabostat.workflows.crosscheck.steps.step import MOST_VALUES, RStep, as_text, from_one
from metabostat.workflows.design.result import DesignResult
from metabostat.workflows.panel.evaluation import Evaluation
from metabostat.workflows.panel.model import LockedSurvival, encode_clinical
from metabostat.workflows.panel.result import Panel

_POWER_OF_SD = {"uv": 1.0, "pareto": 0.5, "center": 0.0}
_GLMNET_FAMILIES = {"LINEAR": "gaussian", "LOGISTIC": "binomial", "MULTINOMIAL": "multinomial", "COX": "cox"}
_MOST_FOR_PENALIZED = 1000
"""Its Cox model holds a matrix of samples × events."""
_METRICS_IN_R = {"q2", "auc", "c_index"}


def comparison_steps(result: Comparison) -> list[RStep]:
    procedure = FoldProcedure.of(result.analysis, {}, 0, FeatureTesting())
    return [*_final_fits(result, procedure), _held_out(result, procedure)]


def _final_fits(result: Comparison, procedure: FoldProcedure) -> list[RStep]:
    """Of the arms that are PLS or a LASSO, and that share the comparison's own recipe."""
    data, title = procedure.data, "the final fits of PLS and the LASSO"
    if data.X.size > MOST_VALUES:
        return [RStep("final_fits", title, not_run=f"They are refitted for at most {MOST_VALUES:,} values.")]
    X = procedure.screen(Split(np.zeros(len(data.X), dtype=bool), data.y[None])).fold.X
    varies, pls, lasso, others = data.names[np.ptp(X, axis=0) > 1e-12 * np.abs(X).max(axis=0)], [], [], []
    for name, fitted in result.models.items():
        if fitted is None:
            continue
        model, features = fitted.model_, fitted.pipeline_.features.intersection(varies, sort=False)
        if result.arms[name].recipe is not None or features.empty:
            others.append(name)
        elif type(model) in (PLS, PLSDA, OPLS, OPLSDA) and model.scaling in _POWER_OF_SD:
            pls.append({"name": name, "columns": from_one(data.names.get_indexer(features)), **_latent(model)})
        elif isinstance(model, PenalisedModel) and model.penalty_ > 0 and not (model.twins_ and model.l2_penalty_):
            by_penalized = isinstance(model, LassoCox) and len(X) <= _MOST_FOR_PENALIZED
            lasso.append({"name": name, "by_penalized": by_penalized, **_penalised(model, features, data.names)})
        else:
            others.append(name)
    given = [f"the final fits of {listed(others, len(others))}"] if others else []
    if not (pls or lasso):
        return []
    outcome = data.outcome
    content = {"X": X, "features": as_text(data.names), "Y": outcome.numbers, "truth": outcome.truth(outcome.y)}
    given += ["the filled and adjusted table of those fits, with their numbers of components and penalties"]
    packages = [*["pls"] * bool(pls), *["glmnet"] * bool(lasso)]
    packages += ["penalized"] * any(arm["by_penalized"] for arm in lasso)
    fits = {"pls": pls, "lasso": lasso, "has_r2y": Q2 in outcome.metrics}
    return [RStep("final_fits", title, content | fits, given, packages)]


def _latent(model: PLS | PLSDA | OPLS | OPLSDA) -> dict[str, object]:
    count = model.n_orthogonal_ + 1 if isinstance(model, OPLS | OPLSDA) else model.n_components_
    is_orthogonal = isinstance(model, OPLS | OPLSDA)
    return {"n_components": int(count), "is_orthogonal": is_orthogonal, "power": _POWER_OF_SD[model.scaling]}


def _penalised(model: PenalisedModel, features: pd.Index, names: pd.Index) -> dict[str, object]:
    """Any split of a coefficient among identical features fits alike, so R gets the first of them."""
    features = features.drop([name for twins in model.twins_ for name in twins[1:]], errors="ignore")
    return {
        "family": _GLMNET_FAMILIES[model.family.name],
        "l1": float(model.penalty_),
        "l2": float(model.l2_penalty_),
        "columns": from_one(names.get_indexer(features)),
        "has_twin": features.isin([twins[0] for twins in model.twins_]),
    }


def _held_out(result: Comparison, procedure: FoldProcedure) -> RStep:
    outcome, checked, title = procedure.data.outcome, result.validation, "the held-out metrics"
    metrics = [metric.name for metric in outcome.metrics]
    if not _METRICS_IN_R.issuperset(metrics):
        return RStep("held_out", title, not_run=f"There is no R script for {listed(metrics)}.")
    arms = [
        {"name": name, "predicted": _by_repeat(own.predicted), "score": _by_repeat(own.score), "called": own.called.T}
        for name, own in ((name, each.held_out) for name, each in checked.items())
    ]
    first = next(iter(checked.values()))
    data = {
        "truth": outcome.truth(outcome.y),
        "classes": None if outcome.classes is None else outcome.y,
        "folds": first.held_out.folds.T,
        "metrics": as_text(metrics),
        "arms": arms,
        "tested": np.array([each.tested for each in checked.values()]),
        "shuffled": np.column_stack([each.null for each in checked.values()]),
        "smallest_p": float(first.smallest_p),
    }
    if len(first.null):
        title += " and the permutation p"
    given = ["the held-out predictions of each fold", *["each shuffle's metric"] * bool(len(first.null))]
    return RStep("held_out", title, data, given, ["survival"] if "c_index" in metrics else [])


def _by_repeat(values: Array) -> Array:
    return values.transpose(1, 2, 0)


def factors_step(result: DesignResult) -> RStep:
    names = result.summary.index
    data = {
        "names": as_text(names),
        "accuracy": result.splits["accuracy"][names].to_numpy(dtype=float),
        "right": result.sample_accuracy[names].to_numpy(dtype=float),
        "times_tested": result.held_out.sum().to_numpy(dtype=float),
        "shuffled": result.null[names].to_numpy(dtype=float),
        "p": result.asca.table_.loc[names, "p"].to_numpy(dtype=float),
    }
    given = ["ASCA's p", "the structured PLS, with its calls in each split and shuffle"]
    return RStep("factors", "each factor's accuracy and adjusted p", data, given)


def panel_step(result: Panel) -> RStep:
    model, design = result.model, result.design
    outcome, names = result.outcome, [each.name for each in model.clinical]
    samples = PanelSamples.of(outcome, design, encode_clinical(model.clinical, design.nuisance.columns), names)
    measured, steps = result.analysis.measured, result.analysis.steps
    data = {
        "X": steps.complete(measured.to_numpy())[:, measured.columns.get_indexer(result.features)],
        "features": as_text(result.features),
        "response": samples.responses(samples.y[None])[0],
        "nuisance": samples.nuisance,
        "ridge": RIDGE,
        "length": float(np.linalg.norm(model.coefficients)),
        "truth": outcome.truth(outcome.y),
        "weights": samples.weights,
        "balanced": samples.balanced_weights(),
        "batch": samples.batches,
        "unit": samples.units,
        "folds": result.folds.to_numpy(),
        "margins": result.margins.to_numpy(),
    }
    given = [
        "the prepared values of the panel's features, and their choice",
        "the common scale of its coefficients, its intercept and its clinical terms",
        "the held-out scores and cut-offs of each fold",
    ]
    return RStep("panel", "the panel's relative coefficients and its held-out performance", data, given)


def evaluation_step(result: Evaluation) -> RStep:
    data: dict[str, object] = {
        "samples": as_text(result.term_values.index),
        "X": result.term_values.to_numpy(dtype=float),
        "terms": as_text(result.model.terms.index),
        "coefficients": result.model.terms.to_numpy(dtype=float),
        "score": result.predictions["score"].to_numpy(dtype=float),
    }
    given = ["the locked panel", "the new samples' matched, aligned and prepared values", "the 95% limits"]
    if isinstance(result.model.outcome, LockedSurvival):
        given += ["the risks and risk groups", "the other measures"]
        data["times"] = result.outcome.y
        return RStep("evaluation", "the samples' scores and the C-index", data, given, ["survival"])
    data |= {"is_case": result.outcome.y == 1, "cutoff": float(result.model.cutoff)}
    title = "the samples' scores and probabilities, the AUC, sensitivity and specificity"
    return RStep("evaluation", title, data, [*given, "the other measures"])
