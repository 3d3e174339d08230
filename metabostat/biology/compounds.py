"""Group the features that are ions of one compound, and count compounds."""

from collections.abc import Iterable
from numbers import Real

import numpy as np
import pandas as pd

from metabostat.biology.grouping import group_peaks
from metabostat.biology.links import FEWEST_SAMPLES, Chromatogram, residual_variation
from metabostat.biology.lipids import has_chains
from metabostat.biology.places import places_of
from metabostat.core.arrays import first_rows
from metabostat.core.errors import InputError
from metabostat.core.names import compound_names
from metabostat.core.result import counted
from metabostat.core.study import Study, require_study
from metabostat.io.peaks import with_standard_columns
from metabostat.preprocess.annotation import polarity_signs
from metabostat.preprocess.level import comparable_logs

NO_PLACE, TOO_FEW_SAMPLES = "not grouped: no m/z or retention time", "not grouped: too few samples"
METHODS = (
    "Isotopes, adducts and in-source fragments were grouped into compounds without labels, by retention time, mass "
    "difference and correlation over the samples, wherever features had an m/z and a retention time."
)
_FEW_SAMPLES = 8
_MOST_SAMPLES = 300


def group_features(study: Study, *, ppm: float = 15.0) -> pd.DataFrame:
    """Find the isotopes, adducts and in-source fragments of each compound. No labels are read.

    Features are joined if they elute together, lie a known step apart in m/z, and correlate over the samples once
    batches and dilution are taken out. Without a known step they must correlate very closely. Retention times may be
    in minutes or seconds. The blocks of a merged study are grouped apart, and differently named features stay apart.

    Args:
        study: The study. Its feature sheet gives `rt`, and `mz` or a neutral `mass`; or else its names do, as in
            M181T144. A feature without them is its own compound.
        ppm: The tolerance of a difference in m/z, which is never under 0.003.

    Returns:
        A row per feature. `compound` is the ID of its group's strongest monoisotopic feature, which is the one with
        `representative` True. `ion` says what the feature probably is, or why it was not grouped. `mass` is the
        neutral mass where two ions agree on one, and `correlation` is with the representative. `attrs["notes"]`
        says what could not be grouped.

    Examples:
        >>> import metabostat as ms
        >>> compounds = ms.group_features(ms.datasets.simulate_ions(n_compounds=50))
        >>> compounds["compound"].nunique(), int(compounds["representative"].sum())
        (50, 50)
    """
    require_study(study)
    if isinstance(ppm, bool) or not (isinstance(ppm, Real) and 0 < ppm <= 1000):
        raise InputError(f"ppm must be a number above 0 and up to 1000, such as 15; got {ppm!r}.")
    features, ids = with_standard_columns(study.features), study.features.index
    table = pd.DataFrame(
        {"compound": ids, "ion": NO_PLACE, "representative": True, "mass": np.nan, "correlation": np.nan},
        ids.rename("feature"),
    )
    if (place := places_of(features)).empty:
        table.attrs["notes"] = (_unplaced_note(len(ids), len(ids)),)
        return table
    place, samples = place.sort_index(), study.sample_ids
    for _, own in place.groupby("chromatogram"):
        if len(samples) < FEWEST_SAMPLES:
            table.loc[own.index, "ion"] = TOO_FEW_SAMPLES
        elif own["rt"].any():  # direct infusion is exported with every time at zero
            block = study.subset(samples[:: 1 + len(samples) // _MOST_SAMPLES], own.index)
            table.loc[own.index] = _group_block(block, own, float(ppm))[table.columns]
    table.attrs["notes"] = _notes(table, study.features, place, len(samples))
    return table


def _group_block(block: Study, place: pd.DataFrame, ppm: float) -> pd.DataFrame:
    logs, ids = comparable_logs(block.observed.to_numpy(), block.intensity_scale), place.index
    batches = np.zeros(len(logs), dtype=int)
    if block.batch is not None:
        batches = pd.factorize(block.samples[block.batch], use_na_sentinel=False)[0]
    heights = pd.DataFrame(logs).mean().fillna(0).to_numpy()
    mz, rt, merged_masses = place[["mz", "rt", "merged_mass"]].to_numpy().T
    peaks = Chromatogram(
        mz, rt, polarity_signs(block.features), heights, residual_variation(logs, batches), ppm, merged_masses
    )
    with_gaps_lowest = np.quantile(np.nan_to_num(logs, nan=-np.inf), 0.5, axis=0, method="higher")
    rank = np.argsort(np.lexsort([-heights.round(9), -with_gaps_lowest.round(9)]))
    found = group_peaks(peaks, _identified_as(block.features), rank).set_axis(ids)
    leaders = ids[found["representative"]]
    return found.assign(compound=leaders, representative=leaders == ids, mass=found["mass"].where(place["is_ion"]))


def _identified_as(features: pd.DataFrame) -> list[str]:
    """Each feature's name, or "". An ID counts as a name only if it is a lipid's."""
    lipids = features.index.to_series().where(features.index.map(has_chains), "")
    return compound_names(features).fillna(lipids).tolist()


def _notes(table: pd.DataFrame, features: pd.DataFrame, place: pd.DataFrame, n_samples: int) -> tuple[str, ...]:
    notes, ions, has_adducts = [], table["ion"], table["mass"].notna()
    if place["from_name"].any():
        name, (mz, rt) = place.index[0], place[["mz", "rt"]].iloc[0]
        notes.append(f'm/z and retention time were read from the names, as {mz:.10g} and {rt:.10g} from "{name}".')
    if has_adducts.any() and not polarity_signs(features[has_adducts]).all():
        notes.append(
            'The polarity was judged from the adducts. To be sure of `ion` and `mass`, add a column "polarity".'
        )
    if n_unplaced := int((ions == NO_PLACE).sum()):
        notes.append(_unplaced_note(n_unplaced, len(ions)))
    if (ions == TOO_FEW_SAMPLES).any():
        notes.append(f"Each feature counts as its own compound, since grouping needs {FEWEST_SAMPLES} samples.")
    elif n_samples < _FEW_SAMPLES and len(place):
        notes.append(f"In {n_samples} samples few correlations can be told from chance, so many ions stay apart.")
    return tuple(notes)


def _unplaced_note(n_unplaced: int, n_features: int) -> str:
    return (
        f"Each feature without an m/z and a retention time ({n_unplaced} of {n_features}) counts as its own "
        'compound. Grouping needs the columns "mz" and "rt" in the feature sheet.'
    )


def in_compounds(compounds: pd.DataFrame, features: Iterable[str]) -> str:
    """Words to follow a count of features, as in "12 features (7 compounds)"; none if the two counts are equal."""
    distinct = list(set(features))
    count = len(set(_compounds_of(compounds, distinct)))
    return "" if count == len(distinct) else f" ({counted(count, 'compound')})"


def one_per_compound(compounds: pd.DataFrame, features: pd.Index) -> pd.Index:
    """The first of these features from each compound, so that a short list does not name one compound twice."""
    return features[np.sort(first_rows(np.array(_compounds_of(compounds, features.tolist()))))]


def _compounds_of(compounds: pd.DataFrame, features: list[str]) -> list[str]:
    if compounds["representative"].values.all():
        return features
    by_feature = dict(zip(compounds.index.tolist(), compounds["compound"].tolist(), strict=True))
    return [by_feature[feature] for feature in features]
