"""A peak table with its sample and feature sheets, aligned by ID."""

import copy
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from metabostat.core import sheet
from metabostat.core.arrays import Array
from metabostat.core.copies import copy_codes
from metabostat.core.errors import InputError, MetabostatWarning, check_choice, listed
from metabostat.core.scale import DECLARE_SCALE as DECLARE_SCALE
from metabostat.core.scale import LOG_BASES as LOG_BASES
from metabostat.core.scale import check_declared_scale, judge_scale, zeros_are_values

Selection = Iterable[str] | Iterable[bool] | None
"""Names, a boolean mask, or None for all."""

_MOST_ROWS_JUDGED = 400


class Study:
    """Intensities with samples in rows, and what is known about the samples and features.

    Args:
        intensities: One row per injection and one numeric column per feature.
        samples: The sample sheet, indexed by sample ID, in any order.
        features: Annotations, indexed by feature name. Readers use the columns `mz` and `rt`.
        intensity_scale: "raw", "log2", "log10" or "ln". Left out, it is judged from the values: "raw", or
            "unknown" if they look logged or leave it open. An unknown scale is never logged and gives no fold changes.
        zeros: "absent" if a zero is a gap, "measured" if it is a value. Left out, zeros are absent, except where they
            lie among positive and negative logs, as in a centred table.
        qc: The pooled QCs: IDs, a pattern such as "QC*", or {column: value}. Left out, they are
            recognised from the sheet; False or `[]` means none.
        blanks: The blank injections, in the same forms.
        batch: The batch column. Left out, it is recognised by name; False means none.
        run_order: The injection-order column, likewise.
        notes: What a reader had to say about the files.
        source: How the study was read: the arguments of `read`, the format and the files' checksums.

    Attributes:
        intensities: The values as given, zeros included. `observed` has gaps for what is absent.
        roles: "sample", "qc", "blank" or "standard" for each injection. No analysis uses calibration standards.
        scale_reason: Why the scale was judged as it was; None if it was declared.
        prepared: The `Prepared` that this study came out of, so that no step is run twice; otherwise None.

    Examples:
        >>> import metabostat as ms, pandas as pd
        >>> table = pd.DataFrame({"citrate": [5200.0, 4100.0, 0.0], "urea": [880.0, 910.0, 760.0]}, ["a", "b", "c"])
        >>> study = ms.Study(table, pd.DataFrame({"group": ["case", "case", "control"]}, ["a", "b", "c"]))
        >>> study.intensity_scale, int(study.observed["citrate"].count())
        ('raw', 2)
    """

    prepared: Any = None
    scale_reason: str | None = None

    def __init__(
        self,
        intensities: pd.DataFrame,
        samples: pd.DataFrame | None = None,
        features: pd.DataFrame | None = None,
        *,
        intensity_scale: str | None = None,
        zeros: str | None = None,
        qc: sheet.Injections | None = None,
        blanks: sheet.Injections | None = None,
        batch: str | bool | None = None,
        run_order: str | bool | None = None,
        notes: Iterable[str] = (),
        source: Mapping[str, Any] | None = None,
    ) -> None:
        check_choice("intensity_scale", intensity_scale, (None, "raw", *LOG_BASES, "unknown"))
        check_choice("zeros", zeros, (None, "absent", "measured"))
        table = pd.DataFrame(intensities)
        names = _labels(table.columns)
        self.intensities = _numeric(table)
        self.samples, doubts = _join_samples(samples, self.intensities.index)
        self.features = _join_features(features, names, self.intensities.columns)
        self.roles = sheet.find_roles(self.samples, qc, blanks)
        values = self.intensities.to_numpy()
        if intensity_scale is None:
            intensity_scale, self.scale_reason = judge_scale(_typical_rows(values, self.roles))
        else:
            check_declared_scale(intensity_scale, values)
        self.intensity_scale = intensity_scale
        self.zeros = zeros or ("measured" if zeros_are_values(values, intensity_scale) else "absent")
        if blanks is None:
            doubts += _doubt_blanks(self)
        self.batch = sheet.find_column(self.samples, batch, sheet.BATCH_NAMES, "batch")
        self.run_order = sheet.find_column(self.samples, run_order, sheet.RUN_ORDER_NAMES, "run_order")
        self.source = dict(source or {})
        for note in doubts:
            warnings.warn(note, MetabostatWarning, stacklevel=2)
        repeated = names[names.duplicated()].unique()
        renamed = [f'Repeated feature names were numbered " (2)", " (3)" and so on: {listed(repeated)}.']
        self.notes = (*notes, *doubts, *(renamed if len(repeated) else ()))

    @property
    def observed(self) -> pd.DataFrame:
        """The intensities with NaN wherever a feature is absent."""
        if self.zeros == "measured":
            return self.intensities
        values = self.intensities.to_numpy()
        return pd.DataFrame(
            np.where(values == 0, np.nan, values),
            self.intensities.index,
            self.intensities.columns,
            copy=False,
        )

    @cached_property
    def copies(self) -> pd.Series:
        """A code per injection, shared by those whose rows were identical as given. Processing keeps it."""
        return pd.Series(copy_codes(self.intensities.to_numpy()), self.intensities.index)

    def subset(self, samples: Selection = None, features: Selection = None) -> "Study":
        """The study cut down to some injections and features.

        Args:
            samples: IDs, in the order wanted, or a boolean mask. A mask that is a Series is matched by ID.
            features: Feature names or a mask, likewise.

        Returns:
            A new Study. QCs and blanks are injections like any other: they stay only if they are selected.

        Examples:
            >>> import metabostat as ms
            >>> study = ms.datasets.simulate_study(n_features=20)
            >>> study.subset(study.samples["batch"] == "B1").intensities.shape
            (36, 20)
        """
        rows = _selected(samples, self.intensities.index, "samples")
        columns = _selected(features, self.intensities.columns, "features")
        study = self.with_intensities(self.intensities.loc[rows, columns], zeros=self.zeros)
        study.prepared = self.prepared
        return study

    def with_intensities(
        self, intensities: pd.DataFrame, *, intensity_scale: str | None = None, zeros: str = "measured"
    ) -> "Study":
        """The same study with processed values, for any of its samples and features. Gaps are NaN."""
        study = copy.copy(self)
        study.intensities, study.copies = intensities, self.copies[intensities.index]
        study.samples = self.samples.loc[intensities.index]
        study.roles = self.roles.loc[intensities.index]
        study.features = self.features.loc[intensities.columns]
        study.intensity_scale = intensity_scale or self.intensity_scale
        study.scale_reason = None if intensity_scale else self.scale_reason
        study.zeros, study.prepared = zeros, None
        return study

    def __repr__(self) -> str:
        return (
            f"Study: {count_roles(self.roles)} × {self.intensities.shape[1]} features ({self.intensity_scale} scale);"
            f" sample columns: {listed(self.samples.columns, 12) or 'none'}"
        )


def count_roles(roles: pd.Series) -> str:
    """As in "60 samples, 12 QCs, 0 blanks"."""
    counts = roles.value_counts()
    text = f"{counts.get('sample', 0)} samples, {counts.get('qc', 0)} QCs, {counts.get('blank', 0)} blanks"
    return f"{text}, {counts['standard']} standards" if "standard" in counts else text


def require_study(study: object) -> None:
    """Refuse a table or a path given where a Study belongs."""
    if not isinstance(study, Study):
        raise InputError(
            f"Expected a Study, not {type(study).__name__}. Make one with ms.read(path) or ms.Study(table, sheet)."
        )


def _doubt_blanks(study: Study) -> list[str]:
    """Untreated animals are often called the "blank" group, and their samples are as full as any."""
    blank, sample = study.roles == "blank", study.roles == "sample"
    if blank.sum() < 3 or not sample.any():
        return []
    values = study.intensities.iloc[:, :: 1 + study.intensities.shape[1] // 1000].fillna(0)
    if (values[blank].median() >= values[sample].median()).mean() < 0.25:
        return []
    return [
        f"{listed(blank.index[blank])} are labelled as blanks and take no part in analyses, but they hold as much "
        "signal as samples. If they are a group of the study, read it with blanks=[] (--blanks none)."
    ]


def _typical_rows(values: Array, roles: pd.Series) -> Array:
    """The biological samples, or enough of them, taken by ID so that their order cannot matter."""
    rows = roles.index.argsort()
    if (roles == "sample").any():
        rows = rows[(roles == "sample").to_numpy()[rows]]
    return values[rows[:: 1 + len(rows) // _MOST_ROWS_JUDGED]]


def _labels(index: pd.Index) -> pd.Index:
    return pd.Index([str(label).strip() for label in index], name=index.name, dtype=str)


def _ids(labels: pd.Index | pd.Series) -> pd.Index:
    return pd.Index([sheet.level_text(label) for label in labels], name=labels.name, dtype=str)


def _numbered(names: pd.Index) -> pd.Index:
    """Make names unique by numbering the later copies."""
    if names.is_unique:
        return names
    taken, seen, unique = set(names), Counter[str](), []
    for name in names:
        seen[name] += 1
        new = name
        while seen[name] > 1 and new in taken:
            new = f"{name} ({seen[name]})"
            seen[name] += new in taken
        taken.add(new)
        unique.append(new)
    return pd.Index(unique, name=names.name, dtype=str)


def _unique_ids(index: pd.Index, where: str) -> pd.Index:
    ids = _ids(index)
    if not ids.is_unique:
        raise InputError(
            f"The {where} repeats the sample IDs {listed(ids[ids.duplicated()].unique())}. "
            "Give each injection its own ID, and put the subject in a column of the sample sheet."
        )
    return ids


def _numeric(table: pd.DataFrame) -> pd.DataFrame:
    if table.empty:
        raise InputError(f"The table has {table.shape[0]} samples and {table.shape[1]} features; it needs both.")
    ids, names = _unique_ids(table.index, "table"), _numbered(_labels(table.columns))
    for position in np.flatnonzero([dtype.kind not in "fiub" for dtype in table.dtypes]):
        column = table.iloc[:, position].astype(object)
        bad = (pd.to_numeric(column, errors="coerce").isna() & column.notna()).to_numpy()
        if bad.any():
            raise InputError(
                f'Feature "{names[position]}" holds "{column[bad].iloc[0]}" for sample "{ids[bad][0]}", which is '
                "not a number. Move columns that describe samples to the sample sheet."
            )
    values = table.to_numpy(dtype=float, na_value=np.nan, copy=True)
    if np.isinf(values).any():
        row, column = np.argwhere(np.isinf(values))[0]
        raise InputError(
            f'Feature "{names[column]}" is infinite for sample "{ids[row]}". '
            "Was a zero logged? Leave absent values empty."
        )
    return pd.DataFrame(values, index=ids, columns=names, copy=False)


def _join_samples(samples: pd.DataFrame | None, ids: pd.Index) -> tuple[pd.DataFrame, list[str]]:
    if samples is None:
        return pd.DataFrame(index=ids), []
    samples = pd.DataFrame(samples)
    samples = samples.set_axis(_labels(samples.columns), axis=1)
    if not samples.columns.is_unique:
        raise InputError(
            f"The sample sheet repeats the columns {listed(samples.columns[samples.columns.duplicated()])}. "
            "Rename or remove one of each."
        )
    samples = _indexed_by_id(samples, ids)
    samples = samples.set_axis(_unique_ids(samples.index, "sample sheet"))
    notes = []
    if len(missing := ids.difference(samples.index)):
        notes.append(f"In the table but not in the sample sheet, so without labels: {listed(missing, 20)}.")
    if len(extra := samples.index.difference(ids)):
        notes.append(f"In the sample sheet but not in the table: {listed(extra, 20)}.")
    return samples.reindex(ids), notes


def _indexed_by_id(samples: pd.DataFrame, ids: pd.Index) -> pd.DataFrame:
    """The sheet indexed by ID. Row numbers stand for IDs only if they cover the table's and no column does."""
    row_numbers = samples.index.name is None and samples.index.equals(pd.RangeIndex(len(samples)))
    matches = ids.isin(_ids(samples.index))
    if matches.any() and not row_numbers:
        return samples
    holders = [name for name in samples.columns if ids.isin(_ids(samples[name])).mean() > 0.5]
    if matches.any():  # the IDs are small integers, which a run order or an age may hold too
        holders = [name for name in holders if re.fullmatch(sheet.ID_NAMES, sheet.plain(name))]
    if holders:
        return samples.set_index(max(holders, key=lambda name: ids.isin(_ids(samples[name])).sum()))
    if matches.all() or _ids(samples.index).isin(ids).all():
        return samples
    raise InputError(
        f"The IDs in the sample sheet ({listed(samples.index, 3)}) do not match those in the table "
        f"({listed(ids, 3)}). Samples go in rows, and both need the same IDs."
    )


def _join_features(features: pd.DataFrame | None, names: pd.Index, unique: pd.Index) -> pd.DataFrame:
    if features is None:
        return pd.DataFrame(index=unique)
    given = _labels(features.index)
    if not given.isin(names).any():
        raise InputError(
            f"No name in the feature sheet ({listed(given, 3)}) matches one in the table ({listed(names, 3)})."
        )
    return features.set_axis(_numbered(given)).reindex(unique)


def _selected(wanted: Selection, index: pd.Index, kind: str) -> pd.Index:
    if wanted is None:
        return index
    given = wanted if isinstance(wanted, pd.Series) else pd.Series(sheet.as_names(wanted), dtype=object)
    if pd.api.types.infer_dtype(given) == "boolean" and len(given):
        return index[_mask(given, index, kind, by_name=given is wanted)]
    labels = pd.Index(given, name=index.name, dtype=str)
    if len(unknown := labels.difference(index)):
        raise InputError(f"The study has no {kind} called {listed(unknown)}.")
    if not labels.is_unique:
        raise InputError(f"The {kind} {listed(labels[labels.duplicated()].unique())} are selected more than once.")
    return labels


def _mask(mask: pd.Series, index: pd.Index, kind: str, *, by_name: bool) -> Array:
    names = _ids(mask.index)
    if by_name and names.is_unique and index.isin(names).all():
        mask = mask.set_axis(names)[index]
    elif by_name and not isinstance(mask.index, pd.RangeIndex):
        raise InputError(
            f"The mask needs one value for each of the {kind}; it lacks {listed(index.difference(names))}."
        )
    if len(mask) != len(index):
        raise InputError(f"The mask has {len(mask)} values, and the study has {len(index)} {kind}.")
    selected = mask.astype("boolean").to_numpy(dtype=bool, na_value=False)
    if not selected.any():
        raise InputError(f"The mask selects none of the {kind}.")
    return selected
