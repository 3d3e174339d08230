"""The first look at a study: a PCA of the samples, with the QCs projected onto it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from metabostat.core.arrays import Array
from metabostat.models.latent.pca import PCA
from metabostat.preprocess import Prepared
from metabostat.preprocess.fold import FoldPreprocessor


@dataclass(frozen=True)
class Overview:
    """Two principal components of the UV-scaled samples. Blocks that `merge` was told to scale weigh the same.

    Attributes:
        scores: For each injection: `role`, `pc1`, `pc2`, Hotelling's `t2`, its `distance` to the model, their 95%
            limits, and whether it is an `outlier` beyond either. About one ordinary sample in ten is.
        explained: The share of variance of `pc1` and `pc2`.
        ellipse: The half-axes of Hotelling's 95% ellipse, centred on the origin.
        qc_spread: The QCs' spread in the scaled data over the samples'; tight QCs give a small share. NaN without QCs.
    """

    scores: pd.DataFrame
    explained: pd.Series
    ellipse: tuple[float, float]
    qc_spread: float

    @property
    def outliers(self) -> pd.Index:
        """The flagged biological samples."""
        return self.scores.index[self.scores["outlier"] & (self.scores["role"] == "sample")]


@dataclass(frozen=True)
class PCAInput:
    """Samples and QCs after the recipe's normalisation, transform and imputation.

    Attributes:
        samples: Samples × features, without gaps.
        qc: The QCs likewise.
        materials: The material of each QC.
        scaling: What a PCA still has to do: "uv", or "center" if the blocks of a merged study were weighed.
    """

    samples: pd.DataFrame
    qc: pd.DataFrame
    materials: pd.Series
    scaling: str

    @staticmethod
    def of(prepared: Prepared, ids: pd.Index, features: pd.Index) -> "PCAInput":
        samples, qc = prepared.study.intensities.loc[ids, features], prepared.qc[features].sort_index()
        steps = FoldPreprocessor(prepared, features).fit(samples.to_numpy(), ids)
        for block in steps.blocks:  # a QC that one block of a merged study lacks has no place among the samples
            qc = qc[~np.isnan(block.of(qc.to_numpy())).all(axis=1)]
        samples, qc = (
            pd.DataFrame(steps.complete(part.to_numpy(), part.index), part.index, features) for part in (samples, qc)
        )
        materials = prepared.qc_materials.reindex(qc.index)
        if not (scaled := [block.columns for block in steps.blocks if block.scaled and block.columns is not None]):
            return PCAInput(samples, qc, materials, "uv")
        divisor = samples.std().replace(0, 1)
        for columns in scaled:
            divisor.iloc[columns] *= np.sqrt(len(columns))
        return PCAInput(samples / divisor, qc / divisor, materials, "center")


def overview(values: PCAInput) -> Overview:
    """Fit the PCA to the samples."""
    samples, qc = values.samples, values.qc
    model = PCA(2, scaling=values.scaling).fit(samples)
    names = ["pc1", "pc2"][: model.n_components_]
    parts = [model.scores_.set_axis(names, axis=1).assign(role="sample").join(model.diagnostics_)]
    if len(qc):
        parts.append(pd.DataFrame(model.transform(qc), qc.index, names).assign(role="qc").join(model.diagnose(qc)))
    scores = pd.concat(parts).reindex(columns=["role", "pc1", "pc2", *model.diagnostics_.columns], fill_value=0.0)
    explained = model.explained_.set_axis(names).reindex(["pc1", "pc2"], fill_value=0.0)
    half_axes = np.sqrt(explained["variance"] * model.t2_limit_).fillna(0.0)
    within_materials = qc.groupby(values.materials).var().mean()
    spread = np.sqrt((within_materials / samples.var())[~model.constant_].mean())
    return Overview(scores, explained["r2x"], (float(half_axes["pc1"]), float(half_axes["pc2"])), float(spread))


def normal_ellipse(points: Array) -> tuple[tuple[float, float], float, float, float]:
    """The centre, both axes and the angle in degrees of the ellipse that holds 95% of a normal like these 2 × n."""
    variances, directions = np.linalg.eigh(np.cov(points))
    minor, major = 2 * np.sqrt(variances.clip(min=0) * -2 * np.log(0.05))  # the 95% point of χ² with 2 df
    return tuple(points.mean(axis=1)), major, minor, np.degrees(np.arctan2(directions[1, 1], directions[0, 1]))
