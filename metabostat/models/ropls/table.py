"""Reproduce a ropls analysis without R, with the leak-free Q2 beside ropls' own."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from html import escape
from itertools import islice
from numbers import Integral

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from metabostat.core.arrays import Array
from metabostat.core.errors import InputError, check_choice, check_count, listed
from metabostat.design import splits
from metabostat.design.splits import Folds
from metabostat.kernels import importance, nipals
from metabostat.kernels.scaling import Scaling
from metabostat.models.inputs import CodedResponse, LabelledArray, read_classes, read_quantities, read_table
from metabostat.models.latent.base import CrossValidation, component_names, labelled
from metabostat.models.ropls import rules
from metabostat.models.ropls.rules import RoplsFit, fit_opls, fit_pca, fit_pls


@dataclass(frozen=True, repr=False)
class RoplsTable:
    """Everything that `ropls::opls` reports, at full precision. It prints ropls' three significant digits.

    A table that does not apply to the model is empty. Components are named p1, p2, ... and o1, o2, ...

    Attributes:
        kind: "PCA", "PLS", "PLS-DA", "OPLS" or "OPLS-DA".
        summary: `summaryDF`, with `q2_leak_free` beside `q2_ropls`.
        components: `modelDF`, with the leak-free Q2 of the model up to each row. Where ropls builds no
            model, the components that it tried.
        features: For every column of X, whether ropls drops it, its centre and divisor, and its VIPs.
        notes: Sentences on dropped features, capped counts and missing models.
        scores: T and the orthogonal T; likewise `loadings`, `weights` and `y_loadings` (C).
        rotations: W*.
        y_scores: U.
        coefficients: B, from scaled X (for OPLS, after the orthogonal filter) to scaled Y.
        responses: The centre and divisor of each column of Y.
        fitted: The fitted Y of the training rows, in its own units (0/1 for classes), and their `class`.
        predicted: The same from `predict`, for every row. Those outside `subset` are ropls' `tested`.
        outliers: The score and orthogonal distances of the diagnostic plot, their limits, and the half-axes
            of the score plot's ellipse.
        permutations: `permMN`: the summary of the real model, then that of each shuffle, with the absolute
            `correlation` of its y with the real one.
        y: The class or the one quantity of each training row.
    """

    kind: str
    summary: pd.DataFrame
    components: pd.DataFrame
    features: pd.DataFrame
    notes: tuple[str, ...]
    scores: pd.DataFrame = field(default_factory=pd.DataFrame)
    loadings: pd.DataFrame = field(default_factory=pd.DataFrame)
    weights: pd.DataFrame = field(default_factory=pd.DataFrame)
    y_loadings: pd.DataFrame = field(default_factory=pd.DataFrame)
    rotations: pd.DataFrame = field(default_factory=pd.DataFrame)
    y_scores: pd.DataFrame = field(default_factory=pd.DataFrame)
    coefficients: pd.DataFrame = field(default_factory=pd.DataFrame)
    responses: pd.DataFrame = field(default_factory=pd.DataFrame)
    fitted: pd.DataFrame = field(default_factory=pd.DataFrame)
    predicted: pd.DataFrame = field(default_factory=pd.DataFrame)
    outliers: pd.DataFrame = field(default_factory=pd.DataFrame)
    permutations: pd.DataFrame = field(default_factory=pd.DataFrame)
    y: pd.Series | None = None

    @property
    def intercepts(self) -> pd.Series:
        """`r2y` and `q2_ropls` at no correlation, on the line from the real model through the mean of the shuffles."""
        table = self.permutations[["correlation", "r2y", "q2_ropls"]]
        real, centre = table.iloc[0], table.iloc[1:].mean()
        slopes = (real - centre) / (1 - centre["correlation"])
        return (real - slopes).drop("correlation")

    @property
    def has_model(self) -> bool:
        """False where ropls' automatic rule keeps no component."""
        return not self.scores.empty

    def __repr__(self) -> str:
        tables = (table.to_string() for table in self._shown())
        return "\n\n".join([f"{self.kind} as ropls reports it", *tables, *self.notes])

    def _repr_html_(self) -> str:
        tables = "".join(table.to_html() for table in self._shown())
        notes = "".join(f"<p>{escape(note)}</p>" for note in self.notes)
        return f"<p><strong>{self.kind} as ropls reports it</strong></p>{tables}{notes}"

    def _shown(self) -> list[pd.DataFrame]:
        return [table.map(_cell) for table in (self.summary, self.components) if len(table)]


def _cell(value: float | str) -> str:
    return "" if pd.isna(value) else f"{value:.3g}" if isinstance(value, float) else str(value)


def ropls_table(
    X: ArrayLike,
    y: ArrayLike | None = None,
    *,
    n_components: int | None = None,
    n_orthogonal: int | None = 0,
    scaling: str = "uv",
    cv: Folds = 7,
    log10: bool = False,
    subset: ArrayLike | None = None,
    algorithm: str = "auto",
    n_permutations: int = 0,
    random_state: int = 0,
    subject: ArrayLike | None = None,
) -> RoplsTable:
    """Compute what `ropls::opls` reports, by its rules. As there, Q2 depends on the order of the rows.

    Args:
        X: Samples in rows, with NaN for gaps.
        y: None for PCA; text, booleans or a categorical for discriminant analysis; numbers for regression.
        n_components: `predI`. None is ropls' automatic rule.
        n_orthogonal: `orthoI`. 0 is PLS, and None is OPLS by the automatic rule.
        scaling: `scaleC`, where "uv" stands for "standard".
        cv: `crossvalI`: row i is in fold i mod `cv`. One fold label per row also works.
        log10: `log10L`: take log10 of X first, with zeros left at 0.
        subset: The training rows: "odd", a boolean mask, sample IDs, or positions from 0 if X has no IDs.
        algorithm: `algoC` for PCA: "svd", "nipals", or "auto" for SVD unless there are gaps.
        n_permutations: `permI`, which in ropls is 20 unless set.
        random_state: The number given to `set.seed`; the shuffles are R's.
        subject: The subject of each row. Only `q2_leak_free` uses it, to keep subjects in one fold.

    Returns:
        ropls' tables, such as `summary`, `components`, `features` and `scores`, with the leak-free Q2 beside its own.

    Examples:
        >>> import numpy as np
        >>> import metabostat as ms
        >>> X, y = np.random.default_rng(0).normal(size=(40, 20)), np.repeat(["control", "treated"], 20)
        >>> X[20:, 3] += 3
        >>> int(ms.ropls_table(X, y, n_components=1, n_orthogonal=1).features["vip"].idxmax())
        3
    """
    check_choice("algorithm", algorithm, ("auto", "svd", "nipals"))
    check_count("n_permutations", n_permutations)
    check_count("random_state", random_state)
    table = _log10(read_table(X, min_rows=2)) if log10 else read_table(X, min_rows=2)
    y = y.squeeze(axis=1) if isinstance(y, pd.DataFrame) else y
    response = None if y is None else _response(y, X, table.rows, scaling)
    single_response = response is not None and (response.codes is not None or np.asarray(y).ndim == 1)
    if n_permutations and (subset is not None or not single_response):
        raise InputError("ropls permutes only a single response, without a subset. Set n_permutations=0.")
    if response is None and algorithm == "svd":
        table = table._replace(values=np.nan_to_num(table.values, nan=np.nanmin(table.values) / 2))
    data = _Data.of(table, _training_rows(subset, X, table.rows, response), scaling)
    _check_counts(n_components, n_orthogonal, data.scaled.shape, response)
    if response is None:
        return _note_cap(_pca_table(data, n_components, algorithm), n_components)
    folds = _fold_labels(cv, X, data.training)
    problem = _Problem(data, response, _masks(folds))
    is_opls = n_orthogonal != 0 and min(data.scaled.shape) > 1
    fit = problem.fit(fit_opls, n_orthogonal) if is_opls else problem.fit(fit_pls, n_components)
    safe_folds = _masks(_keep_units_together(folds, splits.unit_codes(X, subject)[data.training]))
    result = _note_cap(problem.describe(fit, is_opls, safe_folds), (n_components or 1) + (n_orthogonal or 0))
    return problem.permute(result, fit, n_permutations, random_state) if n_permutations and fit.predictive else result


def _note_cap(result: RoplsTable, asked: int | None) -> RoplsTable:
    if not 0 < (found := result.scores.shape[1]) < (asked or 0):
        return result
    return replace(result, notes=(*result.notes, f"Only {found} of {asked} components exist; the rest are rounding."))


def _log10(table: LabelledArray) -> LabelledArray:
    if (negative := (table.values < 0).any(axis=0)).any():
        raise InputError(f"X is negative in {listed(table.columns[negative])}, so it has no log. Set log10=False.")
    return table._replace(values=np.log10(np.where(table.values == 0, 1.0, table.values)))


def _response(y: ArrayLike, X: ArrayLike, rows: pd.Index, scaling: str) -> CodedResponse:
    """Numbers are quantities, even 0 and 1. A categorical keeps the order of the levels that occur."""
    if np.ndim(y) != 1 or pd.Series(y).infer_objects().dtype.kind in "iuf":
        response = read_quantities(y, X, rows, scaling, allow_gaps=True)
        if (constant := response.learn_scaling().constant).any():
            raise InputError(f"The response {listed(response.columns[constant])} is constant. Leave it out.")
        return response
    response = read_classes(y, X, rows)
    dtype = getattr(y, "dtype", None)
    if not isinstance(dtype, pd.CategoricalDtype):
        return response
    levels = dtype.categories[dtype.categories.isin(response.classes)]
    coded = read_classes(levels.get_indexer(splits.align(y, X, "y")), X, rows)
    return coded._replace(classes=levels.to_numpy(), columns=levels[coded.columns])


def _training_rows(subset: ArrayLike | None, X: ArrayLike, rows: pd.Index, response: CodedResponse | None) -> Array:
    if subset is None:
        return np.arange(len(rows))
    if response is None:
        raise InputError("subset needs a response to test. For PCA, pass only the rows that you want.")
    if isinstance(subset, str):
        check_choice("subset", subset, ("odd",))
        codes = pd.Series(0 if response.codes is None else response.codes, range(len(rows)))
        chosen = np.flatnonzero(codes.groupby(codes).cumcount() % 2 == 0)
    elif np.asarray(subset).dtype == bool:
        chosen = np.flatnonzero(splits.align(subset, X, "subset"))
    else:
        wanted = pd.Index(subset)
        if len(unknown := wanted[~wanted.isin(rows)]) or wanted.has_duplicates or rows.has_duplicates:
            raise InputError(f"subset must name samples of X once each; it has {listed(unknown) or 'a repeated ID'}.")
        chosen = rows.get_indexer(wanted)
    if len(chosen) < 2 or response.learn_scaling(chosen).constant.any():
        raise InputError("The response does not vary, or a class is absent, in subset. Choose other training rows.")
    return chosen


def _check_counts(
    n_components: int | None, n_orthogonal: int | None, shape: tuple[int, ...], response: CodedResponse | None
) -> None:
    for name, count, least in (("n_components", n_components, 1), ("n_orthogonal", n_orthogonal, 0)):
        if count is not None:
            check_count(name, count, least)
    if n_orthogonal != 0:
        if response is None or n_components not in (None, 1):
            raise InputError("OPLS needs y and has one predictive component. Give y, and leave n_components out.")
        if len(response.columns) > 1:
            raise InputError(f"OPLS takes two classes or one response; y has {listed(response.columns)}. Use PLS.")
    if (total := (n_components or 1) + (n_orthogonal or 0)) > min(shape):
        raise InputError(f"A table of {shape[0]} × {shape[1]} cannot give {total} components. Ask for fewer.")


def _fold_labels(cv: Folds, X: ArrayLike, training: Array) -> Array:
    if isinstance(cv, Integral):
        check_count("cv", cv, 2)
        return np.arange(len(training)) % int(cv)
    labels = pd.factorize(splits.align(cv, X, "cv")[training])[0] if np.asarray(cv).ndim == 1 else np.zeros(1)
    if labels.min() < 0 or labels.max() < 1:
        raise InputError("cv must be a number of folds, or give every sample a fold label, with at least two folds.")
    return labels


def _keep_units_together(folds: Array, units: Array) -> Array:
    """The same folds if they split no unit, and otherwise as many again, from dealing the units out in turn."""
    units = pd.factorize(units)[0]
    if units.max() == 0:
        raise InputError("Cross-validation needs at least two subjects, and subject= has one. Check it.")
    return units % (folds.max() + 1) if splits.spans_levels(folds, units).any() else folds


def _masks(labels: Array) -> list[Array]:
    return [labels == fold for fold in np.unique(labels)]


@dataclass(frozen=True)
class _Data:
    """X without the columns that ropls drops, scaled as its training rows are."""

    table: LabelledArray
    training: Array
    scaling: str
    scale: Scaling
    scaled: Array
    features: pd.DataFrame

    @classmethod
    def of(cls, table: LabelledArray, training: Array, scaling: str) -> "_Data":
        scale = Scaling.of(table.values[training], scaling)
        kept = ~scale.constant & (Scaling.of(table.values[training], "uv").divisor ** 2 >= np.finfo(float).eps)
        if not kept.any():
            raise InputError("Every feature has a variance below 2.2e-16, so ropls drops them all. Rescale X.")
        features = pd.DataFrame({"dropped": ~kept, "center": scale.centre, "scale": scale.divisor}, table.columns)
        table = LabelledArray(table.values[:, kept], table.rows, table.columns[kept])
        scale = Scaling(*(part[kept] for part in scale))
        return cls(table, training, scaling, scale, scale.apply(table.values[training]), features)

    def notes(self) -> list[str]:
        dropped = self.features.index[self.features["dropped"]]
        return [f"Dropped for a variance below 2.2e-16: {listed(dropped)}."] if len(dropped) else []

    def outliers(self, scores: pd.DataFrame, loadings: pd.DataFrame) -> pd.DataFrame:
        if scores.shape[1] < 2:
            return pd.DataFrame()
        distances = rules.outlier_distances(self.scaled, scores.to_numpy()[:, :2], loadings.to_numpy()[:, :2])
        return pd.DataFrame(distances, scores.index)


def _pca_table(data: _Data, count: int | None, algorithm: str) -> RoplsTable:
    if algorithm == "auto":
        algorithm = "nipals" if np.isnan(data.scaled).any() else "svd"
    t, p, table = fit_pca(data.scaled, count, algorithm)
    scores, loadings = pd.DataFrame(t, data.table.rows, table.index), pd.DataFrame(p, data.table.columns, table.index)
    summary = pd.DataFrame({"r2x": table["r2x_cum"].iloc[-1], "n_predictive": len(table), "n_orthogonal": 0}, ["total"])
    notes = data.notes()
    if len(unconverged := table.index[table["passes"] > 100]):
        notes.append(f"NIPALS stopped at its limit of 101 passes for {listed(unconverged)}.")
    outliers = data.outliers(scores, loadings)
    return RoplsTable("PCA", summary, table, data.features, tuple(notes), scores, loadings, outliers=outliers)


class _Problem:
    """Scaled X with a response and folds."""

    def __init__(self, data: _Data, response: CodedResponse, folds: list[Array]) -> None:
        self.data, self.response, self.folds = data, response, folds
        self.y_scale = response.learn_scaling(data.training)
        self.Y = self.y_scale.apply(response.values[data.training])

    def fit(self, method: Callable[..., RoplsFit], count: int | None, order: Array | slice = slice(None)) -> RoplsFit:
        return method(self.data.scaled, self.Y[order], self.folds, count)

    def describe(self, fit: RoplsFit, is_opls: bool, safe_folds: list[Array]) -> RoplsTable:
        kind = ("OPLS" if is_opls else "PLS") + ("" if self.response.classes is None else "-DA")
        table = fit.table.assign(q2_leak_free=self._leak_free(len(fit.table), is_opls, safe_folds))
        if not fit.predictive:
            summary = pd.DataFrame({"n_predictive": 0, "n_orthogonal": 0}, ["total"])
            failed = table.index[table["significance"] != "R1"][:1]
            reason = f"{listed(failed)} is not significant" if len(failed) else "X and y do not covary"
            note = f"ropls builds no model, because {reason}. Give the number of components to fit one anyway."
            return RoplsTable(kind, summary, table, self.data.features, (*self.data.notes(), note))
        predicted = fit.predict(self.data.scale.apply(self.data.table.values))
        summary = pd.DataFrame(self._summary(fit, self.Y), ["total"])
        summary.insert(3, "q2_leak_free", table["q2_leak_free"].iloc[-1])
        if len(self.data.training) < len(predicted):
            errors = np.delete(self._unscaled(predicted) - self.response.values, self.data.training, axis=0)
            summary.insert(5, "rmsep", np.sqrt(np.nanmean(errors**2)))
        tables = self._matrices(fit)
        return RoplsTable(
            kind,
            summary,
            table,
            self._features(fit, is_opls),
            tuple(self.data.notes()),
            responses=pd.DataFrame(
                {"center": self.y_scale.centre, "scale": self.y_scale.divisor}, self.response.columns
            ),
            fitted=self._predictions(fit.fitted(), tables["scores"].index),
            predicted=self._predictions(predicted, self.data.table.rows),
            outliers=self.data.outliers(tables["scores"], tables["loadings"]),
            y=self._observed(tables["scores"].index),
            **tables,
        )

    def _observed(self, rows: pd.Index) -> pd.Series | None:
        classes, codes = self.response.classes, self.response.codes
        if classes is not None and codes is not None:
            return pd.Series(pd.Categorical.from_codes(codes[self.data.training], pd.Index(classes)), rows)
        values = self.response.values[self.data.training]
        return pd.Series(values[:, 0], rows) if values.shape[1] == 1 else None

    def permute(self, result: RoplsTable, fit: RoplsFit, count: int, seed: int) -> RoplsTable:
        """Add ropls' p-values: (1 + b) / count, from statistics rounded to three digits."""
        method, size = (fit_opls, len(fit.orthogonal)) if fit.orthogonal else (fit_pls, len(fit.predictive))
        codes, rows = self.response.codes, []
        for order in [np.arange(len(self.Y)), *islice(rules.r_shuffles(seed, len(self.Y)), count)]:
            correlation = np.corrcoef(self.Y[:, 0], self.Y[order, 0])[0, 1]
            same = correlation if codes is None else np.mean(codes == codes[order])
            likeness = {"similarity": same, "correlation": abs(correlation)}
            rows.append(self._summary(self.fit(method, size, order), self.Y[order]) | likeness)
        table = pd.DataFrame(rows).rename_axis("permutation")
        rounded = table[["r2y", "q2_ropls"]].map(lambda value: float(f"{value:.3g}"))
        p_r2y, p_q2 = (rounded >= rounded.iloc[0]).sum() / count
        return replace(result, summary=result.summary.assign(p_r2y_ropls=p_r2y, p_q2_ropls=p_q2), permutations=table)

    def _summary(self, fit: RoplsFit, Y: Array) -> dict[str, float]:
        r2x, r2y, q2 = fit.table[["r2x_cum", "r2y_cum", "q2_ropls_cum"]].iloc[-1] if fit.predictive else (0.0,) * 3
        error = np.nanmean(((fit.fitted() - Y) * self.y_scale.divisor) ** 2)
        free = len(Y) - 1 - len(fit.predictive) - len(fit.orthogonal)
        rmsee = np.sqrt(error * len(Y) / free) if free > 0 else np.inf
        counts = {"n_predictive": len(fit.predictive), "n_orthogonal": len(fit.orthogonal)}
        return {"r2x": r2x, "r2y": r2y, "q2_ropls": q2, "rmsee": rmsee, **counts}

    def _leak_free(self, n_rows: int, is_opls: bool, folds: list[Array]) -> Array:
        path = partial(nipals.opls_path, n_orthogonal=n_rows - 2) if is_opls else partial(nipals.pls_path, count=n_rows)
        training = self.response._replace(values=self.response.values[self.data.training])
        q2 = CrossValidation(self.data.table.values[self.data.training], training, self.data.scaling, folds, path).q2()
        return np.append(q2, q2[-1]) if is_opls else q2

    def _matrices(self, fit: RoplsFit) -> dict[str, pd.DataFrame]:
        table, responses = self.data.table, self.response.columns
        rows, columns = table.rows[self.data.training], table.columns
        parts, predictive = fit.predictive + fit.orthogonal, component_names("p", len(fit.predictive))
        names = predictive.append(component_names("o", len(fit.orthogonal)))
        return {
            "scores": labelled(parts, "score", rows, names),
            "loadings": labelled(parts, "loading", columns, names),
            "weights": labelled(parts, "weight", columns, names),
            "y_loadings": labelled(parts, "y_loading", responses, names),
            "y_scores": labelled(fit.predictive, "y_score", rows, predictive),
            "rotations": pd.DataFrame(fit.rotations(), columns, predictive),
            "coefficients": pd.DataFrame(fit.coefficients(), columns, responses),
        }

    def _features(self, fit: RoplsFit, is_opls: bool) -> pd.DataFrame:
        features, every = self.data.features.copy(), ~self.data.scale.constant
        kept = ~features["dropped"].to_numpy()
        if is_opls:
            vips = importance.loading_vips(fit.orthogonal + fit.predictive, every)
            features.loc[kept, "vip"], features.loc[kept, "orthogonal_vip"] = vips
        else:
            features.loc[kept, "vip"] = importance.weight_vip(fit.predictive, every)
        return features

    def _unscaled(self, Y: Array) -> Array:
        return Y * self.y_scale.divisor + self.y_scale.centre

    def _predictions(self, Y: Array, rows: pd.Index) -> pd.DataFrame:
        values, classes = self._unscaled(Y), self.response.classes
        table = pd.DataFrame(values, rows, self.response.columns)
        if classes is not None:
            codes = (values[:, 0] > 0.5).astype(int) if len(classes) == 2 else values.argmax(axis=1)
            table.insert(table.shape[1], "class", classes[codes], allow_duplicates=True)
        return table
